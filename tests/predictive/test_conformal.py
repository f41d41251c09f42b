import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from predictive.mixture_cases import COUNTS, FAMILIES, case, predictive

from posterity import scores
from posterity._errors import PosterityError
from posterity._predictive import Normal, Poisson, conformal_scores, with_conformal


def test_intervals_of_a_hundredfold_overconfident_fit_cover_at_their_level():
    # Each target is one independent repetition, with 19 calibration rows and one new row.
    repeats, rng = 4000, np.random.default_rng(0)
    y = rng.standard_t(3, size=(20, repeats))
    loc = 0.01 * rng.normal(size=(2, 20, repeats))
    calibration, new = predictive(Normal(loc[:, 1:], 0.01)), predictive(Normal(loc[:, :1], 0.01))
    adjusted = with_conformal(new, conformal_scores(calibration, y[1:]))
    assert scores.coverage(new, y[:1]) < 0.05
    for level in (0.5, 0.9, 0.95):
        error = np.sqrt(level * (1 - level) / repeats)
        assert scores.coverage(adjusted, y[:1], level) == pytest.approx(level, abs=4 * error)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_interval_holds_exactly_the_rows_that_score_below_the_threshold(family):
    pred = predictive(case(family, rows=99, spread=0.3)[0])
    y = np.exp(np.random.default_rng(1).normal(1, [1, 4], size=(99, 2)))
    y = np.round(y) if family in COUNTS else y
    found = conformal_scores(pred, y)
    for rank in (10, 50, 80, 99):
        lower, upper = with_conformal(pred, found).interval(rank / 100)
        inside = ((lower <= y) & (y <= upper)).sum(axis=0)
        assert_array_equal(inside, (found <= found[rank - 1]).sum(axis=0))
        assert (inside >= rank).all()


def test_tied_counts_are_covered():
    pred, y = predictive(Poisson(np.full((1, 40, 1), 0.001))), np.repeat([0, 1, 7], [20, 10, 10])
    adjusted = with_conformal(pred, conformal_scores(pred, y))
    for level, upper in [(0.4, 0), (0.7, 1), (0.9, 7)]:
        assert_array_equal(np.array(adjusted.interval(level))[:, 0], [0, upper])


def test_only_observation_intervals_change():
    pred, y = predictive(Normal(np.zeros((1, 9, 1)), 0.6, 0.8)), np.arange(9.0) ** 2
    before = pred.to_frame()
    assert_allclose(conformal_scores(pred, y), y, atol=1e-9)
    adjusted = with_conformal(pred, conformal_scores(pred, y))
    assert_allclose(adjusted.to_frame(), before.assign(lower=-64, upper=64))
    assert_array_equal(adjusted.interval(of="function"), pred.interval(of="function"))
    assert_array_equal(pred.to_frame(), before)


def test_too_few_rows_and_impossible_values_are_refused():
    pred = predictive(Poisson(np.ones((1, 18, 1))))
    with pytest.raises(PosterityError, match="at least 19 calibration rows, and there are 18"):
        with_conformal(pred, conformal_scores(pred, np.ones(18))).interval(0.95)
    with pytest.raises(PosterityError, match="rules out"):
        conformal_scores(pred, np.full(18, 0.5))
