import json

import numpy as np
import pandas as pd
import pytest

from posterity._errors import PosterityError
from posterity._io.tables import TableWriter, read_table

FRAME = pd.DataFrame({"id": [None, "007", "é,\tx"], "mean": [-1.5, 1 / 3e20, np.nan]})


def write(path, *frames):
    with TableWriter(path) as writer:
        for frame in frames:
            writer.write(frame)


@pytest.mark.parametrize("suffix", ["csv", "TSV", "parquet"])
def test_chunks_make_one_table_that_reads_back_exactly(tmp_path, suffix):
    if suffix == "parquet":
        pytest.importorskip("pyarrow")
    write(path := tmp_path / f"out.{suffix}", FRAME[:1], FRAME[1:])
    table = read_table(path)
    assert table.text("id").tolist() == ["", "007", "é,\tx"]
    np.testing.assert_array_equal(table.frame["mean"], FRAME["mean"])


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


def test_a_failure_between_chunks_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(AttributeError):
        write(path, FRAME, None)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_a_suffix_that_would_mislead_is_refused_before_any_work():
    with pytest.raises(PosterityError, match="Choose from csv"):
        TableWriter("out.xlsx")
