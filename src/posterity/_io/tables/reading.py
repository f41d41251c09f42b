"""Reading a table file, whole or in chunks."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from posterity._errors import PosterityError
from posterity._io.tables.cells import CellTyper, as_text, kind_of
from posterity._io.tables.delimited import text_rows
from posterity._io.tables.headers import Row, find_table
from posterity._io.tables.names import find_column, find_columns, listed, match_columns, shown
from posterity._io.tables.options import ReadOptions
from posterity._io.tables.parquet import parquet_blocks
from posterity._io.tables.sources import Source, open_source
from posterity._io.tables.statistical import PROGRAMS, statistical_blocks
from posterity._io.tables.text import JOIN, UNCALCULATED, pack, unpack
from posterity._io.tables.workbooks import WORKBOOKS, sheet_rows

# The key in a frame's attrs by which an Encoder learns how its training file was written.
CONVENTIONS = "posterity.conventions"

# Rows are packed a few at a time, while they are in the processor's cache.
_BATCH = 500

FilePath = str | os.PathLike[str]
Cells = Mapping[str, str | pd.Series]


@dataclass(frozen=True, eq=False)
class Table:
    """A typed frame, with what was noticed in reading it and where each row came from.

    Text columns of `frame` are pandas categoricals, and its index counts from 0. `lines` has each
    row's line in the file (for Parquet, its number from 1).
    """

    frame: pd.DataFrame
    notes: list[str]
    lines: np.ndarray
    censoring: Mapping[str, np.ndarray]
    """For each target that holds limits such as <0.5: -1 where the value is below, 1 above."""
    _cells: Cells = field(repr=False)

    def text(self, column: str) -> np.ndarray:
        """A column's cells as the file has them, such as "007": an object array of strings."""
        cells = self._cells[find_column(self._cells, column)]
        return unpack(cells) if isinstance(cells, str) else as_text(cells)


@dataclass(frozen=True, kw_only=True)
class Expected:
    """What the caller knows of a file before it is read.

    With either `kinds` or `columns`, all other columns stay text and cannot cause a refusal.
    """

    kinds: Mapping[str, str] | None = None
    """The kind that each of a fitted model's columns must have."""
    conventions: Mapping[str, Any] | None = None
    """How the model's training file was written."""
    columns: Collection[str] | None = None
    """Columns to type as their cells show."""
    categorical: Collection[str] = ()
    """Columns that stay text."""
    targets: Collection[str] = ()
    """Typed in the same way, if the file has them. A cell such as <0.5 is censored there."""
    task: str | None = None
    """Regression or classification, if that is settled."""

    def kinds_among(self, names: list[str]) -> dict[str, str]:
        """The kinds that are settled, under the file's own names."""
        fixed = {}
        if self.kinds is not None or self.columns is not None:
            inferred = set(find_columns(names, self.columns or ()))
            inferred.update(match_columns(names, self.targets).values())
            fixed = {name: "category" for name in names if name not in inferred}
        if self.kinds:
            fixed.update(zip(find_columns(names, self.kinds), self.kinds.values(), strict=True))
        return fixed | dict.fromkeys(find_columns(names, self.categorical), "category")


def read_table(path: FilePath, options: ReadOptions | None = None, **expected: Any) -> Table:
    """Read a table file, or standard input for "-". The keywords are the fields of `Expected`."""
    [table] = _tables(path, options or ReadOptions(), None, Expected(**expected))
    return table


def read_chunks(
    path: FilePath, options: ReadOptions | None = None, *, rows: int, **expected: Any
) -> Iterator[Table]:
    """`read_table` in chunks of at most `rows` rows, in bounded memory and with no size limit.

    The first chunk fixes the kinds that are not given. Numbers are always float64 and booleans
    nullable. Each note comes once, with the chunk in which it arose.
    """
    return _tables(path, options or ReadOptions(), rows, Expected(**expected))


