"""Labelled rows that are scored many times, and what calibration minimises on them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from posterity._encoding.rows import Rows
from posterity._laplace import memory, sketch
from posterity._laplace.batches import Batch, Batches
from posterity._laplace.covariance import Rotated
from posterity._laplace.evidence import Array
from posterity._laplace.gaussian import LaplaceBelief
from posterity._laplace.linearised import Linearised
from posterity._laplace.links import Pushforward
from posterity._laplace.prediction import Drawn
from posterity._laplace.structure import Structure
from posterity._laplace.sweep import check_outputs
from posterity._laplace.tiled import Tiled
from posterity._predictive import Component, Predictive, scores
from posterity._specs import choose

Loss = Callable[[LaplaceBelief], float]
Objective = Callable[[Predictive, np.ndarray], Any]

_OBJECTIVES: dict[str, Objective] = {
    "nll": lambda pred, y: -np.mean(pred.log_prob(y)),
    "chi2": lambda pred, y: np.log(scores.chi2(pred, y)) ** 2,
    "ece": scores.ece,
}
# χ² = 1 holds along a whole curve of precisions and noises; this picks the nearest point on it.
_TIE_BREAK = 1e-5
_ANCHOR_SD = 2.0


@dataclass(eq=False)
class Scored:
    """Their Jacobians are rotated once for each decomposition, if memory allows."""

    point: Linearised
    batches: Batches
    _rotated: tuple[Structure, list[Rotated]] | None = None

    @cached_property
    def parts(self) -> list[Batch]:
        parts = self.batches.regrouped(lambda inputs: self.point.cost(inputs).tile)
        return [part for part in parts if part.complete.any()]

    @cached_property
    def rows(self) -> Rows:
        return Rows.join(map(self.batches.keyed, self.parts))

    @cached_property
    def tiled(self) -> Tiled:
        wanted = [part.complete.reshape(len(part), -1) for part in self.parts]
        return Tiled([part.inputs for part in self.parts], wanted, self.point)

    def moments(self, belief: LaplaceBelief) -> tuple[Array, Array]:
        """The outputs of the rows with labels, and their covariances."""
        means, covariances = zip(*map(belief.covariance.moments, self._tiles(belief)), strict=True)
        mean, offset = np.concatenate(means), self.rows.offset
        if offset is not None:
            mean = mean + offset[:, None] * self.point.heads.exposed
        return mean, np.concatenate(covariances)

    def outputs(self) -> Array:
        """The trained network's, at the rows with labels."""
        if self._rotated:
            return np.concatenate([tile.outputs for tile in self._rotated[1]])
        still = np.zeros((1, self.point.subset.size))
        return np.concatenate(
            [self.point.outputs(p.inputs, still)[0][p.complete] for p in self.parts]
        )

    def sketched(self, belief: LaplaceBelief) -> tuple[Array, Array]:
        """The trained logits (1, rows, classes) and draws of them, where there are no `moments`."""
        draws = Drawn(belief.covariance, belief.link(), sketch.SCORING_DRAWS, 0)
        logits, moves = zip(
            *(draws.moves(self.tiled, i) for i in range(len(self.parts))), strict=True
        )
        trained = np.concatenate(logits)
        return trained[None], sketch.drawn(
            trained, [*map(np.concatenate, zip(*moves, strict=True))]
        )

    def predict(self, belief: LaplaceBelief, link: Pushforward) -> Predictive:
        if self.point.sketched:
            logits = self.sketched(belief)[1]
            weights, width = np.full(len(logits), 1 / len(logits)), logits.shape[2]
            return Predictive(
                partial(_of_logits, link, logits), logits.shape[1], weights, width=width
            )
        return predictive(link, *link.summary(*self.moments(belief)))

    def _tiles(self, belief: LaplaceBelief) -> Iterable[Rotated]:
        if self._rotated and self._rotated[0] is belief.whitened.structure:
            yield from self._rotated[1]
            return
        self._rotated, kept, stored = None, [], 0
        for part in self.parts:
            outputs, jacobian = self.point.jacobian(part.inputs)
            check_outputs(outputs)
            if len(known := np.flatnonzero(part.complete)) < len(outputs):
                outputs, jacobian = outputs[known], jacobian.take(known)
            yield (tile := belief.covariance.rotate(outputs, jacobian))
            stored += tile.coordinates.stored
            if memory.gigabytes(stored) <= belief.recipe.memory_gb / 2:
                kept.append(tile)
        if len(kept) == len(self.parts):
            self._rotated = belief.whitened.structure, kept


def predictive(link: Pushforward, mean: Array, spread: Array) -> Predictive:
    """From the link's `summary` of some rows."""
    return Predictive(partial(_components, link, mean, spread), len(mean), link.weights)


def _components(link: Pushforward, mean: Array, spread: Array, rows: slice) -> list[Component]:
    return [link.component(mean[rows], spread[rows])]


def _of_logits(link: Pushforward, logits: Array, rows: slice) -> list[Component]:
    return [link.at_draws(logits[:, rows])]


def anchor(start: LaplaceBelief, trial: LaplaceBelief, rows: int) -> float:
    """A weak prior on the log precision, per row: rows like the training rows say little of it."""
    return float(np.log(trial.precision / start.precision) / _ANCHOR_SD) ** 2 / (2 * rows)


def loss_of(
    objective: str | Objective, start: LaplaceBelief, held_out: Scored, link: Pushforward
) -> Loss:
    options = {"evidence": _OBJECTIVES["nll"], **_OBJECTIVES}
    score = objective if callable(objective) else choose("objective", objective, options)
    y = held_out.rows.y
    y = (y[:, 0] if y.shape[1] == 1 else y).astype(int if start.base.classifies else float)

    def loss(belief: LaplaceBelief) -> float:
        pred = held_out.predict(belief, replace(link, observation=belief.observation))
        value = float(score(pred, y))
        if objective == "chi2":
            moved = np.log([belief.precision / start.precision, belief.noise / start.noise])
            value += _TIE_BREAK * float(moved @ moved)
        return value

    return loss
