"""Scores of a predictive distribution against observations.

Each is a mean over rows; ``pointwise=True`` gives the ``(rows,)`` values instead. With several
targets the log density is joint, and the other scores are averaged over the targets.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from posterity._errors import warn
from posterity._pairing import warn_if_reordered
from posterity._predictive import checks, operations
from posterity._predictive.component import Array
from posterity._predictive.crps import crps as crps_of_chunk
from posterity._predictive.predictive import Predictive
from posterity._predictive.sampled import Custom

# A float, or an array with pointwise=True.
Score = Any


def log_density(
    pred: Predictive,
    y: ArrayLike,
    *,
    pointwise: bool = False,
    right_censored: ArrayLike | None = None,
    left_censored: ArrayLike | None = None,
) -> Score:
    """The log predictive density (or mass) of y. Higher is better.

    A censored row scores the log probability of lying above (right) or below (left) its y.
    """
    values = operations.log_prob(pred, y, _censoring(pred, y, right_censored, left_censored))
    if len(ruled_out := np.flatnonzero(np.isneginf(values))):
        warn(
            f"The prediction rules out y in {len(ruled_out)} of {len(values)} rows, first in row "
            f"{operations.row_labels(pred)[ruled_out[0]]}, so the log density is -inf. Correct "
            "those rows, or fit with a likelihood that allows their values."
        )
    return _reduce(values, pointwise)


def rmse(pred: Predictive, y: ArrayLike) -> float:
    """The root mean squared error of the predictive mean."""
    return float(np.sqrt(np.mean(_residuals(pred, y, "rmse") ** 2)))


def mae(pred: Predictive, y: ArrayLike, *, pointwise: bool = False) -> Score:
    """The absolute error of the predictive mean."""
    return _reduce(np.abs(_residuals(pred, y, "mae")), pointwise)


def crps(pred: Predictive, y: ArrayLike, *, pointwise: bool = False) -> Score:
    """``∫ (F(x) − [x ≥ y])² dx``, in the target's units. Lower is better.

    Exact for one Gaussian. For mixtures a row's error is about 0.3%, and seldom 1%; it averages
    out over rows.
    """
    pred._need_numbers("crps")
    observed = pred._observed(y)
    values = pred._chunks.collect(lambda mixture, rows: crps_of_chunk(mixture, observed[rows]))
    return _reduce(values, pointwise)


def chi2(pred: Predictive, y: ArrayLike, *, pointwise: bool = False) -> Score:
    """``((y − mean) / std)²``: near 1 if the sds are right, above it if they are too small."""
    return _reduce((_residuals(pred, y, "chi2") / pred.std) ** 2, pointwise)


def coverage(
    pred: Predictive,
    y: ArrayLike,
    level: float = 0.9,
    *,
    pointwise: bool = False,
    right_censored: ArrayLike | None = None,
    left_censored: ArrayLike | None = None,
) -> Score:
    """The share of y inside ``pred.interval(level)``, ends included.

    A censored row counts by the predicted chance that its true value is inside.
    """
    censoring = _censoring(pred, y, right_censored, left_censored)
    return _reduce(operations.covered(pred, y, level, censoring), pointwise)


def width(pred: Predictive, level: float = 0.9, *, pointwise: bool = False) -> Score:
    """The width of ``pred.interval(level)``."""
    pred._need_numbers("width")
    lower, upper = pred.interval(level)
    return _reduce(upper - lower, pointwise)


def accuracy(pred: Predictive, y: ArrayLike, *, pointwise: bool = False) -> Score:
    """The share of rows whose most probable class is y."""
    probs, truth = _classified(pred, y, "accuracy")
    return _reduce(probs.argmax(axis=1) == truth, pointwise)


def brier(pred: Predictive, y: ArrayLike, *, pointwise: bool = False) -> Score:
    """``Σ_classes (p − [class = y])²``, from 0 to 2. Lower is better."""
    errors, truth = _classified(pred, y, "brier")
    errors[np.arange(len(truth)), truth] -= 1
    return _reduce((errors**2).sum(axis=1), pointwise)


def ece(pred: Predictive, y: ArrayLike, *, bins: int = 15) -> float:
    """Expected calibration error: |accuracy − confidence| over equal-width bins of confidence."""
    bins = checks.positive_integer(bins, "bins")
    return calibration_error(*_classified(pred, y, "ece"), bins=bins)


def calibration_error(
    probs: Array, truth: Array, weights: Array | None = None, bins: int = 15
) -> float:
    """`ece` from ``(rows, classes)`` probabilities and the position of each true class."""
    weights = np.ones(len(truth)) if weights is None else weights
    confidence, correct = probs.max(axis=1), probs.argmax(axis=1) == truth
    which = np.clip(np.ceil(confidence * bins).astype(int) - 1, 0, bins - 1)
    return float(np.abs(np.bincount(which, weights * (correct - confidence))).sum() / weights.sum())


def summary(
    pred: Predictive,
    y: ArrayLike,
    level: float = 0.9,
    *,
    right_censored: ArrayLike | None = None,
    left_censored: ArrayLike | None = None,
) -> dict[str, float]:
    """Every score that applies, by name. With censored rows, none that needs the true value."""
    level = checks.probability(level, "level")
    if (censoring := _censoring(pred, y, right_censored, left_censored)) is not None:
        above, below = censoring > 0, censoring < 0
        return {
            "log_density": log_density(pred, y, right_censored=above, left_censored=below),
            "coverage": coverage(pred, y, level, right_censored=above, left_censored=below),
            "width": width(pred, level),
        }
    result = {"log_density": log_density(pred, y)}
    if pred._is_classification:
        return result | {
            "accuracy": accuracy(pred, y),
            "brier": brier(pred, y),
            "ece": ece(pred, y),
        }
    if any(isinstance(part, Custom) and part.samples is None for part in pred._chunks.first):
        return result
    return result | {
        "rmse": rmse(pred, y),
        "mae": mae(pred, y),
        "crps": crps(pred, y),
        "chi2": chi2(pred, y),
        "coverage": coverage(pred, y, level),
        "width": width(pred, level),
    }


def _censoring(
    pred: Predictive, y: ArrayLike, right: ArrayLike | None, left: ArrayLike | None
) -> Array | None:
    if right is None and left is None:
        return None
    pred._need_numbers("Censoring")
    warn_if_reordered(pred._index, right_censored=right, left_censored=left)
    return checks.censoring_of(right, left, pred._observed(y).shape)


def _residuals(pred: Predictive, y: ArrayLike, score: str) -> Array:
    pred._need_numbers(score)
    return pred._out(pred._observed(y)) - pred.mean


def _classified(pred: Predictive, y: ArrayLike, score: str) -> tuple[Array, Array]:
    pred._need_classes(score)
    return pred.probs, pred._observed(y)[:, 0]


def _reduce(values: Array, pointwise: bool) -> Score:
    by_row = values.reshape(len(values), -1).mean(axis=1)
    return by_row if pointwise else float(by_row.mean())
