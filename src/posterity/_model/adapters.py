"""A user's own network, seen as a function of named weights."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from posterity._encoding.rows import float_dtype
from posterity._errors import PosterityError, warn
from posterity._jax import Array, jax, jnp
from posterity._model import frameworks
from posterity._model.frameworks import Caller, Same
from posterity._model.networks import Heads, Network, Weights, WeightSpec
from posterity._model.wiring import Wiring

Shape = tuple[int, ...]


@dataclass(frozen=True)
class UserNetwork(Network):
    """A module or function with its arrays flattened to paths. The original is never changed."""

    call: Caller = field(repr=False)
    structure: Any = field(repr=False)
    slots: tuple[str | Same, ...] = field(repr=False)
    """For each leaf, the path of a weight or a buffer, or the leaf itself if it is no array."""
    shapes: tuple[tuple[str, Shape], ...]
    digest: str = field(repr=False)
    """Of the buffers: compiled code holds them as constants, so they are part of its key."""
    given: Weights = field(compare=False, repr=False)
    buffers: Mapping[str, Any] = field(compare=False, repr=False)
    template: Any = field(compare=False, repr=False)
    """The nesting of the arrays, as plain lists and dicts; None if it has other containers."""
    _calls: dict[Shape, tuple[Shape, int]] = field(default_factory=dict, compare=False, repr=False)

    def _apply(self, weights: Weights, x: Array) -> Array:
        arrays = {**{k: jnp.asarray(v) for k, v in self.buffers.items()}, **weights}
        leaves = [slot.value if isinstance(slot, Same) else arrays[slot] for slot in self.slots]
        with jax.default_matmul_precision("highest"):
            return jnp.asarray(self.call(jax.tree.unflatten(self.structure, leaves), x))

    def _output_shape(self, shape: Shape) -> Shape:
        example = jax.ShapeDtypeStruct(shape, float_dtype())
        return jax.eval_shape(lambda *both: self._apply(*both), dict(self.given), example).shape

    def _convention(self, input_shape: Shape) -> tuple[Shape, int]:
        """The shape in which the network takes one example, and its number of outputs."""
        if input_shape not in self._calls:
            self._calls[input_shape] = self._probe(input_shape)
        return self._calls[input_shape]

    def _probe(self, input_shape: Shape) -> tuple[Shape, int]:
        row = input_shape or (1,)
        trials = [input_shape, row, (1, *row)]
        batch = (7, *row)
        errors = []
        for shape in dict.fromkeys([batch, *trials] if self.call.takes_batches else trials):
            try:
                found = self._output_shape(shape)
            except Exception as error:  # each framework has errors of its own
                errors.append(error)
                continue
            if shape is not batch:
                return shape, math.prod(found)
            if found[:1] == batch[:1]:
                return (1, *row), math.prod(found[1:])
        raise PosterityError(
            f"The network fails on one example of shape {input_shape}, with or without a batch "
            f"axis ({type(errors[0]).__name__}: {errors[0]}). Check the shape of X, and that the "
            "network returns one array; or wrap it in a function fn(input, params)."
        ) from errors[0]

    def _one(self, weights: Weights, x: Array) -> Array:
        return self._apply(weights, x.reshape(self._convention(x.shape)[0])).ravel()

    def _specs(self, input_shape: Shape, heads: Heads) -> dict[str, WeightSpec]:
        size = self._convention(input_shape)[1]
        if size != sum(heads.values()):
            raise PosterityError(
                f"The network gives {size} output(s) for one example, but the likelihood needs "
                f"{sum(heads.values())}: {dict(heads)}. Change the last layer or the likelihood."
            )
        axes = {}
        if type(self.call) is Caller and any(len(shape) == 2 for _, shape in self.shapes):
            # A plain function may compute x @ W or W @ x.
            example = jax.ShapeDtypeStruct(input_shape, float_dtype())
            layers = Wiring.of(self._one, self.given, example).dense
            axes = {path: layer.input_axis for path, layer in layers.items()}
        return {path: self._spec(path, shape, axes.get(path)) for path, shape in self.shapes}

    def _spec(self, path: str, shape: Shape, axis: int | None) -> WeightSpec:
        if len(shape) < 2 or path.endswith("bias"):
            return WeightSpec(shape)
        if axis is not None:
            return WeightSpec(shape, axis, shape[axis])
        fan_in = math.prod(shape) // shape[self.call.output_axis]
        return WeightSpec(shape, self.call.input_axis % len(shape), fan_in)

    def _features(self, X: Array) -> Array:
        return X

    def _forward(self, weights: Weights, features: Array, heads: Heads) -> Array:
        own = {path: weights[path] for path, _ in self.shapes}
        if len(features) == 1:  # keeps the program for one example free of batching
            return self._one(own, features[0])[:, None]
        return jax.vmap(partial(self._one, own), out_axes=1)(features)

    def _given_weights(self) -> Weights:
        return self.given

    def _answers(self, inputs: np.ndarray) -> np.ndarray:
        """Outputs at the given weights, nudged off zeros that would hide the network's form."""
        weights = {
            path: np.asarray(w) + 0.05 * np.cos(np.arange(w.size)).reshape(w.shape)
            for path, w in self.given.items()
        }
        arguments = jax.tree.map(lambda a: a.astype(float_dtype()), (weights, inputs))
        return np.asarray(jax.jit(partial(self._forward, heads={}))(*arguments))

    def _state(self, input_shape: Shape) -> Any:
        """What a model file needs, besides the network's code, to rebuild and recognise this."""
        inputs = np.random.default_rng(0).uniform(-1, 2, (3, *input_shape)).astype(np.float32)
        return {
            "probe": [inputs, self._answers(inputs)],
            "weights": [[path, np.asarray(value)] for path, value in self.given.items()],
            "buffers": [[path, np.asarray(v)] for path, v in _without_keys(self.buffers).items()],
            "template": self.template,
        }


