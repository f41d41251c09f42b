"""Giving each column a kind (number, category, boolean or date) and values of that kind."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from posterity._errors import PosterityError, warn
from posterity._io.tables.dates import DURATION, DateScan, on_clock, seconds, zone_of
from posterity._io.tables.names import counted, is_id_name, listed, shown
from posterity._io.tables.numbers import NumberScan, is_currency
from posterity._io.tables.options import ReadOptions
from posterity._io.tables.text import (
    MISSING_IN_TEXT,
    SHEET_ERROR,
    TextColumn,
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
_SERIAL = re.compile(r"\s*9{5}([.,]9+)?\s*")  # the shape of a count of days since 1900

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


class CellTyper:
    """Types the columns of one table, and keeps its decisions from one chunk to the next.

    `conventions` are those of the training table. They settle only what this table leaves open,
    and only if it has the same delimiter. `delimiter` is None for a table that is no text file.
    Times are put on the training table's clock, unless this is the `reading` of a file: its frame
    is typed again when it is encoded, so it keeps its zones.
    """

    def __init__(
        self,
        options: ReadOptions | None = None,
        *,
        delimiter: str | None = None,
        conventions: Mapping[str, Any] | None = None,
        reading: bool = False,
    ) -> None:
        self.options = options or ReadOptions()
        self.delimiter = delimiter
        self.earlier = conventions or {}
        self.reading = reading
        # Models in format 1 took all times in UTC, and a spreadsheet's errors as levels.
        self._format_1 = bool(self.earlier) and "zone" not in self.earlier
        self.notes: list[str] = []
        self._decided: dict[str, dict[str, str]] = {
            what: {} for what in ("decimal", "date_order", "unit", "zone")
        }

    @property
    def conventions(self) -> dict[str, Any]:
        """The delimiter, and by column the decimal mark, date order, unit and time zone."""
        return {"delimiter": self.delimiter, **{k: dict(v) for k, v in self._decided.items()}}

    def convert(
        self, columns: Mapping[str, str | pd.Series], kinds: Mapping[str, str], locate: Locate
    ) -> dict[str, pd.Series]:
        """Type packed text or series. A column that is not in `kinds` gets the kind it shows."""
        typed = {}
        for last_chance in (False, True):
            for name, cells in columns.items():
                if name not in typed:
                    try:
                        values = self._convert(name, cells, kinds.get(name), locate, last_chance)
                    except _Undecided:
                        continue
                    typed[name] = pd.Series(values, name=name, copy=False)
        for name, series in typed.items():
            if kind_of(series) == "date":
                typed[name] = self._on_one_clock(name, series)
            elif kind_of(series) == "category" and not (
                self.earlier or (self.reading and name in kinds)
            ):
                self.notes.extend(near_copy_notes(name, series))
        return {name: typed[name] for name in columns}

    def _on_one_clock(self, name: str, dates: pd.Series) -> pd.Series:
        own = self._decided["zone"][name] = zone_of(dates)
        if self.reading:
            return dates
        trained = self._training_zone(name, own)
        if bool(own) != bool(trained) and dates.notna().any() and not self._format_1:
            warn(
                f"The times in {shown(name)} have {'a' if own else 'no'} time zone, unlike those "
                f"in training, and were {'changed to' if own else 'taken to be in'} "
                f"{trained or 'UTC'}. Write them as in training to be sure."
            )
        return pd.Series(on_clock(dates, trained or "UTC"), name=name, copy=False)

    def _training_zone(self, name: str, own: str) -> str:
        return self.earlier.get("zone", {}).get(name, "") if self.earlier else own

    def _convert(
        self, name: str, cells: str | pd.Series, kind: str | None, locate: Locate, last: bool
    ) -> Any:
        if isinstance(cells, pd.Series):
            values = _already_typed(name, cells, kind, locate)
            if values is not None:
                return self._without_codes(values) if kind_of(cells) == "number" else values
            cells = pack(as_text(cells).tolist())
        column = TextColumn(cells, self.options.missing)
        if kind is None and column.blank.all():
            words = _categories(column, errors=self._format_1)
            return words if len(words.categories) else np.full(len(words), np.nan)
        for candidate, read in (
            ("number", self._durations),
            ("number", self._numbers),
            ("date", self._dates),
            ("boolean", self._booleans),
        ):
            if kind in (None, candidate):
                values = read(name, column, kind is not None, locate, last)
                if values is not None:
                    self._note_missing_words(name, column, column.blank)
                    return values
        values = _categories(column, errors=self._format_1)
        self._note_missing_words(name, column, values.isna())
        return values

    def _durations(
        self, name: str, column: TextColumn, forced: bool, locate: Locate, last: bool
    ) -> np.ndarray | None:
        spans = column.where(DURATION.fullmatch)
        # Beside 1:02:10, 59:30 may be minutes. A few times of day serve better as levels.
        if len({s.count(":") for s in column.shapes} - {0}) != 1 or (~spans & ~column.blank).any():
            return None
        beyond_a_day = re.search(r"day|(?<![\d:])(2[5-9]|[3-9]\d|\d{3}):", column.original)
        if not (spans.any() and (forced or beyond_a_day or column.is_varied())):
            return None
        values = np.full(len(spans), np.nan)
        values[spans] = seconds(column.cells[spans])
        _refuse_strays(name, column, np.isnan(values), "a duration", locate, forced)
        self.notes.append(f"{shown(name)} was read as hours:minutes, and counted in seconds.")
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

    def _numbers(
        self, name: str, column: TextColumn, forced: bool, locate: Locate, last: bool
    ) -> np.ndarray | None:
        known = self._decided["unit"].get(name, self.earlier.get("unit", {}).get(name))
        scan = self._scan(column, known, forced)
        unit = scan.unit
        if not forced:
            if not self._is_meant(name, column, scan.rows_in(unit), "numbers", scan.quantities):
                return None
            if (scan.quantities | column.blank).all() and (why := scan.why_codes(is_id_name(name))):
                self.notes.append(f"{shown(name)} has {why}, so it was read as codes.")
                return None
        if known is not None and unit not in ("", "%") and not is_currency(unit):
            unit = known
        if scan.powers:
            self.notes.append(f"The numbers in {shown(name)} were multiplied out: 5K is 5,000.")
        if known == "%" and not unit:
            self.notes.append(f"{shown(name)} has lost its % signs: 0.05 is taken to mean 5%.")
        decimal = self.options.decimal_mark or self._decimal(name, scan, locate, last)
        values = scan.values(decimal, unit)
        expected = f"a number{' in ' + unit if unit else ''}"
        if scan.votes:
            expected += f" with {decimal!r} as its decimal mark (--decimal)"
        _refuse_strays(name, column, np.isnan(values), expected, locate, forced)
        _refuse_infinities(name, values, locate)
        if scan.votes or scan.doubtful.any():
            self._decided["decimal"][name] = decimal
            if decimal == ",":
                self.notes.append("Numbers were read with a decimal comma.")
        if scan.quantities.any():
            self._decided["unit"][name] = unit
        if unit:
            how = "as fractions: 5% is 0.05" if unit == "%" else f"without their unit, {unit}"
            self.notes.append(f"The numbers in {shown(name)} were read {how}.")
        values = self._without_codes(values)
        exact = scan.is_whole() and bool((np.abs(values) < 2**53).all())
        return values.astype(np.int64) if exact else values

    def _without_codes(self, values: np.ndarray) -> np.ndarray:
        """Apply --missing by value, so that -999 also stands for -999.0."""
        if not self.options.missing or isinstance(values, pd.Categorical):
            return values
        is_code = np.isin(values, pd.to_numeric(list(self.options.missing), errors="coerce"))
        return np.where(is_code, np.nan, values) if is_code.any() else values

    def _decimal(self, name: str, scan: NumberScan, locate: Locate, last: bool) -> str:
        if name in self._decided["decimal"]:
            return self._decided["decimal"][name]
        own = max(scan.votes, key=scan.votes.__getitem__, default=None)
        doubts = int(scan.doubtful.sum())
        if not doubts or (own and scan.votes[own] >= doubts):
            return own or "."
        if not last:
            raise _Undecided
        row = int(scan.doubtful.argmax())
        cell = scan.column.cells[row].strip()
        others = set(self._decided["decimal"].values())
        if own and (not others or own in others):
            return own
        if not own:
            if mark := self._habit("decimal", name):
                return mark
            # Whoever separates fields with commas writes decimals with points.
            if self.delimiter in (",", None) and "." in cell:
                return "."
        grouping = "," if "," in cell else "."
        raise PosterityError(
            f"Column {shown(name)}, {locate(row)}: the {grouping!r} in {shown(cell)} may mark "
            f"decimals or thousands. Say which, with --decimal '{grouping}' or "
            f"--thousands '{grouping}'."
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

    def _dates(
        self, name: str, column: TextColumn, forced: bool, locate: Locate, last: bool
    ) -> Any:
        scan = DateScan(column, periods=forced or column.is_varied())
        if not forced and not self._is_meant(name, column, scan.dates, "dates"):
            return None
        order = (
            self.options.date_order
            or self._decided["date_order"].get(name)
            or max(scan.votes, key=scan.votes.__getitem__, default=None)
        )
        if order is None and scan.doubtful.any():
            if not last:
                raise _Undecided
            # Dates with dots are written day first wherever they are in use.
            order = self._habit("date_order", name) or ("day-first" if scan.dotted else None)
            if order is None:
                row = int(scan.doubtful.argmax())
                raise PosterityError(
                    f"Column {shown(name)}, {locate(row)}: {shown(column.cells[row])} may have the "
                    "day or the month first. Say which, with --date-order day-first or "
                    "--date-order month-first."
                )
        values = scan.values[order or "day-first"]
        expected = "a date"
        if order and (scan.votes or scan.doubtful.any()):
            expected = f"a {order} date (--date-order)"
            self._decided["date_order"][name] = order
            self.notes.append(f"The dates in {shown(name)} were read {order}.")
        if forced and column.where(_SERIAL.fullmatch).any():
            expected += ", though it may be a spreadsheet's number for one, to format as a date"
        _refuse_strays(name, column, np.isnat(values), expected, locate, forced)
        if not scan.zone:
            return values
        zone, dates = self._training_zone(name, scan.zone) or "UTC", pd.DatetimeIndex(values)
        if (scan.dates & ~scan.zoned).any():
            self.notes.append(f"Times with no zone in {shown(name)} were taken to be in {zone}.")
        local = dates.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        return local.where(~scan.zoned, dates.tz_localize("UTC").tz_convert(zone))

    def _booleans(
        self, name: str, column: TextColumn, forced: bool, locate: Locate, last: bool
    ) -> Any:
        truth = _LOOSE_TRUTH if forced else _TRUTH
        codes, words = pd.factorize(column.cells)
        meanings = pd.array([truth.get(w.strip().casefold()) for w in words], dtype="boolean")
        values = meanings[codes]
        if not forced and (values.isna() & ~column.blank).any():
            return None
        _refuse_strays(name, column, values.isna(), "true or false", locate, forced)
        return values if values.isna().any() else values.to_numpy(dtype=bool)

    def _is_meant(
        self,
        name: str,
        column: TextColumn,
        fitting: np.ndarray,
        what: str,
        nearly: np.ndarray | None = None,
    ) -> bool:
        """Whether the cells that fit are the column's real content, and any others mistakes."""
        stray = ~fitting & ~column.blank
        if not fitting.any() or not stray.any():
            return bool(fitting.any())
        if is_id_name(name):
            return False
        share = fitting.sum() / (fitting.sum() + stray.sum())
        values, words = pd.unique(column.cells[fitting]), pd.unique(column.cells[stray])
        if len(values) + len(words) <= _FEW_LEVELS:
            # 0, 1, 2, "3+" is a scale, if its words are common.
            meant = share >= 0.5 and (share > 0.95 or stray.sum() < 3)
            # So are the grades 1a, 2a, 1b, in which the letters are no units.
            if nearly is not None and nearly[stray].all() and str(values[0])[-1].isalpha():
                meant = False
        else:
            meant = (
                share >= 0.9
                or (len(words) <= 5 and len(values) > len(words))
                or (nearly is not None and bool(nearly[stray].all()))
            )
        if not meant and share >= 0.2:
            self.notes.append(
                f"{shown(name)} mixes {what} with text such as {listed(words, 2)}, so it was "
                "read as categories."
            )
        return bool(meant)

    def _note_missing_words(self, name: str, column: TextColumn, missing: np.ndarray) -> None:
        cells = column.cells[missing]
        if words := [word for word in pd.unique(cells) if word.strip()]:
            count = counted(int(pd.Series(cells, dtype=object).isin(words).sum()), "cell")
            self.notes.append(f"In {shown(name)}, {listed(words)} was read as empty ({count}).")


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


