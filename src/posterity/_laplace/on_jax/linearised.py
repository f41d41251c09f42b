"""A JAX network at fixed weights. Rows are padded to a tile, so new row counts compile nothing."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._codec import OwnCode, Tagged, fields_of, from_tree, loads, saved_as
from posterity._compile import compiled
from posterity._devices import shard_rows, shardable
from posterity._encoding.rows import float_dtype, pad_rows
from posterity._errors import PosterityError
from posterity._families import Head, Heads
from posterity._laplace import fingerprints
from posterity._laplace.batches import Batches
from posterity._laplace.inputs import Form, Tree, count, each, leaves
from posterity._laplace.jacobian import Factors
from posterity._laplace.layout import LastLayer, Layout
from posterity._laplace.linearised import Linearised, tile_of
from posterity._laplace.memory import WORKING_NUMBERS
from posterity._laplace.subset import by_path, choose_subset
from posterity._model.adapters import UserNetwork, adapt, example_of, saved_network
from posterity._model.frameworks import carries_weights
from posterity._model.networks import Network, Weights
from posterity._model.wiring import Wiring

_MOST_ROWS = 256
_MOST_RAGGED_ROWS = 32
_MOST_VECTORS = 32


@dataclass(frozen=True)
class _Program:
    """The static part, by which compiled code is shared."""

    network: Network
    heads: tuple[Head, ...]
    layout: Layout

    def rows(self, weights: Weights, X: Any) -> Array:
        """(rows, width)"""
        heads = Heads(*self.heads)
        outputs = self.network._forward(weights, self.network._features(X), heads).T
        if self.layout.axes:
            outputs = outputs.reshape(len(outputs), *_output_shape(self.network, X))
        return self.layout.by_position(outputs, heads.width, jnp)

    def one(self, weights: Weights, x: Any) -> Array:
        return self.rows(weights, jax.tree.map(lambda leaf: leaf[None], x)).ravel()

    def wiring(self, weights: Mapping[str, Any], X: Any) -> Wiring:
        arrays, structure = jax.tree.flatten(example_of(X))
        shapes = tuple(sorted((path, weight.shape) for path, weight in weights.items()))
        return _wiring(self, shapes, structure, tuple(arrays), float_dtype())


def _output_shape(network: Any, X: Any) -> tuple[int, ...]:
    """Of one example, without the axis of one example that a function of batches adds."""
    axes, _, shape = network.convention(example_of(X))
    added = axes and not network.call.takes_batches and len(shape) > 1 and shape[0] == 1
    return shape[1:] if added else shape


@lru_cache(maxsize=64)
def _wiring(program: _Program, shapes: Any, structure: Any, example: Any, dtype: Any) -> Wiring:
    weights = {path: jax.ShapeDtypeStruct(shape, dtype) for path, shape in shapes}
    return Wiring.of(program.one, weights, structure.unflatten(example))


def _moved(program: _Program, weights: dict[str, Array], moves: Weights, X: Any) -> Array:
    def at(move: Weights) -> Array:
        return program.rows(weights | {path: weights[path] + v for path, v in move.items()}, X)

    return jax.lax.map(at, moves)


def _pushed(program: _Program, weights: dict[str, Array], moves: Weights, X: Any) -> Any:
    chosen = {path: weights[path] for path in moves}
    outputs, push = jax.linearize(lambda w: program.rows(weights | w, X), chosen)
    return outputs, jax.lax.map(push, moves)


def _pulled(static: tuple[_Program, tuple[str, ...]], weights: Any, X: Any, seeds: Array) -> Any:
    """The outputs; and by path, gradients in a layer's results and its inputs, or in a weight."""
    program, paths = static
    wiring = program.wiring(weights, X)
    layers = {path: wiring.layers[path] for path in paths if path in wiring.layers}
    results = {
        use.equation: wiring.result(use.equation) for uses in layers.values() for use in uses
    }
    nudges = {index: jnp.zeros(result.shape, result.dtype) for index, result in results.items()}
    others = {path: weights[path] for path in paths if path not in layers}

    def one(x: Any, seeds: Array) -> Any:
        outputs, pull, operands = jax.vjp(
            lambda nudges, others: wiring.run(weights | others, x, nudges),
            *(nudges, others),
            has_aux=True,
        )
        nudged, plain = jax.vmap(pull)(seeds.astype(outputs.dtype))
        found: Any = {path: (g.reshape(len(seeds), 1, -1),) for path, g in plain.items()}
        for path, uses in layers.items():
            inputs = [wiring.inputs(use, operands[use.equation]) for use in uses]
            gradients = [
                wiring.by_position(use, nudged[use.equation], len(given))
                for use, given in zip(uses, inputs, strict=True)
            ]
            found[path] = jnp.concatenate(gradients, axis=1), jnp.concatenate(inputs)
        return outputs, found

    return jax.vmap(one, (0, 0 if seeds.ndim == 3 else None))(X, seeds)


