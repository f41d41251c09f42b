"""A guard for classifiers that were trained until they separate their rows.

Their curvature is nearly zero, and the evidence then picks a Gaussian so wide that its draws
misclassify those very rows. The evidence cannot see that, because it takes the loss to be
quadratic. The variational lower bound on it, E[log p(y | θ)] − KL(posterior ‖ prior), can.
"""

from dataclasses import replace

import numpy as np

from posterity._encoding.rows import Dataset
from posterity._laplace.gaussian import Gaussian
from posterity._laplace.links import Link
from posterity._laplace.memory import WORKING_NUMBERS

_MOST_ROWS = 500
_DRAWS = 64
_MOST_EXCESS = 3.0


def narrowed(belief: Gaussian, training: Dataset) -> tuple[Gaussian, list[str]]:
    """The belief; or, if its loss is far from quadratic, a narrower one and the reason."""
    if not belief.base.likelihood._classifies:
        return belief, []
    stored = next(belief.rotated(training.sample(1).X)).coordinates.stored
    rows = training.sample(int(np.clip(4 * WORKING_NUMBERS // max(stored, 1), 1, _MOST_ROWS)))
    tiles, link = list(belief.rotated(rows.X)), Link(belief.base, draws=_DRAWS)
    weight = rows.weight * (training.rows / len(rows.y))

    def losses(trial: Gaussian) -> tuple[float, float]:
        """The log likelihood that a draw loses on average, and what a quadratic loss expects."""
        mean, covariance = trial.moments(iter(tiles))
        drawn = link.component(mean, covariance).log_density(rows.y).mean(axis=0)
        lost = weight @ (link.given(mean[None]).log_density(rows.y)[0] - drawn)
        return lost, np.sum(1 - trial.precision * trial.variances) / 2

    def bound(trial: Gaussian) -> float:
        lost, expected = losses(trial)
        return trial.whitened.log_evidence(trial.precision, 1.0) + expected - lost

    lost, expected = losses(belief)
    if lost <= _MOST_EXCESS * expected + 1:
        return belief, []
    factors = np.logspace(0, 10, 41)
    trials = [replace(belief, precision=float(belief.precision * factor)) for factor in factors]
    best, highest = trials[0], bound(trials[0])
    for trial in trials[1:]:
        if (height := bound(trial)) <= highest:
            break
        best, highest = trial, height
    if best is trials[0]:
        return belief, []
    return best, [
        "The network nearly separates its training rows, where the evidence favours a posterior "
        f"that is too wide. The prior precision was raised {best.precision / belief.precision:,.3g}"
        "-fold, to the best variational bound. With held-out rows, use calibrate(X, y)."
    ]
