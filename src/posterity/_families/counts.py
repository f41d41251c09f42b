"""Likelihoods for counts. The network gives the logarithm of the mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import betaln, gammaln

from posterity import _predictive
from posterity import _priors as priors
from posterity._families.base import Likelihood, Params, blank, column, refuse_rows, setting
from posterity._specs import saved_as


class Counts(Likelihood):
    def _heads(self, targets: int) -> dict[str, int]:
        return {"log_mean": targets}

    def _check(self, y: np.ndarray) -> None:
        need = "Counts must be whole numbers, zero or more"
        refuse_rows((y < 0) | (y != np.round(y)), y, need, "Use the Gaussian likelihood.")

    def _mean(self, outputs: Array, params: Params) -> Array:
        return jnp.exp(outputs)


@saved_as("likelihood.Poisson")
@dataclass(frozen=True)
class Poisson(Counts):
    """y ~ Poisson(exp(log_mean)). The variance equals the mean."""

    def _log_prob(self, outputs: Array, y: Array, params: Params) -> Array:
        # Measured from the saturated fit, so that large counts do not cancel in float32.
        safe = jnp.maximum(y, 1)
        gap = outputs - jnp.log(safe)
        stirling = -0.5 * jnp.log(2 * jnp.pi * safe) - 1 / (12 * safe) + 1 / (360 * safe**3)
        saturated = jnp.where(y > 30, stirling, safe * jnp.log(safe) - safe - gammaln(safe + 1))
        positive = saturated + safe * (gap - jnp.expm1(gap))
        return jnp.where(y > 0, positive, -jnp.exp(outputs)).sum(0)

    def _fisher_root(self, outputs: Array, params: Params) -> Array:
        return jnp.diag(jnp.exp(outputs / 2))

    def _component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.Poisson(np.exp(outputs))


@saved_as("likelihood.NegativeBinomial")
@dataclass(frozen=True)
class NegativeBinomial(Counts):
    """Counts with mean μ = exp(log_mean) and variance μ + μ²/concentration.

    Args:
        concentration: A number (or one a target), or a prior to learn it under.
    """

    concentration: float | Sequence[float] | priors.Positive = priors.LogNormal(1.5, 1.5)

    def __post_init__(self) -> None:
        object.__setattr__(self, "concentration", setting("concentration", self.concentration))

    def _settings(self) -> dict[str, Any]:
        return {"concentration": self.concentration}

    def _structure(self) -> Likelihood:
        return replace(self, concentration=blank(self.concentration))

    def _log_prob(self, outputs: Array, y: Array, params: Params) -> Array:
        r = column(params, "concentration")
        log_odds = outputs - jnp.log(r)
        ways = -betaln(r, y + 1) - jnp.log(r + y)
        return (ways - r * jax.nn.softplus(log_odds) - y * jax.nn.softplus(-log_odds)).sum(0)

    def _fisher_root(self, outputs: Array, params: Params) -> Array:
        return jnp.diag(jax.lax.rsqrt(jnp.exp(-outputs) + 1 / params["concentration"]))

    def _component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.NegativeBinomial(np.exp(outputs), params["concentration"])
