"""The share of rows that outlast each time: as a model predicts it, and by Kaplan and Meier."""

import numpy as np
import pandas as pd

from posterity._decisions.segments import Segments
from posterity._evaluation.scorecard import Tree
from posterity._predictive import Marginals, Predictive, by_chunk, draw_sums, draw_weights
from posterity._predictive.component import three_axes

_MODEL_TIMES, _OBSERVED_TIMES = 25, 200
_RISKS = np.array(["highest risk", "middle", "lowest risk"])


def curves(
    pred: Predictive, y: np.ndarray, censored: np.ndarray, segments: Segments, level: float
) -> Tree:
    """One for each segment. `pred` has joint draws of the function, for one target.

    Both kinds are given on even grids, so the tree tells no row's own time.
    """
    start = min(0.0, y.min())
    times = np.linspace(start, y.max(), _MODEL_TIMES)
    # Every time is taken in one pass, as if it were another target.
    alive = draw_sums(
        pred,
        lambda part: np.concatenate([part.tail(three_axes(t), True) for t in times], axis=2),
        segments.shares,
        segments.codes,
    )
    weights = draw_weights(pred)
    tails = [(1 - level) / 2, (1 + level) / 2]
    lower, upper = np.quantile(alive, tails, axis=1, weights=weights, method="inverted_cdf")
    lines = []
    for place, rows in enumerate(segments.rows):
        followed = np.linspace(start, y[rows].max(), _OBSERVED_TIMES)
        observed = kaplan_meier(y[rows], censored[rows], segments.weights[rows], followed)
        lines.append(
            {
                "segment": None if segments.labels is None else str(segments.labels[place]),
                "mean": (weights @ alive[place]).tolist(),
                "lower": lower[place].tolist(),
                "upper": upper[place].tolist(),
                "followed": followed.tolist(),
                "observed": observed.tolist(),
            }
        )
    return {"times": times.tolist(), "level": level, "curves": lines}


def kaplan_meier(
    y: np.ndarray, censored: np.ndarray, weights: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """The product, over each time so far, of the share of those at risk who outlasted it."""
    distinct, place = np.unique(y, return_inverse=True)
    at_risk = np.cumsum(np.bincount(place, weights)[::-1])[::-1]
    outlasted = 1 - np.bincount(place, weights * ~censored) / at_risk
    return np.r_[1, np.cumprod(outlasted)][np.searchsorted(distinct, times, "right")]


def by_risk(pred: Predictive, y: np.ndarray, weights: np.ndarray) -> Segments:
    """Thirds of the rows, by their predicted chance of outlasting the median time."""

    def outlasts(chunk: Marginals, rows: slice) -> np.ndarray:
        return chunk.tail(np.full(chunk.shape, np.median(y)), True)[:, 0]

    chance = by_chunk(pred, outlasts)
    third = np.searchsorted(np.quantile(chance, [1 / 3, 2 / 3]), chance)
    present, codes = np.unique(third, return_inverse=True)
    return Segments(pd.Index(_RISKS[present]), codes, weights)
