"""The rows of an xlsx sheet, as the text that a CSV file would hold."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

from posterity._errors import PosterityError, require
from posterity._io.tables.headers import Row
from posterity._io.tables.names import listed, name_key, shown
from posterity._io.tables.options import ReadOptions
from posterity._io.tables.sources import Source


def sheet_rows(source: Source, options: ReadOptions, notes: list[str]) -> Iterator[Row]:
    openpyxl = require("openpyxl", extra="xlsx", purpose="Reading a workbook")
    decimal = options.decimal_mark or "."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(source.file, read_only=True, data_only=True)
        sheet = _choose(book.worksheets, options.sheet, notes)
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table.
        width = 0
        for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            # A sheet does not store the empty cells that end a row.
            width = max(width, len(values))
            yield line, [_text(v, decimal) for v in values] + [""] * (width - len(values))
    except PosterityError:
        raise
    except (KeyError, ValueError, TypeError, IndexError, SyntaxError) as error:
        raise PosterityError(
            f"{source.name} is not a readable xlsx workbook ({error}). Save it again, or as CSV."
        ) from error


def _choose(sheets: list[Any], wanted: str | int | None, notes: list[str]) -> Any:
    titles = [sheet.title for sheet in sheets]
    if wanted is not None:
        for labels in (titles, range(1, len(sheets) + 1)):
            for label, sheet in zip(labels, sheets, strict=True):
                if name_key(label) == name_key(wanted):
                    return sheet
        raise PosterityError(
            f"The workbook has no sheet {shown(wanted)}. Give --sheet one of {listed(titles, 20)}."
        )
    used = [
        sheet
        for sheet in sheets
        if sheet.sheet_state == "visible"
        and any(
            v is not None for row in sheet.iter_rows(max_row=100, values_only=True) for v in row
        )
    ] or sheets
    if len(used) > 1:
        others = listed([sheet.title for sheet in used[1:]])
        notes.append(f"Read the sheet {shown(used[0].title)}, not {others}; --sheet chooses.")
    return used[0]


def _text(value: object, decimal: str) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    # A true number must not look as if it had a thousands mark.
    text = repr(value)
    return (text + "0" * bool(re.search(r"\.\d{3}$", text))).replace(".", decimal)
