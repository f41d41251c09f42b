"""Kronecker-factored curvature, one block for each weight array.

A dense layer's block Σ (g gᵀ) ⊗ (a aᵀ) is replaced by (Σ g gᵀ) ⊗ (mean of a aᵀ), for its inputs a
and the gradients g in its outputs. A bias keeps its exact block. Anything else is diagonal.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from posterity._errors import PosterityError
from posterity._laplace.jacobian import Block, Jacobian, Outer, as_flat, as_matrix
from posterity._laplace.operator import Operator
from posterity._laplace.structure import Array, Diagonal, LowRank, Structure, eigh

_LONGEST_EXACT = 4096


def _factor(matrix: Array) -> LowRank:
    values, vectors = eigh(matrix)
    return LowRank(np.maximum(values, 0), vectors)


@dataclass(frozen=True, eq=False)
class Kronecker(Structure):
    """outputs ⊗ inputs. Both factors have complete bases."""

    outputs: LowRank
    inputs: LowRank
    input_axis: int

    @cached_property
    def eigenvalues(self) -> Array:  # type: ignore[override]
        return as_flat(np.outer(self.outputs.eigenvalues, self.inputs.eigenvalues), self.input_axis)

    @property
    def size(self) -> int:
        return self.outputs.size * self.inputs.size

    def _between(self, left: Array, flat: Array, right: Array) -> Array:
        matrices = as_matrix(flat, self.inputs.size, self.input_axis)
        return as_flat(left @ matrices @ right, self.input_axis)

    def project(self, vectors: Array) -> Array:
        return self._between(self.outputs.eigenvectors.T, vectors, self.inputs.eigenvectors)

    def expand(self, coordinates: Array) -> Array:
        return self._between(self.outputs.eigenvectors, coordinates, self.inputs.eigenvectors.T)

    def _rotate(self, jacobian: Jacobian) -> Jacobian:
        (block,) = jacobian.blocks
        if not isinstance(block, Outer):
            return super()._rotate(jacobian)
        gradients = np.tensordot(block.gradients, self.outputs.eigenvectors, 1)
        inputs = self.inputs.project(block.inputs)
        return Jacobian((replace(block, gradients=gradients, inputs=inputs),))

    def _rescaled(self, scale: Array) -> Structure:
        matrix = as_matrix(scale, self.inputs.size, self.input_axis)
        if not (matrix == matrix[:1]).all():
            raise PosterityError(
                'curvature="kfac" needs a prior whose sd is the same for all outputs of a layer. '
                'Use curvature="full" or "diagonal".'
            )
        inputs = self.inputs
        if (matrix == matrix[0, 0]).all():
            inputs = replace(inputs, eigenvalues=inputs.eigenvalues * matrix[0, 0] ** 2)
        else:
            inputs = _factor(inputs.dense() * np.outer(matrix[0], matrix[0]))
        return replace(self, inputs=inputs)

    def _diagonal(self, values: Array) -> Array:
        return self._between(self.outputs.eigenvectors**2, values, self.inputs.eigenvectors.T**2)

    def _state(self) -> dict[str, Any]:
        factors = [self.outputs._state(), self.inputs._state()]
        return {"kind": "kronecker", "parts": factors, "input_axis": self.input_axis}


@dataclass(frozen=True, eq=False)
class Blocks(Structure):
    """Block-diagonal, with one part for each weight array. Every part has a complete basis."""

    parts: tuple[Structure, ...]

    @cached_property
    def eigenvalues(self) -> Array:  # type: ignore[override]
        return np.concatenate([part.eigenvalues for part in self.parts])

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def _with(self, flat: Array) -> Iterator[tuple[Structure, Array]]:
        ends = np.cumsum([part.size for part in self.parts])
        return zip(self.parts, np.split(flat, ends[:-1], axis=-1), strict=True)

    def _map(self, function: Callable[[Structure, Array], Array], flat: Array) -> Array:
        return np.concatenate([function(*pair) for pair in self._with(flat)], axis=-1)

    def project(self, vectors: Array) -> Array:
        return self._map(lambda part, piece: part.project(piece), vectors)

    def expand(self, coordinates: Array) -> Array:
        return self._map(lambda part, piece: part.expand(piece), coordinates)

    def _rotate(self, jacobian: Jacobian) -> Jacobian:
        pairs = zip(self.parts, jacobian.blocks, strict=True)
        return Jacobian(tuple(part._rotate(Jacobian((block,))).blocks[0] for part, block in pairs))

    def _rescaled(self, scale: Array) -> Structure:
        return Blocks(tuple(_rescaled(*pair) for pair in self._with(scale)))

    def _diagonal(self, values: Array) -> Array:
        return self._map(lambda part, piece: part._diagonal(piece), values)

    def _state(self) -> dict[str, Any]:
        return {"kind": "blocks", "parts": [part._state() for part in self.parts]}


def _rescaled(part: Structure, scale: Array) -> Structure:
    if not isinstance(part, LowRank):
        return part._rescaled(scale)
    if (scale == scale[0]).all():
        return replace(part, eigenvalues=part.eigenvalues * scale[0] ** 2)
    return _factor(part.dense() * np.outer(scale, scale))


def _sides(operator: Operator) -> Mapping[str, tuple[int, ...]]:
    """The sides of each array's factors: two, one for an exact block, or none for a diagonal."""
    point = operator._point
    sides: dict[str, tuple[int, ...]] = {}
    for path, shape in point.subset.shapes.items():
        size = point.subset.slices[path].stop - point.subset.slices[path].start
        vector = sum(length > 1 for length in shape) <= 1 and size <= _LONGEST_EXACT
        sides[path] = shape if point.is_outer(path) else (size,) if vector else ()
    return sides


def numbers(operator: Operator) -> int:
    squares = [side**2 for sides in _sides(operator).values() for side in sides]
    return sum(squares) + 4 * max(squares, default=0) + 4 * operator.size


def _sums(block: Block, sides: tuple[int, ...], weight: Array) -> list[Array]:
    if not sides:
        return [block.squares()]
    gradients = block.gradients.reshape(-1, block.gradients.shape[2])
    if not isinstance(block, Outer):
        return [gradients.T @ gradients]
    inputs = block.inputs * np.sqrt(weight, dtype=float)[:, None]
    return [gradients.T @ gradients, inputs.T @ inputs]


def build(operator: Operator, rank: int | None) -> Structure:
    if operator.kind == "hessian":
        raise PosterityError(
            'The Hessian has no Kronecker factors. Use operator="ggn", or another curvature.'
        )
    sides, count = _sides(operator), 0.0
    totals: dict[str, list[Array]] = {}
    for weight, root in operator._weighted_roots():
        count += weight.sum(dtype=float)
        for path, block in zip(sides, root.blocks, strict=True):
            sums = _sums(block, sides[path], weight)
            if totals.setdefault(path, sums) is not sums:
                for total, term in zip(totals[path], sums, strict=True):
                    total += term
    parts: list[Structure] = []
    for path in sides:
        first, *second = totals.pop(path)
        if second:
            axis = operator._point.wiring.dense[path].input_axis
            parts.append(Kronecker(_factor(first), _factor(second[0] / count), axis))
        else:
            parts.append(_factor(first) if sides[path] else Diagonal(first))
    if plain := [path for path in sides if not sides[path]]:
        operator._notes.append(
            f"KFAC factors only whole dense layers, so {', '.join(plain)} got a diagonal block. "
            'To leave them out, use subset="last_layer".'
        )
    return Blocks(tuple(parts))
