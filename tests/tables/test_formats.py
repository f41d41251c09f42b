"""Older workbooks, and the files of Stata, SAS and SPSS."""

import datetime as dt
import gzip
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from posterity._io.tables import ReadOptions, read_chunks, read_table

SAS = Path(__file__).with_name("sas")  # CARS and its labels, written by ReadStat's C library
CARS = pd.DataFrame(
    {
        "price": [1.234, 0, np.nan],
        "grade": [2.0, 1, 2],
        "city": ["Zürich", "Oslo", "Bern"],
        "day": pd.date_range("2024-01-01", periods=3),
    }
)
GRADES = {1: "poor", 2: "good"}


def write_xls(frame, path):
    xlwt = pytest.importorskip("xlwt")
    book = xlwt.Workbook()
    book.add_sheet("Notes").write(0, 0, "Exported on Monday")
    sheet = book.add_sheet("Cars")
    for line, row in enumerate([frame.columns, *frame.to_numpy(object)], start=2):
        for at, value in enumerate(row):
            style = xlwt.easyxf(num_format_str="M/D/YY" if isinstance(value, dt.date) else "")
            sheet.write(line, at, None if pd.isna(value) else value, style)
    book.save(path)


def write_ods(frame, path):
    pytest.importorskip("odf")
    frame.to_excel(path, engine="odf", index=False)


def by_readstat(format, **options):
    write = f"write_{format}"
    return lambda *given: getattr(pytest.importorskip("pyreadstat"), write)(*given, **options)


def write_stata(frame, path, labels=None, **options):
    frame.to_stata(path, write_index=False, value_labels=labels, **options)


WRITERS = {
    "xls": write_xls,
    "ods": write_ods,
    "dta": write_stata,
    "new dta": lambda *given: write_stata(*given, version=118),
    "sav": by_readstat("sav"),
    "zsav": by_readstat("sav", compress=True),
    "xpt": by_readstat("xport"),
    "old xpt": by_readstat("xport", file_format_version=5),
    "sas7bdat": lambda _, path: path.write_bytes((SAS / "cars.sas7bdat.gz").read_bytes()),
}
LABELLERS = {
    "Stata": write_stata,
    "SPSS": lambda *given: by_readstat("sav", variable_value_labels=given[2])(*given[:2]),
}


@pytest.mark.parametrize("format", WRITERS)
def test_each_format_gives_the_table_whatever_the_files_name(tmp_path, format):
    WRITERS[format](CARS, path := tmp_path / "table")
    table = read_table(path)
    pd.testing.assert_frame_equal(table.frame.astype({"city": str}), CARS, check_dtype=False)
    assert table.text("grade").tolist() == ["2", "1", "2"]
    chunks = list(read_chunks(path, rows=2))
    assert [chunk.frame["city"].tolist() for chunk in chunks] == [["Zürich", "Oslo"], ["Bern"]]
    assert np.concatenate([chunk.lines for chunk in chunks]).tolist() == table.lines.tolist()


def test_a_portable_spss_file_is_read(tmp_path):
    by_readstat("por")(CARS[["price", "grade"]], path := tmp_path / "table")
    np.testing.assert_allclose(read_table(path).frame, CARS[["price", "grade"]])


@pytest.mark.parametrize("program", LABELLERS)
def test_labels_replace_codes_unless_the_column_is_a_quantity(tmp_path, program):
    frame = pd.DataFrame({"grade": [2, 1, np.nan, 2], "age": [30, 99, 41, 52]})
    labels = {"grade": GRADES, "age": {99: "refused"}}
    LABELLERS[program](frame, path := tmp_path / "table", labels)
    table = read_table(path)
    assert table.text("grade").tolist() == ["good", "poor", "", "good"]
    assert table.frame["grade"].cat.categories.tolist() == ["poor", "good"]
    assert table.frame["age"].tolist() == [30, 99, 41, 52]
    assert any("99 = refused" in note for note in table.notes)
    assert read_table(path, ReadOptions(missing=("99", "poor"))).frame.count().tolist() == [2, 3]
    # A later file is read as the model's kinds say, whichever of its values have labels.
    LABELLERS[program](pd.DataFrame({"grade": [1, 3], "age": 99}), path, labels)
    later = read_table(path, kinds={"Grade": "category", "age": "number"}).frame
    assert later.to_dict("list") == {"grade": ["poor", "3"], "age": [99, 99]}


def test_sas_labels_come_from_the_catalog_beside_the_file(tmp_path):
    for packed in SAS.iterdir():
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    assert read_table(tmp_path / "cars.sas7bdat").text("grade").tolist() == ["good", "poor", "good"]


def test_merged_cells_fill_their_rows_in_xls_and_are_noted_in_ods(tmp_path):
    book = pytest.importorskip("xlwt").Workbook()
    sheet = book.add_sheet("Cars")
    for line, at, value in [(0, 0, "city"), (0, 1, "n"), (1, 1, 5), (2, 1, 6)]:
        sheet.write(line, at, value)
    sheet.write_merge(1, 2, 0, 0, "Oslo")
    book.save(path := tmp_path / "t")
    assert read_table(path).frame.to_dict("list") == {"city": ["Oslo"] * 2, "n": [5, 6]}
    index = pd.MultiIndex.from_product([["Oslo"], [1, 2]], names=["city", "i"])
    pd.DataFrame({"n": [5, 6]}, index).to_excel(path, engine="odf")
    assert any("merged" in note for note in read_table(path).notes)


@pytest.mark.parametrize(
    ("format", "package", "extra"),
    [("xls", "python_calamine", "xls"), ("sav", "pyreadstat", "stats")],
)
def test_a_missing_reader_names_its_extra(tmp_path, monkeypatch, format, package, extra):
    WRITERS[format](CARS, path := tmp_path / "table")
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f'"{extra}" extra'):
        read_table(path)
