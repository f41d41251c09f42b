"""Interpretation in raw columns and units, and of beliefs that hold no draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import posterity as po
from posterity import interpret


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "order_id": np.arange(200),
            "size": rng.uniform(10, 20, 200),
            "colour": pd.Categorical(rng.choice(["red", "blue", "green"], 200)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 20, 200), "D"),
            "gift": rng.random(200) < 0.5,
            "idle": np.where(rng.random(200) < 0.2, np.nan, rng.normal(size=200)),
        }
    )
    log_y = 5 + 0.2 * X["size"] + 0.5 * (X.colour == "red") + rng.normal(0, 0.1, 200)
    options = {"network": po.Linear(), "likelihood": "lognormal"}
    return X, po.BayesianRegressor("laplace", **options).fit(X, np.exp(log_y))


def test_importance_ranks_the_raw_columns_that_are_used(shop):
    X, regressor = shop
    table = interpret.importance(regressor, X[X.columns[::-1]], draws=30)
    assert list(table.index[:2]) == ["size", "colour"]
    assert set(table.index[2:]) == {"day", "gift", "idle"}
    assert (table.lower < table.upper).all()


@pytest.mark.parametrize("column", ["size", "colour", "day", "gift", "idle"])
def test_an_effect_follows_the_estimators_own_predictions(shop, column):
    X, regressor = shop
    curve = interpret.effect(regressor, X[:1], column, grid=3)
    pred = regressor.predict_dist(X.iloc[[0] * len(curve)].assign(**{column: curve.index}))
    assert (np.abs(curve["mean"] - pred.mean) < 4 * pred.epistemic_std / 100**0.5).all()


def test_a_laplace_band_is_that_of_the_closed_form():
    def line(x, params):
        return params["w"] * x

    options = {"params": {"w": np.array(44 / 57)}, "prior_precision": 1.0, "noise_sd": 0.5}
    posterior = po.laplace(line, [1.0, 2.0, 3.0], [1.0, 2.0, 2.0], **options)
    curve = interpret.effect(posterior, [0.0], 0, grid=[2.0], level=0.5, draws=400)
    sd = (4 / 57) ** 0.5
    # A quartile of 400 draws has a standard error of 0.068 sd.
    expected = [88 / 57, *stats.norm.interval(0.5, 88 / 57, sd)]
    np.testing.assert_allclose(curve.iloc[0], expected, atol=4 * 0.068 * sd)


def test_a_contrast_is_in_the_targets_units_and_needs_levels_that_exist(shop):
    X, regressor = shop
    found = interpret.contrast(regressor, X, "colour", "blue", "red").iloc[0]
    red, blue = (regressor.predict(X.assign(colour=level)).mean() for level in ("red", "blue"))
    assert found["mean"] == pytest.approx(red - blue, rel=1e-3)
    assert found.prob_positive == 1
    assert 0 < interpret.contrast(regressor, X, "gift", False, True).prob_positive.item() < 1
    with pytest.raises(po.PosterityError, match=r"no level .pink.*blue"):
        interpret.contrast(regressor, X, "colour", "blue", "pink")


def test_suggestions_keep_the_candidates_raw_columns_and_index(shop):
    X, regressor = shop
    candidates = X.set_axis([f"run {i}" for i in range(len(X))]).assign(mean=0)
    chosen = po.suggest(regressor, candidates, 3)
    pd.testing.assert_frame_equal(chosen[candidates.columns], candidates.loc[chosen.index])
    np.testing.assert_allclose(chosen.predicted_mean, regressor.predict(chosen))
    assert chosen.predicted_mean.min() > np.quantile(regressor.predict(X), 0.9)