def _tables(
    path: FilePath, options: ReadOptions, rows: int | None, expected: Expected
) -> Iterator[Table]:
    kinds, conventions = expected.kinds or {}, expected.conventions or {}
    notes: list[str] = []
    told: set[str] = set()
    fixed = None
    with open_source(
        path, options, notes, whole=rows is None, trained=conventions.get("encoding")
    ) as source:
        delimiter, blocks = _blocks(source, options, rows, expected, notes)
        typer = CellTyper(
            options, delimiter=delimiter, conventions=conventions, reading=True, task=expected.task
        )
        if inherited := [word for word in typer.missing if word not in options.missing]:
            notes.append(f"As in training, {listed(inherited)} means an empty cell.")
        place = "row" if delimiter is None else "line"
        for lines, cells in blocks:
            if fixed is None:
                fixed = expected.kinds_among(list(cells))
                unused = set(fixed)
                typer.earlier = _renamed(typer.earlier, list(cells))
                typer.targets = list(match_columns(cells, expected.targets).values())
            if source.format == "xlsx":
                _refuse_uncalculated(cells, lines, unused - {*find_columns(cells, kinds)})
            typed = typer.convert(cells, fixed, partial(_locate, place, lines))
            frame = pd.DataFrame(typed, copy=False)
            if rows is not None:
                fixed = {name: kind_of(series) or "category" for name, series in typed.items()}
                steady = {"number": "float64", "boolean": "boolean"}
                frame = frame.astype({n: steady[k] for n, k in fixed.items() if k in steady})
            frame.attrs[CONVENTIONS] = typer.conventions | {
                "encoding": options.encoding,
                "unnamed": len(cells) if options.header_row == 0 else None,
            }
            fresh = [note for note in dict.fromkeys(notes + typer.notes) if note not in told]
            told.update(fresh)
            typer.notes.clear()
            yield Table(frame, fresh, lines, typer.censoring, cells)
        if fixed is None:
            raise PosterityError(
                f"{source.name} has a header but no rows of data. Check the export that made it."
            )


def _refuse_uncalculated(cells: Cells, lines: np.ndarray, unused: set[str]) -> None:
    for name, packed in cells.items():
        if name not in unused and UNCALCULATED in packed:
            raise PosterityError(
                f"Column {shown(name)}, row {lines[unpack(packed) == UNCALCULATED][0]}: the "
                "formula has no saved value. Open the workbook in a spreadsheet program, "
                "recalculate it and save it."
            )


def _locate(place: str, lines: np.ndarray, position: int) -> str:
    return f"{place} {lines[position]}"


def _renamed(conventions: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    """The conventions under this file's spelling of the column names."""
    renamed = dict(conventions)
    for what, by_column in conventions.items():
        if isinstance(by_column, Mapping):
            spelling = match_columns(names, by_column)
            renamed[what] = {spelling.get(name, name): v for name, v in by_column.items()}
    return renamed


def _blocks(
    source: Source, options: ReadOptions, rows: int | None, expected: Expected, notes: list[str]
) -> tuple[str | None, Iterator[tuple[np.ndarray, Cells]]]:
    """The delimiter, if the file has one, and its blocks of line numbers and untyped cells."""
    if source.format == "parquet":
        return None, parquet_blocks(source, rows)
    if source.format in PROGRAMS:
        return None, statistical_blocks(source, rows, expected.kinds or {}, notes)
    known = [*(expected.kinds or ()), *(expected.columns or ()), *expected.targets]
    trained = expected.conventions or {}
    if source.format in WORKBOOKS:
        delimiter, records = None, sheet_rows(source, options, known, notes)
    else:
        delimiter, records = text_rows(
            source.text, options, known, trained.get("delimiter") or "", notes
        )
    names, body = find_table(records, options.header_row, known, trained.get("unnamed"), notes)
    return delimiter, _packed(names, body, rows)


def _packed(
    names: list[str], body: Iterator[Row], rows: int | None
) -> Iterator[tuple[np.ndarray, Cells]]:
    # One row is read ahead, so that the notes made at the end of the file join the last chunk.
    ahead = next(body, None)
    while ahead is not None:
        lines = [np.array([ahead[0]])]
        pieces = [[pack([cell])] for cell in ahead[1]]
        rest = islice(body, None if rows is None else rows - 1)
        while batch := list(islice(rest, _BATCH)):
            numbers, records = zip(*batch, strict=True)
            lines.append(np.array(numbers))
            for piece, cells in zip(pieces, zip(*records, strict=True), strict=True):
                piece.append(pack(cells))
        ahead = next(body, None)
        pieces.reverse()
        yield np.concatenate(lines), {name: JOIN.join(pieces.pop()) for name in names}
