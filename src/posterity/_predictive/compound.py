"""Components made of other components."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from posterity._predictive.component import Array, Component, Parameter, log_sum_exp, three_axes
from posterity._predictive.sampled import Atoms, point_masses


@dataclasses.dataclass(frozen=True, eq=False)
class Blend(Component):
    """Within each draw, y comes from one of ``parts``, of one family, by ``exp(log_shares)``."""

    log_shares: tuple[Parameter, ...]
    parts: tuple[Component, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "log_shares", tuple(map(three_axes, self.log_shares)))

    def parameters(self) -> dict[str, Array]:
        return {
            f"{name} of part {k}": value
            for k, part in enumerate(self.parts)
            for name, value in ({"log_share": self.log_shares[k]} | part.parameters()).items()
        }

    def map(self, fn: Callable[..., Array], *others: Self) -> Self:
        shares = zip(*(blend.log_shares for blend in (self, *others)), strict=True)
        parts = zip(*(blend.parts for blend in (self, *others)), strict=True)
        return type(self)(tuple(fn(*s) for s in shares), tuple(p.map(fn, *r) for p, *r in parts))

    @property
    def size(self) -> int:
        return len(self.parts) * super().size

    @property
    def support(self) -> tuple[float, float]:
        return self.parts[0].support

    @functools.cached_property
    def shares(self) -> list[Array]:
        """Normalised again: an error of float32's size would move a large mean."""
        shares = [np.exp(log_share) for log_share in self.log_shares]
        total = sum(shares)
        return [share / total for share in shares]

    def _average(self, values: Iterable[Array | float]) -> Array:
        terms = (share * value for share, value in zip(self.shares, values, strict=True))
        return functools.reduce(np.add, terms)

    def faults(self) -> dict[str, Array]:
        faults = {"non-finite shares": ~np.isfinite(self.shares[0])}
        for k, part in enumerate(self.parts):
            faults |= {f"{fault} in part {k}": mask for fault, mask in part.faults().items()}
        return faults

    def _affine(self, shift: Array, factor: Array) -> "Blend":
        return Blend(self.log_shares, tuple(part.affine(shift, factor) for part in self.parts))

    def shifted(self, delta: ArrayLike) -> "Blend":
        return Blend(self.log_shares, tuple(part.shifted(delta) for part in self.parts))

    def marginal_log_density(self, y: Array) -> Array:
        pairs = zip(self.log_shares, self.parts, strict=True)
        terms = [log_share + part.marginal_log_density(y) for log_share, part in pairs]
        return log_sum_exp(np.stack(np.broadcast_arrays(*terms)))

    def tail(self, y: Array, upper: bool) -> Array:
        return self._average(part.tail(y, upper) for part in self.parts)

    def tail_and_density(self, y: Array, upper: bool) -> tuple[Array, Array]:
        tails, densities = zip(*(p.tail_and_density(y, upper) for p in self.parts), strict=True)
        return self._average(tails), self._average(densities)

    def bracket(self, p: Array, upper: bool) -> tuple[Array, Array]:
        lows, highs = zip(*(part.bracket(p, upper) for part in self.parts), strict=True)
        return functools.reduce(np.minimum, lows), functools.reduce(np.maximum, highs)

    def pieces(self) -> list[tuple[Array | float, Component]]:
        return list(zip(self.shares, self.parts, strict=True))

    @functools.cached_property
    def _mean(self) -> Array:
        return self._average(part.expectation() for part in self.parts)

    def expectation(self) -> Array:
        return self._mean

    def variances(self) -> tuple[float, Array]:
        mean = self.expectation()
        return 0.0, self._average(
            sum(part.variances()) + (part.expectation() - mean) ** 2 for part in self.parts
        )

    def function(self) -> Component:
        return point_masses(self)

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        shape = self.shape
        places = np.arange(np.prod(shape)).reshape(shape)[draws]
        u = rng.random(places.shape)
        for end in itertools.accumulate(self.shares[:-1]):
            places += (u >= np.broadcast_to(end, shape)[draws]) * np.prod(shape)

        def chosen(*by_part: Array) -> Array:
            if all(a.size == 1 and a == by_part[0] for a in by_part):
                return by_part[0]
            return np.stack([np.broadcast_to(a, shape) for a in by_part]).take(places)

        mixed = self.parts[0].map(chosen, *self.parts[1:])
        return mixed.sample(rng, np.arange(len(draws)))


