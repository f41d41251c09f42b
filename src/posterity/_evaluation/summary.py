"""What is known about a fit, as a plain tree for the terminal, JSON and the report.

The tree is saved with the model, so it holds summaries and never rows.
"""

import warnings
from typing import Any

import pandas as pd

from posterity._checks.diagnosis import Diagnosis
from posterity._decisions.effects import effect, importance
from posterity._errors import PosterityError, PosterityWarning
from posterity._estimators.base import TableEstimator
from posterity._evaluation import evaluation, holdout
from posterity._evaluation.holdout import Labelled

# The cost of importance grows with the square of the number of columns.
_MOST_COLUMNS = {"quick": 40, "patient": 300}
_MOST_TARGETS = 3
_MOST_EFFECTS = 6
_MOST_CLASS_CURVES = 5
_GRID_POINTS = {"number": 25, "date": 60, "category": 12, "boolean": 2}
_DRAWS = 40


def described(model: Any) -> dict[str, Any]:
    """What any estimator or posterior knows about itself, without data."""
    posterior = getattr(model, "posterior_", model)
    tree = {
        "task": None,
        "targets": getattr(model, "_target_names", None) or [],
        "rows": None,
        "method": posterior.method,
        "seconds": posterior.seconds,
        **_diagnosis(posterior.diagnose()),
        "columns": None,
        "notes": [],
        "held_out": None,
        "untested": "No test on held-out rows was saved with this model.",
        "explanations": [],
        "unexplained": "Importance and effect curves need data, and none were saved with it.",
    }
    if isinstance(model, TableEstimator):
        tree["task"] = "classification" if hasattr(model, "classes_") else "regression"
        tree["columns"], tree["notes"] = model._encoder.summary(), list(model.notes_)
    return tree


def measured(
    fitted: TableEstimator,
    rows: Labelled,
    *,
    seed: int,
    patient: bool,
    tell: evaluation.Tell,
    executor: Any = None,
) -> dict[str, Any]:
    """`described`, with what the training rows add. `patient` allows slow explanations."""
    tree = described(fitted) | {"targets": list(map(str, rows.y.columns)), "rows": len(rows)}
    try:
        split = holdout.at_random(rows, fitted._encoder, seed)
        scores, diagnosis = evaluation.evaluate(fitted, rows, split, tell=tell, executor=executor)
        tree |= {"held_out": scores, "untested": None, **_diagnosis(diagnosis)}
    except PosterityError as error:
        tree["untested"] = f"The fit was not tested on held-out rows. {error}"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PosterityWarning)  # About rows that we made up.
            tree |= {"explanations": _explanations(fitted, rows, patient), "unexplained": None}
    except PosterityError as error:
        tree["unexplained"] = f"Importance and effect curves were not computed. {error}"
    return tree


def _diagnosis(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "verdict": diagnosis.verdict,
        "reasons": list(diagnosis.reasons),
        "rhat": float(diagnosis.rhat),
        "ess": float(diagnosis.ess),
        "divergences": int(diagnosis.divergences),
        "chains": diagnosis.chains.reset_index().to_dict("records"),
    }


def _explanations(fitted: TableEstimator, rows: Labelled, patient: bool) -> list[dict[str, Any]]:
    """For each target: every column's importance, and the effects of the most important."""
    count = len(fitted._encoder.columns)
    if not count:
        raise PosterityError("The model uses no column.")
    if count > _MOST_COLUMNS["patient" if patient else "quick"]:
        raise PosterityError(
            f"The model has {count:,} columns. The limit is {_MOST_COLUMNS['quick']}, or "
            f"{_MOST_COLUMNS['patient']} when fitting with --report."
        )
    if fitted.posterior_._belief.kind == "gaussian" and not patient:
        raise PosterityError("For this method they take several seconds. Fit with --report.")
    targets = list(map(str, rows.y.columns))
    results = []
    for name in targets[:_MOST_TARGETS]:
        target = name if len(targets) > 1 else None
        ranking = importance(fitted, rows.X, target=target, rows=400, draws=_DRAWS)
        effects = [
            _effect(fitted, rows, column, target) for column in ranking.index[:_MOST_EFFECTS]
        ]
        records = ranking.reset_index().to_dict("records")
        results.append({"target": name, "importance": records, "effects": effects})
    return results


def _effect(fitted: TableEstimator, rows: Labelled, column: str, target: Any) -> dict[str, Any]:
    kind = fitted._encoder.kinds[column]
    points = _GRID_POINTS[kind]
    frame = effect(fitted, rows.X, column, grid=points, target=target, rows=64, draws=_DRAWS)
    parts: list[tuple[Any, pd.DataFrame]] = [(None, frame)]
    if rows.classifies:
        parts = [(str(label), part) for label, part in frame.groupby("target", sort=False)]
        # The same classes for every column, so that each keeps its colour in the figures.
        commonest = set(map(str, rows.target.value_counts().index[:_MOST_CLASS_CURVES]))
        parts = parts[1:] if len(parts) == 2 else [p for p in parts if p[0] in commonest]
    grid = parts[0][1].index
    return {
        "column": column,
        "kind": kind,
        "grid": grid.tolist() if kind == "number" else list(map(str, grid)),
        "curves": [
            {"class": label, **{key: part[key].tolist() for key in ("mean", "lower", "upper")}}
            for label, part in parts
        ],
    }
