"""Column names: matching them, telling them apart, and showing them in messages."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from posterity._errors import PosterityError

_ID_NAME = re.compile(
    r"(^| )(id|uuid|guid|identifier|no|nr)( \d+)?$|^id "
    r"|^(index|idx|key|row|rowid|row ?names?|obs|serial|unnamed \d+|level 0|)$"
    r"|(^| )(row|record|serial|case|order|invoice|account|customer) ?(num|number|index|id)$"
)


def name_key(name: object) -> str:
    """A name without its letter case, spaces and underscores."""
    return "".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


def find_column(columns: Iterable[Any], name: object) -> Any:
    """The one of `columns` that `name` means, ignoring letter case, spaces and underscores."""
    return find_columns(columns, [name])[0]


def find_columns(columns: Iterable[Any], names: Iterable[Any]) -> list[Any]:
    """`find_column` for several names. All that are missing are named at once."""
    columns, names = list(columns), list(names)
    found = match_columns(columns, names)
    absent = [name for name in names if name not in found]
    if not absent:
        return [found[name] for name in names]
    taken = set(found.values())
    others = {name_key(column): column for column in columns if column not in taken}
    near = [others[key] for key in difflib.get_close_matches(name_key(absent[0]), others)]
    hint = f"Did you mean {listed(near)}? " if near else ""
    raise PosterityError(
        f"The table has no column{'s' * (len(absent) > 1)} {listed(absent)}. {hint}"
        f"Its columns are {listed(columns, 20)}."
    )


def match_columns(columns: Iterable[Any], names: Iterable[Any]) -> dict[Any, Any]:
    """Name -> column, for the names that are present. An exact match wins."""
    exact, names = dict.fromkeys(columns), list(names)
    wanted = set(names)
    loose: dict[str, list[Any]] = {}
    for column in exact:
        if column not in wanted:
            loose.setdefault(name_key(column), []).append(column)
    found = {}
    for name in names:
        matches = [name] if name in exact else loose.get(name_key(name), [])
        if len(matches) > 1:
            raise PosterityError(f"{shown(name)} could be {listed(matches)}. Give the exact name.")
        if matches:
            found[name] = matches[0]
    return found


def unique_names(names: Sequence[str]) -> list[str]:
    """Number repeated names as pandas does: x, x.1, x.2."""
    reserved = set(names)
    result: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for name in names:
        candidate = name
        while candidate in result or (candidate != name and candidate in reserved):
            repeats[name] = repeats.get(name, 0) + 1
            candidate = f"{name}.{repeats[name]}"
        result[candidate] = None
    return list(result)


def is_id_name(name: str) -> bool:
    """Whether a name is one that people give to ids and row numbers."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return bool(_ID_NAME.search(" ".join(words))) if words else name.strip() in ("", "#")


def shown(value: object) -> str:
    """A name or cell for a message: quoted, short, and free of control characters."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Sequence[Any], most: int = 5) -> str:
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
