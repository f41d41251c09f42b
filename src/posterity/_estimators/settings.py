"""What the user asked of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pandas.api.types import is_list_like

from posterity._codec import Tagged, fields_of, is_saved, saved_as
from posterity._families import Likelihood
from posterity._methods.base import Method

Column = str | int
"""A name, or a position."""

_LISTS = ("categorical", "groups", "order")


@saved_as("network.Table.Straight")
@dataclass(frozen=True)
class Straight:
    """In place of a network: the table network with straight lines and no hidden units."""


@saved_as("table.Settings")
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
    trials: Column | None = None
    monotonic_cst: Mapping[Column, int] | Sequence[int] | None = None

    @property
    def has_own_network(self) -> bool:
        return not (self.network is None or isinstance(self.network, Straight))

    def arguments(self) -> dict[str, Any]:
        """By the names that the estimators give them."""
        return {"random_state" if k == "seed" else k: v for k, v in vars(self).items()}

    def _saved_form(self) -> Tagged:
        given = vars(self)
        changes: dict[str, Any] = {n: list(given[n]) for n in _LISTS if is_list_like(given[n])}
        if isinstance(constraints := self.monotonic_cst, Mapping):
            changes["monotonic_cst"] = {column: int(way) for column, way in constraints.items()}
        elif constraints is not None:
            changes["monotonic_cst"] = list(map(int, constraints))
        if not (self.network is None or is_saved(self.network)):
            changes["network"] = Tagged("Own", name="network")
        return fields_of(self, **changes)
