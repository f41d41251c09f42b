"""Distributions known through a finite set of values."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from posterity._errors import PosterityError
from posterity._predictive.component import Array, Component, Parameter


@dataclasses.dataclass(frozen=True, eq=False)
class Atoms(Component):
    """Equally likely ``samples``, shaped ``(k, draws, rows, targets)``."""

    steps: ClassVar[bool] = True

    samples: Parameter

    def __post_init__(self) -> None:
        if self.samples is not None:
            object.__setattr__(self, "samples", np.asarray(self.samples, dtype=np.float64))

    def parameters(self) -> dict[str, Array]:
        return {} if self.samples is None else {"samples": self.samples}

    @property
    def values(self) -> Array:
        if self.samples is None:
            raise PosterityError(
                "This likelihood cannot simulate observations, so only log_prob is available. "
                "Give it a sampler to get means, sds, intervals and samples."
            )
        return self.samples

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def size(self) -> int:
        return self.values.size

    def mass(self, y: Array) -> Array:
        return np.mean(self.values == y, axis=0)

    def standard_points(self, levels: Array) -> Array:
        return np.zeros((len(self.values), 1, 1, 1))

    def points(self, standard: Array) -> Array:
        return self.values

    def tail(self, y: Array, upper: bool) -> Array:
        return np.mean(self.values > y if upper else self.values <= y, axis=0)

    def bracket(self, p: Array, upper: bool) -> tuple[Array, Array]:
        return self.values.min(axis=0), self.values.max(axis=0)

    def expectation(self) -> Array:
        return self.values.mean(axis=0)

    def variances(self) -> tuple[Array | float, Array | float]:
        k = len(self.values)
        if k == 1:
            return 0.0, 0.0
        noise = self.values.var(axis=0, ddof=1)
        # Means of k simulations scatter by noise / k, which is not uncertainty about the function.
        return -noise / k, noise

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        rows = self.shape[1]
        which = (rng.random((rows, len(draws))) * len(self.values)).astype(int)
        return self.values[which, draws[None, :], np.arange(rows)[:, None]]


@dataclasses.dataclass(frozen=True, eq=False, init=False)
class Custom(Atoms):
    """A user's likelihood.

    ``log_prob`` maps y ``(rows, targets)`` to ``(draws, rows)``. ``samples`` holds simulated
    observations ``(k, draws, rows, targets)`` with k ≥ 2, or None; all else comes from them.
    """

    log_prob: Callable[[Array], Any]

    def __init__(self, log_prob: Callable[[Array], Any], samples: Parameter = None) -> None:
        object.__setattr__(self, "log_prob", log_prob)
        super().__init__(samples)
        if samples is not None and (self.samples.ndim != 4 or len(self.samples) < 2):
            raise PosterityError(
                "Simulated observations must be shaped (k, draws, rows, targets), with k ≥ 2 to "
                f"tell noise from uncertainty; got {self.samples.shape}."
            )

    def log_density(self, y: Array) -> Array:
        result = np.asarray(self.log_prob(y), dtype=np.float64)
        if np.isnan(result).any():
            raise PosterityError(
                "The likelihood's log_prob returned NaN. Check that y is in its support."
            )
        return result

    def censored_log_density(self, y: Array, censoring: Array) -> Array:
        raise PosterityError("A Custom likelihood cannot score censored rows. Use a built-in one.")

    def _affine(self, shift: Array, factor: Array) -> "Custom":
        return Custom(
            functools.partial(_affine_log_prob, self.log_prob, shift, factor),
            None if self.samples is None else shift + factor * self.samples,
        )

    def function(self) -> Atoms:
        return point_masses(self)

    def mean_draws(self) -> Array:
        # Shrink the simulated means until their spread no longer includes simulation noise.
        means = self.expectation()
        centre, spread = means.mean(axis=0), means.var(axis=0)
        true_spread = np.maximum(spread + np.mean(self.variances()[0], axis=0), 0)
        ratio = np.divide(true_spread, spread, out=np.zeros_like(spread), where=spread > 0)
        return centre + np.sqrt(ratio) * (means - centre)


def _affine_log_prob(
    log_prob: Callable[[Array], Any], shift: Array, factor: Array, y: Array
) -> Array:
    log_jacobian = np.log(np.abs(np.broadcast_to(factor, y.shape[-1:]))).sum()
    return np.asarray(log_prob((y - shift) / factor), dtype=np.float64) - log_jacobian


def point_masses(component: Component) -> Atoms:
    """The conditional mean of a component in which each draw fixes it exactly."""
    return Atoms(component.mean_draws()[None])
