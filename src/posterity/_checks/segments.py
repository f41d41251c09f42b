"""Coverage within the segments of a column, which an overall figure can hide."""

from typing import NamedTuple

import numpy as np
from scipy import special

from posterity._checks import calibration
from posterity._checks.measurements import LEVEL, Columns, Measurements
from posterity._findings.rows import OnRows, SegmentMissed

_MOST_COLUMNS = 8
_MOST_NUMBERED = 100
_MOST_LEVELS = 8
_BINS = 4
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
    cut = {name: _segments(values) for name, values in found.columns.items()}
    cut = {name: parts for name, parts in cut.items() if len(parts) > 1}

    def importance(name: str) -> float:
        centred = np.nan_to_num(found.mean - found.mean.mean(axis=0), posinf=0, neginf=0)
        sums = [centred[rows].sum(axis=0) ** 2 / rows.sum() for rows in cut[name].values()]
        return float(np.sum(sums / np.maximum(np.sum(centred**2, axis=0), 1e-300)))

    chosen = sorted(cut, key=importance, reverse=True)[:_MOST_COLUMNS]
    chance = 0.01 / max(1, sum(len(cut[name]) for name in chosen))
    segments = []
    for name in chosen:
        for label, rows in cut[name].items():
            part = found.take(rows)
            share, wanted = (float(part.average(values[rows])) for values in (hits, expected))
            count = float(calibration.independent_rows(part, hits[rows]))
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


def _segments(values: np.ndarray) -> dict[str, np.ndarray]:
    """Labels and masks: the commonest levels, or quarters of a number or date."""
    known = np.ones(len(values), bool) if values.dtype == object else ~np.isnan(values)
    distinct, counts = np.unique(values[known], return_counts=True)
    if values.dtype == object or len(distinct) <= _BINS:
        common = distinct[np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])]
        masks = {_shown(level): values == level for level in common}
    else:
        ordered = np.sort(values[known])
        edges = np.unique(ordered[np.arange(1, _BINS) * len(ordered) // _BINS])
        which = np.searchsorted(edges, values, side="right")
        if edges.dtype.kind == "f" and len(edges) > 1:
            edges = edges.round(max(0, 2 - int(np.floor(np.log10(np.diff(edges).min())))))
        ends = list(map(_shown, edges))
        inner = map("{} to {}".format, ends, ends[1:])
        labels = [f"under {ends[0]}", *inner, f"{ends[-1]} or over"]
        masks = {label: known & (which == index) for index, label in enumerate(labels)}
    parts = [*masks.items(), ("empty", ~known)]
    return {label: rows for label, rows in parts if rows.sum() >= _LEAST_ROWS}


def _shown(value: object) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value.astype("datetime64[s]"), unit="auto"))
    return f"{value:,.6g}" if isinstance(value, np.number) else str(value)
