"""Positive amounts whose spread grows with their mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from posterity import _predictive
from posterity._encoding.rows import Rows
from posterity._families.base import (
    Family,
    Likelihood,
    Link,
    Params,
    Prepared,
    Setting,
    Support,
    column,
    register,
)
from posterity._families.heads import Head, Heads, Role
from posterity._families.scaling import (
    LEAST_RESOLUTION,
    Scaling,
    check_continuous,
    mean_rate,
    steps,
)
from posterity._families.special import excess, log_concave_tail, stirling_error, trigamma_excess
from posterity._jax import Array, jnp
from posterity._priors import LOG_ROOT_2PI, LogNormal


@dataclass(frozen=True)
class Gamma(Likelihood):
    """Positive amounts with mean exp(log_mean) and a standard deviation of cv times that.

    Args:
        cv: The coefficient of variation: a number (or one a target), a prior to learn it under,
            or `"input"` for a `log_cv` head. The gamma's shape is 1 / cv².
        resolution: The step in which y is recorded, as a share of y. Its square over 12 is added
            to cv², as a floor.
    """

    cv: Setting = LogNormal(-0.5, 1.5)
    resolution: float | Sequence[float] = field(default=0.0, kw_only=True)


@register("gamma", "likelihood.Gamma")
@dataclass(frozen=True)
class GammaFamily(Family, Gamma):
    link, support = Link.LOG, Support.POSITIVE
    quantities, noise = ("cv", "resolution"), "cv"
    remedy = 'For a target with zeros use likelihood="hurdle", and with negatives "student_t".'

    def heads(self, targets: int) -> Heads:
        mean = Head("log_mean", targets, exposed=True)
        noise = Head("log_cv", targets, Role.NOISE, -0.5, 1.5, 0.5, ceiling=1.5)
        return Heads(mean, noise) if self.noise_varies else Heads(mean)

    def scaled(self, rows: Rows) -> Prepared:
        findings = check_continuous(rows)
        step = np.maximum(steps(rows.y) / np.median(rows.y, axis=0), LEAST_RESOLUTION)
        floored = self if np.any(self.resolution) else replace(self, resolution=step.tolist())
        return Prepared(floored, Scaling.by(mean_rate(rows.y, rows.weight, rows.offset)), findings)

    def _log_mean_shape(self, outputs: Array, params: Params) -> tuple[Array, Array]:
        if self.noise_varies:
            log_mean, log_cv = jnp.split(outputs, 2)
            square = jnp.exp(2 * log_cv)
        else:
            log_mean, square = outputs, column(params, "cv") ** 2
        return log_mean, 1 / (square + column(params, "resolution") ** 2 / 12)

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        log_mean, shape = self._log_mean_shape(outputs, params)
        return _log_peak(shape) - shape * excess(jnp.log(y) - log_mean) - jnp.log(y)

    def log_tail(self, outputs: Array, y: Array, params: Params, upper: Array) -> Array:
        log_mean, shape = self._log_mean_shape(outputs, params)
        peak = _log_peak(shape)
        return log_concave_tail(lambda u: peak - shape * excess(u), jnp.log(y) - log_mean, upper)

    def mean(self, outputs: Array, params: Params) -> Array:
        return jnp.exp(self._log_mean_shape(outputs, params)[0])

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        shape = self._log_mean_shape(outputs[:, None], params)[1][:, 0]
        roots = [jnp.sqrt(shape)]
        if self.noise_varies:
            above_floor = jnp.exp(2 * jnp.split(outputs, 2)[1]) * shape
            roots.append(2 * above_floor * shape * jnp.sqrt(trigamma_excess(shape)))
        return jnp.diag(jnp.concatenate(roots))

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        mean, *varying = np.split(np.exp(outputs), 1 + self.noise_varies, axis=-1)
        cv = varying[0] if varying else params["cv"]
        return _predictive.Gamma(mean, 1 / (cv**2 + params["resolution"] ** 2 / 12))


def _log_peak(shape: Array) -> Array:
    """The log density of log y at its mode, which is the log mean."""
    return jnp.log(shape) / 2 - LOG_ROOT_2PI - stirling_error(shape)
