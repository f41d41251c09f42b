"""Shares, blends, a mass at zero and censoring, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from predictive.mixture_cases import average, predictive
from scipy import integrate, special, stats

from posterity import scores
from posterity._errors import PosterityError
from posterity._predictive import (
    Beta,
    Blend,
    Gamma,
    LogNormal,
    Normal,
    StudentT,
    ZeroInflated,
    conformal_scores,
    pit,
    with_conformal,
)

KINDS = ["beta", "t_blend", "log_blend", "zero_gamma", "zero_blend"]


def case(kind, draws=4, rows=6):
    """A component, the chance of zero, and (share, SciPy distribution) for the rest."""
    rng = np.random.default_rng(0)
    loc = rng.normal(size=(3, 1, rows, 1)) + 0.3 * rng.normal(size=(3, draws, rows, 1))
    scale = np.reshape([0.1, 0.4, 1], (3, 1, 1, 1)) * rng.lognormal(0, 0.2, loc.shape)
    df, shares = rng.uniform(2.5, 9, (draws, 1, 1)), special.softmax(rng.normal(size=loc.shape), 0)
    if kind == "beta":
        mean = special.expit(loc[0])
        return Beta(mean, df), 0.0, [(1.0, stats.beta(mean * df, (1 - mean) * df))]
    if kind == "zero_gamma":
        mean = np.exp(loc[0])
        part, laws = Gamma(mean, df / 6), [(1.0, stats.gamma(df / 6, scale=6 * mean / df))]
    elif kind == "t_blend":
        part = Blend(tuple(np.log(shares)), tuple(StudentT(loc[k], scale[k], df) for k in range(3)))
        laws = [(shares[k], stats.t(df, loc[k], scale[k])) for k in range(3)]
    else:
        part = Blend(tuple(np.log(shares)), tuple(map(LogNormal, loc, scale)))
        laws = [(shares[k], stats.lognorm(scale[k], scale=np.exp(loc[k]))) for k in range(3)]
    if not kind.startswith("zero"):
        return part, 0.0, laws
    zero = special.expit(2 * loc[1])
    return ZeroInflated(2 * loc[1], part), zero, [((1 - zero) * s, law) for s, law in laws]


def cdf(zero, laws, y):
    y = np.reshape(y, (-1, 1))
    return (zero * (y >= 0) + sum(share * law.cdf(y) for share, law in laws)).mean(axis=0)[:, 0]


@pytest.mark.parametrize("kind", KINDS)
def test_moments_cdf_and_density(kind):
    part, zero, laws = case(kind)
    pred, y = predictive(part), np.array([0.01, 0.2, 0.5, 0.7, 0.9, 0.99])
    mean, square = (sum(s * law.moment(k) for s, law in laws).mean(axis=0)[:, 0] for k in (1, 2))
    assert_allclose(pred.mean, mean)
    assert_allclose(pred.std**2, square - mean**2)
    assert_allclose(pred.cdf(y), cdf(zero, laws, y))
    density = sum(share * law.pdf(y[:, None]) for share, law in laws)
    assert_allclose(np.exp(pred.log_prob(y)), density.mean(axis=0)[:, 0])
    if kind.startswith("zero"):
        assert_allclose(np.exp(pred.log_prob(0 * y)), zero.mean(axis=0)[:, 0])
        assert_array_equal(pred.log_prob(-y), -np.inf)
        assert_allclose(predictive(part.exposed(np.log(2)).affine(0, 3)).mean, 6 * mean)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("draws", [4, 100])
def test_quantiles_invert_the_cdf_or_sit_on_the_zero(kind, draws):
    part, zero, laws = case(kind, draws)
    for q in (1e-5, 0.05, 0.5, 0.95):
        x, at_zero = predictive(part).quantile(q), np.mean(zero + 0 * part.expectation(), 0)[:, 0]
        assert_array_equal(x == 0, at_zero >= q)
        assert_allclose(cdf(zero, laws, x), np.maximum(q, at_zero), rtol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_samples_have_a_uniform_pit_and_conformal_intervals_keep_the_support(kind):
    part = case(kind)[0]
    y = predictive(part).sample(500, seed=1).T.ravel()
    pred = predictive(part.map(lambda a: a.repeat(500, axis=1) if a.shape[1] > 1 else a))
    assert stats.kstest(pit(pred, y, 2), "uniform").pvalue > 1e-3
    adjusted = with_conformal(pred, conformal_scores(pred, y))
    assert 0.9 <= scores.coverage(adjusted, y) < (0.96 if kind.startswith("zero") else 0.902)
    ends = np.array(with_conformal(predictive(part), np.full(20, 50.0)).interval())
    assert_array_equal(ends, ends.clip(*part.support))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("draws", "rtol"), [(4, 1e-3), (200, 1e-2)])
def test_crps_is_the_integral(kind, draws, rtol):
    part, zero, laws = case(kind, draws)
    y = np.array([0, 0.2, 0.5, 0.7, 0.9, 1 if kind == "beta" else 30])
    steps, exact = np.sinh(np.linspace(0, 13, 400)) / 500, 0.0
    # Outwards from y; the step at zero is a node of the grid that starts there.
    for above in (False, True):
        x = y + steps[:, None] * (1 if above else -1)
        if not above and kind != "t_blend":
            x = y * np.linspace(0, 1, 400)[:, None] ** 2
        grid = x[:, None, :, None]
        F = (zero + sum(share * law.cdf(grid) for share, law in laws)).mean(axis=1)[..., 0]
        exact += np.abs(integrate.simpson((F - above) ** 2, x=x, axis=0))
    assert_allclose(scores.crps(predictive(part), y, pointwise=True), exact, rtol=rtol)


def test_censored_rows_count_by_the_probability_beyond_them():
    rng = np.random.default_rng(0)
    loc, w = rng.normal(size=(3, 4000, 1)), np.array([0.2, 0.3, 0.5])
    pred, law = predictive(Normal(loc, 1.0), weights=w), stats.norm(loc[..., 0])
    truth = pred.sample(4000).diagonal()
    y, right, left = truth.clip(-1, 0.5), truth > 0.5, truth < -1
    masks = {"right_censored": right, "left_censored": left}
    expected = average(w, np.select([right, left], [law.sf(y), law.cdf(y)], law.pdf(y)))
    assert_allclose(scores.log_density(pred, y, pointwise=True, **masks), np.log(expected))
    censoring = (right.astype(int) - left)[:, None]
    assert stats.kstest(pit(pred, y, 1, censoring), "uniform").pvalue > 1e-3
    found = scores.summary(pred, y, 0.8, **masks)
    assert set(found) == {"log_density", "coverage", "width"}
    assert found["coverage"] == pytest.approx(0.8, abs=0.02)
    with pytest.raises(PosterityError, match="each of the 4000 rows"):
        scores.log_density(pred, y, right_censored=right[1:])
    with pytest.raises(PosterityError, match="both"):
        scores.coverage(pred, y, right_censored=right, left_censored=right)
