"""A likelihood to second order in the network's outputs, row by row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from posterity._compile import compiled
from posterity._encoding.rows import float_dtype, pad_rows
from posterity._families import Gaussian, Likelihood, LogNormal
from posterity._priors import LOG_ROOT_2PI

_ROWS = 1024


class Terms(NamedTuple):
    log_prob: np.ndarray
    """(rows,)"""
    score: np.ndarray
    """(rows, outputs): its gradient"""
    root: np.ndarray
    """(rows, outputs, columns): R Rᵀ is the Fisher information"""


def _terms(likelihood: Likelihood, outputs: Array, y: Array, params: Mapping[str, Array]) -> tuple:
    def log_prob(outputs: Array, y: Array) -> Array:
        return likelihood._log_prob(outputs[:, None], y[:, None], params)[0]

    roots = jax.vmap(lambda one: likelihood._fisher_root(one, params))(outputs)
    return *jax.vmap(jax.value_and_grad(log_prob))(outputs, y), roots


def is_quadratic(likelihood: Likelihood) -> bool:
    """Whether y, or its logarithm, is Gaussian with one noise level for each target."""
    return isinstance(likelihood, Gaussian | LogNormal) and likelihood.noise_sd != "input"


@dataclass(frozen=True, eq=False)
class Observation:
    """A likelihood with a value for each of its quantities."""

    likelihood: Likelihood
    params: Mapping[str, np.ndarray]

    @property
    def quadratic(self) -> bool:
        return is_quadratic(self.likelihood)

    @property
    def floor(self) -> np.ndarray:
        return self.params["resolution"] / np.sqrt(12)

    @property
    def noise_sd(self) -> np.ndarray:
        """For each target, the floor included."""
        return np.hypot(self.params["noise_sd"], self.floor)

    def with_noise(self, noise_sd: np.ndarray) -> "Observation":
        own = np.sqrt(np.maximum(noise_sd**2 - self.floor**2, 0))
        return Observation(self.likelihood, {**self.params, "noise_sd": own})

    def on_output_scale(self, y: np.ndarray) -> np.ndarray:
        return np.log(y) if isinstance(self.likelihood, LogNormal) else y

    def narrowed(self) -> dict[str, np.ndarray]:
        return {name: value.astype(float_dtype()) for name, value in self.params.items()}

    def terms(self, outputs: np.ndarray, y: np.ndarray) -> Terms:
        if self.quadratic:
            return self._gaussian_terms(outputs, y)
        parts, params = [], self.narrowed()
        for start in range(0, len(y), _ROWS):
            rows = [array[start : start + _ROWS].astype(float_dtype()) for array in (outputs, y)]
            padded = [pad_rows(array, _ROWS) for array in rows]
            found = compiled(_terms, self.likelihood, *padded, params)(*padded, params)
            parts.append([np.asarray(array)[: len(rows[0])] for array in found])
        return Terms(*(np.concatenate(part, dtype=float) for part in zip(*parts, strict=True)))

    def _gaussian_terms(self, outputs: np.ndarray, y: np.ndarray) -> Terms:
        """In float64, because the evidence takes differences of sums of squares."""
        sd, target = self.noise_sd, self.on_output_scale(y)
        z = (target - outputs) / sd
        stretch = target if isinstance(self.likelihood, LogNormal) else 0
        log_prob = -(z**2 / 2 + np.log(sd) + LOG_ROOT_2PI + stretch).sum(axis=1)
        return Terms(log_prob, z / sd, np.broadcast_to(np.diag(1 / sd), (len(y), len(sd), len(sd))))

    def simulated_root(
        self, outputs: np.ndarray, rng: np.random.Generator, samples: int
    ) -> np.ndarray:
        """A root of the mean outer product of scores at simulated targets."""
        params = {name: value[None, None] for name, value in self.params.items()}
        component = self.likelihood._component(outputs[None], params)
        y = component.sample(rng, np.zeros(samples, int)).reshape(len(outputs) * samples, -1)
        scores = self.terms(np.repeat(outputs, samples, axis=0), y.astype(float)).score
        scores = scores.reshape(len(outputs), samples, -1) / np.sqrt(samples)
        return np.asarray(np.linalg.qr(scores, mode="r")).swapaxes(1, 2)
