"""A user's own network, seen as a function of named weights."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from posterity._codec import OwnCode, Tagged, loads
from posterity._encoding.rows import Dataset, float_dtype
from posterity._errors import PosterityError, warn
from posterity._families import Heads
from posterity._jax import Array, jax, jnp
from posterity._model import frameworks
from posterity._model.frameworks import CacheKey, Caller, main_output
from posterity._model.networks import Network, Weights, WeightSpec

if TYPE_CHECKING:
    from posterity._model.wiring import Wiring

Shape = tuple[int, ...]

_EXACT_IN_FLOAT32 = 2**24


class Convention(NamedTuple):
    """How a network takes one example, and what it gives."""

    axes: int
    """The number of leading axes to add."""
    integer: bool
    """Whether floats must be turned into integers first."""
    output_shape: Shape


def example_of(X: Any) -> Any:
    """The shapes and types of one row of an array, or of a tree of arrays."""
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], _narrow(a.dtype)), X)


def _narrow(dtype: Any) -> Any:
    return jax.dtypes.canonicalize_dtype(dtype)


def _float_example(input_shape: Shape) -> "jax.ShapeDtypeStruct":
    return jax.ShapeDtypeStruct(input_shape, float_dtype())


@dataclass(frozen=True)
class UserNetwork(Network):
    """A module or function with its arrays flattened to paths. The original is never changed."""

    call: Caller = field(repr=False)
    structure: Any = field(repr=False)
    slots: tuple[str | CacheKey, ...] = field(repr=False)
    """For each leaf, the path of a weight or a buffer, or the leaf itself if it is no array."""
    shapes: tuple[tuple[str, Shape], ...]
    digest: str = field(repr=False)
    """Of the buffers: compiled code holds them as constants, so they are part of its key."""
    given: Weights = field(compare=False, repr=False)
    buffers: Mapping[str, Any] = field(compare=False, repr=False)
    template: Any = field(compare=False, repr=False)
    """The nesting of the arrays, as plain lists and dicts; None if it has other containers."""
    _known: dict[Any, Convention] = field(default_factory=dict, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_known": {}}

    def _apply(self, weights: Weights, x: Any, lead: Shape, integer: bool) -> Array:
        arrays = {**{k: jnp.asarray(v) for k, v in self.buffers.items()}, **weights}
        leaves = [slot.value if isinstance(slot, CacheKey) else arrays[slot] for slot in self.slots]
        x = jax.tree.map(lambda a: jnp.broadcast_to(a, (*lead, *a.shape)), x)
        with jax.default_matmul_precision("highest"):
            tree = jax.tree.unflatten(self.structure, leaves)
            return jnp.asarray(main_output(self.call(tree, x.astype(int) if integer else x)))

    def convention(self, example: Any) -> Convention:
        """For an example like this array, or tree of arrays."""
        leaves, structure = jax.tree.flatten(example)
        key = structure, tuple((leaf.shape, _narrow(leaf.dtype)) for leaf in leaves)
        if key not in self._known:
            blank = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(*leaf) for leaf in key[1]])
            self._known[key] = self._probe(blank)
        return self._known[key]

    def _probe(self, example: Any) -> Convention:
        alone = isinstance(example, jax.ShapeDtypeStruct)
        row: Shape = (1,) if alone and not example.shape else ()
        trials = [(7, *row)] * self.call.takes_batches + [(), row, (1, *row)]
        errors = []
        for integer in (False, True)[: 1 + (alone and _is_float(example))]:
            for lead in dict.fromkeys([*trials, *[(7,)] * self.call.takes_batches]):
                apply = partial(self._apply, lead=lead, integer=integer)
                try:
                    found = jax.eval_shape(apply, dict(self.given), example).shape
                except Exception as error:  # each framework has errors of its own
                    errors.append(error)
                    continue
                if lead[:1] != (7,) or found[:1] == (7,):
                    return Convention(len(lead), integer, found[lead[:1] == (7,) :])
        shapes = jax.tree.map(lambda leaf: f"{leaf.shape} of {leaf.dtype}", example)
        raise PosterityError(
            f"The network fails on one example of shape {shapes}, with or without a batch axis "
            f"({type(errors[0]).__name__}: {errors[0]}). Check the shape and type of X, and that "
            "the network returns one array; or wrap it in a function fn(input, params)."
        ) from errors[0]

    def one(self, weights: Weights, x: Any) -> Array:
        """The outputs for one example, flat."""
        axes, integer, _ = self.convention(x)
        return self._apply(weights, x, (1,) * axes, integer).ravel()

    def _wiring(self, example: Any) -> "Wiring":
        from posterity._model.wiring import Wiring  # It imports JAX.

        return Wiring.of(self.one, self.given, example)

    def holding(self, paths: Iterable[str]) -> "UserNetwork":
        """The same, with these weights as buffers."""
        buffers = {**self.buffers, **{path: self.given[path] for path in sorted(paths)}}
        given = {path: weight for path, weight in self.given.items() if path not in buffers}
        if not given:
            raise PosterityError("Every weight is behind stop_gradient. Leave some free.")
        shapes = tuple((path, weight.shape) for path, weight in given.items())
        return replace(self, shapes=shapes, digest=_digest(buffers), given=given, buffers=buffers)

    def without_stopped(self, example: Any) -> "UserNetwork":
        """An array that is read only through `stop_gradient` is a constant, not a weight."""
        stopped = self._wiring(example).stopped
        return self.holding(stopped) if stopped else self

    def _fitted_to(self, dataset: Dataset) -> Network:
        if self.convention(example := _float_example(dataset.input_shape)).integer:
            for piece in dataset.pieces():
                self._check_inputs(piece.X)
        return self.without_stopped(example)

    def _check_inputs(self, X: Any) -> None:
        if self.convention(example_of(X)).integer and (
            (X % 1).any() or (X.dtype == np.float32 and abs(X).max() >= _EXACT_IN_FLOAT32)
        ):
            raise PosterityError(
                "The network takes integers, but X holds fractions, or numbers from 2²⁴ up, which "
                "float32 rounds. Number the ids from 0; posterity.laplace also takes larger ones."
            )

    def _specs(self, input_shape: Shape, heads: Heads) -> dict[str, WeightSpec]:
        example = _float_example(input_shape)
        size = math.prod(self.convention(example).output_shape)
        if size != sum(heads.values()):
            raise PosterityError(
                f"The network gives {size} output(s) for one example, but the likelihood needs "
                f"{sum(heads.values())}: {dict(heads)}. Change the last layer or the likelihood."
            )
        # A plain function may compute x @ W or W @ x.
        plain = type(self.call) is Caller
        layers = self._wiring(example).layers if plain else {}
        axes = {path: uses[0].input_axis for path, uses in layers.items()}
        return {path: self._spec(path, shape, axes.get(path)) for path, shape in self.shapes}

    def _spec(self, path: str, shape: Shape, axis: int | None) -> WeightSpec:
        if len(shape) < 2 or path.endswith("bias"):
            return WeightSpec(shape)
        if axis is not None and len(shape) == 2:
            return WeightSpec(shape, axis, shape[axis])
        fan_in = math.prod(shape) // shape[self.call.output_axis]
        return WeightSpec(shape, self.call.input_axis % len(shape), fan_in)

    def _features(self, X: Array) -> Array:
        return X

    def _forward(self, weights: Weights, features: Any, heads: Heads) -> Array:
        own = {path: weights[path] for path, _ in self.shapes}
        if len(jax.tree.leaves(features)[0]) == 1:  # keeps one example's program free of batching
            return self.one(own, jax.tree.map(lambda a: a[0], features))[:, None]
        return jax.vmap(partial(self.one, own), out_axes=1)(features)

    def _given_weights(self) -> Weights:
        return self.given

    def _answers(self, inputs: Any) -> np.ndarray:
        """Outputs at the given weights, nudged off zeros that would hide the network's form."""
        weights = {path: nudged(np.asarray(weight)) for path, weight in self.given.items()}
        arguments = jax.tree.map(
            lambda a: a.astype(float_dtype()) if _is_float(a) else a, (weights, inputs)
        )
        return np.asarray(jax.jit(partial(self._forward, heads=Heads()))(*arguments))


