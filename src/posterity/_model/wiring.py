"""What a network does with its weights, read from its JAX program for one example.

Reading the program, rather than the module, finds the layers in the same way for every framework
and for plain functions.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var

_PRODUCTS = ("dot_general", "conv_general_dilated")
_WRAPPERS = ("remat2", "checkpoint", "jit", "closed_call")


class Use(NamedTuple):
    """An equation that multiplies vectors by a weight, or looks up its rows.

    The weight is seen as a matrix, with its inputs on its first axes or on its last.
    """

    kind: str
    """"product", "window" (a convolution) or "lookup"."""
    equation: int
    operand: int
    """Which operand is the layer's input."""
    input_axis: int
    outputs: slice
    """Its part of the result; several heads may share one product."""


class _View(NamedTuple):
    """Weights, possibly transposed, and side by side along `joined` if there are several."""

    paths: tuple[str, ...]
    flipped: bool = False
    joined: int | None = None


@dataclass(frozen=True, eq=False)
class Wiring:
    program: ClosedJaxpr
    paths: tuple[str, ...]
    layers: dict[str, list[Use]]
    """The weights that are used as layers, and in no other way."""
    last_layer: frozenset[str]
    """The weights that reach the output without passing through another layer."""
    stopped: frozenset[str]
    """The weights that reach it only through `stop_gradient`."""
    activations: Counter[frozenset[str]]
    """The numbers computed for one example, by the weights that they depend on."""

    @classmethod
    def of(
        cls,
        function: Callable[[Mapping[str, Array], Any], Array],
        weights: Mapping[str, Any],
        example: Any,
    ) -> "Wiring":
        """`function(weights, example)` gives one array. Only shapes and types are read."""
        paths = tuple(weights)

        def flat(leaves: list[Array], x: Any) -> Array:
            return function(dict(zip(paths, leaves, strict=True)), x)

        arguments = list(weights.values()), example
        program = nested = jax.make_jaxpr(flat)(*arguments)
        if any(equation.primitive.name in _WRAPPERS for equation in nested.eqns):
            inlined = jax.make_jaxpr(lambda *a: _evaluate(nested.jaxpr, nested.consts, a, {})[0])
            program = inlined(*jax.tree.leaves(arguments))
        return cls(program, paths, _layers(program.jaxpr, paths), *_flow(program.jaxpr, paths))

    @property
    def outputs(self) -> int:
        return math.prod(self.program.out_avals[0].shape)  # type: ignore[attr-defined]

    def result(self, equation: int) -> Any:
        """The shape and type of one equation's result."""
        return self.program.eqns[equation].outvars[0].aval

    def run(
        self, weights: Mapping[str, Array], x: Any, nudges: Mapping[int, Array]
    ) -> tuple[Array, dict[int, list[Array]]]:
        """The output with `nudges` added to those equations' results, and their operands."""
        arguments = [*(weights[path] for path in self.paths), *jax.tree.leaves(x)]
        (output,), operands = _evaluate(self.program.jaxpr, self.program.consts, arguments, nudges)
        return output, operands

    def inputs(self, use: Use, operands: list[Array]) -> Array:
        """What the layer was applied to: (positions, its inputs), or the rows looked up."""
        equation, given = self.program.eqns[use.equation], operands[use.operand]
        numbers, weight = equation.params.get("dimension_numbers"), operands[1 - use.operand]
        if use.kind == "lookup":
            ids = (given[..., 0] if numbers else given).ravel()
            return ids.astype(int).clip(0, len(weight) - 1)
        if use.kind == "window":  # A kernel of unit vectors copies out each window.
            axis, shape = numbers.rhs_spec[0], list(weight.shape)
            shape[axis] = size = weight.size // shape[axis]
            units = jnp.eye(size, dtype=weight.dtype).reshape(shape)
            windows = equation.primitive.bind(given, units, **equation.params)
            return jnp.moveaxis(windows, numbers.out_spec[1], -1).reshape(-1, size)
        own, theirs = (numbers[0][side] for side in (1 - use.operand, use.operand))
        axes = [axis for _, axis in sorted(zip(own, theirs, strict=True))]
        size = math.prod(given.shape[axis] for axis in axes)
        return jnp.moveaxis(given, axes, range(-len(axes), 0)).reshape(-1, size)

    def by_position(self, use: Use, gradients: Array, positions: int) -> Array:
        """(outputs, *the result's shape) as (outputs, positions, the layer's outputs)."""
        if use.kind == "window":
            axis = self.program.eqns[use.equation].params["dimension_numbers"].out_spec[1]
            gradients = jnp.moveaxis(gradients, axis + 1, -1)
        elif use.kind == "product" and use.operand == 1:
            gradients = gradients.reshape(len(gradients), -1, positions).swapaxes(1, 2)
        return gradients.reshape(len(gradients), positions, -1)[..., use.outputs]


