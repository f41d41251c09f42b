"""Shapley values of many draws of a function at once.

A row's value for a column is what that column adds to the prediction as the row's cells replace
those of a background row, one by one, averaged over the orders of the columns and over the
background. The way from one background row to the row is a *path*.

Rows are arrays of integer codes, in which equal cells of a column have equal codes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

# Every subset is tried for up to six columns, and for more where the background is small.
_MOST_ENUMERATED_ROWS, _ALWAYS_ENUMERATED_COLUMNS = 2**13, 6
_LEAST_PATHS, _PATHS_OF_EVERY_DRAW = 100, 24
_ROWS_A_CALL, _CELLS_A_CALL = 2**14, 2**22
_MOST_BALANCED_COLUMNS, _ROWS_A_BALANCED_COLUMN = 50, 4
# In rows. It keeps the weights moderate where the sample hardly varies in some column.
_RIDGE = 0.01


class Functions(NamedTuple):
    """Weighted draws of a function."""

    at: Callable[[np.ndarray], np.ndarray]
    """From codes (rows, columns) to values (draws, rows)."""
    weights: np.ndarray

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over the draws, which are the first axis."""
        return np.tensordot(self.weights, values, 1)


class Estimate(NamedTuple):
    values: np.ndarray
    """(draws, rows, columns)"""
    error: np.ndarray
    """(rows, columns): the standard error, from sampling paths, of their mean over the draws."""


