"""Measurements with Gaussian noise."""

from dataclasses import dataclass

import numpy as np

from posterity import _predictive
from posterity._families.base import Params, register
from posterity._families.location_scale import LocationScale
from posterity._families.special import normal_log_density, normal_log_tail
from posterity._jax import Array


@register("gaussian", "likelihood.Gaussian")
@dataclass(frozen=True)
class Gaussian(LocationScale):
    """y ~ N(mean, noise_sd² + resolution²/12).

    Args:
        noise_sd: A number (or one a target), a prior to learn it under, or `"input"` for a
            `log_sd` head beside the `mean` head.
        resolution: The step in which y is recorded. It sets a floor under the noise, without
            which the density can pile up on repeated values.
    """

    _normal = True

    def _log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        z, log_scale = self._standardised(outputs, y, params)
        return normal_log_density(z) - log_scale

    def _log_tail(self, outputs: Array, y: Array, params: Params, upper: Array) -> Array:
        return normal_log_tail(self._standardised(outputs, y, params)[0], upper)

    def _component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.Normal(*self._location_scale(outputs, params))
