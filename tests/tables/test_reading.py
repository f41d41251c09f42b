import bz2
import csv
import datetime as dt
import gzip
import io
import lzma
import re
import sys
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posterity._encoding.encoder import Encoder
from posterity._errors import PosterityError
from posterity._io.tables import ReadOptions, limits, read_chunks, read_table

CLEAN = "city,price,km\nZürich,1234.5,12\nOslo,-0.25,3400\nBern,20.0,7\n"
HEADER, BODY = CLEAN.split("\n", 1)
ROW_NAMED = "".join(f"r{i},{row}\n" for i, row in enumerate(BODY.split()))
EXPECTED = {"city": ["Zürich", "Oslo", "Bern"], "price": [1234.5, -0.25, 20], "km": [12, 3400, 7]}


def zipped(*members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in members:
            archive.writestr(name, CLEAN)
    return content.getvalue()


def column(*cells, delimiter=";"):
    return "".join(f"{cell}{delimiter}k\n" for cell in ["v", *cells]).replace("k\n", "key\n", 1)


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "tabs and spaces": "city price\tkm\nZürich\t1234.5 \t12\nOslo -0.25 3400\nBern\t20.0\t7\n",
    "a tab, then spaces": re.sub(r"(?m)^(\w+) ", "\\1\t", CLEAN.replace(",", " ")),
    "tabs under spaces": HEADER.replace(",", " ") + "\n" + BODY.replace(",", "\t"),
    "aligned with tabs": re.sub(r"(Oslo|20.0|city),", r"\1,,", CLEAN).replace(",", "\t"),
    "aligned with thousands": CLEAN.replace(",", "  ")
    .replace("1234", "1,234")
    .replace("3400", "3,400"),
    "prose and spaces": "Prices of our cars, as of May 2024\nThree were sold.\n"
    + CLEAN.replace(",", " "),
    "short prose and spaces": "Cars\nBy the city, and by the year\n\n" + CLEAN.replace(",", "\t "),
    "spaces round cells": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "commas everywhere": "A, b\nC, d\n" + CLEAN.replace(",", ";").replace(".", ",") + "E, f",
    "comment": "# made by us, version two, today\n" + CLEAN,
    "rule": f"{HEADER}\n-,-,-\n{BODY}",
    "thousands points": "city;price;km\nZürich;1.234,5;12\nOslo;-0,25;3.400\nBern;20;7",
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("3400", '"3,400"'),
    "windows": CLEAN.replace("\n", "\r\n") + "\x1a",
    "old mac": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "latin-1": CLEAN.encode("latin-1"),
    "split accents": CLEAN.replace("ü", "u\u0308"),
    "nul": CLEAN.replace("Oslo", "Oslo\0"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nRows,3\n\n" + CLEAN,
    "group names": "where,car,car\n" + CLEAN,
    "units": f"{HEADER}\n,EUR,km\n{BODY}",
    "blank rows": CLEAN.replace("Oslo", "\n  \n,,\nOslo") + ",,\n\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "delimiter ends data rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "total and footnote": CLEAN + "Total,1254.25,3419\n\nSource: our books\n",
    "markdown": f"{HEADER}\n:--,--:,:-:\n{BODY}".replace(",", " | "),
    "code fence": f"```csv\n{CLEAN}```\n",
    "joined files": CLEAN.replace("Bern", HEADER + "\nBern"),
    "R": '"city" "price" "km"\n"1" "Zürich" 1234.5 12\n"2" "Oslo" -0.25 3400\n"3" "Bern" 20 7\n',
    **{f"row names and {mark!r}": f"{HEADER}\n{ROW_NAMED}".replace(",", mark) for mark in ",;\t "},
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped("t.csv", "__MACOSX/._t.csv"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_clean_table(read, form):
    assert read(SAVED_AS[form]).frame.to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    "form",
    [
        "blank rows",
        "title",
        "units",
        "total and footnote",
        "joined files",
        "latin-1",
        "decimal commas",
        "R",
    ],
)
def test_what_was_skipped_or_detected_is_noted(read, form):
    assert read(SAVED_AS[form]).notes
    assert not read(CLEAN).notes


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,200.50", "-$3", "($4.25)", "7"], [1200.5, -3, -4.25, 7]),
        (["12,5 €", "1\u00a0234,5 €"], [12.5, 1234.5]),
        (["5%", "12.5%"], [0.05, 0.125]),
        (["3 kg", "4.5 kg"], [3, 4.5]),
        (["−2", "3-", "(4)", "+5", "１２"], [-2, -3, -4, 5, 12]),
        (["1e-12", "2.5E+3", ".5", "5."], [1e-12, 2500, 0.5, 5]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1,234,567", "1,250"], [1234567, 1250]),
        (["1", "", "NA", "n/a", "#DIV/0!", "?", "2"], [1, *[np.nan] * 5, 2]),
    ],
)
def test_numbers_are_read_as_people_write_them(read, cells, values):
    np.testing.assert_array_equal(read(column(*cells)).frame["v"].to_numpy(), values)


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31 Jan 2024"),
        *("31-JAN-24", "January 31, 2024", "2024-01-31T01:00:00+01:00", "1/31/2024 12:00 AM"),
        *("2024-01-31 00:00:00.000", "2024-01-31T00:00:00Z"),
    ],
)
def test_dates_are_read_as_people_write_them(read, cell):
    assert pd.to_datetime(read(column(cell)).frame["v"], utc=True)[0] == pd.Timestamp(
        "2024-01-31T00Z"
    )


