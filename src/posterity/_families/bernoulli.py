"""Two classes, from one logit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from posterity import _predictive
from posterity._families.base import Family, Likelihood, Link, Params, Support, register
from posterity._families.categorical import check_labels
from posterity._families.heads import Head, Heads
from posterity._jax import Array, jax, jnp


@dataclass(frozen=True)
class Bernoulli(Likelihood):
    """y is 0 or 1, with P(1) = sigmoid(logits) from one output."""


@register("bernoulli", "likelihood.Bernoulli")
@dataclass(frozen=True)
class BernoulliFamily(Family, Bernoulli):
    link, support = Link.LOGIT, Support.CLASSES

    def heads(self, targets: int) -> Heads:
        return Heads(Head("logits", 1, sd=3.0, weight_sd=2.0))

    def check(self, y: np.ndarray) -> None:
        check_labels(y, 2)

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        return jax.nn.log_sigmoid((2 * y - 1) * outputs)

    def mean(self, outputs: Array, params: Params) -> Array:
        return jax.nn.sigmoid(jnp.concatenate([-outputs, outputs]))

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        return jnp.diag(jnp.sqrt(jax.nn.sigmoid(outputs) * jax.nn.sigmoid(-outputs)))

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.Categorical(log_expit(np.concatenate([-outputs, outputs], axis=-1)))
