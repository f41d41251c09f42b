"""Inference methods by name. A method's file is imported when it is first used."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from posterity._codec import OwnCode, loads
from posterity._methods import METHODS
from posterity._methods.base import Method, Traits
from posterity._specs import choose


def as_method(method: Method | str) -> Method:
    if isinstance(method, Method):
        return method
    module, name = choose("method", method, METHODS).split(".")
    return getattr(import_module(f"posterity._methods.{module}"), name)()


def traits_of(method: Method | str) -> Traits:
    return as_method(method)._traits


def at_effort(method: Method | str, level: int) -> Method:
    """With the options of quick (0), default (1) or thorough (2) effort."""
    options = {name: values[level] for name, values in traits_of(method).by_effort.items()}
    return replace(as_method(method), **options)  # type: ignore[type-var]


@loads("method")
def _load(own: OwnCode, name: str, options: dict[str, Any]) -> Method:
    return type(as_method(name))(**options)
