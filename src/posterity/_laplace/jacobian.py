"""Jacobians of some rows' outputs in the weights, never expanded without need.

A layer's gradient is a sum of outer products, (gradient in its outputs) ⊗ (its inputs), with one
for each place where it is applied. The factors are far smaller than their product.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from posterity._laplace.memory import WORKING_NUMBERS
from posterity._laplace.roots import Root

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class JacobianBlock:
    """The columns of one weight array, written out."""

    gradients: Array
    """(rows, outputs, size), in float64"""

    @staticmethod
    def holding(gradients: Array) -> "JacobianBlock":
        if _is_identity(gradients):  # as for the last layer, which need not keep a copy a row
            return JacobianBlock(np.broadcast_to(np.eye(gradients.shape[1]), gradients.shape))
        return JacobianBlock(np.ascontiguousarray(gradients, float))

    def take(self, rows: slice | Array) -> "JacobianBlock":
        if not self.shared or isinstance(rows, slice):
            return replace(self, gradients=self.gradients[rows])
        shape = len(rows), *self.gradients.shape[1:]
        return replace(self, gradients=np.broadcast_to(self.gradients[0], shape))

    @property
    def size(self) -> int:
        return self.gradients.shape[2]

    @property
    def shared(self) -> bool:
        """Whether every row has the same gradients, as in a last layer."""
        return self.gradients.strides[0] == 0

    @property
    def stored(self) -> int:
        return self.gradients[0].size if self.shared else self.gradients.size

    def dense(self, rows: slice = slice(None)) -> Array:
        return self.gradients[rows]

    def pieces(self) -> Iterator[Array]:
        """`dense`, a bounded number of rows at a time."""
        rows, outputs = self.gradients.shape[:2]
        step = max(1, WORKING_NUMBERS // max(1, outputs * self.size))
        return (self.dense(slice(start, start + step)) for start in range(0, rows, step))

    def times(self, matrix: Array) -> Array:
        """The gradients times a matrix, on their last axis."""
        g = self.gradients[:1] if self.shared else self.gradients
        product = np.tensordot(g, matrix.astype(g.dtype, copy=False), 1)
        return np.broadcast_to(product, (len(self.gradients), *product.shape[1:]))

    def columns(self, indices: Array) -> "JacobianBlock":
        return JacobianBlock(
            np.concatenate([part[..., indices] for part in self.pieces()], dtype=float)
        )

    def scaled(self, scale: Array) -> "JacobianBlock":
        return JacobianBlock(self.dense() * scale)

    def push(self, vectors: Array) -> Array:
        if self.shared and self.gradients.ndim == 3:
            once = self.gradients[0] @ vectors.T
            return np.broadcast_to(once, (len(self.gradients), *once.shape))
        return np.concatenate([np.tensordot(part, vectors, (2, 1)) for part in self.pieces()])

    def pull(self, cotangents: Array) -> Array:
        return np.einsum("ro,rok->k", cotangents, self.gradients)

    def squares(self) -> Array:
        return np.sum([np.einsum("rok,rok->k", p, p) for p in self.pieces()], axis=0, dtype=float)

    def covariance(self, variances: Array) -> Array:
        if self.gradients.shape[1] == 1:
            return (self._squared @ variances)[:, None, None]
        g = self.gradients[:1] if self.shared else self.gradients
        if g.shape[1] <= 3:  # A product of matrices this small is mostly overhead.
            found = np.empty((len(g), g.shape[1], g.shape[1]))
            for i, j in combinations_with_replacement(range(g.shape[1]), 2):
                found[:, i, j] = found[:, j, i] = (g[:, i] * g[:, j]) @ variances
            return found
        return (g * variances) @ g.swapaxes(1, 2)

    def norms(self) -> Array:
        """J Jᵀ for each row, exact in float64."""
        return self.covariance(np.ones(self.size))

    @cached_property
    def _squared(self) -> Array:
        return self.gradients[:, 0] ** 2


@dataclass(frozen=True, eq=False)
class Layer(JacobianBlock):
    """The last axis of `gradients` runs over the layer's outputs."""

    inputs: Array
    input_axis: int
    """0 if the weight is laid out as (inputs, outputs), and 1 if the other way round."""

    @property
    def sides(self) -> tuple[int, int]:
        """The layer's numbers of outputs and of inputs."""
        return self.gradients.shape[-1], self.inputs.shape[-1]

    @property
    def size(self) -> int:
        return self.sides[0] * self.sides[1]

    @property
    def stored(self) -> int:
        return super().stored + self.inputs.size

    def matrix(self, flat: Array) -> Array:
        return as_matrix(flat, self.sides[1], self.input_axis)

    def scaled(self, scale: Array) -> JacobianBlock:
        if (sides := separated(self.matrix(scale))) is None:
            return super().scaled(scale)
        outputs, inputs = (side.astype(self.gradients.dtype) for side in sides)
        gradients = self.gradients if (outputs == 1).all() else self.gradients * outputs
        return replace(self, gradients=gradients, inputs=self.inputs * inputs)

    def input_sums(self, weight: Array) -> tuple[Array, float]:
        """Σ w a aᵀ, or its diagonal, and Σ w, over the inputs a of rows with these weights."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Outer(Layer):
    """Applied to one vector a row: `gradients` (rows, outputs, its outputs), `inputs` (rows, n)."""

    def take(self, rows: slice | Array) -> JacobianBlock:
        return replace(self, gradients=super().take(rows).gradients, inputs=self.inputs[rows])

    def dense(self, rows: slice = slice(None)) -> Array:
        g, a = self.gradients[rows, :, :, None], self.inputs[rows, None, None, :]
        product = g * a if self.input_axis else a.swapaxes(2, 3) * g.swapaxes(2, 3)
        return product.reshape(*product.shape[:2], -1)

    def push(self, vectors: Array) -> Array:
        rows, outputs, width = self.gradients.shape
        if self.shared:  # The gradients fold into the vectors, which leaves one large product.
            folded = np.tensordot(self.gradients[0], self.matrix(vectors), (1, 1))
            return (self.inputs @ folded.reshape(-1, self.sides[1]).T).reshape(rows, outputs, -1)
        step, parts = max(1, WORKING_NUMBERS // (rows * width)), []
        for start in range(0, len(vectors), step):
            moves = self.inputs @ self.matrix(vectors[start : start + step]).swapaxes(1, 2)
            parts.append(self.gradients @ moves.transpose(1, 2, 0).copy())
        return np.concatenate(parts, axis=-1)

    def pull(self, cotangents: Array) -> Array:
        summed = (cotangents[:, None] @ self.gradients)[:, 0]
        return as_flat(summed.T @ self.inputs, self.input_axis)

    def squares(self) -> Array:
        summed = np.einsum("rok,rok->kr", self.gradients, self.gradients)
        return as_flat(summed @ self.inputs**2, self.input_axis)

    def covariance(self, variances: Array) -> Array:
        by_output = self.inputs**2 @ self.matrix(variances).T
        weighted = self.gradients * by_output[:, None]
        if self.shared:  # one large product in place of many small ones
            return np.tensordot(weighted, self.gradients[0], (2, 1))
        return weighted @ self.gradients.swapaxes(1, 2)

    def input_sums(self, weight: Array) -> tuple[Array, float]:
        inputs = self.inputs * np.sqrt(weight, dtype=float)[:, None]
        return inputs.T @ inputs, weight.sum(dtype=float)

    def cross(self, other: "Outer") -> Array:
        """Σ Jᵀ J' as Σ (Gᵀ G') ⊗ (a a'ᵀ), whose cost does not grow with the outputs."""
        (m, n), (p, q), total = self.sides, other.sides, np.zeros(())
        step = max(16, 4 * WORKING_NUMBERS // (m * p + n * q))
        for rows in (slice(i, i + step) for i in range(0, len(self.inputs), step)):
            outputs = self.gradients[rows].swapaxes(1, 2) @ other.gradients[rows]
            inputs = self.inputs[rows, :, None] * other.inputs[rows, None]
            total = total + outputs.reshape(-1, m * p).T @ inputs.reshape(-1, n * q)
        order = (*((2, 0), (0, 2))[self.input_axis], *((3, 1), (1, 3))[other.input_axis])
        return total.reshape(m, p, n, q).transpose(order).reshape(self.size, other.size)


@dataclass(frozen=True, eq=False)
class Summed(Layer):
    """Applied in many places: `gradients` (rows, outputs, places, its outputs), in the network's
    precision. `inputs` (examples, places, n) are shared by the rows of one example."""

    padded: bool = False
    """Whether a place without gradient is padding, whose input says nothing about the layer."""

    def take(self, rows: slice | Array) -> JacobianBlock:
        return replace(self, gradients=self.gradients[rows], inputs=self._by_row(rows))

    def _by_row(self, rows: slice | Array) -> Array:
        each = len(self.gradients) // len(self.inputs)
        return self.inputs[rows if each == 1 else np.arange(len(self.gradients))[rows] // each]

    def _by_example(self, array: Array) -> Array:
        return array.reshape(len(self.inputs), -1, *array.shape[1:])

    def dense(self, rows: slice = slice(None)) -> Array:
        g, a = self.gradients[rows], self._by_row(rows)[:, None]
        product = g.swapaxes(2, 3) @ a if self.input_axis else a.swapaxes(2, 3) @ g
        return product.reshape(*product.shape[:2], -1)

    def _pulled(self, cotangents: Array) -> Array:
        """(examples × places, its outputs)"""
        g = self.gradients.reshape(len(self.inputs), -1, self.gradients[0, 0].size)
        pulled = cotangents.reshape(len(g), 1, -1).astype(g.dtype) @ g
        return pulled.reshape(-1, self.sides[0])

    def pull(self, cotangents: Array) -> Array:
        matrix = self._pulled(cotangents).T @ self.inputs.reshape(-1, self.sides[1])
        return as_flat(matrix, self.input_axis)

    def covariance(self, variances: Array) -> Array:
        sds = np.sqrt(variances).astype(self.gradients.dtype)
        parts = (np.multiply(part, sds, out=part) for part in self.pieces())
        return np.concatenate([part @ part.swapaxes(1, 2) for part in parts], dtype=float)

    def norms(self) -> Array:
        return np.concatenate([JacobianBlock(part.astype(float)).norms() for part in self.pieces()])

    def input_sums(self, weight: Array) -> tuple[Array, float]:
        weight = np.broadcast_to(self._by_example(weight).sum(1)[:, None], self.inputs.shape[:2])
        if self.padded:
            weight = weight * self._by_example(self.gradients).any(axis=(1, 2, 4))
        inputs = self.inputs.reshape(weight.size, -1)
        if (weight != 1).any():
            inputs = inputs * np.sqrt(weight, dtype=inputs.dtype).reshape(-1, 1)
        return inputs.T @ inputs, weight.sum(dtype=float)


@dataclass(frozen=True, eq=False)
class Lookup(Summed):
    """An embedding. `inputs` (examples, places) are the rows looked up; where an example repeats
    one, its first place holds the whole gradient."""

    entries: int = 0

    @classmethod
    def of(cls, gradients: Array, ids: Array, entries: int) -> "Lookup":
        places = np.arange(ids.shape[1])
        first = (ids[:, :, None] == ids[:, None]).argmax(axis=2)
        if (first != places).any():
            merge = (first[:, None] == places[:, None]).astype(gradients.dtype)
            by_example = gradients.reshape(len(ids), -1, *gradients.shape[2:])
            gradients = (merge[:, None] @ by_example).reshape(gradients.shape)
        return cls(gradients.astype(float), ids, 0, entries=entries)

    @property
    def sides(self) -> tuple[int, int]:
        return self.gradients.shape[-1], self.entries

    def _looked_up(self, flat: Array) -> Array:
        """(..., size) as (..., rows, places × its outputs)"""
        found = flat.reshape(*flat.shape[:-1], self.entries, -1)[..., self._by_row(slice(None)), :]
        return found.reshape(*found.shape[:-2], -1)

    @property
    def _flat(self) -> Array:
        return self.gradients.reshape(*self.gradients.shape[:2], -1)

    def _scattered(self, values: Array, ids: Array) -> Array:
        width = self.sides[0]
        columns = ids.reshape(-1, 1) * width + np.arange(width)
        return np.bincount(columns.ravel(), values.ravel(), self.size)

    def dense(self, rows: slice = slice(None)) -> Array:
        g, ids = self.gradients[rows], self._by_row(rows)
        found = np.zeros((*g.shape[:2], self.entries, g.shape[3]))
        for place in range(ids.shape[1]):
            found[np.arange(len(g)), :, ids[:, place]] += g[:, :, place]
        return found.reshape(*g.shape[:2], -1)

    def scaled(self, scale: Array) -> JacobianBlock:
        gradients = self._flat * self._looked_up(scale)[:, None]
        return replace(self, gradients=gradients.reshape(self.gradients.shape))

    def push(self, vectors: Array) -> Array:
        step = max(1, WORKING_NUMBERS // self._flat[:, 0].size)
        groups = np.split(vectors, range(step, len(vectors), step))
        parts = [self._flat @ self._looked_up(group).transpose(1, 2, 0) for group in groups]
        return np.concatenate(parts, axis=-1)

    def pull(self, cotangents: Array) -> Array:
        return self._scattered(self._pulled(cotangents), self.inputs)

    def squares(self) -> Array:
        return self._scattered((self.gradients**2).sum(axis=1), self._by_row(slice(None)))

    def covariance(self, variances: Array) -> Array:
        return (self._flat * self._looked_up(variances)[:, None]) @ self._flat.swapaxes(1, 2)

    def norms(self) -> Array:
        return self._flat @ self._flat.swapaxes(1, 2)

    def input_sums(self, weight: Array) -> tuple[Array, float]:
        """Each entry counts by the size of its gradients, which are zero at padding."""
        sums = self.squares().reshape(self.entries, -1).sum(axis=1)
        return sums, sums.sum()


class Factors(NamedTuple):
    """The gradients in one weight array, as backward passes give them."""

    gradients: Array
    """(examples, passes, places, the layer's outputs). Anything but a layer or its bias has one
    place, and all its entries on the last axis."""
    inputs: Array | None = None
    """A layer's: (examples, places, ...)"""
    kind: str = "product"
    """Or "window", for a convolution, or "lookup"."""
    input_axis: int = 0

    def block(self, width: int, size: int) -> JacobianBlock:
        """For a weight of this size, where each `width` passes make a row."""
        gradients, inputs = self.gradients, self.inputs
        examples, passes, places, own = gradients.shape
        rows = examples * passes // width
        gradients = gradients.reshape(rows, width, places, own)
        if inputs is not None and self.kind == "lookup":
            return Lookup.of(gradients, inputs, size // own)
        if inputs is not None and places > 1:
            return Summed(gradients, inputs, self.input_axis, padded=self.kind == "product")
        summed = gradients[:, :, 0] if places == 1 else gradients.sum(axis=2)
        plain = JacobianBlock.holding(summed)
        if inputs is None:
            return plain
        inputs = inputs[:, 0].astype(float)
        inputs = inputs if rows == examples else np.repeat(inputs, rows // examples, axis=0)
        return Outer(plain.gradients, inputs, self.input_axis)


def _is_identity(matrices: Array) -> bool:
    if matrices.shape[1] != matrices.shape[2]:
        return False
    unit = np.eye(matrices.shape[1], dtype=matrices.dtype)
    same = matrices.strides[0] == 0
    return bool((matrices[0] == unit).all() and (same or (matrices == unit).all()))


def separated(matrix: Array) -> tuple[Array, Array] | None:
    """Two vectors whose outer product this is, if there are any."""
    left, right = matrix[:, 0] / matrix[0, 0], matrix[0]
    same = (matrix == right).all() or np.allclose(np.outer(left, right), matrix, 1e-6, 0)
    return (left, right) if same else None


def as_matrix(flat: Array, inputs: int, input_axis: int) -> Array:
    """(..., size) as (..., outputs, inputs), whichever way the weight is laid out."""
    outputs = flat.shape[-1] // inputs
    if input_axis:
        return flat.reshape(*flat.shape[:-1], outputs, inputs)
    return flat.reshape(*flat.shape[:-1], inputs, outputs).swapaxes(-1, -2)


def as_flat(matrix: Array, input_axis: int) -> Array:
    return (matrix if input_axis else matrix.swapaxes(-1, -2)).reshape(*matrix.shape[:-2], -1)


@dataclass(frozen=True, eq=False)
class Jacobian:
    """J, shaped (rows, outputs, size), as blocks of columns."""

    blocks: tuple[JacobianBlock, ...]

    @property
    def shape(self) -> tuple[int, int, int]:
        rows, outputs = self.blocks[0].gradients.shape[:2]
        return rows, outputs, sum(block.size for block in self.blocks)

    @property
    def stored(self) -> int:
        return sum(block.stored for block in self.blocks)

    def take(self, rows: slice | Array) -> "Jacobian":
        """The rows in a slice, or at some indices."""
        return Jacobian(tuple(block.take(rows) for block in self.blocks))

    def beside(self, flat: Array) -> Iterator[tuple[JacobianBlock, Array]]:
        """Each block with its part of the last axis."""
        ends = np.cumsum([block.size for block in self.blocks])
        return zip(self.blocks, np.split(flat, ends[:-1], axis=-1), strict=True)

    def matrices(self) -> Iterator[Array]:
        """J as (rows × outputs, size), a bounded number of rows at a time."""
        rows, outputs, size = self.shape
        step = max(1, WORKING_NUMBERS // (outputs * size))
        for start in range(0, rows, step):
            parts = [block.dense(slice(start, start + step)) for block in self.blocks]
            yield np.concatenate(parts, axis=-1, dtype=float).reshape(-1, size)

    def mixed(self, root: Root) -> "Jacobian":
        """Rᵀ J for each row."""
        return Jacobian(tuple(replace(b, gradients=root.mix(b.gradients)) for b in self.blocks))

    def scaled(self, scale: Array) -> "Jacobian":
        """J diag(scale)"""
        return Jacobian(tuple(block.scaled(part) for block, part in self.beside(scale)))

    def push(self, vectors: Array) -> Array:
        """J v, shaped (rows, outputs, count), for vectors (count, size)."""
        rows, outputs, _ = self.shape
        if outputs == 1 and len(vectors) > 64 and not any(type(b) is Lookup for b in self.blocks):
            return np.concatenate([part @ vectors.T for part in self.matrices()])[:, None]
        total = np.zeros((rows, outputs, len(vectors)))
        for block, part in self.beside(vectors) if len(vectors) else ():
            total += block.push(part)
        return total

    def pull(self, cotangents: Array) -> Array:
        """Σ Jᵀ u over the rows, for u shaped (rows, outputs)."""
        return np.concatenate([block.pull(cotangents) for block in self.blocks], dtype=float)

    def squares(self) -> Array:
        """The diagonal of Σ JᵀJ."""
        return np.concatenate([block.squares() for block in self.blocks])

    def add_gram(self, total: Array) -> None:
        """Add Σ JᵀJ to a matrix."""
        parts = list(self.beside(np.arange(len(total))))
        layers = [(b, slice(at[0], at[-1] + 1)) for b, at in parts if isinstance(b, Outer)]
        others = [(b, at) for b, at in parts if not isinstance(b, Outer)]
        rest = np.concatenate([np.arange(0), *(at for _, at in others)])
        if self.shape[1] <= 2 or 4 * len(rest) > len(total):
            for rows in self.matrices():
                total += rows.T @ rows
            return
        for (one, here), (other, there) in combinations_with_replacement(layers, 2):
            total[here, there] += (cross := one.cross(other))
            if here != there:
                total[there, here] += cross.T
        if others:
            written = np.concatenate([b.dense() for b, _ in others], axis=-1, dtype=float)
            flat = written.reshape(-1, len(rest))
            total[np.ix_(rest, rest)] += flat.T @ flat
            for layer, here in layers:
                by_output = written.swapaxes(1, 2) @ layer.gradients
                cross = np.tensordot(by_output, layer.inputs, (0, 0))
                total[rest, here] += (cross := as_flat(cross, layer.input_axis))
                total[here, rest] += cross.T

    def covariance(self, variances: Array) -> Array:
        """J diag(variances) Jᵀ for each row: (rows, outputs, outputs)."""
        total = np.zeros((self.shape[0], self.shape[1], self.shape[1]))
        for block, part in self.beside(variances):
            total += block.covariance(part)
        return total

    def norms(self) -> Array:
        """J Jᵀ for each row."""
        return np.asarray(sum(block.norms() for block in self.blocks))
