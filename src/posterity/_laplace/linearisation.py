"""A network at fixed weights: its outputs and their Jacobians, a tile of rows at a time."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._compile import compiled
from posterity._devices import shard_rows, shardable
from posterity._encoding.rows import float_dtype, pad_rows
from posterity._laplace.jacobian import Block, Jacobian, Outer
from posterity._laplace.memory import WORKING_NUMBERS
from posterity._laplace.subset import Subset, choose_subset
from posterity._model.density import Density
from posterity._model.model import BoundModel, OwnCode
from posterity._model.wiring import Wiring

_MOST_ROWS = 256


def forward(density: Density, weights: Mapping[str, Array], X: Array) -> Array:
    """(rows, outputs)"""
    return density.outputs(weights, density.network._features(X)).T


@lru_cache(maxsize=64)
def _wiring(density: Density, dtype: np.dtype) -> Wiring:
    shapes = {path: jax.ShapeDtypeStruct(spec.shape, dtype) for path, spec in density.specs.items()}
    example = jax.ShapeDtypeStruct(density.input_shape, dtype)
    return Wiring.of(lambda weights, x: forward(density, weights, x[None])[0], shapes, example)


def _differentiate(
    static: tuple[Density, tuple[str, ...]], weights: dict[str, Array], X: Array
) -> tuple[Array, Any, Any]:
    """Outputs, their gradients in dense layers' results and other weights, and layers' inputs."""
    density, paths = static
    wiring = _wiring(density, X.dtype)
    layers = [wiring.dense[path] for path in paths if path in wiring.dense]
    results = {layer.equation: wiring.result(layer.equation) for layer in layers}
    nudges = {index: jnp.zeros(result.shape, result.dtype) for index, result in results.items()}
    others = {path: weights[path] for path in paths if path not in wiring.dense}

    def run(nudges: dict[int, Array], others: dict[str, Array], x: Array) -> Any:
        outputs, operands = wiring.run(weights | others, x, nudges)
        inputs = {layer.equation: operands[layer.equation][layer.operand] for layer in layers}
        return outputs, (outputs, inputs)

    each = jax.vmap(jax.jacrev(run, (0, 1), has_aux=True), (None, None, 0))
    with jax.default_matmul_precision("highest"):
        gradients, (outputs, inputs) = each(nudges, others, X)
    return outputs, gradients, inputs


@dataclass(frozen=True, eq=False)
class Linearisation:
    bound: BoundModel
    weights: Mapping[str, np.ndarray]
    subset: Subset

    @classmethod
    def at(cls, bound: BoundModel, weights: Mapping[str, Any], subset: Any) -> "Linearisation":
        """Positive weights, such as a GP's lengthscale, are never part of the subset."""
        density = bound.density
        positive = {site.name for site in density.layout.positives}
        shapes = {path: s.shape for path, s in density.specs.items() if path not in positive}
        chosen = choose_subset(subset, shapes, lambda: _wiring(density, float_dtype()).last_layer)
        return cls(bound, {path: np.asarray(weights[path]) for path in density.specs}, chosen)

    @property
    def wiring(self) -> Wiring:
        return _wiring(self.bound.density, float_dtype())

    @property
    def width(self) -> int:
        """The number of outputs."""
        return sum(self.bound.density.heads.values())

    def is_outer(self, path: str) -> bool:
        return path in self.wiring.dense and path not in self.subset.indices

    @cached_property
    def numbers_a_row(self) -> int:
        """The memory that differentiating one row takes."""
        shapes, indices = self.subset.shapes, self.subset.indices
        written = sum(math.prod(shapes[path]) for path in shapes if path not in self.wiring.dense)
        written += sum(map(len, indices.values()))
        return self.width * (written + self.wiring.activations // 2 + 1)

    @property
    def tile(self) -> int:
        """Rows at once. It depends on the network alone, so new row counts compile nothing."""
        return min(
            _MOST_ROWS, 1 << max(0, (WORKING_NUMBERS // self.numbers_a_row).bit_length() - 1)
        )

    def on_device(self, shift: np.ndarray | None = None) -> dict[str, Array]:
        """The weights, moved by a flat vector if one is given."""
        moves = {} if shift is None else self.subset.unflatten(shift)
        moved = {**self.weights, **{path: self.weights[path] + v for path, v in moves.items()}}
        return jax.device_put({k: np.asarray(v, float_dtype()) for k, v in moved.items()})

    def outputs(
        self, X: np.ndarray, weights: Mapping[str, Array], tile: int = _MOST_ROWS
    ) -> np.ndarray:
        """(rows, outputs), from weights on the device."""
        parts = []
        for count, padded in _tiles(X, tile):
            program = compiled(forward, self.bound.density, weights, padded)
            parts.append(np.asarray(program(weights, padded), float)[:count])
        return np.concatenate(parts)

    def jacobians(
        self, X: np.ndarray, weights: Mapping[str, Array] | None = None
    ) -> Iterator[tuple[np.ndarray, Jacobian]]:
        """The outputs (rows, outputs) and their Jacobian, for one tile after another."""
        static = self.bound.density, tuple(self.subset.shapes)
        weights = self.on_device() if weights is None else weights
        for count, padded in _tiles(X, self.tile):
            found = compiled(_differentiate, static, weights, padded)(weights, padded)
            yield self._unpacked(found, count)

    def _unpacked(self, found: Any, count: int) -> tuple[np.ndarray, Jacobian]:
        outputs, (results, others), inputs = jax.tree.map(
            lambda array: np.asarray(array)[:count].astype(float), found
        )
        blocks, lead = [], (*outputs.shape, -1)
        for path in self.subset.shapes:
            block: Block
            if layer := self.wiring.dense.get(path):
                gradients = results[layer.equation].reshape(lead)[..., layer.outputs]
                block = Outer(
                    gradients, inputs[layer.equation].reshape(count, -1), layer.input_axis
                )
            else:
                block = Block(others[path].reshape(lead))
            indices = self.subset.indices.get(path)
            blocks.append(block if indices is None else block.columns(indices))
        return outputs, Jacobian(tuple(blocks))

    def to_state(self) -> dict[str, Any]:
        return {
            "model": self.bound.to_state(),
            "weights": [list(pair) for pair in self.weights.items()],
            "subset": self.subset.to_state(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], own: OwnCode) -> "Linearisation":
        bound = BoundModel.from_state(state["model"], own)
        return cls(bound, dict(state["weights"]), Subset.from_state(state["subset"]))


def _tiles(X: np.ndarray, size: int) -> Iterator[tuple[int, Any]]:
    for start in range(0, len(X), size):
        rows = X[start : start + size].astype(float_dtype(), copy=False)
        yield len(rows), shard_rows(pad_rows(rows, shardable(size)))
