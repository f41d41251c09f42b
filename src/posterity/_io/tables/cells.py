"""Giving each column a kind (number, category, boolean or date) and values of that kind."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from posterity._errors import PosterityError, warn
from posterity._io.tables.dates import DURATION, DateScan, on_clock, seconds, zone_of
from posterity._io.tables.names import counted, is_id_name, listed, shown
from posterity._io.tables.numbers import NumberScan, is_currency, split_limits
from posterity._io.tables.options import ReadOptions
from posterity._io.tables.text import (
    TextColumn,
    is_empty_word,
    level_of,
    near_copies,
    pack,
    tidy,
    unpack,
)

_TRUTH = {"true": True, "false": False}
_LOOSE_TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False),
}
_FEW_LEVELS = 12
_MOST_PERIODS_AS_LEVELS = 24
_SERIAL = re.compile(r"\s*9{5}([.,]9+)?\s*")  # the shape of a count of days since 1900
_UNMEASURED = re.compile(r"(?i)\s*([<>≤≥].*|n\.?d\.?|b[dq]l|blq|l?lo[dq]|trace|not detected)\s*")
# The unit of a column that has % on only some cells. Its numbers are kept as they are written.
_POINTS = "percentage points"

Locate = Callable[[int], str]


class _Undecided(Exception):
    """This column cannot be read until the others have shown the file's habits."""


