"""An explained row's largest Shapley values, in words."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from posterity._decisions.explain import Explanation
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
