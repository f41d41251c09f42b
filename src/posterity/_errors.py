"""The library's error and warning, and the import of optional packages."""

import importlib
import inspect
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType


class PosterityError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


class PosterityWarning(UserWarning):
    """Something was dropped, clipped, imputed or approximated."""


_held: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect the messages that `warn` is given in this thread, in place of showing them.

    `warnings.catch_warnings` would swap the filters of the whole program, and two threads that
    overlap in it restore each other's.
    """
    messages: list[str] = []
    token = _held.set(messages)
    try:
        yield messages
    finally:
        _held.reset(token)


def warn(message: str) -> None:
    """Warn at the caller's own line, however deep inside the library we are."""
    if (held := _held.get()) is not None:
        held.append(message)
        return
    package = os.path.dirname(__file__) + os.sep
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PosterityWarning, stacklevel=level)


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional package, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the package {module.split('.')[0]}. Install posterity's "
            f'"{extra}" extra; from a checkout: pip install ".[{extra}]"'
        ) from error
