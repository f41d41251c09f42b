"""The CDF of Student's t, several times faster than SciPy's on many values for each df.

With w = ±sqrt((df − ½) log(1 + t²/df)), the CDF is nearly Φ(w). The rest, probit(CDF) / w, is so
smooth in w² / (w² + 20) that a short polynomial through SciPy's values at Chebyshev nodes matches
it to about seven digits.
"""

import numpy as np
from scipy import special

from posterity._predictive.component import Array

_BEND, _REACH = 20.0, 100.0  # of w²; the few values beyond the reach go to SciPy
_STRETCH = 2 * (_REACH + _BEND) / _REACH
_TERMS = 16
_NODES = np.cos(np.pi * (np.arange(_TERMS) + 0.5) / _TERMS)
_TO_COEFFICIENTS = np.linalg.inv(np.vander(_NODES))
_BLOCK = 16_384  # values at a time, which stay in the processor's cache


def cdf(df: Array, t: Array) -> Array:
    """For t shaped (draws, rows, targets) and df that broadcasts to it."""
    if df.shape[1] > 1 or t.shape[1] < 3 * _TERMS or df.min() < 2:
        return special.stdtr(df, t)
    df = np.broadcast_to(df, (len(t), 1, t.shape[2])).reshape(-1, 1)
    flat = t.swapaxes(1, 2).reshape(len(df), -1)
    squares = _BEND / (_STRETCH / (_NODES + 1) - 1)
    tails = special.stdtr(df, -np.sqrt(df * np.expm1(squares / (df - 0.5))))
    # Less one, which leaves rounding little to act on.
    coefficients = (-special.ndtri(tails) / np.sqrt(squares) - 1) @ _TO_COEFFICIENTS.T
    coefficients[:, -1] += 1
    result, step = np.empty(flat.shape), max(1, _BLOCK // flat.shape[1])
    for start in range(0, len(flat), step):
        part = slice(start, start + step)
        result[part] = _interpolated(df[part], flat[part], coefficients[part])
    return result.reshape(len(t), -1, t.shape[1]).swapaxes(1, 2)


def _interpolated(df: Array, t: Array, coefficients: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        squares = (df - 0.5) * np.log1p(t * t / df)
        place, ratio = _STRETCH * squares / (squares + _BEND) - 1, np.zeros(t.shape)
        for coefficient in coefficients.T:
            ratio *= place
            ratio += coefficient[:, None]
        result = special.ndtr(ratio * np.copysign(np.sqrt(squares), t))
    if (far := squares > _REACH).any():
        result[far] = special.stdtr(np.broadcast_to(df, t.shape)[far], t[far])
    return result
