"""Totals, contrasts and suggestions on linear models, whose posteriors have closed forms."""

import numpy as np
import pandas as pd
import pytest
from interpret.known_posteriors import linear
from numpy.testing import assert_allclose
from scipy import special, stats

import posterity as po
from posterity.likelihoods import Bernoulli, Poisson

rng = np.random.default_rng(0)
X, NEW = rng.normal(1, 1, (20, 3)), rng.normal(1, 1, (40, 3))
Y = X @ [1, -0.1, 0] + rng.normal(0, 0.5, 20)
COVARIANCE = np.linalg.inv(X.T @ X / 0.25 + np.eye(3))
MEAN = COVARIANCE @ X.T @ Y / 0.25
# Three standard errors of the 5% quantile of 2,000 draws, in sds.
QUANTILE = 3 * 0.047


@pytest.fixture(scope="module", params=["draws", "laplace"])
def posterior(request):
    if request.param == "draws":
        return linear(np.random.default_rng(1).multivariate_normal(MEAN, COVARIANCE, 2000))
    options = {"params": {"w": MEAN}, "prior_precision": 1.0, "noise_sd": 0.5}
    return po.laplace(lambda x, params: x @ params["w"], X, Y, **options)


def test_a_total_matches_the_closed_form(posterior):
    weights, by = np.linspace(0, 2, 40), np.arange(40) % 2
    pred, member = posterior.predict(NEW), weights * (by == [[0], [1]])
    total, sums = pred.total(weights, by), member @ NEW
    shared, noise = np.diag(sums @ COVARIANCE @ sums.T), 0.25 * (member**2).sum(axis=1)
    assert_allclose(total.mean, member @ pred.mean)
    for of, sd in {"function": shared**0.5, "observation": (shared + noise) ** 0.5}.items():
        standard = (np.array(total.interval(of=of)) - sums @ MEAN) / sd
        assert_allclose(standard.T, [stats.norm.interval(0.9)] * 2, atol=QUANTILE)


def test_draws_of_the_mean_and_of_y_are_joint(posterior):
    pred, exact = posterior.predict(NEW[:4]), NEW[:4] @ COVARIANCE @ NEW[:4].T
    for draws, expected in (
        (pred.mean_draws(2000), exact),
        (pred.sample(2000), exact + np.eye(4) / 4),
    ):
        assert_allclose(np.cov(draws.T), expected, atol=0.14 * expected.max())


def test_a_contrast_matches_the_closed_form(posterior):
    found, law = (
        po.interpret.contrast(posterior, NEW, 1, 0.5, 2.5),
        stats.norm(2 * MEAN[1], 2 * COVARIANCE[1, 1] ** 0.5),
    )
    assert list(found) == ["mean", "lower", "upper", "prob_positive", "corrected"]
    assert_allclose(
        found.iloc[0, :3].astype(float), [law.mean(), *law.interval(0.9)], atol=QUANTILE * law.std()
    )
    assert_allclose(found.prob_positive, law.sf(0), atol=0.035)


def test_a_contrast_of_classes_is_the_average_change_in_probability():
    found = po.interpret.contrast(linear([[1, 2, 0]] * 2, Bernoulli()), NEW, 1, 0, -1)
    change = np.mean(special.expit(NEW[:, 0] - 2) - special.expit(NEW[:, 0]))
    assert_allclose(found["mean"], [-change, change], rtol=1e-5)


def test_exposure_multiplies_a_count_and_is_refused_elsewhere():
    counts = linear([[0.5, 0, 0]] * 2, Poisson())
    assert_allclose(
        counts.predict(NEW[:2], exposure=[2, 3]).mean, [2, 3] * np.exp(NEW[:2, 0] / 2), 1e-6
    )
    with pytest.raises(po.PosterityError, match="takes no exposure"):
        linear([[1, 0, 0]]).predict(NEW, exposure=2)


def test_learning_follows_the_exact_posterior_variance(posterior):
    chosen, covariance = po.suggest(posterior, NEW, 4, "learn"), COVARIANCE
    left = np.ones(len(NEW), bool)
    for row in chosen.index:
        variances = np.diag(NEW @ covariance @ NEW.T)
        assert variances[row] > 0.75 * variances[left].max()
        covariance = np.linalg.inv(np.linalg.inv(covariance) + np.outer(NEW[row], NEW[row]) / 0.25)
        left[row] = False


def test_a_batch_hedges_between_rivals_and_passes_over_near_copies():
    unsure = linear([[1.0, 0], [-0.9, 0]] * 50)
    line = pd.DataFrame({"x": np.linspace(-1, 1, 201), "fixed": 1.0})
    assert list(po.suggest(unsure, line, 2).x) == [1, -1]
    sure = linear([[1.0, 0], [1.1, 0]] * 50)
    lowest = po.suggest(sure, pd.concat([line, line]), 4, "min").x.to_numpy()
    assert lowest[0] == -1
    assert (np.diff(lowest) > 0.08).all()
    assert lowest[-1] < -0.7
    assert sorted(po.suggest(sure, [[0, 1], [0, 1], [1, 1]], 3).index) == [0, 1, 2]


def test_an_uncertain_candidate_beats_a_slightly_better_known_one():
    posterior = linear([[1, 0.9 + spread] for spread in np.linspace(-1, 1, 50)])
    assert po.suggest(posterior, np.eye(2)).index[0] == 1


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        ([[1, 0, 0]] * 2, {"n": 41}, "41 suggestions need as many candidates"),
        ([[1, 0, 0]] * 2, {"goal": "best"}, "learn"),
        ([[1, 0, 0]], {"goal": "learn"}, "point estimate"),
        ([[[1, 0, 0], [0, 0, 1]]] * 2, {}, "target="),
    ],
)
def test_impossible_suggestions_are_refused(weights, options, message):
    with pytest.raises(po.PosterityError, match=message):
        po.suggest(linear(weights), NEW, **options)


def test_a_box_is_searched_to_its_best_point():
    def bowl(x, w):
        return w[0] * x[2] - w[1] * (x[0] - 37) ** 2 / 100 + w[2] * x[1]

    rows = np.random.default_rng(0).uniform([20, 0, 0], [80, 1, 2], (30, 3))
    options = {"params": np.ones(3), "noise_sd": 0.01, "prior_precision": 1.0}
    post = po.laplace(bowl, rows, bowl(rows.T, np.ones(3)), **options)
    found = po.suggest(post, {"temp": (20, 80), "dose": (0, 1), "kind": [0, 1, 2]}, 3)
    assert found.temp[0] == pytest.approx(37, abs=0.3)
    assert (found.dose[0], found.kind[0]) == (1, 2)
    assert found.temp.between(20, 80).all()
    assert not found.duplicated().any()
    with pytest.raises(po.PosterityError, match="for 'temp'"):
        po.suggest(post, {"temp": (80, 20), "dose": 0.5, "kind": [0, 1]})


def test_a_repeat_of_a_past_run_or_of_a_suggestion_is_said(recwarn):
    options = {"params": {"w": MEAN}, "prior_precision": 1.0, "noise_sd": 0.5}
    post = po.laplace(lambda x, params: x @ params["w"], X, Y, **options)
    po.suggest(post, NEW, 3)
    assert not [one for one in recwarn if "repeats" in str(one.message)]
    with pytest.warns(po.PosterityWarning, match="Suggestion 1 repeats a row that the model"):
        po.suggest(post, np.stack([NEW[0], X[4]]), 2)
    with pytest.warns(po.PosterityWarning, match="repeats an earlier suggestion"):
        po.suggest(post, NEW[[0, 0]], 2)
