"""A change of coordinates, learned from gradients, in which a sampler can take longer steps.

Under the posterior, the gradient's second moment equals the expected curvature. Its diagonal sets
a scale for each coordinate. A network's units overlap, though, so a few directions stay far
stiffer than the rest; those are tracked by subspace iteration and slowed to match.

The directions come from differences of successive gradients, which show curvature alone. The
gradients themselves also hold the prior's slowly turning pull toward zero. A chain that learned
from them would damp the very force that holds it in place, and drift away.
"""

from typing import Any, NamedTuple

import numpy as np

from posterity._jax import Array, jax, jnp


class Preconditioner(NamedTuple):
    """S = diag(scale) (I − Vᵀ diag(damping) V), for orthonormal rows V."""

    scale: Array
    directions: Array
    damping: Array

    def _damped(self, vector: Array) -> Array:
        if not len(self.directions):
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
    directions: Any
    """(rank, dimension), orthonormal. The rank is zero where no direction is damped."""
    stiffness: Any
    """(rank,)"""

    @classmethod
    def unknown(cls, dimension: int, rank: int, rng: np.random.Generator) -> "Curvature":
        directions = np.linalg.qr(rng.normal(size=(dimension, rank)))[0].T
        return cls(np.ones(dimension), directions, np.ones(rank))

    def preconditioner(self, least: Any) -> Preconditioner:
        """`least` is added to the curvature: a prior's own, where that is known."""
        # Scales have a geometric mean of one, so that learning them leaves the step size apt.
        logs = jnp.log(self.squares + least)
        scale = jnp.exp((logs.mean() - logs) / 2)
        damping = 1 - jnp.sqrt(self.stiffness.min(initial=np.inf) / self.stiffness)
        return Preconditioner(scale, self.directions, damping)

    def learn(
        self, gradients: Array, scale_rate: Array, direction_rate: Array, least: Array
    ) -> "Curvature":
        """Moved toward these successive gradients, shaped (steps, dimension)."""
        squares = (1 - scale_rate) * self.squares + scale_rate * jnp.mean(gradients**2, axis=0)
        if not len(self.directions):
            return self._replace(squares=squares)
        changes = jnp.diff(gradients, axis=0) * self.preconditioner(least).scale[None]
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
