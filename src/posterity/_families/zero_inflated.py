"""Counts with more zeros than their mean and spread explain."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from posterity import _predictive
from posterity._families.base import Likelihood, Params, register
from posterity._families.heads import Head, Heads, Role
from posterity._families.negative_binomial import NegativeBinomialFamily
from posterity._jax import Array, jax, jnp
from posterity._priors import LogNormal, Positive


@dataclass(frozen=True)
class ZeroInflated(Likelihood):
    """Zero with the probability sigmoid(zero_logit), and otherwise a negative binomial count.

    exp(log_mean) is the mean of the whole, zeros included. An exposure multiplies the count's mean
    and leaves the extra zeros alone: they are rows that were never at risk.

    Args:
        concentration: As in `NegativeBinomial`.
        baseline: A factor on the mean, as in `Poisson`.
    """

    baseline: float | Sequence[float] | None = field(default=None, kw_only=True)
    concentration: float | Sequence[float] | Positive = LogNormal(2.5, 1.5)


@register("zero_inflated", "likelihood.ZeroInflated")
@dataclass(frozen=True)
class ZeroInflatedFamily(ZeroInflated, NegativeBinomialFamily):
    def heads(self, targets: int) -> Heads:
        # The zeros move the spread and not the mean, as a noise head does.
        zero = Head("zero_logit", targets, Role.NOISE, -1.0, 1.5, 2.0, ceiling=8.0)
        return Heads(*super().heads(targets).each, zero)

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        log_mean, logit = jnp.split(outputs, 2)
        norm = jax.nn.softplus(logit)
        count = super().log_density(log_mean + norm, y, params)
        return jnp.where(y > 0, count, jnp.logaddexp(logit, count)) - norm

    def mean(self, outputs: Array, params: Params) -> Array:
        return super().mean(jnp.split(outputs, 2)[0], params)

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        """The expected square of the score is (1 − extra) times the count's own, with the term for
        a zero exchanged for that of this law."""
        log_mean, logit = jnp.split(outputs, 2)
        extra, r = jax.nn.sigmoid(logit), params["concentration"]
        mean = params.get("baseline", 1.0) * jnp.exp(log_mean) / (1 - extra)
        none, information = jnp.exp(-r * jnp.log1p(mean / r)), 1 / (1 / mean + 1 / r)
        zero = extra + (1 - extra) * none
        # Two independent parts: whether y is zero, and its size if it is not.
        by_count = (1 - extra) * none * information
        by_logit = extra * ((1 - extra) * (1 - none) - by_count)
        whether = [slope / jnp.sqrt(zero * (1 - zero)) for slope in (-by_count, by_logit)]
        within = information * (1 - information * none / (1 - none))
        size = [slope * jnp.sqrt((1 - extra) * within.clip(0)) for slope in (1, extra)]
        return jnp.block([[jnp.diag(whether[i]), jnp.diag(size[i])] for i in (0, 1)])

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        log_mean, logit = np.split(outputs, 2, axis=-1)
        mean = params.get("baseline", 1.0) * np.exp(log_mean)
        return _predictive.ExtraZeros(mean, params["concentration"], special.expit(logit))
