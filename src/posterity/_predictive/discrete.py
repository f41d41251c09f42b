"""Components for counts and classes."""

import dataclasses
import functools
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from posterity._predictive.component import Array, Component, Parameter
from posterity._predictive.sampled import point_masses


class _Counts(Component):
    """A distribution on 0, 1, 2, ..."""

    counts: ClassVar[bool] = True
    steps: ClassVar[bool] = True

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def _log_mass(self, k: Array) -> Array:
        raise NotImplementedError

    def _tail(self, k: Array, upper: bool) -> Array:
        raise NotImplementedError

    def marginal_log_density(self, y: Array) -> Array:
        possible = (y >= 0) & (y == np.floor(y))
        return np.where(possible, self._log_mass(np.where(possible, y, 0.0)), -np.inf)

    def mass(self, y: Array) -> Array:
        return np.exp(self.marginal_log_density(y))

    def tail(self, y: Array, upper: bool) -> Array:
        return np.where(y < 0, float(upper), self._tail(np.floor(np.maximum(y, 0)), upper))

    def bracket(self, p: Array, upper: bool) -> tuple[Array, Array]:
        low, high = self._cantelli(p, upper)
        return np.maximum(np.floor(low), 0), np.ceil(high)

    def function(self) -> Component:
        return point_masses(self)


@dataclasses.dataclass(frozen=True, eq=False)
class Poisson(_Counts):
    """Counts whose mean and variance are ``rate``."""

    rate: Parameter

    def faults(self) -> dict[str, Array]:
        return super().faults() | {"a negative rate": self.rate < 0}

    def shifted(self, delta: ArrayLike) -> "Poisson":
        return Poisson(self.rate * np.exp(delta))

    def _log_mass(self, k: Array) -> Array:
        return special.xlogy(k, self.rate) - self.rate - special.gammaln(k + 1)

    def _tail(self, k: Array, upper: bool) -> Array:
        return (special.gammainc if upper else special.gammaincc)(k + 1, self.rate)

    def expectation(self) -> Array:
        return self.rate

    def variances(self) -> tuple[float, Array]:
        return 0.0, self.rate

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        return rng.poisson(self._by_row(self.rate, draws))


@dataclasses.dataclass(frozen=True, eq=False)
class NegativeBinomial(_Counts):
    """Counts with variance ``mean + mean² / concentration``."""

    mean: Parameter
    concentration: Parameter

    def faults(self) -> dict[str, Array]:
        return super().faults() | {
            "a negative mean": self.mean < 0,
            "a concentration that is not positive": self.concentration <= 0,
        }

    def shifted(self, delta: ArrayLike) -> "NegativeBinomial":
        return NegativeBinomial(self.mean * np.exp(delta), self.concentration)

    def _log_mass(self, k: Array) -> Array:
        m, r = self.mean, self.concentration
        # Unlike a difference of log-gammas, betaln stays accurate near the Poisson limit.
        ways = -special.betaln(k + 1, r) - np.log(k + r)
        return ways - r * np.log1p(m / r) + special.xlogy(k, m / (m + r))

    def _tail(self, k: Array, upper: bool) -> Array:
        m, r = self.mean, self.concentration
        if upper:
            return special.betainc(k + 1, r, m / (m + r))
        return special.betainc(r, k + 1, r / (m + r))

    def expectation(self) -> Array:
        return self.mean

    def variances(self) -> tuple[float, Array]:
        return 0.0, self.mean + self.mean**2 / self.concentration

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        m, r = self._by_row(self.mean, draws), self._by_row(self.concentration, draws)
        return rng.negative_binomial(r, r / (m + r))