@dataclass(frozen=True, eq=False)
class Background:
    """The rows at which paths start, in the order of their predictions."""

    codes: np.ndarray
    weights: np.ndarray
    effects: np.ndarray
    """(rows, some): the prediction, and what the strongest columns do on their own, in sds."""
    is_whole: bool

    @classmethod
    def of(cls, codes: np.ndarray, rough: Functions, most: int) -> "Background":
        """At most `most` of these rows, weighted so as to stand for them all.

        A plain sample would miss each column's average effect by sd / √rows, which is often more
        than the posterior's own uncertainty. So the weights make the sample's averages those of
        all the rows, as a survey's do (Deville and Särndal, 1992).
        """
        blocks = _blocks(len(codes), codes.shape[1])
        predictions = np.concatenate([rough.mean(rough.at(codes[some])) for some in blocks])
        ranked, count = np.argsort(predictions, kind="stable"), min(most, len(codes))
        found, which = _each_alone(rough, codes, codes[ranked[len(codes) // 2]])
        alone, is_whole = rough.mean(found)[which], count == len(codes)
        room = _MOST_BALANCED_COLUMNS if is_whole else count // _ROWS_A_BALANCED_COLUMN
        effects = np.column_stack([predictions, alone[:, np.argsort(-alone.std(axis=0))[:room]]])
        sds, chosen = effects.std(axis=0), ranked[_evenly(count, len(codes))]
        effects = (effects[chosen] - effects.mean(axis=0)) / np.where(sds > 0, sds, np.inf)
        missed = effects.mean(axis=0)
        effects -= missed
        gram = effects.T @ effects + _RIDGE * np.eye(len(missed))
        weights = 1 / count - effects @ np.linalg.solve(gram, missed)
        return cls(codes[chosen], weights, effects, is_whole)

    def repeated(self, times: int) -> "Background":
        codes, weights, effects = (
            np.repeat(array, times, axis=0) for array in (self.codes, self.weights, self.effects)
        )
        return Background(codes, weights / times, effects, self.is_whole)

    def error(self, by_path: np.ndarray) -> np.ndarray:
        """The standard error of the weighted mean of (paths, ...) over its first axis.

        What `effects` account for is balanced, and so is no part of it.
        """
        flat = by_path.reshape(len(by_path), -1)
        balanced = np.column_stack([np.ones(len(flat)), self.effects])
        slopes, _, rank, _ = np.linalg.lstsq(balanced, flat)
        squares = self.weights**2 @ (flat - balanced @ slopes) ** 2
        return np.sqrt(squares * len(flat) / (len(flat) - rank)).reshape(by_path.shape[1:])


def shapley_values(
    every: Functions,
    rough: Functions,
    rows: np.ndarray,
    background: Background,
    rng: np.random.Generator,
) -> Iterator[Estimate]:
    """For a few rows at a time, under `every` draw. `rough` is a handful of those draws."""
    count, columns = background.codes.shape
    is_small = columns <= _ALWAYS_ENUMERATED_COLUMNS or 2**columns * count <= _MOST_ENUMERATED_ROWS
    if not (is_small and background.is_whole):
        yield from _sampled(every, rough, rows, background, rng)
        return
    for some in _blocks(len(rows), columns, count * 2**columns):
        values = _along(every, rows[some], background.codes, background.weights, None)[0]
        yield Estimate(values, np.zeros(values.shape[1:]))


def _sampled(
    every: Functions,
    rough: Functions,
    rows: np.ndarray,
    background: Background,
    rng: np.random.Generator,
) -> Iterator[Estimate]:
    """Paths differ far more than draws do, and draws differ in much the same way on every path.

    So all the paths are taken under a handful of draws, which gives the values, and a few of the
    paths under every draw, which gives each draw's difference from that handful.
    """
    background = background.repeated(-(-_LEAST_PATHS // len(background.codes)))
    starts, weights = background.codes, background.weights
    # Each path has an order of its own, so that their errors cancel. With one order for the whole
    # background, as is usual, they would be shared.
    places = np.argsort(rng.random(starts.shape), axis=1)
    few = _evenly(_PATHS_OF_EVERY_DRAW, len(starts))
    equal = np.full(len(few), 1 / len(few))

    def surplus(functions: Functions) -> np.ndarray:
        """(draws, columns): each column's own effect at the few starts, less that at all."""
        found, which = _each_alone(functions, starts, starts[len(starts) // 2])
        return np.column_stack(
            [found[:, own[few]] @ equal - found[:, own] @ weights for own in which.T]
        )

    # With this, a model without interactions gets exact values in every draw.
    mended = (surplus(every) - rough.mean(surplus(rough)))[:, None]
    for some in _blocks(len(rows), starts.shape[1], len(starts) * (2 * starts.shape[1] + 2)):
        by_path = _along(rough, rows[some], starts, weights, places)[1]
        values = _along(every, rows[some], starts[few], equal, places[few])[0] + mended
        values += np.tensordot(weights, by_path, 1) - by_path[few].mean(axis=0)
        yield Estimate(values, background.error(by_path))


def _along(
    functions: Functions,
    rows: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The values by draw (draws, rows, columns), and by path (paths, rows, columns).

    `places` gives each column's place in each path's order. Without it, a path takes every order.
    """
    columns = rows.shape[1]
    stops = 2**columns if places is None else 2 * columns + 2
    by_draw = np.zeros((len(functions.weights), *rows.shape))
    by_path = np.empty((len(starts), *rows.shape))
    for some in _blocks(len(starts), columns, len(rows) * stops):
        taken, credit = _every_subset(columns) if places is None else _both_ways(places[some])
        mixed = np.where(taken, rows[:, None, None], starts[some, None])
        found = _once_each(functions, mixed.reshape(-1, columns)).reshape(-1, *mixed.shape[:3])
        by_path[some] = functions.mean(found).swapaxes(0, 1) @ credit
        by_draw += np.tensordot(found, weights[some, None, None] * credit, 2)
    return by_draw, by_path


def _every_subset(columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of the row's cells each stop on a path has taken, and how much the function's value
    there counts toward each column's.

    Both are shaped (paths or 1, stops, columns). A column joins a given set of s others in a share
    s! (columns − s − 1)! / columns! of the orders.
    """
    taken = (np.arange(2**columns)[:, None] >> np.arange(columns) & 1).astype(bool)
    others = taken.sum(axis=1, keepdims=True) - taken
    shares = 1 / (columns * special.comb(columns - 1, others))
    return taken[None], np.where(taken, shares, -shares)[None]


def _both_ways(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for one order a path, and its reverse.

    Of any two columns, each comes first once, so an interaction of two is shared out exactly.
    """
    steps, places = np.arange(places.shape[1] + 1)[:, None], places[:, None]
    taken = places < steps
    credit = 0.5 * (steps == places + 1) - 0.5 * (steps == places)
    return np.concatenate([taken, ~taken], axis=1), np.concatenate([credit, -credit], axis=1)


def _each_alone(
    functions: Functions, codes: np.ndarray, typical: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values (draws, cases) of a typical row with one cell changed, and for each cell of
    `codes`, which case holds it."""
    columns = np.arange(codes.shape[1])
    cases, which = np.unique(codes.astype(np.int64) * len(columns) + columns, return_inverse=True)
    cells, owners = np.divmod(cases[:, None], len(columns))
    found = [
        functions.at(np.where(owners[some] == columns, cells[some], typical))
        for some in _blocks(len(cases), len(columns))
    ]
    return np.concatenate(found, axis=1), which.reshape(codes.shape)


def _once_each(functions: Functions, codes: np.ndarray) -> np.ndarray:
    """Where columns have few values, most of the mixed rows are repeats."""
    keys = np.random.default_rng(0).integers(2**64, size=codes.shape[1], dtype=np.uint64)
    hashes = codes.astype(np.uint64) @ keys
    _, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
    return functions.at(codes[firsts]).take(which, axis=1)


def _evenly(count: int, among: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * among / count).astype(int)


def _blocks(count: int, columns: int, rows_each: int = 1) -> Iterator[slice]:
    """Of `count` things that each need so many rows predicted, so that memory is bounded."""
    step = max(1, min(_ROWS_A_CALL, _CELLS_A_CALL // columns) // rows_each)
    return (slice(start, start + step) for start in range(0, count, step))
