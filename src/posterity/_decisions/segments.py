"""The rows that a question is averaged over: their segments and their weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from posterity._errors import PosterityError
from posterity._io.tables.names import find_column, listed, shown


@dataclass(frozen=True, eq=False)
class Segments:
    labels: pd.Index | None
    """Sorted. None if the rows are all one segment, because no `by` was given."""
    codes: np.ndarray
    """Each row's place among the labels."""
    weights: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame, by: Any = None, weights: Any = None) -> "Segments":
        """`by` and `weights` each name a column of the frame, or give a value for every row."""
        labels, codes = None, np.zeros(len(frame), int)
        if by is not None:
            values = _for_each_row("by", by, frame)
            codes, found = values.factorize(sort=True, use_na_sentinel=False)
            labels = pd.Index(found, name="segment" if values.name is None else values.name)
        segments = cls(labels, codes, _weights(weights, frame))
        if len(weightless := np.flatnonzero(np.bincount(codes, segments.weights) == 0)):
            raise PosterityError(
                f"Every weight is 0{segments.where(weightless[0])}. Leave those rows out."
            )
        return segments

    def __len__(self) -> int:
        return 1 if self.labels is None else len(self.labels)

    def take(self, rows: np.ndarray) -> "Segments":
        return Segments(self.labels, self.codes[rows], self.weights[rows])

    @property
    def shares(self) -> np.ndarray:
        """The weights, summing to one within each segment."""
        return self.weights / np.bincount(self.codes, self.weights)[self.codes]

    @property
    def rows(self) -> list[np.ndarray]:
        """The positions of each segment's rows."""
        order = np.argsort(self.codes, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.codes))[:-1])

    def place_of(self, label: Any) -> int:
        if self.labels is None:
            raise PosterityError("against names one of the segments of by. Pass by too.")
        for place, known in enumerate(self.labels):
            if np.ndim(label) == 0 and (str(known) == str(label) or _equal(known, label)):
                return place
        raise PosterityError(
            f"against is {shown(label)}, which is no value of {shown(self.labels.name)}. "
            f"Choose from: {listed(list(self.labels), 20)}."
        )

    def where(self, place: int) -> str:
        """Words that name a segment, to end a clause with."""
        if self.labels is None:
            return ""
        return f" where {shown(self.labels.name)} is {shown(self.labels[place])}"


def _equal(one: Any, other: Any) -> bool:
    return not (pd.isna(one) or pd.isna(other)) and bool(one == other)


def _for_each_row(name: str, given: Any, frame: pd.DataFrame) -> pd.Series:
    if np.ndim(given) == 0:
        if isinstance(given, int | np.integer) and 0 <= given < frame.shape[1]:
            return frame.iloc[:, int(given)]
        return frame.iloc[:, list(frame.columns).index(find_column(frame.columns, given))]
    if np.shape(given) != (len(frame),):
        raise PosterityError(
            f"X has {len(frame):,} rows but {name} has shape {np.shape(given)}. Name one column "
            "of X, or give one value a row."
        )
    if isinstance(given, pd.Series | pd.Index | pd.Categorical):
        return pd.Series(given)
    return pd.Series(np.asarray(given), name=getattr(given, "name", None) or None)


def _weights(given: Any, frame: pd.DataFrame) -> np.ndarray:
    if given is None:
        return np.ones(len(frame))
    values = _for_each_row("weights", given, frame)
    weights = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise PosterityError(
            f"weights must be numbers, zero or more, but row {frame.index[bad[0]]} has "
            f"{shown(values.iloc[bad[0]])} ({len(bad):,} such in all). Correct those rows."
        )
    return weights
