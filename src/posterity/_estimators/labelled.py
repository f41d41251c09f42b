"""A table with its targets, before any encoding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from posterity._errors import PosterityError


@dataclass(frozen=True, eq=False)
class Labelled:
    X: pd.DataFrame
    y: pd.DataFrame
    """A column for each target, labelled 0, 1, ... if they have no names."""
    classifies: bool
    weight: np.ndarray | None = None
    censoring: np.ndarray | None = None
    """(rows, targets) of int8: 1 where the true value is above y, -1 where below, else 0"""

    def __len__(self) -> int:
        return len(self.X)

    @property
    def target(self) -> pd.Series | pd.DataFrame:
        return self.y.iloc[:, 0] if self.y.shape[1] == 1 else self.y

    @property
    def target_names(self) -> list[str] | None:
        return None if isinstance(self.y.columns, pd.RangeIndex) else list(map(str, self.y.columns))

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def labels(self) -> np.ndarray | None:
        """Each row's class; None for a numeric target."""
        return self.y.to_numpy()[:, 0] if self.classifies else None

    def counted(self) -> "Labelled":
        """Without the rows whose weight is zero."""
        return self if self.weights.all() else self.take(self.weights > 0)

    def take(self, rows: np.ndarray) -> "Labelled":
        """By positions, or by a mask."""
        weight, censoring = (a if a is None else a[rows] for a in (self.weight, self.censoring))
        censoring = censoring if censoring is not None and censoring.any() else None
        return Labelled(self.X.iloc[rows], self.y.iloc[rows], self.classifies, weight, censoring)


def target_frame(y: Any, index: pd.Index, *, censored: bool = False) -> pd.DataFrame:
    """A user's y, checked, as a frame with the index of X."""
    values = np.asarray(y)
    if values.ndim not in (1, 2) or len(values) != len(index):
        raise PosterityError(
            f"X has {len(index)} rows but y has shape {values.shape}. Give one target a row."
        )
    values = values.reshape(len(index), -1)
    if empty := int(pd.isna(values).any(axis=1).sum()):
        remedy = "Drop those rows."
        if censored:
            remedy = (
                "A censored row needs its limit, such as the time last seen, and dropping it would "
                "bias the fit. Drop only the others."
            )
        raise PosterityError(
            f"The target is empty (NaN) in {empty:,} of {len(index):,} rows. {remedy}"
        )
    names = [y.name] if isinstance(getattr(y, "name", None), str) and y.name else None
    return pd.DataFrame(
        values, index, list(map(str, y.columns)) if hasattr(y, "columns") else names
    )
