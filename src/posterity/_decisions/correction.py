"""The mean outcome under each arm, corrected against what was seen.

A posterior that is tuned to predict single rows shrinks a small effect, and is too sure of the
result. The remedy is the one-step posterior of Yiu, Fong, Holmes and Rousseau ("Semiparametric
posterior corrections"). Under each draw m of the function, the mean under an arm is

    the average of m(x, arm) over all rows
    + the average of y − m(x, arm) over that arm's rows, each weighted by 1 / P(arm | x),

and both averages are taken with the weights of a Bayesian bootstrap. It is right if either m or
the chances are, and in a randomised experiment the chances are.

A fit is drawn toward its own rows. If it has h effective parameters a row, their residuals keep
only 1 − h of whatever it missed, so the second term is divided by 1 − h, as a leave-one-out
residual is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft

from posterity._decisions.means import Means
from posterity._decisions.study import Study
from posterity._errors import held_warnings
from posterity._predictive import draw_sums
from posterity._predictive.sums import add_by_group

REPLICATES = 4000
# Beyond this many, units are pooled at random. That bounds memory, and moves an interval's width
# by under 2%.
_MOST_UNITS = 2048
_NEW_GROUP = "(a new group)"

Sums = Callable[[int, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From an arm, some rows, (2, rows) weights and each row's unit, to the weighted sums of the
predictions under that arm, shaped (2, units, draws, outputs)."""


@dataclass(frozen=True, eq=False)
class _Arm:
    """One segment under one arm. Each array has a sum for every unit on its first axis."""

    predicted: np.ndarray
    """(units, draws, outputs), over all rows"""
    size: np.ndarray
    residual: np.ndarray
    """(units, draws, outputs), over the arm's own rows, divided by their chances"""
    own_size: np.ndarray

    @property
    def missed(self) -> np.ndarray:
        """(outputs,): the average residual, over draws too."""
        return self.residual.sum(axis=0).mean(axis=0) / self.own_size.sum()

    def mean(self, weights: np.ndarray) -> np.ndarray:
        """(draws, replicates a draw, outputs), from weights shaped (draws, replicates, units)."""
        pairs = (self.predicted, self.size), (self.residual, self.own_size)
        averages = [weights @ sums.swapaxes(0, 1) / (weights @ of)[..., None] for sums, of in pairs]
        return averages[0] + averages[1]

    @property
    def errors(self) -> np.ndarray:
        """What each unit's residuals add to the error of the mean."""
        shares = self.own_size[:, None, None] / self.own_size.sum()
        return (self.residual - shares * self.residual.sum(axis=0)) / self.own_size.sum()


def of_draws(study: Study) -> Sums:
    """Sums of the fit's own predictions."""
    subject = study.subject
    # The effect of a group that got one arm has absorbed the residuals that the correction needs.
    # So every row is predicted as if from one new group, whose effect is the same in both arms.
    for name in study.assigned_by:
        subject = subject.set_to(name, _NEW_GROUP)
    under = [subject.set_to(study.column, value).frame for value in study.values]

    def sums(arm: int, rows: np.ndarray, weights: np.ndarray, units: np.ndarray) -> np.ndarray:
        with held_warnings():  # Predicting the rows as they are has said it.
            pred = subject.predict(under[arm].iloc[rows])
        return draw_sums(pred, study.quantity, weights, units)

    return sums


def of_values(predicted: np.ndarray) -> Sums:
    """Sums of one prediction for each arm, row and output."""

    def sums(arm: int, rows: np.ndarray, weights: np.ndarray, units: np.ndarray) -> np.ndarray:
        return np.stack([_by_unit(predicted[arm, rows, None], one, units) for one in weights])

    return sums


class Correction(NamedTuple):
    """Each array is shaped (2, segments, replicates or 1, outputs)."""

    centre: np.ndarray
    """Under each replicate's draw of the function, with equal weights."""
    spread: np.ndarray
    """What the bootstrap's weights add to that."""
    missed: np.ndarray
    leverage: float
    """The share of the residuals' variance that is disagreement between draws. On the rows that
    were fitted it is h. Near 1, the residuals have vanished and correct nothing."""

    def means(self, *, of_training_rows: bool) -> Means:
        h = self.leverage if of_training_rows else 0.0
        centre = self.centre + h / (1 - h) * self.missed
        # In units of the noise's, the variance should be 1 / (1 − h). The draws of the function
        # give h of that, and the bootstrap 1.
        return Means(centre.mean(axis=2), centre + np.sqrt(1 / (1 - h) - h) * self.spread)


