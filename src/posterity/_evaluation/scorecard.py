"""One candidate's predictions of some rows, their scores, and the scoreboard of several."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from posterity._checks import verdict
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.folds import T, cross_predict
from posterity._checks.measurements import LEVEL, Breakdown, Measurements
from posterity._checks.splits import Split
from posterity._errors import PosterityError, warn
from posterity._findings import Finding
from posterity._predictive import Predictive, calibration_error

_BEST_TO_WORST = ("converged", "approximate", "ensemble", "inconclusive", "failed")
_BOARD = ("rmse", "crps", "coverage", "width", "accuracy", "brier", "ece")

Tree = dict[str, Any]
"""Plain data, as JSON and model files hold it."""


@dataclass(frozen=True, eq=False)
class Scorecard:
    seconds: float
    diagnosis: Diagnosis
    found: Measurements | None
    """None where the prediction broke down."""

    @classmethod
    def over(
        cls,
        table: T,
        split: Split,
        fit: Callable[[T, T], tuple[Predictive, float, Diagnosis]],
        level: float = LEVEL,
    ) -> "Scorecard":
        """Of a fit on each fold, which gives its prediction, time and diagnosis.

        The card has their mean time, their worst verdict, and all their rows.
        """
        seconds, diagnoses = [], []

        def predict(seen: T, unseen: T) -> Predictive:
            pred, time, diagnosis = fit(seen, unseen)
            seconds.append(time)
            diagnoses.append(diagnosis)
            return pred

        try:
            found = cross_predict(table, split, predict, level=level, crps=True)
        except Breakdown as error:
            return cls(float(np.mean(seconds)), diagnoses[-1], None).with_findings([error.finding])
        worst = max(diagnoses, key=lambda one: _BEST_TO_WORST.index(one.verdict))
        return cls(float(np.mean(seconds)), worst, found)

    def with_findings(self, findings: Iterable[Finding]) -> "Scorecard":
        return replace(self, diagnosis=verdict.with_findings(self.diagnosis, findings))

    def checked(self, **known: Any) -> "Scorecard":
        """With the findings from its rows, of which `known` may tell more."""
        if self.found is None:
            return self
        return self.with_findings(verdict.of_rows(replace(self.found, **known)))

    @property
    def log_density(self) -> float:
        return np.nan if self.found is None else float(self.found.average(self.found.log_density))


def scores(found: Measurements, target: int | slice = slice(None)) -> dict[str, float]:
    """Means over rows, by their weights. Censored rows have no error, so no CRPS either."""
    log_density = found.average(found.log_density)
    if found.lower is None or found.upper is None or found.within is None:
        result = {
            "accuracy": found.average(found.correct),
            "expected_accuracy": found.average(found.mean.max(axis=1)),
            "log_loss": -log_density,
            "brier": found.average((found.mean - found.y) ** 2).sum(),
            "ece": calibration_error(found.mean, found.y.argmax(axis=1), found.weight),
        }
    else:
        result = {
            "rmse": np.sqrt(found.mean_error(2)[target].mean()),
            "mae": found.mean_error(1)[target].mean(),
            "coverage": found.average(found.within)[target].mean(),
            "width": found.average(found.upper - found.lower)[target].mean(),
            "log_density": log_density,
        }
    if found.crps is not None:
        weight = found.weight * (1 if found.censored is None else ~found.censored.any(axis=1))
        result["crps"] = weight @ found.crps / weight.sum() if weight.any() else np.nan
    return {name: float(value) for name, value in result.items()}


def against(found: Measurements | None, other: Measurements | None) -> Tree:
    """The gain in log density a row, its paired standard error, and whether that is clear."""
    if found is None or other is None:
        return {"difference": np.nan, "difference_se": np.nan, "standing": None}
    with np.errstate(invalid="ignore"):  # A log density may be -inf.
        return _paired(found, found.log_density - other.log_density)


def standings(found: Measurements, other: Measurements) -> dict[str, str]:
    """ "better", "worse" or "level", in each score that both have."""
    if found.pit is None:
        gains = {"accuracy": 1.0 * found.correct - other.correct}
        result = {"log_loss": against(found, other)["standing"]}
    else:
        # Each target counts in its own sds, and a censored value has no error.
        scale = (1 if found.censored is None else ~found.censored) / found.y.std(axis=0).clip(
            1e-150
        )
        own, others = (scale * np.abs(one.y - one.mean) for one in (found, other))
        gains = {"rmse": (others**2 - own**2).sum(axis=1), "mae": (others - own).sum(axis=1)}
        result = {"log_density": against(found, other)["standing"]}
    result = {name: _paired(found, gain)["standing"] for name, gain in gains.items()} | result
    return {name: standing for name, standing in result.items() if standing}


@np.errstate(invalid="ignore")
def _paired(found: Measurements, gains: np.ndarray) -> Tree:
    difference, error = float(found.average(gains)), float(found.error(gains))
    standing = None if np.isnan(difference + error) else "level"
    if np.isinf(difference) or abs(difference) > 2 * error:
        standing = "better" if difference > 0 else "worse"
    return {"difference": difference, "difference_se": error, "standing": standing}


def scoreboard(cards: Mapping[Any, Scorecard]) -> dict[Any, Tree]:
    """A line for each candidate, the best log density first."""
    if len({card.found.pit is None for card in cards.values() if card.found is not None}) > 1:
        raise PosterityError(
            "Some candidates predict classes and others numbers, whose log densities are not "
            "comparable. Compare each kind on its own."
        )
    if len({card.found.steps for card in cards.values() if card.found is not None}) > 1:
        warn(
            "Some candidates give probabilities to single values, and others densities, so their "
            "log densities do not compare. Go by CRPS."
        )
    order = sorted(cards, key=lambda name: (cards[name].found is None, -cards[name].log_density))
    board = {}
    for name in order:
        card = cards[name]
        figures = {} if card.found is None else scores(card.found)
        rows = np.nan if card.found is None else float(card.found.weight.sum())
        board[name] = {
            "seconds": card.seconds,
            "log_density": card.log_density,
            "total_log_density": card.log_density * rows,
            **against(card.found, cards[order[0]].found),
            **{score: figures[score] for score in _BOARD if score in figures},
            "verdict": card.diagnosis.verdict,
        }
    return board
