"""The baselines, against statsmodels and against forecasts worked out by hand."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from posterity._checks import splits
from posterity._checks.folds import cross_predict
from posterity._estimators.fitting import fit_unchecked
from posterity._estimators.labelled import Labelled
from posterity._estimators.naive import Naive
from posterity._estimators.roles import Roles
from posterity._estimators.settings import Settings
from posterity._evaluation import baselines, scorecard

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "long": rng.lognormal(0, 1.2, 500),
        "x": rng.normal(size=500),
        "town": rng.choice([*"abc"], 500),
        "years": rng.uniform(0.5, 3, 500),
    }
)
ETA = 0.5 + 0.04 * X.long + 0.5 * X.x + 0.4 * (X.town == "b")
DESIGN = sm.add_constant(pd.get_dummies(X.drop(columns="years"), drop_first=True, dtype=float))
SPLIT = splits.where(np.arange(500) >= 400, "new", None)


def rivals(y, weight=None, **options):
    inputs = X if options else X.drop(columns="years")
    table = Labelled(inputs, pd.DataFrame({"y": y}), np.asarray(y).dtype == bool, weight)
    fitted = fit_unchecked(Settings(effort="quick", **options), table.take(SPLIT.pairs[0][0]))
    found = cross_predict(table, SPLIT, lambda _, unseen: fitted.predict(unseen.X), level=0.9)
    return fitted, table, baselines.rivals(fitted, table, SPLIT, found, None)[0]


def rmse(y, mean):
    return np.sqrt(np.mean((y[400:] - mean) ** 2))


def test_least_squares_is_that_of_statsmodels_on_raw_columns_with_its_intervals():
    y = 3 * X.long + X.x + np.random.default_rng(1).normal(size=500)
    fitted, table, found = rivals(y)
    pred = baselines.least_squares(fitted, *map(table.take, SPLIT.pairs[0]))
    expected = sm.OLS(y[:400], DESIGN[:400]).fit().get_prediction(DESIGN[400:]).summary_frame(0.1)
    assert_allclose(pred.mean, expected["mean"])
    assert_allclose(np.transpose(pred.interval()), expected.iloc[:, -2:], atol=1e-4)
    assert scorecard.scores(found["linear"])["rmse"] <= rmse(y, pred.mean) + 1e-9


@pytest.mark.parametrize("kind", ["counts", "amounts", "classes"])
def test_the_baseline_is_as_good_as_the_glm_of_statsmodels(kind):
    rng, families, log = np.random.default_rng(2), sm.families, sm.families.links.Log()
    y, family, years = {
        "counts": (rng.poisson(X.years * np.exp(ETA)), families.Poisson(), X.years),
        "amounts": (rng.gamma(4, np.exp(ETA) / 4), families.Gamma(log), None),
        "classes": (rng.logistic(2 * ETA - 1) > 0, families.Binomial(), None),
    }[kind]
    old, new = (None, None) if years is None else (years[:400], years[400:])
    classical = sm.GLM(1.0 * y[:400], DESIGN[:400], family, exposure=old).fit()
    found = rivals(y, **({} if years is None else {"exposure": "years"}))[2]["linear"]
    assert rmse(y, found.mean[:, -1]) < 1.03 * rmse(
        y, classical.predict(DESIGN[400:], exposure=new)
    )


def test_each_series_gets_its_own_last_value_and_that_of_the_last_season():
    quarter = np.tile(np.arange(40), 2)
    frame = pd.DataFrame({"shop": np.repeat(["a", "b"], 40)})
    frame["date"] = np.tile(pd.date_range("2000", periods=40, freq="QS"), 2)
    y = 100.0 * (frame.shop == "b") + 10 * (quarter % 4 == 3) + quarter / 10
    table = Labelled(frame, pd.DataFrame(y), False)
    fitted = SimpleNamespace(
        roles=Roles(time="date"), kinds={"shop": "category"}, offset=lambda frame: None
    )
    split = splits.by_time(frame.date.to_numpy(), "date", None, 1)
    naive, rows = Naive.of(fitted, table, split), split.tested
    ahead = quarter[rows] - quarter[rows].min()
    assert naive.season == 4
    assert_allclose(naive.last_value, table.y.to_numpy()[rows - ahead - 1])
    assert_allclose(naive.last_season, table.y.to_numpy()[rows - 4 * (ahead // 4 + 1)])

    level = cross_predict(table, split, lambda *tables: baselines.constant(None, *tables))
    [finding] = naive.findings(level)
    assert (finding.severity, finding.uses) == ("warning", ("future",))
    assert finding.sentence().endswith("The last season's value does better.")
