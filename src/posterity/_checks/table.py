"""What a table gives away before any fit: leaks, and structure without a role."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from posterity._checks.measurements import Columns
from posterity._findings import Finding, Severity
from posterity._findings.tables import DateWithoutRole, IdWithoutRole, Leak, LeakBySum, RowCounter
from posterity._io.tables.names import is_id_name

_LEAST_ROWS = 20
_COPY_CORRELATION = 0.9999
_COPY_ROUGHNESS = 0.01
_SORTED_ROUGHNESS = 0.5
_ROWS_A_TERM = 5
# In median distances of y from its median, and in sds of y.
_EXACT, _LEAST_TERM = 0.015, 0.03
# A handful of stores or sites are usually all that there are.
_FEW_LEVELS, _SOME_LEVELS, _MANY_LEVELS = 5, 10, 20
# As multiples of a value's distance from the median: the median distance, or the next largest.
_LONG_TAIL, _FAR, _FAR_IN_A_TAIL = 8, 4, 20
_TIMES = re.compile(r"year|date|timestamp", re.I)
_UNITS = re.compile(
    r"(subject|patient|participant|person|user|customer|household|school|store|site|firm)s?", re.I
)


def leaks(columns: Columns, y: np.ndarray, classifies: bool, rows: int) -> list[Finding]:
    """Columns that copy the target, add up to it, or count the rows of a file sorted by it.

    `y` is one target: numbers, or the codes of classes. The whole table has `rows` rows.
    """
    alone = list(_alone(columns, y, classifies, rows))
    return alone if alone or classifies else _summed(columns, y)


def _summed(columns: Columns, y: np.ndarray) -> list[Finding]:
    numbers = {
        name: values
        for name, values in columns.items()
        if values.dtype.kind == "f" and np.isfinite(values).all() and np.ptp(values) > 0
    }
    if not 1 < len(numbers) <= len(y) / _ROWS_A_TERM or len(np.unique(y)) < _LEAST_ROWS:
        return []
    X = np.column_stack([*numbers.values(), y])
    X = (X - X.mean(axis=0)) / np.ptp(X, axis=0)  # Squares of 1e-170 would leave float64.
    X /= X.std(axis=0)
    slopes = np.linalg.lstsq(X[:, :-1], X[:, -1])[0]
    # One huge row could be matched alone, and would hide the errors of all the others.
    spread = np.median(np.abs(X[:, -1] - np.median(X[:, -1])))
    if np.std(X[:, -1] - X[:, :-1] @ slopes) >= _EXACT * spread:
        return []
    terms = [name for name, slope in zip(numbers, slopes, strict=True) if abs(slope) > _LEAST_TERM]
    return [LeakBySum(columns=terms)]


def _alone(columns: Columns, y: np.ndarray, classifies: bool, rows: int) -> Iterator[Finding]:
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
            yield RowCounter(column=name)
        elif levels or classifies:
            if roughness < _COPY_ROUGHNESS:
                yield Leak(column=name)
        elif (
            codes.any()
            and abs(np.corrcoef(_ranks(codes), _ranks(target))[0, 1]) > _COPY_CORRELATION
        ):
            yield Leak(column=name)


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(values), values)


def _roughness(codes: np.ndarray, y: np.ndarray, *, levels: bool, classifies: bool) -> float:
    """How much y differs between rows that are neighbours in a column: 1 by chance, 0 if never."""
    # Ties fall in no file's order, nor in that of a column simulated from a usual seed.
    order = np.lexsort([np.random.default_rng(0).spawn(1)[0].permutation(len(y)), codes])
    pairs = np.diff(codes[order]) == 0 if levels else np.ones(len(y) - 1, bool)
    if pairs.sum() < len(y) / 2:
        return 1.0
    if not classifies:
        ranks = _ranks(y)
        return float(np.mean(np.diff(ranks[order])[pairs] ** 2.0) / (2 * ranks.var()))
    shares = np.unique(y, return_counts=True)[1] / len(y)
    changes = np.count_nonzero(np.diff(y[order])[pairs]) - (0 if levels else len(shares) - 1)
    return float(changes / pairs.sum() / (1 - np.sum(shares**2)))


def far_values(values: np.ndarray) -> np.ndarray:
    """Marks the few numbers that a wide gap parts from all the others, as a typing error would."""
    far, known = np.zeros(len(values), bool), ~np.isnan(values)
    if known.sum() < _LEAST_ROWS:
        return far
    distances = np.abs(values[known] - np.median(values[known]))
    last = np.sort(distances)[-max(3, len(distances) // 500) :]
    # In a long tail, each value may well be several times the one before.
    long_tailed = last[:-1] > _LONG_TAIL * np.median(distances)
    gaps = (last[:-1] > 0) & (last[1:] > np.where(long_tailed, _FAR_IN_A_TAIL, _FAR) * last[:-1])
    far[known] = distances >= last[1:][gaps].min(initial=np.inf)
    return far


def without_roles(
    columns: Columns, groups: Collection[str], time: str | None, rows: int
) -> list[Finding]:
    """At most one date and one repeated id that a test on random rows would ignore.

    What may as well be an ordinary column gets only a note. The whole table has `rows` rows.
    """
    dates: list[Finding] = []
    ids: list[Finding] = []
    for name, values in columns.items():
        if name == time or name in groups:
            continue
        if values.dtype.kind == "M":
            dates.append(DateWithoutRole(severity=Severity.WARNING, column=name))
        elif _TIMES.fullmatch(name) and values.dtype != object:
            dates.append(DateWithoutRole(column=name))
        elif is_id_name(name) or _UNITS.fullmatch(name):
            severity = Severity.WARNING if _repeats(values, _SOME_LEVELS, rows) else Severity.NOTE
            if _repeats(values, _FEW_LEVELS, rows):
                ids.append(IdWithoutRole(severity=severity, column=name))
        elif values.dtype == object:
            ids += [IdWithoutRole(column=name)] * _repeats(values, _MANY_LEVELS, rows)
    kinds = [dates * (time is None), ids * (not groups)]
    return [min(found, key=lambda one: one.severity == "note") for found in kinds if found]


def _repeats(values: np.ndarray, least_levels: int, rows: int) -> bool:
    """Whether a row of the whole table shares its value with half another row, on average."""
    counts = np.unique(values, return_counts=True, equal_nan=False)[1]
    others = counts @ (counts - 1) / len(values) * rows / len(values)
    return bool(len(counts) >= least_levels and others >= 0.5)
