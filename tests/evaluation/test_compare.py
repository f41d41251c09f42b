from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from diagnostics.exact import exact, exact_positions, line, linear, moments, near, posterior
from scipy import special, stats
from sklearn.base import BaseEstimator

import posterity as po
from posterity import likelihoods, scores
from posterity._beliefs.draws import Draws
from posterity._checks import splits
from posterity._checks.run import Run
from posterity._methods.base import Inference, Method

X, y = line(40)
NEW = line(150, seed=1)


@dataclass(frozen=True)
class ClosedForm(Method):
    _name: ClassVar[str] = "exact"

    def _run(self, problem, execution):
        rows, sd = problem.dataset.whole(), problem.bound.family.noise_sd
        draws = Draws.of(problem.bound, exact_positions(rows.X, rows.y[:, 0], sd))
        return Inference(draws, Run(self._name, markov=True), draws)


class OnFrames(BaseEstimator):
    def fit(self, X, y):
        self.posterior_ = exact(X[["x"]].to_numpy(), np.asarray(y))
        return self

    def predict_dist(self, X):
        return self.posterior_.predict(X[["x"]])

    def diagnose(self, X=None, y=None):
        return self.posterior_.diagnose(None if X is None else X[["x"]], y)


@pytest.fixture(scope="module")
def post():
    return exact(X, y)


def split(y, folds, seed):
    return [test for _, test in splits.in_folds(y, folds, seed).pairs]


def refitted(X, y, tests):
    """The exact predictive distribution of each row, without the rows of its fold."""
    mean, sd = np.empty(len(y)), np.empty(len(y))
    for test in tests:
        centre, covariance = moments(np.delete(X, test, axis=0), np.delete(y, test))
        design = np.column_stack([X[test], np.ones(len(test))])
        mean[test] = design @ centre
        sd[test] = np.sqrt(0.25 + np.sum(design @ covariance * design, axis=1))
    return stats.norm(mean, sd)


def test_the_scoreboard_is_sorted_paired_and_sharpened_by_the_rows(post):
    shifted = exact(X, y + 0.8)
    board = po.compare({"shifted": shifted, "right": post}, *NEW, level=0.8)
    assert list(board.index) == ["right", "shifted"]
    assert list(board.verdict) == ["converged", "failed"]
    assert "overconfident" in board.attrs["reasons"]["shifted"][0]
    best, pred = post.predict(NEW[0]), shifted.predict(NEW[0])
    gap = pred.log_prob(NEW[1]) - best.log_prob(NEW[1])
    expected = scores.summary(pred, NEW[1], 0.8) | {
        "seconds": 1.0,
        "total_log_density": pred.log_prob(NEW[1]).sum(),
        "difference": gap.mean(),
        "difference_se": stats.sem(gap),
    }
    assert len(board.columns) == 10
    for name in board.columns.drop("verdict"):
        assert board[name]["shifted"] == pytest.approx(expected[name])


def test_classes_get_their_own_scores_and_are_kept_apart_from_numbers(post):
    signs = posterior(linear(likelihoods.Bernoulli()), X, y > 0, near([3.0, 0.0]))
    board = po.compare({"signs": signs}, NEW[0], NEW[1] > 0)
    for name, value in scores.summary(signs.predict(NEW[0]), NEW[1] > 0).items():
        assert board[name]["signs"] == pytest.approx(value)
    with pytest.raises(ValueError, match="classes and others numbers"):
        po.compare({"signs": signs, "line": post}, NEW[0], NEW[1] > 0)


def test_loo_matches_refitting_without_each_row():
    X, y = line(12)
    row = po.compare({"line": exact(X, y, shape=(4, 2000))}, X, y, loo=True).loc["line"]
    truth = refitted(X, y, np.arange(12)[:, None])
    assert row.log_density == pytest.approx(truth.logpdf(y).mean(), abs=0.02)
    assert row.rmse == pytest.approx(np.sqrt(np.mean((y - truth.mean()) ** 2)), rel=0.03)
    assert row.width == pytest.approx(2 * special.ndtri(0.95) * truth.std().mean(), rel=0.02)


