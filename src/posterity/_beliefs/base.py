"""What every belief about the weights provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._encoding.rows import Rows, float_dtype
from posterity._errors import PosterityError
from posterity._model.model import OwnCode
from posterity._predictive import Component, Predictive, transform
from posterity._specs import choose

_KINDS = {
    "draws": "_beliefs.draws:Draws",
    "gaussian": "_laplace.gaussian:Gaussian",
    "mixture": "_beliefs.mixture:Mixture",
}


class Belief(ABC):
    """Immutable and picklable."""

    kind: ClassVar[str]
    """The name that model files know it by."""

    @property
    @abstractmethod
    def input_shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def predict(self, X: np.ndarray) -> Predictive:
        """For checked inputs, shaped (rows, *input_shape)."""

    def predict_rows(self, rows: Rows) -> Predictive:
        """The same at each row's own exposure."""
        pred = self.predict(rows.X)
        return pred if rows.offset is None else transform(pred, partial(_exposed, rows.offset))

    @abstractmethod
    def function(self, seed: int) -> Callable[[Array], Array]:
        """One draw of E[y], from inputs (rows, *input_shape) to (rows, targets or classes)."""

    @abstractmethod
    def to_state(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: Mapping[str, Any], own: OwnCode) -> "Belief": ...

    def tagged_state(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.to_state()}

    @staticmethod
    def from_tagged_state(state: Mapping[str, Any], own: OwnCode) -> "Belief":
        module, name = choose("kind of posterior", state["kind"], _KINDS).split(":")
        return getattr(import_module(f"posterity.{module}"), name).from_state(state, own)


def _exposed(offset: np.ndarray, parts: list[Component], rows: slice) -> list[Component]:
    return [part.shifted(offset[None, rows, None]) for part in parts]


def on_rows_or_one(
    function: Callable[[Array], Array], input_shape: tuple[int, ...]
) -> Callable[[Any], Array]:
    """Let a function of rows take one example too, and drop the axis of a single target."""

    def drawn(X: Any) -> Array:
        X = jnp.asarray(X, float_dtype())
        scalar = input_shape in ((), (1,))
        one = X.shape == input_shape or (scalar and X.ndim == 0)
        if not (one or X.shape[1:] == input_shape or (scalar and X.shape[1:] in ((), (1,)))):
            raise PosterityError(
                f"The input has shape {X.shape}. Pass one example, shaped {input_shape}, or rows "
                "of them."
            )
        values = function(X.reshape(-1, *input_shape))
        values = values[:, 0] if values.shape[1] == 1 else values
        return values[0] if one else values

    return drawn
