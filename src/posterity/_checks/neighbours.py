"""A cheap non-linear reference: predict each row from its nearest neighbours."""

from collections.abc import Sequence

import numpy as np

from posterity._checks.seen import row_hashes

_NEIGHBOURS = (3, 8, 20)
_MOST_DIMENSIONS = 256
_MOST_SINGLE_COLUMNS = 64


def distinct_inputs(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each group of identical inputs, and each row's group."""
    _, first, group = np.unique(row_hashes(X), return_index=True, return_inverse=True)
    return first, group


def references(
    X: np.ndarray, y: np.ndarray, weight: np.ndarray, levels: Sequence[int] = ()
) -> list[np.ndarray]:
    """Predictions of y (rows, columns): by neighbours in all inputs, and in each on its own.

    A row is predicted without any row that has the same inputs, so duplicates give nothing away.
    """
    first, group = distinct_inputs(X)
    points = X[first].reshape(len(first), -1).astype(float)
    varies = np.ptp(points, axis=0) > 0
    points = points[:, varies]
    if len(points) <= 2 * _NEIGHBOURS[0] or not points.size:
        return []
    categories = np.flatnonzero(np.array(levels)[varies] if any(levels) else [])
    spread = [np.delete(points - points.mean(axis=0), categories, axis=1)]
    spread[0] /= spread[0].std(axis=0)
    for index in categories:  # Levels have no order, so each gets a random point of its own.
        codes = np.unique(points[:, index], return_inverse=True)[1]
        spread.append(np.random.default_rng(index).normal(0, 0.5, (codes.max() + 1, 4))[codes])
    # The last column carries the weights, so any sum over groups yields a weighted mean.
    sums = np.zeros((len(points), y.shape[1] + 1))
    np.add.at(sums, group, weight[:, None] * np.column_stack([y, np.ones(len(y))]))
    totals = _in_all_columns(np.hstack(spread), sums)
    if 1 < points.shape[1] <= _MOST_SINGLE_COLUMNS:
        totals += [_in_one_column(column, sums) for column in points.T]
    return [(total[:, :-1] / np.maximum(total[:, -1:], 1e-300))[group] for total in totals]


def _in_all_columns(points: np.ndarray, sums: np.ndarray) -> list[np.ndarray]:
    if points.shape[1] > _MOST_DIMENSIONS:
        points = points @ np.random.default_rng(0).normal(size=(points.shape[1], _MOST_DIMENSIONS))
    distances = np.sum(points**2, axis=1) - 2 * points @ points.T  # Less a constant for each row.
    np.fill_diagonal(distances, np.inf)
    counts = [count for count in _NEIGHBOURS if 2 * count < len(points)]
    nearest = np.argpartition(distances, counts[-1], axis=1)[:, : counts[-1]]
    order = np.argsort(np.take_along_axis(distances, nearest, axis=1), axis=1)
    nearest = np.take_along_axis(nearest, order, axis=1)
    return [sums[nearest[:, :count]].sum(axis=1) for count in counts]


def _in_one_column(column: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Finds a curve in one input that many irrelevant ones would hide from a distance."""
    order, at = np.argsort(column, kind="stable"), np.arange(len(column))
    reach = max(2, round(np.sqrt(len(column)) / 2))
    running = np.pad(np.cumsum(sums[order], axis=0), ((1, 0), (0, 0)))
    totals = np.empty_like(sums)
    totals[order] = running[(at + reach + 1).clip(max=len(at))] - running[(at - reach).clip(0)]
    return totals - sums
