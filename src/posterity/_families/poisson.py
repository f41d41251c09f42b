"""Counts. The network gives the logarithm of the mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from posterity import _predictive
from posterity._encoding.rows import Rows
from posterity._families.base import (
    Family,
    Likelihood,
    Link,
    Params,
    Prepared,
    Support,
    column,
    register,
)
from posterity._families.heads import Head, Heads
from posterity._families.scaling import mean_rate
from posterity._families.special import excess, stirling_error
from posterity._jax import Array, jnp
from posterity._priors import LOG_ROOT_2PI


def log_poisson(y: Array, log_mean: Array | float, factor: Array | float) -> Array:
    """At the mean factor × exp(log_mean).

    It is measured from the fit whose mean is y, so that large counts do not cancel in float32.
    """
    count = jnp.maximum(y, 1)
    gap = log_mean - jnp.log(count / factor)
    peak = -stirling_error(count) - jnp.log(count) / 2 - LOG_ROOT_2PI
    return jnp.where(y > 0, peak - count * excess(gap), -jnp.exp(gap))


@dataclass(frozen=True)
class Counts(Family):
    baseline: float | Sequence[float] | None = field(default=None, kw_only=True)

    link, support = Link.LOG, Support.COUNTS
    quantities: ClassVar[tuple[str, ...]] = ("baseline",)
    remedy = 'For a rate, pass the count and its exposure; for an amount, use likelihood="auto".'

    def heads(self, targets: int) -> Heads:
        return Heads(Head("log_mean", targets, exposed=True))

    def scaled(self, rows: Rows) -> Prepared:
        baseline = self.baseline or mean_rate(rows.y, rows.weight, rows.offset).tolist()
        return super().scaled(rows)._replace(likelihood=replace(self, baseline=baseline))

    def _baseline(self, params: Params) -> Array | float:
        return 1.0 if self.baseline is None else column(params, "baseline")

    def mean(self, outputs: Array, params: Params) -> Array:
        return self._baseline(params) * jnp.exp(outputs)


@dataclass(frozen=True)
class Poisson(Likelihood):
    """Counts whose variance equals their mean, exp(log_mean).

    Args:
        baseline: A factor on the mean (or one a target). Set it near large counts, so that the
            network's outputs stay near zero. The estimators set it to the mean count.
    """

    baseline: float | Sequence[float] | None = field(default=None, kw_only=True)


@register("poisson", "likelihood.Poisson")
@dataclass(frozen=True)
class PoissonFamily(Counts, Poisson):
    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        return log_poisson(y, outputs, self._baseline(params))

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        return jnp.diag(jnp.sqrt(params.get("baseline", 1.0)) * jnp.exp(outputs / 2))

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.Poisson(params.get("baseline", 1.0) * np.exp(outputs))
