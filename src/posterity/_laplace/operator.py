"""Curvature as a matrix-free operator, summed over streamed rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from posterity._encoding.rows import Rows
from posterity._errors import PosterityError
from posterity._findings import Finding
from posterity._laplace import memory, sketch
from posterity._laplace.inputs import Tree
from posterity._laplace.jacobian import Jacobian, Summed
from posterity._laplace.roots import Root
from posterity._laplace.subset import by_path, own_path
from posterity._laplace.sweep import Sweep, Tile
from posterity._laplace.terms import Observation

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

KINDS = {"ggn": 2, "hessian": 2, "empirical_fisher": 4, "mc_fisher": 2}
"""Each kind, and the power of a Gaussian's noise sd that it falls with."""

_SIMULATIONS = 16
_VECTORS = 8


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """The curvature of minus the log likelihood, summed over rows. It excludes the prior.

    `operator @ v` takes a flat vector, or a matrix of columns; `operator(tree)` takes a tree like
    the network's weights. Each product is one pass over the rows.
    """

    kind: str
    _sweep: Sweep
    _observation: Observation
    _seed: int = 0
    _findings: list[Finding] = field(default_factory=list)
    """What the structures built from it had to leave out."""

    def __post_init__(self) -> None:
        if self._sweep.point.sketched and self.kind not in ("ggn", "mc_fisher"):
            raise PosterityError(f'With so many classes there is no "{self.kind}". Use the "ggn".')

    def __repr__(self) -> str:
        return f"<Operator {self.kind}: {self.size:,} weights, {self._sweep.batches.rows:,} rows>"

    @property
    def size(self) -> int:
        return self._sweep.point.subset.size

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def flatten(self, tree: Any) -> np.ndarray:
        """A flat vector from a tree like the weights, or from a mapping of paths to arrays."""
        subset = self._sweep.point.subset
        arrays = by_path(tree, self._sweep.point.weights)
        for path, shape in subset.shapes.items():
            if path not in arrays or np.shape(arrays[path]) != shape:
                raise PosterityError(f"The tree needs an array of shape {shape} at {path}.")
        return subset.flatten(arrays)

    def unflatten(self, vector: Any) -> dict[str, np.ndarray]:
        """Arrays by path, with zeros at frozen entries."""
        return self._sweep.point.subset.unflatten(self._checked(vector, 1))

    def __call__(self, tree: Any) -> Any:
        found = self.unflatten(self @ self.flatten(tree))

        def leaf(keys: Any, given: Any) -> Any:
            path = own_path(keys, found)
            if path in found:
                return found[path]
            return np.zeros(given.shape) if hasattr(given, "shape") else given

        return jax.tree.map_with_path(leaf, tree)

    def __matmul__(self, vectors: Any) -> np.ndarray:
        columns = self._checked(vectors, 2)
        return self._times(columns.reshape(self.size, -1).T).T.reshape(columns.shape)

    def dense(self) -> np.ndarray:
        """The (size, size) matrix, in float64."""
        what = f"The dense curvature of {self.size:,} weights"
        memory.check(what, 2 * self.size**2, self._memory_gb, "Use products, or a subset")
        if self.kind == "hessian":
            matrix = self._times(np.eye(self.size))
            return (matrix + matrix.T) / 2
        matrix = np.zeros(self.shape)
        for root in self._roots():
            root.add_gram(matrix)
        return matrix

    def diagonal(self) -> np.ndarray:
        """The exact diagonal. For the Hessian it takes one product for each weight."""
        if self.kind != "hessian":
            return np.asarray(sum(root.squares() for root in self._roots()))
        parts = []
        for start in range(0, self.size, _VECTORS):
            units = np.eye(min(_VECTORS, self.size - start), self.size, start)
            parts.append(np.diagonal(self._times(units), start).copy())
        return np.concatenate(parts)

    def to_scipy(self) -> "LinearOperator":
        """The same matrix, for `scipy.sparse.linalg`."""
        from scipy.sparse.linalg import LinearOperator

        times = self.__matmul__
        return LinearOperator(self.shape, times, times, times, float, times)

    def _checked(self, vectors: Any, most_axes: int) -> np.ndarray:
        array = np.asarray(vectors, float)
        if not 1 <= array.ndim <= most_axes or len(array) != self.size:
            raise PosterityError(
                f"Expected a flat vector of {self.size} numbers; got shape {array.shape}. "
                "For a tree, use operator(tree) or operator.flatten(tree)."
            )
        return array

    @property
    def _memory_gb(self) -> float:
        return self._sweep.memory_gb

    @property
    def _most_rank(self) -> int:
        if self.kind == "hessian":
            return self.size
        if self._sweep.point.sketched:
            return min(self.size, self._sweep.batches.examples * sketch.PASSES)
        columns = 1 if self.kind == "empirical_fisher" else self._observation.heads.width
        return min(self.size, self._sweep.batches.rows * columns)

    def _root(self, index: int, rows: Rows, outputs: np.ndarray) -> Root:
        if self.kind == "mc_fisher":
            rng = np.random.default_rng([self._seed, index])
            root = self._observation.simulated_root(outputs, rng, _SIMULATIONS)
            root = self._observation.masked(root, rows.y)
        else:
            terms = self._observation.terms(outputs, rows)
            root = Root(terms.score[..., None]) if self.kind == "empirical_fisher" else terms.root
        return root.weighted(rows.weight)

    def _rooted(self) -> Iterator[tuple[Tile, Root]]:
        """The operator is Σ Jᵀ R Rᵀ J. Not for the Hessian."""
        for index, tile in enumerate(self._sweep.tiles()):
            if self._sweep.point.sketched:  # The sketch has R in it already.
                yield tile, Root(tile.weight[:, None, None])
            else:
                yield tile, self._root(index, tile.rows, tile.outputs)

    def _roots(self) -> Iterator[Jacobian]:
        """B = Rᵀ J, with the operator equal to Σ BᵀB."""
        return (tile.jacobian.mixed(root) for tile, root in self._rooted())

    def _restricted(self, basis: np.ndarray) -> np.ndarray:
        """V H Vᵀ. Squaring B Vᵀ in float64 keeps eigenvalues that a float32 product would lose."""
        if self.kind == "hessian":
            matrix = basis @ self._times(basis).T
            return (matrix + matrix.T) / 2
        moves = (root.mix(tile.jacobian.push(basis)) for tile, root in self._rooted())
        return np.asarray(sum(np.tensordot(move, move, ((0, 1), (0, 1))) for move in moves))

    def _stream(self) -> Iterator[tuple[Tree, np.ndarray, np.ndarray | None]]:
        """For each tile, the arguments of `Linearised.product`."""
        seen = self._observation
        for index, (batch, outputs) in enumerate(self._sweep.outputs()):
            rows, weight = batch.rows, batch.rows.weight[:, None]
            if self.kind == "hessian":
                slope = -seen.terms(outputs, rows).score * weight
                yield batch.inputs, seen.hessian(outputs, rows) * weight[..., None], slope
            else:
                yield batch.inputs, self._root(index, rows, outputs).squared(), None

    @cached_property
    def _kept(self) -> list[tuple[Tree, np.ndarray, np.ndarray | None]] | None:
        batches = self._sweep.batches
        small = batches.rows * self._observation.heads.width**2 <= memory.WORKING_NUMBERS
        return list(self._stream()) if small and not batches.streamed else None

    def _times(self, vectors: np.ndarray) -> np.ndarray:
        """Products with the rows of `vectors`."""
        sweep, result = self._sweep, np.zeros(vectors.shape)
        if sweep.point.sketched:
            for root in self._roots():
                result += [root.pull(move) for move in root.push(vectors).transpose(2, 0, 1)]
            return result
        slow = self.kind == "hessian" or any(isinstance(block, Summed) for block in sweep.blocks)
        if slow or sweep.kept is None:
            for inputs, middle, slope in self._kept or self._stream():
                result += sweep.point.product(inputs, vectors, middle, slope)
            return result
        for tile, (_, middle, _) in zip(sweep.kept, self._kept or self._stream(), strict=True):
            moves = middle @ tile.jacobian.push(vectors)
            result += [tile.jacobian.pull(move) for move in moves.transpose(2, 0, 1)]
        return result