def correction(
    study: Study, chances: np.ndarray, sums: Sums, seed: int, *, ratio: bool
) -> Correction:
    pooled, rng = study.dealt(_MOST_UNITS, seed), np.random.default_rng([seed, 1])
    # A unit has the same weights in every segment, so differences between segments are right.
    bootstrap = rng.standard_exponential((pooled.max() + 1, REPLICATES))
    by_segment, variances = [], []
    for rows in study.segments.rows:
        present, units = np.unique(pooled[rows], return_inverse=True)
        arms = [_summed(study, arm, rows, units, chances, sums) for arm in (0, 1)]
        # Each draw of the function gets an equal share of the replicates.
        _, draws, outputs = arms[0].predicted.shape
        weights = bootstrap[present, : REPLICATES // draws * draws].T.reshape(
            draws, -1, len(present)
        )
        centre = np.stack([arm.mean(np.ones((draws, 1, len(present)))) for arm in arms])
        spread = np.stack([arm.mean(weights) for arm in arms]) - centre
        if not ratio:  # A ratio needs the skew, which keeps a small mean above zero.
            spread = _unskewed(spread)
        spread *= _small_sample_stretch(arms, weights.shape[:2], rng)[..., None]
        parts = np.broadcast_to(centre, spread.shape), spread, np.stack([a.missed for a in arms])
        size = np.average(study.sizes[rows], weights=study.segments.weights[rows])
        by_segment.append([size * part.reshape(2, -1, outputs) for part in parts])
        errors = arms[1].errors - arms[0].errors
        variances.append([errors.var(axis=1).sum(axis=0), np.mean(errors**2, axis=1).sum(axis=0)])
    between, whole = np.array(variances).swapaxes(0, 1)
    shares = np.divide(between, whole, out=np.zeros(whole.shape), where=whole > 0)
    centre, spread, missed = (np.stack(part, axis=1) for part in zip(*by_segment, strict=True))
    return Correction(centre, spread, missed, float(shares.mean()))


def _unskewed(spread: np.ndarray) -> np.ndarray:
    """Gaussian replicates, with the covariance of these between arms and segments.

    On long-tailed outcomes the bootstrap leans toward whichever arm drew the largest values, and so
    away from the true difference. Any rotation that mixes all the replicates removes that lean,
    and the cosine transform is a fast one.
    """
    replicates = spread.reshape(len(spread), -1, spread.shape[-1])
    return fft.dct(replicates, type=4, axis=1, norm="ortho").reshape(spread.shape)


def _summed(
    study: Study, arm: int, rows: np.ndarray, units: np.ndarray, chances: np.ndarray, sums: Sums
) -> _Arm:
    weights, sizes = study.segments.weights[rows], study.sizes[rows]
    own = weights * (study.arm[rows] == arm) / chances[rows]
    predicted, expected = sums(arm, rows, np.stack([weights, own]), units)
    residual = _by_unit(study.outcomes[rows, None], own, units) - expected
    return _Arm(
        predicted, np.bincount(units, weights * sizes), residual, np.bincount(units, own * sizes)
    )


def _by_unit(values: np.ndarray, weights: np.ndarray, units: np.ndarray) -> np.ndarray:
    sums = np.zeros((units.max() + 1, *values.shape[1:]))
    add_by_group(sums, values, weights, units)
    return sums


def _small_sample_stretch(
    arms: list[_Arm], shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """A factor for each replicate, which turns the bootstrap's interval into Welch's t interval.

    For a mean of n units, the bootstrap's variance is (n − 1) / (n + 1) of the unbiased one, and
    it treats that variance as known. Here n is Kish's effective number, as weights are unequal.
    """
    if min(np.count_nonzero(arm.own_size) for arm in arms) < 2:
        return np.full(shape, np.nan)
    a, b = (arm.own_size / arm.own_size.sum() for arm in arms)
    n = 1 / np.array([a @ a, b @ b])
    unbiased = np.average((n + 1) / (n - 1), weights=1 / n)
    welch = np.sum(1 / n) ** 2 / np.sum(1 / n**2 / (n - 1))
    # Units that hold both arms count once.
    freedom = max(1, min(welch, 4 / np.sum((a + b) ** 2) - 1))
    return np.sqrt(unbiased * freedom / rng.chisquare(freedom, shape))
