"""Cells that say more than a value: a limit, a unit, or a level that looks empty."""

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity._encoding.encoder import Encoder
from posterity._encoding.targets import read_limits
from posterity._io.tables import ReadOptions, read_chunks, read_table

pytestmark = pytest.mark.filterwarnings("error::posterity.PosterityWarning")
MANY = [str(n) for n in range(20, 40)]


def column(*cells):
    return "v;k\n" + "".join(f"{cell};a\n" for cell in cells)


def as_trained(path, encoder):
    return read_table(path, kinds=encoder.kinds, conventions=encoder.reading)


@pytest.mark.parametrize("word", ["NA", "null", "nan", "N/A", "#REF!"])
@pytest.mark.parametrize("copies", [1, 200])
def test_a_known_level_stays_that_level_however_it_comes(save, word, copies):
    frame = pd.DataFrame({"v": pd.Categorical([word, "EU", None] * copies), "x": 1.0})
    encoder = Encoder.fit(frame, lookups=True, categorical=["v"])
    expected = encoder.transform(frame)
    assert len(set(expected[:, 0])) == 3
    from_file = as_trained(save(frame.to_csv(index=False)), encoder).frame
    for later in (frame.astype({"v": object}), from_file):
        np.testing.assert_array_equal(encoder.transform(later), expected)
    np.testing.assert_array_equal(encoder.transform({"v": [word]}), expected[:1])


def test_a_rare_level_called_na_is_known_too():
    frame = pd.DataFrame({"v": pd.Categorical([*MANY * 10, "NA", "rare"])})
    encoder = Encoder.fit(frame, lookups=True)
    np.testing.assert_array_equal(encoder.transform(frame.astype(object)), encoder.transform(frame))


def test_a_word_that_was_empty_in_training_is_empty_as_a_level_too():
    frame = pd.DataFrame({"v": ["NA", "EU", "US"] * 5})
    encoder = Encoder.fit(frame, lookups=True)
    later = frame.astype("category")
    np.testing.assert_array_equal(encoder.transform(later), encoder.transform(frame))


def test_the_words_for_empty_of_training_hold_for_later_files_and_frames(read, save):
    content = "v,c\n1,a\n2,b\n-999,gone\n4,a\n"
    training = read(content, missing=("-999", "gone")).frame
    encoder = Encoder.fit(training)
    later = as_trained(save(content), encoder)
    assert any("As in training, '-999'" in note for note in later.notes)
    frame = pd.read_csv(save(content))
    for rows in (later.frame, frame, frame.astype({"c": "category"})):
        np.testing.assert_array_equal(encoder.transform(rows), encoder.transform(training))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["52", "33g", "47"], [52, 33, 47]),
        (["52 g", "33 g", "47"], [52, 33, 47]),
        (["0", "5mg", "10mg"] * 5, [0, 5, 10] * 5),
        (["1,75", "1,8 m", "NA"], [1.75, 1.8, np.nan]),
        (["52", "33%", "47"], [52, 33, 47]),
        ([*MANY, "21°C"], [*range(20, 40), 21]),
    ],
)
def test_one_unit_on_some_cells_is_dropped_with_a_note(read, save, cells, values):
    table = read(column(*cells))
    np.testing.assert_array_equal(table.frame["v"], values)
    assert any("have the unit" in note for note in table.notes)
    encoder = Encoder.fit(table.frame)
    known = {"kinds": encoder.kinds, "conventions": encoder.reading}
    one_by_one = read_chunks(save(column(*cells)), rows=1, **known)
    np.testing.assert_array_equal([chunk.frame["v"][0] for chunk in one_by_one], values)


@pytest.mark.parametrize(
    "cells",
    [
        [*MANY, "33g", "2kg"],
        [*MANY, "33g", "$2"],
        [*(n + "0" for n in MANY), "2kg"],
        [*(n + "0000" for n in MANY), "1.2m"],
        [*("0." + n for n in MANY), "5%"],
        [*MANY, "21a"],
    ],
)
def test_two_units_and_a_unit_that_the_bare_numbers_cannot_share_are_refused(read, cells):
    with pytest.raises(po.PosterityError, match="is not a number"):
        read(column(*cells))