def _evaluate(
    jaxpr: Jaxpr, consts: Sequence[Any], arguments: Sequence[Any], nudges: Mapping[int, Array]
) -> tuple[list[Array], dict[int, list[Array]]]:
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *arguments], strict=True))

    def read(variable: Var | Literal) -> Any:
        return variable.val if isinstance(variable, Literal) else values[variable]

    seen = {}
    for index, equation in enumerate(jaxpr.eqns):
        primitive, operands = equation.primitive, [read(v) for v in equation.invars]
        if primitive.name in _WRAPPERS:
            inner: Any = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
            closed = inner if isinstance(inner, ClosedJaxpr) else ClosedJaxpr(inner, ())
            result: Any = _evaluate(closed.jaxpr, closed.consts, operands, {})[0]
        else:
            result = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
        if index in nudges:
            result, seen[index] = result + nudges[index], [*map(jnp.asarray, operands)]
        results = result if primitive.multiple_results else [result]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars], seen


def _variables(operands: Sequence[Var | Literal]) -> list[Any]:
    return [operand for operand in operands if not isinstance(operand, Literal)]


def _layers(jaxpr: Jaxpr, paths: tuple[str, ...]) -> dict[str, list[Use]]:
    weights: dict[str, Any] = dict(zip(paths, jaxpr.invars, strict=False))
    shapes = {path: v.aval.shape for path, v in weights.items()}
    views = {weights[path]: _View((path,)) for path in paths if len(shapes[path]) > 1}
    found: dict[str, list[Use]] = defaultdict(list)
    other = {path for v in _variables(jaxpr.outvars) if v in views for path in views[v].paths}
    for index, equation in enumerate(jaxpr.eqns):
        given = [None if isinstance(v, Literal) else views.get(v) for v in equation.invars]
        if not any(given):
            continue
        if view := _viewed(equation, given):
            views[equation.outvars[0]] = view
        elif uses := dict(_uses(index, equation, given, shapes)):
            for path, use in uses.items():
                found[path].append(use)
        else:
            other.update(path for view in given if view for path in view.paths)
    return {
        path: uses
        for path, uses in found.items()
        if path not in other
        and len({(u.kind, u.input_axis, u.outputs.stop - u.outputs.start) for u in uses}) == 1
    }


def _viewed(equation: JaxprEqn, given: list[Any]) -> _View | None:
    name, first, result = equation.primitive.name, given[0], _variables(equation.outvars)[0].aval
    if name == "convert_element_type" and jnp.issubdtype(result.dtype, jnp.floating):
        return first
    if name == "transpose" and first.joined is None and equation.params["permutation"] == (1, 0):
        return first._replace(flipped=not first.flipped)
    whole = all(view and view == _View(view.paths[:1]) for view in given)
    if name == "concatenate" and whole and result.ndim == 2:
        paths = tuple(view.paths[0] for view in given)
        return _View(paths, False, equation.params["dimension"]) if len({*paths}) > 1 else None
    return None


