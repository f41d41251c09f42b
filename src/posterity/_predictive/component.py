"""What a family of distributions must provide to be part of a predictive mixture."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from posterity._errors import PosterityError

Array = np.ndarray
# A parameter may be given as anything array-like; it is stored as a 3-D float64 array.
Parameter = Any


class Symbolic:
    """An array that stands for values to come, as in an exported graph. It has three axes."""


def three_axes(value: Any) -> Array:
    if isinstance(value, Symbolic):
        return cast(Array, value)
    array = np.asarray(value, dtype=np.float64)
    return array.reshape((1,) * (3 - array.ndim) + array.shape)


def log_sum_exp(values: Array) -> Array:
    """Over the first axis, in a third of SciPy's time."""
    top = np.nan_to_num(values.max(axis=0), posinf=0.0, neginf=0.0)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(values - top).sum(axis=0))


@functools.cache
def _field_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


@dataclasses.dataclass(frozen=True, eq=False)
class Component:
    """The distribution of y under each posterior draw, for some rows.

    Parameters, and results unless stated, broadcast to ``(draws, rows, targets)``. They keep
    their axes of length one, so a scale shared by all rows costs nothing per row.
    """

    counts: ClassVar[bool] = False
    steps: ClassVar[bool] = False
    """Whether some value has a probability of its own."""

    def __post_init__(self) -> None:
        for name, value in self.parameters().items():
            object.__setattr__(self, name, three_axes(value))

    def parameters(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in _field_names(cast(Any, type(self)))}

    def map(self, fn: Callable[..., Array], *others: Self) -> Self:
        """The same family with ``fn`` applied to each parameter, beside those of ``others``."""
        changed = {k: fn(*(getattr(c, k) for c in (self, *others))) for k in self.parameters()}
        return dataclasses.replace(self, **changed)

    def of_draws(self, draws: Array | slice) -> Self:
        return self.map(lambda a: a if a.shape[-3] == 1 else a[..., draws, :, :])

    def spanning(self, shape: tuple[int, ...]) -> Self:
        return self.map(lambda a: np.broadcast_to(a, shape))

    @property
    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(value.shape for value in self.parameters().values()))

    @property
    def size(self) -> int:
        """The number of elements in the largest array that working on this needs."""
        return int(np.prod(self.shape))

    def faults(self) -> dict[str, Array]:
        """Masks of unusable parameters, keyed by a description of the fault."""
        return {f"non-finite {k}": ~np.isfinite(v) for k, v in self.parameters().items()}

    def affine(self, shift: ArrayLike, factor: ArrayLike) -> "Component":
        """The distribution of ``shift + factor * y``; both are scalars or ``(targets,)``."""
        shift, factor = np.asarray(shift, np.float64), np.asarray(factor, np.float64)
        if not shift.any() and (factor == 1).all():
            return self
        return self._affine(shift, factor)

    def _affine(self, shift: Array, factor: Array) -> "Component":
        raise PosterityError(
            f"A {type(self).__name__} target cannot be shifted or rescaled in this way. "
            "Fit it in its own units."
        )

    def shifted(self, delta: ArrayLike) -> "Component":
        """Add ``delta`` to the location, on the link scale."""
        raise PosterityError(
            f"A {type(self).__name__} distribution has no location to shift. "
            "Use a built-in likelihood."
        )

    def exposed(self, log_size: ArrayLike) -> "Component":
        """With exp(``log_size``) times the exposure, and so that many times the mean."""
        return self.shifted(log_size)

    def log_density(self, y: Array) -> Array:
        """``(draws, rows)`` from y ``(rows, targets)``: joint over targets."""
        return np.sum(self.marginal_log_density(y), axis=-1)

    def censored_log_density(self, y: Array, censoring: Array) -> Array:
        """The same where ``censoring`` is 0; log P(Y > y) where it is 1, log P(Y ≤ y) where -1."""
        values = self.marginal_log_density(y)
        for side in np.unique(censoring[censoring != 0]):
            with np.errstate(divide="ignore"):
                values = np.where(censoring == side, np.log(self.tail(y, side > 0)), values)
        return values.sum(axis=-1)

    def marginal_log_density(self, y: Array) -> Array:
        raise NotImplementedError

    def mass(self, y: Array) -> Array | float:
        """P(Y = y)."""
        return 0.0

    def tail(self, y: Array, upper: bool) -> Array:
        """P(Y > y) if ``upper``, else P(Y ≤ y); each keeps its precision when small."""
        raise NotImplementedError

    def tail_and_density(self, y: Array, upper: bool) -> tuple[Array, Array | float]:
        """With the derivative of the CDF, which is zero between steps."""
        return self.tail(y, upper), 0.0 if self.steps else np.exp(self.marginal_log_density(y))

    def bracket(self, p: Array, upper: bool) -> tuple[Array, Array]:
        """Bounds on the point whose `tail` is ``p``."""
        raise NotImplementedError

    def pieces(self) -> list[tuple[Array | float, "Component"]]:
        """The simple components that this one mixes, each after its share."""
        return [(1.0, self)]

    def standard_points(self, levels: Array) -> Array | None:
        """Quantiles at ``(k, draws, 1, 1)`` levels of the law that all rows share, if any."""
        return None

    def points(self, standard: Array) -> Array:
        """Each row's quantiles from `standard_points`. The axes may be in any one order."""
        raise NotImplementedError

    def expectation(self) -> Array:
        raise NotImplementedError

    def mean_draws(self) -> Array:
        """`expectation` at the full shape."""
        return np.broadcast_to(self.expectation(), self.shape)

    def variances(self) -> tuple[Array | float, Array | float]:
        """The variance of the conditional mean within one draw, and that of the noise."""
        raise NotImplementedError

    def function(self) -> "Component":
        """The distribution of the conditional mean of y."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        """``(rows, len(draws), targets)``. Rows come first so that chunks continue one stream."""
        raise NotImplementedError

    def _cantelli(self, p: Array, upper: bool) -> tuple[Array, Array]:
        """A `bracket` from the mean and the variance alone."""
        odds = np.sqrt((1 - p) / p if upper else p / (1 - p))
        mean, sd = self.expectation(), np.sqrt(self.variances()[1])
        return mean - sd / odds, mean + sd * odds

    def _by_row(self, parameter: Array, draws: Array) -> Array:
        return np.broadcast_to(parameter, self.shape)[draws].swapaxes(0, 1)
