"""From the means under two arms to their difference or ratio, with its interval."""

from typing import NamedTuple

import numpy as np

# Only a mean that was taken for zero gives the logarithm of a ratio this size.
_LOG_UNBOUNDED = 100


class Means(NamedTuple):
    """Of a quantity under each of two arms, in each segment."""

    estimate: np.ndarray
    """(2, segments, outputs)"""
    draws: np.ndarray
    """(2, segments, draws, outputs). NaN where there is nothing to base an interval on."""

    def of_outputs(self, outputs: list[int]) -> "Means":
        return Means(self.estimate[..., outputs], self.draws[..., outputs])

    def compared(self, ratio: bool, reference: int | None, level: float) -> dict[str, np.ndarray]:
        """The result's columns, each shaped (segments, outputs).

        With a `reference`, each segment's effect is compared with that segment's in turn.
        """
        estimate, draws = self
        if ratio:
            # A ratio is a difference of logarithms. A corrected draw of a small mean may fall
            # below zero, which counts as zero, and so puts that draw's ratio at an extreme.
            estimate = np.log(np.where(estimate > 0, estimate, np.nan))
            draws = np.log(np.maximum(draws, np.finfo(float).tiny))
        estimate, draws = estimate[1] - estimate[0], draws[1] - draws[0]
        if reference is not None:
            estimate, draws = estimate - estimate[reference], draws - draws[reference]
        lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=1)
        positive = (draws > 0).mean(axis=1)
        if reference is not None:
            positive[reference] = np.nan
        unknown = np.isnan(estimate) | np.isnan(lower) | (draws.shape[1] == 1)
        lower, upper, positive = np.where(unknown, np.nan, [lower, upper, positive])
        if ratio:
            ends = np.array([lower, upper])
            ends = np.where(np.abs(ends) > _LOG_UNBOUNDED, np.copysign(np.inf, ends), ends)
            lower, upper = np.exp(ends)
            estimate = np.exp(estimate)
        return {"mean": estimate, "lower": lower, "upper": upper, "prob_positive": positive}