@pytest.mark.parametrize(
    ("cell", "flag", "options", "value"),
    [
        ("1,234", "--decimal", {"decimal": ","}, 1.234),
        ("1,234", "--thousands", {"thousands": ","}, 1234),
        ("1.234", "--thousands", {"thousands": "."}, 1234),
        ("01/02/2024", "--date-order", {"date_order": "day-first"}, pd.Timestamp(2024, 2, 1)),
        ("01/02/2024", "--date-order", {"date_order": "month-first"}, pd.Timestamp(2024, 1, 2)),
    ],
)
def test_doubt_is_refused_with_line_value_and_the_flag_that_settles_it(
    read, cell, flag, options, value
):
    with pytest.raises(PosterityError, match=f"'v', line 3: .*{cell}.*{flag}"):
        read(column("", cell))
    assert read(column("", cell), **options).frame["v"][1] == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nx,y\n1,2\n\nabout 3,4\n5,6\n", "'x', line 6: 'about 3' is not a number"),
        (column(*range(30), *["unknown"] * 40), "line 32: 'unknown'"),
        (column(*range(30), "5m", "7ft"), "line 32: '5m'"),
        (column(*[f"{i} kg" for i in range(9)], *[f"{i} g" for i in range(8)]), "number in kg"),
        (column("1.5", "2.25", "3,5"), "line 4: '3,5'.*--decimal"),
        ("a;b\n1,234;0.5\n2,345;1.5\n12,34;2.5\n", "decimals or thousands"),
        (column(1, "-inf"), "'v', line 3: the value is infinite"),
        (column("31/01/2024", "30/01/2024", "01/29/2024"), "line 4.*day-first date"),
        (column("2024-01-31", "2024-02-31"), "line 3.*not a date"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 fields"),
        ("a,b,\n1,2,\n3,4,5,\n6,7,\n", "Line 3 has 4 fields"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 opens a quotation mark"),
        ("a,b\n1,2,5\n2,3,25\n", "Line 2 has 3 fields"),
        (f"a,b\n1,2\n3,{'x' * 140_000}\n", "Line 3 has a cell of over 131,072"),
        ("% iris\n\n@RELATION iris\n@attribute a real\n@data\n1\n", "is ARFF"),
        ("1.5,2\n3,4\n", "--header-row 0"),
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ('[{"a": 1}]', "is JSON"),
        (bytes(range(256)), "not a text table"),
        (SAVED_AS["gzip"][:-12], "file is complete"),
        (zipped("a.csv", "b.csv"), "archive of 2 files"),
        (b"\xd0\xcf\x11\xe0 cut short", "not a readable xls"),
        (b"<stata_dta><header>", "not a readable Stata"),
        (b"$FL2@(#) SPSS", "not a readable SPSS"),
        (b"HEADER RECORD*******LIBRARY", "not a readable SAS"),
        (b"PAR1\x15 cut short", "not a readable Parquet"),
        (zipped("[Content_Types].xml"), "not a readable xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "file",
)
def test_a_faulty_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(PosterityError, match=message):
        read(content)


def test_words_codes_and_scales_stay_categories(read):
    table = read(
        "zip,kids,plan,ok\n007,0,none,TRUE\n012,3+,a,false\n" + "120,3+,NA,\n130,1,a,\n" * 2
    )
    assert table.text("ZIP")[:2].tolist() == table.frame["zip"][:2].tolist() == ["007", "012"]
    assert set(table.frame["kids"]) == {"0", "1", "3+"}
    assert any("'kids' mixes numbers with text" in note for note in table.notes)
    assert table.frame["plan"].isna().tolist() == [False, False, True, False, True, False]
    assert table.frame["ok"][:3].tolist() == [True, False, pd.NA]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("x\n1.5\n", {"x": [1.5]}),
        ("# a b\n1.0e+00 2.5\n3 4\n", {"a": [1, 3], "b": [2.5, 4]}),
        ('"a" "b"\n"Fiat" "u" "x"\n"Audi" "v" "y"\n', {"a": ["u", "v"], "b": ["x", "y"]}),
        ('who n\n"Smith, Jr." 1\n"Li, A." 2\n', {"who": ["Smith, Jr.", "Li, A."], "n": [1, 2]}),
        ("n     x\n101,827  1.5\n2,000  2.5\n", {"n": [101827, 2000], "x": [1.5, 2.5]}),
        (
            "town   n\nA Bay  1\nOslo   2\nBern   3\n",
            {"town": ["A Bay", "Oslo", "Bern"], "n": [1, 2, 3]},
        ),
        ("room no\tx\nRoom 12\t3\n", {"room no": ["Room 12"], "x": [3]}),
        ("unit weight\n5 kg\n7 kg\n", {"unit weight": [5, 7]}),
        ("a b,c d\nx 1,y 2\n", {"a b": ["x 1"], "c d": ["y 2"]}),
        ("town\nNew York\nOslo\n", {"town": ["New York", "Oslo"]}),
        ("a,b\nx,y\nz,w\n", {"a": ["x", "z"], "b": ["y", "w"]}),
        (",x\n0,5\n1,6\n", {"Unnamed: 0": [0, 1], "x": [5, 6]}),
        ("x,x,x.1\n1,2,3\n", {"x": [1], "x.2": [2], "x.1": [3]}),
        ("land,2019,2020\nA,5,3\n", {"land": ["A"], "2019": [5], "2020": [3]}),
        ("0,1\n5,3\n", {"0": [5], "1": [3]}),
        ("w, kg;h, m\n1,5;2,5\n", {"w, kg": [1.5], "h, m": [2.5]}),
        ("a,b\nx;y,1\nz;w,2\n", {"a": ["x;y", "z;w"], "b": [1, 2]}),
        ("a\tb\n1,22,3,4\t7\n5,66,7,8\t9\n", {"a": ["1,22,3,4", "5,66,7,8"], "b": [7, 9]}),
        ("g,y\n1a,1\n2a,2\n1b,3\n", {"g": ["1a", "2a", "1b"], "y": [1, 2, 3]}),
        ("g,n\nm,1\nTotal,2\nm,3\nTotal,4", {"g": ["m", "Total"] * 2, "n": [1, 2, 3, 4]}),
        ("g,n\ngood,1\nbad,2\naverage,3", {"g": ["good", "bad", "average"], "n": [1, 2, 3]}),
    ],
)
def test_awkward_layouts_lose_no_row_or_column(read, content, expected):
    assert read(content).frame.to_dict("list") == expected


