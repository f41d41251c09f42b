import jax.numpy as jnp
import numpy as np
import optax
import pytest
from methods.known_answers import CORRELATED, codes, linear, problem_of, weights
from scipy import optimize, stats

import posterity as po
from posterity._methods.map import MAP, MAPEnsemble
from posterity._methods.starts import start_position
from posterity.likelihoods import Gaussian
from posterity.priors import HalfNormal, Normal

X, y = CORRELATED.X, CORRELATED.y


@pytest.mark.parametrize("optimizer", [None, optax.adam(optax.linear_schedule(0.05, 0, 5000))])
def test_map_is_the_mode_and_reports_its_log_posterior(optimizer):
    posterior = CORRELATED.fit(MAP(optimizer=optimizer))
    assert np.abs(CORRELATED.whitened(posterior)).max() < 0.01
    mode = CORRELATED.mean
    height = stats.norm.logpdf(y, X @ mode, 0.5).sum() + stats.norm.logpdf(mode).sum()
    np.testing.assert_allclose(posterior._run.by_chain["log_posterior"], [height], atol=1e-3)
    assert posterior.diagnose().verdict == "approximate"
    assert "not_settled" not in codes(posterior)


def test_a_row_of_weight_two_counts_twice():
    twice = np.r_[np.arange(48), np.arange(10)]
    posterior = CORRELATED.fit(MAP(), sample_weight=np.bincount(twice))
    repeated = CORRELATED._replace(X=X[twice], y=y[twice])
    assert np.abs(repeated.whitened(posterior)).max() < 0.01


@pytest.mark.parametrize("jacobian", [False, True])
def test_the_jacobian_moves_the_mode_of_a_scale(jacobian):
    def loss(point):
        w, sd = point[:3], np.exp(point[3])
        likelihood = stats.norm.logpdf(y, X @ w, sd).sum()
        return -likelihood + (w @ w + sd**2) / 2 - jacobian * np.log(sd)

    expected = np.exp(optimize.minimize(loss, np.zeros(4)).x[3])
    posterior = po.fit(linear(HalfNormal(1)), X, y, method=MAP(jacobian=jacobian, warm_start=0))
    assert posterior.draws()["noise_sd"].item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
def test_stopping_short_is_reported():
    posterior = CORRELATED.fit(MAP(steps=3, warm_start=0))
    assert "not_settled" in codes(posterior)


@pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
def test_lbfgs_crosses_to_a_mode_far_from_its_start():
    far = CORRELATED._replace(y=300 * y)
    np.testing.assert_allclose(weights(far.fit(MAP()))[0], far.mean, rtol=1e-4)


def _squared(x, params):
    return params["w"] ** 2 * x[0]


def _two_modes(start):
    """Modes near w = 2 and w = −2, of which the prior prefers the first."""
    return po.Model(_squared, Gaussian(0.5), {"*": Normal(mean=1)}, params={"w": start})


@pytest.mark.parametrize("start", [-1.0, 1.0])
def test_a_single_map_starts_from_your_own_weights(start):
    posterior = po.fit(_two_modes(start), X[:, :1], 4 * X[:, 0], method="map")
    assert posterior.draws()["w"].item() == pytest.approx(2 * start, abs=0.01)


def test_an_ensemble_finds_both_modes_and_a_start_takes_the_higher():
    data = X[:, :1], 4 * X[:, 0]
    ensemble = po.fit(_two_modes(0.0), *data, method=MAPEnsemble(members=12, warm_start=0))
    modes, heights = ensemble.draws()["w"], ensemble._run.by_chain["log_posterior"]
    assert modes.shape == (12, 1)
    assert set(modes.round().ravel()) == {-2, 2}
    np.testing.assert_allclose(heights.max() - heights, 2 - modes.ravel(), atol=0.02)
    position = start_position(ensemble, problem_of(_two_modes(0.0), *data))
    assert 1 + position.item() == pytest.approx(2, abs=0.01)


def test_a_start_from_another_model_is_refused():
    start = CORRELATED.fit(MAP())
    for problem in (problem_of(linear(2.0), X, y), problem_of(linear(0.5), X[:, :2], y)):
        with pytest.raises(po.PosterityError, match="another model"):
            start_position(start, problem)


def test_a_model_that_is_nowhere_finite_fails():
    model = po.Model(lambda x, p: p["w"] * jnp.nan, Gaussian(1.0), params={"w": 0.0})
    with pytest.warns(po.PosterityWarning, match="NaN"):
        assert po.fit(model, X, y, method="map").diagnose().verdict == "failed"


@pytest.mark.parametrize(
    "options", [{"optimizer": "adam"}, {"steps": 0}, {"batch_size": 0.5}, {"start_sd": 0}]
)
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(po.PosterityError, match=next(iter(options))):
        MAPEnsemble(**options)