def test_a_unit_that_training_lacked_is_warned_of_and_another_is_refused():
    later = {"v": ["52", "33g"]}
    with pytest.warns(po.PosterityWarning, match="the unit g"):
        Encoder.fit({"v": [30, 40, 50]}).transform(later)
    with pytest.raises(po.PosterityError, match="not a number in kg"):
        Encoder.fit({"v": ["30 kg", "40 kg", "50 kg"]}).transform(later)


@pytest.mark.parametrize(
    ("cell", "value", "side"),
    [
        *((cell, 0.5, -1) for cell in ("<0.5", "< 0.5", "<=0.5", "≤0.5", "<0,5", "<5e-1")),
        *((cell, 100, 1) for cell in (">100", "≥ 100", "100+", ">100 mg")),
        ("<-3", -3, -1),
    ],
)
@pytest.mark.parametrize("copies", [1, 60])
def test_a_limit_in_a_target_is_censored_there(save, cell, value, side, copies):
    table = read_table(save(column(*MANY, "", *[cell] * copies)), targets=["V"])
    np.testing.assert_array_equal(table.frame["v"], [*range(20, 40), np.nan, *[value] * copies])
    assert table.censoring["v"].tolist() == [0] * 21 + [side] * copies
    assert any("read as censored" in note for note in table.notes)


@pytest.mark.parametrize(
    "cells", [["<=50K", ">50K"], ["0", "1", "2", "3+"], ["<5", "5-9", ">9"], ["1", "2", ">2"]]
)
def test_classes_that_look_like_limits_stay_classes(save, cells):
    table = read_table(save(column(*cells * 5)), targets=["v"])
    assert table.frame["v"].tolist() == cells * 5
    assert not table.censoring


def test_a_regression_reads_even_few_values_as_limits(save):
    table = read_table(save(column(*["1", ">2"] * 5)), targets=["v"], task="regression")
    assert table.censoring["v"].tolist() == [0, 1] * 5


@pytest.mark.parametrize("cell", ["<LOD", "ND", "bdl"])
def test_a_limit_without_its_number_is_not_advised_away(save, cell):
    with pytest.raises(po.PosterityError, match="write that limit") as caught:
        read_table(save(column(*MANY, cell)), ReadOptions(), targets=["v"])
    assert "--missing" not in str(caught.value)


def test_limits_in_a_frame_join_the_masks():
    y = pd.DataFrame({"a": ["<0.5", 2.0, "3"], "b": [1.0, 2, 3]})
    with pytest.warns(po.PosterityWarning, match="'<0.5' was read as censored"):
        numbers, censoring = read_limits(y, np.array([[0, 0], [1, 1], [0, 0]]))
    assert numbers["a"].tolist() == [0.5, 2, 3]
    assert censoring.tolist() == [[-1, 0], [1, 1], [0, 0]]


def test_an_estimator_reads_limits_and_warns_of_text_that_it_leaves_out():
    x = np.linspace(-1, 1, 60)
    true = x + np.random.default_rng(0).normal(0, 0.1, 60)
    X = pd.DataFrame({"id": range(60), "x": x, "remark": [f"seen on day {i}" for i in range(60)]})
    with pytest.warns(po.PosterityWarning) as caught:
        fitted = po.BayesianRegressor(effort="quick", likelihood="gaussian").fit(
            X, [f"{value:.3f}" if value > -0.3 else "<-0.3" for value in true]
        )
    messages = " ".join(str(warning.message) for warning in caught)
    assert "read as censored" in messages
    assert "'remark' was left out" in messages
    assert "'id'" not in messages
    assert fitted.predict(X[:8]).max() < -0.4


def test_censored_rows_without_a_target_are_not_advised_away():
    with pytest.raises(po.PosterityError, match="time last seen"):
        po.BayesianRegressor().fit([[1], [2]], [1, np.nan], right_censored=[False, True])
