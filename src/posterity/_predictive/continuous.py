"""Components with a density."""

import dataclasses
import functools
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from posterity._predictive import student
from posterity._predictive.component import Array, Component, Parameter
from posterity._predictive.sampled import point_masses

_LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)
# Stands in for an sd of zero, where the function is known exactly in some rows only.
_POINT_SD = 1e-300


def _log(y: Array) -> Array:
    return np.log(y, out=np.full(y.shape, -np.inf), where=y > 0)


@dataclasses.dataclass(frozen=True, eq=False)
class _Gaussian(Component):
    """N(loc, scale² + loc_sd²): noise of sd ``scale`` round a function with sd ``loc_sd``."""

    loc: Parameter
    scale: Parameter
    loc_sd: Parameter = 0.0

    @functools.cached_property
    def sd(self) -> Array:
        return np.hypot(self.scale, self.loc_sd) if self.loc_sd.any() else self.scale

    def faults(self) -> dict[str, Array]:
        return super().faults() | {
            "a scale that is not positive": (self.scale < 0) | (self.sd == 0),
            "negative loc_sd": self.loc_sd < 0,
        }

    def shifted(self, delta: ArrayLike) -> Self:
        return dataclasses.replace(self, loc=np.add(self.loc, delta))

    def marginal_log_density(self, y: Array) -> Array:
        return -0.5 * ((y - self.loc) / self.sd) ** 2 - (np.log(self.sd) + _LOG_SQRT_2PI)

    def tail(self, y: Array, upper: bool) -> Array:
        z = (self.loc - y if upper else y - self.loc) / self.sd
        return special.ndtr(z, out=z)

    def tail_and_density(self, y: Array, upper: bool) -> tuple[Array, Array]:
        z = (self.loc - y if upper else y - self.loc) / self.sd
        return special.ndtr(z), np.exp(-0.5 * z * z - _LOG_SQRT_2PI) / self.sd

    def bracket(self, p: Array, upper: bool) -> tuple[Array, Array]:
        point = self.loc + self.sd * (special.ndtri(p) * (-1 if upper else 1))
        return point, point

    def standard_points(self, levels: Array) -> Array:
        return special.ndtri(levels)

    def points(self, standard: Array) -> Array:
        return self.loc + self.sd * standard

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        return rng.normal(self._by_row(self.loc, draws), self._by_row(self.sd, draws))


class Normal(_Gaussian):
    """Gaussian noise of sd ``scale`` round a function with mean ``loc`` and sd ``loc_sd``."""

    def _affine(self, shift: Array, factor: Array) -> "Normal":
        return Normal(
            shift + factor * self.loc, abs(factor) * self.scale, abs(factor) * self.loc_sd
        )

    def expectation(self) -> Array:
        return self.loc

    def variances(self) -> tuple[Array, Array]:
        return self.loc_sd**2, self.scale**2

    def function(self) -> Component:
        if not self.loc_sd.any():
            return point_masses(self)
        return Normal(np.broadcast_to(self.loc, self.shape), np.maximum(self.loc_sd, _POINT_SD))


class LogNormal(_Gaussian):
    """log y is `Normal` with these parameters."""

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def _affine(self, shift: Array, factor: Array) -> Component:
        if shift.any() or (factor <= 0).any():
            return super()._affine(shift, factor)
        return self.shifted(np.log(factor))

    def marginal_log_density(self, y: Array) -> Array:
        log_y = np.log(np.where(y > 0, y, 1.0))
        return super().marginal_log_density(log_y) - np.where(y > 0, log_y, np.inf)

    def tail(self, y: Array, upper: bool) -> Array:
        return super().tail(_log(y), upper)

    def tail_and_density(self, y: Array, upper: bool) -> tuple[Array, Array]:
        tail, density = super().tail_and_density(_log(y), upper)
        return tail, density / np.where(y > 0, y, 1.0)

    def bracket(self, p: Array, upper: bool) -> tuple[Array, Array]:
        point = np.exp(super().bracket(p, upper)[0])
        return point, point

    def points(self, standard: Array) -> Array:
        return np.exp(super().points(standard))

    @functools.cached_property
    def _mean(self) -> Array:
        return np.exp(self.loc + self.sd**2 / 2)

    def expectation(self) -> Array:
        return self._mean

    def variances(self) -> tuple[Array, Array]:
        square, function = self.expectation() ** 2, self.loc_sd**2
        if not function.any():
            return function, square * np.expm1(self.scale**2)
        return (
            np.where(function > 0, square * np.expm1(function), 0.0),
            square * np.exp(function) * np.expm1(self.scale**2),
        )

    def function(self) -> Component:
        if not self.loc_sd.any():
            return point_masses(self)
        return LogNormal(self.loc + self.scale**2 / 2, np.maximum(self.loc_sd, _POINT_SD))

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        return np.exp(super().sample(rng, draws))


