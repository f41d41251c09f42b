"""How each framework's module splits into code and a tree of arrays, in inference mode."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from posterity._errors import PosterityError
from posterity._jax import Array, jax

_INFERENCE = {
    "train": False,
    "training": False,
    "is_training": False,
    "deterministic": True,
    "inference": True,
    "use_running_average": True,
}


def _arguments(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}


def _inference_flags(module: Any) -> dict[str, bool]:
    return {name: _INFERENCE[name] for name in _arguments(module.__call__) if name in _INFERENCE}


class Same:
    """Compares by value where that is possible, and by identity elsewhere."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        try:
            return hash(self.value)
        except TypeError:
            return id(self.value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Same) or type(self.value) is not type(other.value):
            return False
        return self.value is other.value or (
            hash(self) == hash(other) and bool(self.value == other.value)
        )


@dataclass(frozen=True)
class Caller:
    """Applies `code` to a tree `{"weights": ..., "buffers": ...}` and an input."""

    code: Same
    takes_batches: ClassVar[bool] = False
    input_axis: ClassVar[int] = -2
    """Of a kernel, by the framework's convention."""
    output_axis: ClassVar[int] = -1

    def __call__(self, tree: Any, x: Array) -> Any:
        function = self.code.value
        if {"input", "params"} <= set(_arguments(function)):
            return function(input=x, params=tree["weights"])
        return function(x, tree["weights"])


class _NNX(Caller):
    takes_batches = True

    def __call__(self, tree: Any, x: Array) -> Any:
        module = sys.modules["flax.nnx"].merge(self.code.value, tree["weights"], tree["buffers"])
        return module(x, **_inference_flags(module))


def _linen_in_inference(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """Linen fixes the mode where a layer is built or called, so it is overruled at the call."""
    linen, layer = sys.modules["flax.linen"], context.module
    if context.method_name == "__call__" and isinstance(layer, linen.Dropout):
        return args[0] if args else kwargs["inputs"]
    if context.method_name == "__call__" and isinstance(layer, linen.BatchNorm):
        object.__setattr__(layer, "use_running_average", True)  # `apply` works on copies
        return call(*args[:1], **{k: v for k, v in kwargs.items() if k != "use_running_average"})
    return call(*args, **kwargs)


class _Linen(Caller):
    takes_batches = True

    def __call__(self, tree: Any, x: Array) -> Any:
        module, variables = self.code.value, {"params": tree["weights"], **tree["buffers"]}
        with sys.modules["flax.linen"].intercept_methods(_linen_in_inference):
            return module.apply(variables, x, **_inference_flags(module))


class _Equinox(Caller):
    input_axis, output_axis = 1, 0

    def __call__(self, tree: Any, x: Array) -> Any:
        module, state = tree["weights"], tree["buffers"]
        options: dict[str, Any] = dict(_inference_flags(module))
        key = _arguments(module.__call__).get("key")
        if key is not None and key.default is key.empty:
            options["key"] = jax.random.key(0)  # unused in inference mode, but may be split
        return module(x, **options) if state is None else module(x, state=state, **options)[0]


class Split(NamedTuple):
    call: Caller
    weights: Any
    buffers: Any = None


def _is(value: Any, module: str) -> bool:
    """A framework that was never imported cannot have made the value."""
    return module in sys.modules and isinstance(value, sys.modules[module].Module)


def carries_weights(network: Any) -> bool:
    """Whether the network holds its own weights, rather than taking `params`."""
    first = network[0] if isinstance(network, tuple) and network else network
    return _is(first, "flax.nnx") or _is(first, "equinox")


def split(network: Any, params: Any) -> Split:
    if isinstance(network, tuple) and len(network) == 2 and _is(network[0], "equinox"):
        network, params = network
    if _is(network, "flax.nnx"):
        if params is not None:
            raise PosterityError(
                "A Flax NNX module holds its own weights. Leave params= out, after "
                "nnx.update(module, params) if they are newer."
            )
        nnx = sys.modules["flax.nnx"]
        module = nnx.clone(network)
        module.eval()
        graph, weights, buffers = nnx.split(module, nnx.Param, ...)
        return Split(_NNX(Same(graph)), weights, buffers)
    if _is(network, "equinox"):
        nn = sys.modules["equinox"].nn
        if params is not None and not isinstance(params, nn.State):
            raise PosterityError(
                "An Equinox module holds its own weights. Leave params= out, or pass its nn.State."
            )
        return Split(_Equinox(Same(None)), nn.inference_mode(network), params)
    if _is(network, "flax.linen"):
        if not isinstance(params, Mapping):
            raise PosterityError(
                "A Flax Linen module needs its trained variables: pass params=variables, with "
                '"batch_stats" beside "params" if it has any.'
            )
        variables = dict(params) if "params" in params else {"params": params}
        return Split(_Linen(Same(network)), variables.pop("params"), variables)
    if not callable(network) or params is None:
        raise PosterityError(
            f"Cannot use a {type(network).__name__} as a network. Pass MLP, Linear, HSGP, a Flax "
            "or Equinox module, or a function fn(input, params) of one example with params=."
        )
    return Split(Caller(Same(network)), params)
