"""What a table gives away before any fit: leaks, and structure without a role."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from posterity._checks.segments import Columns
from posterity._findings import Finding, note, warning
from posterity._io.tables.names import is_id_name

_LEAST_ROWS = 20
_COPY_CORRELATION = 0.9999
_COPY_ROUGHNESS = 0.01
_SORTED_ROUGHNESS = 0.5
_MANY_LEVELS = 20
_UNITS = re.compile(
    r"(subject|patient|participant|person|user|customer|household|school|store|site|firm)s?", re.I
)


def leaks(columns: Columns, y: np.ndarray, classifies: bool, rows: int) -> Iterator[Finding]:
    """Columns that copy the target, or that count the rows of a file sorted by it.

    `y` is one target: numbers, or the codes of classes. The whole table has `rows` rows.
    """
    for name, values in columns.items():
        levels = values.dtype == object
        known = np.ones(len(y), bool) if levels else ~np.isnan(values)
        values, target = values[known], y[known]
        common = np.unique(target, return_counts=True)[1].max(initial=0)
        if len(target) < max(_LEAST_ROWS, len(y) / 2) or len(target) - common < _LEAST_ROWS / 2:
            continue
        codes = np.unique(values, return_inverse=True)[1]
        whole = values.dtype.kind == "f" and not np.any(values % 1)
        counts_rows = whole and codes.max() + 1 == len(codes) and np.ptp(values) < 2 * rows
        roughness = _roughness(codes, target, levels=levels, classifies=classifies)
        if counts_rows and roughness < _SORTED_ROUGHNESS:
            yield warning("row_counter", column=name)
        elif levels or classifies:
            if roughness < _COPY_ROUGHNESS:
                yield warning("leak", column=name)
        elif (
            codes.any()
            and abs(np.corrcoef(_ranks(codes), _ranks(target))[0, 1]) > _COPY_CORRELATION
        ):
            yield warning("leak", column=name)


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(values), values)


def _roughness(codes: np.ndarray, y: np.ndarray, *, levels: bool, classifies: bool) -> float:
    """How much y differs between rows that are neighbours in a column: 1 by chance, 0 if never."""
    order = np.lexsort([np.random.default_rng(0).random(len(y)), codes])  # Ties in no file's order.
    pairs = np.diff(codes[order]) == 0 if levels else np.ones(len(y) - 1, bool)
    if pairs.sum() < len(y) / 2:
        return 1.0
    if not classifies:
        ranks = _ranks(y)
        return float(np.mean(np.diff(ranks[order])[pairs] ** 2.0) / (2 * ranks.var()))
    shares = np.unique(y, return_counts=True)[1] / len(y)
    changes = np.count_nonzero(np.diff(y[order])[pairs]) - (0 if levels else len(shares) - 1)
    return float(changes / pairs.sum() / (1 - np.sum(shares**2)))


def without_roles(columns: Columns, groups: Collection[str], time: str | None) -> Iterator[Finding]:
    """At most one date and one repeated id that a test on random rows would ignore."""
    dates = [name for name, values in columns.items() if values.dtype.kind == "M"]
    if dates and time is None:
        yield warning("date_without_role", column=dates[0])
    if groups:
        return
    many = []
    for name, values in columns.items():
        named = is_id_name(name) or _UNITS.fullmatch(name)
        if values.dtype == object or (named and name != time and values.dtype.kind == "f"):
            count = len(np.unique(values))
            if named and 5 <= count <= len(values) / 1.5:
                yield warning("id_without_role", column=name)
                return
            many += [name] * (values.dtype == object and _MANY_LEVELS < count <= len(values) / 1.5)
    if many:  # It may as well be an ordinary category, so this stays out of the headline.
        yield note("id_without_role", column=many[0])