@pytest.mark.parametrize(
    "content",
    [
        "a b c\n1  3\n4 5 6\n7 8 9\n",
        " a   b   c\n 1       3\n 4   5   6\n 7   8   9\n",
        "a\tb c\n1\t 3\n4 5\t6\n7\t8 9\n",
    ],
)
def test_an_empty_cell_between_spaces_shifts_no_other(read, content):
    np.testing.assert_array_equal(read(content).frame, [[1, np.nan, 3], [4, 5, 6], [7, 8, 9]])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("colour size\nred big\nblue small\n", {"delimiter": " "}),
        ("red,1.5,3\nblue,2.5,4\n", {"header_row": 0}),
        ("colour:size\nred:big\nblue:small\n", {"delimiter": ":"}),
        ("colour,size\nżółty,duży\nśniady,mały\n".encode("cp1250"), {"encoding": "cp1250"}),
    ],
)
def test_a_later_file_needs_none_of_the_options_of_training(read, save, content, options):
    training = read(content, **options).frame
    encoder = Encoder.fit(training)
    later = read_table(save(content), kinds=encoder.kinds, conventions=encoder.reading)
    assert later.frame.to_dict("list") == training.to_dict("list")


def test_the_targets_name_tells_the_header_from_a_title(save):
    for content in (
        "Sales by city\ncity units sales\na 1 2\n",
        "Sales\n\ncity,units,sales\na,1,2\n",
    ):
        assert list(read_table(save(content), targets=["sales"]).frame) == [
            "city",
            "units",
            "sales",
        ]