def _uses(
    index: int, equation: JaxprEqn, given: list[Any], shapes: Mapping[str, tuple[int, ...]]
) -> Iterator[tuple[str, Use]]:
    if sum(map(bool, given)) > 1:
        return
    name, params, side = equation.primitive.name, equation.params, 0 if given[0] else 1
    view, numbers = given[side], params.get("dimension_numbers", ())
    if view is None:
        return
    shape = _variables(equation.invars[side : side + 1])[0].aval.shape
    axes, plain = list(range(len(shape))), view == _View(view.paths[:1])
    if name == "dot_general" and not numbers[1][side]:
        kind, inputs = "product", sorted(numbers[0][side])
    elif name == "conv_general_dilated" and plain and side == 1:
        if params["feature_group_count"] * params["batch_group_count"] > 1:
            return
        kind, inputs = "window", [axis for axis in axes if axis != numbers.rhs_spec[0]]
    elif plain and side == 0 and _looks_up_rows(equation, shape):
        kind, inputs = "lookup", [0]
    else:
        return
    if view.joined in inputs or inputs not in (axes[: len(inputs)], axes[-len(inputs) :]):
        return
    size, start = math.prod(shape[axis] for axis in inputs), 0
    for path in view.paths if 0 < len(inputs) < len(axes) else ():
        stop = start + math.prod(shapes[path]) // size
        yield path, Use(kind, index, 1 - side, (inputs[0] > 0) ^ view.flipped, slice(start, stop))
        start = stop


def _looks_up_rows(equation: JaxprEqn, shape: tuple[int, ...]) -> bool:
    name, params = equation.primitive.name, equation.params
    if name not in ("gather", "dynamic_slice") or tuple(params["slice_sizes"]) != (1, *shape[1:]):
        return False
    if name == "dynamic_slice":
        return True
    numbers, rank = params["dimension_numbers"], _variables(equation.outvars)[0].aval.ndim
    trailing = tuple(numbers.offset_dims) == tuple(range(rank - len(numbers.offset_dims), rank))
    # A look-up that fills in a number for a missing row has no gradient there.
    clips = params["fill_value"] is None or math.isnan(params["fill_value"])
    return trailing and clips and numbers.start_index_map[:1] == (0,)


def _flow(
    jaxpr: Jaxpr, paths: tuple[str, ...]
) -> tuple[frozenset[str], frozenset[str], Counter[frozenset[str]]]:
    """`last_layer`, `stopped` and `activations`."""
    weights: dict[Any, str] = dict(zip(jaxpr.invars, paths, strict=False))
    last = {variable: frozenset([path]) for variable, path in weights.items()}
    read, moving, varying = dict(last), dict(last), set(jaxpr.invars[len(paths) :])
    matrices = {path for variable, path in weights.items() if variable.aval.ndim > 1}
    activations: Counter[frozenset[str]] = Counter()

    def among(sets: Mapping[Any, frozenset[str]], operands: Sequence[Any]) -> frozenset[str]:
        return frozenset[str]().union(*(sets.get(v, ()) for v in _variables(operands)))

    for equation in jaxpr.eqns:
        operands, name = _variables(equation.invars), equation.primitive.name
        reaching, sources = among(last, operands), among(moving, operands)
        if varying.intersection(operands):
            own = among(last, [v for v in operands if v not in varying])
            if (name in _PRODUCTS and own) or (name == "mul" and own & matrices):
                reaching = own
            varying.update(equation.outvars)
            activations[sources] += sum(v.aval.size for v in _variables(equation.outvars))
        for variable in equation.outvars:
            last[variable], read[variable] = reaching, among(read, operands)
            moving[variable] = frozenset() if name == "stop_gradient" else sources
    ends = jaxpr.outvars
    return among(last, ends), among(read, ends) - among(moving, ends), activations
