"""The rows that test a fit, and the scores on them."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from posterity import scores
from posterity._checks import calibration, splits
from posterity._checks.folds import cross_predict
from posterity._checks.measurements import gather_held_out
from posterity._errors import PosterityError
from posterity._estimators.labelled import Labelled
from posterity._evaluation import baselines, scorecard
from posterity._predictive import Categorical, Normal, Predictive


def split_of(x, y, *, classifies=False):
    x, y = np.asarray(x, float)[:, None], np.asarray(y)
    return splits.at_random(x, y, y if classifies else None, 0)


def measured(pred, y, weight=None):
    return gather_held_out(pred, y, weight, level=0.9, crps=pred.classes is None)


def codes(found):
    return [finding.code for finding in calibration.check(found)]


@pytest.mark.parametrize(
    ("count", "fits", "trained", "tested"),
    [(100, 5, 80, 100), (1000, 1, 800, 200), (100_000, 1, 20_000, 5000)],
)
def test_the_cost_of_the_test_is_bounded_and_no_tested_row_is_trained_on(
    count, fits, trained, tested
):
    split = split_of(np.arange(count), np.arange(count))
    assert (len(split.pairs), len(set(split.tested))) == (fits, tested)
    assert f"{tested:,} rows" in split.how
    for train, test in split.pairs:
        assert len(train) == trained
        assert not set(train) & set(test)


def test_copies_of_a_row_stay_on_one_side():
    x, y = np.tile(np.random.default_rng(0).normal(size=(2, 50)), 3)
    split = split_of(x, y)
    assert all(not set(x[train]) & set(x[test]) for train, test in split.pairs)
    assert "100 in all" in split.notes[0]


def test_rows_that_coincide_by_chance_are_not_taken_for_copies():
    rng = np.random.default_rng(0)
    x, y = rng.integers(20, size=2000), rng.integers(2, size=2000)
    [(train, test)] = split_of(x, y, classifies=True).pairs
    assert len(test) == 400
    assert len(set(zip(x[train], y[train], strict=True))) == 40


@pytest.mark.parametrize("count", [40, 100_000])
def test_every_fit_sees_every_class_however_rare(count):
    y = np.array(["one", "two", "two", *(["a", "b"] * count)][:count])
    split = split_of(np.arange(count), y, classifies=True)
    assert all(set(y[train]) == set(y) for train, _ in split.pairs)
    assert "could not be tested: 'one'" in split.notes[-1]


def test_five_rows_are_too_few_to_test_on():
    with pytest.raises(PosterityError, match="only 5 rows"):
        split_of(range(5), range(5))


def test_a_condition_does_not_test_classes_that_training_lacks():
    split = splits.where(np.arange(6) >= 4, "x>=4", np.array(list("ababac")))
    assert split.tested.tolist() == [4]
    assert "1 row of classes" in split.notes[0]


@pytest.mark.parametrize(("count", "fits", "tested"), [(4, 4, 4), (18, 5, 18), (300, 1, 60)])
def test_no_group_is_on_both_sides_and_enough_are_tested(count, fits, tested):
    groups = np.random.default_rng(0).permutation(np.arange(count * 6) % count)
    split = splits.by_groups(groups, "site", None, 0)
    assert (len(split.pairs), len(set(groups[split.tested]))) == (fits, tested)
    assert len(split.tested) == 6 * tested
    assert all(not set(groups[train]) & set(groups[test]) for train, test in split.pairs)


@pytest.mark.parametrize("count", [40, 1000, 100_000])
def test_each_origin_is_tested_on_strictly_later_rows(count):
    times = np.random.default_rng(0).integers(count // 2, size=count).astype("datetime64[D]")
    split = splits.by_time(times, "date", None)
    assert len(split.pairs) == 3
    assert len(set(split.tested)) == len(split.tested)
    for train, test in split.pairs:
        assert times[train].max() < times[test].min()
        assert len(train) < 21_000


def test_two_groups_or_two_times_cannot_be_tested():
    with pytest.raises(PosterityError, match="only 2 groups"):
        splits.by_groups(np.arange(50) % 2, "site", None, 0)
    with pytest.raises(PosterityError, match="too few distinct times"):
        splits.by_time(np.arange(50) % 2, "year", None)


def gaussian(mean, sd):
    return Predictive(lambda rows: [Normal(mean[None, rows, None], sd)], len(mean), [1.0])


def test_the_loop_predicts_each_row_unseen_and_keeps_its_weight_group_and_censoring():
    y, weight, groups = np.arange(150.0), 1 + np.arange(150) % 3, np.arange(150) // 10
    censoring = (y == 17).astype(np.int8)[:, None]
    table = Labelled(pd.DataFrame({"g": groups}), pd.DataFrame(y), False, weight, censoring)

    def predict(seen, unseen):
        assert not set(seen.X.g) & set(unseen.X.g)
        return gaussian(np.zeros(len(unseen)), 100.0)

    split = splits.by_groups(groups, "g", None, 0)
    found = cross_predict(table, split, predict).take(np.argsort(split.tested))
    assert (found.on, found.by, found.units) == ("groups", "g", 15)
    np.testing.assert_array_equal(found.weight, weight)
    np.testing.assert_array_equal(found.censored, censoring)
    law = stats.norm(0, 100)
    np.testing.assert_allclose(found.log_density, np.where(y == 17, law.logsf(y), law.logpdf(y)))


def test_scores_of_numbers_count_a_row_as_its_weight_says():
    rng = np.random.default_rng(1)
    mean, y, weight = rng.normal(size=60), rng.normal(size=60), rng.integers(1, 4, 60)
    found = scorecard.scores(measured(gaussian(mean, 0.8), y, weight))
    expected = scores.summary(gaussian(mean.repeat(weight), 0.8), y.repeat(weight))
    assert found == pytest.approx({name: expected[name] for name in found})


def test_scores_of_classes_count_a_row_as_its_weight_says():
    rng = np.random.default_rng(2)
    logits, y, weight = rng.normal(size=(60, 3)), rng.integers(3, size=60), rng.integers(1, 4, 60)

    def pred(logits):
        logits = special.log_softmax(logits, axis=1)
        return Predictive(lambda rows: [Categorical(logits[None, rows])], len(logits), [1.0])

    expected = scores.summary(pred(logits.repeat(weight, axis=0)), y.repeat(weight))
    assert scorecard.scores(measured(pred(logits), y, weight)) == pytest.approx(
        {name: expected[name] for name in ("accuracy", "brier", "ece")}
        | {"log_loss": -expected["log_density"]}
        | {"expected_accuracy": np.average(pred(logits).probs.max(axis=1), weights=weight)}
    )


def test_the_constant_knows_only_the_training_rows():
    def constant(train, test, classes=None):
        tables = [
            Labelled(pd.DataFrame({"x": y}), pd.DataFrame({"y": y}), classes is not None)
            for y in (train, test)
        ]
        return scorecard.scores(measured(baselines.constant(classes, *tables), test))

    found = constant([1, 3], [5])
    assert (found["rmse"], found["coverage"]) == (3, 0)
    assert found["log_density"] == pytest.approx(stats.norm.logpdf(5, 2, 1))
    found = constant(list("aaab"), ["b"], np.array(["a", "b"]))
    assert (found["accuracy"], found["log_loss"]) == (0, pytest.approx(np.log(4)))


def test_calibration_shows_error_bars_that_are_half_as_wide_as_they_should_be():
    y = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    right, narrow = (measured(gaussian(0 * y, sd), y) for sd in (1.0, 0.5))
    curve = calibration.curve(narrow)
    expected = 2 * stats.norm.cdf(stats.norm.ppf((1 + np.array(curve["stated"])) / 2) / 2) - 1
    np.testing.assert_allclose(curve["observed"], expected, atol=2 / 400)
    assert codes(right) == ["coverage", "total"]
    assert "overconfident" in codes(narrow)
    gain, by_row = scorecard.against(right, narrow), 1.5 * y**2 - np.log(2)
    assert gain["difference"] == pytest.approx(by_row.mean())
    assert gain["difference_se"] == pytest.approx(stats.sem(by_row))
    assert gain["standing"] == "better"


def test_one_row_that_ruins_the_log_density_is_pointed_out():
    y = np.append(stats.norm.ppf((np.arange(99) + 0.5) / 99), 40)
    assert "wild_rows" in codes(measured(gaussian(0 * y, 1.0), y))
