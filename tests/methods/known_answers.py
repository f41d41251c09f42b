"""Linear models whose posteriors are known, shared so that their programs compile once."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

import posterity as po
from posterity._encoding.rows import Dataset
from posterity._engine.problem import Problem
from posterity._model.model import BoundModel
from posterity.likelihoods import Gaussian
from posterity.priors import Normal


def linear(noise_sd):
    return po.Model(po.Linear(bias=False), Gaussian(noise_sd), {"*": Normal()})


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    noise_sd: float

    @property
    def precision(self):
        return self.X.T @ self.X / self.noise_sd**2 + np.eye(self.X.shape[1])

    @property
    def mean(self):
        return np.linalg.solve(self.precision, self.X.T @ self.y / self.noise_sd**2)

    @property
    def log_evidence(self):
        covariance = self.X @ self.X.T + self.noise_sd**2 * np.eye(len(self.y))
        fit = self.y @ np.linalg.solve(covariance, self.y)
        return -(fit + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2

    def fit(self, method, **options):
        return po.fit(linear(self.noise_sd), self.X, self.y, method=method, **options)

    def whitened(self, posterior):
        """The draws along the exact posterior's axes: standard normal if they are right."""
        values, axes = np.linalg.eigh(self.precision)
        return (weights(posterior) - self.mean) @ axes * np.sqrt(values)


def weights(posterior):
    return posterior._belief.flat.astype(float)


def codes(posterior):
    return {finding.code: finding.severity for finding in posterior.diagnose().findings}


def problem_of(model, X, y=None, sample_weight=None):
    dataset = Dataset.of(X, y, sample_weight)
    return Problem(BoundModel.to(model, dataset), dataset, 0)


def _case(rows, slopes, correlation, noise_sd):
    rng = np.random.default_rng(0)
    X = np.sqrt(1 - correlation) * rng.normal(size=(rows, len(slopes)))
    X += np.sqrt(correlation) * rng.normal(size=(rows, 1))
    return Case(X, X @ slopes + noise_sd * rng.normal(size=rows), noise_sd)


CORRELATED = _case(48, np.array([1.0, -2.0, 0.5]), 0.8, 0.5)
SLOPE_THREE = _case(5120, np.array([3.0]), 0.0, 0.1)


class Loader:
    """Batches that can be read again, as a data loader's can."""

    def __init__(self, X, y, size=100):
        self.X, self.y, self.size = X, y, size

    def __iter__(self):
        for start in range(0, len(self.y), self.size):
            yield self.X[start : start + self.size], self.y[start : start + self.size]


def _bounded(x, params):
    return jnp.where(jnp.abs(params["w"]) < x[1], params["w"] * x[0], jnp.nan)


def fit_with_nan_beyond(limit, method):
    """The posterior is N(0, 0.1²), and the log density NaN where |w| ≥ `limit`."""
    model = po.Model(_bounded, Gaussian(99**-0.5), {"*": Normal()}, params={"w": 0.0})
    return po.fit(model, [[1.0, limit]], [0.0], method=method)
