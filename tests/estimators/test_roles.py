"""Exposure, censoring, groups, time and order: what is refused, and what reaches the model."""

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity._estimators import conformal, fitting
from posterity._estimators.roles import Roles

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "x": RNG.normal(size=60),
        "years": RNG.uniform(1, 9, 60),
        "school": np.repeat(list("abcdefghij"), 6),
        "day": RNG.permutation(pd.date_range("2024-01-01", periods=30).repeat(2)),
    }
)
COUNTS = RNG.poisson(3 * X.years)
GRADES = np.array(["low", "mid", "high"])[np.digitize(X.x, [-0.5, 0.5])]


class Reached(Exception):
    """Raised in place of inference, with its model and rows."""


@pytest.fixture(autouse=True)
def no_inference(monkeypatch):
    def infer(model, dataset, *_):
        raise Reached(model, dataset.whole())

    monkeypatch.setattr(fitting, "infer", infer)


def reached(estimator, *arguments, **options):
    with pytest.raises(Reached) as caught:
        estimator.fit(*arguments, **options)
    return caught.value.args


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        ({"exposure": "yaers"}, {}, "exposure takes.*no column 'yaers'. Did you mean 'years'"),
        ({"groups": ["school", "class"]}, {}, "groups takes.*no column 'class'"),
        ({"groups": X.school}, {}, "groups takes the name"),
        ({"exposure": X.years.to_numpy()}, {}, "exposure takes the name"),
        ({"time": ["day", "x"]}, {}, "one column each"),
        ({"exposure": "x"}, {}, "above zero, but is -0.132105 in row 1"),
        ({"exposure": "years"}, {"years": X.years.shift()}, "is empty in row 0"),
        ({"exposure": "school"}, {}, "must hold numbers"),
        ({"exposure": "years", "time": "years"}, {}, "two of the roles"),
        ({"exposure": "years", "likelihood": "student_t"}, {}, "takes no exposure"),
        ({"time": "school"}, {}, "dates or numbers"),
        ({"time": "day"}, {"day": X.day.shift()}, "is empty in row 0"),
        ({"groups": "school"}, {"school": "a"}, "only one value"),
        ({"likelihood": "beta"}, {}, "from 0 to 1"),
    ],
)
def test_a_role_that_cannot_be_is_refused(settings, changes, message):
    with pytest.raises(po.PosterityError, match=message):
        po.BayesianRegressor(**settings).fit(X.assign(**changes), COUNTS)


@pytest.mark.parametrize(
    ("settings", "masks", "message"),
    [
        ({}, {"right_censored": COUNTS[:5] > 9}, "60"),
        ({}, {"left_censored": COUNTS}, "left_censored"),
        ({}, {"right_censored": COUNTS > 9, "left_censored": COUNTS > 9}, "both"),
        ({"likelihood": "poisson"}, {"right_censored": COUNTS > 9}, "takes no censoring"),
        ({"conformal": 0.2}, {"right_censored": COUNTS > 9}, "true values are known"),
    ],
)
def test_censoring_that_cannot_be_is_refused(settings, masks, message):
    with pytest.raises(po.PosterityError, match=message):
        po.BayesianRegressor(**settings).fit(X, COUNTS, **masks)


@pytest.mark.parametrize(
    ("order", "message"),
    [(["low", "high"], "holds 'mid'"), (["low", "mid", "mid", "high"], "once"), ("low", "once")],
)
def test_an_order_must_list_each_class_once(order, message):
    with pytest.raises(po.PosterityError, match=message):
        po.BayesianClassifier(order=order).fit(X, GRADES)


@pytest.mark.parametrize("named", [True, False])
def test_the_exposure_is_an_offset_and_no_input(named):
    table = X[["years", "x"]] if named else X[["years", "x"]].to_numpy()
    regressor = po.BayesianRegressor(likelihood="poisson", exposure=" Years" if named else 0)
    _, rows = reached(regressor, table, COUNTS)
    np.testing.assert_allclose(rows.offset, np.log(X.years))
    assert rows.X.shape == (60, 1)
    assert np.corrcoef(rows.X[:, 0], X.x)[0, 1] > 0.99


def test_censoring_stays_with_its_rows_when_some_have_no_weight():
    masks = {"right_censored": COUNTS > 20, "left_censored": COUNTS < 5}
    _, rows = reached(po.BayesianRegressor(), X, COUNTS, np.arange(60) >= 10, **masks)
    assert rows.censoring[:, 0].tolist() == (1 * (COUNTS > 20) - (COUNTS < 5))[10:].tolist()


def test_ordered_classes_are_numbered_in_their_order_even_if_one_is_absent():
    model, rows = reached(po.BayesianClassifier(order=["none", "low", "mid", "high"]), X, GRADES)
    assert isinstance(model.likelihood, po.likelihoods.Ordinal)
    assert rows.y[:, 0].tolist() == (1 + np.digitize(X.x, [-0.5, 0.5])).tolist()


def held_back(**settings):
    regressor = po.BayesianRegressor(conformal=0.2, **settings)
    table, settings = regressor._labelled(X, COUNTS), regressor._settings()
    held, [finding] = conformal.held_back(settings, table, Roles.of(settings, X))
    assert held.sum() == finding.values["rows"] == 12
    return held, finding.code


def test_conformal_calibration_holds_back_rows_like_those_to_be_predicted():
    held, code = held_back(groups="school")
    assert (code, set(X.school[held]) & set(X.school[~held])) == ("conformal_groups", set())
    held, code = held_back(groups="school", time="day")
    assert code == "conformal_latest"
    assert X.day[held].min() > X.day[~held].max()
    assert held_back()[1] == "conformal_rows"
