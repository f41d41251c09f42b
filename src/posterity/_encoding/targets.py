"""What a target column is: classes or a quantity, and which of its values are censored."""

from typing import Any

import numpy as np
import pandas as pd

from posterity._errors import PosterityError, warn
from posterity._io.tables import limits
from posterity._io.tables.cells import CellTyper, by_label, kind_of, near_copy_notes, typed_column
from posterity._io.tables.names import listed, shown
from posterity._io.tables.numbers import LIMIT
from posterity._predictive import censoring_of

_FEW_CLASSES = 20


def target_kind(series: Any) -> tuple[str, str]:
    """Either "regression" or "classification", and a sentence that says why."""
    series = pd.Series(series)
    subject = "The target" if series.name is None else shown(series.name)
    if len(series):
        series = typed_column(series)
    kind, distinct = kind_of(series), series.nunique()
    if distinct == 0:
        raise PosterityError(f"{subject} has no values. Choose another target.")
    if kind == "date":
        raise PosterityError(
            f"{subject} holds dates. Predict a number instead, such as the days since a start."
        )
    if kind == "number":
        if distinct != 2:
            return "regression", f"{subject} is numeric, so this is regression."
        low, high = series.min(), series.max()
        return "classification", (
            f"{subject} has only the values {low:g} and {high:g}, so this is classification."
        )
    check_classes(series)
    content = "true and false" if kind == "boolean" else f"{distinct} different labels"
    return "classification", f"{subject} holds {content}, so this is classification."


def read_limits(
    y: pd.DataFrame, censoring: np.ndarray | None
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """Numeric targets with each cell such as "<0.5" as its number, and marked as censored."""
    y, sides = y.copy(), np.zeros(y.shape, np.int8)
    for at, (label, cells) in enumerate(y.items()):
        if kind_of(cells) is None and any(LIMIT.fullmatch(str(cell)) for cell in cells.unique()):
            name = label if isinstance(label, str) else "y"
            typer = CellTyper(targets=[name], task="regression")
            y.isetitem(at, typer.convert({name: cells}, {}, by_label(y.index))[name].to_numpy())
            sides[:, at] = typer.censoring[name]
            warn(" ".join(typer.notes))
    return y, also_censored(censoring, sides)


def also_censored(censoring: np.ndarray | None, sides: np.ndarray) -> np.ndarray | None:
    """Two sets of marks as one. A value cannot be both above and below its limit."""
    marks = np.stack([sides, sides if censoring is None else censoring])
    return censoring_of((marks > 0).any(axis=0), (marks < 0).any(axis=0), sides.shape)


def check_classes(labels: Any) -> list[str]:
    """Refuse labels that are too many to learn as classes. Returns remarks on near-copies."""
    labels = pd.Series(labels).dropna()
    name, distinct = "y" if labels.name is None else str(labels.name), labels.nunique()
    if distinct > min(limits.MAX_CLASSES, max(_FEW_CLASSES, len(labels) / 2)):
        raise PosterityError(
            f"{shown(name)} has {distinct:,} different labels in {len(labels):,} rows, such as "
            f"{listed(labels.unique()[:3])}; the limit is one class for two rows, and "
            f"{limits.MAX_CLASSES:,} in all. If they are amounts, write them as numbers and use "
            "regression (--task regression). Otherwise group them."
        )
    return near_copy_notes(name, labels)
