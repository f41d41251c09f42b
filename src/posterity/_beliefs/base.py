"""What every belief about the weights provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from posterity._encoding.rows import Rows, float_dtype
from posterity._errors import PosterityError
from posterity._jax import Array, jnp
from posterity._predictive import Component, Predictive, transform


class Belief(ABC):
    """Immutable and picklable. One that only `thinned` makes need do no more than predict."""

    kind: ClassVar[str]
    """Tells a Laplace belief from the others, without importing its class."""

    @property
    @abstractmethod
    def input_shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def predict(self, X: np.ndarray) -> Predictive:
        """For checked inputs, shaped (rows, *input_shape)."""

    def predict_rows(self, rows: Rows) -> Predictive:
        """The same at each row's own exposure."""
        return at_exposure(self.predict(rows.X), rows.offset)

    def thinned(self, count: int, rng: np.random.Generator) -> "Belief":
        """Exactly `count` equally weighted draws of the whole function."""
        raise NotImplementedError

    def at_most(self, count: int, rng: np.random.Generator) -> "Belief":
        """The same without repeats, where this is already that few equally weighted draws."""
        return self.thinned(count, rng)

    def check_takes(self, *, exposure: bool = False, censoring: bool = False) -> None:
        """Refuse what its likelihood has no use for."""
        raise NotImplementedError

    @property
    def holds_draws(self) -> bool:
        """Whether its draws are stored, and so cheap to predict from."""
        return False

    @property
    def levels(self) -> tuple[int, ...]:
        """For each input, the levels that it numbers; 0 if it is a quantity."""
        return (0,) * math.prod(self.input_shape)

    def parts(self) -> tuple["Belief", ...]:
        """Its chains, or the members of a stack."""
        return (self,)

    @property
    def unknowns_beside_fitted_noise(self) -> int:
        """How many weights were fitted to the same residuals as a noise level held fixed."""
        return 0

    def function(self, seed: int) -> Callable[[Array], Array]:
        """One draw of E[y], from inputs (rows, *input_shape) to (rows, targets or classes)."""
        raise NotImplementedError


def at_exposure(pred: Predictive, offset: np.ndarray | None) -> Predictive:
    """From a prediction at unit exposure, and the logarithm of each row's."""
    return pred if offset is None else transform(pred, partial(_exposed, offset))


def _exposed(offset: np.ndarray, parts: list[Component], rows: slice) -> list[Component]:
    return [part.exposed(offset[None, rows, None]) for part in parts]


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
