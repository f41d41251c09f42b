"""The targets, weights and censoring in a file's cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from posterity._encoding.targets import also_censored
from posterity._errors import PosterityError
from posterity._estimators.labelled import Labelled
from posterity._io import tables
from posterity._io.tables.cells import kind_of
from posterity._io.tables.names import counted, find_column, listed, shown
from posterity._predictive import censoring_of


@dataclass(frozen=True, eq=False)
class Usable:
    """The rows of a file that have a target and a weight. Frames are indexed by the file's line."""

    table: tables.Table
    targets: list[str]
    kept: np.ndarray
    weight: np.ndarray | None
    notes: list[str]

    @classmethod
    def of(cls, table: tables.Table, targets: list[str], weight: str | None) -> "Usable":
        kept, values, notes = table.frame[targets].notna().all(axis=1).to_numpy(), None, []
        if not kept.any():
            raise PosterityError(
                f"No row has a value for {listed(targets)}. Choose another target."
            )
        if not kept.all():
            notes.append(f"Dropped {counted(int(np.sum(~kept)), 'row')} with an empty target.")
        if weight is not None:
            values = weights(table, weight, kept)
            if not values[kept].any():
                raise PosterityError(
                    f"Every weight in {shown(weight)} is 0. Choose another --weight."
                )
            if weightless := int(np.sum(kept & (values == 0))):
                notes.append(f"Dropped {counted(weightless, 'row')} with a weight of 0.")
            kept = kept & (values > 0)
            values = values[kept]
            notes.append(f"Rows count, in the fit and in its scores, as {shown(weight)} says.")
        return cls(table, targets, kept, values, notes)

    @property
    def frame(self) -> pd.DataFrame:
        return self.table.frame.set_axis(self.table.lines)[self.kept]

    def meeting(self, condition: str) -> np.ndarray:
        # Categories are text again, because a condition may name an unused column of numbers.
        frame = self.frame
        text = [name for name in frame if kind_of(frame[name]) == "category"]
        return tables.select_rows(frame.astype(dict.fromkeys(text, object)), condition)

    def labelled(
        self, inputs: list[str], classifies: bool, right: str | None, left: str | None
    ) -> Labelled:
        X, read = self.frame[inputs], _labels if classifies else _numbers
        X.attrs = self.table.frame.attrs
        y = pd.DataFrame({name: read(self.table, name)[self.kept] for name in self.targets})
        censoring = censoring_of(self._censored(right), self._censored(left), y.shape)
        exact = np.zeros(len(self.kept), np.int8)
        sides = np.column_stack([self.table.censoring.get(name, exact) for name in self.targets])
        censoring = also_censored(censoring, sides[self.kept])
        return Labelled(X, y.infer_objects().set_axis(X.index), classifies, self.weight, censoring)

    def _censored(self, condition: str | None) -> np.ndarray | None:
        if condition is None:
            return None
        cells = self.frame[tables.condition_column(self.table.frame.columns, condition)]
        if cells.isna().any():
            raise PosterityError(
                f"Column {shown(cells.name)}, line {cells.isna().idxmax()}: the cell is empty, so "
                "it is unknown whether the row is censored. Fill it, or remove the row."
            )
        censored = replace(self, kept=np.ones_like(self.kept)).meeting(condition)
        empty = self.table.frame[self.targets].isna().any(axis=1).to_numpy()
        if len(lines := self.table.lines[censored & empty]):
            raise PosterityError(
                f"The target is empty in {counted(len(lines), 'censored row')}, first on line "
                f"{lines[0]}. Dropping them would bias the result. Give each its limit: the time "
                "last seen, or the limit of measurement."
            )
        return censored[self.kept]


def spelt_as(words: Sequence[Any], labels: Sequence[Any]) -> list[Any]:
    """Each word as the one of `labels` that it means, such as True for "TRUE"; else as it is."""

    def loosely(label: Any) -> float | str:
        try:
            return float(str(label))
        except ValueError:
            return str(label).strip().casefold()

    exact, loose = ({key(label): label for label in labels} for key in (str, loosely))
    return [exact.get(str(word), loose.get(loosely(word), word)) for word in words]


def weights(table: tables.Table, name: str, kept: np.ndarray | bool = True) -> np.ndarray:
    name = find_column(table.frame.columns, name)
    if kind_of(table.frame[name]) != "number":
        raise PosterityError(f"--weight needs a column of numbers, which {shown(name)} is not.")
    values = table.frame[name].to_numpy(dtype=float, na_value=np.nan)
    if len(bad := np.flatnonzero(kept & ~(values >= 0))):
        raise PosterityError(
            f"Column {shown(name)}, line {table.lines[bad[0]]}: {shown(table.text(name)[bad[0]])} "
            "is not a weight. Give every row a number, zero or more."
        )
    return values


def _numbers(table: tables.Table, name: str) -> np.ndarray:
    series = table.frame[name]
    if kind_of(series) not in ("number", "boolean"):
        examples = listed(list(series.dropna().unique()[:3]))
        raise PosterityError(
            f"Regression needs a target of numbers, but {shown(name)} holds {examples}. Choose "
            "another target, or classify this one on its own."
        )
    return series.to_numpy(dtype=float, na_value=np.nan)


def _labels(table: tables.Table, name: str) -> np.ndarray:
    """Each class as the file first spells it: `TRUE` and `1.50` come back just so."""
    series = table.frame[name]
    codes, values = pd.factorize(series)
    if kind_of(series) == "category":
        labels: list[Any] = list(map(str, values))
    else:
        first = pd.Series(codes).drop_duplicates()
        labels = [cell.strip() for cell in table.text(name)[first.index[first >= 0]]]
        whole = kind_of(series) == "number" and all(abs(value) < 2**53 for value in values)
        if whole and labels == [str(int(value)) for value in values]:
            labels = list(map(int, labels))
    return np.array([*labels, None], dtype=object)[codes]