def kind_of(series: pd.Series) -> str | None:
    """The kind that a column's type declares; None for text, which must be looked at."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype) or dtype.name.startswith("dictionary"):
        return "category"
    if types.is_bool_dtype(dtype):
        return "boolean"
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return "date"
    return "number" if dtype.kind in "iufm" else None


def by_label(index: pd.Index) -> Locate:
    return lambda position: f"row {index[position]}"


def typed_column(
    series: pd.Series, kind: str | None = None, conventions: Mapping[str, Any] | None = None
) -> pd.Series:
    """One column as numbers, dates, booleans or categories: as `kind`, or whichever it holds."""
    name, typer = str(series.name), CellTyper(conventions=conventions)
    typed = typer.convert({name: series}, {name: kind}, by_label(series.index))
    return typed[name].set_axis(series.index)


@dataclass(frozen=True)
class _Column:
    """What is known of the column that is being typed, apart from its cells."""

    name: str
    kind: str | None
    """The kind that it must have, or None if its cells are to show that."""
    locate: Locate
    may_wait: bool
    """Whether a doubt may be put off until the other columns have been read."""
    is_target: bool

    def error(self, row: int, problem: str) -> PosterityError:
        return PosterityError(f"Column {shown(self.name)}, {self.locate(row)}: {problem}")

    def refuse_strays(self, text: TextColumn, unread: np.ndarray, expected: str) -> None:
        if len(rows := np.flatnonzero(unread & ~text.blank)):
            cell = text.cells[rows[0]]
            others = f" ({counted(len(rows), 'such cell')})" if len(rows) > 1 else ""
            remedy = "Correct it, or name it as a missing value (--missing)"
            if self.is_target and _UNMEASURED.fullmatch(cell):
                # Dropping the lowest or the highest targets would bias the fit.
                remedy = "If it is beyond a limit of measurement, write that limit, as in <0.5"
            elif not self.kind:
                remedy += ", or declare the column categorical (--categorical)"
            raise self.error(rows[0], f"{shown(cell)} is not {expected}{others}. {remedy}.")

    def refuse_infinities(self, values: np.ndarray) -> None:
        if len(rows := np.flatnonzero(np.isinf(values))):
            raise self.error(
                rows[0],
                "the value is infinite. Put a finite number there, or leave the cell empty.",
            )


class CellTyper:
    """Types the columns of one table, and keeps its decisions from one chunk to the next.

    Args:
        delimiter: None for a table that is no text file.
        conventions: Those of the training table. Its decimal marks and date orders settle only
            what this table leaves open, and only if both have the same delimiter.
        reading: Whether a file is being read. Its frame is typed again when it is encoded, so
            its times keep their zones. Otherwise they are put on the training table's clock.
        targets: The columns in which a cell such as <0.5 is a censored number.
        task: "regression" or "classification", if that is settled.
    """

    def __init__(
        self,
        options: ReadOptions | None = None,
        *,
        delimiter: str | None = None,
        conventions: Mapping[str, Any] | None = None,
        reading: bool = False,
        targets: Collection[str] = (),
        task: str | None = None,
    ) -> None:
        self.options = options or ReadOptions()
        self.delimiter = delimiter
        self.earlier = conventions or {}
        self.reading = reading
        self.targets, self.task = targets, task
        self.missing = tuple(
            dict.fromkeys([*self.options.missing, *self.earlier.get("missing", ())])
        )
        self.censoring: dict[str, np.ndarray] = {}
        """For each target of the latest chunk that held limits: -1 below, 1 above, else 0."""
        self.notes: list[str] = []
        self._decided: dict[str, dict[str, str]] = {
            what: {} for what in ("decimal", "date_order", "unit", "zone")
        }

    @property
    def conventions(self) -> dict[str, Any]:
        """The delimiter, the words for empty, and what was decided for each column."""
        by_column = {what: dict(choices) for what, choices in self._decided.items()}
        return {"delimiter": self.delimiter, "missing": list(self.missing), **by_column}

    def convert(
        self, cells: Mapping[str, str | pd.Series], kinds: Mapping[str, str | None], locate: Locate
    ) -> dict[str, pd.Series]:
        """Type packed text or series. A column that is not in `kinds` gets the kind it shows."""
        typed: dict[str, pd.Series] = {}
        self.censoring = {}
        for may_wait in (True, False):
            for name in [name for name in cells if name not in typed]:
                with suppress(_Undecided):
                    column = _Column(name, kinds.get(name), locate, may_wait, name in self.targets)
                    typed[name] = pd.Series(self._read(column, cells[name]), name=name, copy=False)
        for name, series in typed.items():
            if kind_of(series) == "date":
                typed[name] = self._on_one_clock(name, series)
            elif kind_of(series) == "category" and not (
                self.earlier or (self.reading and name in kinds)
            ):
                self.notes.extend(near_copy_notes(name, series))
        return {name: typed[name] for name in cells}

    def _on_one_clock(self, name: str, dates: pd.Series) -> pd.Series:
        own = self._decided["zone"][name] = zone_of(dates)
        if self.reading:
            return dates
        trained = self._training_zone(name, own)
        if "zone" in self.earlier and bool(own) != bool(trained) and dates.notna().any():
            warn(
                f"The times in {shown(name)} have {'a' if own else 'no'} time zone, unlike those "
                f"in training, and were {'changed to' if own else 'taken to be in'} "
                f"{trained or 'UTC'}. Write them as in training to be sure."
            )
        return pd.Series(on_clock(dates, trained or "UTC"), name=name, copy=False)

    def _training_zone(self, name: str, own: str) -> str:
        return self.earlier.get("zone", {}).get(name, "") if self.earlier else own

    def _read(self, column: _Column, cells: str | pd.Series) -> Any:
        if isinstance(cells, pd.Series):
            values = _already_typed(column, cells)
            if isinstance(values, pd.Categorical):
                return self._without_empty_levels(column.name, values)
            if values is not None:
                return self._without_codes(values) if kind_of(cells) == "number" else values
            cells = pack(as_text(cells).tolist())
        text = TextColumn(cells, self.missing)
        if column.kind is None and text.blank.all():
            words = self._categories(column.name, text)
            return words if len(words.categories) else np.full(len(words), np.nan)
        for kind, read in (
            ("number", self._censored_numbers),
            ("number", self._durations),
            ("number", self._numbers),
            ("date", self._dates),
            ("boolean", _booleans),
        ):
            if column.kind in (None, kind) and (values := read(column, text)) is not None:
                break
        else:
            values = self._categories(column.name, text)
        empty = values.isna() if isinstance(values, pd.Categorical) else text.blank
        self._note_missing_words(column.name, text.cells[empty])
        return values

    def _is_empty(self, name: str, word: str) -> bool:
        """A word such as NA is a level like any other if the model was trained on that level."""
        return is_empty_word(word) and word not in self.earlier.get("levels", {}).get(name, ())

    def _categories(self, name: str, text: TextColumn) -> pd.Categorical:
        codes, words = pd.factorize(unpack(text.original))
        tidied = [None if self._is_empty(name, word) else word for word in map(tidy, words)]
        merged, levels = pd.factorize(np.array(tidied, dtype=object), sort=len(words) < 10_000)
        return pd.Categorical.from_codes(merged[codes], categories=pd.Index(levels, dtype=object))

    def _without_empty_levels(self, name: str, values: pd.Categorical) -> pd.Categorical:
        """In training, a declared level is taken at its word, unless --missing names it."""
        named = {word.strip().casefold() for word in self.missing}
        levels = {value: level_of(value) for value in values.categories}
        return values.remove_categories(
            [
                value
                for value, level in levels.items()
                if level.casefold() in named
                or ("levels" in self.earlier and self._is_empty(name, level))
            ]
        )

    def _censored_numbers(self, column: _Column, text: TextColumn) -> np.ndarray | None:
        if not column.is_target or self.task == "classification":
            return None
        numbers, sides = split_limits(text)
        if not sides.any():
            return None
        if self.task is None:
            # 0, 1, 2, >2 are classes, and so are <=50K and >50K.
            exact = NumberScan(text)
            measured = not exact.is_whole() and (exact.quantities | text.blank)[sides == 0].all()
            if not (measured or _is_meant(column.name, text, exact.quantities, sides != 0)):
                return None
        values = self._numbers(replace(column, kind="number"), numbers)
        self.censoring[column.name] = sides
        for side, word in ((-1, "below"), (1, "above")):
            if len(cells := text.cells[sides == side]):
                self.notes.append(
                    f"In {shown(column.name)}, {listed(pd.unique(cells), 3)} was read as censored: "
                    f"the true value is {word} that limit ({counted(len(cells), 'cell')})."
                )
        return values

    def _durations(self, column: _Column, text: TextColumn) -> np.ndarray | None:
        spans = text.where(DURATION.fullmatch)
        # Beside 1:02:10, 59:30 may be minutes. A few times of day serve better as levels.
        if len({s.count(":") for s in text.shapes} - {0}) != 1 or (~spans & ~text.blank).any():
            return None
        beyond_a_day = re.search(r"day|(?<![\d:])(2[5-9]|[3-9]\d|\d{3}):", text.original)
        if not (spans.any() and (column.kind or beyond_a_day or text.is_varied())):
            return None
        values = np.full(len(spans), np.nan)
        values[spans] = seconds(text.cells[spans])
        column.refuse_strays(text, np.isnan(values), "a duration")
        self.notes.append(f"{shown(column.name)} was read as hours:minutes, in seconds.")
        return values

    def _scan(self, column: TextColumn, known: str | None, forced: bool) -> NumberScan:
        """K, M and B multiply, unless one of them is the whole column's unit or they are grades."""
        scan = NumberScan(column)
        as_written = (scan.rows_in(scan.unit) | column.blank).all()
        if (as_written and not (forced and scan.unit)) or (known and not is_currency(known)):
            return scan
        scaled = NumberScan(column, scales=True)
        few = scaled.is_whole() and len(pd.unique(column.cells)) <= _FEW_LEVELS
        return scaled if forced or scaled.unit or (scaled.powers & {3, 6} and not few) else scan

    def _numbers(self, column: _Column, text: TextColumn) -> np.ndarray | None:
        name, forced = column.name, column.kind is not None
        known = self._decided["unit"].get(name, self.earlier.get("unit", {}).get(name))
        scan = self._scan(text, known, forced)
        unit = _unit(column, scan, known)
        if not forced:
            if not _is_meant(name, text, scan.rows_in(unit), scan.quantities):
                self._note_mixture(name, text, scan.rows_in(unit), "numbers")
                return None
            if (scan.quantities | text.blank).all() and (why := scan.why_codes(is_id_name(name))):
                self.notes.append(f"{shown(name)} has {why}, so it was read as codes.")
                return None
        if scan.powers:
            self.notes.append(f"The numbers in {shown(name)} were multiplied out: 5K is 5,000.")
        if known == "%" and not unit:
            self.notes.append(f"{shown(name)} has lost its % signs: 0.05 is taken to mean 5%.")
        decimal = self.options.decimal_mark or self._decimal(column, scan)
        as_fractions = unit == "%" and not scan.optional_unit
        values = scan.values(decimal, unit) / (100 if as_fractions else 1)
        expected = f"a number{' in ' + unit if unit else ''}"
        if scan.votes:
            expected += f" with {decimal!r} as its decimal mark (--decimal)"
        column.refuse_strays(text, np.isnan(values), expected)
        column.refuse_infinities(values)
        if scan.votes or scan.doubtful.any():
            self._decided["decimal"][name] = decimal
            if decimal == ",":
                self.notes.append("Numbers were read with a decimal comma.")
        if scan.quantities.any():
            self._decided["unit"][name] = (
                _POINTS if scan.optional_unit == "%" else unit or known or ""
            )
        if scan.optional_unit and not known:
            note = (
                f"Some numbers in {shown(name)} have the unit {unit}; all were taken to be in it."
            )
            (warn if self.earlier and not self.reading else self.notes.append)(note)
        elif unit in scan.units and unit:
            how = "as fractions: 5% is 0.05" if as_fractions else f"without their unit, {unit}"
            self.notes.append(f"The numbers in {shown(name)} were read {how}.")
        values = self._without_codes(values)
        exact = scan.is_whole() and bool((np.abs(values) < 2**53).all())
        return values.astype(np.int64) if exact else values

    def _without_codes(self, values: np.ndarray) -> np.ndarray:
        """Apply --missing by value, so that -999 also stands for -999.0."""
        if not self.missing:
            return values
        is_code = np.isin(values, pd.to_numeric(list(self.missing), errors="coerce"))
        return np.where(is_code, np.nan, values) if is_code.any() else values

    def _decimal(self, column: _Column, scan: NumberScan) -> str:
        if decided := self._decided["decimal"].get(column.name):
            return decided
        own = max(scan.votes, key=scan.votes.__getitem__, default=None)
        doubts = int(scan.doubtful.sum())
        if not doubts or (own and scan.votes[own] >= doubts):
            return own or "."
        if column.may_wait:
            raise _Undecided
        row = int(scan.doubtful.argmax())
        cell = scan.column.cells[row].strip()
        others = set(self._decided["decimal"].values())
        if own and (not others or own in others):
            return own
        if not own:
            if mark := self._habit("decimal", column.name):
                return mark
            # Whoever separates fields with commas writes decimals with points.
            if self.delimiter in (",", None) and "." in cell:
                return "."
        grouping = "," if "," in cell else "."
        raise column.error(
            row,
            f"the {grouping!r} in {shown(cell)} may mark decimals or thousands. Say which, with "
            f"--decimal '{grouping}' or --thousands '{grouping}'.",
        )

    def _habit(self, what: str, name: str) -> str | None:
        """What the other columns agree on or, if they say nothing, what training did."""
        others = set(self._decided[what].values())
        if others or self.earlier.get("delimiter") != self.delimiter:
            return others.pop() if len(others) == 1 else None
        earlier = self.earlier.get(what, {})
        choices = {earlier[name]} if name in earlier else set(earlier.values())
        if len(choices) != 1:
            return None
        [choice] = choices
        if choice != ".":
            flag = "--" + what.replace("_", "-")
            self.notes.append(f"{shown(name)} was read as in training, with {flag} {choice!r}.")
        return choice

    def _dates(self, column: _Column, text: TextColumn) -> Any:
        name, forced = column.name, column.kind is not None
        # A few quarters are a category. Years of them are dates, however many rows each has.
        many = len(pd.unique(text.cells[:5000])) > _MOST_PERIODS_AS_LEVELS
        scan = DateScan(text, periods=forced or many or text.is_varied())
        if not forced and not _is_meant(name, text, scan.dates):
            return self._note_mixture(name, text, scan.dates, "dates")
        order = (
            self.options.date_order
            or self._decided["date_order"].get(name)
            or max(scan.votes, key=scan.votes.__getitem__, default=None)
        )
        if order is None and scan.doubtful.any():
            if column.may_wait:
                raise _Undecided
            # Dates with dots are written day first wherever they are in use.
            order = self._habit("date_order", name) or ("day-first" if scan.dotted else None)
            if order is None:
                row = int(scan.doubtful.argmax())
                raise column.error(
                    row,
                    f"{shown(text.cells[row])} may have the day or the month first. Say which, "
                    "with --date-order day-first or --date-order month-first.",
                )
        values = scan.values[order or "day-first"]
        expected = "a date"
        if order and (scan.votes or scan.doubtful.any()):
            expected = f"a {order} date (--date-order)"
            self._decided["date_order"][name] = order
            self.notes.append(f"The dates in {shown(name)} were read {order}.")
        if forced and text.where(_SERIAL.fullmatch).any():
            expected += ", though it may be a spreadsheet's number for one, to format as a date"
        column.refuse_strays(text, np.isnat(values), expected)
        if not scan.zone:
            return values
        zone, dates = self._training_zone(name, scan.zone) or "UTC", pd.DatetimeIndex(values)
        if (scan.dates & ~scan.zoned).any():
            self.notes.append(f"Times with no zone in {shown(name)} were taken to be in {zone}.")
        local = dates.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        return local.where(~scan.zoned, dates.tz_localize("UTC").tz_convert(zone))

    def _note_mixture(self, name: str, text: TextColumn, fitting: np.ndarray, what: str) -> None:
        stray = ~fitting & ~text.blank
        if not is_id_name(name) and fitting.sum() >= max(1, stray.sum() / 4):
            self.notes.append(
                f"{shown(name)} mixes {what} with text such as "
                f"{listed(pd.unique(text.cells[stray]), 2)}, so it was read as categories."
            )

    def _note_missing_words(self, name: str, cells: np.ndarray) -> None:
        if words := [word for word in pd.unique(cells) if word.strip()]:
            count = counted(int(pd.Series(cells, dtype=object).isin(words).sum()), "cell")
            self.notes.append(f"In {shown(name)}, {listed(words)} was read as empty ({count}).")