def nudged(weight: np.ndarray) -> np.ndarray:
    return weight + 0.05 * np.cos(np.arange(weight.size)).reshape(weight.shape)


def check_arrays(saved: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Refuse a network whose arrays are not those that a file holds."""
    wanted, found = ({k: tuple(v.shape) for k, v in arrays.items()} for arrays in (saved, given))
    if wrong := [path for path in wanted | found if wanted.get(path) != found.get(path)]:
        path = wrong[0]
        raise PosterityError(
            f"This is not the network that was saved: {len(wrong)} array(s) differ, first {path} "
            f"(saved: {wanted.get(path, 'absent')}; given: {found.get(path, 'absent')}). Pass the "
            "same architecture; for an Equinox module with state, network=(module, state)."
        )


def check_answers(expected: np.ndarray, answers: np.ndarray) -> None:
    rounding = 1e-3 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    if answers.shape != expected.shape or not np.allclose(answers, expected, 0, rounding, True):
        raise PosterityError(
            "This is not the network that was saved: with the same weights it gives other outputs. "
            "Pass the same code, with the same activations and constants."
        )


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
    arrays = _without_keys(buffers).items()
    parts = (f"{k}{v.shape}".encode() + np.asarray(v).tobytes() for k, v in arrays)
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
    slots: list[str | CacheKey] = []
    for (keys, leaf), is_float in zip(leaves, floats, strict=True):
        number = plain and isinstance(leaf, Real) and not isinstance(leaf, bool)
        if not (number or _is_array(leaf)):
            slots.append(CacheKey(leaf))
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
    digest = _digest(buffers)
    return UserNetwork(call, structure, tuple(slots), shapes, digest, given, buffers, template)


def _is_float(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


def _template(tree: Any) -> Any:
    def describe(node: Any) -> Any:
        if node is None or isinstance(node, str):
            return node
        if isinstance(node, CacheKey) and isinstance(node.value, str | bool):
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


def saved_network(network: Network, probe: Any) -> Network | Tagged:
    """In place of a user's own network, what `load` needs to rebuild it from its code, and its
    answers at the inputs `probe`, by which that code is recognised."""
    if not isinstance(network, UserNetwork):
        return network
    return Tagged(
        "network.Own",
        probe=probe,
        answers=network._answers(probe),
        weights=network.given,
        buffers=_without_keys(network.buffers),
        template=network.template,
    )


@loads("network.Own")
def _load_own(
    own: OwnCode,
    probe: Any,
    answers: np.ndarray,
    weights: dict[str, np.ndarray],
    buffers: dict[str, np.ndarray],
    template: Any,
) -> Network:
    # It may be a pair with an example of `params`, whose containers the file could not hold.
    network = own.need("network")
    if isinstance(network, tuple) and len(network) == 2:
        adapted = adapt(*network)
    elif frameworks.carries_weights(network):
        adapted = adapt(network)
    elif template is None:
        raise PosterityError(
            "This model was saved from a module, or from params with containers other than dicts, "
            "lists and tuples. Pass that module, or network=(fn, params) with params of the same "
            "structure; their values are not used."
        )
    else:
        tree = _filled(template, weights | buffers)
        linen = tree["buffers"] is not None and hasattr(network, "apply")
        adapted = adapt(
            network, {"params": tree["weights"], **tree["buffers"]} if linen else tree["weights"]
        )
    if not isinstance(adapted, UserNetwork):
        raise PosterityError("This model uses your own module or function. Pass that as network=.")
    check_arrays(weights | buffers, {**adapted.given, **_without_keys(adapted.buffers)})
    given = {path: jnp.asarray((weights | buffers)[path], float_dtype()) for path in adapted.given}
    restored = replace(adapted, given=given, buffers={**adapted.buffers, **buffers})
    restored = restored.holding(given.keys() - weights)
    check_answers(answers, restored._answers(probe))
    return restored
