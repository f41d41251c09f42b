"""Checks of the settings that users pass."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from posterity._errors import PosterityError


def check_positive(what: str, value: Any, *, or_zero: bool = False) -> None:
    usable = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not usable or value < 0 or (value == 0 and not or_zero):
        wanted = "zero or a positive number" if or_zero else "a positive number"
        raise PosterityError(f"{what} must be {wanted}; got {value!r}.")


def check_count(what: str, value: Any, *, least: int = 1) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise PosterityError(f"{what} must be a whole number, {least} or more; got {value!r}.")


def choose(what: str, name: Any, options: Mapping[str, Any]) -> Any:
    """Look a name up, or list the names that exist."""
    if not isinstance(name, str) or name not in options:
        raise PosterityError(f"Unknown {what} {name!r}. Choose from: {', '.join(options)}.")
    return options[name]