def path_name(keys: Any) -> str:
    """`layers.0.weight` for the keys of a leaf."""
    last = keys[-1] if keys else None
    boxed = isinstance(last, jax.tree_util.GetAttrKey) and last.name in ("value", "raw_value")
    return (
        jax.tree_util.keystr(keys[:-1] if boxed else keys, simple=True, separator=".") or "params"
    )


def _without_keys(buffers: Mapping[str, Any]) -> dict[str, Any]:
    """Random keys play no part in inference mode."""
    return {k: v for k, v in buffers.items() if not jnp.issubdtype(v.dtype, jax.dtypes.prng_key)}


def _digest(buffers: Mapping[str, Any]) -> str:
    parts = (f"{k}{v.shape}".encode() + np.asarray(v).tobytes() for k, v in buffers.items())
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic)


def adapt(network: Any, params: Any = None) -> Network:
    """Any supported network as a `Network`."""
    if isinstance(network, Network):
        return network
    call, *trees = frameworks.split(network, params)
    tree = dict(zip(("weights", "buffers"), trees, strict=True))
    leaves, structure = jax.tree.flatten_with_path(tree)
    plain = type(call) is Caller
    floats = [isinstance(v, float) or (_is_array(v) and _is_float(v)) for _, v in leaves]
    given, buffers = {}, {}
    slots: list[str | Same] = []
    for (keys, leaf), is_float in zip(leaves, floats, strict=True):
        number = plain and isinstance(leaf, Real) and not isinstance(leaf, bool)
        if not (number or _is_array(leaf)):
            slots.append(Same(leaf))
            continue
        path = path_name(keys[1:])
        if keys[0].key == "weights" and (is_float or number or (plain and not any(floats))):
            if path in given:
                raise PosterityError(f"Two weights have the path {path!r}. Rename one of them.")
            given[path] = jnp.array(leaf, float_dtype())
        else:
            if plain and jnp.issubdtype(leaf.dtype, jnp.signedinteger):
                warn(f"{path} holds integers, so it is kept fixed. If it is a weight, use floats.")
            path = f"{keys[0].key}:{path}"
            buffers[path] = leaf if isinstance(leaf, jax.Array) else np.array(leaf)
        slots.append(path)
    if not given:
        raise PosterityError("The network has no weights. Pass its floating-point arrays too.")
    shapes = tuple((path, weight.shape) for path, weight in given.items())
    template = _template(jax.tree.unflatten(structure, slots))
    digest = _digest(_without_keys(buffers))
    return UserNetwork(call, structure, tuple(slots), shapes, digest, given, buffers, template)


