"""A likelihood that the user writes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from posterity import _predictive
from posterity._errors import PosterityError
from posterity._families.base import Family, Likelihood, Link, Params
from posterity._families.heads import Head, Heads, Role
from posterity._jax import Array, jax, jnp

# Simulated observations a row, spread over the posterior draws.
_SIMULATIONS = 4096
_FISHER_SIMULATIONS = 256


@dataclass(frozen=True)
class Custom(Likelihood):
    """Your own likelihood, from two JAX functions of one row and one target.

    Args:
        log_prob: `log_prob(outputs, y)`: the log density of the number y, given a vector with one
            entry for each head.
        sample: `sample(key, outputs)`: one simulated y. Means, intervals and the Fisher
            information are Monte Carlo estimates from it.
        heads: A name for each network output. One called `log_sd` is taken for the logarithm of
            a scale: it gets a tighter prior, and is held still while the others first fit.
    """

    log_prob: Callable[[Array, Array], Array]
    sample: Callable[[Array, Array], Array]
    heads: Sequence[str] = field(default=("mean",), kw_only=True)

    def __post_init__(self) -> None:
        heads = (self.heads,) if isinstance(self.heads, str) else tuple(self.heads)
        object.__setattr__(self, "heads", heads)
        if not (callable(self.log_prob) and callable(self.sample)):
            raise PosterityError("Pass functions: log_prob(outputs, y) and sample(key, outputs).")
        if not heads or len(set(heads)) != len(heads):
            raise PosterityError(f"heads must be distinct names, at least one; got {heads}.")

    def _family(self) -> Family:
        return CustomFamily(self)


@dataclass(frozen=True)
class CustomFamily(Family):
    """It wraps its options, since `heads` and `log_prob` have other meanings in a family."""

    own: Custom

    link = Link.UNKNOWN

    @property
    def options(self) -> Likelihood:
        return self.own

    def heads(self, targets: int) -> Heads:
        # The target keeps its own units, so the biases' priors are wide and nothing has a ceiling.
        noise = Head("log_sd", targets, Role.NOISE, centre=-1.0, sd=3.0, weight_sd=0.5)
        names = self.own.heads
        return Heads(*(noise if n == noise.name else Head(n, targets, sd=10.0) for n in names))

    def _one_log_prob(self, outputs: Array, y: Array) -> Array:
        return jnp.reshape(self.own.log_prob(outputs, y), ())

    def _by_target(self, outputs: Array) -> Array:
        """(heads × targets, rows) as (targets, rows, heads)."""
        return jnp.moveaxis(outputs.reshape(len(self.own.heads), -1, outputs.shape[-1]), 0, -1)

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        return jax.vmap(jax.vmap(self._one_log_prob))(self._by_target(outputs), y)

    def _simulations(self, key: Array, outputs: Array, count: int) -> Array:
        """(count, targets, rows). Rows share keys, so a row's result ignores its neighbours."""
        by_target = self._by_target(outputs)

        def one(key: Array, outputs: Array) -> Array:
            return jnp.reshape(self.own.sample(key, outputs), ()).astype(outputs.dtype)

        over_rows = jax.vmap(jax.vmap(one, (None, 0)))
        return jax.vmap(over_rows, (0, None))(
            jax.random.split(key, (count, len(by_target))), by_target
        )

    def mean(self, outputs: Array, params: Params) -> Array:
        return self._simulations(jax.random.key(0), outputs, _FISHER_SIMULATIONS).mean(0)

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        ys = self._simulations(jax.random.key(0), outputs[:, None], _FISHER_SIMULATIONS)
        score = jax.grad(lambda outputs, y: self.log_prob(outputs[:, None], y, params)[0])
        scores = jax.vmap(score, (None, 0))(outputs, jax.lax.stop_gradient(ys))
        return jnp.linalg.qr(scores / np.sqrt(_FISHER_SIMULATIONS), mode="r").T

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        draws, rows, _ = outputs.shape
        # Rows are padded to a power of two, so that few shapes are ever compiled.
        padding = ((0, 0), (0, (1 << (rows - 1).bit_length()) - rows), (0, 0))
        padded = np.pad(outputs, padding, mode="edge").transpose(0, 2, 1)

        def log_prob(y: np.ndarray) -> np.ndarray:
            y = np.pad(y, padding[1:], mode="edge").T
            return np.asarray(jax.jit(_log_probs, static_argnums=0)(self, padded, y), float)[
                :, :rows
            ]

        simulate = jax.jit(_simulate, static_argnums=(0, 2))
        samples = np.asarray(simulate(self, padded, max(2, -(-_SIMULATIONS // draws))), float)
        return _predictive.Custom(log_prob, samples.transpose(1, 0, 3, 2)[:, :, :rows])


def _log_probs(likelihood: CustomFamily, outputs: Array, y: Array) -> Array:
    return jax.vmap(lambda one: likelihood.log_prob(one, y, {}))(outputs)


def _simulate(likelihood: CustomFamily, outputs: Array, count: int) -> Array:
    keys = jax.random.split(jax.random.key(0), len(outputs))
    return jax.vmap(lambda key, one: likelihood._simulations(key, one, count))(keys, outputs)
