"""Rows are paired by position, with a warning where an index says otherwise."""

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity._encoding.rows import Dataset
from posterity._pairing import warn_if_reordered

pytestmark = pytest.mark.filterwarnings("error::posterity.PosterityWarning")
X = pd.DataFrame({"x": np.linspace(-1, 1, 40)}, index=np.arange(100, 140))
Y = 2 * X["x"] + np.random.default_rng(0).normal(0, 0.1, 40)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(4),
        pd.Index(list("aabc")),
        pd.date_range("2024", periods=4),
        pd.MultiIndex.from_product([[1, 2], ["u", "v"]]),
    ],
)
def test_only_the_same_labels_in_another_order_are_warned_of(index):
    frame = pd.DataFrame({"x": range(4)}, index)
    other = pd.Series(range(4), [7, 2, 9, 0])
    warn_if_reordered(frame, a=frame, b=other, c=[3, 2, 1, 0], d=frame[:2], e=None, f=index[::-1])
    warn_if_reordered(frame.to_numpy(), y=frame[::-1])
    for rows in (frame, index):
        with pytest.warns(po.PosterityWarning, match="The index of y"):
            warn_if_reordered(rows, y=frame[::-1])


def test_arrays_for_a_network_stay_paired_by_position():
    with pytest.warns(po.PosterityWarning, match="The index of y"):
        rows = Dataset.of(X, Y[::-1]).whole()
    np.testing.assert_array_equal(rows.y[:, 0], Y[::-1])


def test_an_estimator_and_its_predictions_warn_of_each_argument():
    weight, high = pd.Series(1.0, X.index), Y > 1.8
    with pytest.warns(po.PosterityWarning, match="The index of sample_weight"):
        fitted = po.BayesianRegressor(effort="quick").fit(X, Y, weight[::-1])
    pred = fitted.predict_dist(X)
    uses = [
        ("y", lambda: fitted.diagnose(X, Y[::-1])),
        ("right_censored", lambda: fitted.diagnose(X, Y, right_censored=high[::-1])),
        ("y", lambda: pred.log_prob(Y[::-1])),
        ("left_censored", lambda: po.scores.log_density(pred, Y, left_censored=high[::-1])),
        ("weights", lambda: pred.total(weights=weight[::-1])),
        ("by", lambda: pred.total(by=high[::-1])),
    ]
    for name, use in uses:
        with pytest.warns(po.PosterityWarning, match=f"The index of {name}"):
            use()