def test_short_rows_are_padded_and_lines_survive_line_breaks_in_cells(read):
    table = read('a,b,c\n1,"x\ny",2\n\n3,z\n4,z,5\n')
    assert table.lines.tolist() == [2, 5, 6]
    np.testing.assert_array_equal(table.frame["c"], [2, np.nan, 5])
    assert any("line 5" in note for note in table.notes)


def test_options_override_detection(read):
    assert read("1.5,2\n3,4\n", header_row=0).frame["x0"].tolist() == [1.5, 3]
    assert list(read("a,b\nc,d\n1,2\n", header_row=2).frame) == ["c", "d"]
    assert list(read("a:b\n1:2\n", delimiter=":").frame) == ["a", "b"]
    assert list(read("вес,b\n1,2\n".encode("cp1251"), encoding="cp1251").frame) == ["вес", "b"]
    assert read(column(1, "Gone", "-999.0"), missing=("gone", "-999")).frame["v"].count() == 1


@pytest.mark.parametrize(
    "options", [{"decimal": ";"}, {"delimiter": "ab"}, {"encoding": "zip"}, {"date_order": "dmy"}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(PosterityError, match="--" + next(iter(options)).replace("_", "-")):
        ReadOptions(**options)


def test_a_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED_AS["gzip"])))
    assert read_table("-").frame.to_dict("list") == EXPECTED


def test_one_row_is_read_as_in_training_and_unused_columns_cannot_refuse(read, save):
    training = read("n;day;code\n0,5;31/01/2024;a\n2,5;01/03/2024;007\n1;01/04/2024;a\n").frame
    encoder = Encoder.fit(training)
    path = save("junk;CODE;Day;N\ninf;007;01/02/2024;1,234\n")
    row = read_table(path, kinds=encoder.kinds, conventions=encoder.conventions).frame.iloc[0]
    assert row.tolist() == ["inf", "007", pd.Timestamp(2024, 2, 1), 1.234]
    with pytest.raises(PosterityError, match="'5m' is not a number"):
        read_table(save("n\n5m\n"), kinds={"n": "number"}, conventions=encoder.conventions)
    with pytest.raises(PosterityError, match="no column 'code'"):
        read_table(save("n,day\n1,2024-01-01\n"), kinds=encoder.kinds)


def test_chosen_and_categorical_columns_limit_what_is_typed(save):
    path = save("a,b\n1,1\n2,x\n3,3\n")
    for choice in ({"columns": ["A"]}, {"categorical": ["B"]}):
        assert read_table(path, **choice).frame.to_dict("list") == {
            "a": [1, 2, 3],
            "b": list("1x3"),
        }


def test_chunks_keep_the_types_and_conventions_of_the_first(save):
    path = save("n;c;d\n1;a;31/01/2024\n0,5;b;\n1,234;1;01/02/2024\n;2;\n7;3;\nTotal;9;\n")
    chunks = list(read_chunks(path, rows=2))
    assert [chunk.lines.tolist() for chunk in chunks] == [[2, 3], [4, 5], [6]]
    assert len({tuple(map(str, chunk.frame.dtypes)) for chunk in chunks}) == 1
    assert chunks[1].frame.iloc[0].tolist() == [1.234, "1", pd.Timestamp(2024, 2, 1)]
    assert sum("Total" in note for chunk in chunks for note in chunk.notes) == 1


def test_a_long_file_streams_and_is_the_same_read_whole(save):
    path = save("i,x\n" + "".join(f"{i},{i / 8}\n" for i in range(2000)) + "oops,1\n")
    chunks = read_chunks(path, rows=1000)
    np.testing.assert_array_equal(next(chunks).frame["x"], np.arange(1000) / 8)
    np.testing.assert_array_equal(next(chunks).frame["i"], np.arange(1000, 2000))
    for later in (lambda: next(chunks), lambda: read_table(path)):
        with pytest.raises(PosterityError, match="line 2002"):
            later()


def test_parquet_keeps_types_and_long_ids(tmp_path):
    pytest.importorskip("pyarrow")
    path = tmp_path / "t.parquet"
    ids = pd.array([2**60 + 1, None, 3], dtype="Int64")
    pd.DataFrame({**EXPECTED, "id": ids}, index=[7, 3, 4]).to_parquet(path)
    table = read_table(path)
    assert table.frame.drop(columns="id").to_dict("list") == EXPECTED
    assert table.text("id").tolist() == [str(2**60 + 1), "", "3"]
    chunks = read_chunks(path, rows=2, kinds={"km": "number"})
    assert [chunk.frame["km"].tolist() for chunk in chunks] == [[12, 3400], [7]]


