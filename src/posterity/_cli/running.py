"""What surrounds every command: the compilation cache, warnings, errors and interrupts."""

import functools
import os
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer
from platformdirs import user_cache_path

from posterity._cli.terminal import announce
from posterity._errors import PosterityError, PosterityWarning

MISTAKE, INTERRUPTED, CLOSED_PIPE = 2, 130, 141
_DAMAGED_ENTRY = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Turn what a user can cause into one message and an exit status. A bug keeps its traceback."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        _use_compilation_cache()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", PosterityWarning)
                warnings.showwarning = functools.partial(_show_once, set())
                return command(**options)
        except KeyboardInterrupt:
            status, message = INTERRUPTED, "Interrupted."
        except BrokenPipeError:
            _discard_output()
            raise typer.Exit(CLOSED_PIPE) from None
        except (PosterityError, OSError) as error:
            status, message = MISTAKE, f"error: {error}"
        except ImportError as error:
            if error.name is not None:  # Not the advice on an extra that `require` gives.
                raise
            status, message = MISTAKE, f"error: {error}"
        except MemoryError:
            status, message = 1, "error: Out of memory. Use fewer rows, columns or --workers."
        announce(message)
        raise typer.Exit(status)

    return run


def _show_once(seen: set[str], message: Warning | str, *_: Any, **__: Any) -> None:
    if damaged := _DAMAGED_ENTRY.match(str(message)):
        # JAX never replaces an entry, such as one cut short by a kill. Removed, it is written anew.
        with suppress(KeyError, OSError):
            for entry in Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob(f"{damaged[1]}-*"):
                entry.unlink(missing_ok=True)
            return
    if str(message) not in seen:
        seen.add(str(message))
        announce(f"warning: {message}")


def _discard_output() -> None:
    """Python flushes standard output once more on exit, and would complain of the closed pipe."""
    with suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _use_compilation_cache() -> None:
    """JAX reads these variables when it is imported. A program that has done so is left alone."""
    chosen = {"JAX_COMPILATION_CACHE_DIR", "JAX_ENABLE_COMPILATION_CACHE"} & set(os.environ)
    if chosen or "jax" in sys.modules:
        return
    try:
        folder = user_cache_path("posterity", appauthor=False, opinion=False)
        # Private, because JAX runs what it finds there.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # The cache only saves time.
        return
    if os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
