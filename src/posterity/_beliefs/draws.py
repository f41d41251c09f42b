"""A belief held as draws of the position, grouped in chains."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from posterity._beliefs.base import Belief
from posterity._codec import OwnCode, loads, saved_as
from posterity._compile import compiled
from posterity._devices import shard_rows, shardable
from posterity._encoding.rows import float_dtype, pad_rows
from posterity._jax import Array, jax
from posterity._model.density import Density
from posterity._model.model import BoundModel
from posterity._native.kernel import Predictor, predictor
from posterity._predictive import Component, Predictive, chosen_draws

# Every prediction is cut into tiles of one shape, so a new number of rows compiles nothing.
_ROWS_A_TILE = 256
_DRAWS_A_TILE = 40


def _tile(density: Density, positions: Array, X: Array, effects: Array | None) -> Array:
    network, features = density.network, density.network._features(X)

    def one(draw: tuple[Array, Array | None]) -> Array:
        position, own = draw
        seen = features if own is None else network._with_effects(features, own)
        return density.outputs(density.layout.evaluate(position)[0], seen)

    return jax.lax.map(one, (positions, effects))


def _tiled(density: Density, flat: np.ndarray, X: np.ndarray) -> np.ndarray:
    """(draws, outputs, rows), by JAX."""
    step, size = _DRAWS_A_TILE if len(flat) > _DRAWS_A_TILE // 2 else 1, shardable(_ROWS_A_TILE)
    outputs = np.empty((len(flat), density.heads.width, len(X)))
    for start in range(0, len(X), size):
        rows, place = pad_rows(X[start : start + size], size), outputs[..., start : start + size]
        effects, rows = (
            density.network._unseen_effects(flat, density.layout.slices, rows),
            shard_rows(rows),
        )
        results = []
        for first in range(0, len(flat), step):
            own = None if effects is None else pad_rows(effects[first : first + step], step)
            given = pad_rows(flat[first : first + step], step), rows, own
            results.append(compiled(_tile, density, *given)(*given))
        place[:] = np.concatenate(results)[: len(flat), :, : place.shape[-1]]
    return outputs


@saved_as("belief.Draws")
@dataclass(frozen=True, eq=False)
class Draws(Belief):
    """Chains of a sampler, members of an ensemble (one draw each), or one chain of independent
    draws from an approximation."""

    kind: ClassVar[str] = "draws"

    bound: BoundModel
    positions: np.ndarray
    """(chains, draws, unknowns)"""
    chain_weights: np.ndarray
    """(chains,), summing to one"""

    @classmethod
    def of(cls, bound: BoundModel, positions: Any) -> "Draws":
        positions = np.ascontiguousarray(positions)
        return cls(bound, positions, np.full(len(positions), 1 / len(positions)))

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.bound.input_shape

    @property
    def flat(self) -> np.ndarray:
        return self.positions.reshape(-1, self.positions.shape[-1])

    @property
    def weights(self) -> np.ndarray:
        draws = self.positions.shape[1]
        return np.repeat(self.chain_weights / draws, draws)

    @cached_property
    def _predictor(self) -> Predictor | None:
        return predictor(self.bound)

    @cached_property
    def _buffers(self) -> np.ndarray | None:
        kernel = self._predictor
        return None if kernel is None else kernel.buffers(self.flat.astype(np.float32))

    def __getstate__(self) -> dict[str, Any]:
        # The buffers are larger than the draws, and are soon made again.
        return {name: value for name, value in vars(self).items() if name != "_buffers"}

    def chain(self, index: int) -> "Draws":
        return Draws.of(self.bound, self.positions[index : index + 1])

    def parts(self) -> tuple["Draws", ...]:
        return tuple(map(self.chain, range(len(self.positions))))

    @property
    def holds_draws(self) -> bool:
        return True

    @property
    def levels(self) -> tuple[int, ...]:
        return self.bound.model.network._levels(math.prod(self.input_shape))

    def check_takes(self, *, exposure: bool = False, censoring: bool = False) -> None:
        self.bound.family.check_takes(exposure=exposure, censoring=censoring)

    def at_most(self, count: int, rng: np.random.Generator) -> "Draws":
        few = len(self.flat) <= count and not np.ptp(self.chain_weights)
        return self if few else self.thinned(count, rng)

    def thinned(self, count: int, rng: np.random.Generator) -> "Draws":
        return Draws.of(
            self.bound, self.flat[np.sort(chosen_draws(self.weights, count, rng))][None]
        )

    def reweighted(self, chain_weights: np.ndarray) -> "Draws":
        return replace(self, chain_weights=np.asarray(chain_weights, float))

    def outputs(self, X: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Network outputs (draws, rows, heads) and likelihood quantities (draws, 1, targets)."""
        density, dtype = self.bound.density, float_dtype()
        flat, X = self.flat.astype(dtype, copy=False), X.astype(dtype, copy=False)
        kernel = self._predictor
        outputs = (
            _tiled(density, flat, X) if kernel is None else kernel.outputs(flat, X, self._buffers)
        )
        return outputs.transpose(0, 2, 1), self.quantities()

    def quantities(self) -> dict[str, np.ndarray]:
        density, flat = self.bound.density, self.flat.astype(float_dtype(), copy=False)
        params = {name: value[None, None] for name, value in self.bound.constants.items()}
        for name, typical in density.likelihood.typical(density.targets).items():
            params[name] = typical * np.exp(flat[:, None, density.layout.slices[name]], dtype=float)
        return params

    def components(self, X: np.ndarray, rows: slice = slice(None)) -> list[Component]:
        return [self.bound.family.component(*self.outputs(X[rows]))]

    def predict(self, X: np.ndarray) -> Predictive:
        self.bound.model.network._check_inputs(X)
        return Predictive(partial(self.components, X), len(X), self.weights)

    def values(self) -> dict[str, np.ndarray]:
        """Every unknown by name, in its own units, shaped (chains, draws, ...)."""
        keys = jax.random.split(jax.random.key(0), len(self.flat))
        values = jax.jit(_values, static_argnums=0)(self.bound.density, self.flat, keys)
        lead = self.positions.shape[:2]
        return {name: np.asarray(v).reshape(*lead, *v.shape[1:]) for name, v in values.items()}

    def function(self, seed: int) -> Callable[[Array], Array]:
        density = self.bound.density
        position = self.flat[np.random.default_rng(seed).choice(len(self.flat), p=self.weights)]
        values = density.layout.evaluate(jax.numpy.asarray(position))[0]
        params = density.params(values, self.bound.constants)

        def mean(X: Array) -> Array:
            outputs = density.outputs(values, density.network._features(X))
            return density.likelihood.mean(outputs, params).T

        return mean


def _values(density: Density, positions: Array, keys: Array) -> dict[str, Array]:
    return jax.vmap(density.layout.values_with_scales)(positions, keys)


@loads("belief.Draws")
def _load(own: OwnCode, **fields: Any) -> Draws:
    draws = Draws(**fields)
    shape = draws.positions.shape
    wanted = (*draws.chain_weights.shape, shape[1], draws.bound.density.size)
    if shape != wanted or not draws.positions.size:
        raise ValueError(f"its draws have shape {shape}, where it needs {wanted}")
    return draws
