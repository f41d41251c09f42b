"""The rows that test a fit, and the scores on them."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from posterity import scores
from posterity._encoding.encoder import Encoder
from posterity._errors import PosterityError
from posterity._evaluation import evaluation, holdout
from posterity._evaluation.evaluation import Outcome
from posterity._evaluation.holdout import Labelled
from posterity._predictive import Categorical, Normal, Predictive


def rows_of(x, y, *, classifies=False, weight=None):
    return Labelled(pd.DataFrame({"x": x}), pd.DataFrame({"y": y}), classifies, weight)


def split_of(rows, **options):
    return holdout.at_random(rows, Encoder.fit(rows.X), 0, **options)


@pytest.mark.parametrize(
    ("count", "fits", "trained", "tested"),
    [(100, 5, 80, 100), (1000, 1, 800, 200), (100_000, 1, 20_000, 5000)],
)
def test_the_cost_of_the_test_is_bounded_and_no_tested_row_is_trained_on(
    count, fits, trained, tested
):
    split = split_of(rows_of(np.arange(count), np.arange(count)))
    assert (len(split.pairs), len(set(split.tested))) == (fits, tested)
    assert f"{tested:,} rows" in split.how
    for train, test in split.pairs:
        assert len(train) == trained
        assert not set(train) & set(test)


def test_copies_of_a_row_stay_on_one_side():
    x, y = np.tile(np.random.default_rng(0).normal(size=(2, 50)), 3)
    split = split_of(rows_of(x, y))
    assert all(not set(x[train]) & set(x[test]) for train, test in split.pairs)
    assert "100 in all" in split.notes[0]


def test_rows_that_coincide_by_chance_are_not_taken_for_copies():
    rng = np.random.default_rng(0)
    x, y = rng.integers(20, size=2000), rng.integers(2, size=2000)
    [(train, test)] = split_of(rows_of(x, y, classifies=True)).pairs
    assert len(test) == 400
    assert len(set(zip(x[train], y[train], strict=True))) == 40


@pytest.mark.parametrize("count", [40, 100_000])
def test_every_fit_sees_every_class_however_rare(count):
    y = np.array(["one", "two", "two", *(["a", "b"] * count)][:count])
    split = split_of(rows_of(np.arange(count), y, classifies=True))
    assert all(set(y[train]) == set(y) for train, _ in split.pairs)
    assert "could not be tested: 'one'" in split.notes[-1]


def test_five_rows_are_too_few_to_test_on():
    with pytest.raises(PosterityError, match="only 5 rows"):
        split_of(rows_of(range(5), range(5)))


def test_a_condition_does_not_test_classes_that_training_lacks():
    rows = rows_of(range(6), list("ababac"), classifies=True)
    split = holdout.where(rows, np.arange(6) >= 4, "x>=4")
    assert split.tested.tolist() == [4]
    assert "1 row of classes" in split.notes[0]


def gaussian(mean, sd):
    return Predictive(lambda rows: [Normal(mean[None, rows, None], sd)], len(mean), [1.0])


def test_scores_of_numbers_count_a_row_as_its_weight_says():
    rng = np.random.default_rng(1)
    mean, y, weight = rng.normal(size=60), rng.normal(size=60), rng.integers(1, 4, 60)
    outcome = Outcome.of(gaussian(mean, 0.8), rows_of(mean, y, weight=weight))
    found = evaluation._scores(outcome, 0)
    expected = scores.summary(gaussian(mean.repeat(weight), 0.8), y.repeat(weight))
    assert found == pytest.approx({name: expected[name] for name in found})


def test_scores_of_classes_count_a_row_as_its_weight_says():
    rng = np.random.default_rng(2)
    logits, y, weight = rng.normal(size=(60, 3)), rng.integers(3, size=60), rng.integers(1, 4, 60)

    def pred(logits):
        logits = special.log_softmax(logits, axis=1)
        return Predictive(lambda rows: [Categorical(logits[None, rows])], len(logits), [1.0])

    outcome = Outcome.of(pred(logits), rows_of(y, y, classifies=True, weight=weight))
    expected = scores.summary(pred(logits.repeat(weight, axis=0)), y.repeat(weight))
    assert evaluation._scores(outcome, 0) == pytest.approx(
        {name: expected[name] for name in ("accuracy", "ece")}
        | {"log_loss": -expected["log_density"]}
        | {"expected_accuracy": np.average(pred(logits).probs.max(axis=1), weights=weight)}
    )


def test_the_constant_knows_only_the_training_rows():
    constant = evaluation._constant(rows_of([0, 0], [1, 3]), rows_of([0], [5]), counts=False)
    found = evaluation._scores(constant, 0)
    assert (found["rmse"], found["coverage"]) == (3, 0)
    assert found["log_density"] == pytest.approx(stats.norm.logpdf(5, 2, 1))
    train, test = (rows_of(list(y), list(y), classifies=True) for y in ("aaab", "b"))
    found = evaluation._scores(evaluation._constant(train, test, counts=True), 0)
    assert (found["accuracy"], found["log_loss"]) == (0, pytest.approx(np.log(4)))


def test_calibration_shows_error_bars_that_are_half_as_wide_as_they_should_be():
    y = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    right, narrow = (Outcome.of(gaussian(0 * y, sd), rows_of(y, y)).found for sd in (1.0, 0.5))
    curve = evaluation.calibration(narrow)
    expected = 2 * stats.norm.cdf(stats.norm.ppf((1 + np.array(curve["stated"])) / 2) / 2) - 1
    np.testing.assert_allclose(curve["observed"], expected, atol=2 / 400)
    assert list(evaluation._cautions(right)) == []
    assert "do not hold" in next(evaluation._cautions(narrow))
    gain, by_row = evaluation._gain(right, narrow), 1.5 * y**2 - np.log(2)
    assert gain["difference"] == pytest.approx(by_row.mean())
    assert gain["difference_se"] == pytest.approx(by_row.std() / 20)
    assert gain["standing"] == "better"


def test_one_row_that_ruins_the_log_density_is_pointed_out():
    y = np.append(stats.norm.ppf((np.arange(99) + 0.5) / 99), 40)
    [caution] = evaluation._cautions(Outcome.of(gaussian(0 * y, 1.0), rows_of(y, y)).found)
    assert "In 1 held-out row" in caution
