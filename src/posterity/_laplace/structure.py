"""What every structure provides: curvature as eigenvalues and an orthonormal basis.

With H = Vᵀ diag(λ) V, and zero outside the basis, H + τI has the same basis for every prior
precision τ, and a new noise level only rescales λ. So one decomposition serves all of them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from posterity._codec import OwnCode, Tagged, is_saved, loads, saved_as
from posterity._errors import PosterityError
from posterity._laplace.jacobian import Jacobian, JacobianBlock

Array = np.ndarray

RESOLUTION = 1e-13
"""Eigenvalues below this share of the largest are rounding error, in float64."""


class Structure(ABC):
    """A decomposed curvature. Subclass it, or return a `LowRank` or a `Diagonal`.

    Vectors are rows, in float64, and the basis must be orthonormal to that precision.
    """

    eigenvalues: Array
    """(rank,), none negative"""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of weights."""

    @abstractmethod
    def project(self, vectors: Array) -> Array:
        """(count, size) to coordinates in the basis, (count, rank)."""

    @abstractmethod
    def expand(self, coordinates: Array) -> Array:
        """The transpose of `project`."""

    def dense(self) -> Array:
        """The (size, size) matrix that this stands for."""
        return self.expand(self.project(np.eye(self.size)) * self.eigenvalues)

    def _low_rank(self) -> "LowRank":
        return LowRank(self.eigenvalues, self.expand(np.eye(len(self.eigenvalues))).T)

    def _rotate(self, jacobian: Jacobian) -> Jacobian:
        """The Jacobian in the basis."""
        parts = [self.project(rows) for rows in jacobian.matrices()]
        shape = (*jacobian.shape[:2], len(self.eigenvalues))
        return Jacobian((JacobianBlock(np.concatenate(parts).reshape(shape)),))

    def _rescaled(self, scale: Array) -> "Structure":
        """The structure of diag(scale) H diag(scale)."""
        return self._low_rank()._rescaled(scale)

    def _diagonal(self, values: Array) -> Array:
        """The diagonal of Vᵀ diag(values) V."""
        return self._low_rank()._diagonal(values)

    def _saved_form(self) -> "Structure | Tagged":
        """A user's own structure is saved as its eigenvectors."""
        return self if is_saved(self) else self._low_rank()._saved_form()


@dataclass(frozen=True, eq=False)
class LowRank(Structure):
    """H = U diag(eigenvalues) Uᵀ, for orthonormal `eigenvectors` U shaped (size, rank)."""

    eigenvalues: Array
    eigenvectors: Array

    def __post_init__(self) -> None:
        values = np.asarray(self.eigenvalues, float)
        vectors = np.asarray(self.eigenvectors, float, order="F")
        if vectors.ndim != 2 or values.shape != vectors.shape[1:]:
            raise PosterityError(
                "Give eigenvalues (rank,) and eigenvectors (size, rank); got shapes "
                f"{values.shape} and {vectors.shape}."
            )
        object.__setattr__(self, "eigenvalues", values)
        object.__setattr__(self, "eigenvectors", vectors)

    @property
    def size(self) -> int:
        return len(self.eigenvectors)

    def project(self, vectors: Array) -> Array:
        return vectors @ self.eigenvectors

    def expand(self, coordinates: Array) -> Array:
        return coordinates @ self.eigenvectors.T

    def _low_rank(self) -> "LowRank":
        return self

    def _rotate(self, jacobian: Jacobian) -> Jacobian:
        return Jacobian((JacobianBlock(jacobian.push(self.eigenvectors.T)),))

    def _rescaled(self, scale: Array) -> Structure:
        return of_root(self.eigenvectors.T * np.sqrt(self.eigenvalues)[:, None] * scale)

    def _diagonal(self, values: Array) -> Array:
        return values @ self.eigenvectors.T**2

    def _saved_form(self) -> Tagged:
        # Transposed, the eigenvectors are in a file's order, and so are not copied.
        return Tagged("laplace.LowRank", eigenvalues=self.eigenvalues, rows=self.eigenvectors.T)


@loads("laplace.LowRank")
def _load(own: OwnCode, eigenvalues: Array, rows: Array) -> LowRank:
    return LowRank(eigenvalues, rows.T)


@saved_as("laplace.Diagonal")
@dataclass(frozen=True, eq=False)
class Diagonal(Structure):
    """H = diag(eigenvalues)"""

    eigenvalues: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "eigenvalues", np.asarray(self.eigenvalues, float).ravel())

    @property
    def size(self) -> int:
        return len(self.eigenvalues)

    def project(self, vectors: Array) -> Array:
        return vectors

    def expand(self, coordinates: Array) -> Array:
        return coordinates

    def _rotate(self, jacobian: Jacobian) -> Jacobian:
        return jacobian

    def _rescaled(self, scale: Array) -> Structure:
        return Diagonal(self.eigenvalues * scale**2)

    def _diagonal(self, values: Array) -> Array:
        return values


def check_finite(values: Array) -> None:
    if not np.isfinite(values).all():
        raise PosterityError(
            "The curvature is NaN or infinite. Check that the network's gradients are finite on "
            "the training rows, and standardise X and y."
        )


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Ascending eigenvalues, and their vectors as columns."""
    check_finite(matrix)
    # NumPy's, like the products around it: SciPy's BLAS has its own threads, and the two compete.
    return np.linalg.eigh(matrix)


def resolved(values: Array, vectors: Array) -> tuple[Array, Array]:
    """Ascending eigenpairs, less those that are negative or lost in rounding."""
    first = np.searchsorted(values, RESOLUTION * values.max(initial=0), side="right")
    return values[first:], vectors[:, first:]


def of_root(root: Array) -> LowRank:
    """BᵀB for a wide B, from the smaller matrix B Bᵀ.

    Squaring in float64 resolves singular values down to 3e-7 of the largest, which is all that a
    float32 Jacobian holds, and it is several times faster than an SVD.
    """
    values, left = resolved(*eigh(root @ root.T))
    return LowRank(values, ((left / np.sqrt(values)).T @ root).T)


def orthonormal(vectors: Array) -> Array:
    """Orthonormal rows that span those given, less directions that are rounding error."""
    norms = np.linalg.norm(vectors, axis=1)
    vectors = vectors[norms > 0] / norms[norms > 0, None]
    if not len(vectors):
        return vectors
    basis, triangle, _ = linalg.qr(vectors.T, mode="economic", pivoting=True, overwrite_a=True)
    return basis[:, np.abs(np.diag(triangle)) > 1e-9].T
