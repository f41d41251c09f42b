"""The CDF of Student's t, several times faster than SciPy's on many values for each df.

With w = ±sqrt((df − ½) log(1 + t²/df)), the CDF is nearly Φ(w). The rest, probit(CDF) / w, is so
smooth in w² that a short polynomial through SciPy's values at Chebyshev nodes matches it to about
seven digits.
"""

import numpy as np
from scipy import special

from posterity._predictive.component import Array

_REACH = 16.0  # of w²; the few values beyond go to SciPy
_TERMS = 12
_NODES = np.cos(np.pi * (np.arange(_TERMS) + 0.5) / _TERMS)
_TO_COEFFICIENTS = np.linalg.inv(np.vander(_NODES))
_BLOCK = 16_384  # values at a time, which stay in the processor's cache


def cdf(df: Array, t: Array) -> Array:
    """For t shaped (draws, rows, targets) and df that broadcasts to it."""
    if df.shape != (len(t), 1, 1) or t[0].size < 4 * _TERMS or df.min() < 2:
        return special.stdtr(df, t)
    df, flat = df[:, 0], t.reshape(len(t), -1)
    squares = (_NODES + 1) * _REACH / 2
    tails = special.stdtr(df, -np.sqrt(df * np.expm1(squares / (df - 0.5))))
    coefficients = (-special.ndtri(tails) / np.sqrt(squares)) @ _TO_COEFFICIENTS.T
    result, step = np.empty(flat.shape), max(1, _BLOCK // flat.shape[1])
    for start in range(0, len(flat), step):
        part = slice(start, start + step)
        result[part] = _interpolated(df[part], flat[part], coefficients[part])
    return result.reshape(t.shape)


def _interpolated(df: Array, t: Array, coefficients: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        squares = (df - 0.5) * np.log1p(t * t / df)
        place, ratio = squares * (2 / _REACH) - 1, np.zeros(t.shape)
        for coefficient in coefficients.T:
            ratio *= place
            ratio += coefficient[:, None]
        result = special.ndtr(ratio * np.copysign(np.sqrt(squares), t))
    far = squares > _REACH
    result[far] = special.stdtr(np.broadcast_to(df, t.shape)[far], t[far])
    return result
