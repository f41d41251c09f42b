import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import posterity as po
from posterity._encoding.rows import Dataset
from posterity._model.model import BoundModel
from posterity.likelihoods import Categorical, Gaussian
from posterity.priors import LogNormal, Normal

KERNELS = {
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "squared_exponential": lambda r: np.exp(-(r**2) / 2),
}


def exact(kernel, A, B, lengthscale):
    return KERNELS[kernel](np.linalg.norm((A[:, None] - B[None]) / lengthscale, axis=-1))


def implied(gp, X, amplitude, lengthscale):
    """The covariance of f that the basis and the weights' prior sd give."""
    positives = {
        "mean.amplitude": np.array([amplitude]),
        "mean.lengthscale": np.array([lengthscale]),
    }
    sd, features = jax.jit(lambda p, X: (gp._prior_scale("mean.weight", p), gp._features(X)))(
        positives, X
    )
    scaled = np.asarray(features, float) * np.asarray(sd, float).T
    return scaled.T @ scaled


def uniform(rows, columns):
    return np.random.default_rng(0).uniform(-1, 1, (rows, columns))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("lengthscale", [0.2, 0.5, 1.0])
def test_the_basis_gives_the_kernel_across_the_plausible_range(kernel, lengthscale):
    X = 7 + uniform(40, 1)
    gp = po.HSGP(kernel, lengthscale=(0.2, 1.0)).resolved(X)
    error = implied(gp, X, [2.0], [lengthscale]) / 4 - exact(kernel, X, X, lengthscale)
    assert np.abs(error).max() < 0.02


@pytest.mark.parametrize(("kernel", "columns"), [("matern52", 2), ("squared_exponential", 3)])
def test_several_inputs_share_one_kernel_with_a_lengthscale_each(kernel, columns):
    X, lengthscale = uniform(40, columns), np.array([0.6, 0.9, 0.75])[:columns]
    gp = po.HSGP(kernel, lengthscale=(0.45, 1.0)).resolved(X)
    error = implied(gp, X, [1.0], lengthscale) - exact(kernel, X, X, lengthscale)
    assert not gp.additive
    assert np.abs(error).max() < 0.02


def test_many_inputs_add_up_with_lines_for_binary_columns_and_nothing_for_constants():
    X = uniform(40, 6) * [1, 1, 100, 1, 1, 1]
    X[:, 1], X[:, 4] = X[:, 1] > 0, 3
    gp = po.HSGP().resolved(X)
    amplitude, shares = [0.5, 2.0, 1.0, 0.3, 9.0, 0.7], [0.2, 0.3, 0.4, 0.25]
    expected = 4 * np.outer(X[:, 1] - 0.5, X[:, 1] - 0.5)
    for column, share in zip([0, 2, 3, 5], shares, strict=True):
        x = X[:, [column]]
        expected += amplitude[column] ** 2 * exact("matern52", x, x, share * np.ptp(x))
    assert gp.additive
    np.testing.assert_allclose(implied(gp, X, amplitude, shares), expected, atol=0.01)


def test_the_basis_and_prior_follow_from_the_plausible_range():
    gp = po.HSGP(lengthscale=(3, 25)).resolved([2.4, 30, 57.6])
    assert gp.basis == (90,)
    assert gp.boundary[0] == pytest.approx(3.71, abs=0.005)
    prior = stats.invgamma(gp.lengthscale_prior.shape, scale=gp.lengthscale_prior.scale)
    assert prior.cdf(25) - prior.cdf(3) == pytest.approx(0.9)
    shape, scale = np.meshgrid(np.linspace(1.5, 8, 200), np.linspace(5, 120, 400))
    rivals = stats.invgamma(shape, scale=scale)
    best = rivals.entropy()[rivals.cdf(25) - rivals.cdf(3) >= 0.9].max()
    assert best <= prior.entropy() < best + 0.01


@pytest.mark.parametrize("columns", [1, 2, 3, 4, 60])
def test_defaults_keep_the_basis_bounded_without_a_warning(columns):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        gp = po.HSGP().resolved(uniform(30, columns))
    assert 100 < gp._basis.orders.shape[1] < 1200
    assert gp.resolved(uniform(30, columns)) == gp


