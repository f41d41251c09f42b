"""The log evidence, from summaries of the training rows.

With H the curvature, prior N(m, diag(s²)/τ) and u = (θ − m)/s, the evidence at the weights θ is

    log p(y | θ) − τ‖u‖²/2 − Σ log(1 + λ/τ)/2,      λ: the eigenvalues of diag(s) H diag(s).

The linearised evidence takes the first two terms at the mode of the linearised model instead.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from posterity._codec import saved_as
from posterity._laplace.structure import Structure

Array = np.ndarray

DECADES = 6
"""Precisions are searched this many powers of ten either side of the typical one."""


@saved_as("laplace.Expansion")
@dataclass(frozen=True, eq=False)
class Expansion:
    """The log likelihood around the weights. A Gaussian's noise can be multiplied by any factor."""

    structure: Structure
    offset: Array
    """θ − m"""
    log_likelihood: float
    gradient: Array | None = None
    """None until the mode is sought."""
    squares: float = 0.0
    """A Gaussian's sum of squared residuals, in units of its noise."""
    count: float = 0.0
    """The number of those residuals; zero for other likelihoods."""
    power: int = 2
    """The curvature is divided by the noise factor to this power."""
    basis: Array | None = None
    """(directions, size): where the mode is sought, if the structure cannot give it exactly."""
    restricted: Array | None = None
    """A Gaussian's exact curvature in that basis."""
    moves: Array | None = None
    """For other likelihoods, the mode in that basis at many precisions: (modes, directions)."""
    gains: Array | None = None
    """The rise of the log likelihood at each of them."""
    exact: bool = False
    """Whether the structure is the whole curvature."""
    rows: float = 0.0
    """The sum of the rows' weights; zero in files that did not record it."""


@saved_as("laplace.Whitened")
@dataclass(frozen=True, eq=False)
class Whitened:
    """An expansion in coordinates where the prior is N(0, I/τ). Each τ then costs O(rank)."""

    expansion: Expansion
    scale: Array | None = None
    """s; None for ones."""

    @property
    def unit(self) -> Array | float:
        return 1.0 if self.scale is None else self.scale

    @cached_property
    def structure(self) -> Structure:
        given = self.expansion.structure
        return given if self.scale is None else given._rescaled(self.scale)

    @property
    def complete(self) -> bool:
        return len(self.structure.eigenvalues) == self.structure.size

    @cached_property
    def offset(self) -> Array:
        return self.expansion.offset / self.unit

    @cached_property
    def norm(self) -> float:
        return float(self.offset @ self.offset)

    @property
    def typical_precision(self) -> float:
        return len(self.offset) / self.norm if self.norm else 1.0

    @property
    def gradient(self) -> Array:
        assert self.expansion.gradient is not None
        return self.expansion.gradient

    def expanded(self, **changes: Any) -> "Whitened":
        """With more known of the same curvature, which is not rescaled again."""
        other = Whitened(replace(self.expansion, **changes), self.scale)
        vars(other)["structure"] = self.structure
        return other

    def eigenvalues(self, noise: float) -> Array:
        return self.structure.eigenvalues / noise**self.expansion.power

    def apply(self, vectors: Array, on_basis: Array, on_rest: float) -> Array:
        """Multiply rows by the matrix with these eigenvalues on the basis, and off it."""
        coordinates = self.structure.project(vectors)
        if self.complete:
            return self.structure.expand(coordinates * on_basis)
        return on_rest * vectors + self.structure.expand(coordinates * (on_basis - on_rest))

    def log_evidence(self, precision: float, noise: float) -> float:
        e = self.expansion
        fit = e.log_likelihood - e.count * np.log(noise) - e.squares * (noise**-2 - 1) / 2
        volume = np.log1p(self.eigenvalues(noise) / precision).sum()
        return float(fit - precision * self.norm / 2 - volume / 2)

    def linearized_log_evidence(self, precision: float, noise: float) -> float:
        return self.log_evidence(precision, noise) + self._mode(precision, noise)[0]

    def mode(self, precision: float, noise: float) -> Array:
        """u at the linearised model's mode."""
        coordinates = self._mode(precision, noise)[1]
        if self.expansion.basis is None:
            return self.structure.expand((self._projected[1] + coordinates)[None])[0]
        return self.offset + coordinates @ self.expansion.basis / self.unit

    @cached_property
    def _projected(self) -> Array:
        return self.structure.project(np.stack([self.gradient * self.unit, self.offset]))

    @cached_property
    def _in_basis(self) -> tuple[Array, Array, Array]:
        """The gradient of the log likelihood, and of ‖u‖²/2, and the Hessian of the latter."""
        assert self.expansion.basis is not None
        basis = self.expansion.basis / self.unit
        return self.expansion.basis @ self.gradient, basis @ self.offset, basis @ basis.T

    def _mode(self, precision: float, noise: float) -> tuple[float, Array]:
        """The rise of the log posterior from the weights to the mode, and the move there."""
        e = self.expansion
        if e.basis is None:
            gradient, offset = self._projected
            slope = gradient / noise**2 - precision * offset
            move = slope / (self.eigenvalues(noise) + precision)
            # Off the basis the data are silent, and the mode is the prior's.
            unseen = max(self.norm - offset @ offset, 0.0)
            return float(slope @ move + precision * unseen) / 2, move
        gradient, offset, metric = self._in_basis
        if e.moves is not None and e.gains is not None:
            growth = e.moves @ offset + ((e.moves @ metric) * e.moves).sum(axis=1) / 2
            rises = e.gains - precision * growth
            return float(rises.max()), e.moves[rises.argmax()]
        assert e.restricted is not None
        slope = gradient / noise**2 - precision * offset
        move = np.linalg.lstsq(e.restricted / noise**2 + precision * metric, slope, rcond=1e-13)[0]
        return float(slope @ move) / 2, move
