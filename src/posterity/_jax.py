"""JAX, imported when it is first used.

That takes a second or two, and a table fitted and predicted on the native kernel never needs it.
A module that such a fit imports takes `jax`, `jnp` and `Array` from here, and does not call them
while it is being imported.
"""

import os
import sys
from collections.abc import Callable
from functools import cache, reduce
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from posterity._errors import PosterityError

__all__ = ["Array", "jax", "jnp", "on_accelerator", "tree_map", "uses_float64"]


# These run no computation, and a fit on the native kernel uses them if JAX is imported.
_SAFE_AFTER_A_FORK = ("tree", "dtypes", "default_backend", "__version__")
_inherited_threads = False


def _note_a_fork() -> None:
    """A forked child has JAX's state, but not the threads that JAX waits for."""
    global _inherited_threads
    bridge = sys.modules.get("jax._src.xla_bridge")
    _inherited_threads = bridge is not None and bridge.backends_are_initialized()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_a_fork)


class _Deferred:
    def __init__(self, *path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> Any:
        if _inherited_threads and name not in _SAFE_AFTER_A_FORK:
            raise PosterityError(
                "This process was forked after JAX had started, so JAX would hang here. Start "
                'workers with spawn: multiprocessing.get_context("spawn").'
            )
        return reduce(getattr, (*self._path, name), import_module("jax"))

    def __reduce__(self) -> tuple[type, tuple[str, ...]]:
        return _Deferred, self._path


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    from jax import Array
else:
    jax, jnp, Array = _Deferred(), _Deferred("numpy"), Any


def uses_float64() -> bool:
    may = "jax" in sys.modules or "JAX_ENABLE_X64" in os.environ
    return may and jax.dtypes.canonicalize_dtype(float) == "float64"


def on_accelerator() -> bool:
    return ("jax" in sys.modules or _has_plugin()) and jax.default_backend() != "cpu"


@cache
def _has_plugin() -> bool:
    """JAX reaches an accelerator only through one of these."""
    from importlib.metadata import entry_points

    named = any(name in os.environ for name in ("PJRT_NAMES_AND_LIBRARY_PATHS", "TPU_LIBRARY_PATH"))
    found = any(map(find_spec, ("jax_plugins", "libtpu")))
    return named or found or bool(entry_points(group="jax_plugins"))


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`jax.tree.map`. Without JAX there are only named tuples, dicts and None to walk."""
    if "jax" in sys.modules:
        return jax.tree.map(function, tree, *others)
    if isinstance(tree, dict):
        return {key: tree_map(function, tree[key], *(o[key] for o in others)) for key in tree}
    if isinstance(tree, tuple):
        return type(tree)(*(tree_map(function, *row) for row in zip(tree, *others, strict=True)))
    return None if tree is None else function(tree, *others)
