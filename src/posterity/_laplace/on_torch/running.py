"""The conditions under which a module runs here. Each is undone on leaving."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from types import SimpleNamespace
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import checkpoint

# `functional_call` swaps a module's weights while it runs.
_ONE_AT_A_TIME = threading.RLock()
_PRECISIONS = ("cuda.matmul", "mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn")


@contextmanager
def running(device: torch.device, *, twice: bool = False) -> Iterator[None]:
    """With gradients and full precision; `twice` also admits vmap and second derivatives."""
    with ExitStack() as stack:
        for context in (_ONE_AT_A_TIME, torch.inference_mode(False), torch.enable_grad()):
            stack.enter_context(context)
        stack.enter_context(torch.autocast(device.type, enabled=False))
        _full_precision(stack)
        _without_checkpoints(stack)
        if device.type == "cuda":  # cuDNN rounds to ten bits, and has no gradient of an idle RNN.
            _set(stack, torch.backends.cudnn, "enabled", False)
        if "torch._dynamo" in sys.modules:  # A compiled part would hide its layers.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if twice:
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield


def _set(stack: ExitStack, owner: Any, name: str, value: Any) -> None:
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _full_precision(stack: ExitStack) -> None:
    """Turn off TF32 and bfloat16 products."""
    if not hasattr(torch.backends, "fp32_precision"):  # before PyTorch 2.9
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        return
    for path in _PRECISIONS:
        setting: Any = reduce(getattr, path.split("."), torch.backends)
        if (before := setting.fp32_precision) not in ("none", "ieee"):
            stack.callback(_restore_precision, setting, before)
            setting.fp32_precision = "ieee"


def _restore_precision(setting: Any, before: str) -> None:
    """A value that came from a broader setting must go on following that one."""
    setting.fp32_precision = "none"
    if setting.fp32_precision != before:
        setting.fp32_precision = before


def _without_checkpoints(stack: ExitStack) -> None:
    """Make `checkpoint` simply call its function, in this thread.

    It would run that function again during the backward pass, when the weights that we
    differentiate in have been swapped out. PyTorch has no switch for it, and users import it by
    name, so the two things that it looks up are replaced.
    """
    ours = threading.get_ident()

    def here(plain: Callable[..., Any], usual: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *a, **k: (plain if threading.get_ident() == ours else usual)(*a, **k)

    reentrant = checkpoint.CheckpointFunction
    apply = here(lambda function, preserve, *args: function(*args), reentrant.apply)
    _set(stack, checkpoint, "CheckpointFunction", SimpleNamespace(apply=apply))
    if usual := getattr(checkpoint, name := "_checkpoint_without_reentrant_generator", None):
        _set(stack, checkpoint, name, here(lambda *a, **k: iter([None]), usual))
