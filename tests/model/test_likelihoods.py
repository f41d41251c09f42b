from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import posterity as po
from posterity import likelihoods
from posterity._families import Family, as_family
from posterity._families.lognormal import LogNormalByMean
from posterity._predictive import Predictive

FLOOR = 0.6**2 / 12
CUTS = np.array([-np.inf, -1.5, -1, 0.5, 2, np.inf])
CASES = {
    "gaussian": (likelihoods.Gaussian(0.5), [0.3], stats.norm(0.3, 0.5)),
    "floor": (
        likelihoods.Gaussian("input", resolution=0.6),
        [0.3, -1.5],
        stats.norm(0.3, np.sqrt(np.exp(-3) + FLOOR)),
    ),
    "student": (likelihoods.StudentT("input", df=5), [0.3, -1.0], stats.t(5, 0.3, np.exp(-1))),
    "lognormal": (likelihoods.LogNormal(0.5), [0.3], stats.lognorm(0.5, scale=np.exp(0.3))),
    "lognormal by its mean": (
        LogNormalByMean("input"),
        [0.3, -0.2],
        stats.lognorm(np.exp(-0.2), scale=np.exp(0.3 - np.exp(-0.4) / 2)),
    ),
    "gamma": (likelihoods.Gamma(0.5), [0.3], stats.gamma(4, scale=np.exp(0.3) / 4)),
    "gamma with a floor": (
        likelihoods.Gamma("input", resolution=0.6),
        [0.3, -1.0],
        stats.gamma(1 / (np.exp(-2) + FLOOR), scale=np.exp(0.3) * (np.exp(-2) + FLOOR)),
    ),
    "beta": (likelihoods.Beta(10), [np.log(3 / 7)], stats.beta(3, 7)),
    "beta with a floor": (
        likelihoods.Beta("input", resolution=0.3),
        [np.log(9), np.log(0.07) / 2],
        stats.beta(9, 1),
    ),
    "ordinal": (
        likelihoods.Ordinal(5),
        [0.7],
        stats.rv_discrete(values=(range(5), np.diff(special.expit(CUTS - 0.7)))),
    ),
    "poisson": (likelihoods.Poisson(), [1.2], stats.poisson(np.exp(1.2))),
    "large counts": (likelihoods.Poisson(), [12.0], stats.poisson(np.exp(12))),
    "a baseline": (likelihoods.Poisson(baseline=1e7), [0.1], stats.poisson(1e7 * np.exp(0.1))),
    "large spread counts": (
        likelihoods.NegativeBinomial(5, baseline=1e6),
        [0.0],
        stats.nbinom(5, 5 / (5 + 1e6)),
    ),
    "negative binomial": (
        likelihoods.NegativeBinomial(2.0),
        [1.2],
        stats.nbinom(2, 2 / (2 + np.exp(1.2))),
    ),
    "bernoulli": (likelihoods.Bernoulli(), [0.7], stats.bernoulli(special.expit(0.7))),
    "categorical": (
        likelihoods.Categorical(3),
        [0.7, 0.0, -1.0],
        stats.rv_discrete(values=([0, 1, 2], special.softmax([0.7, 0.0, -1.0]))),
    ),
    "custom": (
        likelihoods.Custom(
            lambda out, y: jax.scipy.stats.laplace.logpdf(y, out[0], jnp.exp(out[1])),
            lambda key, out: out[0] + jnp.exp(out[1]) * jax.random.laplace(key),
            heads=("mean", "log_sd"),
        ),
        [0.3, -1.0],
        stats.laplace(0.3, np.exp(-1)),
    ),
}
CASES = {name: (as_family(likelihood), *rest) for name, (likelihood, *rest) in CASES.items()}

log_prob = jax.jit(Family.log_prob, static_argnums=0)


def known(likelihood):
    return likelihood.constants(1) | dict.fromkeys(likelihood.learned(), np.diff(CUTS[1:-1]))


@pytest.mark.parametrize("name", CASES)
def test_fitting_and_predicting_use_the_textbook_density(name):
    likelihood, outputs, law = CASES[name]
    y = law.ppf([0.02, 0.5, 0.98])
    expected = law.logpdf(y) if hasattr(law, "logpdf") else law.logpmf(y)
    params = known(likelihood)
    tiled = np.tile(outputs, (3, 1))
    fitting = log_prob(likelihood.structure(), tiled.T, y[None], params)
    np.testing.assert_allclose(fitting, expected, rtol=2e-4)
    component = likelihood.component(tiled[None], {k: v[None, None] for k, v in params.items()})
    predicting = Predictive(lambda rows: [component], 3, [1.0]).log_prob(y)
    np.testing.assert_allclose(predicting, expected, rtol=1e-5)


