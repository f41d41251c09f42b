"""The CDF of each component, and the quantiles of their mixture, in ONNX's standard operators.

Those have the error function, but no gamma or beta function.
"""

from collections.abc import Callable, Sequence
from functools import partial, singledispatch
from typing import Any

import numpy as np
from scipy import special

from posterity._errors import PosterityError
from posterity._export.graph import Tensor, constant, repeat_while
from posterity._predictive import (
    Beta,
    Binomial,
    Blend,
    Component,
    ExtraZeros,
    Gamma,
    LogNormal,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
    ZeroInflated,
)

Weighted = Sequence[tuple[np.ndarray, Component]]
"""Components, each after the weights of its draws."""

_GRID = 1024
_MOST_HALVINGS, _MOST_TERMS = 80, 20_000


def average(parts: Weighted, of: Callable[[Component], Any]) -> Tensor:
    """Over the draws, which are the third axis from the end. That axis stays."""
    first, *others = ((weights[:, None, None] * of(part)).sum(-3) for weights, part in parts)
    return sum(others, first)


def interval(parts: Weighted, mean: Tensor, unit: np.ndarray, level: float) -> Tensor:
    """(2, 1, rows, targets): each end is the least y whose CDF reaches its level, by bisection.

    `unit` is about each target's sd. The search runs on a scale that suits the support.
    """
    levels = np.array([1 - level, 1 + level]).reshape(2, 1, 1, 1) / 2
    laws = [part for _, part in parts]
    counts, lowest = all(law.counts for law in laws), min(law.support[0] for law in laws)
    # By Markov's inequality, no quantile of an amount is further above its mean than this.
    start, end, unit = -40.0, float(-np.log((1 - level) / 2)), 0 * unit if lowest == 0 else unit
    if lowest < 0:
        start, end = -20.0, 20.0
    elif max(law.support[1] for law in laws) == 1:
        start, end = -40.0, 40.0

    def place(at: Any) -> Any:
        if lowest < 0:
            return mean + unit * np.sinh(at)
        if end == 40:
            return special.expit(at)
        y = np.where(at < start + 1, 0.0, mean * np.exp(at))
        return np.floor(y) if counts else y

    def halve(_: Any, low: Any, high: Any) -> tuple[Any, ...]:
        middle = (low + high) / 2
        y = place(middle)
        reached = average(parts, lambda part: _cdf(part, y)) >= levels - 1e-12
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        if counts:  # A gap of one is closed, unless the lower end is a zero that was never tried.
            top = place(high)
            return (top - place(low) - np.where(low == start, 0.0, 1.0) > 0).any(), low, high
        return (high - low > 2e-6).any(), low, high

    zeros = 0 * mean + 0 * levels
    return place(repeat_while(halve, zeros + start, zeros + end, most=_MOST_HALVINGS)[1])


@singledispatch
def _cdf(law: Component, y: Any) -> Any:
    raise PosterityError(f"A {type(law).__name__} prediction cannot be exported.")


@_cdf.register
def _(law: Blend, y: Any) -> Any:
    return sum(share * _cdf(part, y) for share, part in law.pieces())


@_cdf.register
def _(law: ZeroInflated, y: Any) -> Any:
    zero = special.expit(law.log_odds_of_zero)
    return np.where(y < 0, 0.0, zero + (1 - zero) * _cdf(law.positive, y))


@_cdf.register
def _(law: Normal, y: Any) -> Any:
    return _normal((y - law.loc) / law.scale)


@_cdf.register
def _(law: LogNormal, y: Any) -> Any:
    return _normal((np.log(y.clip(1e-300)) - law.loc) / law.scale)


@_cdf.register
def _(law: StudentT, y: Any) -> Any:
    """From a table for each draw's degrees of freedom, on an even grid of t / (2 + |t|)."""
    grid = np.linspace(-1, 1, _GRID + 1)
    with np.errstate(divide="ignore"):
        table = special.stdtr(law.df.reshape(-1, 1), 2 * grid / (1 - np.abs(grid)))
    t = (y - law.loc) / law.scale
    place = ((t / (2 + abs(t)) + 1) * (_GRID / 2)).clip(0, _GRID - 1e-6)
    left = np.floor(place)
    at = left.astype(np.int64) + _GRID * np.arange(law.df.size).reshape(law.df.shape)
    low, rise = (
        constant(v.ravel(), np.float32).take(at, 0) for v in (table[:, :-1], np.diff(table))
    )
    return low.astype(float) + (place - left) * rise.astype(float)


