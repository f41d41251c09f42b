import jax
import numpy as np
import pytest
from compilations import compilations
from scipy import integrate, stats

import posterity as po
from posterity._encoding.rows import Dataset
from posterity._model.model import BoundModel
from posterity.likelihoods import Gaussian
from posterity.priors import GammaPrecision, HalfNormal, InverseGamma, LogNormal, Normal

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(7, 3)), RNG.normal(size=7)


def bind(prior, network=None):
    model = po.Model(network or po.MLP((4,)), Gaussian(1.0), prior=prior)
    return BoundModel.to(model, Dataset.of(X, Y))


@pytest.mark.parametrize(
    ("prior", "log_pdf"),
    [
        (HalfNormal(2.0), stats.halfnorm(scale=2).logpdf),
        (LogNormal(0.3, 0.7), stats.lognorm(0.7, scale=np.exp(0.3)).logpdf),
        (InverseGamma(3.0, 2.0), stats.invgamma(3, scale=2).logpdf),
        (
            GammaPrecision(2.0, 0.5),
            lambda s: stats.gamma(2, scale=2).logpdf(s**-2.0) + np.log(2 * s**-3.0),
        ),
    ],
)
def test_positive_priors_have_their_density_and_draw_from_it(prior, log_pdf):
    values = np.array([0.2, 1.0, 3.0])
    np.testing.assert_allclose(prior._log_prob(np.log(values)), log_pdf(values), rtol=1e-5)
    below = integrate.quad(lambda x: np.exp(log_pdf(x)), 1e-9, 1)[0]
    share = np.mean(prior._draw(np.random.default_rng(0), (10_000,)) < 1)
    assert share == pytest.approx(below, abs=4 * 0.5 / 100)


@pytest.mark.parametrize("centered", [False, True])
def test_the_density_is_the_hierarchical_prior_times_the_jacobian(centered):
    rule = Normal(0.5, HalfNormal(2), per="input", fan_in=True, centered=centered)
    layout = bind({"hidden.0.weight": rule, "*": Normal(sd=3, centered=centered)}).density.layout
    position = RNG.normal(size=layout.size).astype(np.float32)
    values, log_prior = layout.evaluate(position)
    scale = np.asarray(values.pop("sd(hidden.0.weight)"), float)
    expected = stats.halfnorm(scale=2).logpdf(scale).sum()
    for path, weight in values.items():
        first = path == "hidden.0.weight"
        law = stats.norm(0.5, scale / np.sqrt(3)) if first else stats.norm(0, 3)
        expected += law.logpdf(weight).sum()

    def flat(position):
        return jax.numpy.concatenate([v.ravel() for v in layout.evaluate(position)[0].values()])

    expected += np.linalg.slogdet(np.asarray(jax.jit(jax.jacfwd(flat))(position), float))[1]
    assert float(log_prior) == pytest.approx(expected, rel=1e-5)
    without = layout.evaluate(position, jacobian=False)[1]
    assert float(log_prior - without) == pytest.approx(np.log(scale).sum(), abs=1e-4)


def test_an_integrated_scale_leaves_a_multivariate_t():
    layout = bind({"*": Normal(sd=GammaPrecision(2, 3), centered=True)}, po.Linear()).density.layout
    position = RNG.normal(size=4).astype(np.float32)
    law = stats.multivariate_t(np.zeros(4), np.eye(4) * 3 / 2, df=4)
    assert layout.size == 4
    assert float(layout.evaluate(position)[1]) == pytest.approx(law.logpdf(position), rel=1e-5)


def test_scales_with_one_name_are_shared():
    prior = {
        "hidden.0.weight": Normal(sd=HalfNormal(1, name="tau")),
        "mean.weight": Normal(sd=HalfNormal(1), name="tau"),
        "*": Normal(),
    }
    assert [site.name for site in bind(prior).density.layout.positives] == ["tau"]


def test_the_default_prior_has_a_scale_for_each_input_and_each_other_array():
    scales = {site.name: site.shape for site in bind(None).density.layout.integrated}
    assert scales == {
        "sd(hidden.0.weight)": (3,),
        "sd(hidden.0.bias)": (),
        "sd(mean.weight)": (),
        "sd(mean.bias)": (),
    }


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"hidden.*": Normal()}, "no rule for: mean.weight, mean.bias"),
        ({"*": Normal(), "mean.bias": Normal()}, r"'mean.bias'.*hidden.0.weight"),
        ({"*": Normal(sd=HalfNormal(1), per="input")}, "hidden.0.bias, which has no input axis"),
        (
            {
                "mean.*": Normal(sd=HalfNormal(2), name="s"),
                "*": Normal(sd=HalfNormal(1), name="s"),
            },
            "'s' is shared",
        ),
    ],
)
def test_a_prior_that_does_not_fit_the_network_is_refused(prior, message):
    with pytest.raises(po.PosterityError, match=message):
        bind(prior)


def test_binding_a_model_compiles_nothing():
    rng = np.random.default_rng(0)
    dataset = Dataset.of(rng.normal(size=(7, 3001)), rng.gamma(2, size=7), exposure=2)
    with compilations() as compiled:
        bound = BoundModel.to(po.Model(po.MLP((33,)), po.likelihoods.Gamma("input")), dataset)
        held = bound.density.held_in_warm_start()
        assert len(bound.origin()) == len(bound.density.layout.draw(rng)) == len(held) > 99_000
    assert not compiled
    assert held[bound.density.layout.slices["log_cv.weight"]].sum() == held.sum() == 33
