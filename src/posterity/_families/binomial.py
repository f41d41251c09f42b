"""Successes out of a known number of trials. The trials travel as the rows' exposure."""

from dataclasses import dataclass

import numpy as np

from posterity import _predictive
from posterity._encoding.rows import Rows
from posterity._families.base import (
    Family,
    Likelihood,
    Link,
    Params,
    Support,
    refuse_rows,
    register,
)
from posterity._families.heads import Head, Heads
from posterity._families.poisson import log_poisson
from posterity._jax import Array, jax, jnp


@dataclass(frozen=True)
class Binomial(Likelihood):
    """Successes out of each row's trials, each with the probability sigmoid(logits).

    An estimator reads the trials from its `trials` column. `fit` and `predict` take them as
    `exposure`.
    """


@register("binomial", "likelihood.Binomial")
@dataclass(frozen=True)
class BinomialFamily(Family, Binomial):
    link, support = Link.LOGIT, Support.COUNTS
    remedy = "Give the number of successes, and not their share."

    def heads(self, targets: int) -> Heads:
        return Heads(Head("logits", targets, sd=3.0, weight_sd=2.0))

    @property
    def takes_exposure(self) -> bool:
        return True

    def check_rows(self, rows: Rows) -> None:
        super().check_rows(rows)
        trials = np.exp(np.zeros(len(rows)) if rows.offset is None else rows.offset)[:, None]
        whole = np.round(trials)
        refuse_rows(~np.isclose(trials, whole), trials, "Trials must be whole", "Correct them.")
        remedy = "Correct them, and check that the trials are given."
        refuse_rows(rows.y > whole, rows.y, "Successes must be at most their trials", remedy)

    def log_prob(
        self,
        outputs: Array,
        y: Array,
        params: Params,
        offset: Array | None = None,
        censoring: Array | None = None,
    ) -> Array:
        trials = jnp.ones_like(y) if offset is None else jnp.round(jnp.exp(offset))[None]
        return _log_binomial(outputs, y, trials).sum(0)

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        return _log_binomial(outputs, y, jnp.ones_like(y))

    def mean(self, outputs: Array, params: Params) -> Array:
        return jax.nn.sigmoid(outputs)

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        return jnp.diag(jnp.sqrt(jax.nn.sigmoid(outputs) * jax.nn.sigmoid(-outputs)))

    def fisher_root_at(self, outputs: Array, params: Params, offset: Array) -> Array:
        return jnp.exp(offset / 2) * self.fisher_root(outputs, params)

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.Binomial(outputs, 1.0)


def _log_binomial(logits: Array, y: Array, trials: Array) -> Array:
    """As two Poisson counts, of successes and of failures, given their sum."""
    successes = log_poisson(y, jax.nn.log_sigmoid(logits), trials)
    failures = log_poisson(trials - y, jax.nn.log_sigmoid(-logits), trials)
    return successes + failures - log_poisson(trials, 0.0, trials)
