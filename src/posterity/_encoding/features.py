"""How one column becomes features. Each coder holds summaries of its column, never the rows.

A coder works in two steps. `values` gives a number for each cell of a typed column, and `encode`
makes features of those numbers. `plain_value` is a short cut through the first step, for one cell
whose meaning is beyond doubt; it gives None for any other.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from posterity._codec import saved_as
from posterity._errors import warn
from posterity._io.tables.names import counted, listed, shown
from posterity._io.tables.text import level_of, levels_of

_POOL_ABOVE_LEVELS = 20
_MIN_LEVEL_ROWS = 3
_MAX_OWN_LEVELS = 100
_EMPTY = -1  # stands for an empty cell among the numbers of levels
_HASHES = 2**24 - 2  # Each is a whole number in float32.
# The sd of a heavy-tailed column is over twice what its middle 80% suggests.
_HEAVY_RATIO = 2.0
_HEAVY_MIN_ROWS = 30
_LARGEST = float(np.finfo(float).max)
EPOCH = np.datetime64("1970-01-01", "us")
_DAY = np.timedelta64(1, "D")
PERIOD_DAYS = {"season": 365.2425, "weekday": 7.0, "hour": 1.0}


class _Numbers:
    def names(self, column: str) -> list[str]:
        raise NotImplementedError

    def values(self, column: str, series: pd.Series) -> np.ndarray:
        return floats_of(series)

    def level_counts(self) -> list[int]:
        """For each feature, the levels that it numbers; 0 if it is a quantity."""
        return [0] * len(self.names(""))


@saved_as("coder.number")
@dataclass(frozen=True)
class NumberCoder(_Numbers):
    """(g(x) − mean) / sd, where g(x) = asinh((x − median) / squash), or x − median if squash = 0.

    An empty cell takes the median. An sd of 0 marks a column whose only signal is its gaps.
    """

    kind: ClassVar[str] = "number"
    low: float
    high: float
    median: float
    squash: float
    mean: float
    sd: float
    missing: int

    @classmethod
    def fit(cls, series: pd.Series, *, even: bool = False) -> "NumberCoder":
        """`even` keeps equal steps equal, as time needs."""
        return cls(**_summarise(floats_of(series), may_squash=not even))

    def names(self, column: str) -> list[str]:
        return [column] * (self.sd > 0) + [f"{column} (missing)"] * (self.missing > 0)

    def plain_value(self, cell: object) -> float | None:
        return cell if isinstance(cell, (float, int)) and not abs(cell) > _LARGEST else None

    def encode(self, column: str, values: np.ndarray) -> Iterator[np.ndarray]:
        gaps = np.isnan(values)
        if self.sd > 0:
            yield self._standardised(values, gaps)
        yield from _indicator(column, gaps, self.missing)

    def _standardised(self, values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        centred = values - self.median
        centred[gaps] = 0.0
        if self.squash:
            centred = np.arcsinh(centred / self.squash)
        return (centred - self.mean) / self.sd

    @property
    def unsquashing(self) -> tuple[float, float] | None:
        """(a, b) such that sinh(a × its feature + b) is linear in the raw value, if it squashes."""
        return (self.sd, self.mean) if self.squash else None

    def grid(self, n: int) -> np.ndarray:
        if not self.squash:
            return np.linspace(self.low, self.high, n)
        ends = np.arcsinh((np.array([self.low, self.high]) - self.median) / self.squash)
        values = self.median + self.squash * np.sinh(np.linspace(ends[0], ends[1], n))
        return np.clip(values, self.low, self.high)

    def notes(self, column: str) -> Iterator[str]:
        if self.squash:
            yield f"{shown(column)} is heavy-tailed, so its extremes were drawn in (asinh)."
        yield from _missing_note(column, self.missing, "the median")


@saved_as("coder.date")
@dataclass(frozen=True)
class DateCoder(NumberCoder):
    """A standardised trend in days, and a sine and cosine for each cycle that the dates cover."""

    kind: ClassVar[str] = "date"
    cycles: list[str]

    @classmethod
    def fit(cls, series: pd.Series, *, even: bool = True) -> "DateCoder":
        days = days_of(series)
        present = days[~np.isnan(days)]
        span, dates = np.ptp(present), np.unique(np.floor(present))
        months = len(
            np.unique(dates.astype("datetime64[D]").astype("datetime64[M]").view("i8") % 12)
        )
        # Over a single turn, a cycle cannot be told from the trend.
        supported = {
            "season": span >= 1.5 * 365 and months > 1,
            "weekday": len(dates) >= 10 and span >= 14 and np.diff(dates).min() < 7,
            "hour": span >= 2 and np.ptp(present % 1) > 1.5 / 24,
        }
        cycles = [cycle for cycle, holds in supported.items() if holds]
        return cls(**_summarise(days, may_squash=False), cycles=cycles)

    def names(self, column: str) -> list[str]:
        parts = ["trend"] * (self.sd > 0)
        parts += [f"{cycle} {wave}" for cycle in self.cycles for wave in ("sin", "cos")]
        return [f"{column} ({part})" for part in parts + ["missing"] * (self.missing > 0)]

    def values(self, column: str, series: pd.Series) -> np.ndarray:
        return days_of(series)

    def plain_value(self, cell: object) -> float | None:
        if isinstance(cell, pd.Timestamp) and cell.tz is None:
            return float((cell.to_datetime64().astype("datetime64[us]") - EPOCH) / _DAY)
        return None

    def encode(self, column: str, days: np.ndarray) -> Iterator[np.ndarray]:
        gaps = np.isnan(days)
        if self.sd > 0:
            yield self._standardised(days, gaps)
        for cycle in self.cycles:
            angle = 2 * np.pi * (days / PERIOD_DAYS[cycle] % 1)
            yield np.where(gaps, 0.0, np.sin(angle))
            yield np.where(gaps, 0.0, np.cos(angle))
        yield from _indicator(column, gaps, self.missing)

    def grid(self, n: int) -> np.ndarray:
        seconds = np.round(np.linspace(self.low, self.high, n) * 86_400)
        return EPOCH + seconds.astype("timedelta64[s]")

    def notes(self, column: str) -> Iterator[str]:
        yield f"{shown(column)} is a date, used for its {', '.join(['trend', *self.cycles])}."
        yield from _missing_note(column, self.missing, "the median date")


@saved_as("coder.boolean")
@dataclass(frozen=True)
class BooleanCoder(_Numbers):
    """0 or 1. An empty cell takes the share of true cells."""

    kind: ClassVar[str] = "boolean"
    share: float
    missing: int

    @classmethod
    def fit(cls, series: pd.Series) -> "BooleanCoder":
        values = floats_of(series)
        return cls(float(np.nanmean(values)), int(np.isnan(values).sum()))

    def names(self, column: str) -> list[str]:
        return [column] * (0 < self.share < 1) + [f"{column} (missing)"] * (self.missing > 0)

    def plain_value(self, cell: object) -> float | None:
        return cell if isinstance(cell, bool) else None

    def encode(self, column: str, values: np.ndarray) -> Iterator[np.ndarray]:
        gaps = np.isnan(values)
        if 0 < self.share < 1:
            yield np.where(gaps, self.share, values)
        yield from _indicator(column, gaps, self.missing)

    def grid(self, n: int) -> np.ndarray:
        return np.array([False, True])

    def notes(self, column: str) -> Iterator[str]:
        yield from _missing_note(column, self.missing, "the share of true cells")


@saved_as("coder.category", without=["rare"])
@dataclass(frozen=True)
class CategoryCoder(_Numbers):
    """One 0/1 feature for each level, commonest first, then for rare levels and empty cells.

    `pooled` has a CRC-32 of each rare level: enough to tell rare from unseen without its text.
    """

    kind: ClassVar[str] = "category"
    most_named: ClassVar[int | None] = _MAX_OWN_LEVELS
    levels: list[str]
    pooled: np.ndarray
    missing: int
    order: list[str] | None = None
    """The levels' own order, if the column has one."""
    rare: Sequence[str] = field(default=(), kw_only=True)
    """The text of the pooled levels, for an export. It is never saved."""

    @classmethod
    def fit(cls, series: pd.Series, order: list[str] | None = None) -> Self:
        codes, levels = levels_of(series)
        counts = np.bincount(codes[codes >= 0], minlength=len(levels))
        ranked = [level for _, level in sorted(zip(-counts, levels, strict=True))]
        named = ranked
        if len(levels) > _POOL_ABOVE_LEVELS:
            named = ranked[: int((counts >= _MIN_LEVEL_ROWS).sum())][: cls.most_named]
        rare = np.unique(np.array([level_hash(level) for level in ranked[len(named) :]], np.uint32))
        order = order and [level for level in order if level in named]
        return cls(named, rare, int((codes < 0).sum()), order, rare=ranked[len(named) :])

    def names(self, column: str) -> list[str]:
        extra = ["other"] * (len(self.pooled) > 0) + ["missing"] * (self.missing > 0)
        names = [f"{column}={level}" for level in self.levels] + [f"{column} ({e})" for e in extra]
        return names if len(names) > 1 else []

    def values(self, column: str, series: pd.Series) -> np.ndarray:
        """Each row's level number. An unseen level gets a hash of its text, below `_EMPTY`."""
        codes, levels = levels_of(series)
        numbers = np.array([self._number(level) for level in levels], int)
        if self._fate_of_unseen and len(unseen := np.flatnonzero(numbers < 0)):
            count = counted(int(np.isin(codes, unseen).sum()), "row")
            warn(
                f"Column {shown(column)} has values not seen in training ({count}): "
                f"{listed([levels[i] for i in unseen])}. {self._fate_of_unseen}"
            )
        return np.append(numbers, _EMPTY)[codes]

    def plain_value(self, cell: object) -> float | None:
        is_level = isinstance(cell, (str, int)) or (isinstance(cell, float) and cell.is_integer())
        return self.known_number(level_of(cell)) if is_level else None

    def known_number(self, level: str) -> int | None:
        """The number of a training level, spelt exactly: the named ones first, then the rare."""
        return self._numbers.get(level, self._numbers.get(level_hash(level)))

    def _number(self, level: str) -> int:
        if (number := self.known_number(level)) is not None:
            return number
        return self._in_any_case.get(level.casefold(), _EMPTY - 1 - level_hash(level) % _HASHES)

    @cached_property
    def _numbers(self) -> dict[str | int, int]:
        return {key: number for number, key in enumerate([*self.levels, *self.pooled.tolist()])}

    @cached_property
    def _in_any_case(self) -> dict[str, int]:
        """Of levels that differ only in case, the commonest wins."""
        return {level.casefold(): i for i, level in reversed(list(enumerate(self.levels)))}

    @property
    def _fate_of_unseen(self) -> str:
        treated = "like its rare levels" if len(self.pooled) else "as none of its levels"
        return f"They are treated {treated}, and those predictions are less sure than they look."

    def encode(self, column: str, numbers: np.ndarray) -> Iterator[np.ndarray]:
        empty = numbers == _EMPTY
        other = len(self.levels)
        slots = np.where(empty, -1, np.where(numbers < 0, other, np.minimum(numbers, other)))
        for slot in range(other + (len(self.pooled) > 0)):
            yield slots == slot
        yield from _indicator(column, empty, self.missing)

    def unseen(self, features: np.ndarray) -> np.ndarray:
        """Marks the rows, given this column's features, whose level has no feature."""
        return np.count_nonzero(features, axis=1) == 0

    def grid(self, n: int) -> np.ndarray:
        """The commonest levels, in their own order if they have one."""
        chosen = self.levels[:n]
        return np.array([level for level in self.order or chosen if level in chosen], dtype=object)

    def notes(self, column: str) -> Iterator[str]:
        yield f"{shown(column)} is a category with {self._described()}."
        if self.missing:
            yield f"{shown(column)} has {counted(self.missing, 'empty cell')}, used as a level."

    def _described(self) -> str:
        rare = f", and {counted(len(self.pooled), 'rare level')} pooled as one"
        return counted(len(self.levels), "level") + rare * bool(len(self.pooled))


