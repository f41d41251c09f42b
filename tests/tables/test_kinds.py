"""Workbooks, frames and spellings whose meaning is easily lost."""

import datetime as dt
import re
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from posterity._encoding.encoder import Encoder
from posterity._errors import PosterityError, PosterityWarning
from posterity._io.tables import as_frame, read_table
from posterity._io.tables.cells import CellTyper
from posterity._io.tables.text import near_copies

pytestmark = pytest.mark.filterwarnings("error")
LONG_CODES = [2**60 + 1, None, 2**60 + 2, 2**60 + 1, 2**60 + 2, 2**60 + 3]


def typed(values, name="v", kind=None, **conventions):
    kinds = {name: kind} if kind else {}
    return CellTyper(conventions=conventions).convert({name: pd.Series(values)}, kinds, str)[name]


@pytest.fixture
def workbook(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()

    def save(*rows):
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    save.sheet = book.active
    return save


def test_a_label_merged_down_is_in_each_row_and_true_gaps_stay(tmp_path):
    pytest.importorskip("openpyxl")
    index = pd.MultiIndex.from_product([list("abc"), ["u", "v"], range(10)], names=list("ghi"))
    frame = pd.DataFrame({"x": np.resize([1.5, np.nan], 60), "y": np.arange(60)}, index)
    frame.to_excel(tmp_path / "t.xlsx")
    found = read_table(tmp_path / "t.xlsx").frame.astype({"g": str, "h": str})
    pd.testing.assert_frame_equal(found, frame.reset_index(), check_dtype=False)


def test_a_merged_title_is_still_a_title(workbook):
    workbook(["Sales"], [], ["x", "y", "z"], [1, 2, 3])
    workbook.sheet.merge_cells("A1:C2")
    assert read_table(workbook()).frame.to_dict("list") == {"x": [1], "y": [2], "z": [3]}


@pytest.mark.parametrize(
    ("saved", "value"), [(b"<v/>", None), (b"<v>0</v>", None), (b"<v>4</v>", 4)]
)
def test_a_formula_needs_its_saved_value_if_its_column_is_used(workbook, tmp_path, saved, value):
    original = workbook(["x", "y"], [1, 2], [2, "=A3*2"], [3, 6], ["Total", "=SUM(B2:B4)"])
    with zipfile.ZipFile(original) as old, zipfile.ZipFile(path := tmp_path / "s", "w") as new:
        for member in old.namelist():
            new.writestr(member, re.sub(rb"<v ?/>|<v></v>", saved, old.read(member)))
    assert read_table(path, columns=["x"]).frame["x"].tolist() == [1, 2, 3]
    if value:
        assert read_table(path).frame["y"].tolist() == [2, value, 6]
    else:
        with pytest.raises(PosterityError, match=r"'y', row 3.*recalculate"):
            read_table(path)


def test_a_sheet_of_notes_or_without_the_models_columns_is_passed_over(workbook):
    book = workbook.sheet.parent
    for title, header in (("Prices", ["x", "y"]), ("Stock", ["x", "count"])):
        sheet = book.create_sheet(title)
        sheet.append(header)
        sheet.append([1, 2])
    path = workbook(["Exported on Monday"], ["by the shop"])
    assert list(read_table(path).frame) == ["x", "y"]
    assert list(read_table(path, kinds={"Count": "number"}).frame) == ["x", "count"]


def test_a_sheets_number_for_a_date_is_named():
    with pytest.raises(PosterityError, match="format as a date"):
        typed([45268], kind="date")


def test_a_sheets_durations_are_seconds_and_its_errors_are_empty(workbook):
    spans = [dt.timedelta(hours=26, minutes=30), dt.timedelta(minutes=5), dt.timedelta(0)]
    path = workbook(
        ["t", "x", "word"], *zip(spans, [1, "#SPILL!", 3], ["a", "b", "#CALC!"], strict=True)
    )
    frame = read_table(path).frame
    assert frame["t"].tolist() == [95_400, 300, 0]
    assert frame[["x", "word"]].isna().to_numpy().tolist() == [[0, 0], [1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$56.7M", "$537K", "$900", "($1.5B)", "$2 million"], [56.7e6, 537e3, 900, -1.5e9, 2e6]),
        (["$3.2M", "$4M"], [3.2e6, 4e6]),
        (["£1.2bn", "£300m", "-£4k"], [1.2e9, 3e8, -4e3]),
        (["1,5 Mio. €", "750 k€"], [1.5e6, 75e4]),
        (["1.2k", "850", "3M"], [1200, 850, 3e6]),
        (["5 m", "7.5 m"], [5, 7.5]),
        (["$45k", "$50k"], [45, 50]),
        (["3M", "6M", "12M"], ["3M", "6M", "12M"]),
        (["26:30", "0:05", "1:00"], [95_400, 300, 3600]),
        (["1 days 02:30:00", "-1 days +23:00:00"], [95_400, -3600]),
        (["37:30", "8:00"] * 2, [135_000, 28_800] * 2),
        (["08:30:45", "12:00:00"] * 2, ["08:30:45", "12:00:00"] * 2),
        (["08:00", "12:00"] * 2, ["08:00", "12:00"] * 2),
        (["59:30", "1:02:10", "58:00"], ["59:30", "1:02:10", "58:00"]),
        (["2024Q1", "2024Q2"] * 2, ["2024Q1", "2024Q2"] * 2),
        (
            ["2024Q1", "Q2 2024", "2024-W02"],
            list(pd.to_datetime(["2024-1-1", "2024-4-1", "2024-1-8"])),
        ),
        (["1", "#WERT!", "Err:502", "#####", "#NV"], [1]),
        (["#1", "#fff", "#REF!"], ["#1", "#fff"]),
        ([Decimal("1.234"), None, Decimal("0E-8"), Decimal("007")], [1.234, 0, 7]),
    ],
)
def test_cells_keep_their_meaning(cells, values):
    assert typed(cells).dropna().tolist() == values


@pytest.mark.parametrize(("unit", "value"), [("$", 45_000), (None, 45_000), ("$k", 45)])
def test_one_amount_is_read_in_the_unit_of_training(unit, value):
    assert typed(["$45k"], kind="number", unit={"v": unit}).tolist() == [value]


@pytest.mark.parametrize("frequency", ["W", "Q", "M", "Y", "D"])
def test_periods_are_dates_in_a_frame_in_parquet_and_as_text(tmp_path, frequency):
    periods = pd.Series([*pd.period_range("2020-01-06", periods=9, freq=frequency), None])
    frame, starts = periods.to_frame("t"), periods.dt.start_time.tolist()
    assert typed(periods).tolist() == starts
    if frequency != "Y":
        assert typed(periods[:1].astype(str), kind="date").tolist() == starts[:1]
    pytest.importorskip("pyarrow")
    frame.to_parquet(tmp_path / "t")
    assert read_table(tmp_path / "t").frame["t"].tolist() == starts


def test_parquet_and_arrow_keep_categories_decimals_and_long_codes(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    columns = {"grade": pd.Categorical([3, 1, None, 2, 1, 3]), "code": pd.array(LONG_CODES)}
    frame = pd.DataFrame({**columns, "price": [Decimal(i) / 8 for i in range(6)]})
    frame.to_parquet(tmp_path / "t")
    table = arrow.table(frame)
    backed = table.to_pandas(types_mapper=pd.ArrowDtype)
    for other in (frame, read_table(tmp_path / "t").frame, table, backed):
        encoder = Encoder.fit(other)
        assert encoder.kinds == {"grade": "category", "code": "category", "price": "number"}
        assert set(encoder.grid("code")) == set(map(str, filter(None, LONG_CODES)))
        np.testing.assert_array_equal(encoder.transform(frame), encoder.transform(other))


def test_polars_types_keep_their_meaning():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(
        {
            "wide": pl.Series(range(6), dtype=pl.Int128),
            "huge": pl.Series([code and code << 10 for code in LONG_CODES], dtype=pl.Int128),
            "code": LONG_CODES,
            "price": [Decimal(i) / 8 for i in range(6)],
            "size": pl.Series(list("SMLSML"), dtype=pl.Enum(list("SML"))),
            "t": pl.Series([dt.datetime(2024, 1, 1, i) for i in range(6)]),
        }
    ).with_columns(pl.col("t").dt.replace_time_zone("Asia/Tokyo"))
    found = CellTyper().convert(dict(as_frame(frame.lazy()).items()), {}, str)
    assert found["wide"].tolist() == (found["price"] * 8).tolist() == list(range(6))
    assert found["t"].dt.hour.tolist() == list(range(6))
    assert found["size"].cat.categories.tolist() == list("SML")
    for name in ("huge", "code"):
        assert found[name].dropna().tolist() == list(map(str, frame[name].drop_nulls()))


def test_long_numbers_that_are_not_codes_stay_numbers():
    nanoseconds = 1_700_000_000 * 10**9 + np.arange(5) * 10**9
    np.testing.assert_array_equal(typed(nanoseconds), nanoseconds.astype(float))
    assert typed(nanoseconds, name="store_id").tolist() == list(map(str, nanoseconds))


@pytest.mark.parametrize("saved", [False, True])
def test_times_with_no_zone_are_taken_in_that_of_training_with_a_warning(save, saved):
    clock = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=100, freq="h"), "x": range(100)})
    tokyo = clock.assign(t=clock["t"].dt.tz_localize("Asia/Tokyo"))
    encoder = Encoder.fit(read_table(save(tokyo.to_csv(index=False))).frame if saved else tokyo)

    def encoded(frame):
        known = {"kinds": encoder.kinds, "conventions": encoder.conventions}
        file = save(frame.to_csv(index=False))
        return encoder.transform(read_table(file, **known).frame if saved else frame)

    expected = encoded(tokyo)
    paris = tokyo.assign(t=tokyo["t"].dt.tz_convert("Europe/Paris"))
    np.testing.assert_array_equal(encoded(paris), expected)
    with pytest.warns(PosterityWarning, match=r"\+09:00" if saved else "Asia/Tokyo"):
        np.testing.assert_array_equal(encoded(clock), expected)
    with pytest.warns(PosterityWarning, match="changed to UTC"):
        Encoder.fit(clock).transform(tokyo)


