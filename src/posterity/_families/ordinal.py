"""Classes in an order, as bands of one score."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from posterity import _predictive
from posterity._families.base import Likelihood, Link, Params, Setting, register
from posterity._families.categorical import Classes
from posterity._families.heads import Head, Heads
from posterity._jax import Array, jax, jnp
from posterity._priors import LogNormal


@dataclass(frozen=True)
class Ordinal(Likelihood):
    """y is one of 0, ..., classes − 1, in order, with P(y ≤ k) = sigmoid(cut[k] − score).

    The cut points average zero, and the `gaps` between them are learned.

    Args:
        classes: Their number. By default, the largest training label plus one.
    """

    classes: int | None = None


@register("ordinal", "likelihood.Ordinal")
@dataclass(frozen=True)
class OrdinalFamily(Classes, Ordinal):
    link = Link.CUMULATIVE_LOGIT

    def heads(self, targets: int) -> Heads:
        return Heads(Head("score", 1, sd=3.0, weight_sd=2.0))

    def settings(self) -> dict[str, Setting]:
        return {"gaps": LogNormal(math.log(5 / self._count), 1.0)} if self._count > 2 else {}

    def typical(self, targets: int) -> dict[str, np.ndarray]:
        return super().typical(self._count - 2)

    @property
    def _cuts_from_gaps(self) -> np.ndarray:
        sums = np.tri(self._count - 1, self._count - 2, -1)
        return sums - sums.mean(axis=0)

    def _log_masses(self, score: Array, params: Params) -> Array:
        """(classes, rows): σ(b) − σ(a) as σ(b) σ(−a) (1 − exp(a − b)), which never cancels."""
        gaps = jnp.asarray(params.get("gaps", np.zeros(0)))
        above = (self._cuts_from_gaps * gaps[None]).sum(1)[:, None] - score
        widths = jnp.pad(jnp.log(-jnp.expm1(-gaps)), 1)[:, None]
        upper, lower = jax.nn.log_sigmoid(above), jax.nn.log_sigmoid(-above)
        return jnp.pad(upper, ((0, 1), (0, 0))) + jnp.pad(lower, ((1, 0), (0, 0))) + widths

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        chosen = jnp.arange(self._count)[:, None] == y
        return jnp.where(chosen, self._log_masses(outputs, params), 0).sum(0, keepdims=True)

    def mean(self, outputs: Array, params: Params) -> Array:
        return jnp.exp(self._log_masses(outputs, params))

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        masses = self.mean(outputs[:, None], params)[:, 0]
        below, above = jnp.cumsum(masses) - masses, jnp.cumsum(masses[::-1])[::-1] - masses
        return jnp.sqrt(jnp.sum(masses * (above - below) ** 2)).reshape(1, 1)

    def cuts(self, params: Params) -> np.ndarray:
        """(draws, 1, classes − 1)"""
        return params.get("gaps", np.zeros((1, 1, 0))) @ self._cuts_from_gaps.T

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        gaps = params.get("gaps", np.zeros((1, 1, 0)))
        above = self.cuts(params) - outputs
        log_masses = np.zeros((*above.shape[:2], self._count))
        log_masses[..., :-1] += log_expit(above)
        log_masses[..., 1:] += log_expit(-above)
        log_masses[..., 1:-1] += np.log(-np.expm1(-gaps))
        return _predictive.Categorical(log_masses)