def _already_typed(name: str, series: pd.Series, kind: str | None, locate: Locate) -> Any:
    """The values of a series whose type suits its kind; None if it has to be read as text."""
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
    _refuse_infinities(name, values, locate)
    return values


def _categories(column: TextColumn, *, errors: bool) -> pd.Categorical:
    codes, words = pd.factorize(unpack(column.original))
    tidied = [
        None if word in MISSING_IN_TEXT or (not errors and SHEET_ERROR.fullmatch(word)) else word
        for word in map(tidy, words)
    ]
    merged, levels = pd.factorize(np.array(tidied, dtype=object), sort=len(words) < 10_000)
    return pd.Categorical.from_codes(merged[codes], categories=pd.Index(levels, dtype=object))


def _refuse_strays(
    name: str, column: TextColumn, unread: np.ndarray, expected: str, locate: Locate, forced: bool
) -> None:
    rows = np.flatnonzero(unread & ~column.blank)
    if len(rows):
        others = f" ({counted(len(rows), 'such cell')})" if len(rows) > 1 else ""
        categorical = "" if forced else ", or declare the column categorical (--categorical)"
        raise PosterityError(
            f"Column {shown(name)}, {locate(rows[0])}: {shown(column.cells[rows[0]])} is not "
            f"{expected}{others}. Correct it, or name it as a missing value (--missing)"
            f"{categorical}."
        )


def _refuse_infinities(name: str, values: np.ndarray, locate: Locate) -> None:
    rows = np.flatnonzero(np.isinf(values))
    if len(rows):
        raise PosterityError(
            f"Column {shown(name)}, {locate(rows[0])}: the value is infinite. Put a finite number "
            "there, or leave the cell empty."
        )
