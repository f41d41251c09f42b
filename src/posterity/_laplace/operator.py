"""Curvature as a matrix-free operator, summed over streamed rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._compile import compiled
from posterity._devices import shard_rows
from posterity._encoding.rows import Dataset, Rows, float_dtype, pad_rows
from posterity._errors import PosterityError
from posterity._laplace import memory
from posterity._laplace.jacobian import Jacobian
from posterity._laplace.linearisation import Linearisation, forward
from posterity._laplace.subset import by_path, own_path
from posterity._laplace.terms import Observation
from posterity._model.density import Density

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

KINDS = {"ggn": 2, "hessian": 2, "empirical_fisher": 4, "mc_fisher": 2}
"""Each kind, and the power of a Gaussian's noise sd that it falls with."""

_SIMULATIONS = 16
_VECTORS = 8


def _gauss_newton(density: Density, weights: Any, vectors: Any, X: Array, roots: Array) -> Any:
    def outputs(chosen: Any) -> Array:
        return forward(density, weights | chosen, X)

    chosen = {path: weights[path] for path in vectors}
    pull = jax.vjp(outputs, chosen)[1]

    def product(vector: Any) -> Any:
        moved = (roots * jax.jvp(outputs, (chosen,), (vector,))[1][:, :, None]).sum(1)
        return pull((roots * moved[:, None, :]).sum(2))[0]

    return jax.vmap(product)(vectors)


def _hessian(density: Density, weights: Any, vectors: Any, rows: Rows, params: Any) -> Any:
    def loss(chosen: Any) -> Array:
        outputs = forward(density, weights | chosen, jnp.asarray(rows.X)).T
        log_prob = density.likelihood._log_prob(outputs, jnp.asarray(rows.y).T, params)
        return -jnp.sum(log_prob * rows.weight)

    chosen = {path: weights[path] for path in vectors}
    return jax.vmap(lambda vector: jax.jvp(jax.grad(loss), (chosen,), (vector,))[1])(vectors)


