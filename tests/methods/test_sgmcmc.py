import numpy as np
import pytest
from methods.known_answers import (
    CORRELATED,
    SLOPE_THREE,
    Case,
    Loader,
    codes,
    fit_with_nan_beyond,
    linear,
    problem_of,
    weights,
)

import posterity as po
from posterity._checks.mixing import mixing
from posterity._engine.minibatch import Feeder
from posterity._methods.sgmcmc import SGMCMC, _default_steps

# What the manual states for the sd of a linear model's draws.
BIAS = 0.1


def assert_standard_normal(z):
    ess = mixing(z.T.reshape(z.shape[1], 4, -1)).ess
    assert ess.min() > 50
    assert np.all(np.abs(z.mean(0)) < 4 / np.sqrt(ess))
    assert np.all(np.abs(z.std(0) - 1) < BIAS + 3 / np.sqrt(2 * ess))


def test_batches_of_a_sorted_loader_give_slope_three_and_the_sd_of_all_the_rows():
    order = np.argsort(SLOPE_THREE.y)
    loader = Loader(SLOPE_THREE.X[order], SLOPE_THREE.y[order])
    posterior = po.fit(linear(0.1), loader, method=SGMCMC(steps=60_000, draws=250))
    assert weights(posterior).mean() == pytest.approx(3, abs=0.01)
    assert_standard_normal(SLOPE_THREE.whitened(posterior))
    assert posterior._run.markov
    assert codes(posterior)["minibatch_draws"] == "warning"


def test_correlated_weights_have_the_right_sd_along_every_axis():
    posterior = CORRELATED.fit(SGMCMC(batch_size=8, steps=60_000, draws=250))
    assert_standard_normal(CORRELATED.whitened(posterior))


def test_a_column_that_one_row_uses_is_weighed_rightly():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=2000), np.arange(2000) == 7]
    case = Case(X, X @ [1.0, 2.0] + 0.1 * rng.normal(size=2000), 0.1)
    assert_standard_normal(case.whitened(case.fit(SGMCMC(batch_size=32, steps=100_000, draws=250))))


def test_the_draws_do_not_depend_on_the_workers():
    method = SGMCMC(batch_size=8, steps=60_000, draws=250, chains=2)
    one, two = (CORRELATED.fit(method, workers=workers) for workers in (1, 2))
    np.testing.assert_array_equal(weights(one), weights(two))


def test_sgmcmc_has_the_right_moments_with_nan_beyond_five_sd():
    assert_standard_normal(weights(fit_with_nan_beyond(0.5, SGMCMC(draws=250))) / 0.1)


def test_sgmcmc_fails_with_nan_in_the_bulk():
    with pytest.warns(po.PosterityWarning, match="NaN"):
        assert fit_with_nan_beyond(0.05, SGMCMC(draws=250)).diagnose().verdict == "failed"


def test_chains_that_never_reach_the_posterior_fail():
    far = CORRELATED._replace(y=1000 * CORRELATED.y)
    with pytest.warns(po.PosterityWarning, match="failed"):
        posterior = far.fit(SGMCMC(batch_size=8, steps=60_000, draws=250))
    assert codes(posterior)["chains_not_arrived"] == "fault"


def test_default_steps_grow_at_most_linearly_and_stop_growing():
    def steps(rows):
        problem = problem_of(po.Model(po.MLP((64, 64))), np.zeros((rows, 1)), np.zeros(rows))
        return _default_steps(Feeder(problem, 256, 0), 4)

    few, some, many, more = map(steps, [10**4, 10**5, 10**6, 2 * 10**6])
    assert few < some <= 10 * few
    assert many == more