def test_a_capped_basis_is_reported():
    with pytest.warns(po.PosterityWarning, match="capped"):
        gp = po.HSGP(lengthscale=(0.05, 1)).resolved(uniform(30, 3))
    assert gp._basis.orders.shape[1] < 1200


@pytest.mark.parametrize(
    ("X", "likelihood"), [(uniform(9, 1), Gaussian("input")), (np.ones((9, 2)), Categorical(3))]
)
def test_a_centred_density_and_its_gradient_are_finite_where_the_spectrum_underflows(X, likelihood):
    model = po.Model(po.HSGP("squared_exponential", centered=True), likelihood)
    dataset = Dataset.of(X, np.arange(9) % 3)
    bound = BoundModel.to(model, dataset)
    position = jnp.asarray(
        [3.0 if "lengthscale" in n else 0.1 for n in bound.density.layout.labels()]
    )
    evaluate = jax.jit(jax.value_and_grad(bound.density.log_density))
    value, gradient = evaluate(position, bound.data(dataset.whole()))
    assert np.isfinite(value)
    assert np.isfinite(np.square(gradient)).all()


def test_centring_and_offsets_are_chosen_by_head():
    gp = po.HSGP(centered=["mean"], bias=["log_sd"])
    bound = BoundModel.to(po.Model(gp, Gaussian("input")), Dataset.of([0, 1, 2], [0, 1, 2]))
    rules = {site.name: site.prior for site in bound.density.layout.normals}
    assert rules == {
        "mean.weight": Normal(centered=True),
        "log_sd.weight": Normal(),
        "log_sd.bias": Normal(mean=-1),
    }


@pytest.fixture(scope="module")
def sine():
    X = uniform(25, 1)
    y = np.sin(3 * X[:, 0]) + np.random.default_rng(1).normal(0, 0.3, 25)
    prior = {
        "mean.amplitude": LogNormal(0, 1e-2),
        "mean.lengthscale": LogNormal(np.log(0.5), 1e-2),
        "mean.weight": Normal(),
    }
    model = po.Model(po.HSGP(lengthscale=(0.3, 0.8), bias=False), Gaussian(0.3), prior)
    return X, y, po.fit(model, X, y, method=po.methods.NUTS(chains=2, warmup=300, draws=1000))


def test_the_posterior_is_that_of_the_exact_gp(sine):
    X, y, posterior = sine
    grid = np.linspace(-2, 2, 21)[:, None]
    cross = exact("matern52", grid, X, 0.5)
    gain = cross @ np.linalg.inv(exact("matern52", X, X, 0.5) + 0.09 * np.eye(len(X)))
    sd, pred = np.sqrt(1 - (gain * cross).sum(axis=1)), posterior.predict(grid)
    # Four standard errors of 1,000 effective draws.
    assert np.abs((pred.mean - gain @ y) / sd).max() < 4 / 1000**0.5
    np.testing.assert_allclose(pred.epistemic_std, sd, rtol=4 / 2000**0.5)


def test_a_loaded_gp_predicts_the_same_and_warns_outside_its_box(sine, tmp_path):
    X, _, posterior = sine
    posterior.save(tmp_path / "gp.posterity")
    loaded = po.load(tmp_path / "gp.posterity")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        np.testing.assert_array_equal(loaded.predict(X).std, posterior.predict(X).std)
    with pytest.warns(po.PosterityWarning, match="2 of 3 rows lie outside.*domain"):
        loaded.predict([0, 3, -50])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "rbf"}, "Choose from"),
        ({"lengthscale": 3}, "plausible range"),
        ({"lengthscale": (2, 1)}, "plausible range"),
        ({"amplitude": 1.5}, "prior"),
        ({"domain": (1, 0)}, "low, high"),
        ({"basis": 0}, "whole number"),
        ({"basis": (5, 5)}, "4 column"),
        ({"boundary": 1}, "above 1"),
        ({"additive": False}, "additive=True"),
        ({"centered": ["noise"]}, "only: mean"),
    ],
)
def test_unusable_settings_are_named(options, message):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(po.Model(po.HSGP(**options)), uniform(9, 4), np.arange(9))
