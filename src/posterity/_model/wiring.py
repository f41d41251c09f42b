"""What a network does with its weights, read from its JAX program for one example.

Reading the program, rather than the module, finds dense layers and the last layer in the same way
for every framework and for plain functions.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from posterity._jax import Array, jax

_PRODUCTS = ("dot_general", "conv_general_dilated")


class DenseLayer(NamedTuple):
    """A matrix that is used once, to multiply one vector."""

    equation: int
    operand: int
    """Which operand of the product is the layer's input."""
    input_axis: int
    outputs: slice
    """Its part of the product's result; several heads may share one product."""


class _View(NamedTuple):
    """Matrices, possibly transposed, and side by side along `joined` if there are several."""

    paths: tuple[str, ...]
    flipped: bool = False
    joined: int | None = None


@dataclass(frozen=True, eq=False)
class Wiring:
    program: Any
    paths: tuple[str, ...]
    dense: dict[str, DenseLayer]
    last_layer: frozenset[str]
    """The weights that reach the output without passing through another layer."""
    activations: int
    """Numbers computed for one example."""

    @classmethod
    def of(
        cls,
        function: Callable[[Mapping[str, Array], Array], Array],
        weights: Mapping[str, Any],
        example: "jax.ShapeDtypeStruct",
    ) -> "Wiring":
        """`function(weights, example)` gives one array. Only the weights' shapes are read."""
        paths = tuple(weights)

        def flat(x: Array, *leaves: Array) -> Array:
            return function(dict(zip(paths, leaves, strict=True)), x)

        with jax.disable_jit():  # inlines nested programs
            program = jax.make_jaxpr(flat)(example, *weights.values())
        last_layer, activations = _flow(program.jaxpr, paths)
        return cls(program, paths, _dense_layers(program.jaxpr, paths), last_layer, activations)

    def result(self, equation: int) -> Any:
        """The shape and type of one product."""
        return self.program.jaxpr.eqns[equation].outvars[0].aval

    def run(
        self, weights: Mapping[str, Array], x: Array, nudges: Mapping[int, Array]
    ) -> tuple[Array, dict[int, list[Array]]]:
        """The output with `nudges` added to those equations' results, and their operands."""
        jaxpr = self.program.jaxpr
        arguments = [*self.program.consts, x, *(weights[path] for path in self.paths)]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], arguments, strict=True))

        def read(variable: Any) -> Any:
            return variable.val if _is_literal(variable) else values[variable]

        seen = {}
        for index, equation in enumerate(jaxpr.eqns):
            primitive, operands = equation.primitive, [read(v) for v in equation.invars]
            result = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
            if index in nudges:
                result, seen[index] = result + nudges[index], operands
            results = result if primitive.multiple_results else [result]
            values.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars[0]), seen


def _variables(operands: Any) -> list[Any]:
    return [operand for operand in operands if not _is_literal(operand)]


def _dense_layers(jaxpr: Any, paths: tuple[str, ...]) -> dict[str, DenseLayer]:
    uses = Counter(_variables([*jaxpr.outvars, *(v for e in jaxpr.eqns for v in e.invars)]))
    shapes = {path: v.aval.shape for path, v in zip(paths, jaxpr.invars[1:], strict=True)}
    views = {
        variable: _View((path,))
        for path, variable in zip(paths, jaxpr.invars[1:], strict=True)
        if len(shapes[path]) == 2
    }
    found = {}
    for index, equation in enumerate(jaxpr.eqns):
        name, params = equation.primitive.name, equation.params
        given: list[Any] = [
            None if _is_literal(v) or uses[v] != 1 else views.get(v) for v in equation.invars
        ]
        if not any(given):
            continue
        result, first = equation.outvars[0], given[0]
        if name == "convert_element_type":
            views[result] = first
        elif name == "transpose" and first.joined is None and params["permutation"][0] == 1:
            views[result] = first._replace(flipped=not first.flipped)
        elif name == "concatenate" and all(v and v == _View(v.paths[:1]) for v in given):
            views[result] = _View(tuple(v.paths[0] for v in given), False, params["dimension"])
        elif name == "dot_general" and not all(given):
            side = 0 if first else 1
            view, (contracted, batched) = given[side], params["dimension_numbers"]
            if len(contracted[side]) != 1 or batched[side] or view.joined == contracted[side][0]:
                continue
            axis = int(contracted[side][0]) ^ view.flipped
            if math.prod(equation.invars[1 - side].aval.shape) != shapes[view.paths[0]][axis]:
                continue  # applied to a sequence of vectors
            start = 0
            for path in view.paths:
                stop = start + shapes[path][1 - axis]
                found[path], start = DenseLayer(index, 1 - side, axis, slice(start, stop)), stop
    return found


def _flow(jaxpr: Any, paths: tuple[str, ...]) -> tuple[frozenset[str], int]:
    varying = {jaxpr.invars[0]}
    live = {v: frozenset([path]) for path, v in zip(paths, jaxpr.invars[1:], strict=True)}
    matrices = {path for v, (path,) in live.items() if len(v.aval.shape) > 1}
    activations = 0
    for equation in jaxpr.eqns:
        operands, name = _variables(equation.invars), equation.primitive.name
        reaching = frozenset[str]().union(*(live.get(v, ()) for v in operands))
        if varying.intersection(operands):
            own = frozenset[str]().union(*(live.get(v, ()) for v in operands if v not in varying))
            if (name in _PRODUCTS and own) or (name == "mul" and own & matrices):
                reaching = own
            varying.update(equation.outvars)
            activations += sum(math.prod(v.aval.shape) for v in equation.outvars)
        live.update(dict.fromkeys(equation.outvars, reaching))
    return frozenset[str]().union(
        *(live.get(v, ()) for v in _variables(jaxpr.outvars))
    ), activations


def _is_literal(operand: Any) -> bool:
    from jax.extend.core import Literal

    return isinstance(operand, Literal)
