"""What a candidate would add to a batch of experiments, from joint draws of the function."""

from typing import Any, Protocol

import numpy as np

from posterity._decisions.subject import chosen_outputs
from posterity._errors import PosterityError
from posterity._predictive import Predictive

# Rows closer than this share of the typical distance between candidates are near-copies.
_NEAR = 0.1
# In sds. On few rows a model is so unsure at the edges that a whole sd sends every run there.
_OPTIMISM = 0.3


class Batch(Protocol):
    def gains(self) -> np.ndarray:
        """What each candidate would add."""

    def add(self, row: int) -> None: ...


class Best:
    """The expected best of the batch, by an optimistic value: a row's mean plus part of its sd.

    This is the parallel upper confidence bound. It needs no best past result, which a model does
    not hold, and it averages over all draws where Thompson sampling would rest on one.
    """

    def __init__(self, draws: np.ndarray) -> None:
        mean = draws.mean(axis=0)
        # The cap keeps one stray draw from making a candidate.
        capped = np.minimum(draws, np.quantile(draws, 0.98, axis=0))
        self.values = mean + _OPTIMISM * np.sqrt(2 * np.pi) * np.maximum(capped - mean, 0)
        self.best = self.values.min(axis=1, keepdims=True)

    def gains(self) -> np.ndarray:
        # Once no draw can be bettered, the second term ranks rows on their own.
        return (np.maximum(self.values, self.best) + 1e-3 * self.values).mean(axis=0)

    def add(self, row: int) -> None:
        self.best = np.maximum(self.best, self.values[:, [row]])


class Information:
    """What the batch's results would tell about the function, were the draws Gaussian."""

    def __init__(self, draws: np.ndarray, noise: np.ndarray) -> None:
        # A root of the covariance between rows, in units of the noise.
        self.root = (draws - draws.mean(axis=0)) / np.maximum(noise, 1e-12) / len(draws) ** 0.5

    def gains(self) -> np.ndarray:
        return np.log1p(np.einsum("drt,drt->rt", self.root, self.root)).sum(axis=1)

    def add(self, row: int) -> None:
        # Seeing the row's columns S multiplies the root by (I + S Sᵀ)^(−1/2).
        directions, sizes, _ = np.linalg.svd(self.root[:, row], full_matrices=False)
        lost = directions * (1 - 1 / np.sqrt(1 + sizes**2))
        self.root -= np.tensordot(lost, np.tensordot(directions.T, self.root, 1), 1)


def greedy(batch: Batch, n: int, features: np.ndarray, is_level: np.ndarray) -> list[int]:
    spread = features.std(axis=0, dtype=float)
    numbers = (features / np.where(spread > 0, spread, 1))[:, ~is_level]
    radius = _NEAR * np.sqrt(2 * np.count_nonzero(spread))
    rows: list[int] = []
    nearest = np.full(len(features), np.inf)
    for _ in range(n):
        allowed = nearest >= min(radius, nearest.max() / 2)
        rows.append(row := int(np.argmax(np.where(allowed, batch.gains(), -np.inf))))
        batch.add(row)
        other_levels = (features[:, is_level] != features[row, is_level]).sum(axis=1)
        squares = ((numbers - numbers[row]) ** 2).sum(axis=1) + 2 * other_levels
        nearest = np.minimum(nearest, np.sqrt(squares))
        nearest[row] = -1
    return rows


def wanted_outputs(pred: Predictive, width: int, target: Any, sign: int) -> list[int]:
    """The classes or targets to learn about; or, given a sign, the one to raise or lower."""
    outputs = chosen_outputs(pred, width, target)
    kept, classes = list(outputs.values()), pred.classes
    if sign and len(kept) > 1 and (classes is None or len(classes) > 2):
        goal = "max" if sign > 0 else "min"
        raise PosterityError(f"Say which to {goal}imise: pass target=, one of {list(outputs)}.")
    return kept[-1:] if sign else kept


def noise_of(pred: Predictive) -> np.ndarray:
    """(rows, targets or classes): the scale against which a result's news is measured."""
    return pred.aleatoric_std.reshape(len(pred), -1) if pred.classes is None else pred.probs**0.5
