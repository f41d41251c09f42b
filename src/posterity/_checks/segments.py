"""The segments of a column, and coverage within them, which an overall figure can hide."""

from typing import NamedTuple

import numpy as np
from scipy import special

from posterity._checks.measurements import LEVEL, Columns, Measurements
from posterity._findings.base import readable
from posterity._findings.rows import OnRows, SegmentMissed

_MOST_COLUMNS = 8
_MOST_NUMBERED = 100
_MOST_LEVELS = 8
_BINS, _END = 4, 0.05
_LEAST_ROWS = 10
# One new group in ten is meant to be missed, with all its rows.
_LEAST_UNITS = 6
_PLAIN_SHORTFALL = 0.15


class Segment(NamedTuple):
    column: str
    segment: str
    rows: int
    coverage: float
    """For classes, the share that was right."""
    expected: float
    low: bool
    """Whether coverage is plainly short of what is expected, and beyond chance."""


def numbered(X: object) -> Columns:
    """The columns of a plain table of numbers. Images, tokens and the like have none."""
    if isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.ndim == 2:
        return {f"X[:, {i}]": X[:, i] for i in range(X.shape[1] * (X.shape[1] <= _MOST_NUMBERED))}
    return {}


def by_segment(found: Measurements) -> list[Segment]:
    """For the columns along which predictions differ most, the most important first."""
    if (covered := found.covered) is None:
        hits, expected = 1.0 * found.correct, found.mean.max(axis=1)
    else:
        hits, expected = covered.mean(axis=1), np.full(len(found), LEVEL)
    cut = ranked(found, found.mean)
    chosen = list(cut)[:_MOST_COLUMNS]
    chance = 0.01 / max(1, sum(len(cut[name]) for name in chosen))
    segments = []
    for name in chosen:
        for label, rows in cut[name].items():
            part = found.take(rows)
            share, wanted = (float(part.average(values[rows])) for values in (hits, expected))
            count = float(part.independent_rows(hits[rows]))
            missed = count * (1 - share)
            sure = special.betainc(missed, count - missed + 1, 1 - wanted) < chance
            low = bool(sure and part.units >= _LEAST_UNITS and share < wanted - _PLAIN_SHORTFALL)
            segments.append(Segment(name, label, len(part), share, wanted, low))
    return segments


def check(found: Measurements) -> list[OnRows]:
    if not (low := [segment for segment in by_segment(found) if segment.low]):
        return []
    worst = min(low, key=lambda segment: segment.coverage - segment.expected)
    values = {key: value for key, value in worst._asdict().items() if key != "low"}
    return [SegmentMissed(**values, classes=found.pit is None, on=found.on, by=found.by)]


def ranked(
    found: Measurements, values: np.ndarray, *, ends: bool = False
) -> dict[str, dict[str, np.ndarray]]:
    """Each column's segments. Those columns come first whose segments differ most in `values`."""
    cut = {name: of_column(column, _BINS, ends=ends) for name, column in found.columns.items()}
    centred = np.nan_to_num(values - values.mean(axis=0), posinf=0, neginf=0)
    whole = np.maximum(np.sum(centred**2, axis=0), 1e-300)

    def explained(name: str) -> float:
        sums = [centred[rows].sum(axis=0) ** 2 / rows.sum() for rows in cut[name].values()]
        return float(np.sum(sums / whole))

    names = sorted((name for name in cut if len(cut[name]) > 1), key=explained, reverse=True)
    return {name: cut[name] for name in names}


def of_column(values: np.ndarray, bins: int, *, ends: bool = False) -> dict[str, np.ndarray]:
    """Labels and masks: the commonest levels, or equal shares of a number or date.

    With `ends`, the lowest and the highest twentieth are set apart.
    """
    known = np.ones(len(values), bool) if values.dtype == object else ~np.isnan(values)
    distinct, counts = np.unique(values[known], return_counts=True)
    if values.dtype == object or len(distinct) <= _BINS:
        common = distinct[np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])]
        masks = {_shown(level): values == level for level in common}
    else:
        ordered, shares = np.sort(values[known]), np.arange(1, bins) / bins
        if ends and _END * len(ordered) >= 2 * _LEAST_ROWS:
            shares = np.r_[_END, shares, 1 - _END]
        # An edge at the least value would leave nothing under it.
        edges = np.unique(np.maximum(ordered[(shares * len(ordered)).astype(int)], distinct[1]))
        which, words = np.searchsorted(edges, values, side="right"), _edges_in_words(edges)
        inner = map("{} to {}".format, words, words[1:])
        labels = [f"under {words[0]}", *inner, f"{words[-1]} or over"]
        masks = {label: known & (which == index) for index, label in enumerate(labels)}
    parts = [*masks.items(), ("empty", ~known)]
    return {label: rows for label, rows in parts if rows.sum() >= _LEAST_ROWS}


def _edges_in_words(edges: np.ndarray) -> list[str]:
    if edges.dtype.kind == "f":
        step = np.diff(edges).min() if len(edges) > 1 else abs(edges[0]) / 10 or 1
        edges = edges.round(max(0, 2 - int(np.floor(np.log10(step)))))
    return list(map(_shown, edges))


def _shown(value: object) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value.astype("datetime64[s]"), unit="auto"))
    return readable(float(value)) if isinstance(value, np.number) else str(value)
