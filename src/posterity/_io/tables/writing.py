"""Writing a table chunk by chunk, as CSV, TSV, Parquet or JSON."""

import json
import math
import os
import re
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from posterity._errors import PosterityError, require
from posterity._io.storage import atomic_output
from posterity._io.tables.cells import kind_of
from posterity._io.tables.names import unique_names

_FORMATS = ("csv", "tsv", "parquet", "json")
_SUFFIXES = {**{f".{name}": name for name in _FORMATS}, ".pq": "parquet", ".tab": "tsv"}
_MISLEADING = (".xlsx", ".xls", ".ods", ".gz", ".zip", ".bz2", ".xz", ".jsonl", ".feather", ".html")
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?%?\s*\Z))")


class TableWriter:
    """A context manager whose file appears only if the block ends without an error.

    With no path, or "-", rows go to standard output as they come. The format follows the suffix,
    and is otherwise CSV. It is checked on construction, so build the writer before long work.
    """

    def __init__(self, path: str | os.PathLike[str] | None, format: str | None = None) -> None:
        self.path = None if path is None or os.fspath(path) == "-" else path
        suffix = Path(self.path or "").suffix.lower()
        self.format = format or _SUFFIXES.get(suffix, suffix if suffix in _MISLEADING else "csv")
        if self.format not in _FORMATS:
            raise PosterityError(
                f"Cannot write a table as {self.format}. Choose from {', '.join(_FORMATS)}."
            )
        if self.format == "parquet":
            if self.path is None:
                raise PosterityError("Parquet is not text. Give an output file with --out.")
            self._arrow = require("pyarrow", extra="parquet", purpose="Writing Parquet")
            self._parquet = require("pyarrow.parquet", extra="parquet", purpose="Writing Parquet")
        self._file: IO[bytes] | None = None
        self._parquet_writer: Any = None
        self._started = False

    def __enter__(self) -> "TableWriter":
        with ExitStack() as stack:
            if self.path is not None:
                temporary = stack.enter_context(atomic_output(self.path))
                self._file = stack.enter_context(open(temporary, "wb"))
            stack.push(self._finish)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def write(self, frame: pd.DataFrame) -> None:
        """Append rows. Every chunk has the same columns; the index is not written."""
        frame = frame.set_axis(unique_names([str(name) for name in frame.columns]), axis=1)
        if self.format == "parquet":
            self._write_parquet(frame)
        elif self.format == "json":
            self._write_json(frame)
        else:
            self._write_delimited(frame)

    def _write_delimited(self, frame: pd.DataFrame) -> None:
        text = {name: _as_objects(frame[name]) for name in frame if _is_text(frame[name])}
        frame = frame.copy(deep=False)
        for name, cells in text.items():
            frame[name] = pd.Series(list(map(_inert, cells)), index=frame.index, dtype=object)
        header = False if self._started else [_inert(name) for name in frame.columns]
        delimiter = "\t" if self.format == "tsv" else ","
        self._send(frame.to_csv(sep=delimiter, header=header, index=False, lineterminator="\n"))
        self._started = True

    def _write_json(self, frame: pd.DataFrame) -> None:
        # Not DataFrame.to_json, which rounds small numbers to zero.
        columns = [[_json_value(v) for v in _as_objects(frame[name])] for name in frame]
        names = list(frame.columns)
        records = [
            json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False, default=str)
            for row in zip(*columns, strict=True)
        ]
        if records:
            self._send((",\n" if self._started else "[\n") + ",\n".join(records))
            self._started = True

    def _write_parquet(self, frame: pd.DataFrame) -> None:
        arrow, columns = self._arrow, {}
        for name, series in frame.items():
            column = arrow.array(_as_objects(series) if _is_text(series) else series)
            # A text column that is empty in the first chunk is still text.
            columns[name] = column.cast(arrow.string()) if column.type == arrow.null() else column
        table = arrow.table(columns)
        if self._parquet_writer is None:
            self._parquet_writer = self._parquet.ParquetWriter(self._file, table.schema)
        self._parquet_writer.write_table(table.cast(self._parquet_writer.schema))

    def _finish(self, failure: type[BaseException] | None, *_: Any) -> None:
        if self._parquet_writer is not None:
            self._parquet_writer.close()
        elif failure is None and self.format == "parquet":
            self._parquet.write_table(self._arrow.table({}), self._file)
        elif failure is None and self.format == "json":
            self._send("\n]\n" if self._started else "[]\n")

    def _send(self, text: str) -> None:
        if self._file is not None:
            self._file.write(text.encode())
        elif hasattr(sys.stdout, "buffer"):
            # UTF-8 whatever the locale, as in a file.
            sys.stdout.flush()
            # A pipe may take only part of it, and reports that it has closed at the next write.
            rest = memoryview(text.encode())
            while rest:
                rest = rest[sys.stdout.buffer.write(rest) :]
            sys.stdout.buffer.flush()
        else:
            sys.stdout.write(text)


def _is_text(series: pd.Series) -> bool:
    return kind_of(series) in (None, "category")


def _as_objects(series: pd.Series) -> np.ndarray:
    return np.where(series.isna().to_numpy(), np.array(None), series.astype(object).to_numpy())


def _inert(cell: Any) -> Any:
    """A leading apostrophe makes a spreadsheet show text that it would run as a formula."""
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _json_value(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.isoformat() if isinstance(value, pd.Timestamp) else value
