"""A change of coordinates, learned from gradients, in which a sampler can take longer steps.

Under the posterior, the gradient's second moment equals the expected curvature. Its diagonal sets
a scale for each coordinate. A network's units overlap, though, so a few directions stay far
stiffer than the rest; those are tracked by subspace iteration and slowed to match.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._engine.runner import State

_FULL = jax.lax.Precision.HIGHEST


def initial(dimension: int, rank: int, rng: np.random.Generator) -> State:
    state = {"gradient_squares": np.ones(dimension)}
    if rank:
        directions = np.linalg.qr(rng.normal(size=(dimension, rank)))[0].T
        state |= {"directions": directions, "stiffness": np.full(rank, 100.0)}
    return state


class Preconditioner(NamedTuple):
    """S = diag(scale) (I − Vᵀ diag(damping) V), for orthonormal rows V."""

    scale: Array
    directions: Array | None
    damping: Array | None

    @classmethod
    def of(cls, state: State) -> "Preconditioner":
        # Scales have a geometric mean of one, so that learning them leaves the step size apt.
        logs = jnp.log(state["gradient_squares"] + 1e-20)
        scale = jnp.exp((jnp.mean(logs) - logs) / 2)
        if "directions" not in state:
            return cls(scale, None, None)
        stiffness = state["stiffness"]
        return cls(scale, state["directions"], 1 - jnp.sqrt(stiffness.min() / stiffness))

    def _damped(self, vector: Array) -> Array:
        if self.directions is None or self.damping is None:
            return vector
        along = self.damping * jnp.matmul(self.directions, vector, precision=_FULL)
        return vector - jnp.matmul(along, self.directions, precision=_FULL)

    def move(self, velocity: Array) -> Array:
        """S v"""
        return self.scale * self._damped(velocity)

    def force(self, gradient: Array) -> Array:
        """Sᵀ g"""
        return self._damped(self.scale * gradient)

    def learn(self, state: State, gradients: Array, scale_rate: Array, rate: Array) -> State:
        """The running averages, moved toward these gradients, shaped (steps, dimension)."""
        squares = jnp.mean(gradients**2, axis=0)
        old = state["gradient_squares"]
        learned = {"gradient_squares": (1 - scale_rate) * old + scale_rate * squares}
        if self.directions is None:
            return learned
        scaled = gradients * self.scale[None]
        new = (self.directions @ scaled.T) @ scaled / len(gradients)
        images = (1 - rate) * state["stiffness"][:, None] * self.directions + rate * new

        # Gram-Schmidt, since a LAPACK call would start threads that compete with the chains.
        def next_direction(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            basis, lengths = carry
            overlap = jnp.matmul(basis, images[index], precision=_FULL)
            vector = images[index] - jnp.matmul(overlap, basis, precision=_FULL)
            length = jnp.sqrt(jnp.sum(vector**2))
            return basis.at[index].set(vector / length), lengths.at[index].set(length)

        start = (jnp.zeros_like(images), state["stiffness"])
        directions, stiffness = jax.lax.fori_loop(0, len(images), next_direction, start)
        return learned | {"directions": directions, "stiffness": stiffness}
