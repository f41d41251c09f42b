"""What the user asked of a fit, and how a model file holds it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from posterity import _specs as specs
from posterity._errors import warn
from posterity._families import Likelihood
from posterity._methods.base import Method
from posterity._methods.registry import as_method
from posterity._model.model import OwnCode

Column = str | int
"""A name, or a position."""

_LISTS = ("categorical", "groups", "order")


@specs.saved_as("network.Table.Straight")
@dataclass(frozen=True)
class Straight:
    """In place of a network: the table network with straight lines and no hidden units."""


@dataclass(frozen=True, eq=False)
class Settings:
    """The estimators' arguments as they were given, with `random_state` settled as a seed."""

    method: Method | str = "auto"
    effort: str = "default"
    seed: int = 0
    likelihood: Likelihood | str = "auto"
    network: Any = None
    categorical: Sequence[Column] | None = None
    conformal: float | None = None
    exposure: Column | None = None
    groups: Column | Sequence[Column] | None = None
    time: Column | None = None
    order: Sequence[Any] | None = None
    workers: int | None = None
    progress: bool | None = None

    @property
    def has_own_network(self) -> bool:
        return not (self.network is None or isinstance(self.network, Straight))

    def arguments(self) -> dict[str, Any]:
        """By the names that the estimators give them."""
        return {"random_state" if k == "seed" else k: v for k, v in vars(self).items()}

    def to_state(self) -> dict[str, Any]:
        return {name: _saved(name, value) for name, value in self.arguments().items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], own: OwnCode) -> "Settings":
        values = {name: _restored(name, tree, own) for name, tree in state.items()}
        return cls(seed=values.pop("random_state"), **values)


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float | np.generic)


def _saved(name: str, value: Any) -> Any:
    if _is_plain(value) or specs.is_registered(value):
        return specs.to_tree(value)
    if isinstance(value, Method) and dataclasses.is_dataclass(value):
        options = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if lost := [key for key, option in options.items() if not _is_plain(option)]:
            warn(
                f"The method's option(s) {', '.join(lost)} cannot be saved. Predictions are "
                "unaffected; set them again before refitting the loaded estimator."
            )
        return {"name": value._name, "options": {k: v for k, v in options.items() if k not in lost}}
    return specs.to_tree(list(value)) if name in _LISTS else "own"


def _restored(name: str, tree: Any, own: OwnCode) -> Any:
    if name == "method" and isinstance(tree, Mapping):
        return type(as_method(tree["name"]))(**tree["options"])
    if name in ("network", "likelihood"):
        return own.need(name) if tree == "own" else specs.from_tree(tree)
    return tree
