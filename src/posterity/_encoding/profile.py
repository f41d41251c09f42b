"""How the values of each training column are distributed. No row can be rebuilt from it.

It is the default background of `explain`, and what `drift` compares new rows with.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd

from posterity._codec import saved_as
from posterity._encoding.features import EPOCH, days_of, floats_of, level_hash
from posterity._io.tables.cells import kind_of
from posterity._io.tables.text import levels_of

_BINS = 100
# A bin of one row would give that row's value away.
_LEAST_ROWS_A_BIN = 3


@saved_as("profile.Bins")
@dataclass(frozen=True, eq=False)
class Bins:
    """A column of numbers, dates (in days) or booleans, cut into bins of about equal size."""

    kind: str
    edges: np.ndarray
    """The lowest value, the cuts between the bins, and the highest value."""
    values: np.ndarray
    """What stands for each bin. For numbers it is their mean, so a long tail keeps its weight."""
    counts: np.ndarray
    empty: int
    mean: float
    sd: float
    independence: float
    """See `independence`."""

    @classmethod
    def of(cls, column: pd.Series, groups: Collection[np.ndarray] = ()) -> "Bins":
        kind, cells = str(kind_of(column)), as_numbers(column)
        ordered = np.sort(cells[~np.isnan(cells)])
        starts = _bin_starts(ordered)
        counts = np.diff(starts, append=len(ordered))
        cuts = ordered[starts[1:] - 1] / 2 + ordered[starts[1:]] / 2
        if kind == "date":
            # A mean of dates may fall on a weekday or an hour that the table never has.
            values = ordered[starts + np.random.default_rng(0).integers(counts)]
        else:
            values = np.add.reduceat(ordered, starts) / counts
            values = values if np.any(ordered % 1) else values.round()
        return cls(
            kind,
            np.concatenate([ordered[:1], cuts, ordered[-1:]]),
            values,
            counts,
            len(cells) - len(ordered),
            float(ordered.mean()),
            float(_sd(ordered)),
            independence(cells, groups),
        )

    def at(self, shares: np.ndarray) -> pd.Series:
        """The cells at these points of the cumulative distribution, which ends with empty ones."""
        values = np.append(self.values, np.nan)[_slots(self.counts, self.empty, shares)]
        if self.kind == "date":
            return pd.Series(EPOCH + np.round(values * 86_400).astype("timedelta64[s]"))
        return pd.Series(values, dtype="boolean" if self.kind == "boolean" else float)


@saved_as("profile.Shares")
@dataclass(frozen=True, eq=False)
class Shares:
    """A column of categories."""

    names: list[str]
    """Of the first levels. The rest are rare, and a model file does not spell those out."""
    hashes: np.ndarray
    counts: np.ndarray
    empty: int
    independence: float
    """See `independence`."""

    @classmethod
    def of(
        cls, column: pd.Series, named: Collection[str], groups: Collection[np.ndarray] = ()
    ) -> "Shares":
        codes, levels = levels_of(column)
        counts, named = np.bincount(codes[codes >= 0], minlength=len(levels)), set(named)
        hashes = level_hashes(levels)
        order = np.lexsort([hashes, -counts, np.array([level not in named for level in levels])])
        return cls(
            [levels[i] for i in order if levels[i] in named],
            hashes[order],
            counts[order],
            int((codes < 0).sum()),
            independence(np.append(hashes, np.nan)[codes], groups),
        )

    def at(self, shares: np.ndarray) -> pd.Series:
        """As in `Bins`. Each rare level gets a made-up name, so it is predicted as a new one."""
        rare = [f"(rare level {code})" for code in self.hashes[len(self.names) :]]
        levels = np.array([*self.names, *rare, None], object)
        return pd.Series(levels[_slots(self.counts, self.empty, shares)], dtype="category")


@saved_as("profile.Predictions")
@dataclass(frozen=True, eq=False)
class Predictions:
    """What the fit predicts at the training rows, with a figure for each target or class."""

    mean: np.ndarray
    sd: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray) -> "Predictions":
        return cls(means.mean(axis=0), _sd(means), means.min(axis=0), means.max(axis=0))


@saved_as("profile.Profile")
@dataclass(frozen=True, eq=False)
class Profile:
    columns: Mapping[str, Bins | Shares]
    predictions: Predictions

    @classmethod
    def mixed(cls, profiles: Sequence["Profile | None"], weights: np.ndarray) -> "Profile | None":
        """Of a stack. Where its members share a column, the first of them describes it."""
        known = [profile for profile in profiles if profile is not None]
        if len(known) < len(profiles):
            return None
        columns = {name: own for one in known[::-1] for name, own in one.columns.items()}
        each = np.array([astuple(profile.predictions) for profile in known])
        return cls(columns, Predictions(*np.tensordot(weights, each, 1)))


def as_numbers(column: pd.Series) -> np.ndarray:
    """A typed column that is no category, with NaN for an empty cell."""
    return days_of(column) if kind_of(column) == "date" else floats_of(column)


def level_hashes(levels: Collection[str]) -> np.ndarray:
    return np.array([level_hash(level) for level in levels], np.uint32)


def independence(cells: np.ndarray, groups: Collection[np.ndarray]) -> float:
    """How many independent rows one row is worth, at most 1. `groups` number each row's group.

    A column that is constant within a school tells of as many cases as there are schools, not
    pupils. This is one over the design effect of the column's mean rank (Kish, "Survey Sampling").
    """
    if not groups:
        return 1.0
    ranks = pd.Series(cells).rank(na_option="bottom").to_numpy()
    ranks = ranks - ranks.mean()
    if not ranks.any():
        # A constant cannot show whether it varies by row or by group, so the worse is assumed.
        return min(len(np.unique(group)) for group in groups) / len(cells)
    by_group = max(np.sum(np.bincount(group, ranks) ** 2) for group in groups)
    return float(ranks @ ranks / max(by_group, ranks @ ranks))


def _sd(values: np.ndarray) -> np.ndarray:
    size = np.abs(values).max() or 1.0  # Squares of 1e200 would leave float64.
    return (values / size).std(axis=0) * size


def _bin_starts(ordered: np.ndarray) -> np.ndarray:
    """Equal values share a bin, and a value that would fill a bin has one to itself."""
    size = max(_LEAST_ROWS_A_BIN, len(ordered) / _BINS)
    _, firsts, counts = np.unique(ordered, return_index=True, return_counts=True)
    # The rows that are left over join the last full bin.
    bins = np.minimum(firsts // size, max(len(ordered) // size - 1, 0))
    common = counts >= size
    return firsts[np.r_[True, (np.diff(bins) > 0) | common[1:] | common[:-1]]]


def _slots(counts: np.ndarray, empty: int, shares: np.ndarray) -> np.ndarray:
    ends = np.cumsum(counts)
    return np.searchsorted(ends, shares * (ends[-1] + empty), side="right")
