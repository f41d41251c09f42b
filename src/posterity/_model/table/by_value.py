"""Equality for dataclasses that hold arrays, so that equal networks share compiled code."""

from collections.abc import Hashable, Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np


class ByValue:
    """A base for frozen dataclasses declared with `eq=False`, whose arrays never change."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    @cached_property
    def _content(self: Any) -> Hashable:
        return _hashable([getattr(self, field.name) for field in fields(self)])


def _hashable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, Mapping):
        return _hashable(list(value.items()))
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
