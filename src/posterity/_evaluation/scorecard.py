"""One candidate's predictions of some rows, their scores, and the scoreboard of several."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from posterity._checks import measurements, verdict
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.measurements import LEVEL, Measurements
from posterity._errors import PosterityError, warn
from posterity._findings import Finding
from posterity._findings.rows import BrokenPrediction
from posterity._predictive import Predictive, calibration_error, covered, scores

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
    by_row: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For numbers, `lower`, `upper` and `covered` by target; perhaps `crps` and `pareto_k`."""

    @classmethod
    def of(
        cls,
        seconds: float,
        diagnosis: Diagnosis,
        pred: Predictive,
        y: ArrayLike,
        weight: np.ndarray | None = None,
        censoring: np.ndarray | None = None,
        *,
        level: float = LEVEL,
        seed: int = 0,
        crps: bool = True,
    ) -> "Scorecard":
        try:
            found = measurements.gather_held_out(pred, y, weight, censoring, seed=seed)
        except PosterityError:
            if (cause := measurements.breakdown(pred)) is None:
                raise
            return cls(seconds, diagnosis, None).with_findings([BrokenPrediction(cause=cause)])
        if found.pit is None:
            return cls(seconds, diagnosis, found)
        lower, upper = (end.reshape(found.y.shape) for end in pred.interval(level))
        by_row = {"lower": lower, "upper": upper, "covered": covered(pred, y, level, censoring)}
        if crps:
            by_row["crps"] = scores.crps(pred, y, pointwise=True)
        return cls(seconds, diagnosis, found, by_row)

    @classmethod
    def joined(cls, cards: Sequence["Scorecard"], cluster: np.ndarray | None = None) -> "Scorecard":
        """Of several folds: their mean time, their worst verdict, and all their rows."""
        seconds = float(np.mean([card.seconds for card in cards]))
        if broken := [card for card in cards if card.found is None]:
            return replace(broken[0], seconds=seconds)
        worst = max(cards, key=lambda card: _BEST_TO_WORST.index(card.diagnosis.verdict))
        found = measurements.joined([card.found for card in cards if card.found is not None])
        by_row = {key: np.concatenate([card.by_row[key] for card in cards]) for key in worst.by_row}
        return cls(seconds, worst.diagnosis, replace(found, cluster=cluster), by_row)

    def with_findings(self, findings: Iterable[Finding]) -> "Scorecard":
        return replace(self, diagnosis=verdict.with_findings(self.diagnosis, findings))

    @property
    def log_density(self) -> float:
        return np.nan if self.found is None else float(self.found.average(self.found.log_density))

    def scores(self, target: int | slice = slice(None)) -> dict[str, float]:
        """Means over rows, by their weights. Censored rows have no error, so no CRPS either."""
        if (found := self.found) is None:
            return {}
        if found.pit is None:
            result = {
                "accuracy": found.average(found.correct),
                "expected_accuracy": found.average(found.mean.max(axis=1)),
                "log_loss": -self.log_density,
                "brier": found.average((found.mean - found.y) ** 2).sum(),
                "ece": calibration_error(found.mean, found.y.argmax(axis=1), found.weight),
            }
            return {name: float(value) for name, value in result.items()}
        rows = self.by_row
        result = {
            "rmse": np.sqrt(found.mean_error(2)[target].mean()),
            "mae": found.mean_error(1)[target].mean(),
            "coverage": found.average(rows["covered"])[target].mean(),
            "width": found.average(rows["upper"] - rows["lower"])[target].mean(),
            "log_density": self.log_density,
        }
        if "crps" in rows:
            weight = found.weight * (1 if found.censored is None else ~found.censored.any(axis=1))
            result["crps"] = weight @ rows["crps"] / weight.sum() if weight.any() else np.nan
        return {name: float(value) for name, value in result.items()}

    def against(self, other: "Scorecard") -> Tree:
        """The gain in log density a row, its paired standard error, and whether that is clear."""
        difference = error = np.nan
        if self.found is not None and other.found is not None:
            with np.errstate(invalid="ignore"):  # A log density may be -inf.
                gains = self.found.log_density - other.found.log_density
                difference, error = float(self.found.average(gains)), float(self.found.error(gains))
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
        card, figures = cards[name], cards[name].scores()
        rows = np.nan if card.found is None else float(card.found.weight.sum())
        board[name] = {
            "seconds": card.seconds,
            "log_density": card.log_density,
            "total_log_density": card.log_density * rows,
            **card.against(cards[order[0]]),
            **{score: figures[score] for score in _BOARD if score in figures},
            "verdict": card.diagnosis.verdict,
        }
    return board
