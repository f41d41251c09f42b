"""A copy of a module that shares nothing with it, and runs in plain PyTorch."""

import copy
from collections.abc import Callable, Iterator
from types import CellType, FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from posterity._errors import PosterityError


def unwrapped(module: Any) -> nn.Module:
    """Without the wrappers for several devices and for compiling, which rename the weights."""
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(
        module, "_orig_mod"
    ):
        module = getattr(module, "_orig_mod", None) or module.module
    if not isinstance(module, nn.Module) or isinstance(module, torch.jit.ScriptModule):
        raise PosterityError(
            f"Expected a torch.nn.Module, not a {type(module).__name__}. Pass the module "
            "itself, and not its TorchScript."
        )
    return module


def private_copy(module: nn.Module) -> nn.Module:
    """In eval mode. `deepcopy` alone would leave closures pointing at the original's layers."""
    memo: dict[int, Any] = {}
    wrappers = [vars(part)["forward"] for part in module.modules() if "forward" in vars(part)]
    closures = [one for one in _functions(module) if _plain(one) is one and one.__closure__]
    for one in closures:
        cells = tuple(CellType() for _ in one.__closure__ or ())
        memo[id(one)] = FunctionType(one.__code__, one.__globals__, None, one.__defaults__, cells)
        memo[id(one)].__kwdefaults__ = one.__kwdefaults__
        vars(memo[id(one)]).update(vars(one))
    with torch.inference_mode(False), _Detaching():
        own = copy.deepcopy(module, memo)
        for one in closures:
            for old, new in zip(one.__closure__ or (), memo[id(one)].__closure__, strict=True):
                new.cell_contents = _held(old.cell_contents, memo)
        for part in own.modules() if wrappers else ():
            if "forward" in vars(part):
                # Accelerate keeps the method that it wrapped in autocast.
                forward = _plain(vars(part).pop("_original_forward", part.forward))
                part.forward = _held(forward, memo)
    own.eval()  # A module's own `train` may return nothing.
    return own


class _Detaching(TorchFunctionMode):
    """Lets `deepcopy` take cached activations and sparse tensors, which it otherwise refuses."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is Tensor.__deepcopy__ and (
            not args[0].is_leaf or args[0].layout != torch.strided
        ):
            return args[0].detach().clone()
        return function(*args, **kwargs or {})


def _plain(function: Any) -> Any:
    """What `torch.compile` was given."""
    return getattr(function, "_torchdynamo_orig_callable", function)


def _functions(module: nn.Module) -> Iterator[FunctionType]:
    """Those that its parts hold as attributes, in lists, or as hooks."""
    for part in module.modules():
        for value in vars(part).values():
            items = value.values() if isinstance(value, dict) else value
            for item in items if isinstance(value, dict | list | tuple) else [value]:
                if isinstance(item, FunctionType):
                    yield item


def _held(value: Any, memo: dict[int, Any]) -> Any:
    """What the copy's closure holds in place of this value."""
    if isinstance(value, MethodType) and id(value.__self__) in memo:
        return MethodType(value.__func__, memo[id(value.__self__)])
    if isinstance(value, nn.Module) and id(value) not in memo:  # a layer that is no submodule
        copy.deepcopy(value, memo).eval()
    return memo.get(id(value), value)
