"""The profile of the training columns, and what `drift` makes of new rows."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from interpret.policies import TOWNS, policies
from scipy import stats

import posterity as po
from posterity._encoding.drift import change
from posterity._encoding.profile import Bins, Shares
from posterity._estimators.drift import drift_of

LAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "long tail": lambda rng, n: rng.lognormal(0, 2, n),
    "mostly zero": lambda rng, n: rng.poisson(0.1, n),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.3, np.nan, rng.random(n)),
    "few levels": lambda rng, n: pd.Categorical(
        rng.choice(list("abcd"), n, p=[0.6, 0.3, 0.08, 0.02])
    ),
    "many levels": lambda rng, n: pd.Categorical(rng.zipf(1.3, n) % 1000),
}


def profiled(values, groups=()):
    column = pd.Series(values)
    return Shares.of(column, (), groups) if column.dtype == "category" else Bins.of(column, groups)


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_the_training_law_raises_no_more_alarms_than_allowed(law):
    rng, sizes = np.random.default_rng(0), [(30, 500), (500, 3), (200, 200), (1000, 30)] * 25
    changes = [change(profiled(law(rng, n)), pd.Series(law(rng, m))) for n, m in sizes]
    assert sum(found.is_drift(0.05) for found in changes) <= stats.binom.ppf(0.99, 100, 0.05)


def test_rows_of_one_group_count_as_one_where_they_agree():
    rng, groups, alarms = np.random.default_rng(0), np.repeat(np.arange(15), 40), []
    for _ in range(40):
        old, new = rng.normal(size=(2, 15))[:, groups]
        as_grouped = change(profiled(old, [groups]), pd.Series(new), [groups])
        alarms.append(
            [as_grouped.is_drift(0.05), change(profiled(old), pd.Series(new)).is_drift(0.05)]
        )
    grouped, ungrouped = np.sum(alarms, axis=0)
    assert grouped <= stats.binom.ppf(0.99, 40, 0.05) < ungrouped


def test_a_shift_too_small_to_matter_is_measured_and_not_flagged():
    old, new = np.random.default_rng(0).normal(size=(2, 100_000))
    small, large = (change(profiled(old), pd.Series(new + shift)) for shift in (0.1, 0.3))
    assert (small.is_drift(0.02), large.is_drift(0.02)) == (False, True)
    assert small.shift == pytest.approx(0.1, abs=0.015)
    assert large.changed == pytest.approx(2 * stats.norm.cdf(0.15) - 1, abs=0.007)


@pytest.mark.parametrize(
    ("column", "altered"),
    [
        ("age", lambda X: X.age + 8),
        ("age", lambda X: 44 + (X.age - 44) / 2),
        ("age", lambda X: X.age.where(X.index % 15 > 0)),
        ("age", lambda X: X.age.where(X.index % 15 > 0, 999)),
        ("value", lambda X: X.value.fillna(8000)),
        ("value", lambda X: np.nan),
        ("town", lambda X: X.town.where(X.index % 4 > 0, "Atlantis")),
        ("town", lambda X: X.town.where(X.index % 3 > 0, X.index.astype(str))),
        ("town", lambda X: X.town.replace(TOWNS[0], TOWNS[9])),
        ("garage", lambda X: X.garage | (X.index % 3 == 0)),
        ("years", lambda X: 12 * X.years),
        ("start", lambda X: X.start.where(X.index % 5 > 0)),
    ],
)
def test_the_column_that_moved_is_named_and_no_other(priced, column, altered):
    X = policies(np.random.default_rng(1), 600)
    table = priced[0].drift(X.assign(**{column: altered(X)}))
    assert list(table.index[table.drifted]) == [column]


def test_the_figures_are_those_of_the_rows(priced):
    regressor, X = priced
    new = policies(np.random.default_rng(1), 400).iloc[:, ::-1]
    new = new.assign(age=new.age + 20, start=new.start + pd.Timedelta(days=99))
    table = regressor.drift(new.assign(town=new.town.str.upper().replace("TOWN 0", "town 0")))
    assert set(table.index) == set(X.columns.drop("policy_id"))
    assert table.drifted.dtype == bool
    assert not table.drifted["start"]
    age, value = table.loc["age"], table.loc["value"]
    assert age["shift"] == pytest.approx((new.age.mean() - X.age.mean()) / X.age.std(ddof=0))
    assert age["new"] == pytest.approx((new.age > X.age.max()).mean())
    assert value["empty"] == pytest.approx(new.value.isna().mean())
    assert value["empty_before"] == pytest.approx(X.value.isna().mean())

    whole = regressor.drift(X.assign(age=X.age + 20)).attrs
    before, now = regressor.predict(X), regressor.predict_dist(X.assign(age=X.age + 20))
    assert whole["outside"] == pytest.approx(now.outside.mean())
    [moved] = whole["predictions"]
    assert moved["target"] == "cost"
    assert moved["shift"] == pytest.approx((now.mean.mean() - before.mean()) / before.std())


def test_the_profile_keeps_the_mean_of_a_long_tail_and_no_row(priced):
    regressor, X = priced
    profile = regressor._record.profile
    value = profile.columns["value"]
    assert value.counts @ value.values == pytest.approx(X.value.sum())
    assert not np.isin(value.values, X.value).any()
    rare = X.town.value_counts().loc[lambda counts: counts < 3].index
    assert len(rare)
    assert not set(rare) & set(profile.columns["town"].names)
    assert len(pickle.dumps(profile)) < 12_000


def test_an_older_model_says_why_it_cannot_tell(priced):
    regressor, X = priced
    with pytest.raises(po.PosterityError, match=r"earlier version.*Fit it again"):
        drift_of(replace(regressor._record, profile=None), X)
