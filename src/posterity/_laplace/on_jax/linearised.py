"""A JAX network at fixed weights. Rows are padded to a tile, so new row counts compile nothing."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._codec import Tagged, fields_of, saved_as
from posterity._compile import compiled
from posterity._devices import shard_rows, shardable
from posterity._encoding.rows import float_dtype, pad_rows
from posterity._errors import PosterityError
from posterity._families import Head, Heads
from posterity._laplace.batches import Batches
from posterity._laplace.inputs import Form, Tree, count, each, leaves, signature
from posterity._laplace.jacobian import Jacobian, layer_block, plain_block
from posterity._laplace.linearised import Cost, squeezed
from posterity._laplace.memory import WORKING_NUMBERS
from posterity._laplace.subset import Subset, choose_subset
from posterity._model.adapters import UserNetwork, adapt, example_of, saved_network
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
    channels_first: bool

    def rows(self, weights: Weights, X: Any) -> Array:
        """(rows, width)"""
        heads = Heads(*self.heads)
        outputs = self.network._forward(weights, self.network._features(X), heads).T
        if self.channels_first:
            outputs = outputs.reshape(len(outputs), heads.width, -1).swapaxes(1, 2)
        return outputs.reshape(-1, heads.width)

    def one(self, weights: Weights, x: Any) -> Array:
        return self.rows(weights, jax.tree.map(lambda leaf: leaf[None], x)).ravel()

    def wiring(self, weights: Mapping[str, Any], X: Any) -> Wiring:
        arrays, structure = jax.tree.flatten(example_of(X))
        shapes = tuple(sorted((path, weight.shape) for path, weight in weights.items()))
        return _wiring(self, shapes, structure, tuple(arrays), float_dtype())


@lru_cache(maxsize=64)
def _wiring(program: _Program, shapes: Any, structure: Any, example: Any, dtype: Any) -> Wiring:
    weights = {path: jax.ShapeDtypeStruct(shape, dtype) for path, shape in shapes}
    return Wiring.of(program.one, weights, structure.unflatten(example))


def _moved(program: _Program, weights: dict[str, Array], moves: Weights, X: Any) -> Array:
    def at(move: Weights) -> Array:
        return program.rows(weights | {path: weights[path] + v for path, v in move.items()}, X)

    return jax.lax.map(at, moves)


def _differentiate(static: tuple[_Program, tuple[str, ...]], weights: Any, X: Any) -> Any:
    """The outputs; and by path, gradients in a layer's results and its inputs, or in a weight."""
    program, paths = static
    wiring = program.wiring(weights, X)
    layers = {path: wiring.layers[path] for path in paths if path in wiring.layers}
    results = {
        use.equation: wiring.result(use.equation) for uses in layers.values() for use in uses
    }
    nudges = {index: jnp.zeros(result.shape, result.dtype) for index, result in results.items()}
    others = {path: weights[path] for path in paths if path not in layers}

    def run(nudges: dict[int, Array], others: dict[str, Array], x: Any) -> Any:
        outputs, operands = wiring.run(weights | others, x, nudges)
        return outputs, (outputs, operands)

    def one(x: Any) -> Any:
        (nudged, found), (outputs, operands) = jax.jacrev(run, (0, 1), True)(nudges, others, x)
        for path, uses in layers.items():
            inputs = [wiring.inputs(use, operands[use.equation]) for use in uses]
            gradients = [
                wiring.by_position(use, nudged[use.equation], len(given))
                for use, given in zip(uses, inputs, strict=True)
            ]
            found[path] = jnp.concatenate(gradients, axis=1), jnp.concatenate(inputs)
        return outputs, found

    return jax.vmap(one)(X)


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


