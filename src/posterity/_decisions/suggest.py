"""Choose the next experiments among candidate rows."""

from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd

from posterity._decisions.subject import Subject, chosen_outputs
from posterity._errors import PosterityError, warn
from posterity._predictive import checks, draw_means
from posterity._specs import check_count, choose

_DRAWS = 512
_SIGNS = {"max": 1, "min": -1, "learn": 0}
# Rows closer than this share of the typical distance between candidates are near-copies.
_NEAR = 0.1
# In sds. On few rows a network is so unsure at the edges that a whole sd sends every run there.
_OPTIMISM = 0.4


class _Batch(Protocol):
    def gains(self) -> np.ndarray:
        """What each candidate would add."""

    def add(self, row: int) -> None: ...


class _Best:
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


class _Information:
    """What the batch's results would tell about the function, were the draws Gaussian."""

    def __init__(self, draws: np.ndarray, noise: np.ndarray) -> None:
        # A root of the covariance between rows, in units of the noise.
        self.root = (draws - draws.mean(axis=0)) / np.maximum(noise, 1e-12) / len(draws) ** 0.5

    def gains(self) -> np.ndarray:
        return np.log1p(np.einsum("drt,drt->rt", self.root, self.root)).sum(axis=1)

    def add(self, row: int) -> None:
        for output in range(self.root.shape[2]):
            seen = self.root[:, row, output].copy()
            ratio = np.sqrt(1 + seen @ seen)
            shared = np.tensordot(seen, self.root, 1) / (ratio * (1 + ratio))
            self.root -= np.multiply.outer(seen, shared)


def suggest(
    fitted: Any,
    candidates: Any,
    n: int = 1,
    goal: Literal["max", "min", "learn"] = "max",
    *,
    target: Any = None,
    level: float = 0.9,
    seed: int = 0,
) -> pd.DataFrame:
    """The `n` candidates to try next, best first, with their index and their predictions.

    Each is chosen for what it adds to those before it, and is no near-copy of one while other
    candidates remain. The columns after the candidates' own are those of `Predictive.to_frame`;
    if a name is taken, they all begin `predicted_`.

    Args:
        fitted: A `Posterior` or a fitted estimator.
        candidates: Rows that could be tried. Leave out past runs that you would not repeat.
        n: The size of the batch.
        goal: `"max"` or `"min"` seeks the best E[y], giving uncertain rows the benefit of the
            doubt. `"learn"` seeks the rows whose results would teach the model most.
        target: One class, or one of several targets. Of two classes, the second by default.
        level: The mass of the intervals.
        seed: Chooses the draws, where there are more than it uses.
    """
    check_count("n", n)
    sign, level = choose("goal", goal, _SIGNS), checks.probability(level, "level")
    subject = Subject.of(fitted, candidates, "candidates")
    frame = subject.frame
    if n > len(frame):
        raise PosterityError(
            f"{n} suggestions need as many candidates, and there are {len(frame)}. "
            "Ask for fewer, or add candidates."
        )
    features = subject.features(frame)
    pred = subject.with_draws(_DRAWS, np.random.default_rng(seed)).predict(frame, features)
    draws, classes = draw_means(pred), pred.classes
    outputs = chosen_outputs(pred, draws.shape[2], target)
    kept = list(outputs.values())
    if len(draws) == 1:
        if not sign:
            raise PosterityError("A point estimate has nothing to learn. Fit with a sampler.")
        warn("A point estimate has no uncertainty, so the candidates are ranked by their means.")

    batch: _Batch
    if not sign:
        noise = pred.aleatoric_std.reshape(len(frame), -1) if classes is None else pred.probs**0.5
        batch = _Information(draws[..., kept], noise[:, kept])
    elif len(kept) == 1 or (classes is not None and len(classes) == 2):
        batch = _Best(sign * draws[..., kept[-1]])
    else:
        raise PosterityError(f"Say which to {goal}imise: pass target=, one of {list(outputs)}.")
    rows = _greedy(batch, n, features, np.array(subject.levels) > 0)

    chosen = frame.iloc[rows]
    found = subject.predict(chosen, features[rows]).to_frame(level).set_axis(chosen.index)
    taken = not set(found).isdisjoint(chosen)
    return pd.concat([chosen, found.add_prefix("predicted_" * taken)], axis=1)


def _greedy(batch: _Batch, n: int, features: np.ndarray, is_level: np.ndarray) -> list[int]:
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