def test_a_column_with_and_without_zones_is_on_one_clock():
    cells = ["2024-01-01 09:00", "2024-01-01 09:00+09:00"]
    assert typed(cells).tolist() == [pd.Timestamp(cells[0])] * 2


def test_the_conventions_of_format_1_keep_their_readings():
    cells = ["2024-01-01 00:00", "2024-01-01 09:00+09:00"]
    assert typed(cells, kind="date", unit={}).tolist() == [pd.Timestamp(cells[0])] * 2
    years = pd.period_range("2024", periods=1, freq="Y")
    assert typed(years, kind="number", unit={}).tolist() == [2024]


@pytest.mark.parametrize(
    ("rare", "alike"),
    [
        (["north", "North.", "Nroth"], [["North", "north", "North.", "Nroth"]]),
        (["Sao-Paulo"], [["São Paulo", "Sao-Paulo"]]),
        (["South", "A+", "A-", "A", "1.5", "15", "<5", ">5", "C++", "C", "1-2", "12"], []),
    ],
)
def test_near_copies_of_a_label_are_pointed_out_and_not_merged(read, rare, alike):
    frame = pd.DataFrame({"region": ["North", "São Paulo"] * 20 + rare, "x": 1})
    assert near_copies(frame["region"]) == alike
    encoder = Encoder.fit(frame.astype("category"))
    assert len(encoder.grid("region")) == 2 + len(rare)
    for notes in (encoder.notes, read(frame.to_csv(index=False)).notes):
        assert sum("look alike" in note for note in notes) == len(alike)
