"""Settings (networks, priors, likelihoods) to plain trees and back, without pickle."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from posterity._errors import PosterityError

T = TypeVar("T", bound=type)

_TYPES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def saved_as(name: str) -> Callable[[T], T]:
    """Register a dataclass under the name that model files know it by."""

    def register(cls: T) -> T:
        _TYPES[name], _NAMES[cls] = cls, name
        return cls

    return register


def is_registered(value: object) -> bool:
    return type(value) in _NAMES


def to_tree(value: Any) -> Any:
    if is_registered(value):
        fields = {f.name: to_tree(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"type": _NAMES[type(value)], **fields}
    if isinstance(value, tuple | list):
        return [to_tree(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_tree(tree: Any) -> Any:
    if isinstance(tree, Mapping):
        if tree["type"] not in _TYPES:
            raise PosterityError(
                f"The model file uses {tree['type']!r}, which this version of posterity does not "
                "know. Upgrade posterity."
            )
        return _TYPES[tree["type"]](**{k: from_tree(v) for k, v in tree.items() if k != "type"})
    return tuple(from_tree(item) for item in tree) if isinstance(tree, list) else tree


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
