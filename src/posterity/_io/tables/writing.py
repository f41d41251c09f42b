"""Writing a table chunk by chunk, as CSV, TSV, JSON, Parquet or xlsx."""

import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from posterity._errors import PosterityError, require
from posterity._io.storage import atomic_output
from posterity._io.tables import limits
from posterity._io.tables.cells import kind_of
from posterity._io.tables.names import unique_names

Append = Callable[[pd.DataFrame], None]

_SUFFIXES = {".pq": "parquet", ".tab": "tsv"}
_MISLEADING = ("xls", "ods", "gz", "zip", "bz2", "xz", "jsonl", "feather", "html")
_PACKAGES = {"parquet": "pyarrow", "xlsx": "openpyxl"}
_FORMULA = re.compile(r"\s*(?:[=@＝＠＋－]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?%?\s*\Z))")


class TableWriter:
    """A context manager whose file appears only if the block ends without an error.

    With no path, or "-", rows go to standard output as they come. The format follows the suffix,
    and is otherwise CSV. It is checked on construction, so build the writer before long work.
    """

    def __init__(self, path: str | os.PathLike[str] | None, format: str | None = None) -> None:
        self.path = None if path is None or os.fspath(path) == "-" else path
        suffix = Path(self.path or "").suffix.lower()
        named = suffix[1:] if suffix[1:] in (*_FORMATS, *_MISLEADING) else None
        self.format = format or named or _SUFFIXES.get(suffix, "csv")
        if self.format not in _FORMATS:
            raise PosterityError(
                f"Cannot write a table as {self.format}. Choose from {', '.join(_FORMATS)}."
            )
        if self.format in _PACKAGES:
            if self.path is None:
                raise PosterityError(f"{self.format} is not text. Give an output file with --out.")
            require(_PACKAGES[self.format], extra=self.format, purpose=f"Writing {self.format}")

    def __enter__(self) -> "TableWriter":
        with ExitStack() as stack:
            file = None
            if self.path is not None:
                file = stack.enter_context(
                    open(stack.enter_context(atomic_output(self.path)), "wb")
                )
            self._append = stack.enter_context(_FORMATS[self.format](file))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def write(self, frame: pd.DataFrame) -> None:
        """Append rows. Every chunk has the same columns; the index is not written."""
        self._append(frame.set_axis(unique_names([str(name) for name in frame.columns]), axis=1))


@contextmanager
def _delimited(file: IO[bytes] | None, delimiter: str) -> Iterator[Append]:
    first = iter([True])

    def append(frame: pd.DataFrame) -> None:
        for name in filter(lambda name: _is_text(frame[name]), frame.columns):
            frame[name] = pd.Series(map(_inert, _objects(frame[name])), frame.index, dtype=object)
        header = next(first, False) and list(map(_inert, frame.columns))
        _send(file, frame.to_csv(sep=delimiter, header=header, index=False, lineterminator="\n"))

    yield append


@contextmanager
def _json(file: IO[bytes] | None) -> Iterator[Append]:
    opening = iter(["[\n"])

    def append(frame: pd.DataFrame) -> None:
        # Not DataFrame.to_json, which rounds small numbers to zero.
        records = [dict(zip(frame, map(_json_value, row), strict=True)) for row in _rows(frame)]
        if lines := [json.dumps(record, ensure_ascii=False, default=str) for record in records]:
            _send(file, next(opening, ",\n") + ",\n".join(lines))

    yield append
    _send(file, "[]\n" if next(opening, None) else "\n]\n")


@contextmanager
def _parquet(file: IO[bytes] | None) -> Iterator[Append]:
    import pyarrow as arrow
    from pyarrow.parquet import ParquetWriter

    writer = None

    def append(frame: pd.DataFrame) -> None:
        nonlocal writer
        arrays = {n: arrow.array(_objects(s) if _is_text(s) else s) for n, s in frame.items()}
        # A text column that is empty in the first chunk is still text.
        table = arrow.table(
            {n: a.cast("str") if a.type == "null" else a for n, a in arrays.items()}
        )
        writer = writer or ParquetWriter(file, table.schema)
        writer.write_table(table.cast(writer.schema))

    try:
        yield append
    finally:
        (writer or ParquetWriter(file, arrow.schema([]))).close()


@contextmanager
def _xlsx(file: IO[bytes] | None) -> Iterator[Append]:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet, written = book.create_sheet(), 0

    def cell(value: Any) -> Any:
        # A sheet has no time zones, no infinity, and 15 digits.
        if isinstance(value, int | float) and abs(value) < (
            1e15 if type(value) is int else math.inf
        ):
            return value
        if value is None or (isinstance(value, datetime) and value.tzinfo is None):
            return value
        text = openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value))
        if len(text) > limits.MAX_SHEET_CELL:
            raise PosterityError(
                f"A cell of {len(text):,} characters is too long for xlsx. Use CSV."
            )
        typed = openpyxl.cell.WriteOnlyCell(sheet, text)
        typed.data_type = "s"  # never a formula
        return typed

    def append(frame: pd.DataFrame) -> None:
        nonlocal written
        rows = [*[frame.columns] * (written == 0), *_rows(frame)]
        if (written := written + len(rows)) > limits.MAX_SHEET_ROWS:
            raise PosterityError(f"A sheet holds only {limits.MAX_SHEET_ROWS:,} rows. Use CSV.")
        for row in rows:
            sheet.append(list(map(cell, row)))

    try:
        yield append
    finally:
        book.save(file)  # This also removes openpyxl's scratch file.


_FORMATS: dict[str, Callable[..., AbstractContextManager[Append]]] = {
    "csv": partial(_delimited, delimiter=","),
    "tsv": partial(_delimited, delimiter="\t"),
    "parquet": _parquet,
    "json": _json,
    "xlsx": _xlsx,
}


def _send(file: IO[bytes] | None, text: str) -> None:
    """UTF-8, to standard output if there is no file."""
    if (file := file or getattr(sys.stdout, "buffer", None)) is None:
        sys.stdout.write(text)
        return
    sys.stdout.flush()
    # A pipe may take only part of it, and reports that it has closed at the next write.
    rest = memoryview(text.encode())
    while rest:
        rest = rest[file.write(rest) :]
    file.flush()


def _is_text(series: pd.Series) -> bool:
    return kind_of(series) in (None, "category")


def _objects(series: pd.Series) -> np.ndarray:
    return np.where(series.isna().to_numpy(), np.array(None), series.astype(object).to_numpy())


def _rows(frame: pd.DataFrame) -> Iterator[list[Any]]:
    for row in zip(*(_objects(series) for _, series in frame.items()), strict=True):
        yield [value.item() if isinstance(value, np.generic) else value for value in row]


def _inert(cell: Any) -> Any:
    """A leading apostrophe makes a spreadsheet show text that it would run as a formula."""
    if not isinstance(cell, str):
        return cell
    # The csv module leaves a lone carriage return unquoted, and it would start a new row.
    cell = re.sub(r"\r(?!\n)", "\n", cell) if "\r" in cell else cell
    return "'" + cell if _FORMULA.match(cell) else cell


def _json_value(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.isoformat() if isinstance(value, pd.Timestamp) else value
