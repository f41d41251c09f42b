import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from predictive.mixture_cases import FAMILIES, case, predictive

from posterity._errors import PosterityError
from posterity._predictive import (
    Categorical,
    Custom,
    Normal,
    Poisson,
    Predictive,
    chunks,
    mix,
    pit,
    transform,
)

COLUMNS = ["mean", "std", "lower", "upper", "epistemic_std", "aleatoric_std"]


def numbers(**options):
    return predictive(case("normal", rows=3, targets=1)[0], **options)


def labels(classes=("no", "yes")):
    return predictive(Categorical(np.log([[[0.2, 0.8], [0.7, 0.3]]])), classes=classes)


def recording(rows, draws, targets=1):
    calls = []

    def source(chunk):
        calls.append(chunk)
        return [Normal(np.zeros((draws, chunk.stop - chunk.start, targets)), 1.0)]

    return Predictive(source, rows, np.ones(draws)), calls


@pytest.mark.filterwarnings("ignore:This model")
@given(st.sampled_from(FAMILIES), st.integers(1, 100))
def test_chunking_changes_nothing(family, elements):
    def results():
        pred = predictive(case(family)[0], case(family, seed=1, draws=2)[0])
        y = np.full((6, 2), 2.0)
        return [pred.to_frame(), pred.log_prob(y), pred.cdf(y), pred.sample(5, 3), pit(pred, y, 1)]

    whole = results()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "ELEMENTS", elements)
        for chunked, expected in zip(results(), whole, strict=True):
            assert_allclose(chunked, expected, atol=1e-8)


def test_a_frame_takes_one_pass_of_bounded_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "ELEMENTS", 3000)
    pred, calls = recording(rows=1000, draws=10, targets=3)
    assert not calls
    pred.to_frame()
    assert pred.mean.shape == pred.interval()[0].shape == (1000, 3)
    assert [i for c in calls for i in range(c.start, c.stop)] == list(range(1000))
    assert max(c.stop - c.start for c in calls) * 30 <= 3000
    assert len(pred._chunks._kept) == 1


def test_simulations_count_towards_the_size_of_a_chunk():
    sizes = []

    def source(rows):
        sizes.append(2048 * (rows.stop - rows.start))
        return [Custom(None, np.ones((2048, 1, rows.stop - rows.start, 1)))]

    assert_array_equal(Predictive(source, 1500, [1]).mean, 1)
    assert max(sizes) <= chunks.ELEMENTS


def test_a_source_that_fits_in_memory_is_read_once(monkeypatch):
    monkeypatch.setattr(chunks, "ELEMENTS", 3000)
    pred, calls = recording(rows=300, draws=10)
    pred.quantile(0.2), pred.log_prob(np.zeros(300)), pred.sample(2, 0)
    assert sum(c.stop - c.start for c in calls) == 300


def test_each_sample_uses_one_draw_across_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "ELEMENTS", 4)
    loc = np.arange(1.0, 5)[:, None, None] * np.arange(1.0, 8)[:, None]
    samples = predictive(Normal(loc, 1e-12)).sample(30, 0)
    assert_allclose(samples, samples[:, :1] * np.arange(1, 8))
    assert set(samples[:, 0].round()) == {1, 2, 3, 4}


def test_frames_name_their_columns_and_keep_the_index():
    frame = numbers(index=[7, 8, 9], outside=[0, 1, 0]).to_frame()
    assert list(frame) == [*COLUMNS, "outside"]
    assert frame["outside"].to_dict() == {7: False, 8: True, 9: False}
    pred = predictive(case("normal")[0], target_names=["a", "b"])
    assert list(pred.to_frame()) == [f"{t}_{c}" for t in "ab" for c in COLUMNS]
    assert_allclose(pred.to_frame(0.5)["b_upper"], pred.quantile(0.75)[:, 1])
    frame = labels().to_frame()
    assert list(frame) == ["prediction", "prob_no", "prob_yes", "entropy", "mutual_information"]
    assert list(frame["prediction"]) == ["yes", "no"]


def test_y_may_come_in_any_container():
    pred, y = numbers(), [1, 0, 2]
    for same in (np.c_[y], pd.Series(y, index=[5, 6, 7], dtype="Int64"), pd.DataFrame({"y": y})):
        assert_array_equal(pred.log_prob(same), pred.log_prob(y))
    pred, y = predictive(case("normal")[0], target_names=["a", "b"]), np.arange(12).reshape(6, 2)
    assert_array_equal(pred.cdf(pd.DataFrame({"b": y[:, 1], "a": y[:, 0]})), pred.cdf(y))


@pytest.mark.parametrize("classes", [(-1, 1), (False, True), ("a", "b"), (0.5, 2.0)])
def test_labels_round_trip(classes):
    for y in (list(classes), pd.Series(classes, dtype="category"), np.array(classes)[:, None]):
        assert_allclose(labels(classes).log_prob(y), np.log([0.2, 0.3]))


def test_results_are_the_callers_own_and_survive_pickling():
    pred = mix([transform(numbers(), lambda parts, rows: parts), numbers()], [1, 1])
    pred.mean[:] = 99
    assert_allclose(pred.mean, numbers().mean)
    pred = mix([numbers(outside=[1, 0, 0]), numbers(outside=[0, 0, 1]), numbers()], [1, 1, 1])
    assert_array_equal(pred.outside, [True, False, True])
    assert_array_equal(pickle.loads(pickle.dumps(pred)).quantile(0.3), pred.quantile(0.3))
    assert "Normal, rows=3, draws=15" in repr(pred)


def test_outside_is_computed_only_when_asked_for():
    calls = []
    pred = numbers(outside=lambda: calls.append(1) or [True, False, False])
    pred.interval()
    assert not calls
    assert pred.outside.sum() == pred.to_frame()["outside"].sum() == len(calls) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: numbers().log_prob([1, 2]), r"shape \(2,\).*shape \(3,\)"),
        (lambda: numbers().log_prob(np.ones((3, 2))), "shape"),
        (lambda: numbers().cdf([1, np.nan, 2]), "first in row 1"),
        (lambda: numbers().cdf(["a", "b", "c"]), "numbers"),
        (lambda: numbers().interval(90), "between 0 and 1"),
        (lambda: numbers().interval(of="mean"), '"function"'),
        (lambda: numbers().quantile([0.5, 1]), "between 0 and 1"),
        (lambda: numbers().sample(0, 0), "positive integer"),
        (lambda: numbers().probs, "needs classes"),
        (lambda: numbers(weights=[1, 1]).mean, "2 draws"),
        (lambda: numbers(weights=[1, 1, 1, 1, -1]), "non-negative"),
        (lambda: labels().mean, "numeric target"),
        (lambda: labels().interval(), "numeric target"),
        (lambda: labels().log_prob(["no", "maybe"]), "'maybe' in row 1"),
        (lambda: labels().log_prob(["no", None]), "missing label"),
        (lambda: mix([labels(), labels(("yes", "no"))], [1, 1]), "same classes"),
        (lambda: predictive(Normal([[[np.nan]]], 1)).mean, "non-finite loc"),
        (lambda: predictive(Normal([[[0]]], 0)).std, "not positive"),
        (lambda: predictive(Poisson([[[np.inf]]])).log_prob([1]), "non-finite rate"),
        (lambda: predictive(Categorical([[[0, np.nan]]])).probs, "non-finite"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(PosterityError, match=message):
        call()
