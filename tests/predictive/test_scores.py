import numpy as np
import pytest
from numpy.testing import assert_allclose
from predictive.mixture_cases import COUNTS, average, case, predictive
from scipy import stats

from posterity import scores
from posterity._errors import PosterityError, PosterityWarning
from posterity._predictive import (
    Categorical,
    Custom,
    LogNormal,
    Normal,
    Poisson,
    StudentT,
    stacking_weights,
)


def gaussian_mixture_crps(loc, sd, w, y):
    """E|X − y| − E|X − X'| / 2, over all pairs of draws."""

    def absolute(m, s):
        return m * (2 * stats.norm.cdf(m / s) - 1) + 2 * s * stats.norm.pdf(m / s)

    pairs = absolute(loc[:, None] - loc, np.hypot(sd[:, None], sd))
    return average(w, absolute(loc - y, sd)) - average(w, average(w, pairs)) / 2


@pytest.mark.parametrize(
    ("draws", "spread", "scales", "rtol"),
    [
        (1, 1, 1, 1e-12),
        (20, 0.2, 0.2, 1e-3),
        (3, 50, 1, 1e-3),
        (10, 1, 4, 1e-3),
        (30, 300, 0, 1e-3),
    ],
)
def test_crps_matches_the_closed_form_of_gaussian_mixtures(draws, spread, scales, rtol):
    rng = np.random.default_rng(0)
    loc, w = spread * rng.normal(size=(draws, 60, 2)), rng.dirichlet(np.ones(draws))
    sd = np.exp(scales * rng.normal(size=loc.shape))
    y = loc[0] + rng.standard_cauchy(size=(60, 2))
    found = scores.crps(predictive(Normal(loc, sd), weights=w), y, pointwise=True)
    assert_allclose(found, gaussian_mixture_crps(loc, sd, w, y).mean(axis=1), rtol=rtol)


def test_crps_matches_the_closed_forms_of_heavy_tails():
    y, s = np.array([1e-3, 1, 7, 1e5]), 2.5
    z, cdf = np.log(y) / s, stats.norm.cdf
    exact = y * (2 * cdf(z) - 1) - 2 * np.exp(s**2 / 2) * (cdf(z - s) + cdf(s / np.sqrt(2)) - 1)
    zeros = np.zeros((1, 4, 1))
    assert_allclose(scores.crps(predictive(LogNormal(zeros, s)), y, pointwise=True), exact, 1e-3)
    # For t(2), E|X − y| = √(2 + y²) and E|X − X'| = π / √2.
    found = scores.crps(predictive(StudentT(zeros, 1, 2)), y, pointwise=True)
    assert_allclose(found, np.sqrt(2 + y**2) - np.pi / np.sqrt(8), rtol=1e-3)


@pytest.mark.parametrize("family", COUNTS)
@pytest.mark.parametrize("offset", [0, 0.25])
def test_crps_of_counts_is_the_sum_over_integers(family, offset):
    component, w, ref = case(family, targets=1, spread=1.5)
    y, k = np.array([0, 1, 3, 10, 50, 900]) + offset, np.arange(3000)
    cdf, above = average(w, ref.cdf(k)), np.clip(k + 1 - y[:, None], 0, 1)
    exact = (above * (1 - cdf) ** 2 + (1 - above) * cdf**2).sum(axis=1)
    assert_allclose(scores.crps(predictive(component, weights=w), y, pointwise=True), exact, 1e-3)


def test_crps_of_simulations_is_exact():
    x = np.random.default_rng(0).normal(size=12)
    exact = np.abs(x - 0.3).mean() - np.abs(x[:, None] - x).mean() / 2
    assert_allclose(scores.crps(predictive(Custom(None, x.reshape(4, 3, 1, 1))), [0.3]), exact)


def test_numeric_scores_match_their_definitions():
    pred, y = predictive(Normal(np.zeros((1, 4, 1)), 2.0)), np.array([1, -1, 3, -5])
    assert scores.summary(pred, y, level=0.8) == pytest.approx(
        {
            "log_density": stats.norm(0, 2).logpdf(y).mean(),
            "rmse": 3,
            "mae": 2.5,
            "crps": scores.crps(pred, y),
            "chi2": 9 / 4,
            "coverage": 0.5,
            "width": 4 * stats.norm.ppf(0.9),
        }
    )
    assert_allclose(scores.coverage(pred, y[:, None], pointwise=True), [1, 1, 1, 0])
    with pytest.raises(PosterityError, match="brier needs classes"):
        scores.brier(pred, y)


def test_class_scores_match_their_definitions():
    p = np.array([0.9, 0.9, 0.3, 0.35])
    pred, y = predictive(Categorical(np.log(np.c_[1 - p, p])), classes=["a", "b"]), list("baaa")
    assert scores.summary(pred, y) == pytest.approx(
        {
            "log_density": np.log([0.9, 0.1, 0.7, 0.65]).mean(),
            "accuracy": 0.75,
            "brier": 2 * np.mean(np.square([0.1, 0.9, 0.3, 0.35])),
            "ece": (0.8 + 0.3 + 0.35) / 4,
        }
    )
    assert scores.ece(pred, y, bins=1) == pytest.approx(0.7875 - 0.75)
    with pytest.raises(PosterityError, match="rmse needs a numeric target"):
        scores.rmse(pred, y)


def test_an_impossible_observation_is_reported():
    with pytest.warns(PosterityWarning, match="rules out y in 1 of 2"):
        assert scores.log_density(predictive(Poisson(np.ones((1, 2, 1)))), [1, -1]) == -np.inf


@pytest.mark.parametrize("concentration", [1, 3])
def test_stacking_members_that_exclude_each_other_counts_their_rows(concentration):
    owner = np.repeat([0, 1], [7, 3])
    log_densities = np.where(np.arange(3)[:, None] == owner, -1000.0, -np.inf)
    expected = np.array([7, 3, 0]) + concentration - 1
    found = stacking_weights(log_densities, concentration=concentration)
    assert_allclose(found, expected / expected.sum(), atol=1e-5)


def test_no_weights_score_better_than_the_stacked_ones():
    rng = np.random.default_rng(0)
    log_densities = stats.norm(np.linspace(-2, 2, 12)[:, None]).logpdf(rng.normal(0, 1.3, 200))
    w, density = stacking_weights(log_densities), np.exp(log_densities)
    assert_allclose(w.sum(), 1)
    rivals = 0.9 * w + 0.1 * np.r_[np.eye(12), rng.dirichlet(np.ones(12), 100)]
    assert np.log(w @ density).mean() > np.log(rivals @ density).mean(axis=1).max()


def test_stacking_refuses_a_nan():
    with pytest.raises(PosterityError, match="1 of 2 rows"):
        stacking_weights([[0, np.nan], [0, 0]])
