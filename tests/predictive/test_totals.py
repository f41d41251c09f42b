"""Sums of rows, joint draws and sets of classes."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from predictive.mixture_cases import FAMILIES, case, predictive
from scipy import stats

from posterity import scores
from posterity._errors import PosterityError
from posterity._predictive import (
    Categorical,
    Gamma,
    Normal,
    Poisson,
    Predictive,
    ZeroInflated,
    chunks,
    conformal_scores,
    mix,
    total_of,
    transform,
    with_conformal,
)

# Three standard errors of a probability near 0.5, from 20,000 simulations.
SIMULATED = 3 * 0.5 / 20_000**0.5


@pytest.mark.parametrize("family", FAMILIES)
def test_a_total_has_the_exact_moments_of_each_group(family, monkeypatch):
    monkeypatch.setattr(chunks, "ELEMENTS", 2**12)
    component, w, ref = case(family)
    pred, factors = predictive(component, weights=w), np.array([1, 2, 0, -1, 0.5, 3])
    if family in ("normal", "log_normal"):
        pred = predictive(type(component)(component.loc, component.sd), weights=w)
    by = pd.Series(["b", "a", "b", None, "a", "b"], name="shop")
    total = pred.total(factors, by)
    member = np.array([by == "a", by == "b", by.isna()]) * factors
    means = np.einsum("gr,drt->dgt", member, ref.mean())
    assert_allclose(total.mean, member @ pred.mean)
    assert_allclose(total.epistemic_std**2, np.tensordot(w, (means - total.mean) ** 2, 1))
    assert_allclose(total.aleatoric_std**2, np.einsum("d,gr,drt->gt", w, member**2, ref.var()))
    assert total.to_frame().index[:2].equals(pd.Index(["a", "b"], name="shop"))


def test_sums_of_counts_and_of_gammas_follow_their_own_laws():
    rates = np.array([1.0, 3.0])[:, None, None] * np.array([0.2, 0.5, 0.3])[:, None]
    total, law = predictive(Poisson(rates)).total(), stats.poisson([1, 3])
    assert_array_equal(total.interval(0.9), [[0], [5]])
    assert_allclose(total.cdf([2]), law.cdf(2).mean(), atol=SIMULATED)
    assert_allclose(np.exp(total.log_prob([2])), law.pmf(2).mean(), atol=SIMULATED)
    total, law = predictive(Gamma(np.full((1, 4, 1), 0.3), 0.3)).total(), stats.gamma(1.2)
    assert_allclose(
        law.cdf(total.quantile([0.05, 0.5, 0.95])[:, 0]), [0.05, 0.5, 0.95], atol=SIMULATED
    )
    assert scores.summary(total, [2.0])["log_density"] == pytest.approx(law.logpdf(2), abs=0.1)


def test_a_total_of_rare_costs_is_often_exactly_zero():
    costs = ZeroInflated(np.full((1, 3, 1), np.log(4)), Gamma(100.0, 0.5))
    total = predictive(costs).total()
    assert total.interval()[0] == 0
    assert_allclose(total.cdf([0]), 0.8**3, atol=SIMULATED)


def test_classes_sum_to_counts():
    probs = np.broadcast_to([0.2, 0.8], (1, 10, 2))
    total = predictive(Categorical(np.log(probs)), classes=["no", "yes"]).total()
    frame = total.to_frame(0.8).iloc[0]
    assert_allclose(frame[["yes_mean", "yes_std"]], [8, 1.6**0.5])
    assert_array_equal(frame[["yes_lower", "yes_upper"]], stats.binom(10, 0.8).interval(0.8))
    assert_array_equal(total.sample(20).sum(axis=-1), 10)


def line(x):
    """Each row's own law under y = slope × x + noise, and a joint source beside it."""
    x = np.reshape(x, (1, -1, 1)).astype(float)

    def joint(count, rng):
        return predictive(Normal((1 + 0.5 * rng.normal(size=(count, 1, 1))) * x, 0.1))

    return predictive(Normal(x, 0.1, 0.5 * x), joint=joint)


def test_a_joint_source_survives_a_change_of_units_a_mixture_and_batches():
    doubled = transform(line([1, 2, 3]), lambda parts, rows: [p.affine(0, 2) for p in parts])
    pred = mix([doubled, line([1, 2, 3])], [1, 1])
    draws = pred.mean_draws(500)
    assert_allclose(draws, draws[:, :1] * [1, 2, 3])
    assert_allclose(pred.sample(4000).sum(axis=1).std(), pred.total().std, rtol=0.05)
    assert_allclose(pred.total().mean, 9)
    batches = [(line([1, 2]), None, [7, 5]), (line([3, 4]), None, [6, 7])]
    whole = line([1, 2, 3, 4]).total(by=[7, 5, 6, 7])
    pd.testing.assert_frame_equal(total_of(iter(batches), 4).to_frame(), whole.to_frame())


def test_memory_does_not_grow_with_rows_times_draws(monkeypatch):
    monkeypatch.setattr(chunks, "ELEMENTS", 2**14)

    def source(rows):
        return [Poisson(np.full((500, rows.stop - rows.start, 1), 0.01))]

    pred = Predictive(source, 4000, np.ones(500))
    tracemalloc.start()
    total_of([(pred, None, None)], rows=10**6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 500 * 4000 / 5


@pytest.mark.parametrize(
    "options", [{"weights": [1, 2]}, {"weights": [1, np.nan, 2]}, {"by": "shop"}, {"by": [1, 2]}]
)
def test_weights_and_labels_must_match_the_rows(options):
    with pytest.raises(PosterityError, match="each of the 3 rows"):
        line([1, 2, 3]).total(**options)


def test_sets_hold_the_likeliest_classes_and_calibration_mends_overconfident_ones():
    pred = predictive(Categorical(np.log([[[0.1, 0.6, 0.3], [0.95, 0.03, 0.02]]])))
    assert_array_equal(pred.prediction_set(0.9), [[0, 1, 1], [1, 0, 0]])
    rng = np.random.default_rng(0)
    probs = rng.dirichlet(np.ones(5), 8000)
    y = rng.multinomial(1, probs).argmax(axis=1)
    sharp = np.log(probs**4 / (probs**4).sum(axis=1, keepdims=True))[None]
    seen, new = predictive(Categorical(sharp[:, :4000])), predictive(Categorical(sharp[:, 4000:]))
    adjusted = with_conformal(new, conformal_scores(seen, y[:4000]))
    before, after = (p.prediction_set()[np.arange(4000), y[4000:]].mean() for p in (new, adjusted))
    assert before < 0.8
    assert after == pytest.approx(0.9, abs=3 * (2 * 0.09 / 4000) ** 0.5)
