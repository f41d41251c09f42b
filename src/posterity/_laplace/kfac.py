"""Kronecker-factored curvature, one block for each weight array.

A layer's block is replaced by (Σ g gᵀ) ⊗ (mean of a aᵀ), for its inputs a and the gradients g in
its outputs, over the rows and the places where it is applied. An embedding's inputs are one-hot,
so their factor is diagonal. A bias keeps its exact block. Anything else is diagonal.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posterity._codec import saved_as
from posterity._errors import PosterityError
from posterity._findings.laplace import KfacDiagonal
from posterity._laplace.jacobian import (
    Jacobian,
    JacobianBlock,
    Layer,
    Lookup,
    as_flat,
    as_matrix,
    separated,
)
from posterity._laplace.operator import Operator
from posterity._laplace.roots import Root
from posterity._laplace.structure import Array, Diagonal, LowRank, Structure, eigh

_LONGEST_EXACT = 4096


def _factor(matrix: Array) -> LowRank:
    values, vectors = eigh(matrix)
    return LowRank(np.maximum(values, 0), vectors)


@saved_as("laplace.Kronecker")
@dataclass(frozen=True, eq=False)
class Kronecker(Structure):
    """outputs ⊗ inputs. Both factors have complete bases."""

    outputs: LowRank
    inputs: Structure
    input_axis: int

    @cached_property
    def eigenvalues(self) -> Array:  # type: ignore[override]
        return as_flat(np.outer(self.outputs.eigenvalues, self.inputs.eigenvalues), self.input_axis)

    @property
    def size(self) -> int:
        return self.outputs.size * self.inputs.size

    def _between(self, left: Array, flat: Array, right: Callable[[Array], Array]) -> Array:
        matrices = as_matrix(flat, self.inputs.size, self.input_axis)
        return as_flat(right(left @ matrices), self.input_axis)

    def project(self, vectors: Array) -> Array:
        return self._between(self.outputs.eigenvectors.T, vectors, self.inputs.project)

    def expand(self, coordinates: Array) -> Array:
        return self._between(self.outputs.eigenvectors, coordinates, self.inputs.expand)

    def _rotate(self, jacobian: Jacobian) -> Jacobian:
        (block,) = jacobian.blocks
        if not isinstance(block, Layer):
            return super()._rotate(jacobian)
        inputs = block.inputs
        if isinstance(self.inputs, LowRank):
            inputs = np.tensordot(
                inputs, self.inputs.eigenvectors.astype(inputs.dtype, copy=False), 1
            )
        gradients = block.times(self.outputs.eigenvectors)
        return Jacobian((replace(block, gradients=gradients, inputs=inputs),))

    def _rescaled(self, scale: Array) -> Structure:
        sides = separated(as_matrix(scale, self.inputs.size, self.input_axis))
        if sides is None:
            raise PosterityError(
                'curvature="kfac" needs a prior whose sd in a layer is one factor for the input '
                'times one for the output. Use curvature="full" or "diagonal".'
            )
        outputs, inputs = map(_rescaled, (self.outputs, self.inputs), sides)
        return Kronecker(outputs._low_rank(), inputs, self.input_axis)

    def _diagonal(self, values: Array) -> Array:
        return self._between(self.outputs.eigenvectors**2, values, self.inputs._diagonal)


@saved_as("laplace.Blocks")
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


def _rescaled(part: Structure, scale: Array) -> Structure:
    if not isinstance(part, LowRank):
        return part._rescaled(scale)
    if (scale == scale[0]).all():
        return replace(part, eigenvalues=part.eigenvalues * scale[0] ** 2)
    return _factor(part.dense() * np.outer(scale, scale))


def summed(first: Structure, second: Structure, share: float) -> Structure:
    """The factors of two sets of rows together, where the second set is this share of all."""

    def mixed(one: Structure, other: Structure, weights: tuple[float, float]) -> Structure:
        if isinstance(one, Diagonal) and isinstance(other, Diagonal):
            return Diagonal(weights[0] * one.eigenvalues + weights[1] * other.eigenvalues)
        return _factor(weights[0] * one.dense() + weights[1] * other.dense())

    if type(first) is not type(second):
        raise PosterityError(
            "The new rows give a layer other Kronecker factors than the earlier rows did. Use "
            "examples of the same size, or another curvature."
        )
    if isinstance(first, Blocks) and isinstance(second, Blocks):
        pairs = zip(first.parts, second.parts, strict=True)
        return Blocks(tuple(summed(*pair, share) for pair in pairs))
    if isinstance(first, Kronecker) and isinstance(second, Kronecker):
        outputs = mixed(first.outputs, second.outputs, (1, 1))._low_rank()
        inputs = mixed(first.inputs, second.inputs, (1 - share, share))
        return Kronecker(outputs, inputs, first.input_axis)
    return mixed(first, second, (1, 1))


def _sides(operator: Operator) -> dict[str, tuple[int, ...]]:
    """The sides of each array's square factors: none if it gets a diagonal."""
    subset, sides = operator._sweep.point.subset, {}
    for (path, shape), block in zip(subset.shapes.items(), operator._sweep.blocks, strict=True):
        vector = sum(length > 1 for length in shape) <= 1 and block.size <= _LONGEST_EXACT
        own = block.sides[: 2 - isinstance(block, Lookup)] if isinstance(block, Layer) else ()
        sides[path] = own or ((block.size,) if vector else ())
    return sides