@dataclasses.dataclass(frozen=True, eq=False)
class ZeroInflated(Component):
    """Exactly zero, or else ``positive``. The log density at zero is that of the mass."""

    steps: ClassVar[bool] = True

    log_odds_of_zero: Parameter
    positive: Component

    def __post_init__(self) -> None:
        object.__setattr__(self, "log_odds_of_zero", three_axes(self.log_odds_of_zero))

    def parameters(self) -> dict[str, Array]:
        return {"log_odds_of_zero": self.log_odds_of_zero} | self.positive.parameters()

    def map(self, fn: Callable[..., Array], *others: Self) -> Self:
        return type(self)(
            fn(*(one.log_odds_of_zero for one in (self, *others))),
            self.positive.map(fn, *(other.positive for other in others)),
        )

    @property
    def size(self) -> int:
        return max(super().size, self.positive.size)

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, self.positive.support[1]

    @functools.cached_property
    def _zero(self) -> Array:
        return _expit(self.log_odds_of_zero)

    @functools.cached_property
    def _rest(self) -> Array:
        return _expit(-self.log_odds_of_zero)

    def faults(self) -> dict[str, Array]:
        return {"NaN odds of zero": np.isnan(self.log_odds_of_zero)} | self.positive.faults()

    def _affine(self, shift: Array, factor: Array) -> "ZeroInflated":
        return type(self)(self.log_odds_of_zero, self.positive.affine(shift, factor))

    def exposed(self, log_size: ArrayLike) -> "ZeroInflated":
        """Amounts arrive at a steady rate, so the chance of none is exp(−rate × exposure). They
        grow by as much as then keeps the mean in proportion."""
        rate = np.logaddexp(0, -self.log_odds_of_zero) * np.exp(log_size)
        log_some = np.log(-np.expm1(-rate.clip(1e-300)))
        stretch = log_size - np.logaddexp(0, self.log_odds_of_zero) - log_some
        return ZeroInflated(-rate - log_some, self.positive.shifted(stretch))

    def marginal_log_density(self, y: Array) -> Array:
        odds = np.where(y == 0, 1.0, -1.0) * self.log_odds_of_zero
        which = np.minimum(odds, 0) - np.log1p(np.exp(-np.abs(odds)))
        return which + np.where(y == 0, 0.0, self.positive.marginal_log_density(y))

    def mass(self, y: Array) -> Array:
        return self._zero * (y == 0)

    def tail(self, y: Array, upper: bool) -> Array:
        return self._zero * (y < 0 if upper else y >= 0) + self._rest * self.positive.tail(y, upper)

    def tail_and_density(self, y: Array, upper: bool) -> tuple[Array, Array]:
        tail, density = self.positive.tail_and_density(y, upper)
        return self._zero * (y < 0 if upper else y >= 0) + self._rest * tail, self._rest * density

    def bracket(self, p: Array, upper: bool) -> tuple[Array, Array]:
        return np.zeros((1, 1, 1)), self.positive.bracket(p, upper)[1]

    def pieces(self) -> list[tuple[Array | float, Component]]:
        rest = [(self._rest * share, part) for share, part in self.positive.pieces()]
        return [(self._zero, Atoms(np.zeros((1, 1, 1, 1)))), *rest]

    def expectation(self) -> Array:
        return self._rest * self.positive.expectation()

    def variances(self) -> tuple[float, Array]:
        positive = self.positive
        spread = sum(positive.variances()) + self._zero * positive.expectation() ** 2
        return 0.0, self._rest * spread

    def function(self) -> Component:
        return point_masses(self)

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        values = self.positive.spanning(self.shape).sample(rng, draws)
        return np.where(rng.random(values.shape) < self._by_row(self._zero, draws), 0.0, values)


def _expit(x: Array) -> Array:
    """In a quarter of SciPy's time."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))
