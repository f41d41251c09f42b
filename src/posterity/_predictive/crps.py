"""The continuous ranked probability score, ∫ (F(x) − [x ≥ y])² dx, of one chunk."""

import numpy as np
from scipy import special

from posterity._predictive.component import Array
from posterity._predictive.continuous import Normal
from posterity._predictive.marginals import Marginals
from posterity._predictive.quantiles import tail_point

_TAIL = 1e-6  # the integrand is below the square of this outside the range integrated
# A panel is split while its curvature term, or the most that a step inside it could hide,
# exceeds these shares of the whole integral.
_CURVATURE = 2e-4
_HIDDEN = 3e-3
_POINTS = 4000  # that stand for one row's law, where draws are many
_MANY_DRAWS = 50
_BEND = 0.6  # crowds the levels into the tails, which halves the error
_BLOCK = 2**16


def crps(mixture: Marginals, y: Array) -> Array:
    """``(rows, targets)``."""
    part = mixture.parts[0]
    if len(mixture.parts) == 1 and isinstance(part, Normal) and part.shape[0] == 1:
        z = ((y - part.loc) / part.sd)[0]
        bump = np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2)
        return part.sd[0] * (z * special.erf(z / np.sqrt(2)) + bump - 1 / np.sqrt(np.pi))
    if mixture.atomic:
        return _of_atoms(*mixture.sorted_atoms(), y)
    if (
        sum(map(len, mixture.weights)) >= _MANY_DRAWS
        and (found := _by_points(mixture, y)) is not None
    ):
        return found

    low, high = (tail_point(mixture, _TAIL, upper=upper) for upper in (False, True))
    rounding: Array | float = 0.0
    if mixture.counts:
        rounding = (np.ceil(y) - y) * (1 - 2 * mixture.tail(y))
        y, high = np.ceil(y), high + 1
    split = np.clip(y, low, high)
    inside = _integrate(mixture.flatten(), low.ravel(), split.ravel(), high.ravel())
    return inside.reshape(y.shape) + np.abs(y - split) + rounding


def _of_atoms(values: Array, weights: Array, y: Array) -> Array:
    error, rank = values - y[..., None], weights.cumsum(axis=-1) - weights / 2
    return 2 * np.einsum("...k,...k,...k->...", weights, error, (error > 0) - rank)


def _by_points(mixture: Marginals, y: Array) -> Array | None:
    """From a few quantiles of each draw, if its family gives them cheaply.

    Each draw's levels have their own offset, so that together they fill the unit interval evenly.
    """
    pieces = [(w[:, None, None] * s, p) for part, w in mixture.weighted() for s, p in part.pieces()]
    each = max(2, _POINTS // sum(len(share) for share, _ in pieces))
    points, masses = [], []
    for share, piece in pieces:
        offsets = (np.argsort(np.arange(len(share)) * 0.6180339887 % 1) + 0.5) / len(share)
        angles = 2 * np.pi * (np.arange(each)[:, None] + offsets)[..., None, None] / each
        found = piece.points((angles - _BEND * np.sin(angles)) / (2 * np.pi))
        if found is None:
            return None
        shape = (len(found), len(share), *y.shape)
        points.append(np.broadcast_to(found, shape))
        spacing = 1 - _BEND * np.cos(angles) if len(found) == each else 1
        masses.append(np.broadcast_to(share * (spacing / len(found)), shape))

    def of_block(rows: slice) -> Array:
        values, weights = (
            np.concatenate([a[:, :, rows].reshape(-1, *y[rows].shape) for a in arrays]).T.copy()
            for arrays in (points, masses)
        )
        order = values.argsort(axis=-1)
        values, weights = (np.take_along_axis(a, order, axis=-1) for a in (values, weights))
        return _of_atoms(values, weights, y[rows].T).T

    step = max(1, _BLOCK // (_POINTS * y.shape[1]))
    return np.concatenate([of_block(slice(i, i + step)) for i in range(0, len(y), step)])


def _integrate(cells: Marginals, low: Array, y: Array, high: Array) -> Array:
    """Adaptive Simpson's rule over the panels of all cells at once; for counts, its sum form."""
    n = len(y)

    def cdf(cell: Array, x: Array) -> Array:
        batches = (slice(i, i + n) for i in range(0, len(cell), n))  # no larger than the chunk
        return np.concatenate([cells.take(cell[i]).tail(x[i, None])[:, 0] for i in batches])

    at_low, at_y, at_high = (cells.tail(x[:, None])[:, 0] for x in (low, y, high))
    cell, step = np.tile(np.arange(n), 2), np.repeat([0.0, 1.0], n)
    a, b = np.r_[low, y], np.r_[y, high]
    ga, gb = (np.r_[at_low, at_y] - step) ** 2, (np.r_[at_y, at_high] - step) ** 2
    total = np.zeros(n)
    while len(cell):
        h, m = b - a, np.floor(a / 2 + b / 2) if cells.counts else a / 2 + b / 2
        gm = (cdf(cell, m) - step) ** 2
        divisible = (a < m) & (m < b)
        t = np.divide(m - a, h, out=np.full(len(h), 0.5), where=divisible)
        bulge = np.where(divisible, (gm - ga - t * (gb - ga)) / (6 * t * (1 - t)), 0.0)
        area = h * ((ga + gb) / 2 + bulge)
        if cells.counts:
            area += (ga - gb) / 2 - bulge / np.maximum(h, 1)
        # A lower bound, as g is monotone in a panel: early estimates can be far too large.
        least = (m - a) * np.minimum(ga, gm) + (b - m) * np.minimum(gm, gb)
        whole = (total + np.bincount(cell, least, n))[cell]
        rough = (h * np.abs(bulge) > _CURVATURE * whole) | (h * np.abs(gb - ga) > _HIDDEN * whole)
        split = divisible & rough
        total += np.bincount(cell[~split], area[~split], n)
        cell, step, a, b, ga, gb = (
            np.r_[left[split], right[split]]
            for left, right in ((cell, cell), (step, step), (a, m), (m, b), (ga, gm), (gm, gb))
        )
    return total
