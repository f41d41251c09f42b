"""Choosing rows by a comparison such as "age>=90", which is parsed and never evaluated."""

import operator
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from posterity._errors import PosterityError
from posterity._io.tables.cells import kind_of, typed_column
from posterity._io.tables.frames import as_frame
from posterity._io.tables.names import find_column, listed, name_key, shown
from posterity._io.tables.text import level_of, levels_of

_OPERATORS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_EXAMPLES = {"number": "12.5", "date": "2024-01-31", "boolean": "true"}


def select_rows(frame: Any, condition: str) -> np.ndarray:
    """A boolean array of the rows that meet COLUMN OPERATOR VALUE. An empty cell never does."""
    frame = as_frame(frame)
    column, symbol, value = _parse(condition, frame.columns)
    name, compare = str(column), _OPERATORS[symbol]
    series = typed_column(frame[column])
    kind = kind_of(series) or "category"
    if kind == "category":
        if compare not in (operator.eq, operator.ne):
            raise PosterityError(f"{shown(name)} is a category. Compare it with == or !=.")
        codes, levels = levels_of(series)
        wanted = [i for i, level in enumerate(levels) if level == level_of(value)]
        wanted = wanted or [
            i for i, level in enumerate(levels) if name_key(level) == name_key(value)
        ]
        if not wanted:
            raise PosterityError(
                f"{shown(name)} is never {shown(value)}. Choose from {listed(levels, 20)}."
            )
        return compare(np.isin(codes, wanted), True) & (codes >= 0)
    try:
        bound = typed_column(pd.Series([value]), kind).iloc[0]
    except PosterityError:
        bound = None
    if pd.isna(bound):
        raise PosterityError(
            f"{shown(value)} is not a clear {kind}, which {shown(name)} needs. Write one value, "
            f"such as {_EXAMPLES[kind]}."
        )
    if series.dtype == np.float32:
        bound = np.float32(bound)
    return (compare(series, bound) & series.notna()).to_numpy(dtype=bool, na_value=False)


def condition_column(columns: Collection[Any], condition: str) -> Any:
    """The column that a condition names."""
    return _parse(condition, columns)[0]


def _parse(condition: str, columns: Collection[Any]) -> tuple[Any, str, str]:
    """Split at the operator that follows a column's name: names and levels may hold < or =."""
    splits = [
        (_unquoted(condition[: m.start()]), m[0], _unquoted(condition[m.end() :]))
        for m in re.finditer("|".join(_OPERATORS), condition)
    ]
    splits = [split for split in splits if split[0] and split[2]]
    if not splits:
        raise PosterityError(
            f"{shown(condition)} is not a comparison. Write a column, one of < <= > >= == != and "
            'a value, such as "age>=90".'
        )
    keys = set(map(name_key, columns))
    name, symbol, value = next((s for s in splits[::-1] if name_key(s[0]) in keys), splits[0])
    return find_column(columns, name), symbol, value


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"`" else text