@pytest.mark.parametrize("size", [2.01, 30, 1e3, 1e5, 1e7])
@pytest.mark.parametrize("family", ["student", "negative binomial"])
def test_a_density_stays_exact_in_float32_on_the_way_to_its_limit(family, size):
    likelihood, law = {
        "student": (likelihoods.StudentT(1.0, df=size), stats.t(size, 1)),
        "negative binomial": (
            likelihoods.NegativeBinomial(size),
            stats.nbinom(size, size / (size + np.e)),
        ),
    }[family]
    likelihood = as_family(likelihood)
    y = np.array([0.0, 1.0, 4.0])
    found = log_prob(likelihood.structure(), np.ones((1, 3)), y[None], known(likelihood))
    expected = law.logpdf(y) if family == "student" else law.logpmf(y)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("name", [name for name in CASES if name != "custom"])
def test_fisher_information_is_the_variance_of_the_score(name):
    likelihood, outputs, law = CASES[name]
    outputs, params = jnp.asarray(outputs), known(likelihood)
    z = np.linspace(-4.5, 4.5, 4000)
    y, weights = law.ppf(special.ndtr(z)), special.softmax(-(z**2) / 2)
    score = jax.grad(lambda out, y: likelihood.log_prob(out[:, None], y[None, None], params)[0])
    scores = np.asarray(jax.jit(jax.vmap(score, (None, 0)))(outputs, y), float)
    root = np.asarray(jax.jit(likelihood.fisher_root)(outputs, params))
    np.testing.assert_allclose(root @ root.T, scores.T * weights @ scores, rtol=0.01, atol=1e-3)


@pytest.mark.parametrize(
    ("likelihood", "y", "message"),
    [
        ("poisson", [1, 2.5, 3], "whole numbers.*row 1 holds 2.5"),
        ("lognormal", [1, 2, 0], "above zero.*row 2"),
        ("gamma", [1, 0, 3], "above zero.*row 1.*hurdle"),
        ("beta", [0.5, 0.2, 30], "from 0 to 1.*row 2 holds 30"),
        ("beta", [0.5, 1, 0.2], "row 1 holds 1.*resolution"),
        (likelihoods.Ordinal(3), [0, 1, 3], "from 0 to 2"),
        ("bernoulli", [-1, 1, 1], "from 0 to 1"),
        ("categorical", np.eye(3), "argmax"),
        (likelihoods.Gaussian([1, 2]), [1, 2, 3], "2 values for 1 target"),
        ("normal", [1, 2, 3], "Unknown likelihood 'normal'.*gaussian"),
    ],
)
def test_a_target_that_the_likelihood_rules_out_is_refused(likelihood, y, message):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(po.Model(po.Linear(), likelihood), [1, 2, 3], y)


@pytest.mark.parametrize("mean", [0.5, 1e3, 1e7])
@pytest.mark.parametrize("r", [0.1, 5.0, 1e4, 1e7])
def test_a_negative_binomial_and_its_gradient_stay_exact_in_float32(mean, r):
    law = stats.nbinom(r, r / (r + mean))
    y = law.ppf([0.001, 0.3, 0.6, 0.999])
    values, (in_mean, in_r) = _count_terms(0.0, np.log(r), y, mean)
    np.testing.assert_allclose(values, law.logpmf(y), atol=2e-3)
    # The score's own sd is mean / sd.
    slope = (y - mean) * mean / law.var()
    np.testing.assert_allclose(in_mean, slope, atol=2e-3 * mean / law.std())
    slope = (
        special.digamma(y + r) - special.digamma(r) - np.log1p(mean / r) + (mean - y) / (r + mean)
    )
    np.testing.assert_allclose(in_r, r * slope, atol=2e-3)


@jax.jit
@partial(jax.vmap, in_axes=(None, None, 0, None))
@partial(jax.value_and_grad, argnums=(0, 1))
def _count_terms(log_mean, log_r, y, baseline):
    params = {"concentration": jnp.exp(log_r)[None], "baseline": baseline[None]}
    likelihood = as_family(likelihoods.NegativeBinomial(baseline=1))
    return likelihood.log_prob(log_mean[None, None], y[None, None], params)[0]