def _unit(column: _Column, scan: NumberScan, known: str | None) -> str:
    """The unit of a column's numbers; `scan` is told if cells may leave it out.

    `known` is the unit of training, or of earlier chunks: "" if the numbers there had none.
    """
    may_be_code = not column.kind and is_id_name(column.name)
    if known and known != "%" and not is_currency(known):
        scan.optional_unit = "%" if known == _POINTS else known
    elif not known and scan.unit_on_some and not may_be_code and scan.is_one_quantity():
        scan.optional_unit = scan.unit_on_some
    elif known is not None and scan.unit not in ("", "%") and not is_currency(scan.unit):
        return known
    return scan.optional_unit or scan.unit


def _is_meant(
    name: str, text: TextColumn, fitting: np.ndarray, nearly: np.ndarray | None = None
) -> bool:
    """Whether the cells that fit a kind are the column's real content, and any others mistakes.

    `nearly` marks the cells that would fit but for a unit or a sign.
    """
    stray = ~fitting & ~text.blank
    if not fitting.any() or not stray.any():
        return bool(fitting.any())
    if is_id_name(name):
        return False
    share = fitting.sum() / (fitting.sum() + stray.sum())
    values, words = pd.unique(text.cells[fitting]), pd.unique(text.cells[stray])
    all_nearly = nearly is not None and bool(nearly[stray].all())
    if len(values) + len(words) > _FEW_LEVELS:
        return bool(share >= 0.9 or (len(words) <= 5 and len(values) > len(words)) or all_nearly)
    if all_nearly and str(values[0])[-1].isalpha():
        return False  # In the grades 1a, 2a and 1b the letters are no units.
    # 0, 1, 2 and 3+ are the steps of a scale, if its words are common.
    return bool(share >= 0.5 and (share > 0.95 or stray.sum() < 3))