@saved_as("coder.levels", without=["rare"])
@dataclass(frozen=True)
class LevelCoder(CategoryCoder):
    """One feature, the level's number, for a network that looks levels up. No level is pooled."""

    most_named: ClassVar[int | None] = None
    expects_new: bool = False
    """Whether unseen levels are routine, as new groups are, and so need no warning."""

    @property
    def _count(self) -> int:
        return len(self.levels) + len(self.pooled) + (self.missing > 0)

    def names(self, column: str) -> list[str]:
        return [column] * (self._count > 1)

    def level_counts(self) -> list[int]:
        return [self._count] * (self._count > 1)

    @property
    def _fate_of_unseen(self) -> str:
        drawn = "Each gets an effect drawn from the spread of the known levels."
        return "" if self.expects_new else drawn

    def encode(self, column: str, numbers: np.ndarray) -> Iterator[np.ndarray]:
        for marked in _indicator(column, numbers == _EMPTY, self.missing):
            numbers = np.where(marked, self._count - 1, numbers)
        yield numbers

    def unseen(self, features: np.ndarray) -> np.ndarray:
        return (features[:, 0] < 0) & (not self.expects_new)

    def _described(self) -> str:
        return counted(len(self.levels) + len(self.pooled), "level")


Coder = NumberCoder | BooleanCoder | CategoryCoder
CODERS: dict[str, type[Coder]] = {
    "number": NumberCoder,
    "date": DateCoder,
    "boolean": BooleanCoder,
}
"""For each kind of column but the categories."""


