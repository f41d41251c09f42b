"""What calibration minimises on held-out rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from posterity._encoding.rows import Rows
from posterity._errors import PosterityError
from posterity._laplace import memory
from posterity._laplace.evidence import Whitened
from posterity._laplace.gaussian import Gaussian, Rotated
from posterity._laplace.links import Link
from posterity._predictive import Predictive, scores
from posterity._specs import choose

Loss = Callable[[Gaussian], float]
Objective = Callable[[Predictive, np.ndarray], Any]

_OBJECTIVES: dict[str, Objective | None] = {
    "evidence": None,
    "nll": lambda pred, y: -np.mean(pred.log_prob(y)),
    "chi2": lambda pred, y: np.log(scores.chi2(pred, y)) ** 2,
    "ece": scores.ece,
}
# χ² = 1 holds along a whole curve of precisions and noises; this picks the nearest point on it.
_TIE_BREAK = 1e-5


def minus_evidence(belief: Gaussian) -> float:
    return -belief.linearized_log_evidence


def loss_of(objective: str | Objective, start: Gaussian, rows: Rows | None, link: str) -> Loss:
    score = objective if callable(objective) else choose("objective", objective, _OBJECTIVES)
    if score is None:
        return minus_evidence
    if rows is None:
        raise PosterityError("This objective needs held-out rows. Pass X and y.")
    held_out = _HeldOut(rows, link)
    y = rows.y[:, 0] if rows.y.shape[1] == 1 else rows.y
    y = y.astype(int) if start.base.likelihood._classifies else y

    def loss(belief: Gaussian) -> float:
        value = float(score(held_out.predict(belief), y))
        if objective == "chi2":
            moved = np.log([belief.precision / start.precision, belief.noise / start.noise])
            value += _TIE_BREAK * float(moved @ moved)
        return value

    return loss


class _HeldOut:
    """Predictions of fixed rows, which are rotated once for each decomposition."""

    def __init__(self, rows: Rows, link: str) -> None:
        self.X, self.link = rows.X, link
        self.whitened: Whitened | None = None
        self.tiles: list[Rotated] = []

    def predict(self, belief: Gaussian) -> Predictive:
        if belief.whitened is not self.whitened:
            self.whitened, self.tiles = belief.whitened, []
            for tile in belief.rotated(self.X):
                numbers = 2 * tile.coordinates.stored * len(self.X) / len(tile.outputs)
                what = f"Calibrating on {len(self.X):,} rows"
                memory.check(what, numbers, belief.recipe.memory_gb, "Pass fewer rows")
                self.tiles.append(tile)
        mean, covariance = belief.moments(iter(self.tiles))
        link = Link(belief.observation, self.link)
        return Predictive(
            lambda rows: [link.component(mean[rows], covariance[rows])], len(mean), link.weights
        )