def tiles(point: Linearisation, dataset: Dataset) -> Iterator[tuple[Rows, np.ndarray, Jacobian]]:
    """One pass over the rows: each tile, its outputs and its Jacobian."""
    weights = point.on_device()
    for padded in dataset.batches(point.tile):
        rows = padded.take(padded.weight > 0)
        ((outputs, jacobian),) = point.jacobians(rows.X, weights)
        if not np.isfinite(outputs).all():
            raise PosterityError(
                "The network gives NaN or infinite outputs on the training rows. Check its "
                "weights, and that X is scaled as it was in training."
            )
        yield rows, outputs, jacobian


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """The curvature of minus the log likelihood, summed over rows. It excludes the prior.

    `operator @ v` takes a flat vector, or a matrix of columns; `operator(tree)` takes a tree like
    the network's weights. Each product is one pass over the rows.
    """

    kind: str
    _point: Linearisation
    _observation: Observation
    _dataset: Dataset
    _memory_gb: float = memory.DEFAULT_GB
    _seed: int = 0
    _notes: list[str] = field(default_factory=list)
    """What the structures built from it had to leave out."""

    def __repr__(self) -> str:
        return f"<Operator {self.kind}: {self.size:,} weights, {self._dataset.rows:,} rows>"

    @property
    def size(self) -> int:
        return self._point.subset.size

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def flatten(self, tree: Any) -> np.ndarray:
        """A flat vector from a tree like the weights, or from a mapping of paths to arrays."""
        subset = self._point.subset
        arrays = by_path(tree, self._point.weights)
        for path, shape in subset.shapes.items():
            if path not in arrays or np.shape(arrays[path]) != shape:
                raise PosterityError(f"The tree needs an array of shape {shape} at {path}.")
        return subset.flatten(arrays)

    def unflatten(self, vector: Any) -> dict[str, np.ndarray]:
        """Arrays by path, with zeros at frozen entries."""
        return self._point.subset.unflatten(self._checked(vector, 1))

    def __call__(self, tree: Any) -> Any:
        found = self.unflatten(self @ self.flatten(tree))

        def leaf(keys: Any, given: Any) -> Any:
            path = own_path(keys, found)
            if path in found:
                return found[path]
            return np.zeros_like(given) if hasattr(given, "shape") else given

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
            for rows in root.matrices():
                matrix += rows.T @ rows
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
    def _most_rank(self) -> int:
        if self.kind == "hessian":
            return self.size
        columns = 1 if self.kind == "empirical_fisher" else self._point.width
        return min(self.size, self._dataset.rows * columns)

    def _output_roots(self, index: int, rows: Rows, outputs: np.ndarray) -> np.ndarray:
        if self.kind == "mc_fisher":
            rng = np.random.default_rng([self._seed, index])
            roots = self._observation.simulated_root(outputs, rng, _SIMULATIONS)
        else:
            terms = self._observation.terms(outputs, rows.y)
            roots = terms.score[..., None] if self.kind == "empirical_fisher" else terms.root
        return roots * np.sqrt(rows.weight, dtype=float)[:, None, None]

    def _weighted_roots(self) -> Iterator[tuple[np.ndarray, Jacobian]]:
        """Row weights, and B = Rᵀ J, with the operator equal to Σ BᵀB. Not for the Hessian."""
        for index, (rows, outputs, jacobian) in enumerate(tiles(self._point, self._dataset)):
            yield rows.weight, jacobian.mixed(self._output_roots(index, rows, outputs))

    def _roots(self) -> Iterator[Jacobian]:
        return (root for _, root in self._weighted_roots())

    def _restricted(self, basis: np.ndarray) -> np.ndarray:
        """V H Vᵀ. Squaring B Vᵀ in float64 keeps eigenvalues that a float32 product would lose."""
        if self.kind == "hessian":
            matrix = basis @ self._times(basis).T
            return (matrix + matrix.T) / 2
        moves = (root.push(basis).reshape(-1, len(basis)) for root in self._roots())
        return np.asarray(sum(move.T @ move for move in moves))

    def _stream(self, weights: Any) -> Iterator[tuple[Any, Any]]:
        """The last two arguments of the product, for each tile."""
        dtype, tile = float_dtype(), self._point.tile
        for index, padded in enumerate(self._dataset.batches(tile)):
            if self.kind == "hessian":
                narrow = replace(padded, y=padded.y.astype(dtype))
                yield shard_rows(narrow), self._observation.narrowed()
                continue
            rows = padded.take(padded.weight > 0)
            roots = self._output_roots(index, rows, self._point.outputs(rows.X, weights, tile))
            roots = pad_rows(roots, tile) * (padded.weight > 0)[:, None, None]
            yield shard_rows((padded.X, roots.astype(dtype)))

    @cached_property
    def _kept(self) -> list[tuple[Any, Any]] | None:
        small = self._dataset.rows * self._point.width**2 <= memory.WORKING_NUMBERS
        keep = self._dataset.in_memory and small
        return list(self._stream(self._point.on_device())) if keep else None

    def _times(self, vectors: np.ndarray) -> np.ndarray:
        """Products with the rows of `vectors`."""
        point, weights = self._point, self._point.on_device()
        product = _hessian if self.kind == "hessian" else _gauss_newton
        step = 1 if len(vectors) == 1 else _VECTORS
        result = np.zeros(vectors.shape)
        groups = [
            point.subset.unflatten(pad_rows(vectors[i : i + step], step).astype(float_dtype()))
            for i in range(0, len(vectors), step)
        ]
        groups = jax.device_put(groups)
        for tile in self._kept or self._stream(weights):
            program = compiled(product, point.bound.density, weights, groups[0], *tile)
            for start, group in zip(range(0, len(vectors), step), groups, strict=True):
                found = jax.device_get(program(weights, group, *tile))
                for row in range(min(step, len(vectors) - start)):
                    result[start + row] += point.subset.flatten(
                        {k: v[row] for k, v in found.items()}
                    )
        return result
