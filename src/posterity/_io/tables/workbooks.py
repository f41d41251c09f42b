"""The rows of an xlsx sheet, as the text that a CSV file would hold."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import Any
from xml.etree.ElementTree import iterparse

import pandas as pd

from posterity._errors import PosterityError, require
from posterity._io.tables.headers import Row
from posterity._io.tables.names import listed, name_key, shown
from posterity._io.tables.options import ReadOptions
from posterity._io.tables.sources import Source
from posterity._io.tables.text import UNCALCULATED


def sheet_rows(
    source: Source, options: ReadOptions, known: Collection[str], notes: list[str]
) -> Iterator[Row]:
    """`known` are names that the header is expected to hold."""
    openpyxl = require("openpyxl", extra="xlsx", purpose="Reading a workbook")
    decimal = options.decimal_mark or "."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(source.file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs record a size that would cut the table.
        sheet = _choose(book.worksheets, options.sheet, known, notes)
        merged, uncalculated = _survey(book, sheet)
        above: dict[int, str] = {}
        width = 0
        for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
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
        raise PosterityError(
            f"{source.name} is not a readable xlsx workbook ({error}). Save it again, or as CSV."
        ) from error


def _survey(book: Any, sheet: Any) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
    """By line, the columns that are merged with the cell above, and those that await a formula.

    openpyxl tells neither unless it holds every cell in memory, twice.
    """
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
    merged, uncalculated = defaultdict(list), defaultdict(list)
    for column, top, _, bottom in map(range_boundaries, merges):
        for line in range(top + 1, bottom + 1):
            merged[line].append(column - 1)
    for column, line, _, _ in (
        range_boundaries(at) for at, v in formulas.items() if stale or not v
    ):
        uncalculated[line].append(column - 1)
    return merged, uncalculated


def _choose(
    sheets: list[Any], wanted: str | int | None, known: Collection[str], notes: list[str]
) -> Any:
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
    merits = {sheet: _merit(sheet, keys) for sheet in sheets if sheet.sheet_state == "visible"}
    chosen = max(merits, key=merits.__getitem__, default=sheets[0])
    if others := [sheet.title for sheet in merits if sheet is not chosen and any(merits[sheet])]:
        notes.append(
            f"Read the sheet {shown(chosen.title)}, not {listed(others)}; --sheet chooses."
        )
    return chosen


def _merit(sheet: Any, keys: set[str]) -> tuple[bool, bool]:
    """Whether a sheet has the wanted columns, or else is more than notes; whether it has cells."""
    top = sheet.iter_rows(max_row=100, values_only=True)
    rows = [cells for row in top if (cells := [name_key(v) for v in row if v is not None])]
    if keys:
        return any(keys <= set(row) for row in rows), bool(rows)
    return sum(len(row) > 1 for row in rows) > 1, bool(rows)


def _text(value: object, decimal: str) -> str:
    if isinstance(value, timedelta):
        return str(pd.Timedelta(value))
    if not isinstance(value, float):
        return "" if value is None else str(value)
    # A true number must not look as if it had a thousands mark.
    text = repr(value)
    return (text + "0" * bool(re.search(r"\.\d{3}$", text))).replace(".", decimal)
