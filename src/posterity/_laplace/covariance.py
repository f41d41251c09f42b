"""The covariance Σ of the weights, and what it makes of the network's outputs, J Σ Jᵀ."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posterity._laplace import memory
from posterity._laplace.evidence import Array, Whitened
from posterity._laplace.inputs import Tree
from posterity._laplace.jacobian import Jacobian
from posterity._laplace.linearised import Linearised
from posterity._laplace.tiled import Tiled

_NUMBERS_A_STEP = 2**17


class Rotated(NamedTuple):
    """Some rows, ready for any precision and noise."""

    outputs: Array
    coordinates: Jacobian
    """Their Jacobian in the curvature's basis."""
    rest: Array | float
    """(rows, outputs, outputs): J Jᵀ off the basis."""


@dataclass(frozen=True, eq=False)
class Covariance:
    """At one prior precision and one factor on the noise."""

    point: Linearised
    whitened: Whitened
    precision: float
    noise: float
    memory_gb: float

    @property
    def variances(self) -> Array:
        """Along the basis, in whitened coordinates. Off it the variance is 1 / precision."""
        return 1 / (self.whitened.eigenvalues(self.noise) + self.precision)

    def rotate(self, outputs: Array, jacobian: Jacobian) -> Rotated:
        whitened = self.whitened
        if whitened.scale is not None:
            jacobian = jacobian.scaled(whitened.scale)
        coordinates = whitened.structure._rotate(jacobian)
        if whitened.complete:
            return Rotated(outputs, coordinates, 0.0)
        # Rounding can leave the difference slightly negative, and a tiny precision magnifies it.
        values, vectors = np.linalg.eigh(np.nan_to_num(jacobian.norms() - coordinates.norms()))
        rest = (vectors * np.maximum(values, 0)[:, None]) @ vectors.swapaxes(1, 2)
        return Rotated(outputs, coordinates, rest)

    def moments(self, rows: Rotated) -> tuple[Array, Array]:
        """The outputs (rows, outputs) and their covariance (rows, outputs, outputs)."""
        covariance = rows.coordinates.covariance(self.variances)
        covariance += rows.rest / self.precision
        return rows.outputs, covariance

    def at(self, inputs: Tree) -> tuple[Array, Array]:
        """The `moments` of a tile."""
        outputs, jacobian = self.point.jacobian(inputs)
        return outputs, self.of(outputs, jacobian)

    def of(self, outputs: Array, jacobian: Jacobian) -> Array:
        """J Σ Jᵀ for each row."""
        rows, width, size = jacobian.shape
        # An image has too many rows to rotate at once, and small parts stay in the cache.
        step, found = max(512, _NUMBERS_A_STEP // (width * size)), np.empty((rows, width, width))
        for part in (slice(start, start + step) for start in range(0, rows, step)):
            found[part] = self.moments(self.rotate(outputs[part], jacobian.take(part)))[1]
        return found

    def shifts(self, draws: int, rng: np.random.Generator) -> Array:
        """(draws, size): draws of the weights, less their trained values."""
        normal = rng.normal(size=(draws, self.point.subset.size))
        shaped = self.whitened.apply(normal, np.sqrt(self.variances), self.precision**-0.5)
        return shaped * self.whitened.unit

    def times(self, vectors: Array) -> Array:
        unit = self.whitened.unit
        return self.whitened.apply(vectors * unit, self.variances, 1 / self.precision) * unit

    def inverse_times(self, vectors: Array) -> Array:
        unit = self.whitened.unit
        return self.whitened.apply(vectors / unit, 1 / self.variances, self.precision) / unit

    def kernel(self, a: Tiled, b: Tiled) -> Array:
        """J_a Σ J_bᵀ, shaped (rows of a, outputs, rows of b, outputs)."""
        point, width = self.point, self.point.heads.width
        what, numbers = f"The kernel of {len(a):,} by {len(b):,} rows", 2 * len(a) * len(b)
        memory.check(what, numbers * width**2, self.memory_gb, "Use kernel_product or fewer rows")
        first, parts = point.jacobian(b.tiles[0])[1], []
        for tile in a.tiles:
            for rows in point.jacobian(tile)[1].matrices():
                moved = self.times(rows)
                rest = (point.jacobian(other)[1].push(moved) for other in b.tiles[1:])
                parts.append(np.concatenate([first.push(moved), *rest]))
        by_a = np.moveaxis(np.concatenate(parts, axis=-1), -1, 0)
        return by_a.reshape(len(a), width, len(b), width)

    def kernel_product(self, a: Tiled, b: Tiled, vector: Array) -> Array:
        """From (rows of b, outputs) to (rows of a, outputs)."""
        jacobian = self.point.jacobian
        parts = zip(b.tiles, np.split(vector, b.starts[1:-1]), strict=True)
        pulled = np.asarray(sum(jacobian(tile)[1].pull(part) for tile, part in parts))
        moved = self.times(pulled[None])
        return np.concatenate([jacobian(tile)[1].push(moved)[..., 0] for tile in a.tiles])