@saved_as("laplace.OnJax", without=["heads"])
@dataclass(frozen=True, eq=False)
class OnJax:
    """A `Linearised`."""

    network: Network
    weights: Mapping[str, np.ndarray]
    form: Form
    heads: Heads = field(default_factory=Heads)
    subset: Subset = field(default_factory=lambda: Subset({}, {}))
    channels_first: bool = False
    _known: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, network: Any, params: Any, inputs: Tree, ragged: bool) -> Self:
        """A lone array becomes floats or integers if that is all that the network takes."""
        network = adapt(network, params)
        floats = each(lambda leaf: leaf.astype(float_dtype()), inputs)
        if not isinstance(network, UserNetwork):
            if ragged or not isinstance(inputs, np.ndarray):
                name = type(network).__name__
                raise PosterityError(f"{name} takes rows of one shape. Pass X as one array.")
            return cls(network, params, Form.like(floats))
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
        return cls(network, weights, Form.like(inputs, ragged))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_known": {}}

    def output_shape(self, inputs: Tree) -> tuple[int, ...] | None:
        if not isinstance(self.network, UserNetwork):
            return None
        return self.network.convention(example_of(inputs)).output_shape

    def reading(self, heads: Heads, channels_first: bool, subset: Any, batches: Batches) -> Self:
        """Positive weights, such as a GP's lengthscale, are never part of the subset."""
        point = replace(self, heads=heads, channels_first=channels_first)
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
            point = replace(point, network=network, weights=weights)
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

    def cost(self, inputs: Tree) -> Cost:
        if (key := signature(inputs)) not in self._known:
            wiring, shapes = self._wiring(inputs), self.subset.shapes
            written = sum(math.prod(shapes[p]) for p in shapes if p not in wiring.layers)
            written += sum(map(len, self.subset.indices.values()))
            moving = sum(n for paths, n in wiring.activations.items() if paths & shapes.keys())
            numbers = wiring.outputs * (written + moving // 2 + 1) + wiring.activations.total() // 2
            most = _MOST_RAGGED_ROWS if self.form.ragged else _MOST_ROWS
            self._known[key] = Cost.of(numbers, WORKING_NUMBERS, most)
        return self._known[key]

    def outputs(self, inputs: Tree, shifts: np.ndarray) -> np.ndarray:
        X, weights, parts = self._padded(inputs), self._on_device(), []
        step = min(_MOST_VECTORS, 1 << (len(shifts) - 1).bit_length())
        for group in np.split(shifts.astype(float_dtype()), range(step, len(shifts), step)):
            arguments = weights, self.subset.unflatten(pad_rows(group, step)), X
            parts.append(compiled(_moved, self._program, *arguments)(*arguments))
        outputs = np.concatenate(parts)
        rows = count(inputs) * outputs.shape[1] // count(X)
        return outputs[: len(shifts), :rows].astype(float)

    def jacobian(self, inputs: Tree) -> tuple[np.ndarray, Jacobian]:
        static = self._program, tuple(self.subset.shapes)
        arguments = self._on_device(), self._padded(inputs)
        found = compiled(_differentiate, static, *arguments)(*arguments)
        outputs, found = jax.tree.map(lambda array: np.asarray(array)[: count(inputs)], found)
        layers, width, blocks = self._wiring(inputs).layers, self.heads.width, []
        for path, shape in self.subset.shapes.items():
            if uses := layers.get(path):
                kind, axis = uses[0].kind, uses[0].input_axis
                gradients, seen = found[path]
                blocks.append(layer_block(gradients, seen, width, kind, axis, math.prod(shape)))
            else:
                blocks.append(plain_block(found[path], width))
        return outputs.reshape(-1, width).astype(float), Jacobian.of(blocks, self.subset)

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

    def function(self, shift: np.ndarray, mean: Callable[[Any], Any]) -> Callable[[Any], Any]:
        weights, moves = self._on_device(), self.subset.unflatten(shift.astype(float_dtype()))
        chosen, program = {path: weights[path] for path in moves}, self._program

        def drawn(X: Any) -> Array:
            X, one = self._traced(X)
            value, change = jax.jvp(lambda w: program.rows(weights | w, X), (chosen,), (moves,))
            return squeezed(mean(value + change), one)

        return drawn

    def mean_and_variance(
        self, X: Any, times: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[Array, Array]:
        (X, one), weights, subset = self._traced(X), self._on_device(), self.subset

        def in_float64(rows: Any) -> tuple[np.ndarray, np.ndarray]:
            flat = np.asarray(rows, float).reshape(-1, subset.size)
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

        def gradients(x: Any) -> Array:
            chosen = {path: weights[path] for path in subset.shapes}
            found = jax.jacrev(lambda w: self._program.one(weights | w, x))(chosen)
            flat = {path: found[path].reshape(len(found[path]), -1) for path in chosen}
            return jnp.hstack([v[:, subset.indices.get(p, slice(None))] for p, v in flat.items()])

        mean, rows = self._program.rows(weights, X), jax.vmap(gradients)(X)
        variances = variance(rows.reshape(mean.size, -1)).reshape(mean.shape)
        return squeezed(mean, one), squeezed(variances, one)

    def _saved_form(self) -> Tagged:
        return fields_of(self, network=saved_network(self.network, self.form.example))

    @property
    def _program(self) -> _Program:
        return _Program(self.network, self.heads.each, self.channels_first)

    def _wiring(self, inputs: Tree) -> Wiring:
        return self._program.wiring(self.weights, inputs)

    def _on_device(self) -> dict[str, Array]:
        if (dtype := float_dtype()) not in self._known:
            with jax.ensure_compile_time_eval():  # A user's `jit` must not leave tracers here.
                self._known[dtype] = {k: jnp.asarray(v, dtype) for k, v in self.weights.items()}
        return self._known[dtype]

    def _padded(self, inputs: Tree) -> Tree:
        size = shardable(self.cost(inputs).tile)

        def padded(leaf: np.ndarray) -> np.ndarray:
            return pad_rows(leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype)), size)

        return shard_rows(each(padded, inputs))

    def _traced(self, X: Any) -> tuple[Tree, bool]:
        def converted(like: np.ndarray, leaf: Any) -> Array:
            return jnp.asarray(leaf, float_dtype() if like.dtype.kind == "f" else None)

        return self.form.as_rows(X, converted)
