"""How each framework's module splits into code and a tree of arrays, in inference mode."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from posterity._errors import PosterityError
from posterity._jax import jax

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


def _requires(function: Any, name: str) -> bool:
    argument = _arguments(function).get(name)
    return argument is not None and argument.default is argument.empty


def inference_call(
    method: Callable[..., Any], x: Any, **options: Any
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments for a module's method. A tuple or a dict is spread over them, if it fits."""
    options |= {name: _INFERENCE[name] for name in _arguments(method) if name in _INFERENCE}
    if not isinstance(x, tuple | dict):
        return (x,), options
    spread = (x, options) if isinstance(x, tuple) else ((), x | options)
    try:
        inspect.signature(method).bind(*spread[0], **spread[1])
    except TypeError:
        return (x,), options
    return spread


def main_output(result: Any) -> Any:
    """The logits of a Hugging Face model; any other result as it is."""
    return result["logits"] if isinstance(result, Mapping) and "logits" in result else result


class CacheKey:
    """Any object as a key: by value where that is possible, and by identity elsewhere."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        try:
            return hash(self.value)
        except TypeError:
            return id(self.value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CacheKey) or type(self.value) is not type(other.value):
            return False
        return self.value is other.value or (
            hash(self) == hash(other) and bool(self.value == other.value)
        )


@dataclass(frozen=True)
class Caller:
    """Applies `code` to a tree `{"weights": ..., "buffers": ...}` and an input."""

    code: CacheKey
    takes_batches: ClassVar[bool] = False
    input_axis: ClassVar[int] = -2
    """Of a kernel, by the framework's convention."""
    output_axis: ClassVar[int] = -1

    def __call__(self, tree: Any, x: Any) -> Any:
        function = self.code.value
        if {"input", "params"} <= set(_arguments(function)):
            return function(input=x, params=tree["weights"])
        return function(x, tree["weights"])


class _NNX(Caller):
    takes_batches = True

    def __call__(self, tree: Any, x: Any) -> Any:
        nnx = sys.modules["flax.nnx"]
        module = nnx.merge(self.code.value, tree["weights"], tree["buffers"])
        unused = {"rngs": nnx.Rngs(0)} if _requires(module.__call__, "rngs") else {}
        args, kwargs = inference_call(module.__call__, x, **unused)
        return module(*args, **kwargs)


def _linen_in_inference(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """Linen fixes the mode where a layer is built or called, so it is overruled at the call."""
    linen, layer = sys.modules["flax.linen"], context.module
    if context.method_name == "__call__" and isinstance(layer, linen.Dropout):
        return args[0] if args else kwargs["inputs"]
    if context.method_name == "__call__" and isinstance(layer, linen.BatchNorm):
        object.__setattr__(layer, "use_running_average", True)  # `apply` works on copies
        return call(*args[:1], **{k: v for k, v in kwargs.items() if k != "use_running_average"})
    if context.method_name == "__call__" and isinstance(layer, linen.MultiHeadDotProductAttention):
        object.__setattr__(layer, "deterministic", True)
        return call(*args, **{k: v for k, v in kwargs.items() if k != "deterministic"})
    return call(*args, **kwargs)


class _Linen(Caller):
    takes_batches = True

    def __call__(self, tree: Any, x: Any) -> Any:
        module, variables = self.code.value, {"params": tree["weights"], **tree["buffers"]}
        args, kwargs = inference_call(module.__call__, x)
        with sys.modules["flax.linen"].intercept_methods(_linen_in_inference):
            return module.apply(variables, *args, **kwargs)


class _Equinox(Caller):
    input_axis, output_axis = 1, 0

    def __call__(self, tree: Any, x: Any) -> Any:
        module, state = tree["weights"], tree["buffers"]
        options = {} if state is None else {"state": state}
        if _requires(module.__call__, "key"):
            options["key"] = jax.random.key(0)  # unused in inference mode, but may be split
        args, kwargs = inference_call(module.__call__, x, **options)
        return module(*args, **kwargs) if state is None else module(*args, **kwargs)[0]


class Split(NamedTuple):
    call: Caller
    weights: Any
    buffers: Any = None


def _is(value: Any, module: str) -> bool:
    """A framework that was never imported cannot have made the value."""
    return module in sys.modules and isinstance(value, sys.modules[module].Module)


def is_torch(network: Any) -> bool:
    return _is(network, "torch.nn")


def carries_weights(network: Any) -> bool:
    """Whether the network holds its own weights, rather than taking `params`."""
    first = network[0] if isinstance(network, tuple) and network else network
    return _is(first, "flax.nnx") or _is(first, "equinox")


def refuse_torch(network: object) -> None:
    if is_torch(network):
        raise PosterityError(
            "This needs a JAX network, and was given a PyTorch module. Train the module as usual, "
            "then call posterity.laplace(module, X, y), which takes it as it is. To sample the "
            "weights instead, write the network in Flax or Equinox, or use posterity.MLP."
        )


def split(network: Any, params: Any) -> Split:
    refuse_torch(network)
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
        return Split(_NNX(CacheKey(graph)), weights, buffers)
    if _is(network, "equinox"):
        nn = sys.modules["equinox"].nn
        if params is not None and not isinstance(params, nn.State):
            raise PosterityError(
                "An Equinox module holds its own weights. Leave params= out, or pass its nn.State."
            )
        return Split(_Equinox(CacheKey(None)), nn.inference_mode(network), params)
    if _is(network, "flax.linen"):
        if not isinstance(params, Mapping):
            raise PosterityError(
                "A Flax Linen module needs its trained variables: pass params=variables, with "
                '"batch_stats" beside "params" if it has any.'
            )
        variables = dict(params) if "params" in params else {"params": params}
        return Split(_Linen(CacheKey(network)), variables.pop("params"), variables)
    if not callable(network) or params is None:
        raise PosterityError(
            f"Cannot use a {type(network).__name__} as a network. Pass MLP, Linear, HSGP, a Flax "
            "or Equinox module, or a function fn(input, params) of one example with params=."
        )
    return Split(Caller(CacheKey(network)), params)