def test_a_workbook_is_read_by_sheet_with_its_true_numbers_and_dates(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    sheet = book.create_sheet("Data")
    day = dt.datetime(2024, 2, 1)
    for row in (["Title"], [], ["x", "typed", "day", "ok"], [1.234, "0,5", day, True], [2, "1,5"]):
        sheet.append(row)
    book.create_sheet("More").append(["z"])
    book["More"].append([1])
    book.save(path := tmp_path / "t.xlsx")
    table = read_table(path)
    assert table.frame.iloc[0].tolist() == [1.234, 0.5, day, True]
    assert table.lines.tolist() == [4, 5]
    assert "--sheet" in table.notes[0]
    assert list(read_table(path, ReadOptions(sheet="more")).frame) == ["z"]
    with pytest.raises(PosterityError, match="'Data', 'More'"):
        read_table(path, ReadOptions(sheet="absent"))


@pytest.mark.parametrize(
    ("limit", "value", "content"),
    [
        ("MAX_BYTES", 20, CLEAN),
        ("MAX_BYTES", 500, gzip.compress((CLEAN + BODY * 100).encode())),
        ("MAX_COLUMNS", 2, CLEAN),
        ("MAX_LINE_CHARACTERS", 10, CLEAN),
    ],
    ids=["size", "unpacked size", "columns", "line"],
)
def test_limits_are_enforced(read, monkeypatch, limit, value, content):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(PosterityError, match="limit"):
        read(content)


@given(
    rows=st.lists(
        st.tuples(
            st.floats(allow_nan=False, allow_infinity=False),
            st.integers(-(10**12), 10**12),
            st.text("xyé ,;|\t\"'\n=", max_size=6).map(lambda text: f"w{text}w"),
            st.dates(dt.date(1900, 1, 1), dt.date(2200, 1, 1)),
        ),
        min_size=1,
        max_size=6,
    ),
    delimiter=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(["", "Report\r\n\r\n"]),
)
@settings(max_examples=60)
def test_a_written_table_reads_back(read, rows, delimiter, decimal, encoding, quoting, title):
    rows = [*rows, (0.5, 1, "w", dt.date(2024, 1, 1))]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerow(["x", "n", "word", "day"])
    writer.writerows((repr(x).replace(".", decimal), *rest) for x, *rest in rows)
    table = read((title + text.getvalue()).encode(encoding))
    x, n, words, days = map(list, zip(*rows, strict=True))
    assert (table.frame["x"].tolist(), table.frame["n"].tolist()) == (x, n)
    assert table.text("word").tolist() == words
    assert table.frame["day"].dt.date.tolist() == days


@given(st.binary(max_size=40) | st.text('019,,;.."\n\n\r\t -/:eE%$(a\0', max_size=40))
@settings(max_examples=150)
def test_any_bytes_give_finite_features_or_our_own_error(read, content):
    with suppress(PosterityError):
        frame = read(content).frame
        assert np.isfinite(Encoder.fit(frame).transform(frame)).all()


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(("cp1252", [word]) for word in ("España", "Århus", "café", "area m²", "O’Brien")),
        *(("cp1252", [word]) for word in ("Bogotá", "SÃO JOÃO", "£", "ß")),
        ("gb18030", ["男", "女"]),
        ("cp949", ["남", "여"]),
        ("cp1251", ["София"]),
        ("cp1251", ["Москва", "Санкт-Петербург", "Казань"]),
        ("cp932", ["東京", "大阪", "さいたま"]),
        ("utf-16", ["東京大阪" * 40]),
        ("utf-32", ["Zürich"]),
        ("utf-8", ["Zürich"]),
    ],
)
def test_a_few_words_among_many_numbers_tell_the_encoding(read, encoding, words):
    words = ["plain"] * 300 + words * 20
    text = "x,word\n" + "".join(f"{i / 8},{word}\n" for i, word in enumerate(words))
    assert read(text.encode(encoding)).frame["word"].tolist() == words


def test_wide_text_with_hardly_a_latin_letter_is_told_by_its_mark(read):
    words = ["東京大阪" * 40, "さいたま" * 40]
    assert read("\n".join(["町", *words]).encode("utf-16")).frame["町"].tolist() == words


def test_text_that_is_not_in_the_stated_encoding_is_refused(read):
    with pytest.raises(PosterityError, match="not valid utf-8"):
        read(SAVED_AS["latin-1"], encoding="utf-8")
