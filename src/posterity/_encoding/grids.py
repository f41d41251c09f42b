"""How finely a quantity was recorded, and whether one value stands out."""

import math
from typing import Any

import numpy as np

_FEW_VALUES = 10
_FINEST_GRID = 1e-9  # as a share of the range


def resolution(values: Any) -> float:
    """The spacing of the grid on which values were recorded, or 0 if there is none.

    A few values that are each repeated have their smallest gap, on a grid or not.
    """
    values = _finite(values)
    distinct = np.unique(values)
    if len(distinct) < 2:
        return 0.0
    size = np.abs(distinct).max()
    rounding = 4 * np.spacing(size)
    distinct = distinct[np.append(True, np.diff(distinct) > rounding)]
    if len(distinct) < 2:
        return 0.0
    offsets, gap = distinct - distinct[0], float(np.diff(distinct).min())
    step = _decimal_grid(offsets, gap, rounding, margin=1000)
    if size < 1e38 and (distinct.astype(np.float32) == distinct).all():
        # Rounding to float32 lays a fine binary grid over the one that was recorded.
        single = float(np.spacing(np.float32(size)))
        if step <= single:
            margin = max(8, 2 * 1e4 ** (1 / (len(distinct) - 1)))
            step = _decimal_grid(offsets, gap, single, margin=margin) or step
    if len(distinct) <= _FEW_VALUES and len(values) >= 3 * len(distinct):
        return round(gap / step) * step if step else gap
    return step or _even_grid(offsets, gap)


def _decimal_grid(offsets: np.ndarray, gap: float, error: float, *, margin: float) -> float:
    """The coarsest grid of whole multiples of a power of ten, well above the rounding error."""
    power = math.ceil(math.log10(gap))
    while (unit := 10.0**power) >= max(margin * error, _FINEST_GRID * offsets[-1]):
        counts = np.round(offsets / unit)
        if counts[-1] > 0 and np.abs(offsets - counts * unit).max() <= error:
            return float(f"{np.gcd.reduce(counts.astype(np.int64))}e{power}")
        power -= 1
    return 0.0


def _even_grid(offsets: np.ndarray, gap: float) -> float:
    """A grid of any spacing, such as thirds or rescaled integers, if neighbours on it occur."""
    if len(offsets) < 5:
        return 0.0
    gaps = np.diff(offsets)
    counts = np.cumsum(np.round(gaps / gaps[gaps < 1.5 * gap].mean()))
    step = offsets[-1] / counts[-1]
    fits = counts[-1] < 1 / _FINEST_GRID and np.abs(offsets[1:] / step - counts).max() < 0.01
    return float(step) if fits else 0.0


def point_mass(values: Any) -> tuple[float, float] | None:
    """A value held by a tenth of the rows and five times as many as any other, with its share."""
    values = _finite(values)
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return None
    second, first = np.sort(counts)[-2:]
    if first < max(0.1 * len(values), 5 * second):
        return None
    return float(distinct[counts.argmax()]), float(first / len(values))


def _finite(values: Any) -> np.ndarray:
    values = np.asarray(values, dtype=np.float64).ravel()
    return values[np.isfinite(values)]
