"""Compile a hot loop once per structure and shape, whichever thread asks first."""

import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

import jax

# XLA stays at 256-bit vectors unless told; where the CPU has 512, gradients are a third faster.
_CPU_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
_LOOKUP = threading.Lock()


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.program: Any = None


@lru_cache(maxsize=128)
def _slot(key: Hashable) -> _Slot:
    return _Slot()


def compiled(function: Callable[..., Any], static: Hashable, *arguments: Any) -> Callable[..., Any]:
    """`function(static, *arguments)` compiled for arguments like these; call it without `static`."""
    leaves, structure = jax.tree.flatten(arguments)
    types = tuple(jax.typeof(leaf) for leaf in leaves)
    with _LOOKUP:
        slot = _slot((function, static, structure, types, jax.dtypes.canonicalize_dtype(float)))
    with slot.lock:
        if slot.program is None:
            lowered = jax.jit(function, static_argnums=0).lower(static, *arguments)
            slot.program = lowered.compile(_CPU_OPTIONS if jax.default_backend() == "cpu" else None)
    return slot.program
