"""The default regressor on tables that are wide, long, sparse in their levels, or mistyped."""

import numpy as np
import pandas as pd
import pytest
from cli.cli_cases import NOISE_SD, sine_table

import posterity as po


def error_and_coverage(regressor, X, truth):
    pred = regressor.predict_dist(X)
    lower, upper = pred.interval(0.9, of="function")
    return np.sqrt(np.mean((pred.mean - truth) ** 2)), np.mean((lower <= truth) & (truth <= upper))


def curved(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, 3]


def test_three_columns_are_found_among_two_hundred_in_a_hundred_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 200))
    truth = 2 * X[:, 0] - 1.5 * X[:, 1] + np.sin(2 * X[:, 2])
    regressor = po.BayesianRegressor().fit(X[:100], truth[:100] + rng.normal(0, 0.5, 100))
    error, _ = error_and_coverage(regressor, X[100:], truth[100:])
    assert error < 0.7  # The lasso's.


def test_five_thousand_levels_of_three_rows_each_keep_their_effects():
    rng = np.random.default_rng(0)
    effects, level, x = rng.normal(size=5000), np.arange(17_000) % 5000, rng.normal(size=17_000)
    X, truth = pd.DataFrame({"shop": [f"s{i}" for i in level], "x": x}), effects[level] + x
    y = truth + rng.normal(0, 0.3, len(X))
    regressor = po.BayesianRegressor().fit(X[:15_000], y[:15_000])
    error, coverage = error_and_coverage(regressor, X[15_000:], truth[15_000:])
    assert error < 0.5
    assert coverage > 0.8


@pytest.mark.sweep
@pytest.mark.parametrize("rows", [2000, 20_001])
def test_rare_wild_targets_do_no_harm_at_any_size(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows + 1000, 4))
    y = curved(X[:rows]) + rng.normal(0, 0.3, rows)
    y[: rows // 500] += 1000 * (-1) ** np.arange(rows // 500)
    regressor = po.BayesianRegressor().fit(X[:rows], y)
    error, _ = error_and_coverage(regressor, X[rows:], curved(X[rows:]))
    assert error < 0.15


@pytest.mark.sweep
def test_the_function_is_covered_on_a_long_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(21_001, 10))
    y = curved(X) + rng.normal(0, 0.5, len(X))
    regressor = po.BayesianRegressor().fit(X[1000:], y[1000:])
    assert error_and_coverage(regressor, X[:1000], curved(X[:1000]))[1] > 0.8


def test_the_mean_is_covered_under_skewed_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = curved(X) + rng.exponential(size=len(X))
    regressor = po.BayesianRegressor().fit(X[:2000], y[:2000])
    assert error_and_coverage(regressor, X[2000:], curved(X[2000:]) + 1)[1] > 0.8


@pytest.mark.parametrize("low", [-1, 0])
def test_one_mistyped_target_is_named_and_does_no_harm(low):
    rng = np.random.default_rng(0)
    X = rng.uniform(low, 2, size=(400, 2))
    y = X[:100].sum(axis=1) + rng.normal(0, 0.1, 100)
    y[7] = 99999
    regressor = po.BayesianRegressor().fit(X[:100], y)
    error, _ = error_and_coverage(regressor, X[100:], X[100:].sum(axis=1))
    assert error < 0.1
    assert "far_targets" in {finding.code for finding in regressor.diagnose().findings}


def test_no_overheated_draw_inflates_a_small_noise():
    """A block with a huge energy error, if kept, throws a chain far off for a few draws."""
    X = sine_table().drop(columns="id")
    y = X.pop("y")
    for seed in range(8):
        regressor = po.BayesianRegressor(effort="quick", likelihood="mixture", random_state=seed)
        noise = regressor.fit(X, y).predict_dist(X).aleatoric_std
        assert np.median(noise) == pytest.approx(NOISE_SD, rel=0.2)
