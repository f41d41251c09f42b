"""Raw columns to the matrix that a network takes."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from posterity._codec import saved_as
from posterity._encoding.features import CODERS, CategoryCoder, Coder, LevelCoder, NumberCoder
from posterity._errors import PosterityError, warn
from posterity._io.tables import limits
from posterity._io.tables.cells import CellTyper, by_label, kind_of
from posterity._io.tables.frames import as_frame
from posterity._io.tables.names import (
    counted,
    find_column,
    find_columns,
    is_id_name,
    match_columns,
    shown,
    unique_names,
)
from posterity._io.tables.reading import CONVENTIONS
from posterity._io.tables.text import MISSING_IN_TEXT, is_empty_word, levels_of

_NEARLY_UNIQUE = 0.9
_FREE_TEXT_WORDS = 5
_UNINFORMATIVE = ("empty", "constant", "an id", "a row number")  # reasons to leave a column out
# Up to this many rows, looking at each cell costs less than making a Series of each column.
_FEW_ROWS = 100


@saved_as("table.Encoder")
@dataclass(frozen=True, eq=False)
class Encoder:
    """What was learned about a training table's columns, applied alike to any later table.

    `inputs` are all the training columns in order (x0, x1, ... if they had no names), `dropped`
    gives the reason for each that is unused, and `conventions` is for `read_table`.
    """

    inputs: list[str]
    named: bool
    coders: dict[str, Coder]
    dropped: dict[str, str]
    notes: list[str]
    conventions: dict[str, Any]
    grouping: tuple[str, ...] = ()
    """The used columns that name groups."""
    time: str | None = None

    @classmethod
    def fit(
        cls,
        frame: Any,
        *,
        categorical: Collection[str] = (),
        keep: Collection[str] = (),
        lookups: bool = False,
        groups: Collection[str] = (),
        time: str | None = None,
    ) -> "Encoder":
        """Learn from anything `as_frame` takes. A column in `keep` is never taken for an id.

        With `lookups`, a category is one feature that numbers its levels; without, it is one-hot.
        """
        frame = as_frame(frame)
        names, named = column_names(frame)
        if len(frame) == 0:
            raise PosterityError("The table has no rows. Pass at least one.")
        limits.check_width(len(names))
        grouping = set(find_columns(names, groups))
        time = None if time is None else find_column(names, time)
        declared = grouping.union(find_columns(names, categorical))
        protected = {*declared, time, *find_columns(names, keep)} if named else set(names)
        typer = CellTyper()
        columns = {name: series for name, (_, series) in zip(names, frame.items(), strict=True)}
        typed = typer.convert(columns, dict.fromkeys(declared, "category"), by_label(frame.index))
        coders, dropped, notes = {}, {}, list(dict.fromkeys(typer.notes))
        for name, series in typed.items():
            kind, reason = _kind(name, series, protected=name in protected)
            if not reason:
                coder: Coder
                if kind == "number":
                    coder = NumberCoder.fit(series, even=name == time)
                elif kind != "category":
                    coder = CODERS[kind].fit(series)
                elif lookups:
                    coder = LevelCoder.fit(series, _order(columns[name]))
                    coder = replace(coder, expects_new=name in grouping)
                else:
                    coder = CategoryCoder.fit(series, _order(columns[name]))
                if coder.names(name):
                    coders[name] = coder
                    notes.extend(coder.notes(name))
                    continue
                varies = kind == "category" and len(levels_of(series)[1]) > 1
                reason = "all its levels are rare" if varies else "constant"
            dropped[name] = reason
            notes.append(f"{shown(name)} was left out: {reason}.")
        if not coders:
            notes.append("No column is usable, so the model can only predict a constant.")
        conventions = frame.attrs.get(CONVENTIONS) or typer.conventions
        used_groups = tuple(name for name in coders if name in grouping)
        used_time = time if time in coders else None
        return cls(names, named, coders, dropped, notes, conventions, used_groups, used_time)

    def transform(self, frame: Any) -> np.ndarray:
        """Float32, shaped (rows, features). Columns are matched by name, else by position."""
        frame = as_frame(frame)
        positions = self.positions(frame)
        features = np.zeros((len(frame), len(self.levels)), dtype=np.float32)
        if len(frame) == 0:
            return features
        short_cut = len(frame) <= _FEW_ROWS and not self.conventions.get("missing")
        values = self._plain_values(frame, positions) if short_cut else {}
        unread = {name: at for name, at in positions.items() if name not in values}
        typed = self.typed(frame, unread) if unread else {}
        with np.errstate(over="ignore"):
            for name, coder in self.coders.items():
                own = values[name] if name in values else coder.values(name, typed.pop(name))
                for index, feature in zip(self.groups[name], coder.encode(name, own), strict=True):
                    features[:, index] = feature
        if not np.isfinite(features).all():
            row, index = np.argwhere(~np.isfinite(features))[0]
            name = next(name for name, indices in self.groups.items() if index in indices)
            raise PosterityError(
                f"Column {shown(name)}, row {frame.index[row]}: the value is too far from the "
                "training data to use. Check its unit."
            )
        return features

    def _plain_values(
        self, frame: pd.DataFrame, positions: Mapping[str, int]
    ) -> dict[str, np.ndarray]:
        """The coders' values for the columns in which every cell is beyond doubt.

        This is what makes a prediction of one row fast. `typed` reads the other columns, and it
        alone warns and refuses.
        """
        columns, zones = frame.to_numpy(dtype=object).T.tolist(), self.conventions.get("zone", {})
        found = {}
        for name, at in positions.items():
            values = list(map(self.coders[name].plain_value, columns[at]))
            if None not in values and not zones.get(name):
                found[name] = np.array(values, float)
        return found

    def unseen(self, features: np.ndarray) -> np.ndarray:
        """Marks the encoded rows in which a category is none of its training levels.

        A new group is not marked: the model expects those.
        """
        marked = np.zeros(len(features), bool)
        for name, coder in self.coders.items():
            if isinstance(coder, CategoryCoder):
                marked |= coder.unseen(features[:, self.groups[name]])
        return marked

    def typed(
        self,
        frame: pd.DataFrame,
        positions: Mapping[str, int] | None = None,
        kinds: Mapping[str, str] | None = None,
    ) -> dict[str, pd.Series]:
        """The used columns, or those in `positions`, each read as the kind it had in training."""
        positions = self.positions(frame) if positions is None else positions
        cells = {name: frame.iloc[:, at] for name, at in positions.items()}
        typer = CellTyper(conventions=self.reading)
        return typer.convert(cells, kinds or self.kinds, by_label(frame.index))

    @cached_property
    def reading(self) -> dict[str, Any]:
        """The conventions by which to read later tables.

        They add the training levels, such as NA for Namibia, that would be taken for empty cells.
        """
        levels = {
            name: [
                word
                for word in {*MISSING_IN_TEXT, *filter(is_empty_word, coder.levels)}
                if coder.known_number(word) is not None
            ]
            for name, coder in self.coders.items()
            if isinstance(coder, CategoryCoder)
        }
        return {**self.conventions, "levels": levels}

    def warn_of_unused_text(self) -> None:
        """Ids and constants are rightly left out, but a user may expect text to count."""
        for name, reason in self.dropped.items():
            if reason not in _UNINFORMATIVE:
                warn(
                    f"Column {shown(name)} was left out: {reason}. To use it, turn it into numbers "
                    "or a few categories, or name it in `categorical`. Otherwise drop it."
                )

    def positions(self, frame: pd.DataFrame) -> dict[str, int]:
        """Where each used column stands in a frame: by name, or else in the training order."""
        if self.named and frame.columns.tolist() == self.inputs:
            return self._training_positions
        names, named = column_names(frame)
        if named and self.named:
            by_name = True
        elif named:
            by_name = len(match_columns(names, self.inputs)) == len(self.inputs)
        else:
            by_name = not self.named and sorted(names) == sorted(self.inputs)
        if by_name:
            where = {name: i for i, name in enumerate(names)}
            found = find_columns(names, self.columns)
            return {name: where[match] for name, match in zip(self.columns, found, strict=True)}
        if len(names) != len(self.inputs):
            raise PosterityError(
                f"X has {counted(len(names), 'column')}, but the model was fitted on "
                f"{len(self.inputs)}. Pass the same columns in the same order."
            )
        return self._training_positions

    @cached_property
    def _training_positions(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.inputs) if name in self.coders}

    @property
    def columns(self) -> list[str]:
        """The training columns that are used."""
        return list(self.coders)

    @property
    def kinds(self) -> dict[str, str]:
        """Each used column's kind: "number", "category", "boolean" or "date"."""
        return {name: coder.kind for name, coder in self.coders.items()}

    @property
    def feature_names(self) -> list[str]:
        names = [feature for name, coder in self.coders.items() for feature in coder.names(name)]
        return names or ["(constant)"]

    @cached_property
    def levels(self) -> tuple[int, ...]:
        """For each feature, the levels that it numbers; 0 if it is a quantity."""
        return tuple(n for coder in self.coders.values() for n in coder.level_counts()) or (0,)

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The indices of each used column's features."""
        groups, start = {}, 0
        for name, coder in self.coders.items():
            groups[name] = list(range(start, start + len(coder.names(name))))
            start += len(groups[name])
        return groups

    def grid(self, column: str, n: int = 50) -> np.ndarray:
        """`n` raw values across a column's training range, or its commonest levels."""
        return self.coders[find_column(self.coders, column)].grid(n)

    def summary(self) -> str:
        """One line on what was done with the columns."""
        words = {"number": "numeric", "category": "categorical"}
        kinds = Counter(self.kinds.values())
        parts = ["No column is usable"]
        if kinds:
            detail = ", ".join(f"{n} {words.get(kind, kind)}" for kind, n in kinds.items())
            features = counted(len(self.feature_names), "feature")
            parts = [f"Used {counted(len(self.coders), 'column')} ({detail}) as {features}"]
        if gaps := sum(coder.missing for coder in self.coders.values()):
            parts.append(f"filled {counted(gaps, 'empty cell')}")
        if self.dropped:
            reasons = [f"{shown(name)} ({why})" for name, why in self.dropped.items()]
            more = f" and {len(reasons) - 5} more" if len(reasons) > 5 else ""
            parts.append(f"left out {', '.join(reasons[:5])}{more}")
        return "; ".join(parts) + "."