def near_copy_notes(name: str, labels: pd.Series) -> list[str]:
    """A remark on labels that look like slips for one another, unless nearly all are different."""
    groups = near_copies(labels) if labels.nunique() <= max(20, min(len(labels) / 2, 1e4)) else []
    more = f" ({len(groups) - 3:,} more such groups)" * (len(groups) > 3)
    alike = "; ".join(listed(group) for group in groups[:3])
    return [
        f"{shown(name)} has labels that look alike but count as different: {alike}{more}. If they "
        "mean the same, spell them the same."
    ][: len(groups)]


def as_text(series: pd.Series) -> np.ndarray:
    """An object array of strings, empty for a missing cell."""
    cells = series.astype(object).to_numpy()
    text = [c.decode(errors="replace") if isinstance(c, bytes) else str(c) for c in cells]
    return np.where(series.isna().to_numpy(), "", np.array(text, dtype=object))


def _already_typed(column: _Column, series: pd.Series) -> Any:
    """The values of a series whose type suits its kind; None if it has to be read as text."""
    name, kind = column.name, column.kind
    if series.dtype.kind == "c":
        raise PosterityError(f"Column {shown(name)} is complex. Split it into two real columns.")
    content = types.infer_dtype(series)
    if series.dtype == object:
        series = series.infer_objects()
    if kind in (None, "number") and content == "decimal":
        series = pd.Series(series.to_numpy(dtype=object, na_value=np.nan), dtype=float)
    declared = kind_of(series)
    if (declared, kind) == ("boolean", "number"):
        return series.to_numpy(dtype=float, na_value=np.nan)
    if declared is None or kind not in (None, declared):
        return None
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.dt.start_time.array
    if declared == "date":
        return pd.DatetimeIndex(series).as_unit("us")
    if declared != "number":
        is_arrow = declared == "category" and series.dtype != "category"
        return pd.Categorical(series.astype(object)) if is_arrow else series.array
    if kind is None and content == "integer" and (series.abs() > 2**53).any():
        return None  # Perhaps codes, which floats would round.
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    plain = isinstance(series.dtype, np.dtype) or not series.hasnans
    values = series.to_numpy() if plain else series.to_numpy(dtype=float, na_value=np.nan)
    column.refuse_infinities(values)
    return values


def _booleans(column: _Column, text: TextColumn) -> Any:
    truth = _LOOSE_TRUTH if column.kind else _TRUTH
    codes, words = pd.factorize(text.cells)
    values = pd.array([truth.get(word.strip().casefold()) for word in words], "boolean")[codes]
    if not column.kind and (values.isna() & ~text.blank).any():
        return None
    column.refuse_strays(text, values.isna(), "true or false")
    return values if values.isna().any() else values.to_numpy(dtype=bool)
