"""Quantiles of a mixture, from its own CDF."""

import numpy as np
from scipy import special

from posterity._predictive.component import Array
from posterity._predictive.marginals import Marginals

_TOLERANCE = 1e-9  # on the probit of the CDF, so relative in the tails
_SETTLED = 2e-5  # from here a Newton step that converges quadratically needs no check
_ROUGH_DRAWS = 16
_HALVING_STEPS = 10  # later bisections halve the number of floats, which takes at most 64
_NEWTON_STEPS = 40
_ROUNDING = 1e-12  # sums of weights are inexact, and a step of the CDF may land exactly on q
_LARGEST = np.finfo(np.float64).max


def quantile(mixture: Marginals, q: float) -> Array:
    """The least x with P(Y ≤ x) ≥ q, shaped ``(rows, targets)``."""
    return tail_point(mixture, min(q, 1 - q), upper=q > 0.5)


def tail_point(mixture: Marginals, p: Array | float, *, upper: bool) -> Array:
    """The least x with P(Y > x) ≤ p if ``upper``, else with P(Y ≤ x) ≥ p. p may be per target."""
    tails = np.broadcast_to(p, mixture.shape)
    if mixture.atomic:
        values, weights = mixture.sorted_atoms()
        q = (1 - tails if upper else tails)[..., None]
        below = (weights.cumsum(axis=-1)[..., :-1] < q - _ROUNDING).sum(axis=-1, keepdims=True)
        return np.take_along_axis(values, below, axis=-1)[..., 0]

    # Overflow and 0/0 only ever spoil a proposal, which the bracket then rejects.
    with np.errstate(all="ignore"):
        p = np.asarray(p, dtype=np.float64)
        bounds = [part.bracket(p, upper) for part in mixture.parts]
        low, high = np.full(mixture.shape, np.inf), np.full(mixture.shape, -np.inf)
        for part_low, part_high in bounds:
            low, high = (
                np.minimum(low, part_low.min(axis=0)),
                np.maximum(high, part_high.max(axis=0)),
            )
        if (low == high).all():
            return high
        low, high = np.clip(low, -_LARGEST, _LARGEST), np.clip(high, -_LARGEST, _LARGEST)
        guess = _guess(mixture, p, upper)
        guess = np.where(np.isfinite(guess), np.clip(guess, low, high), low / 2 + high / 2)
        if mixture.support[0] == 0 and not mixture.counts:
            # An answer inside the step at zero is found at once.
            zero = mixture.mass(np.zeros(mixture.shape))
            inside = (zero > 0) & (zero >= (1 - p if upper else p))
            guess = np.where(inside, 0.0, np.where(guess > 0, guess, high / 100))
        search = _search_integers if mixture.counts else _search_reals
        cells = (a.ravel() for a in (tails, guess, low, high))
        return search(mixture.flatten(), upper, *cells).reshape(mixture.shape)


def _guess(mixture: Marginals, p: Array, upper: bool) -> Array:
    step = max(map(len, mixture.weights)) // _ROUGH_DRAWS
    if step > 3:
        return tail_point(mixture.every(step), p, upper=upper)
    mean, epistemic, aleatoric = mixture.moments
    return mean + np.sqrt(epistemic + aleatoric) * special.ndtri(p) * (-1 if upper else 1)


def _search_reals(
    cells: Marginals, upper: bool, p: Array, x: Array, low: Array, high: Array
) -> Array:
    """Newton's method on the probit of the CDF, which is nearly a line, inside a bracket."""
    sign = -1.0 if upper else 1.0
    result, active = np.empty(len(x)), np.arange(len(x))
    target, previous = special.ndtri(p), np.full(len(x), np.inf)
    low = np.maximum(np.nextafter(low, -np.inf), -_LARGEST)
    positive, step = cells.support[0] == 0, 0
    while True:
        tail, density = (a[:, 0] for a in cells.tail_and_density(x[:, None], upper))
        z = special.ndtri(tail)
        residual = sign * (z - target)
        error = np.abs(residual)
        low, high = np.where(residual < 0, x, low), np.where(residual < 0, high, x)
        slope = density * np.sqrt(2 * np.pi) * np.exp(z**2 / 2)
        # For a positive target it is nearer a line in log x.
        newton = x * np.exp(-residual / (slope * x)) if positive else x - residual / slope
        # A step too small to represent moves one float, which closes the bracket.
        newton = np.where(newton == x, np.nextafter(x, -residual * np.inf), newton)
        useful = (
            (low < newton) & (newton < high) & (error < 0.7 * previous) & (step < _NEWTON_STEPS)
        )
        settled = useful & (error < np.minimum(_SETTLED, 2 * previous**2)) & (previous < np.inf)
        found = error < _TOLERANCE
        result[active] = np.where(found, x, np.where(settled, newton, high))
        keep = np.flatnonzero(~found & ~settled & (np.nextafter(low, np.inf) < high))
        if len(keep) == 0:
            return result
        middle = low / 2 + high / 2 if step < _HALVING_STEPS else _middle_float(low, high)
        x, previous = np.where(useful, newton, middle), np.where(useful, error, np.inf)
        if len(keep) < len(x):
            cells = cells.take(keep)
            active, x, low, high, target, previous = (
                a[keep] for a in (active, x, low, high, target, previous)
            )
        step += 1


def _middle_float(low: Array, high: Array) -> Array:
    """The float with as many floats between it and either bound."""
    a, b = (np.abs(x).view(np.int64) * np.where(x < 0, -1, 1) for x in (low, high))
    rank = (a >> 1) + (b >> 1) + (a & b & 1)
    return np.abs(rank).view(np.float64) * np.sign(rank)


def _search_integers(
    cells: Marginals, upper: bool, p: Array, x: Array, low: Array, high: Array
) -> Array:
    """Strides that double away from the guess, then bisection. The answer is in (low, high]."""
    result, active = np.empty(len(x)), np.arange(len(x))
    x, low, stride = np.round(x), low - 1, np.float64(1)
    while True:
        tail = cells.tail(x[:, None], upper)[:, 0]
        reached = tail <= p * (1 + _ROUNDING) if upper else tail >= p * (1 - _ROUNDING)
        low, high = np.where(reached, low, x), np.where(reached, x, high)
        result[active] = high
        middle, x = np.floor(low / 2 + high / 2), np.where(reached, x - stride, x + stride)
        x, stride = np.where((low < x) & (x < high), x, middle), 2 * stride
        keep = np.flatnonzero((low < middle) & (middle < high))
        if len(keep) == 0:
            return result + 0.0  # never -0.0
        if len(keep) < len(x):
            cells = cells.take(keep)
            active, p, x, low, high = (a[keep] for a in (active, p, x, low, high))
