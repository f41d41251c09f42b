"""Jacobians of some rows' outputs in the weights, in float64, never expanded without need.

For a dense layer each gradient is an outer product, (gradient in the layer's outputs) ⊗ (its
inputs). Holding the two factors takes inputs + outputs numbers instead of their product.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posterity._laplace.memory import WORKING_NUMBERS

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Block:
    """The columns of one weight array, written out."""

    gradients: Array
    """(rows, outputs, size)"""

    @property
    def size(self) -> int:
        return self.gradients.shape[2]

    @property
    def stored(self) -> int:
        return self.gradients.size

    def dense(self, rows: slice = slice(None)) -> Array:
        return self.gradients[rows]

    def columns(self, indices: Array) -> "Block":
        return Block(self.gradients[..., indices])

    def scaled(self, scale: Array) -> "Block":
        return Block(self.dense() * scale)

    def push(self, vectors: Array) -> Array:
        return np.tensordot(self.gradients, vectors, (2, 1))

    def pull(self, cotangents: Array) -> Array:
        return np.tensordot(cotangents, self.gradients, 2)

    def squares(self) -> Array:
        return np.einsum("rok,rok->k", self.gradients, self.gradients)

    def covariance(self, variances: Array) -> Array:
        if self.gradients.shape[1] == 1:
            return (self._squared @ variances)[:, None, None]
        return (self.gradients * variances) @ self.gradients.swapaxes(1, 2)

    @cached_property
    def _squared(self) -> Array:
        return self.gradients[:, 0] ** 2


@dataclass(frozen=True, eq=False)
class Outer(Block):
    """A dense layer's columns; `gradients` is shaped (rows, outputs, the layer's outputs)."""

    inputs: Array
    """(rows, the layer's inputs)"""
    input_axis: int

    @property
    def size(self) -> int:
        return self.gradients.shape[2] * self.inputs.shape[1]

    @property
    def stored(self) -> int:
        return self.gradients.size + self.inputs.size

    def matrix(self, flat: Array) -> Array:
        return as_matrix(flat, self.inputs.shape[1], self.input_axis)

    def dense(self, rows: slice = slice(None)) -> Array:
        g, a = self.gradients[rows, :, :, None], self.inputs[rows, None, None, :]
        product = g * a if self.input_axis else a.swapaxes(2, 3) * g.swapaxes(2, 3)
        return product.reshape(*product.shape[:2], -1)

    def columns(self, indices: Array) -> Block:
        width = (self.inputs if self.input_axis else self.gradients).shape[-1]
        outputs, inputs = np.divmod(indices, width)[:: 1 if self.input_axis else -1]
        return Block(self.gradients[..., outputs] * self.inputs[:, None, inputs])

    def scaled(self, scale: Array) -> Block:
        matrix = self.matrix(scale)
        if (matrix == matrix[:1]).all():
            return replace(self, inputs=self.inputs * matrix[0])
        return super().scaled(scale)

    def push(self, vectors: Array) -> Array:
        moves = [self.inputs @ matrix.T for matrix in self.matrix(vectors)]
        return self.gradients @ np.stack(moves, axis=-1)

    def pull(self, cotangents: Array) -> Array:
        summed = np.einsum("ro,rok->kr", cotangents, self.gradients)
        return as_flat(summed @ self.inputs, self.input_axis)

    def squares(self) -> Array:
        summed = np.einsum("rok,rok->kr", self.gradients, self.gradients)
        return as_flat(summed @ self.inputs**2, self.input_axis)

    def covariance(self, variances: Array) -> Array:
        by_output = self.inputs**2 @ self.matrix(variances).T
        return (self.gradients * by_output[:, None]) @ self.gradients.swapaxes(1, 2)


def as_matrix(flat: Array, inputs: int, input_axis: int) -> Array:
    """(..., size) as (..., outputs, inputs), whichever way the weight is laid out."""
    if input_axis:
        return flat.reshape(*flat.shape[:-1], -1, inputs)
    return flat.reshape(*flat.shape[:-1], inputs, -1).swapaxes(-1, -2)


def as_flat(matrix: Array, input_axis: int) -> Array:
    return (matrix if input_axis else matrix.swapaxes(-1, -2)).reshape(*matrix.shape[:-2], -1)


@dataclass(frozen=True, eq=False)
class Jacobian:
    """J, shaped (rows, outputs, size), as blocks of columns."""

    blocks: tuple[Block, ...]

    @property
    def shape(self) -> tuple[int, int, int]:
        rows, outputs, _ = self.blocks[0].gradients.shape
        return rows, outputs, sum(block.size for block in self.blocks)

    @property
    def stored(self) -> int:
        return sum(block.stored for block in self.blocks)

    def _with(self, flat: Array) -> Iterator[tuple[Block, Array]]:
        ends = np.cumsum([block.size for block in self.blocks])
        return zip(self.blocks, np.split(flat, ends[:-1], axis=-1), strict=True)

    def matrices(self) -> Iterator[Array]:
        """J as (rows × outputs, size), a bounded number of rows at a time."""
        rows, outputs, size = self.shape
        step = max(1, WORKING_NUMBERS // (outputs * size))
        for start in range(0, rows, step):
            parts = [block.dense(slice(start, start + step)) for block in self.blocks]
            yield np.concatenate(parts, axis=-1).reshape(-1, size)

    def mixed(self, roots: Array) -> "Jacobian":
        """Rᵀ J for each row, from R shaped (rows, outputs, columns)."""
        left = roots.swapaxes(1, 2)
        multiply = np.multiply if left.shape[2] == 1 else np.matmul
        return Jacobian(
            tuple(replace(b, gradients=multiply(left, b.gradients)) for b in self.blocks)
        )

    def scaled(self, scale: Array) -> "Jacobian":
        """J diag(scale)"""
        return Jacobian(tuple(block.scaled(part) for block, part in self._with(scale)))

    def push(self, vectors: Array) -> Array:
        """J v, shaped (rows, outputs, count), for vectors (count, size)."""
        return np.asarray(sum(block.push(part) for block, part in self._with(vectors)))

    def pull(self, cotangents: Array) -> Array:
        """Σ Jᵀ u over the rows, for u shaped (rows, outputs)."""
        return np.concatenate([block.pull(cotangents) for block in self.blocks])

    def squares(self) -> Array:
        """The diagonal of Σ JᵀJ."""
        return np.concatenate([block.squares() for block in self.blocks])

    def covariance(self, variances: Array) -> Array:
        """J diag(variances) Jᵀ for each row: (rows, outputs, outputs)."""
        return np.asarray(sum(block.covariance(part) for block, part in self._with(variances)))