def _product(program: _Program, weights: Any, vectors: Any, X: Any, middle: Any, slope: Any) -> Any:
    def outputs(chosen: Any) -> Array:
        return program.rows(weights | chosen, X)

    chosen = {path: weights[path] for path in vectors}
    pull = jax.vjp(outputs, chosen)[1]

    def product(vector: Any) -> Any:
        moved = jax.jvp(outputs, (chosen,), (vector,))[1]
        (found,) = pull((middle * moved[:, None]).sum(2).astype(moved.dtype))
        if slope is None:
            return found
        bent = jax.jvp(jax.grad(lambda w: jnp.vdot(outputs(w), slope)), (chosen,), (vector,))[1]
        return jax.tree.map(jnp.add, found, bent)

    return jax.vmap(product)(vectors)


@saved_as("laplace.OnJax", without=["heads", "memory_gb", "saves_frozen"])
@dataclass(frozen=True, eq=False)
class OnJax(Linearised):
    network: Network
    arrays: Mapping[str, np.ndarray]
    _known: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    xp: ClassVar[Any] = jnp

    @classmethod
    def of(cls, network: Any, params: Any, inputs: Tree, ragged: bool) -> Self:
        """A lone array becomes floats or integers if that is all that the network takes."""
        network = adapt(network, params)
        floats = each(lambda leaf: leaf.astype(float_dtype()), inputs)
        if not isinstance(network, UserNetwork):
            if ragged or not isinstance(inputs, np.ndarray):
                name = type(network).__name__
                raise PosterityError(f"{name} takes rows of one shape. Pass X as one array.")
            return cls(network, params, form=Form.like(floats))
        inputs = each(lambda own, cast: cast if own.dtype.kind == "f" else own, inputs, floats)
        try:
            if network.convention(example_of(inputs)).integer:
                inputs = inputs.astype(int)
        except PosterityError:
            if not isinstance(inputs, np.ndarray):
                raise
            network.convention(example_of(inputs := floats))
        network = network.without_stopped(example_of(inputs))
        weights = {path: np.asarray(weight) for path, weight in network.given.items()}
        return cls(network, weights, form=Form.like(inputs, ragged))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_known": {}}

    def output_shape(self, inputs: Tree) -> tuple[int, ...] | None:
        if not isinstance(self.network, UserNetwork):
            return None
        return _output_shape(self.network, inputs)

    @property
    def weights(self) -> Mapping[str, np.ndarray]:
        return self.arrays

    def last_layer(self, inputs: Tree) -> LastLayer:
        wiring = replace(self, heads=Heads(Head("any", 1)))._wiring(inputs)
        uses = [use for path in wiring.last_layer for use in wiring.layers.get(path, ())]
        windows = [wiring.program.eqns[use.equation] for use in uses if use.kind == "window"]
        first = any(window.params["dimension_numbers"].out_spec[1] == 1 for window in windows)
        return LastLayer(frozenset(use.outputs.stop - use.outputs.start for use in uses), first)

    def reading(self, heads: Heads, layout: Layout, subset: Any, batches: Batches) -> Self:
        """Positive weights, such as a GP's lengthscale, are never part of the subset."""
        point = replace(self, heads=heads, layout=layout)
        if isinstance(self.network, UserNetwork):
            shapes = dict(self.network.shapes)
        else:
            network = self.network._fitted_to(batches)
            wanted, given = network._specs(self.form.input_shape, heads), self.weights
            for path, spec in wanted.items():
                if not isinstance(given, Mapping) or np.shape(given.get(path, [])) != spec.shape:
                    raise PosterityError(
                        f"params must map {path} to a trained array of shape {spec.shape}. To "
                        'train the network too, use fit(model, X, y, method="laplace").'
                    )
            weights = {path: np.array(given[path]) for path in wanted}
            point = replace(point, network=network, arrays=weights)
            shapes = {path: spec.shape for path, spec in wanted.items() if not spec.positive}
        return point.choosing(subset, shapes)

    def choosing(self, subset: Any, shapes: Mapping[str, tuple[int, ...]]) -> Self:
        chosen = choose_subset(subset, shapes, lambda: self._wiring(self.form.example).last_layer)
        return replace(self, subset=chosen)

    def check(self, inputs: Tree) -> None:
        for leaf in leaves(inputs):
            narrow = jax.dtypes.canonicalize_dtype(leaf.dtype)
            if leaf.dtype.kind in "iu" and (leaf.astype(narrow) != leaf).any():
                raise PosterityError(
                    f"X holds integers beyond {narrow}, which JAX would wrap round. Number the "
                    'ids from 0, pass floats, or set jax.config.update("jax_enable_x64", True).'
                )
        self.network._check_inputs(inputs)

    def footprint(self, inputs: Tree, paths: Sequence[str], seeds: int) -> int:
        wiring, subset = self._wiring(inputs), self.subset
        written = sum(math.prod(subset.shapes[p]) for p in paths if p not in wiring.layers)
        written += sum(len(subset.indices.get(path, ())) for path in paths)
        moving = sum(n for sources, n in wiring.activations.items() if sources & set(paths))
        return seeds * (written + moving // 2 + 1) + wiring.activations.total() // 2

    def _tile(self, numbers: int) -> int:
        most = _MOST_RAGGED_ROWS if self.form.ragged else _MOST_ROWS
        return tile_of(numbers, WORKING_NUMBERS, most)

    def outputs(self, inputs: Tree, shifts: np.ndarray) -> np.ndarray:
        X, weights, parts = self._padded(inputs), self._on_device(), []
        step = min(_MOST_VECTORS, 1 << (len(shifts) - 1).bit_length())
        for group in np.split(shifts.astype(float_dtype()), range(step, len(shifts), step)):
            arguments = weights, self.subset.unflatten(pad_rows(group, step)), X
            parts.append(compiled(_moved, self._program, *arguments)(*arguments))
        outputs = np.concatenate(parts)
        rows = count(inputs) * outputs.shape[1] // count(X)
        return outputs[: len(shifts), :rows].astype(float)

    def factors(
        self, inputs: Tree, paths: Sequence[str], seeds: np.ndarray, tile: int
    ) -> tuple[np.ndarray, dict[str, Factors]]:
        X, seeds = self._padded(inputs, tile), seeds.astype(float_dtype(), copy=False)
        arguments = self._on_device(), X, pad_rows(seeds, count(X)) if seeds.ndim == 3 else seeds
        found = compiled(_pulled, (self._program, tuple(paths)), *arguments)(*arguments)
        outputs, found = jax.tree.map(lambda array: np.asarray(array)[: count(inputs)], found)
        kinds = {
            p: (use.kind, use.input_axis) for p, (use, *_) in self._wiring(inputs).layers.items()
        }
        factors = {path: Factors(*found[path], *kinds.get(path, ())) for path in paths}
        return outputs.reshape(-1, self.heads.width).astype(float), factors

    def tangents(
        self, inputs: Tree, moves: Mapping[str, np.ndarray], tile: int
    ) -> tuple[np.ndarray, np.ndarray]:
        X = self._padded(inputs, tile)
        arguments = self._on_device(), {p: v.astype(float_dtype()) for p, v in moves.items()}, X
        outputs, tangents = compiled(_pushed, self._program, *arguments)(*arguments)
        rows = count(inputs) * len(outputs) // count(X)
        return np.asarray(outputs, float)[:rows], np.asarray(tangents)[:, :rows]

    def product(
        self, inputs: Tree, vectors: np.ndarray, middle: np.ndarray, slope: np.ndarray | None
    ) -> np.ndarray:
        X, parts = self._padded(inputs), []
        extra = len(middle) * count(X) // count(inputs) - len(middle)
        rest = jax.tree.map(
            lambda a: np.concatenate([a, np.zeros((extra, *a.shape[1:]))], dtype=float_dtype()),
            (middle, slope),
        )
        step = 1 if len(vectors) == 1 else _MOST_VECTORS // 4
        for group in np.split(vectors.astype(float_dtype()), range(step, len(vectors), step)):
            arguments = self._on_device(), self.subset.unflatten(pad_rows(group, step)), X, *rest
            found = jax.device_get(compiled(_product, self._program, *arguments)(*arguments))
            parts += [self.subset.flatten({p: v[i] for p, v in found.items()}) for i in range(step)]
        return np.array(parts[: len(vectors)])

    def _own_array(self, like: np.ndarray, values: Any) -> Array:
        return jnp.asarray(values, float_dtype() if like.dtype.kind == "f" else None)

    def _own_weights(self, network: Any) -> Mapping[str, Any]:
        return by_path(network, self.weights)

    def _less(self, weight: Any, other: np.ndarray) -> Array:
        return jnp.asarray(weight, float_dtype()) - other.astype(float_dtype())

    def _own_tangents(self, X: Tree, moves: Mapping[str, np.ndarray]) -> tuple[Array, Array]:
        narrow: Any = {path: move.astype(float_dtype()) for path, move in moves.items()}
        return _pushed(self._program, self._on_device(), narrow, X)

    def _gradients(self, X: Tree) -> tuple[Array, dict[str, Array]]:
        program, weights = self._program, self._on_device()
        chosen = {path: weights[path] for path in self.subset.shapes}
        of_one = jax.jacrev(lambda w, x: program.one(weights | w, x))
        return program.rows(weights, X), jax.vmap(of_one, (None, 0))(chosen, X)

    def _through_jax(self, function: Callable[[Any], Any], values: Array) -> Array:
        return function(values)

    def _quadratic(self, rows: Array, times: Callable[[np.ndarray], np.ndarray]) -> Array:
        def in_float64(rows: Any) -> tuple[np.ndarray, np.ndarray]:
            flat = np.asarray(rows, float).reshape(-1, rows.shape[-1])
            moved = times(flat)
            squares = (flat * moved).sum(axis=1).reshape(rows.shape[:-1])
            return squares.astype(rows.dtype), moved.reshape(rows.shape).astype(rows.dtype)

        def quadratic(rows: Array) -> tuple[Array, Array]:
            types = jax.eval_shape(lambda rows: (rows[:, 0], rows), rows)
            return jax.pure_callback(in_float64, types, rows, vmap_method="expand_dims")

        @jax.custom_jvp
        def variance(rows: Array) -> Array:
            return quadratic(rows)[0]

        @variance.defjvp
        def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
            squares, moved = quadratic(*primals)
            return squares, 2 * (moved * tangents[0]).sum(axis=1)

        return variance(rows)

    def _saved_form(self) -> Tagged:
        network = saved_network(self.network, self.form.example)
        if self.saves_frozen:
            return fields_of(self, network=network)
        if not isinstance(network, Tagged):
            raise PosterityError("A built-in network is saved whole. Leave frozen=False out.")
        kept, left_out = fingerprints.split(self.weights, self.subset.shapes)
        rest = network.fields | {"weights": list(self.weights)}
        return fields_of(self, network=rest, arrays=kept, left_out=left_out)

    @property
    def _program(self) -> _Program:
        return _Program(self.network, self.heads.each, self.layout)

    def _wiring(self, inputs: Tree) -> Wiring:
        return self._program.wiring(self.weights, inputs)

    def _on_device(self) -> dict[str, Array]:
        if (dtype := float_dtype()) not in self._known:
            with jax.ensure_compile_time_eval():  # A user's `jit` must not leave tracers here.
                self._known[dtype] = {k: jnp.asarray(v, dtype) for k, v in self.weights.items()}
        return self._known[dtype]

    def _padded(self, inputs: Tree, tile: int | None = None) -> Tree:
        size = shardable(tile or self.cost(inputs).tile)

        def padded(leaf: np.ndarray) -> np.ndarray:
            return pad_rows(leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype)), size)

        return shard_rows(each(padded, inputs))


@loads("laplace.OnJax")
def _load(own: OwnCode, network: Any, arrays: Any, left_out: Any = None, **fields: Any) -> OnJax:
    if left_out is not None:  # `network` then holds the fields of one that lacks its weights.
        given = own.need("network")
        pair = isinstance(given, tuple) and len(given) == 2
        if left_out and not (pair or carries_weights(given)):
            raise PosterityError(
                "This model was saved without its frozen weights. Pass them too: "
                "network=(function, params)."
            )
        base: Any = adapt(*given if pair else (given,)) if left_out else None
        found = {path: np.asarray(weight) for path, weight in base.given.items()} if base else {}
        fingerprints.check(left_out, found)
        arrays = {path: (found | arrays)[path] for path in network["weights"]}
        network = from_tree(Tagged("network.Own", **network | {"weights": arrays}), own)
    return OnJax(network, arrays, **fields)
