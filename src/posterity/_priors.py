"""Distributions for weights and for positive quantities such as scales."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from posterity._codec import saved_as
from posterity._errors import PosterityError
from posterity._jax import Array, jnp
from posterity._specs import check_positive

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True)
class Positive(ABC):
    """A distribution over positive numbers. Scales with the same `name` are one shared scale."""

    name: str | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def _typical(self) -> float:
        """The value that a fit starts from."""

    @abstractmethod
    def _log_prob(self, log_value: Array) -> Array:
        """log p(x) at x = exp(log_value), without a Jacobian."""

    @abstractmethod
    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray: ...


@saved_as("prior.HalfNormal")
@dataclass(frozen=True)
class HalfNormal(Positive):
    """|x| for x ~ N(0, sd²)."""

    sd: float = 1.0

    def __post_init__(self) -> None:
        check_positive("HalfNormal's sd", self.sd)

    @property
    def _typical(self) -> float:
        return self.sd

    def _log_prob(self, log_value: Array) -> Array:
        return math.log(2 / self.sd) - LOG_ROOT_2PI - 0.5 * (jnp.exp(log_value) / self.sd) ** 2

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return np.abs(rng.normal(0, self.sd, shape))


@saved_as("prior.LogNormal")
@dataclass(frozen=True)
class LogNormal(Positive):
    """log x ~ N(mean, sd²)."""

    mean: float = 0.0
    sd: float = 1.0

    def __post_init__(self) -> None:
        check_positive("LogNormal's sd", self.sd)

    @property
    def _typical(self) -> float:
        return math.exp(self.mean)

    def _log_prob(self, log_value: Array) -> Array:
        z = (log_value - self.mean) / self.sd
        return -0.5 * z**2 - log_value - math.log(self.sd) - LOG_ROOT_2PI

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.lognormal(self.mean, self.sd, shape)


@saved_as("prior.InverseGamma")
@dataclass(frozen=True)
class InverseGamma(Positive):
    """1/x ~ Gamma(shape, rate=scale). Keeps a lengthscale away from zero."""

    shape: float
    scale: float

    def __post_init__(self) -> None:
        check_positive("InverseGamma's shape", self.shape)
        check_positive("InverseGamma's scale", self.scale)

    @property
    def _typical(self) -> float:
        return self.scale / self.shape

    def _log_prob(self, log_value: Array) -> Array:
        constant = self.shape * math.log(self.scale) - math.lgamma(self.shape)
        return constant - (self.shape + 1) * log_value - self.scale * jnp.exp(-log_value)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self.scale / rng.gamma(self.shape, size=shape)


@saved_as("prior.GammaPrecision")
@dataclass(frozen=True)
class GammaPrecision(Positive):
    """A scale s with 1/s² ~ Gamma(shape, rate).

    It is conjugate: under `Normal(..., centered=True)` the scale is integrated out exactly.
    """

    shape: float = 1.0
    rate: float = 0.5

    def __post_init__(self) -> None:
        check_positive("GammaPrecision's shape", self.shape)
        check_positive("GammaPrecision's rate", self.rate)

    @property
    def _typical(self) -> float:
        return math.sqrt(self.rate / self.shape)

    def _log_prob(self, log_value: Array) -> Array:
        constant = math.log(2) + self.shape * math.log(self.rate) - math.lgamma(self.shape)
        return constant - (2 * self.shape + 1) * log_value - self.rate * jnp.exp(-2 * log_value)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return np.sqrt(self.rate / rng.gamma(self.shape, size=shape))


@saved_as("prior.Normal")
@dataclass(frozen=True)
class Normal:
    """The prior of the weights that a pattern matches: N(mean, sd²), independently.

    Args:
        mean: The centre.
        sd: A number, or a prior such as `HalfNormal(1)` for one scale learned from the data.
        per: `"input"` learns one scale per input of the layer (ARD).
        fan_in: Divide the sd by √fan-in, so that the function's size does not grow with width.
        centered: Sample the weights themselves rather than weight / sd.
        name: Names a learned scale. Rules whose scales have the same name share one.
    """

    mean: float = 0.0
    sd: float | Positive = 1.0
    per: Literal["input"] | None = field(default=None, kw_only=True)
    fan_in: bool = field(default=False, kw_only=True)
    centered: bool = field(default=False, kw_only=True)
    name: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.mean, int | float | np.number) or not math.isfinite(self.mean):
            raise PosterityError(
                f"Normal's mean must be a finite number; got {self.mean!r}. "
                "Give a scale by keyword: Normal(sd=...)."
            )
        if self.per not in (None, "input"):
            raise PosterityError(f'per must be "input" or None; got {self.per!r}.')
        if isinstance(self.sd, Positive):
            if self.name is not None:
                object.__setattr__(self, "sd", replace(self.sd, name=self.name))
            return
        check_positive("Normal's sd, unless it is a prior such as HalfNormal(1),", self.sd)
        if self.per or self.name:
            raise PosterityError(
                "per and name describe a learned scale, but sd is a fixed number. "
                "Use a prior, such as sd=HalfNormal(1)."
            )


Prior = Normal | Positive