def column_names(frame: pd.DataFrame) -> tuple[list[str], bool]:
    """Distinct column names, and whether they are real names rather than positions."""
    labels = frame.columns.tolist()
    if all(isinstance(c, int | np.integer) for c in labels) and set(labels) == {
        *range(len(labels))
    }:
        return [f"x{label}" for label in labels], False
    return unique_names([str(label) for label in labels]), True


def _kind(name: str, series: pd.Series, *, protected: bool) -> tuple[str, str | None]:
    """The column's kind, and the reason to leave it out if there is one."""
    present = series.dropna()
    kind = kind_of(series) or "category"
    if present.empty:
        return kind, "empty"
    if kind == "number" and not protected and is_id_name(name) and (present % 1 == 0).all():
        distinct = present.nunique()
        if distinct > max(1, _NEARLY_UNIQUE * len(present)):
            return kind, "a row number" if present.max() - present.min() < distinct else "an id"
        # A repeated id, such as store_id, names groups. Its size means nothing.
        if name.casefold().endswith("id"):
            kind = "category"
    if kind == "category":
        levels = levels_of(present)[1]
        if not protected and (reason := _not_a_category(name, levels, len(present))):
            return kind, reason
        if len(levels) > limits.MAX_LEVELS:
            raise PosterityError(
                f"Column {shown(name)} has {len(levels):,} levels; the limit is "
                f"{limits.MAX_LEVELS:,}. Group its values, or leave the column out."
            )
    return kind, None


def _order(series: pd.Series) -> list[str] | None:
    ordered = isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered
    return levels_of(pd.Series(series.cat.categories))[1] if ordered else None


def _not_a_category(name: str, levels: list[str], rows: int) -> str | None:
    if len(levels) < 3:
        return None
    words = np.mean([level.count(" ") + 1 for level in levels[:1000]])
    if words >= _FREE_TEXT_WORDS and len(levels) > rows / 2:
        return "free text"
    if len(levels) > _NEARLY_UNIQUE * rows:
        return "an id" if is_id_name(name) else "different text in nearly every row"
    return f"over {limits.MAX_LEVELS:,} levels" if len(levels) > limits.MAX_LEVELS else None
