"""Structures by name, and the choice among them by memory."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from posterity._errors import PosterityError
from posterity._findings.laplace import CurvatureChosen, LaplaceUsed
from posterity._laplace import full, kfac, low_rank, memory
from posterity._laplace.operator import Operator
from posterity._laplace.structure import Structure, check_finite
from posterity._specs import check_count, choose

DEFAULT_RANK = 100


class _Entry(NamedTuple):
    build: Callable[[Operator, Any], Structure]
    numbers: Callable[[Operator], int] = lambda operator: 0
    """The memory that it needs."""
    truncates: bool = False


def _solved_by(solver: low_rank.Solver) -> _Entry:
    return _Entry(partial(low_rank.from_solver, solver), truncates=True)


_STRUCTURES = {
    "full": _Entry(full.build, full.numbers),
    "kfac": _Entry(kfac.build, kfac.numbers),
    "diagonal": _Entry(full.diagonal, lambda operator: 4 * operator.size),
    "lanczos": _solved_by(low_rank.lanczos),
    "lobpcg": _solved_by(low_rank.lobpcg),
}
_BUILT_IN = ("auto", *_STRUCTURES)


def _add(name: str, function: Any, entry: _Entry) -> None:
    if not isinstance(name, str) or name in _BUILT_IN or not callable(function):
        raise PosterityError(
            f"Pass a name other than {', '.join(_BUILT_IN)}, and a function (operator, rank)."
        )
    _STRUCTURES[name] = entry


def register(name: str, build: Callable[[Operator, int | None], Structure]) -> None:
    """Make `curvature=name` call `build(operator, rank)`, which returns a `Structure`."""
    _add(name, build, _Entry(build))


def register_solver(name: str, solver: low_rank.Solver) -> None:
    """Make `curvature=name` a low-rank structure from `solver(operator, rank)`.

    The solver returns columns, shaped (size, rank or more), that span the leading eigenvectors.
    They need not be orthonormal: the eigenpairs within their span are found for you.
    """
    _add(name, solver, _solved_by(solver))


def check_choice(name: str, rank: int | None) -> None:
    choose("curvature", name, {"auto": None, **_STRUCTURES})
    if rank is not None:
        check_count("rank", rank)
        if name in ("full", "kfac", "diagonal"):
            raise PosterityError(f'curvature="{name}" has no rank. Leave it out, or use "lanczos".')


def most_kept(name: str, rank: int | None) -> int | None:
    """The rank that this choice truncates to, if it does."""
    truncates = name in _STRUCTURES and _STRUCTURES[name].truncates
    return rank or (DEFAULT_RANK if truncates else None)


def _automatic(operator: Operator) -> str:
    def fits(name: str) -> bool:
        return memory.gigabytes(_STRUCTURES[name].numbers(operator)) <= operator._memory_gb

    # A sketch of fewer vectors than weights would leave most directions without any curvature.
    if operator._sweep.point.sketched and operator._most_rank < operator.size:
        return "kfac" if fits("kfac") else "diagonal"
    if fits("full"):
        return "full"
    name = "lanczos" if operator.kind == "hessian" else "kfac" if fits("kfac") else "diagonal"
    sizes: dict[str, Any] = {
        "needed_gb": memory.gigabytes(full.numbers(operator)),
        "budget_gb": operator._memory_gb,
    }
    operator._findings.append(CurvatureChosen(curvature=name, **sizes))
    return name


def decompose(operator: Operator, name: str, rank: int | None) -> tuple[Structure, bool]:
    """A structure, and whether it is exact. What it is goes into the operator's findings."""
    if name == "auto":
        name = _automatic(operator) if rank is None else "lanczos"
    entry = choose("curvature", name, _STRUCTURES)
    if entry.truncates:
        rank = rank or DEFAULT_RANK
        if rank >= operator._most_rank:  # nothing would be cut
            name, entry = "full", _STRUCTURES["full"]
    rows = operator._sweep.batches.rows
    needed = low_rank.numbers(operator, rank or 0) if entry.truncates else entry.numbers(operator)
    memory.check(
        f'curvature="{name}" on {operator.size:,} weights and {rows:,} rows',
        needed,
        operator._memory_gb,
        'Use curvature="kfac" or "diagonal", a lower rank or subset="last_layer"',
    )
    structure = entry.build(operator, rank)
    if name not in _BUILT_IN:
        _check_own(name, structure, operator.size)
    check_finite(structure.eigenvalues)
    point = operator._sweep.point
    operator._findings.append(
        LaplaceUsed(
            curvature=name,
            operator=operator.kind,
            rank=len(structure.eigenvalues) if entry.truncates else None,
            weights=operator.size,
            total=sum(weight.size for weight in point.weights.values()),
            paths=list(point.subset.shapes),
        )
    )
    return structure, name == "full"


def _check_own(name: str, structure: Any, size: int) -> None:
    if not isinstance(structure, Structure) or structure.size != size:
        raise PosterityError(f"{name!r} must return a Structure of size {size}, such as LowRank.")
    probe = np.random.default_rng(0).normal(size=(1, len(structure.eigenvalues)))
    error = np.abs(structure.project(structure.expand(probe)) - probe).max(initial=0)
    if (structure.eigenvalues < 0).any() or not error < 1e-9:
        raise PosterityError(
            f"{name!r} must return eigenvalues that are not negative, and a basis that is "
            f"orthonormal in float64 (it is off by {error:.2g}). register_solver sees to both."
        )
