"""The CDF of Student's t, many times faster than SciPy's on many values for each df.

With x = df / (df + t²) and v = |t| √x, the tail beyond t is x^(df/2) times a Mills ratio. That is
so smooth in 1 / (v + 4) that a short polynomial through SciPy's values at Chebyshev nodes matches
it to about eight digits, however far out. The density is a power of the same x.
"""

import functools

import numpy as np
from scipy import special

from posterity._predictive.component import Array

_BEND, _TERMS = 4.0, 11
_LEAST_LOG = -650.0  # of the tail at the last node; soon after it underflows
_NODES = (1 + np.cos(np.pi * (np.arange(_TERMS) + 0.5) / _TERMS)) / 2
_BLOCK = 12_000  # values at a time, which stay in the processor's cache


def log_constant(df: Array) -> Array:
    """Of the density."""
    return -special.betaln(0.5, df / 2) - np.log(df) / 2


@np.errstate(over="ignore")
def cdf_and_density(df: Array, t: Array) -> tuple[Array, Array]:
    """For t shaped (draws, rows, targets) and df that broadcasts to it."""
    if df.shape[1] > 1 or df.min() < 1:
        log_density = log_constant(df) - (df + 1) / 2 * np.log1p(t * t / df)
        return special.stdtr(df, t), np.exp(log_density)
    df = np.broadcast_to(df, (len(t), 1, t.shape[2])).reshape(-1, 1)
    flat, terms = t.swapaxes(1, 2).reshape(len(df), -1), _terms(df.tobytes())
    result, step = np.empty((2, *flat.shape)), max(1, _BLOCK // flat.shape[1])
    for start in range(0, len(flat), step):
        part = slice(start, start + step)
        _interpolate(df[part], flat[part], terms[:, part], *result[:, part])
    cdf, density = result.reshape(2, len(t), -1, t.shape[1]).swapaxes(2, 3)
    return cdf, density


@functools.lru_cache(maxsize=8)
def _terms(packed_df: bytes) -> Array:
    """(1 + terms, df, 1): the density's constant, then the coefficients, highest power first."""
    df = np.frombuffer(packed_df)[:, None]
    reach = np.sqrt(-df * np.expm1(2 * _LEAST_LOG / df))
    places = _NODES * reach / (reach + _BEND)
    v = _BEND * places / (1 - places)
    log_x = np.log1p(-v * v / df)
    ratios = special.stdtr(df, -v * np.exp(-log_x / 2)) / np.exp(df / 2 * log_x)
    # The ratio is ½ at the centre, exactly, so that the two sides meet.
    slopes = (ratios * (v + _BEND) - _BEND / 2) / places
    coefficients = np.linalg.solve(np.vander(_NODES), slopes.T).T
    coefficients *= (1 + _BEND / reach) ** np.arange(_TERMS)[::-1]
    return np.hstack([np.exp(log_constant(df)), coefficients]).T[..., None]


def _interpolate(df: Array, t: Array, terms: Array, cdf: Array, density: Array) -> None:
    odds = t * t * (1 / df)
    power = np.exp(np.log1p(odds) * (df / -2))
    root = np.sqrt(1 / (1 + odds))
    np.multiply(power * root, terms[0], out=density)
    v = np.minimum(np.abs(t), 1e300) * root
    inverse = 1 / (v + _BEND)
    v *= inverse
    tail = v * terms[1]
    for coefficient in terms[2:]:
        tail += coefficient
        tail *= v
    tail += _BEND / 2
    tail *= inverse
    tail *= power
    np.abs(np.subtract(t > 0, tail, out=cdf), out=cdf)
