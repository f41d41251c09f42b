"""Split-conformal adjustment of observation intervals and of sets of classes."""

import copy

import numpy as np
from numpy.typing import ArrayLike

from posterity._errors import PosterityError
from posterity._predictive import intervals
from posterity._predictive.component import Array
from posterity._predictive.marginals import Marginals
from posterity._predictive.predictive import Predictive


def conformal_scores(pred: Predictive, y: ArrayLike) -> Array:
    """Scores ``(rows[, targets])`` of rows that the fit has not seen, sorted for each target."""
    observed = pred._observed(y)
    if pred._is_classification:
        ahead = intervals.probability_ahead(pred.probs)
        return np.sort(np.take_along_axis(ahead, observed, axis=1)[:, 0])

    def chunk(mixture: Marginals, rows: slice) -> Array:
        values = observed[rows]
        # Intervals never leave the likelihood's support, so they could not cover such a y.
        if (values != values.clip(*mixture.support)).any() or (
            mixture.counts and (values % 1).any()
        ):
            raise PosterityError(
                "y has values that the likelihood rules out (out of range, or fractional counts), "
                "so coverage cannot be guaranteed. Correct them, or choose another likelihood."
            )
        return intervals.score(mixture, values)

    return pred._out(np.sort(pred._chunks.collect(chunk), axis=0))


def with_conformal(pred: Predictive, scores: ArrayLike) -> Predictive:
    """``pred`` with observation intervals, or sets of classes, that cover at least at their level.

    That holds for each target, on average over rows exchangeable with those that gave ``scores``.
    Moments, quantiles, densities and function intervals stay as they are.
    """
    array = np.asarray(scores, dtype=np.float64)
    array = array[:, None] if array.ndim == 1 else array
    targets = 1 if pred._is_classification else pred._chunks.width or 1
    if array.shape[1:] != (targets,) or not (np.isfinite(array) & (array >= 0)).all():
        raise PosterityError(
            f"Conformal scores must be finite, non-negative and shaped (rows, {targets}); got "
            f"shape {array.shape}. Calibrate again with this model."
        )
    result = copy.copy(pred)
    result._conformal, result._results = np.sort(array, axis=0), {}
    return result
