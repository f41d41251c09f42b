"""What `fit` and `compare` make of a file and their flags."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from cli.cli_cases import COLOUR, sine_table

from posterity._cli import paths, terminal, training
from posterity._cli.flags import Columns
from posterity._errors import PosterityError
from posterity._estimators.settings import Settings
from posterity._io.tables import ReadOptions


def read(path, *targets, weight=None, **flags):
    columns = Columns(list(targets) or ["y"], **flags)
    return training.read(str(path), ReadOptions(), columns, Settings(), weight)


def write(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["-1", "1"], [-1, 1]),
        (["2", "5", "9"], [2, 5, 9]),
        (["TRUE", "FALSE"], ["TRUE", "FALSE"]),
        (["1.50", "2.00"], ["1.50", "2.00"]),
        (["007", "010"], ["007", "010"]),
        (["none", "Mild case"], ["none", "Mild case"]),
    ],
)
def test_class_labels_are_as_written_even_beside_an_empty_cell(table, cells, labels):
    column = ["", *cells, *cells]
    rows = read(write(table, x=range(len(column)), y=column), task="classification").rows
    assert rows.target.tolist() == labels * 2


@pytest.mark.parametrize(
    ("cells", "flags", "classifies"),
    [
        ("0 1", {}, True),
        ("0 1", {"task": "regression"}, False),
        ("0 1", {"likelihood": "poisson"}, False),
        ("1 2 3", {}, False),
        ("1 2 3", {"categorical": ["y"]}, True),
        ("1 2 3", {"likelihood": "categorical"}, True),
    ],
)
def test_the_task_is_announced_and_can_be_overruled(table, capsys, cells, flags, classifies):
    y = cells.split() * 2
    assert read(write(table, x=range(len(y)), y=y), **flags).rows.classifies == classifies
    assert f"is {'classification' if classifies else 'regression'}" in capsys.readouterr().err


def test_rows_without_a_target_or_weight_are_dropped_and_counted(table):
    write(table, x=range(6), w=[1, "", 2, 0, 1, 3], y=[1, "", 3, 4, "NA", 6])
    found = read(table, weight="W")
    assert found.rows.X.to_dict("list") == {"x": [0, 2, 5]}
    assert found.rows.target.tolist() == [1, 3, 6]
    assert found.rows.weight.tolist() == [1, 2, 3]
    assert "Dropped 2 rows with an empty target." in found.notes
    assert "Dropped 1 row with a weight of 0." in found.notes


@pytest.mark.parametrize("flags", [{"drop": ["Bad"]}, {"column": ["X"]}])
def test_a_column_that_is_not_used_cannot_cause_a_refusal(table, flags):
    write(table, x=range(30), bad=[*range(29), "oops"], y=np.arange(30) / 2)
    assert list(read(table, **flags).rows.X) == ["x"]


def test_a_condition_can_name_a_numeric_column_that_is_not_an_input(table):
    found = read(table, drop=["junk"])
    assert (found.usable.meeting("junk>0") == (sine_table(40)["junk"] > 0)).all()


def test_declared_categories_reach_the_estimator(table):
    found = read(write(table, code=[1, 2, 3] * 4, y=range(12)), categorical=["Code"])
    assert found.encoder.kinds == {"code": "category"}
    assert found.settings.categorical == ["code"]


def test_columns_with_roles_are_read_beside_the_chosen_inputs_and_the_status_is_not(table):
    write(table, x=range(6), shop=[7, 8] * 3, size=range(1, 7), other=1, seen=[1, 0, 2] * 2, y=9.5)
    roles = {"groups": ["Shop"], "exposure": "size"}
    marks = {"right_censored": "seen==0", "left_censored": "seen>1"}
    found = read(table, column=["x"], **roles, **marks)
    assert set(found.rows.X) == {"x", "shop", "size"}
    assert (found.settings.groups, found.settings.exposure) == (["shop"], "size")
    assert found.rows.censoring[:, 0].tolist() == [0, 1, -1] * 2
    assert "seen" not in read(table, **marks).rows.X


def test_the_target_itself_can_mark_a_limit_of_measurement(table):
    found = read(write(table, x=range(4), y=[0.5, 2.5, 0.5, 3.5]), left_censored="y<=0.5")
    assert found.rows.censoring[:, 0].tolist() == [-1, 0, -1, 0]


@pytest.mark.parametrize(
    ("cells", "flags", "order"),
    [
        (["3", "1"], ["1,2,3"], [1, 2, 3]),
        (["TRUE", "FALSE"], ["false, true"], ["FALSE", "TRUE"]),
        (["yes, often", "none"], ["none", "yes, often"], ["none", "yes, often"]),
    ],
)
def test_an_order_is_matched_to_the_labels_as_written(table, cells, flags, order):
    assert read(write(table, x=range(4), y=cells * 2), order=flags).settings.order == order


def test_a_european_export_on_standard_input_gives_the_clean_rows(table, monkeypatch):
    text = "Export of 3 May\n\n" + sine_table(40).to_csv(index=False, sep=";", decimal=",")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
    messy, clean = read("-", " Y "), read(table)
    assert list(messy.encoder.kinds) == ["x", COLOUR, "junk"]
    assert messy.rows.target.tolist() == clean.rows.target.tolist()
    features = [found.encoder.transform(found.rows.X) for found in (messy, clean)]
    np.testing.assert_array_equal(*features)
    assert any("decimal comma" in note for note in messy.notes)


def test_the_default_output_is_named_after_the_input(table):
    packed = table.rename(table.with_name("sales.2024.csv.gz"))
    assert paths.named_after(str(packed), ".posterity") == "sales.2024.posterity"
    assert paths.named_after("-", ".posterity") == "model.posterity"


def test_user_text_cannot_steer_the_terminal(capsys):
    terminal.show_table([["[red]a\x1b[2J\r\u202eé", "1"]])
    assert capsys.readouterr().out == "  [red]a\\x1b[2J\\r\\u202eé  1\n"


@pytest.mark.parametrize("flag", ["right_censored", "left_censored"])
def test_censored_rows_without_a_target_are_refused_and_others_dropped(table, flag):
    write(table, x=range(5), status=[1, 0, 1, 0, 1], y=[1.5, 2, "", 4, 5])
    assert read(table, **{flag: "status==0"}).rows.target.tolist() == [1.5, 2, 4, 5]
    write(table, x=range(5), status=[1, 0, 1, 0, 1], y=[1.5, "", 3, "", 5])
    with pytest.raises(PosterityError, match=r"2 censored rows, first on line 3.*last seen"):
        read(table, **{flag: "status==0"})


def test_limits_in_the_target_are_censored_beside_the_flagged_rows(table):
    write(table, x=range(5), status=[1, 1, 1, 0, 1], y=["<0.5", "", 2.5, 2.5, "<0.5"])
    rows = read(table, right_censored="status==0").rows
    assert rows.target.tolist() == [0.5, 2.5, 2.5, 0.5]
    assert rows.censoring[:, 0].tolist() == [-1, 0, 1, -1]
    assert read(table).rows.censoring[:, 0].tolist() == [-1, 0, 0, -1]
