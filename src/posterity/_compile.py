"""Compile a hot loop once per structure and shape, whichever thread asks first."""

import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

from posterity._jax import jax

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


def _kind(leaf: Any) -> Hashable:
    sharding = getattr(leaf, "sharding", None)
    return jax.typeof(leaf), sharding if isinstance(sharding, jax.NamedSharding) else None


def lowered(
    function: Callable[..., Any], static: Hashable, *arguments: Any
) -> "jax.stages.Lowered":
    # Accelerators otherwise multiply matrices with 10 bits or fewer, which spoils a sampler's
    # energy and small variances.
    with jax.default_matmul_precision("highest"):
        return jax.jit(function, static_argnums=0).lower(static, *arguments)


def compiled(function: Callable[..., Any], static: Hashable, *arguments: Any) -> Callable[..., Any]:
    """`function(static, *arguments)` compiled for such arguments; call it without `static`."""
    leaves, structure = jax.tree.flatten(arguments)
    types = tuple(map(_kind, leaves))
    with _LOOKUP:
        slot = _slot((function, static, structure, types, jax.dtypes.canonicalize_dtype(float)))
    with slot.lock:
        if slot.program is None:
            options = _CPU_OPTIONS if jax.default_backend() == "cpu" else None
            slot.program = lowered(function, static, *arguments).compile(options)
    return slot.program