@_cdf.register
def _(law: Gamma, y: Any) -> Any:
    return _gamma(law.concentration, y.clip(0) * law.concentration / law.mean)


@_cdf.register
def _(law: Beta, y: Any) -> Any:
    mean, y = law.mean.clip(1e-300, 1 - 2**-53), y.clip(0, 1)
    return _beta(mean * law.concentration, (1 - mean) * law.concentration, y, 1 - y)


@_cdf.register
def _(law: Poisson, y: Any) -> Any:
    return np.where(y < 0, 0.0, 1 - _gamma(np.floor(y.clip(0)) + 1, law.rate))


@_cdf.register
def _(law: NegativeBinomial, y: Any) -> Any:
    r, whole = law.concentration, law.concentration + law.mean
    return np.where(y < 0, 0.0, _beta(r, np.floor(y.clip(0)) + 1, r / whole, law.mean / whole))


@_cdf.register
def _(law: ExtraZeros, y: Any) -> Any:
    return np.where(y < 0, 0.0, law.extra + (1 - law.extra) * _cdf(law.rest, y))


@_cdf.register
def _(law: Binomial, y: Any) -> Any:
    count, chances = np.floor(y.clip(0)), (special.expit(-law.logit), special.expit(law.logit))
    below = _beta(np.maximum(law.trials - count, 1), count + 1, *chances)
    return np.where(y < 0, 0.0, np.where(count < law.trials, below, 1.0))


def _normal(z: Any) -> Any:
    return (1 + Tensor("Erf", (z / np.sqrt(2)).astype(np.float32)).astype(float)) / 2


def _gamma(a: Any, x: Any) -> Any:
    """The regularised lower incomplete gamma function, by the fraction for the nearer tail
    (DLMF 8.9.1 and 8.9.2)."""
    below = x < a + 1

    def terms(m: Any) -> tuple[Any, Any]:
        odd, even = _beta_terms(a, 0.0, x, m)
        return np.where(below, odd, (m + 1 - a) / x), np.where(below, even, (m + 1) / x)

    front = np.exp(a * np.log(x) - x - _log_gamma(a))
    tail = front / (np.where(below, a, x) * _fraction(terms, front))
    return np.where(below, tail, 1 - tail)


def _beta(a: Any, b: Any, x: Any, rest: Any) -> Any:
    """The regularised incomplete beta function, where `rest` is 1 − x."""
    ways = _log_gamma(a + b) - _log_gamma(a) - _log_gamma(b)
    front = np.exp(a * np.log(x) + b * np.log(rest) + ways)
    # The fraction converges fast below the mean, and I(a, b, x) = 1 − I(b, a, 1 − x).
    below = x * (a + b + 2) < a + 1
    a, b, x = np.where(below, a, b), np.where(below, b, a), np.where(below, x, rest)
    tail = front / (a * _fraction(partial(_beta_terms, a, x, b * x), front))
    return np.where(below, tail, 1 - tail)


def _beta_terms(a: Any, x: Any, bx: Any, m: Any) -> tuple[Any, Any]:
    """DLMF 8.17.23. As x → 0 with b x fixed, they become those of the gamma function."""
    odd = -(a + m) * (bx + (a + m) * x) / ((a + 2 * m) * (a + 2 * m + 1))
    return odd, (m + 1) * (bx - (m + 1) * x) / ((a + 2 * m + 1) * (a + 2 * m + 2))


def _fraction(terms: Callable[[Any], tuple[Any, Any]], like: Any) -> Any:
    """1 + d₁ / (1 + d₂ / (1 + …)) by Lentz's method, where `terms(m)` gives d₂ₘ₊₁ and d₂ₘ₊₂."""

    def two_terms(count: Any, value: Any, upper: Any, lower: Any) -> tuple[Any, ...]:
        before = value
        for term in terms(count.astype(float)):
            upper, lower = 1 + term / upper + 1e-150, 1 / (1 + term * lower + 1e-150)
            value = value * upper * lower
        return (abs(value / before - 1) > 1e-9).any(), value, upper, lower

    zeros = 0 * like
    return repeat_while(two_terms, zeros + 1, zeros + 1, zeros, most=_MOST_TERMS)[0]


def _log_gamma(x: Any) -> Any:
    """Stirling's series, six steps up."""
    z, product = x + 6, x * (x + 1) * (x + 2) * (x + 3) * (x + 4) * (x + 5)
    series = (1 / 12 - (1 / 360 - 1 / (1260 * z * z)) / (z * z)) / z
    return (z - 0.5) * np.log(z) - z + np.log(2 * np.pi) / 2 + series - np.log(product)
