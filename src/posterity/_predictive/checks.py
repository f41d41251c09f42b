"""Checks of what a user passes to a predictive distribution."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from posterity._errors import PosterityError
from posterity._predictive.component import Array


def probability(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise PosterityError(
            f"{name} must be a number strictly between 0 and 1, such as 0.9; got {value!r}."
        )
    return float(value)


def positive_integer(value: Any, name: str) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < 1:
        raise PosterityError(f"{name} must be a positive integer; got {value!r}.")
    return int(value)


def simplex(weights: Any) -> Array:
    """Weights scaled to sum to 1."""
    array = np.asarray(weights, dtype=np.float64)
    if array.ndim != 1 or not np.isfinite(array).all() or (array < 0).any() or not array.any():
        raise PosterityError("weights must be a 1-D array, finite, non-negative and not all zero.")
    return array / array.sum()


def observations(y: Any, rows: int, targets: int | None, names: Sequence[Any] | None) -> Array:
    """Finite float64 ``(rows, targets)``. A frame with the targets' names is matched by name."""
    if names is not None and set(getattr(y, "columns", ())) == set(names):
        y = y[list(names)]
    try:
        array = np.asarray(y, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise PosterityError(f"y must hold numbers, with none missing: {error}") from error
    array = _shaped(array, rows, targets)
    bad = np.flatnonzero(~np.isfinite(array).all(axis=1))
    if len(bad):
        raise PosterityError(
            f"y is NaN or infinite in {len(bad)} of {rows} rows, first in row {bad[0]}. "
            "Drop those rows from both X and y."
        )
    return array


def censoring_of(
    right_censored: ArrayLike | None, left_censored: ArrayLike | None, shape: tuple[int, ...]
) -> Array | None:
    """``(rows, targets)``: 1 where the true value is above y, -1 where below; None if nowhere."""
    above = _mask("right_censored", right_censored, shape)
    below = _mask("left_censored", left_censored, shape)
    if (both := (above & below).any(axis=1)).any():
        raise PosterityError(
            f"{both.sum()} row(s) are both right_censored and left_censored, first row "
            f"{both.argmax()}. The true value is above y or below it: mark one side."
        )
    return above.astype(np.int8) - below if (above | below).any() else None


def _mask(name: str, given: ArrayLike | None, shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape, bool) if given is None else np.asarray(given)
    if mask.shape not in (shape, shape[:1], (shape[0], 1)):
        raise PosterityError(
            f"{name} has shape {mask.shape}; give true or false for each of the {shape[0]} rows."
        )
    if mask.dtype != bool and (odd := set(mask.ravel().tolist()) - {0, 1}):
        raise PosterityError(
            f"{name} must be true or false in every row, but it holds {odd.pop()!r}. Pass a "
            "comparison, such as status == 0."
        )
    return np.broadcast_to(mask.astype(bool).reshape(shape[0], -1), shape)


def class_indices(y: Any, rows: int, classes: Array) -> Array:
    """The position in ``classes`` of each label, shaped ``(rows, 1)``."""
    # Object dtype would turn some dates into integers, and no dtype turns mixed lists into text.
    array = np.asarray(y, dtype=classes.dtype if classes.dtype.kind in "mM" else object)
    labels = _shaped(array, rows, 1)[:, 0].tolist()
    position = {label: i for i, label in enumerate(classes.tolist())}
    indices = np.array([position.get(label, -1) for label in labels])
    if (indices < 0).any():
        row = int(np.argmin(indices))
        raise PosterityError(
            f"y has an unknown or missing label in {(indices < 0).sum()} of {rows} rows, first "
            f"{labels[row]!r} in row {row}. The classes are {classes.tolist()}; drop the other "
            "rows, or refit with them."
        )
    return indices[:, None]


def _shaped(array: Array, rows: int, targets: int | None) -> Array:
    given = array.shape
    if array.ndim < 2:
        array = array.reshape((1, -1) if rows == 1 else (-1, 1))
    if array.shape != (rows, targets or array.shape[1]):
        expected = (rows,) if targets in (1, None) else (rows, targets)
        raise PosterityError(
            f"y has shape {given}, but the prediction has shape {expected}. "
            "Pass one observation for each predicted row."
        )
    return array
