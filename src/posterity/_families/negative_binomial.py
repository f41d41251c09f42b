"""Counts that vary more than a Poisson's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from posterity import _predictive
from posterity._families.base import Likelihood, Params, column, register
from posterity._families.poisson import Counts
from posterity._families.special import excess, stirling_error
from posterity._jax import Array, jax, jnp
from posterity._priors import LOG_ROOT_2PI, LogNormal, Positive


@dataclass(frozen=True)
class NegativeBinomial(Likelihood):
    """Counts with mean μ = exp(log_mean) and variance μ + μ²/concentration.

    Args:
        concentration: A number (or one a target), or a prior to learn it under.
        baseline: A factor on the mean, as in `Poisson`.
    """

    baseline: float | Sequence[float] | None = field(default=None, kw_only=True)
    concentration: float | Sequence[float] | Positive = LogNormal(1.5, 1.5)


@register("negative_binomial", "likelihood.NegativeBinomial")
@dataclass(frozen=True)
class NegativeBinomialFamily(Counts, NegativeBinomial):
    quantities = ("concentration", "baseline")

    def flexible(self) -> Self:
        """Large counts often have a concentration in the hundreds, which few rows cannot show."""
        return replace(self, concentration=LogNormal(3.5, 2.0))

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        # Measured from the fit whose mean is y, so that large counts do not cancel in float32.
        r, count = column(params, "concentration"), jnp.maximum(y, 1)
        gap = outputs - jnp.log(count / self._baseline(params))
        log_share = -jnp.log1p(count / r)
        ratio = -jnp.logaddexp(log_share, gap - jnp.log1p(r / count))  # log((r + y) / (r + μ))
        errors = stirling_error(r + count) - stirling_error(r) - stirling_error(count)
        peak = errors + (log_share - jnp.log(count)) / 2 - LOG_ROOT_2PI
        positive = peak - count * excess(gap + ratio) - r * excess(ratio)
        return jnp.where(y > 0, positive, -r * jax.nn.softplus(gap - jnp.log(r)))

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        mean = self.mean(outputs[:, None], params)[:, 0]
        return jnp.diag(jax.lax.rsqrt(1 / mean + 1 / params["concentration"]))

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        mean = params.get("baseline", 1.0) * np.exp(outputs)
        return _predictive.NegativeBinomial(mean, params["concentration"])
