"""Positive targets whose logarithm is Gaussian."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from posterity import _predictive
from posterity._codec import saved_as
from posterity._encoding.rows import Rows
from posterity._families.base import (
    Likelihood,
    Link,
    Params,
    Prepared,
    Setting,
    Support,
    register,
)
from posterity._families.gaussian import GaussianFamily
from posterity._families.heads import Head, Heads
from posterity._families.location_scale import NOISE_PRIOR, LocationScale
from posterity._families.scaling import Scaling, check_continuous, standardising, steps
from posterity._families.special import normal_log_density, normal_log_tail
from posterity._jax import Array, jnp

# Where log y has less than this sd, no noise under the ceiling can move a mean far.
_NARROW = 0.2


@dataclass(frozen=True)
class LogNormal(Likelihood):
    """log y ~ N(mean, noise_sd² + resolution²/12), for positive, skewed targets.

    The arguments are those of `Gaussian`, on the scale of log y.
    """

    noise_sd: Setting = NOISE_PRIOR
    resolution: float | Sequence[float] = field(default=0.0, kw_only=True)


@register("lognormal", "likelihood.LogNormal")
@dataclass(frozen=True)
class LogNormalFamily(LocationScale, LogNormal):
    link, support, normal = Link.LOG, Support.POSITIVE, True
    remedy = 'For a target with zeros use likelihood="hurdle", and with negatives "student_t".'

    def heads(self, targets: int) -> Heads:
        return self._with_noise(Head("mean", targets, exposed=True))

    def scaled(self, rows: Rows) -> Prepared:
        findings = check_continuous(rows)
        step = steps(rows.y) / np.median(rows.y, axis=0)
        logs = np.log(rows.y) - (0 if rows.offset is None else rows.offset[:, None])
        scaling = standardising(logs, rows.weight, robust=False)
        if rows.offset is None and (not self.noise_varies or scaling.factor.max() < _NARROW):
            on_logs = GaussianFamily(self.noise_sd, resolution=self.resolution)
            scaling = replace(scaling, log=True)
            return Prepared(on_logs.in_units(scaling.factor, step), scaling, findings)
        by_mean = LogNormalByMean(self.noise_sd, resolution=self.resolution)
        unit = np.exp(scaling.shift + scaling.factor**2 / 4)
        return Prepared(by_mean.in_units(np.ones_like(step), step), Scaling.by(unit), findings)

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        z, log_scale = self._standardised(outputs, jnp.log(y), params)
        return normal_log_density(z) - log_scale - jnp.log(y)

    def log_tail(self, outputs: Array, y: Array, params: Params, upper: Array) -> Array:
        return normal_log_tail(self._standardised(outputs, jnp.log(y), params)[0], upper)

    def mean(self, outputs: Array, params: Params) -> Array:
        location, variance = self._location_variance(outputs, params)
        return jnp.exp(location + variance / 2)

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.LogNormal(*self._location_scale(outputs, params))


@saved_as("likelihood.LogNormalByMean")
@dataclass(frozen=True)
class LogNormalByMean(LogNormalFamily):
    """The same law with log E[y] as its head, which is how the estimators fit it.

    E[y] = exp(median's log + sd²/2) is a double exponential of a `log_sd` head, so one draw with
    a large sd at one row outweighs all others. Here such a draw lowers the median instead.
    """

    normal = False

    def heads(self, targets: int) -> Heads:
        return self._with_noise(Head("log_mean", targets, exposed=True), centre=-0.5, ceiling=1.2)

    def _location_variance(self, outputs: Array, params: Params) -> tuple[Array, Array]:
        log_mean, variance = super()._location_variance(outputs, params)
        return log_mean - variance / 2, variance

    def _location_scale(self, outputs: np.ndarray, params: Params) -> tuple[np.ndarray, np.ndarray]:
        log_mean, scale = super()._location_scale(outputs, params)
        return log_mean - scale**2 / 2, scale

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        root = super().fisher_root(outputs, params)
        if not self.noise_varies:
            return root
        targets = len(outputs) // 2
        return root - jnp.diag(jnp.exp(2 * outputs[targets:]), -targets) @ root