def numbers(operator: Operator) -> int:
    squares = [side**2 for sides in _sides(operator).values() for side in sides]
    return sum(squares) + 4 * max(squares, default=0) + 4 * operator.size


def _sums(block: JacobianBlock, square: bool, root: Root, weight: Array) -> list[Array | float]:
    """Σ g gᵀ, or its diagonal; then a layer's `input_sums`."""
    if square and block.shared and block.gradients.ndim == 3:
        outputs = block.gradients[0].T @ root.total() @ block.gradients[0]
    else:
        block = replace(block, gradients=root.mix(block.gradients))
        gradients = block.gradients.reshape(-1, block.gradients.shape[-1])
        outputs = gradients.T @ gradients if square else block.squares()
    return [outputs, *(block.input_sums(weight) if isinstance(block, Layer) else ())]


def build(operator: Operator, rank: int | None) -> Structure:
    if operator.kind == "hessian":
        raise PosterityError(
            'The Hessian has no Kronecker factors. Use operator="ggn", or another curvature.'
        )
    sides = _sides(operator)
    totals: dict[str, list[Array]] = {}
    for tile, root in operator._rooted():
        for path, block, first in zip(
            sides, tile.jacobian.blocks, operator._sweep.blocks, strict=True
        ):
            if isinstance(block, Layer) != isinstance(first, Layer):
                raise PosterityError(
                    f"Some batches have too many outputs to give {path} Kronecker factors. Use "
                    'batches of one size, or curvature="full" or "diagonal".'
                )
            sums = _sums(block, bool(sides[path]), root, tile.weight)
            totals[path] = totals.get(path) or [np.zeros(np.shape(term)) for term in sums]
            for total, term in zip(totals[path], sums, strict=True):
                total += term
    parts: list[Structure] = []
    for path, block in zip(sides, operator._sweep.blocks, strict=True):
        outputs, *rest = totals.pop(path)
        if isinstance(block, Layer):
            mean = rest[0] / (rest[1] or 1)
            inputs = _factor(mean) if mean.ndim == 2 else Diagonal(mean)
            parts.append(Kronecker(_factor(outputs), inputs, block.input_axis))
        else:
            parts.append(_factor(outputs) if sides[path] else Diagonal(outputs))
    if plain := [path for path in sides if not sides[path]]:
        operator._findings.append(KfacDiagonal(paths=plain))
    return Blocks(tuple(parts))