@dataclasses.dataclass(frozen=True, eq=False)
class StudentT(Component):
    """``loc + scale * t(df)``. The centre stands for the mean where df ≤ 1."""

    loc: Parameter
    scale: Parameter
    df: Parameter

    def faults(self) -> dict[str, Array]:
        return super().faults() | {
            "a scale that is not positive": self.scale <= 0,
            "df that is not positive": self.df <= 0,
        }

    def _affine(self, shift: Array, factor: Array) -> "StudentT":
        return StudentT(shift + factor * self.loc, abs(factor) * self.scale, self.df)

    def shifted(self, delta: ArrayLike) -> "StudentT":
        return StudentT(np.add(self.loc, delta), self.scale, self.df)

    def marginal_log_density(self, y: Array) -> Array:
        odds = ((y - self.loc) / self.scale) ** 2 * (1 / self.df)
        log_kernel = student.log_constant(self.df) - (self.df + 1) / 2 * np.log1p(odds)
        return log_kernel - np.log(self.scale)

    def standard_points(self, levels: Array) -> Array | None:
        return None if self.df.shape[1] > 1 else special.stdtrit(self.df, levels)

    def points(self, standard: Array) -> Array:
        return self.loc + self.scale * standard

    def tail(self, y: Array, upper: bool) -> Array:
        return self.tail_and_density(y, upper)[0]

    def tail_and_density(self, y: Array, upper: bool) -> tuple[Array, Array]:
        t = (self.loc - y if upper else y - self.loc) / self.scale
        tail, density = student.cdf_and_density(self.df, t)
        return tail, np.divide(density, self.scale, out=density)

    def bracket(self, p: Array, upper: bool) -> tuple[Array, Array]:
        # The inverse is slow, and monotone in df, so take it at the two extremes only.
        a, b = (
            special.stdtrit(df, p) * (-1 if upper else 1) for df in (self.df.min(), self.df.max())
        )
        return self.loc + self.scale * np.minimum(a, b), self.loc + self.scale * np.maximum(a, b)

    def expectation(self) -> Array:
        return self.loc

    def variances(self) -> tuple[float, Array]:
        ratio = np.divide(
            self.df, self.df - 2, out=np.full(self.df.shape, np.inf), where=self.df > 2
        )
        return 0.0, self.scale**2 * ratio

    def function(self) -> Component:
        return point_masses(self)

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        noise = rng.standard_t(self._by_row(self.df, draws))
        return self._by_row(self.loc, draws) + self._by_row(self.scale, draws) * noise


@dataclasses.dataclass(frozen=True, eq=False)
class Gamma(Component):
    """Positive values with variance ``mean² / concentration``, which is the gamma's shape."""

    mean: Parameter
    concentration: Parameter

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def faults(self) -> dict[str, Array]:
        return super().faults() | {
            "a mean that is not positive": self.mean <= 0,
            "a shape that is not positive": self.concentration <= 0,
        }

    def _affine(self, shift: Array, factor: Array) -> Component:
        if shift.any() or (factor <= 0).any():
            return super()._affine(shift, factor)
        return Gamma(self.mean * factor, self.concentration)

    def shifted(self, delta: ArrayLike) -> "Gamma":
        return Gamma(self.mean * np.exp(delta), self.concentration)

    def marginal_log_density(self, y: Array) -> Array:
        a, positive = self.concentration, np.where(y > 0, y, 1.0)
        x = positive * a / self.mean
        return np.where(y > 0, a * np.log(x) - x - special.gammaln(a) - np.log(positive), -np.inf)

    def tail(self, y: Array, upper: bool) -> Array:
        a = self.concentration
        return (special.gammaincc if upper else special.gammainc)(a, y.clip(0) * a / self.mean)

    def bracket(self, p: Array, upper: bool) -> tuple[Array, Array]:
        # The inverse is slow, and monotone in the shape, so take it at the two extremes only.
        a, inverse = self.concentration, special.gammainccinv if upper else special.gammaincinv
        return self.mean / a * inverse(a.min(), p), self.mean / a * inverse(a.max(), p)

    def standard_points(self, levels: Array) -> Array | None:
        a = self.concentration
        return None if a.shape[1] > 1 else special.gammaincinv(a, levels) / a

    def points(self, standard: Array) -> Array:
        return self.mean * standard

    def expectation(self) -> Array:
        return self.mean

    def variances(self) -> tuple[float, Array]:
        return 0.0, self.mean**2 / self.concentration

    def function(self) -> Component:
        return point_masses(self)

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        a = self._by_row(self.concentration, draws)
        return rng.gamma(a, self._by_row(self.mean, draws) / a)


@dataclasses.dataclass(frozen=True, eq=False)
class Beta(Component):
    """Shares with variance ``mean (1 − mean) / (1 + concentration)``."""

    mean: Parameter
    concentration: Parameter

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    @functools.cached_property
    def _shapes(self) -> tuple[Array, Array]:
        # A logit beyond 37 rounds the mean to 1, where the distribution would be undefined.
        mean = self.mean.clip(1e-300, 1 - 2**-53)
        return mean * self.concentration, (1 - mean) * self.concentration

    def faults(self) -> dict[str, Array]:
        return super().faults() | {
            "a mean outside 0 to 1": (self.mean < 0) | (self.mean > 1),
            "a concentration that is not positive": self.concentration <= 0,
        }

    def shifted(self, delta: ArrayLike) -> "Beta":
        return Beta(special.expit(special.logit(self.mean) + delta), self.concentration)

    def marginal_log_density(self, y: Array) -> Array:
        (a, b), inside = self._shapes, (y > 0) & (y < 1)
        y = np.where(inside, y, 0.5)
        values = (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - special.betaln(a, b)
        return np.where(inside, values, -np.inf)

    def tail(self, y: Array, upper: bool) -> Array:
        (a, b), y = self._shapes, y.clip(0, 1)
        # SciPy's own complement is ten times slower, and is needed only where 1 - y rounds.
        if upper and not ((y > 0) & (y < 1e-6)).any():
            return special.betainc(b, a, 1 - y)
        return (special.betaincc if upper else special.betainc)(a, b, y)

    def bracket(self, p: Array, upper: bool) -> tuple[Array, Array]:
        low, high = self._cantelli(p, upper)
        return low.clip(0), high.clip(max=1)

    def expectation(self) -> Array:
        return self.mean

    def variances(self) -> tuple[float, Array]:
        return 0.0, self.mean * (1 - self.mean) / (1 + self.concentration)

    def function(self) -> Component:
        return point_masses(self)

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        return rng.beta(*(self._by_row(shape, draws) for shape in self._shapes))
