"""Predictions draw by draw, from any posterior or fitted estimator, at a bounded cost."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._beliefs.base import Belief
from posterity._beliefs.draws import Draws
from posterity._beliefs.mixture import Mixture
from posterity._errors import PosterityError
from posterity._model.data import pad_rows
from posterity._model.model import OwnCode
from posterity._model.specs import check_count
from posterity._posterior.posterior import Posterior
from posterity._predictive import Categorical, Component, Normal, Predictive, is_classification

_ROWS_A_TILE = 2048


@dataclass(frozen=True, eq=False)
class _Functions(Belief):
    """Draws of E[y] from a belief that holds none, such as a Gaussian. It has no noise."""

    source: Belief
    functions: tuple[Callable[[Array], Array], ...]

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.source.input_shape

    def predict(self, X: np.ndarray) -> Predictive:
        classifies = is_classification(self.source.predict(X[:1]))

        def components(rows: slice) -> list[Component]:
            means = self._means(X[rows])
            if classifies:
                return [Categorical(np.log(np.maximum(means, np.finfo(float).tiny)))]
            return [Normal(means, 1.0)]

        count = len(self.functions)
        return Predictive(components, len(X), np.full(count, 1 / count))

    def _means(self, X: np.ndarray) -> np.ndarray:
        # Tiles of one shape, because JAX compiles each operation again for every new shape.
        tiles = [
            jnp.asarray(pad_rows(X[start : start + _ROWS_A_TILE], _ROWS_A_TILE))
            for start in range(0, len(X), _ROWS_A_TILE)
        ]
        means = [np.concatenate([f(tile) for tile in tiles])[: len(X)] for f in self.functions]
        return np.array(means, float)

    def function(self, seed: int) -> Callable[[Array], Array]:
        return self.functions[seed % len(self.functions)]

    def to_state(self) -> dict[str, Any]:
        raise TypeError("Function draws are never saved.")

    @classmethod
    def from_state(cls, state: Mapping[str, Any], own: OwnCode) -> Belief:
        raise TypeError("Function draws are never saved.")


def posterior_in(fitted: Any) -> Posterior:
    posterior = getattr(fitted, "posterior_", fitted)
    if not isinstance(posterior, Posterior):
        raise PosterityError(
            f"Expected a Posterior or a fitted estimator; got a {type(fitted).__name__} that is "
            "neither. Fit it first."
        )
    return posterior


def thinned(belief: Belief, draws: int, rng: np.random.Generator) -> Belief:
    """`draws` equally weighted draws of a belief."""
    if not isinstance(belief, Draws | Mixture):
        seeds = rng.integers(2**31, size=draws).tolist()
        return _Functions(belief, tuple(map(belief.function, seeds)))
    ends = np.cumsum(belief.weights)
    chosen = np.searchsorted(ends / ends[-1], (np.arange(draws) + rng.random()) / draws)
    if isinstance(belief, Draws):
        return Draws.of(belief.bound, belief.flat[chosen][None])
    used, counts = np.unique(chosen, return_counts=True)
    members = (thinned(belief.members[i], n, rng) for i, n in zip(used, counts, strict=True))
    return Mixture(tuple(members), counts / draws)


def predictor(fitted: Any, draws: int, rng: np.random.Generator) -> Callable[[Any], Predictive]:
    """Predicts with the same equally weighted draws on every call, at most `draws` of them."""
    check_count("draws", draws, least=2)
    posterior = posterior_in(fitted)
    belief = posterior._belief
    if not (isinstance(belief, Draws) and len(belief.flat) <= draws and not np.ptp(belief.weights)):
        belief = thinned(belief, draws, rng)
    lighter = Posterior(belief, posterior._run, posterior._diagnosis)
    if fitted is posterior:
        return lighter.predict
    estimator = copy.copy(fitted)
    estimator.posterior_ = lighter
    return estimator.predict_dist


def summarised(values: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and interval over the first axis. A point estimate has no interval: NaN."""
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
    if len(values) == 1:
        lower = upper = np.full_like(lower, np.nan)
    return values.mean(axis=0), lower, upper


def draw_noise(pred: Predictive) -> np.ndarray:
    """(draws, rows, targets): the sd of the noise under each draw."""
    pred._need_numbers("The noise sd")
    chunks = [
        np.concatenate([np.broadcast_to(part.variances()[1], part.shape) for part in parts])
        for _, parts in pred._chunks.components()
    ]
    return np.sqrt(np.concatenate(chunks, axis=1))