def _is_float(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


def _template(tree: Any) -> Any:
    def describe(node: Any) -> Any:
        if node is None or isinstance(node, str):
            return node
        if isinstance(node, Same) and isinstance(node.value, str | bool):
            return ["value", node.value]
        if type(node) in (list, tuple):
            return [type(node).__name__, [describe(item) for item in node]]
        plain = type(node).__name__ in ("dict", "FrozenDict")
        if plain and all(isinstance(key, str | int) for key in node):
            return ["dict", [[key, describe(item)] for key, item in node.items()]]
        raise TypeError

    try:
        return describe(tree)
    except TypeError:
        return None


def _filled(template: Any, arrays: Mapping[str, Any]) -> Any:
    if template is None or isinstance(template, str):
        return template and arrays[template]
    kind, items = template
    if kind == "value":
        return items
    if kind == "dict":
        return {key: _filled(item, arrays) for key, item in items}
    return (tuple if kind == "tuple" else list)(_filled(item, arrays) for item in items)


def restore(state: Any, network: Any) -> Network:
    """The adapter that `_state` described, around the network that the user passes again.

    `network` may be a pair with an example of `params`, whose containers the file could not hold.
    """
    weights, buffers = dict(state["weights"]), dict(state["buffers"])
    if isinstance(network, tuple) and len(network) == 2:
        adapted = adapt(*network)
    elif frameworks.carries_weights(network):
        adapted = adapt(network)
    elif state["template"] is None:
        raise PosterityError(
            "This model was saved from a module, or from params with containers other than dicts, "
            "lists and tuples. Pass that module, or network=(fn, params) with params of the same "
            "structure; their values are not used."
        )
    else:
        tree = _filled(state["template"], weights | buffers)
        linen = tree["buffers"] is not None and hasattr(network, "apply")
        adapted = adapt(
            network, {"params": tree["weights"], **tree["buffers"]} if linen else tree["weights"]
        )
    if not isinstance(adapted, UserNetwork):
        raise PosterityError("This model uses your own module or function. Pass that as network=.")
    saved = {path: array.shape for path, array in (weights | buffers).items()}
    found = {k: v.shape for k, v in {**adapted.given, **_without_keys(adapted.buffers)}.items()}
    if wrong := [path for path in saved | found if saved.get(path) != found.get(path)]:
        path = wrong[0]
        raise PosterityError(
            f"This is not the network that was saved: {len(wrong)} array(s) differ, first {path} "
            f"(saved: {saved.get(path, 'absent')}; given: {found.get(path, 'absent')}). Pass the "
            "same architecture; for an Equinox module with state, network=(module, state)."
        )
    restored = replace(
        adapted,
        given={path: jnp.asarray(weights[path], float_dtype()) for path in adapted.given},
        buffers={**adapted.buffers, **buffers},
        digest=_digest(buffers),
    )
    inputs, expected = state["probe"]
    answers = restored._answers(inputs)
    rounding = 1e-3 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    if answers.shape != expected.shape or not np.allclose(answers, expected, 0, rounding, True):
        raise PosterityError(
            "This is not the network that was saved: with the same weights it gives other outputs. "
            "Pass the same code, with the same activations and constants."
        )
    return restored