def test_loo_reports_a_row_that_the_fit_leans_on():
    far, odd = np.r_[X, [[30.0]]], np.r_[y, 20.0]
    with pytest.warns(po.PosterityWarning, match="unreliable"):
        row = po.compare({"line": exact(far, odd)}, far, odd, loo=True).loc["line"]
    assert row.max_pareto_k > 0.7
    assert row.high_pareto_k == 1


def test_loo_refuses_what_it_cannot_estimate(post):
    cases = {
        "does not give": (exact(X, y, shape=(1, 1), markov=False, method="map"), X, y),
        "exactly the rows": (post, X[1:], y[1:]),
        "sample_weight": (exact(X, y, weight=np.full(40, 2.0)), X, y),
        "at least 100 draws": (exact(X, y, shape=(2, 20)), X, y),
    }
    for words, (candidate, *rows) in cases.items():
        with pytest.raises(ValueError, match=f"Cannot score 'a'.*{words}"):
            po.compare({"a": candidate}, *rows, loo=True)


@pytest.mark.filterwarnings("ignore:This fit failed")
def test_folds_score_each_row_by_a_fit_that_has_not_seen_it():
    candidates = {"right": (linear(), ClosedForm()), "narrow": (linear(0.1), ClosedForm())}
    board = po.compare(candidates, X, y, folds=4, seed=3)
    truth = refitted(X, y, split(y, 4, 3))
    assert board.log_density["right"] == pytest.approx(truth.logpdf(y).mean(), abs=0.005)
    assert list(board.verdict) == ["converged", "failed"]


def test_folds_cover_every_row_once_and_share_out_a_rare_class():
    labels = np.array(["rare"] * 5 + ["common"] * 95)
    tests = split(labels, 5, 0)
    assert sorted(np.concatenate(tests)) == list(range(100))
    assert [np.sum(labels[test] == "rare") for test in tests] == [1] * 5


def test_estimators_take_frames_and_are_cloned_for_folds(post):
    frame, estimator = pd.DataFrame({"x": X[:, 0]}, index=np.arange(40)[::-1]), OnFrames()
    board = po.compare({"a": estimator}, frame, pd.Series(y, frame.index), folds=4)
    truth = refitted(X, y, split(y, 4, 0))
    assert board.log_density["a"] == pytest.approx(truth.logpdf(y).mean(), abs=0.005)
    assert not hasattr(estimator, "posterior_")
    new = pd.DataFrame({"x": NEW[0][:, 0]})
    board = po.compare({"a": estimator.fit(frame, y), "b": post}, new, NEW[1])
    np.testing.assert_allclose(board.difference, 0, atol=1e-12)


def test_training_rows_passed_as_held_out_are_reported(post):
    with pytest.warns(po.PosterityWarning, match="'a' was trained on 100% of these rows"):
        po.compare({"a": post}, X, y)


def test_a_broken_candidate_comes_last_and_does_not_stop_the_others(post):
    broken = posterior(linear(), X, y, [[[np.nan, 0.0]]], markov=False)
    with pytest.warns(po.PosterityWarning, match="'broken' has no scores"):
        board = po.compare({"broken": broken, "right": post}, *NEW)
    assert list(board.verdict) == ["converged", "failed"]
    assert np.isnan(board.log_density["broken"])


def test_misuse_is_refused_with_the_remedy(post):
    for words, candidates, options in [
        ("by name", [post], {}),
        ("pass folds=5", {"a": linear()}, {}),
        ("fitted again", {"a": post}, {"folds": 3}),
        ("not both", {"a": post}, {"folds": 3, "loo": True}),
        ("fewer folds", {"a": linear()}, {"folds": 151}),
        ("level", {"a": post}, {"level": 90}),
    ]:
        with pytest.raises(po.PosterityError, match=words):
            po.compare(candidates, *NEW, **options)
