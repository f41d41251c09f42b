"""Measurements with Gaussian noise."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from posterity import _predictive
from posterity._families.base import Likelihood, Params, Setting, register
from posterity._families.location_scale import NOISE_PRIOR, LocationScale
from posterity._families.special import normal_log_density, normal_log_tail
from posterity._jax import Array


@dataclass(frozen=True)
class Gaussian(Likelihood):
    """y ~ N(mean, noise_sd² + resolution²/12).

    Args:
        noise_sd: A number (or one a target), a prior to learn it under, or `"input"` for a
            `log_sd` head beside the `mean` head.
        resolution: The step in which y is recorded. It sets a floor under the noise, without
            which the density can pile up on repeated values.
    """

    noise_sd: Setting = NOISE_PRIOR
    resolution: float | Sequence[float] = field(default=0.0, kw_only=True)


@register("gaussian", "likelihood.Gaussian")
@dataclass(frozen=True)
class GaussianFamily(LocationScale, Gaussian):
    normal = True

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        z, log_scale = self._standardised(outputs, y, params)
        return normal_log_density(z) - log_scale

    def log_tail(self, outputs: Array, y: Array, params: Params, upper: Array) -> Array:
        return normal_log_tail(self._standardised(outputs, y, params)[0], upper)

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.Normal(*self._location_scale(outputs, params))
