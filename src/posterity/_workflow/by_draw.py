"""Predictions draw by draw, from any posterior or fitted estimator, at a bounded cost."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from posterity._beliefs.base import Belief
from posterity._beliefs.draws import Draws
from posterity._beliefs.mixture import Mixture
from posterity._compile import compiled
from posterity._encoding.rows import float_dtype, pad_rows
from posterity._errors import PosterityError
from posterity._laplace.gaussian import Gaussian
from posterity._laplace.linearisation import forward
from posterity._laplace.links import Link
from posterity._model.density import Density
from posterity._model.model import OwnCode
from posterity._model.networks import Weights
from posterity._posterior.posterior import Posterior
from posterity._predictive import Component, Predictive
from posterity._specs import check_count

_ROWS_A_TILE = 256


def _tile(density: Density, weights: Weights, moves: Weights, X: Array) -> tuple[Array, Array]:
    chosen = {path: weights[path] for path in moves}
    value, change = jax.linearize(lambda w: forward(density, {**weights, **w}, X), chosen)
    return value, jax.lax.map(change, moves)


@dataclass(frozen=True, eq=False)
class _Linearised(Belief):
    """Function draws of a Gaussian belief, whose own predictions hold only each row's marginal."""

    source: Gaussian
    moves: Weights
    """Draws of the weights less their trained values, each shaped (draws, ...)."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.source.input_shape

    def predict(self, X: np.ndarray) -> Predictive:
        self.source.bound.model.network._check_inputs(X)
        count = len(next(iter(self.moves.values())))
        return Predictive(partial(self._components, X), len(X), np.full(count, 1 / count))

    def _components(self, X: np.ndarray, rows: slice) -> list[Component]:
        density, weights = self.source.bound.density, self.source.point.on_device()
        X, tiles = X[rows].astype(float_dtype()), []
        for start in range(0, len(X), _ROWS_A_TILE):
            arguments = weights, self.moves, pad_rows(X[start : start + _ROWS_A_TILE], _ROWS_A_TILE)
            value, changes = map(np.array, compiled(_tile, density, *arguments)(*arguments))
            if "log_sd" in density.heads:  # As in its predictions, the noise stays as trained.
                changes[..., density.heads["mean"] :] = 0
            tiles.append(value + changes)
        outputs = np.concatenate(tiles, axis=1, dtype=float)[:, : len(X)]
        return [Link(self.source.observation).given(outputs)]

    def function(self, seed: int) -> Callable[[Array], Array]:
        return self.source.function(seed)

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
    if isinstance(belief, Gaussian):
        shifts = belief.shifts(draws, rng).astype(float_dtype())
        return _Linearised(belief, jax.device_put(belief.point.subset.unflatten(shifts)))
    assert isinstance(belief, Draws | Mixture)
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
