import json

import numpy as np
import pandas as pd
import pytest

from posterity._errors import PosterityError
from posterity._io.tables import TableWriter, limits, read_table

FRAME = pd.DataFrame({"id": [None, "007", "é,\tx"], "mean": [-1.5, 1 / 3e20, np.nan]})


def write(path, *frames):
    with TableWriter(path) as writer:
        for frame in frames:
            writer.write(frame)


@pytest.mark.parametrize("suffix", ["csv", "TSV", "parquet", "xlsx"])
def test_chunks_make_one_table_that_reads_back_exactly(tmp_path, suffix):
    pytest.importorskip({"parquet": "pyarrow", "xlsx": "openpyxl"}.get(suffix, "csv"))
    write(path := tmp_path / f"out.{suffix}", FRAME[:1], FRAME[1:])
    table = read_table(path)
    assert table.text("id").tolist() == ["", "007", "é,\tx"]
    # A sheet holds 16 digits.
    np.testing.assert_allclose(table.frame["mean"], FRAME["mean"], rtol=1e-15 * (suffix == "xlsx"))


def test_json_is_a_list_of_records_at_full_precision(tmp_path):
    write(path := tmp_path / "out.json", FRAME[:0], FRAME[:1], FRAME[1:])
    assert json.loads(path.read_bytes()) == [
        {"id": None, "mean": -1.5},
        {"id": "007", "mean": 1 / 3e20},
        {"id": "é,\tx", "mean": None},
    ]
    write(path)
    assert json.loads(path.read_bytes()) == []


def test_formulas_stay_text_and_numbers_stay_numbers(capsys):
    frame = pd.DataFrame({"=1+1": ["=A1", "@x", "-2+3", " +f", "-2.5", "<b>"], "n": -1})
    write(None, frame)
    lines = capsys.readouterr().out.splitlines()
    assert lines == ["'=1+1,n", "'=A1,-1", "'@x,-1", "'-2+3,-1", "' +f,-1", "-2.5,-1", "<b>,-1"]
    assert frame.iloc[0, 0] == "=A1"


def test_a_carriage_return_cannot_start_a_row_with_a_formula(capsys):
    write(None, pd.DataFrame({"a": ["x\r=1+1"], "n": 1}))
    assert capsys.readouterr().out == 'a,n\n"x\n=1+1",1\n'


def test_a_sheet_keeps_text_as_text_and_what_it_cannot_hold_as_numbers(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    day = pd.Timestamp(2024, 1, 31)
    row = {"=A1": "=1+1", "e": "#N/A", "bell": "\a", "code": 2**60 + 1, "top": np.inf}
    row |= {"zoned": day.tz_localize("UTC"), "day": day, "n": np.float32(0.5), "ok": True}
    write(path := tmp_path / "out.xlsx", pd.DataFrame([row]))
    header, cells = openpyxl.load_workbook(path).active.rows
    assert "".join(cell.data_type for cell in header + cells) == "s" * 15 + "dnb"
    text = ["=1+1", "#N/A", "\ufffd", str(2**60 + 1), "inf", "2024-01-31 00:00:00+00:00"]
    assert [cell.value for cell in cells] == [*text, day, 0.5, True]


@pytest.mark.parametrize("limit", ["MAX_SHEET_ROWS", "MAX_SHEET_CELL"])
def test_what_a_sheet_cannot_hold_is_refused(tmp_path, monkeypatch, limit):
    pytest.importorskip("openpyxl")
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(PosterityError, match="Use CSV"):
        write(tmp_path / "out.xlsx", FRAME)
    assert not list(tmp_path.iterdir())


def test_a_failure_between_chunks_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(AttributeError):
        write(path, FRAME, None)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_a_suffix_that_would_mislead_is_refused_before_any_work():
    with pytest.raises(PosterityError, match="Choose from csv"):
        TableWriter("out.xls")
