"""Whether the new values of a column are distributed as its training values were.

A change counts when it passes two bars: it is too large to be chance, and large enough to matter.
Every test is of two samples, since the training rows are only a sample too.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from posterity._encoding.profile import Bins, Shares, as_numbers, independence, level_hashes
from posterity._io.tables.text import levels_of

# As a share of the rows. A normal column gets there when its mean moves by a quarter of an sd.
_LEAST_CHANGE = 0.1
# Empty cells and new values matter sooner, if their share has also doubled or halved.
_LEAST_RISE = 0.02
# A chi-squared test needs about five expected rows in each cell.
_LEAST_EXPECTED = 5
# In many small cells, chance alone would add up to a change that seems to matter.
_LEAST_CELL_SHARE = 0.02


class _Test(NamedTuple):
    p: float
    matters: bool


class _Rows(NamedTuple):
    """What the training rows and the new ones are worth, counted in independent rows."""

    before: float
    now: float

    @property
    def paired(self) -> float:
        """The rows of one sample whose mean is as noisy as the difference of these two."""
        return self.before * self.now / (self.before + self.now)


@dataclass(frozen=True)
class Change:
    """From a column's training values to its new ones. NaN marks what does not apply."""

    changed: float
    """The share of the filled cells that would have to move to restore the training mix."""
    shift: float
    """Of the mean, in training sds."""
    new: float
    """The share of the rows with a new level, or with a value beyond the training range."""
    empty: float
    empty_before: float
    of_values: tuple[_Test, ...]
    of_empty: _Test

    def is_drift(self, chance: float, *, values_count: bool = True) -> bool:
        """With at most this `chance` of a false alarm, which the tests share (Bonferroni)."""
        tests = [self.of_empty, *(self.of_values if values_count else ())]
        return any(test.matters and test.p < chance / len(tests) for test in tests)


def change(before: Bins | Shares, column: pd.Series, groups: Collection[np.ndarray] = ()) -> Change:
    """`column` is typed, and `groups` are as in `independence`."""
    cells = as_numbers(column) if isinstance(before, Bins) else _hashed(before, column)
    filled, trained = cells[~np.isnan(cells)], int(before.counts.sum())
    # The estimate from the new rows alone is noisy, so the more cautious of the two serves.
    worth = min(before.independence, independence(cells, groups))
    all_rows = _Rows((trained + before.empty) * before.independence, len(cells) * worth)
    empty_before, empty = before.empty / (trained + before.empty), 1 - len(filled) / len(cells)
    of_empty = _of_share(empty_before, empty, all_rows, "two-sided")
    if not len(filled):
        return Change(np.nan, np.nan, 0.0, empty, empty_before, (), of_empty)

    rows, shift = _Rows(trained * before.independence, len(filled) * worth), np.nan
    if isinstance(before, Bins):
        changed, p = _of_numbers(before, filled, rows)
        new = np.mean((filled < before.edges[0]) | (filled > before.edges[-1]))
        usual = 2 / (trained + 1)  # The chance that one more row is the lowest or the highest.
        if before.sd > 0:
            shift = (filled.mean() - before.mean) / before.sd
    else:
        changed, p = _of_levels(before, filled, rows)
        new = np.mean(~np.isin(filled, before.hashes))
        # New levels turn up as often as levels that were seen once (Good and Turing).
        usual = np.sum(before.counts == 1) / trained
    tests = _Test(p, changed >= _LEAST_CHANGE), _of_share(usual, new, rows, "greater")
    new *= len(filled) / len(cells)
    return Change(changed, float(shift), float(new), empty, empty_before, tests, of_empty)


def _hashed(before: Shares, column: pd.Series) -> np.ndarray:
    """Each cell's level, or NaN. Like the encoder, it takes "RED" for "red" if "RED" is new."""
    codes, levels = levels_of(column)
    loose = {name.casefold(): name for name in reversed(before.names)}
    exact = level_hashes(levels)
    alike = level_hashes([loose.get(level.casefold(), level) for level in levels])
    return np.append(np.where(np.isin(exact, before.hashes), exact, alike), np.nan)[codes]


def _of_numbers(before: Bins, values: np.ndarray, rows: _Rows) -> tuple[float, float]:
    """The most that any range has gained or lost, and the Kolmogorov–Smirnov p-value."""
    ordered, edges = np.sort(values), before.edges
    below = np.r_[np.searchsorted(ordered, edges[0]), np.searchsorted(ordered, edges[1:], "right")]
    gaps = below / len(values) - np.r_[0, np.cumsum(before.counts)] / before.counts.sum()
    # The ranges that are open at one end count too, through the gap of zero at infinity.
    changed = np.ptp(np.append(gaps, 0))
    return float(changed), float(special.kolmogorov(np.abs(gaps).max() * np.sqrt(rows.paired)))


def _of_levels(before: Shares, hashes: np.ndarray, rows: _Rows) -> tuple[float, float]:
    """The most that any set of levels has gained, and the chi-squared p-value."""
    levels = np.union1d(before.hashes, hashes)
    old = np.bincount(np.searchsorted(levels, before.hashes), before.counts, len(levels))
    new = np.bincount(np.searchsorted(levels, hashes), minlength=len(levels))
    # Small levels are pooled by their counts in both samples together. By the training counts
    # alone, levels that were common by luck would seem to have shrunk.
    both = (old + new) / (old + new).sum()
    least = max(_LEAST_CELL_SHARE, _LEAST_EXPECTED / min(rows))
    order = np.argsort(both, kind="stable")
    cells = np.empty(len(levels), int)
    cells[order] = _pooled(both[order], least)
    old, new = (np.bincount(cells, counts) / counts.sum() for counts in (old, new))
    changed = float(np.abs(new - old).sum() / 2)
    if len(old) == 1:
        return changed, 1.0
    common = (rows.before * old + rows.now * new) / sum(rows)
    squares = rows.paired * np.sum((new - old) ** 2 / common)
    return changed, float(special.chdtrc(len(old) - 1, squares))


def _pooled(shares: np.ndarray, least: float) -> np.ndarray:
    """Numbers runs of these rising shares, so that each run adds up to `least` or more."""
    cells, cell, held = np.empty(len(shares), int), 0, 0.0
    for index, share in enumerate(shares):
        cells[index], held = cell, held + share
        if held >= least:
            cell, held = cell + 1, 0.0
    return np.minimum(cells, max(cell - 1, 0))


def _of_share(before: float, now: float, rows: _Rows, alternative: str) -> _Test:
    """Fisher's exact test of the share of some kind of cell."""
    less, more = sorted([before, now])
    has_doubled = more >= max(2 * less, less + _LEAST_RISE)
    if not (has_doubled or abs(now - before) >= _LEAST_CHANGE):
        return _Test(1.0, False)
    from scipy import stats  # slow to import, and seldom needed

    table = [
        [now * rows.now, (1 - now) * rows.now],
        [before * rows.before, (1 - before) * rows.before],
    ]
    return _Test(float(stats.fisher_exact(np.round(table), alternative).pvalue), True)
