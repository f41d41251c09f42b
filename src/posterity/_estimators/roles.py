"""The columns that are more than inputs: the exposure, the groups and the time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from posterity._codec import saved_as
from posterity._encoding.encoder import column_names
from posterity._encoding.features import floats_of
from posterity._errors import PosterityError
from posterity._estimators.settings import Column, Settings
from posterity._io.tables.cells import kind_of, typed_column
from posterity._io.tables.names import find_column, shown
from posterity._io.tables.text import levels_of


@saved_as("table.Roles")
@dataclass(frozen=True)
class Roles:
    """Each by the encoder's name for its column."""

    exposure: str | None = None
    """Or the trials of a binomial, to which its mean is proportional in the same way."""
    groups: tuple[str, ...] = ()
    time: str | None = None

    @classmethod
    def of(cls, settings: Settings, frame: pd.DataFrame) -> "Roles":
        """The roles that `settings` name, checked against the training table."""
        names = column_names(frame)[0]
        exposure, groups, time, categorical = (
            resolved(role, getattr(settings, role), names)
            for role in ("exposure", "groups", "time", "categorical")
        )
        exposure += resolved("trials", settings.trials, names)
        if max(len(exposure), len(time)) > 1:
            raise PosterityError(
                "The time, and the exposure or the trials, are one column each. Name only one."
            )
        taken = [*exposure, *time, *dict.fromkeys([*groups, *categorical])]
        if twice := [name for name in taken if taken.count(name) > 1]:
            raise PosterityError(
                f"{shown(twice[0])} has two of the roles exposure, time, and groups or "
                "categorical. Keep one."
            )
        for name in exposure:
            log_exposure(typed(frame, name))
        for name in [*groups, *time]:
            _check_structure(typed(frame, name), is_time=name in time)
        return cls(next(iter(exposure), None), tuple(groups), next(iter(time), None))


def resolved(role: str, given: Column | Sequence[Column] | None, names: list[str]) -> list[str]:
    """The columns that a user means by names or positions."""
    several = is_list_like(given)
    items: Any = given if several else () if given is None else [given]
    by_position = {i: name for i, name in enumerate(names) if str(i) not in names}
    try:
        found = [find_column(names, by_position.get(item, str(item))) for item in items]
    except (PosterityError, TypeError) as error:
        raise PosterityError(f"{role} takes the name of a column of the table. {error}") from None
    if several and len(set(found)) < len(found) and role != "categorical":
        raise PosterityError(f"{role} takes the names of columns, each once, and not their values.")
    return list(dict.fromkeys(found))


def typed(
    frame: pd.DataFrame, name: str, conventions: Mapping[str, Any] | None = None
) -> pd.Series:
    """A column as numbers, dates, booleans or categories, whichever it holds."""
    names = column_names(frame)[0]
    cells = frame.iloc[:, names.index(find_column(names, name))]
    return typed_column(cells.rename(name), None, conventions)


def plain_values(column: pd.Series) -> np.ndarray:
    """A typed column as floats, dates, or objects that name its levels."""
    if kind_of(column) == "number":
        return floats_of(column)
    if kind_of(column) == "date":
        return column.to_numpy()
    codes, levels = levels_of(column)
    return np.array([*levels, "empty"], object)[codes]


def log_exposure(column: pd.Series) -> np.ndarray:
    subject = f"The column {shown(column.name)}, as an exposure or trials,"
    if kind_of(column) != "number":
        raise PosterityError(f"{subject} must hold numbers, such as years at risk. Choose another.")
    values = floats_of(column)
    if len(bad := np.flatnonzero(~(np.isfinite(values) & (values > 0)))):
        found = "empty" if np.isnan(values[bad[0]]) else f"{values[bad[0]]:g}"
        raise PosterityError(
            f"{subject} must be above zero, but is {found} in row {column.index[bad[0]]} "
            f"({len(bad):,} such in all). Correct those rows, or drop them."
        )
    return np.log(values)


def _check_structure(column: pd.Series, *, is_time: bool) -> None:
    subject = f"The {'time' if is_time else 'grouping'} column, {shown(column.name)},"
    if is_time and kind_of(column) not in ("number", "date"):
        raise PosterityError(f"{subject} must hold dates or numbers. Convert it, or name another.")
    if column.isna().any():
        raise PosterityError(
            f"{subject} is empty in row {column.index[column.isna().argmax()]} "
            f"({column.isna().sum():,} such in all). Fill those rows, or drop them."
        )
    if column.nunique() < 2:
        raise PosterityError(f"{subject} has only one value. Name another column, or none.")
