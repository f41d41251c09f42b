"""Importance and effect curves for the report, as plain trees."""

import numpy as np
import pandas as pd

from posterity._checks.measurements import LEVEL
from posterity._decisions.effects import effect, importance
from posterity._decisions.interactions import strongest_pairs
from posterity._decisions.reasons import explained_rows
from posterity._errors import PosterityError, held_warnings
from posterity._estimators.fitted import Fitted
from posterity._estimators.labelled import Labelled
from posterity._estimators.roles import typed
from posterity._evaluation.scorecard import Tree
from posterity._predictive.means import expectations

# The cost of importance grows with the square of the number of columns.
_MOST_COLUMNS, _MOST_COLUMNS_IN_A_REPORT = 40, 300
_MOST_TARGETS = 3
_MOST_EFFECTS, _MOST_PAIRS, _MOST_REASONS = 6, 3, 5
_RANKED_ROWS = 1000
_MOST_CLASS_CURVES = 5
_GRID_POINTS = {"number": 25, "date": 60, "category": 12, "boolean": 2}
_FEW_VALUES = 5
_DRAWS = 40


def explanations(fitted: Fitted, rows: Labelled, *, thorough: bool) -> list[Tree]:
    """For each target: every column's importance, and the effects of the most important."""
    count = len(fitted.encoder.columns)
    if not count:
        raise PosterityError("The model uses no column.")
    if count > (_MOST_COLUMNS_IN_A_REPORT if thorough else _MOST_COLUMNS):
        raise PosterityError(
            f"The model has {count:,} columns. The limit is {_MOST_COLUMNS}, or "
            f"{_MOST_COLUMNS_IN_A_REPORT} when fitting with --report."
        )
    if not (fitted.holds_draws or thorough):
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
    if fitted.classes is None or len(fitted.classes) == 2:
        strongest = [line["column"] for line in results[0]["importance"][:_MOST_EFFECTS]]
        results[0]["interactions"] = strongest_pairs(fitted, rows.X, strongest)[:_MOST_PAIRS]
    return results


def sample_rows(fitted: Fitted, frame: pd.DataFrame) -> list[Tree]:
    """A low, a middling and a high prediction, each with its reasons. They hold cells of rows, so
    they go into a report and never into the model file."""
    if fitted.profile is None or not 0 < len(fitted.encoder.columns) <= _MOST_COLUMNS:
        return []
    frame = frame.iloc[np.sort(np.random.default_rng(0).permutation(len(frame))[:_RANKED_ROWS])]
    with held_warnings():  # Predicting these rows has said it.
        order = np.argsort(
            expectations(fitted.predict(frame))[:, 0 if fitted.classes is None else -1]
        )
        some = frame.iloc[np.unique(order[(len(order) * np.array([0.05, 0.5, 0.95])).astype(int)])]
        explained = explained_rows(fitted, some, _MOST_REASONS, LEVEL, rows=64, draws=_DRAWS)
    lines = [
        row._asdict() | {"line": str(label), "reasons": [one.sentence() for one in row.reasons]}
        for label, row in zip(some.index, explained, strict=True)
    ]
    return sorted(lines, key=lambda line: line["prediction"])


def _effect(fitted: Fitted, rows: Labelled, column: str, target: str | None) -> Tree:
    kind = fitted.encoder.kinds[column]
    points: int | np.ndarray = _GRID_POINTS[kind]
    if kind == "number":  # A curve between a few values would show what no row can have.
        values = typed(rows.X, column).dropna().to_numpy(float)
        if len(distinct := np.unique(values)) <= _FEW_VALUES:
            points = distinct
        elif 0 < np.ptp(bulk := np.quantile(values, [0.01, 0.99])) < np.ptp(values) / 2:
            # A few far values would squeeze all the rest into a corner of the figure.
            points = np.linspace(bulk[0], bulk[1], _GRID_POINTS[kind])
    frame = effect(fitted, rows.X, column, grid=points, target=target, rows=64, draws=_DRAWS)
    parts: list[tuple[str | None, pd.DataFrame]] = [(None, frame)]
    if rows.classifies:
        parts = [(str(label), part) for label, part in frame.groupby("target", sort=False)]
        # The same classes for every column, so that each keeps its colour in the figures.
        commonest = set(map(str, rows.target.value_counts().index[:_MOST_CLASS_CURVES]))
        parts = parts[1:] if len(parts) == 2 else [p for p in parts if p[0] in commonest]
    grid = parts[0][1].index
    return {
        "column": column,
        "kind": kind,
        "ordered": bool(getattr(fitted.encoder.coders[column], "order", None)),
        "grid": grid.tolist() if kind == "number" else list(map(str, grid)),
        "curves": [
            {"class": label, **{key: part[key].tolist() for key in ("mean", "lower", "upper")}}
            for label, part in parts
        ],
    }
