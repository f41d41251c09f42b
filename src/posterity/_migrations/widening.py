"""The extra uncertainty away from the training values that regressors of format 1 carry.

Each posterior draw is moved by its own multiple of sqrt(Σ_j (slope_j × gap_j(x))²), where gap_j is
the distance to the nearest training value of feature j, beyond their usual spacing. New fits have
that uncertainty inside the posterior.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from posterity._codec import saved_as
from posterity._estimators.single import SingleFit
from posterity._families import Scaling
from posterity._predictive import Component, Normal, Predictive, transform

_TAIL_DF = 1.5
_MOST_SD = 2.0
_MOST_LOG_SD = 0.7
_LEAST_DRAWS = 32


@saved_as("table.WidenedFit")
@dataclass(frozen=True, eq=False, kw_only=True)
class WidenedFit(SingleFit):
    scaling: Scaling
    slopes: np.ndarray
    """(features, targets)"""
    stretches: list[np.ndarray]
    """For each feature, the ends of the stretches that hold data: low, high, low, high, ..."""
    spacings: np.ndarray

    def predict_scaled(self, features: np.ndarray) -> Predictive:
        return transform(super().predict_scaled(features), partial(self._apply, features))

    def _apply(self, features: np.ndarray, parts: list[Component], rows: slice) -> list[Component]:
        scaling = self.scaling
        gaps = np.column_stack(list(map(_gaps, features[rows].T, self.stretches)))
        gaps = np.maximum(gaps - self.spacings[None], 0)
        most = np.minimum(_MOST_SD, _MOST_LOG_SD / scaling.factor) if scaling.log else _MOST_SD
        sd = most * np.tanh(np.sqrt(gaps**2 @ self.slopes**2) / most)
        return [_widened(part, sd, heavy=not scaling.log) for part in parts] if sd.any() else parts


def _gaps(values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    place, bounds = np.searchsorted(ends, values), np.concatenate([[-np.inf], ends, [np.inf]])
    nearest = np.minimum(values - bounds[place], bounds[place + 1] - values)
    return np.where(place % 2 == 0, nearest, 0)


def _widened(part: Component, sd: np.ndarray, *, heavy: bool) -> Component:
    draws = part.shape[0]
    if isinstance(part, Normal) and (draws < _LEAST_DRAWS or not heavy):
        return Normal(part.loc, part.scale, np.hypot(part.loc_sd, sd[None]))
    multiples = special.stdtrit(_TAIL_DF, (np.arange(draws) + 0.5) / draws)
    multiples /= multiples.std() or 1
    return part.shifted(np.random.default_rng(0).permutation(multiples)[:, None, None] * sd[None])
