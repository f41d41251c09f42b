"""The rows of a workbook's sheet, as the text that a CSV file would hold."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any
from xml.etree.ElementTree import iterparse

import pandas as pd

from posterity._errors import PosterityError, require
from posterity._io.tables.headers import Row
from posterity._io.tables.names import listed, name_key, shown
from posterity._io.tables.options import ReadOptions
from posterity._io.tables.sources import Source
from posterity._io.tables.text import UNCALCULATED

WORKBOOKS = ("xlsx", "xlsb", "xls", "ods")

Places = dict[int, list[int]]  # by line, the positions of some of its cells


@dataclass(frozen=True, eq=False)
class _Sheet:
    title: str
    visible: bool
    rows: Callable[[], Iterable[Sequence[Any]]]
    survey: Callable[[], tuple[Places, Places]]
    """Finds the cells that are merged with the cell above, and those that await a formula."""


def sheet_rows(
    source: Source, options: ReadOptions, known: Collection[str], notes: list[str]
) -> Iterator[Row]:
    """`known` are names that the header is expected to hold."""
    decimal = options.decimal_mark or "."
    try:
        sheets = _xlsx_sheets(source) if source.format == "xlsx" else _other_sheets(source, notes)
        sheet = _choose(sheets, options.sheet, known, notes)
        merged, uncalculated = sheet.survey()
        above: dict[int, str] = {}
        width = 0
        for line, values in enumerate(sheet.rows(), start=1):
            # A sheet does not store the empty cells that end a row.
            width = max(width, len(values))
            cells = {i: _text(value, decimal) for i, value in enumerate(values)}
            cells |= dict.fromkeys(uncalculated.get(line, ()), UNCALCULATED)
            carried = {i: above.get(i, "") for i in merged.get(line, ())}
            above, has_content = cells | carried, any(cells.values())
            yield line, [above.get(i, "") for i in range(width * has_content)]
    except PosterityError:
        raise
    except (KeyError, ValueError, TypeError, IndexError, SyntaxError) as error:
        raise _unreadable(source, error) from error


def _unreadable(source: Source, error: Exception) -> PosterityError:
    return PosterityError(
        f"{source.name} is not a readable {source.format} workbook ({error}). Save it again "
        "without a password, or as CSV."
    )


def _xlsx_sheets(source: Source) -> list[_Sheet]:
    openpyxl = require("openpyxl", extra="xlsx", purpose="Reading a workbook")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        book = openpyxl.load_workbook(source.file, read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs record a size that would cut the table.
    return [
        _Sheet(
            sheet.title,
            sheet.sheet_state == "visible",
            partial(sheet.iter_rows, values_only=True),
            partial(_survey, book, sheet),
        )
        for sheet in book.worksheets
    ]


def _other_sheets(source: Source, notes: list[str]) -> list[_Sheet]:
    """calamine reads xlsx too, but shows a formula that has no saved value as an empty cell."""
    calamine = require("python_calamine", extra="xls", purpose=f"Reading .{source.format}")
    try:
        book = calamine.load_workbook(source.file)
        sheets = [
            (
                book.get_sheet_by_name(about.name, load_merged_cells=source.format != "ods"),
                about.visible == calamine.SheetVisibleEnum.Visible,
            )
            for about in book.sheets_metadata
            if about.typ == calamine.SheetTypeEnum.WorkSheet
        ]
    except calamine.CalamineError as error:
        raise _unreadable(source, error) from error
    if source.format == "ods" and re.search(
        rb'rows-spanned="(?!1")', zipfile.ZipFile(source.file).read("content.xml")
    ):
        notes.append("A cell merged downwards fills only its first row. As xlsx it fills them all.")

    def survey(sheet: Any) -> tuple[Places, Places]:
        ranges = () if source.format == "ods" else sheet.merged_cell_ranges or ()
        return _merged((left, top + 1, bottom + 1) for (top, left), (bottom, _) in ranges), {}

    return [
        _Sheet(sheet.name, visible, partial(sheet.to_python, False), partial(survey, sheet))
        for sheet, visible in sheets
    ]


def _merged(ranges: Iterable[tuple[int, int, int]]) -> Places:
    """The cells below the first of each merged range, given as its column, top and bottom line."""
    merged = defaultdict(list)
    for column, top, bottom in ranges:
        for line in range(top + 1, bottom + 1):
            merged[line].append(column)
    return merged


def _survey(book: Any, sheet: Any) -> tuple[Places, Places]:
    """openpyxl tells of merges and formulas only if it holds every cell in memory, twice."""
    from openpyxl.utils import range_boundaries

    merges, formulas, in_formula = [], {}, False
    for _, element in iterparse(book._archive.open(sheet._worksheet_path)):
        tag = element.tag.rpartition("}")[2]
        if tag == "c" and in_formula and element.get("t") != "str" and "r" in element.attrib:
            formulas[element.attrib["r"]] = element.findtext("{*}v")
        elif tag == "mergeCell":
            merges.append(element.attrib["ref"])
        elif tag == "row":
            element.clear()
        in_formula = tag == "f" or (in_formula and tag != "c")
    # XlsxWriter stores 0 for every formula, and asks for them to be calculated on opening.
    stale = set(formulas.values()) == {"0"}
    stale = stale and b'fullCalcOnLoad="1"' in book._archive.read("xl/workbook.xml")
    merged = _merged((left - 1, top, end) for left, top, _, end in map(range_boundaries, merges))
    uncalculated = defaultdict(list)
    for column, line, _, _ in (
        range_boundaries(at) for at, v in formulas.items() if stale or not v
    ):
        uncalculated[line].append(column - 1)
    return merged, uncalculated


def _choose(
    sheets: list[_Sheet], wanted: str | int | None, known: Collection[str], notes: list[str]
) -> _Sheet:
    titles = [sheet.title for sheet in sheets]
    if wanted is not None:
        for labels in (titles, range(1, len(sheets) + 1)):
            for label, sheet in zip(labels, sheets, strict=True):
                if name_key(label) == name_key(wanted):
                    return sheet
        raise PosterityError(
            f"The workbook has no sheet {shown(wanted)}. Give --sheet one of {listed(titles, 20)}."
        )
    keys = set(map(name_key, known))
    merits = {sheet: _merit(sheet, keys) for sheet in sheets if sheet.visible}
    chosen = max(merits, key=merits.__getitem__, default=sheets[0])
    if others := [sheet.title for sheet in merits if sheet is not chosen and any(merits[sheet])]:
        notes.append(
            f"Read the sheet {shown(chosen.title)}, not {listed(others)}; --sheet chooses."
        )
    return chosen


def _merit(sheet: _Sheet, keys: set[str]) -> tuple[bool, bool, bool]:
    """Whether a sheet has the wanted columns, whether it is more than notes, and is not empty."""
    top = islice(sheet.rows(), 100)
    rows = [cells for row in top if (cells := [name_key(v) for v in row if v not in (None, "")])]
    is_table = sum(len(row) > 1 for row in rows) > 1
    return bool(keys) and any(keys <= set(row) for row in rows), is_table, bool(rows)


def _text(value: object, decimal: str) -> str:
    if isinstance(value, timedelta):
        return str(pd.Timedelta(value))
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    # A true number must not look as if it had a thousands mark.
    text = repr(value)
    return (text + "0" * bool(re.search(r"\.\d{3}$", text))).replace(".", decimal)
