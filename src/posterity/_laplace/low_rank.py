"""The largest eigenvalues of the curvature, from products alone.

The solvers run outside `jit`, so that each product can stream rows from a loader, and they work in
float64 at any rank. A solver only has to find the subspace: `from_solver` does the rest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from posterity._errors import PosterityError
from posterity._findings.laplace import EigenvectorsUnsettled
from posterity._laplace.full import note_negative
from posterity._laplace.operator import Operator
from posterity._laplace.structure import (
    Array,
    LowRank,
    Structure,
    check_finite,
    eigh,
    orthonormal,
    resolved,
)

Solver = Callable[[Operator, int], Any]

_MOST_ITERATIONS = 40
_TOLERANCE = 1e-3
# Products are rounded to about this share of the largest eigenvalue, in float32.
_ROUNDING = 1e-6


def numbers(operator: Operator, rank: int) -> int:
    return (10 * rank + 60) * operator.size


def _ritz(basis: Array, products: Array, rank: int) -> tuple[Array, Array]:
    """The largest Ritz values, and their coordinates in the basis as rows."""
    matrix = basis @ products.T
    values, vectors = eigh((matrix + matrix.T) / 2)
    return values[-rank:], vectors[:, -rank:].T


def _unsettled(values: Array, residuals: Array, slack: float = 1.0) -> Array:
    allowed = _TOLERANCE * np.abs(values) + _ROUNDING * np.abs(values).max(initial=0)
    return np.linalg.norm(residuals, axis=1) > slack * allowed


def lanczos(operator: Operator, rank: int) -> Array:
    """With full reorthogonalisation, and a fresh start wherever the Krylov space runs out."""
    rng, steps = np.random.default_rng(operator._seed), min(operator.size, 2 * rank + 20)
    basis, products = np.zeros((2, steps, operator.size))
    vector = rng.normal(size=operator.size)
    for step in range(steps):
        length, known = np.linalg.norm(vector), basis[:step]
        vector = vector - (known @ vector) @ known
        if np.linalg.norm(vector) <= _ROUNDING * length:
            vector = rng.normal(size=operator.size)
        for _ in range(2):
            vector = vector - (known @ vector) @ known
        basis[step] = vector / np.linalg.norm(vector)
        vector = products[step] = operator @ basis[step]
    return (_ritz(basis, products, rank)[1] @ basis).T


def lobpcg(operator: Operator, rank: int) -> Array:
    """Rayleigh-Ritz on the current vectors, their residuals and their last moves."""
    rng = np.random.default_rng(operator._seed)
    basis = orthonormal(rng.normal(size=(min(rank + 2, operator.size), operator.size)))
    products, kept = (operator @ basis.T).T, len(basis)
    for _ in range(_MOST_ITERATIONS):
        values, mixing = _ritz(basis, products, kept)
        vectors, images = mixing @ basis, mixing @ products
        residuals = images - values[:, None] * vectors
        active = _unsettled(values, residuals)
        if not active[-rank:].any():
            break
        fresh = np.concatenate([residuals[active], mixing[active, kept:] @ basis[kept:]])
        for _ in range(2):
            fresh = orthonormal(fresh - (fresh @ vectors.T) @ vectors)
        fresh = fresh[np.linalg.norm(fresh @ vectors.T, axis=1) < 1e-8]
        if not len(fresh):
            break
        basis = np.concatenate([vectors, fresh])
        products = np.concatenate([images, (operator @ fresh.T).T])
    return vectors[-rank:].T


def from_solver(solver: Solver, operator: Operator, rank: int) -> Structure:
    """Eigenpairs within the subspace that the solver found, checked for convergence."""
    found = np.asarray(solver(operator, rank), float)
    if found.ndim != 2 or len(found) != operator.size or not found.any():
        raise PosterityError(
            f"A solver must return non-zero columns shaped ({operator.size}, rank); got an array "
            f"of shape {found.shape}."
        )
    check_finite(found)
    basis = orthonormal(found.T)
    values, mixing = eigh(operator._restricted(basis))
    note_negative(operator, values)
    values, mixing = resolved(values[-rank:], mixing[:, -rank:])
    vectors = mixing.T @ basis
    if len(values):
        residuals = (operator @ vectors.T).T - values[:, None] * vectors
        if count := int(_unsettled(values, residuals, slack=30).sum()):
            operator._findings.append(EigenvectorsUnsettled(count=count, rank=len(values)))
    return LowRank(values, vectors.T)
