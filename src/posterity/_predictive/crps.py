"""The continuous ranked probability score, ∫ (F(x) − [x ≥ y])² dx, of one chunk."""

import sys
from typing import Any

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
_BLOCK = 2**17
_LOW_HALF = slice(sys.byteorder == "big", None, 2)


def crps(mixture: Marginals, y: Array) -> Array:
    """``(rows, targets)``."""
    part = mixture.parts[0]
    if len(mixture.parts) == 1 and isinstance(part, Normal) and part.shape[0] == 1:
        z = ((y - part.loc) / part.sd)[0]
        bump = np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2)
        return part.sd[0] * (z * special.erf(z / np.sqrt(2)) + bump - 1 / np.sqrt(np.pi))
    if mixture.atomic:
        values, weights = mixture.sorted_atoms()
        return _of_errors(values - y[..., None], weights)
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


def _of_errors(errors: Array, weights: Array) -> Array:
    """From the sorted distances of point masses above y."""
    weighted = weights * errors
    ranked = 2 * np.vecdot(weighted, weights.cumsum(axis=-1)) - np.vecdot(weighted, weights)
    return 2 * weighted.clip(0).sum(axis=-1) - ranked


def _by_points(mixture: Marginals, y: Array) -> Array | None:
    """From a few quantiles of each draw, if its family gives them cheaply.

    Each draw's levels have their own offset, so that together they fill the unit interval evenly.
    """
    pieces = [(w[:, None, None] * s, p) for part, w in mixture.weighted() for s, p in part.pieces()]
    each = max(2, _POINTS // sum(len(share) for share, _ in pieces))
    laid_out: list[tuple[Any, ...]] = []
    for share, piece in pieces:
        offsets = (np.argsort(np.arange(len(share)) * 0.6180339887 % 1) + 0.5) / len(share)
        angles = 2 * np.pi * (np.arange(each)[:, None] + offsets)[..., None, None] / each
        standard = piece.standard_points((angles - _BEND * np.sin(angles)) / (2 * np.pi))
        if standard is None:
            return None
        spacing = 1 - _BEND * np.cos(angles) if len(standard) == each else np.ones(standard.shape)
        masses = (_draws_last(a).astype(np.float32) for a in (share, spacing / len(standard)))
        laid_out.append((piece.map(_draws_last), _draws_last(standard), *masses))

    def of_block(rows: slice) -> Array:
        def cut(a: Array) -> Array:
            return a if a.shape[-2] == 1 else a[..., rows, :]

        packed: list[Array] = []
        for piece, standard, share, spacing in laid_out:
            shape = (len(standard), *y[rows].T.shape, share.shape[-1])
            errors = np.subtract(
                piece.map(cut).points(standard), y[rows].T[..., None], out=np.empty(shape)
            )
            # A mass rides in the low half of its value, as a sort is thrice an argsort's speed.
            errors.view(np.float32)[..., _LOW_HALF] = cut(share) * spacing
            packed.extend(errors)
        errors = np.concatenate(packed, axis=-1)
        errors.sort(axis=-1)
        masses = errors.view(np.float32)[..., _LOW_HALF].astype(float)
        errors.view(np.float32)[..., _LOW_HALF] = 0
        return _of_errors(errors, masses).T

    step = max(1, _BLOCK // (_POINTS * y.shape[1]))
    return np.concatenate([of_block(slice(i, i + step)) for i in range(0, len(y), step)])


def _draws_last(a: Array) -> Array:
    return np.ascontiguousarray(a.swapaxes(-1, -3))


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
