"""The weighted mixture over draws, for one chunk of rows held in memory."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from posterity._predictive.component import Array, Component, log_sum_exp
from posterity._predictive.sampled import Atoms


class Moments(NamedTuple):
    """Each is ``(rows, targets)``; the two variances add up to that of an observation."""

    mean: Array
    epistemic: Array
    aleatoric: Array


class Marginals:
    """Components, each with the weights of its draws. Results are ``(rows, targets)``."""

    def __init__(self, parts: Sequence[Component], weights: Sequence[Array]) -> None:
        self.parts, self.weights = list(parts), list(weights)

    def weighted(self) -> Iterator[tuple[Component, Array]]:
        return zip(self.parts, self.weights, strict=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts[0].shape[1:]

    @property
    def counts(self) -> bool:
        return all(part.counts for part in self.parts)

    @property
    def atomic(self) -> bool:
        return all(isinstance(part, Atoms) for part in self.parts)

    @property
    def support(self) -> tuple[float, float]:
        lows, highs = zip(*(part.support for part in self.parts), strict=True)
        return min(lows), max(highs)

    def average(self, fn: Callable[[Component], Array | float]) -> Array:
        """The weighted mean over draws of ``fn(part)``."""
        return self._average([fn(part) for part in self.parts])

    def _average(self, values: Sequence[Array | float]) -> Array:
        total = np.zeros(self.shape)
        for value, weights in zip(values, self.weights, strict=True):
            value = np.asarray(value)
            if value.ndim < 3 or len(value) == 1:
                total += weights.sum() * value.reshape(value.shape[-2:])
                continue
            if not weights.all():  # 0 × inf must not make a NaN
                value, weights = value[weights > 0], weights[weights > 0]
            # einsum, because threaded BLAS costs more than it gains on one pass over memory.
            total += np.einsum("d,drt->rt", weights, value)
        return total

    def mean(self) -> Array:
        with np.errstate(over="ignore"):
            return self.average(lambda part: part.expectation())

    @functools.cached_property
    def moments(self) -> Moments:
        """By the law of total variance. Overflow gives inf, for the caller to report."""
        with np.errstate(over="ignore", invalid="ignore"):
            means = [part.expectation() for part in self.parts]
            mean = self._average(means)
            between = self._average([(value - mean) ** 2 for value in means])
            within, noise = zip(*(part.variances() for part in self.parts), strict=True)
            epistemic = np.maximum(between + self._average(within), 0)
            return Moments(mean, np.where(np.isinf(mean), np.inf, epistemic), self._average(noise))

    def tail(self, y: Array, upper: bool = False) -> Array:
        with np.errstate(over="ignore"):
            return np.minimum(self.average(lambda part: part.tail(y, upper)), 1.0)

    def tail_and_density(self, y: Array, upper: bool) -> tuple[Array, Array]:
        tails, densities = zip(*(p.tail_and_density(y, upper) for p in self.parts), strict=True)
        return np.minimum(self._average(tails), 1.0), self._average(densities)

    def log_density(self, y: Array, censoring: Array | None = None) -> Array:
        """``(rows,)``. A censored value counts by the probability of lying beyond it."""
        sides = np.zeros(y.shape) if censoring is None else censoring
        with np.errstate(over="ignore", divide="ignore"):
            by_draw = [
                (part.censored_log_density(y, sides) if sides.any() else part.log_density(y))
                + np.log(weights)[:, None]
                for part, weights in self.weighted()
            ]
        return log_sum_exp(np.concatenate(by_draw))

    def mass(self, y: Array) -> Array:
        return self.average(lambda part: part.mass(y))

    def pit(self, y: Array, uniform: Array, censoring: Array | None = None) -> Array:
        """The CDF at y, placed by ``uniform`` within any step there, or beyond a censored y."""
        high = self.tail(y)
        low = np.maximum(high - self.mass(y), 0)
        if censoring is not None:
            low = np.select([censoring > 0, censoring < 0], [high, 0.0], low)
            high = np.where(censoring > 0, 1.0, high)
        return low + uniform * (high - low)

    def every(self, step: int) -> "Marginals":
        """A rough copy, from one draw in ``step``."""
        parts = [part.of_draws(slice(None, None, step)) for part in self.parts]
        sums = [np.add.reduceat(w, np.arange(0, len(w), step)) for w in self.weights]
        return Marginals(parts, sums)

    def function(self) -> "Marginals":
        return Marginals([part.function() for part in self.parts], self.weights)

    def flatten(self) -> "Marginals":
        """Every (row, target) cell as a row with one target."""
        if self.shape[1] == 1:
            return self

        def cells(a: Array) -> Array:
            if a.shape[-2:] == (1, 1):
                return a
            return np.broadcast_to(a, a.shape[:-2] + self.shape).reshape(*a.shape[:-2], -1, 1)

        return Marginals([part.map(cells) for part in self.parts], self.weights)

    def take(self, rows: Array) -> "Marginals":
        """The given rows, which may repeat."""
        single = self.shape[0] == 1

        def select(a: Array) -> Array:
            return a if a.shape[-2] == 1 and not single else a.take(rows, axis=-2)

        return Marginals([part.map(select) for part in self.parts], self.weights)

    def sorted_atoms(self) -> tuple[Array, Array]:
        """Values and probabilities ``(rows, targets, atoms)`` of an atomic mixture, ascending."""
        stacks = [(p.values, w) for p, w in self.weighted() if isinstance(p, Atoms)]
        values = np.concatenate([v.reshape(-1, *self.shape) for v, _ in stacks])
        weights = np.concatenate([np.tile(w / len(v), len(v)) for v, w in stacks])
        values, weights = np.moveaxis(values[weights > 0], 0, -1), weights[weights > 0]
        order = np.argsort(values, axis=-1)
        return np.take_along_axis(values, order, axis=-1), weights[order]