def level_hash(level: str) -> int:
    return zlib.crc32(level.encode(errors="replace"))


def floats_of(series: pd.Series) -> np.ndarray:
    return series.to_numpy(dtype=np.float64, na_value=np.nan)


def days_of(series: pd.Series) -> np.ndarray:
    return (series.to_numpy() - EPOCH) / _DAY


def _summarise(values: np.ndarray, *, may_squash: bool) -> dict:
    present = values[~np.isnan(values)]
    low, q10, median, q90, high = map(float, np.quantile(present, [0, 0.1, 0.5, 0.9, 1]))
    squash = mean = sd = 0.0
    # 0.1 + 0.2 and 0.3 are one value; 1 and 1 + 1e-12 are two.
    if high - low > 4 * np.finfo(float).eps * max(abs(low), abs(high)):
        centred = present - median
        mean, sd = _moments(centred)
        if may_squash and len(present) >= _HEAVY_MIN_ROWS:
            # Cells at the median are left out, so that a mostly zero column has a scale.
            typical = 1.4826 * float(np.median(np.abs(centred[centred != 0])))
            if sd > _HEAVY_RATIO * max((q90 - q10) / 2.563, typical):
                squash = typical
                mean, sd = _moments(np.arcsinh(centred / squash))
    return {
        **{"low": low, "high": high, "median": median, "squash": squash, "mean": mean, "sd": sd},
        "missing": len(values) - len(present),
    }


def _moments(values: np.ndarray) -> tuple[float, float]:
    size = np.abs(values).max()  # Squares of 1e200 or 1e-200 would leave float64.
    scaled = values / size
    return float(scaled.mean() * size), float(scaled.std() * size)


def _indicator(column: str, gaps: np.ndarray, missing_in_training: int) -> Iterator[np.ndarray]:
    if missing_in_training:
        yield gaps
    elif np.count_nonzero(gaps):
        warn(
            f"Column {shown(column)} has {counted(int(gaps.sum()), 'empty cell')} but had none in "
            "training. A neutral value stands in, and those predictions are less sure than they "
            "look."
        )


def _missing_note(column: str, missing: int, filler: str) -> Iterator[str]:
    if missing:
        cells = counted(missing, "empty cell")
        yield f"{shown(column)} has {cells}, marked and filled with {filler}."
