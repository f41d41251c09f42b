"""An explained row's largest Shapley values, in words."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from posterity._decisions.explain import Explanation, explain
from posterity._estimators.fitted import Fitted
from posterity._findings.base import readable


@dataclass(frozen=True)
class Reason:
    column: str
    cell: str
    value: float
    lower: float
    upper: float

    @property
    def subject(self) -> str:
        return f"{self.column} = {self.cell}" if self.cell else f"{self.column} (empty)"

    def sentence(self) -> str:
        """Such as "age = 61 adds 5,810 (5,390 to 6,270)"."""
        sign, verb = (1, "adds") if self.value >= 0 else (-1, "takes off")
        low, high = sorted([sign * self.lower, sign * self.upper])
        size = np.nanmax(np.abs([self.value, low, high]))
        words = f"{self.subject} {verb} {rounded(abs(self.value), size)}"
        return (
            words if math.isnan(low) else f"{words} ({rounded(low, size)} to {rounded(high, size)})"
        )


def largest_reasons(why: Explanation, position: int, most: int) -> list[Reason]:
    """Of the row at this position. A column that moves nothing is no reason."""
    values, lower, upper = (
        part.to_numpy()[position] for part in (why.values, why.lower, why.upper)
    )
    ranked = np.argsort(-np.abs(values), kind="stable")[:most]
    labels = [c if isinstance(c, str) else f"column {c}" for c in why.data.columns]
    return [
        Reason(labels[at], _written(why.data.iat[position, at]), values[at], lower[at], upper[at])
        for at in ranked
        if values[at]
    ]


class ExplainedRow(NamedTuple):
    subject: str
    """What is predicted."""
    base: float
    prediction: float
    reasons: list[Reason]


def explained_rows(
    fitted: Fitted, frame: pd.DataFrame, most: int, level: float, **options: Any
) -> list[ExplainedRow]:
    """Of the first target. Of two classes the second is explained, and of more the likeliest."""
    targets = np.full(len(frame), 0 if fitted.targets > 1 else None, object)
    if fitted.classes is not None and len(fitted.classes) > 2:
        targets = fitted.classes[fitted.predict(frame).probs.argmax(axis=1)]
    found = {}
    for target in dict.fromkeys(targets.tolist()):
        positions = np.flatnonzero([one == target for one in targets])
        why = explain(fitted, frame.iloc[positions], target=target, level=level, **options)
        for at, position in enumerate(positions):
            figures = str(why.prediction.name), why.base, float(why.prediction.iloc[at])
            found[position] = ExplainedRow(*figures, largest_reasons(why, at, most))
    return [found[position] for position in sorted(found)]


def rounded(value: float, size: float) -> str:
    """To the decimal place of the third figure of `size`, so that figures side by side match."""
    if not 1e-4 <= size < 1e15:
        return f"{value:.3g}"
    places = 2 - math.floor(math.log10(size))
    return f"{round(value, places) + 0.0:,.{max(places, 0)}f}"  # Adding zero turns -0.0 into 0.0.


def _written(cell: object) -> str:
    if pd.isna(cell):
        return ""
    if isinstance(cell, pd.Timestamp):
        return str(cell.date() if cell == cell.normalize() else cell)
    is_number = isinstance(cell, Real) and not isinstance(cell, bool)
    return readable(float(cell)) if is_number else str(cell)  # type: ignore[arg-type]
