"""The process's posterior, held as draws of the weights of its waves."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg
from threadpoolctl import ThreadpoolController

from posterity._beliefs.base import Belief
from posterity._codec import saved_as
from posterity._encoding.rows import Rows
from posterity._errors import PosterityError
from posterity._families import Family, Support
from posterity._families.beta import RecordedShare
from posterity._predictive import Component, LogNormal, Normal, Predictive, chosen_draws
from posterity._process.inputs import Inputs, Seen
from posterity._process.kernel import Kernel, Sample, fit_kernel
from posterity._process.waves import Waves

_DRAWS = 200
_ROWS_A_CHUNK = 2000
# In noise sds: how near zero the mean of a positive target begins to bend away from it.
_ZERO_MARGIN = 0.25


@saved_as("process.Process")
@dataclass(frozen=True, eq=False)
class Process(Belief):
    """Of one numeric target, in the units of the rows that it was fitted to."""

    kind: ClassVar[str] = "process"

    inputs: Inputs
    waves: Waves
    weights: np.ndarray
    """(draws, features)"""
    noise_sd: float
    support: str
    """The name of the target's `Support`. Noise keeps its sd, in a shape that stays within."""
    step: float = 0.0
    """For shares, the step in which they are recorded."""

    def __post_init__(self) -> None:
        sizes = (len(self.inputs.owners), len(self.waves.heights))
        if self.waves.frequencies.shape != sizes or self.weights.shape[1:] != (self.waves.size,):
            raise PosterityError("The Gaussian process's arrays do not agree: its file is damaged.")

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (len(self.inputs.columns),)

    @property
    def holds_draws(self) -> bool:
        return True

    def sums(self, X: np.ndarray) -> np.ndarray:
        """(draws, rows, 1): the process itself, before the support bends it."""
        return (self.weights @ self.waves.features(self.inputs.of(X)).T)[..., None]

    def law(self, sums: Any) -> Component:
        if self.support == Support.REAL.name:
            return Normal(sums, self.noise_sd)
        if self.support == Support.POSITIVE.name:
            means = self._above_zero(sums)
            variance = np.log1p((self.noise_sd / means) ** 2)
            return LogNormal(np.log(means) - variance / 2, np.sqrt(variance))
        means = self._above_zero(sums) - self._above_zero(sums - 1)
        return RecordedShare(means, 1 + means * (1 - means) / self.noise_sd**2, np.array(self.step))

    def _above_zero(self, sums: Any) -> Any:
        """(m + √(m² + 4c²)) / 2, in a form that keeps its precision below zero."""
        margin = _ZERO_MARGIN * self.noise_sd
        return margin * np.exp(np.arcsinh(sums / (2 * margin)))

    def components(self, X: np.ndarray, rows: slice) -> list[Component]:
        return [self.law(self.sums(X[rows]))]

    def predict(self, X: np.ndarray) -> Predictive:
        return Predictive(partial(self.components, X), len(X), self.shares)

    def thinned(self, count: int, rng: np.random.Generator) -> Self:
        return replace(self, weights=self.weights[np.sort(chosen_draws(self.shares, count, rng))])

    def widened(self, factor: float) -> Self:
        """With the noise, and each draw's distance from the mean, times `factor`."""
        mean = self.weights.mean(axis=0)
        weights = mean + np.float32(factor) * (self.weights - mean)
        return replace(self, weights=weights, noise_sd=factor * self.noise_sd)

    @property
    def shares(self) -> np.ndarray:
        return np.full(len(self.weights), 1 / len(self.weights))


def fit_process(inputs: Inputs, rows: Rows, family: Family, seed: int) -> Process:
    rng, y = np.random.default_rng(seed), rows.y[:, 0].astype(float)
    centre, sd = y.mean(), y.std() or 1.0  # A fold's target may be constant.
    sample = Sample(*inputs.of(rows.X), (y - centre) / sd, rows.weight.astype(float))
    with _one_thread():
        kernel = fit_kernel(sample, inputs.owners, rng)
        waves = Waves.of(kernel, rng)
        weights = sd * _weight_draws(waves, kernel, sample, rng)
    weights[:, -1] += centre
    step = float(np.max(getattr(family, "resolution", 0.0)))
    # As in the network, the step in which y is recorded is a floor under the noise.
    noise_sd = float(np.sqrt(sd**2 * kernel.noise + step**2 / 12))
    return Process(inputs, waves, weights.astype(np.float32), noise_sd, family.support.name, step)


def _weight_draws(
    waves: Waves, kernel: Kernel, sample: Sample, rng: np.random.Generator
) -> np.ndarray:
    """Bayesian linear regression on the features. Draws come in pairs that mirror each other, so
    their mean is the exact posterior mean."""
    precision, pull = np.eye(waves.size), np.zeros(waves.size)
    for start in range(0, len(sample.y), _ROWS_A_CHUNK):
        part = sample.take(slice(start, start + _ROWS_A_CHUNK))
        sharpness = np.sqrt(part.weight / kernel.noise)
        features = waves.features(Seen(part.places, part.lines)) * sharpness[:, None]
        precision += features.T @ features
        pull += (sharpness * part.y) @ features
    root = linalg.cholesky(precision, overwrite_a=True, check_finite=False)
    steps = linalg.solve_triangular(root, rng.normal(size=(waves.size, _DRAWS // 2))).T
    return linalg.cho_solve((root, False), pull) + np.vstack([steps, -steps])


_LIMITING = threading.Lock()
_controller = cache(ThreadpoolController)


@contextmanager
def _one_thread() -> Iterator[None]:
    """On matrices this small, more threads only spin, and they would change the rounding.

    The lock keeps fits on several threads from restoring each other's limits.
    """
    with _LIMITING, _controller().limit(limits=1, user_api="blas"):
        yield
