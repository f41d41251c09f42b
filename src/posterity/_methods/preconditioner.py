"""A change of coordinates, learned from gradients, in which a sampler can take longer steps.

Under the posterior, the gradient's second moment equals the expected curvature. Its diagonal sets
a scale for each coordinate. A network's units overlap, though, so a few directions stay far
stiffer than the rest; those are tracked by subspace iteration and slowed to match.

The directions come from differences of successive gradients, which show curvature alone. The
gradients themselves also hold the prior's slowly turning pull toward zero. A chain that learned
from them would damp the very force that holds it in place, and drift away.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from posterity._jax import Array, jax, jnp


class Preconditioner(NamedTuple):
    """S = diag(scale) (I − Vᵀ diag(damping) V), for orthonormal rows V."""

    scale: Array
    directions: Array | None
    damping: Array | None

    def _damped(self, vector: Array) -> Array:
        if self.directions is None or self.damping is None:
            return vector
        return vector - (self.damping * (self.directions @ vector)) @ self.directions

    def move(self, velocity: Array) -> Array:
        """S v"""
        return self.scale * self._damped(velocity)

    def force(self, gradient: Array) -> Array:
        """Sᵀ g"""
        return self._damped(self.scale * gradient)


class Curvature(NamedTuple):
    """The running averages from which the preconditioner follows."""

    squares: Any
    """(dimension,): of the gradient"""
    directions: Any = None
    """(rank, dimension), orthonormal; None where no direction is damped"""
    stiffness: Any = None
    """(rank,)"""

    @classmethod
    def unknown(cls, dimension: int, rank: int, rng: np.random.Generator) -> "Curvature":
        if rank == 0:
            return cls(np.ones(dimension))
        directions = np.linalg.qr(rng.normal(size=(dimension, rank)))[0].T
        return cls(np.ones(dimension), directions, np.ones(rank))

    def preconditioner(self, xp: ModuleType, least: Any) -> Preconditioner:
        """`least` is added to the curvature: a prior's own, where that is known."""
        # Scales have a geometric mean of one, so that learning them leaves the step size apt.
        logs = xp.log(self.squares + least)
        scale = xp.exp((logs.mean() - logs) / 2)
        if self.directions is None:
            return Preconditioner(scale, None, None)
        damping = 1 - xp.sqrt(self.stiffness.min() / self.stiffness)
        return Preconditioner(scale, self.directions, damping)

    def learn(
        self, gradients: Array, scale_rate: Array, direction_rate: Array, least: Array
    ) -> "Curvature":
        """Moved toward these successive gradients, shaped (steps, dimension)."""
        squares = (1 - scale_rate) * self.squares + scale_rate * jnp.mean(gradients**2, axis=0)
        if self.directions is None:
            return Curvature(squares)
        changes = jnp.diff(gradients, axis=0) * self.preconditioner(jnp, least).scale[None]
        new = (self.directions @ changes.T) @ changes / len(changes)
        old = self.stiffness[:, None] * self.directions
        images = old + direction_rate * (new - old)

        # Gram-Schmidt, since a LAPACK call would start threads that compete with the chains.
        def next_direction(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            basis, lengths = carry
            vector = images[index] - (basis @ images[index]) @ basis
            length = jnp.sqrt(jnp.sum(vector**2))
            return basis.at[index].set(vector / length), lengths.at[index].set(length)

        start = (jnp.zeros_like(images), self.stiffness)
        return Curvature(squares, *jax.lax.fori_loop(0, len(images), next_direction, start))
