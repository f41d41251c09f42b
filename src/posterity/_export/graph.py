"""Arrays whose NumPy arithmetic is recorded, and written out as an ONNX graph.

The families' own formulas run on them unchanged, so an export cannot drift from `predict`.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import GraphProto, TensorProto, helper, numpy_helper

from posterity._predictive.component import Symbolic

_numbers = itertools.count()


if TYPE_CHECKING:  # To NumPy's own functions it is as good as an array.
    _Array = Any
else:
    _Array = NDArrayOperatorsMixin


class Tensor(_Array, Symbolic):
    """One output of one operator. It belongs to the innermost loop that its inputs belong to."""

    shape: tuple[int, ...] = ()
    """Set only where a formula asks for it, and then only its last axis is known."""

    def __init__(
        self, op: str, *inputs: Any, dtype: Any = None, name: str | None = None, **attributes: Any
    ) -> None:
        tensors = [one for one in inputs if isinstance(one, Tensor)]
        like = next((one.dtype for one in tensors if one.dtype != bool), np.dtype(float))
        self.op, self.attributes, self.name = op, attributes, name or f"/{next(_numbers)}"
        self.inputs = [one if isinstance(one, Tensor) else constant(one, like) for one in inputs]
        self.dtype: np.dtype = np.dtype(dtype or like)
        self.depth: int = max((one.depth for one in tensors), default=0)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> "Tensor":
        if name := _COMPARISONS.get(ufunc.__name__):
            return Tensor(name, *inputs, dtype=bool)
        form = _UFUNCS[ufunc.__name__]
        result = Tensor(form, *inputs) if isinstance(form, str) else form(*inputs)
        if len(inputs) == 1:
            result.shape = self.shape
        return result

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        return _FUNCTIONS[function.__name__](*given, **named)

    def __getitem__(self, index: tuple[Any, slice]) -> "Tensor":
        """Only as `[..., start:stop]`."""
        return self.take(np.arange(index[1].start, index[1].stop), -1)

    def take(self, indices: Any, axis: int) -> "Tensor":
        places = indices if isinstance(indices, Tensor) else constant(indices, np.int64)
        return Tensor("Gather", self, places, axis=axis)

    def astype(self, dtype: Any) -> "Tensor":
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self if self.dtype == dtype else Tensor("Cast", self, dtype=dtype, to=kind)

    def reshape(self, *shape: int) -> "Tensor":
        return Tensor("Reshape", self, constant(shape, np.int64))

    def transpose(self, *axes: int) -> "Tensor":
        return Tensor("Transpose", self, perm=axes)

    def sum(self, axis: int) -> "Tensor":
        """It keeps the axis."""
        return Tensor("ReduceSum", self, constant([axis], np.int64))

    def any(self) -> Any:
        return Tensor("ReduceMax", self.astype(np.float32), keepdims=0) > 0

    def clip(self, low: float, high: float = np.inf) -> "Tensor":
        return Tensor("Clip", self, low, high)


def constant(value: Any, dtype: Any = float) -> Tensor:
    return Tensor("Constant", dtype=dtype, value=np.asarray(value, dtype))


def column(name: str, dtype: Any) -> Tensor:
    """An input of the model, shaped (rows,)."""
    return Tensor("Input", dtype=dtype, name=name)


def joined(parts: Sequence[Any], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else Tensor("Concat", *parts, axis=axis)


def repeat_while(
    step: Callable[..., tuple[Tensor, ...]], *state: Tensor, most: int
) -> list[Tensor]:
    """`step(count, *state)` returns whether to go on, and the next state, in the same shapes."""
    loop = Tensor("Loop", constant(most, np.int64), constant(True, bool), *state)
    given = [Tensor("Input", dtype=t) for t in (np.int64, bool, *(one.dtype for one in state))]
    for one in given:
        one.depth = loop.depth + 1
    found = step(given[0], *given[2:])
    results = [Tensor("Identity", one, dtype=one.dtype) for one in found]
    for one in results:
        one.depth = loop.depth + 1
    outputs = [Tensor("Output", loop, dtype=one.dtype) for one in state]
    loop.attributes = {"given": given, "results": results, "outputs": outputs}
    return outputs


def written(
    outputs: Mapping[str, tuple[Tensor, list[Any]]], inputs: Sequence[Tensor]
) -> GraphProto:
    """The operators that the outputs need. Each output comes with its shape."""
    scopes: list[list[Any]] = [[]]
    arrays, seen = [], set()

    def visit(tensor: Tensor) -> None:
        if tensor.name in seen or tensor.op == "Input":
            return
        seen.add(tensor.name)
        for one in tensor.inputs:
            visit(one)
        attributes, names = tensor.attributes, [tensor.name]
        if tensor.op == "Constant":
            arrays.append(numpy_helper.from_array(attributes["value"], tensor.name))
        elif tensor.op != "Output":
            if tensor.op == "Loop":
                names, attributes = [one.name for one in attributes["outputs"]], body(tensor)
            needs = [one.name for one in tensor.inputs]
            scopes[tensor.depth].append(helper.make_node(tensor.op, needs, names, **attributes))

    def body(loop: Tensor) -> dict[str, GraphProto]:
        # What does not depend on the loop's state lands in an outer scope, and runs once.
        given, results = loop.attributes["given"], loop.attributes["results"]
        deeper = scopes[loop.depth + 1 :]
        scopes[loop.depth + 1 :] = [[]]
        for one in results:
            visit(one)
        nodes, scopes[loop.depth + 1 :] = scopes[loop.depth + 1], deeper
        ins = [_declared(one, [] if at < 2 else None) for at, one in enumerate(given)]
        return {"body": helper.make_graph(nodes, "step", ins, [_declared(r) for r in results])}

    ends = {name: Tensor("Identity", one, name=name) for name, (one, _) in outputs.items()}
    for end in ends.values():
        visit(end)
    declared = [_declared(end, outputs[name][1]) for name, end in ends.items()]
    given = [_declared(one, ["rows"]) for one in inputs]
    return helper.make_graph(scopes[0], "posterity", given, declared, arrays)


def _declared(tensor: Tensor, shape: list[Any] | None = None) -> Any:
    is_text = tensor.dtype == object
    kind = TensorProto.STRING if is_text else helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(tensor.name, kind, shape)


def _log1p(x: Any) -> Any:
    """ONNX has none. The factor undoes the rounding of 1 + x (Goldberg 1991, theorem 4)."""
    whole = 1 + x
    return np.where(whole == 1, x, np.log(whole) * (x / (whole - 1)))


def _expm1(x: Any) -> Any:
    half = np.tanh(x / 2)
    return np.where(abs(x) < 1, 2 * half / (1 - half), np.exp(x) - 1)


def _split(x: Tensor, count: int, axis: int) -> list[Tensor]:
    size = x.shape[-1] // count
    return [x[..., at * size : (at + 1) * size] for at in range(count)]


_COMPARISONS = {
    "equal": "Equal",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "isnan": "IsNaN",
}
_UFUNCS: dict[str, Any] = {
    **{name: name.title() for name in ("add", "exp", "log", "sqrt", "tanh", "sin", "cos", "floor")},
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "negative": "Neg", "power": "Pow"},
    **{"absolute": "Abs", "maximum": "Max", "minimum": "Min", "matmul": "MatMul", "sign": "Sign"},
    "log1p": _log1p,
    "expm1": _expm1,
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "logaddexp": lambda a, b: np.maximum(a, b) + _log1p(np.exp(-abs(a - b))),
    "arcsinh": lambda x: np.sign(x) * np.log(abs(x) + np.sqrt(x * x + 1)),
    "sinh": lambda x: (np.exp(x) - np.exp(-x)) / 2,
}
_FUNCTIONS: dict[str, Any] = {
    "where": lambda *given: Tensor("Where", *given),
    "round": lambda x: Tensor("Round", x),
    "isclose": lambda a, b: abs(a - b) <= 1e-5 * abs(b),
    "split": _split,
}
