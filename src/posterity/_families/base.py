"""What every likelihood provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._encoding.rows import Dataset
from posterity._errors import PosterityError
from posterity._predictive import Component
from posterity._priors import Positive
from posterity._specs import check_positive

Params = Mapping[str, Any]
"""A likelihood's own quantities by name, known or learned; each is shaped (targets,)."""

Setting = float | tuple[float, ...] | Positive | str


class Likelihood(ABC):
    """How a target arises from a network's outputs. Immutable and hashable.

    In the JAX methods `outputs` is shaped (sum of heads, rows) and `y` (targets, rows). They read
    numbers from `params`, never from `self`, so that one compiled program serves any values.
    """

    _classifies: ClassVar[bool] = False

    @abstractmethod
    def _heads(self, targets: int) -> dict[str, int]:
        """The network outputs needed, in order."""

    @abstractmethod
    def _log_prob(self, outputs: Array, y: Array, params: Params) -> Array:
        """The log density of each row, with all constants: (rows,)."""

    @abstractmethod
    def _mean(self, outputs: Array, params: Params) -> Array:
        """E[y], shaped (targets, rows); for classes their probabilities, (classes, rows)."""

    @abstractmethod
    def _fisher_root(self, outputs: Array, params: Params) -> Array:
        """R with R Rᵀ the Fisher information in one row's outputs, which are shaped (heads,)."""

    @abstractmethod
    def _component(self, outputs: np.ndarray, params: Params) -> Component:
        """The law of y in float64: outputs (draws, rows, heads), params (draws, 1, targets)."""

    def _settings(self) -> dict[str, Setting]:
        """Each quantity as it was given: numbers, a prior, or "input" for a head."""
        return {}

    def _structure(self) -> "Likelihood":
        """This likelihood with its known numbers blanked: the key for compiled code."""
        return self

    def _check(self, y: np.ndarray) -> None:  # noqa: B027
        """Refuse targets (rows, targets) outside the support."""

    def _fitted_to(self, dataset: Dataset) -> "Likelihood":
        """This likelihood, after checking every target, with settings from the data filled in."""
        for piece in dataset.pieces():
            self._check(piece.y)
        return self

    def _learned(self) -> dict[str, Positive]:
        return {k: v for k, v in self._settings().items() if isinstance(v, Positive)}

    def _constants(self, targets: int) -> dict[str, np.ndarray]:
        known = {k: v for k, v in self._settings().items() if not isinstance(v, Positive | str)}
        for name, value in known.items():
            if np.size(value) not in (1, targets):
                raise PosterityError(
                    f"{name} has {np.size(value)} values for {targets} target(s). "
                    "Give one, or one for each target."
                )
        return {k: np.broadcast_to(np.asarray(v, float), targets).copy() for k, v in known.items()}


def setting(what: str, value: Any, *, or_zero: bool = False) -> Any:
    """A prior, a positive number, or one number a target, in hashable form."""
    if isinstance(value, Positive) and not or_zero:
        return value
    plain = np.asarray(value).tolist() if hasattr(value, "shape") else value
    for number in plain if isinstance(plain, tuple | list) else [plain]:
        check_positive(what, number, or_zero=or_zero)
    return tuple(map(float, plain)) if isinstance(plain, tuple | list) else float(plain)


def blank(value: Any) -> Any:
    return value if isinstance(value, Positive | str) else 1.0


def column(params: Params, name: str) -> Array:
    return jnp.asarray(params[name])[:, None]


def refuse_rows(bad: np.ndarray, y: np.ndarray, need: str, remedy: str) -> None:
    if bad.any():
        row = int(bad.any(axis=1).argmax())
        raise PosterityError(
            f"{need}, but {bad.any(axis=1).sum()} row(s) are not: row {row} holds "
            f"{y[bad][0]:g}. {remedy}"
        )
