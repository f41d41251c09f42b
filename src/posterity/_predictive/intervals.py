"""The conformal score and its inverse, for one chunk.

The score is |z|, where z is the standard normal quantile of y's tail probability. Past
``|z| = 3`` probabilities soon round to zero, so it goes on linearly in y, at the mean slope
between the median and that point. For a Gaussian it is ``|y − mean| / sd`` everywhere.
"""

import math

import numpy as np
from scipy import special

from posterity._errors import PosterityError
from posterity._predictive.component import Array
from posterity._predictive.marginals import Marginals
from posterity._predictive.quantiles import tail_point

_EDGE = 3.0
# Keeps a y whose score ties with the threshold inside the interval, in spite of rounding.
_SLACK = 1e-8


def score(mixture: Marginals, y: Array) -> Array:
    """``(rows, targets)``."""
    at_most, at_least = mixture.tail(y), mixture.tail(np.nextafter(y, -np.inf), upper=True)
    z = np.clip(-special.ndtri(np.minimum(at_most, at_least)), 0, _EDGE)
    low, high, down, up = _edges(mixture)
    beyond = np.maximum((low - y) / down, (y - high) / up)
    return np.where(beyond > 0, _EDGE + beyond, z)


def probability_ahead(probs: Array) -> Array:
    """The score of each class: the probability of the classes that rank above it."""
    order, ahead = np.argsort(-probs, axis=1, kind="stable"), np.zeros(probs.shape)
    ranked = np.take_along_axis(probs, order[:, :-1], axis=1)
    np.put_along_axis(ahead, order[:, 1:], ranked.cumsum(axis=1), axis=1)
    return ahead


def threshold(scores: Array, level: float) -> Array:
    """The ⌈(n + 1) level⌉-th of the sorted scores ``(n, targets)``."""
    rank = max(1, math.ceil((len(scores) + 1) * level - 1e-9))
    if rank > len(scores):
        needed = math.ceil((level - 1e-9) / (1 - level))
        raise PosterityError(
            f"A conformal guarantee at level {level:g} needs at least {needed} calibration rows, "
            f"and there are {len(scores)}. Calibrate on more rows, or lower the level."
        )
    return scores[rank - 1]


def interval(mixture: Marginals, limit: Array) -> Array:
    """``(rows, targets, 2)``: the ends of the set of y whose score is at most ``limit``."""
    limit = limit * (1 + _SLACK) + _SLACK
    if (limit <= _EDGE).all():
        return np.stack(_central(mixture, limit), axis=-1)
    low, high, down, up = _edges(mixture)
    lower, upper = low - (limit - _EDGE) * down, high + (limit - _EDGE) * up
    if (limit <= _EDGE).any():
        inner = _central(mixture, np.minimum(limit, _EDGE))
        lower, upper = np.where(limit <= _EDGE, inner, (lower, upper))
    if mixture.counts:
        lower, upper = np.ceil(lower) + 0.0, np.floor(upper)
    return np.stack([lower, upper], axis=-1).clip(*mixture.support)


def _central(mixture: Marginals, z: Array | float) -> tuple[Array, Array]:
    p = special.ndtr(-z)
    return tail_point(mixture, p, upper=False), tail_point(mixture, p, upper=True)


def _edges(mixture: Marginals) -> tuple[Array, Array, Array, Array]:
    """Where the score turns linear, and the length of one unit of it below and above."""
    low, high = _central(mixture, _EDGE)
    median = tail_point(mixture, 0.5, upper=False)
    # Small counts may have no spread on one side; any positive unit keeps the guarantee.
    down, up = (np.where(gap > 0, gap, 1.0) / _EDGE for gap in (median - low, high - median))
    return low, high, down, up