@dataclasses.dataclass(frozen=True, eq=False)
class ExtraZeros(_Counts):
    """Zero with the chance ``extra``, and otherwise a negative binomial count, which may be zero
    too. ``mean`` is that of the whole."""

    mean: Parameter
    concentration: Parameter
    extra: Parameter

    @functools.cached_property
    def rest(self) -> NegativeBinomial:
        return NegativeBinomial(self.mean / (1 - self.extra), self.concentration)

    def faults(self) -> dict[str, Array]:
        return super().faults() | self.rest.faults()

    def shifted(self, delta: ArrayLike) -> "ExtraZeros":
        return dataclasses.replace(self, mean=self.mean * np.exp(delta))

    def _log_mass(self, k: Array) -> Array:
        rest = np.log1p(-self.extra) + self.rest._log_mass(k)
        return np.where(k == 0, np.log(self.extra + np.exp(rest)), rest)

    def _tail(self, k: Array, upper: bool) -> Array:
        return self.extra * (not upper) + (1 - self.extra) * self.rest._tail(k, upper)

    def expectation(self) -> Array:
        return self.mean

    def variances(self) -> tuple[float, Array]:
        spread = self.rest.variances()[1] + self.extra * self.rest.mean**2
        return 0.0, (1 - self.extra) * spread

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        counts = self.rest.spanning(self.shape).sample(rng, draws)
        return counts * (rng.random(counts.shape) >= self._by_row(self.extra, draws))


@dataclasses.dataclass(frozen=True, eq=False)
class Binomial(_Counts):
    """Successes among ``trials``, each with the probability expit(``logit``)."""

    logit: Parameter
    trials: Parameter

    def faults(self) -> dict[str, Array]:
        return super().faults() | {"trials that are not whole": self.trials % 1 != 0}

    def exposed(self, log_size: ArrayLike) -> "Binomial":
        trials = self.trials * np.exp(log_size)
        whole = np.round(trials)
        return Binomial(self.logit, np.where(np.isclose(trials, whole), whole, trials))

    def _log_mass(self, k: Array) -> Array:
        n, failures = self.trials, np.maximum(self.trials - k, 0)
        ways = -special.betaln(k + 1, failures + 1) - np.log(n + 1)
        chance = k * special.log_expit(self.logit) + failures * special.log_expit(-self.logit)
        return np.where(k <= n, ways + chance, -np.inf)

    def _tail(self, k: Array, upper: bool) -> Array:
        failures = np.maximum(self.trials - k, 1)
        shapes = (k + 1, failures) if upper else (failures, k + 1)
        tail = special.betainc(*shapes, special.expit(self.logit if upper else -self.logit))
        return np.where(k < self.trials, tail, float(not upper))

    def bracket(self, p: Array, upper: bool) -> tuple[Array, Array]:
        low, high = super().bracket(p, upper)
        return low, np.minimum(high, self.trials)

    def expectation(self) -> Array:
        return self.trials * special.expit(self.logit)

    def variances(self) -> tuple[float, Array]:
        return 0.0, self.expectation() * special.expit(-self.logit)

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        trials, logit = self._by_row(self.trials, draws), self._by_row(self.logit, draws)
        return rng.binomial(trials.astype(np.int64), special.expit(logit))


@dataclasses.dataclass(frozen=True, eq=False)
class Categorical(Component):
    """Normalised ``log_probs`` shaped ``(draws, rows, classes)``; y is the index of a class."""

    log_probs: Parameter

    def faults(self) -> dict[str, Array]:
        total = self.expectation().sum(axis=-1)
        return {
            "non-finite log_probs": ~np.isfinite(total),
            "probabilities that do not sum to 1": np.abs(total - 1) > 1e-3,
        }

    def shifted(self, delta: ArrayLike) -> "Categorical":
        return Categorical(special.log_softmax(self.log_probs + np.asarray(delta), axis=-1))

    def log_density(self, y: Array) -> Array:
        return self.log_probs[:, np.arange(len(y)), y.reshape(-1).astype(int)]

    def expectation(self) -> Array:
        return np.exp(self.log_probs)

    def variances(self) -> tuple[float, Array]:
        """Of each class's indicator."""
        probs = self.expectation()
        return 0.0, np.maximum(probs * (1 - probs), 0)

    def sample(self, rng: np.random.Generator, draws: Array) -> Array:
        # Cell k's cumulative probabilities are moved to [k, k + 1], so one search serves them all.
        cumulative, (count, rows, classes) = self.expectation().cumsum(axis=-1), self.shape
        cells = np.arange(count * rows).reshape(rows, count)
        ends = cells[..., None] + (cumulative / cumulative[..., -1:]).swapaxes(0, 1)
        own = cells[:, draws, None]
        found = np.searchsorted(ends.ravel(), own + rng.random(own.shape), side="right")
        return np.minimum(found - own * classes, classes - 1)
