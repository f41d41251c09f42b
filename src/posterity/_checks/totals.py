"""Does the predicted total match the actual one, over all rows and within each segment?

A gap must be both beyond chance and large. It is measured as a share of the total of an amount,
or in sds of a target that can be negative.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from posterity._checks import segments
from posterity._checks.measurements import Measurements
from posterity._findings import Finding, Severity, fault_if
from posterity._findings.rows import (
    Bias,
    Biased,
    OnRows,
    SegmentBiased,
    Total,
    TotalInDoubt,
    TotalUnclear,
)

_CHANCE = 0.002
_NOTABLE, _PLAIN = 0.1, 0.2
# A gap in sds, or in probability, counts for this much of one in shares of a total.
_WORTH_OF_AN_SD, _LEAST_PROBABILITY = 0.5, 0.02
# One large value alone can put a total a whole standard error off.
_EXCUSED_ERRORS = 1.5

# The chance of a false alarm over all the segments together.
_CHANCE_BY_SEGMENT = 0.02
_MOST_COLUMNS, _PAIRED_COLUMNS = 100, 4
_LEAST_ROWS, _LEAST_UNITS = 20, 6
_FAR_TAIL = 0.02

_Masks = dict[tuple[tuple[str, ...], tuple[str, ...]], np.ndarray]
"""The rows of segments, by their columns and their labels."""


class Gap(NamedTuple):
    """Means over some rows, each shaped (targets or classes,)."""

    actual: np.ndarray
    predicted: np.ndarray
    error: np.ndarray
    """The standard error of their difference."""

    @classmethod
    def of(cls, found: Measurements, least_cap: np.ndarray | float = 0.0) -> "Gap":
        actual, predicted = found.average(found.y), found.average(found.mean)
        error = found.error(found.y - found.mean)
        variance = found.mean * (1 - found.mean) if found.pit is None else found.noise
        if variance is not None:
            # Few rows often lack the rare large values of a long tail, and then look too low and
            # too steady. So the fit's own noise counts as well, up to a cap.
            own = np.sqrt(found.average(variance) / found.effective_rows)
            own = np.fmin(own, 3 * np.fmax(error, least_cap))
            error = np.where(predicted > actual, np.fmax(error, own), error)
        return cls(actual, predicted, error)

    @property
    def score(self) -> np.ndarray:
        return np.nan_to_num(np.abs(self.predicted - self.actual) / self.error)


def _measurable(found: Measurements) -> bool:
    return len(found) > 1 and not (found.censored is not None and found.censored.any())


def _amounts_and_sds(found: Measurements) -> tuple[np.ndarray, np.ndarray]:
    actual = found.average(found.y)
    amount = (found.y >= 0).all(axis=0) & (actual > 0)
    return amount, np.sqrt(found.average((found.y - actual) ** 2))


def is_of_training(finding: Finding) -> bool:
    return isinstance(finding, Bias) and finding.on == "training"


def overall(found: Measurements) -> Iterator[OnRows]:
    if not _measurable(found):
        return
    training, classes = found.on == "training", found.pit is None
    with np.errstate(all="ignore"):
        gap, (amount, sd) = Gap.of(found), _amounts_and_sds(found)
        unit, excess = np.where(amount, gap.actual, sd), gap.predicted - gap.actual
        bias = np.where(unit > 0, excess / unit, 0)
        sure = gap.score > -special.stdtrit(max(found.units - 1, 1), _CHANCE / 2 / len(bias))
        excused = 0 if training else _EXCUSED_ERRORS * found.error(found.y - found.mean)
    size = np.abs(np.nan_to_num(bias, nan=np.inf)) * np.where(amount, 1, _WORTH_OF_AN_SD)
    if classes:  # A rare class is easily off by a large share of its own few rows.
        size = np.where(sure & (np.abs(excess) > _LEAST_PROBABILITY), size, 0)
    at = int(np.argmax(np.where(sure & (size > _NOTABLE), np.inf, 0) + size))
    if classes and not size[at]:
        at = int(np.argmax(np.abs(excess) - 1e-9 * gap.actual))
    values: dict[str, Any] = {
        "target": found.named(at),
        "classes": classes,
        "label": found.classes[at] if found.classes else None,
        "amount": bool(amount[at]),
        "bias": float(bias[at]),
        "error": float(gap.error[at] / unit[at]) if unit[at] else 0.0,
    }
    if sure[at] and size[at] > _NOTABLE:
        plain = size[at] > _PLAIN and amount[at] and not classes
        yield Biased(severity=fault_if(plain, Severity.WARNING), **values)
    # Less is forgiven on training rows, whose total the fit was shown.
    elif size[at] > (0.15 if training else _PLAIN) and (np.abs(excess) > excused)[at]:
        yield TotalInDoubt(**values)
    elif not training:
        yield (Total if size[at] <= _NOTABLE else TotalUnclear)(**values)


class SegmentTotal(NamedTuple):
    columns: tuple[str, ...]
    """One column, or a pair."""
    labels: tuple[str, ...]
    rows: int
    gap: Gap
    off: np.ndarray
    """For each target or class: 0, or the size of a gap that is large and beyond chance."""


@np.errstate(all="ignore")
def by_segment(found: Measurements) -> list[SegmentTotal]:
    """In each level or range of a column, and in each pair of those of the strongest columns.

    The strongest come first. A column that the fit ignores is looked at too, since it may be the
    one that the fit has missed.
    """
    if not _measurable(found):
        return []
    cut = segments.ranked(found, found.y, ends=True)
    names = list(cut)[:_MOST_COLUMNS]
    singles: list[_Masks] = [
        {((name,), (label,)): rows for label, rows in cut[name].items()} for name in names
    ]
    coarse = {name: segments.of_column(found.columns[name], 2) for name in names[:_PAIRED_COLUMNS]}
    pairs: list[_Masks] = [
        {
            ((one, other), (first, second)): rows & more
            for first, rows in coarse[one].items()
            for second, more in coarse[other].items()
        }
        for one, other in combinations(coarse, 2)
    ]
    judge, results = _Judge(replace(found, columns={}, X=None)), []
    # Single columns and pairs each get half of the chance, which is then shared by the columns,
    # and within a column by its segments.
    for family in (singles, pairs):
        for masks in family:
            masks = {key: rows for key, rows in masks.items() if rows.sum() >= _LEAST_ROWS}
            for (columns, labels), rows in masks.items():
                chance = _CHANCE_BY_SEGMENT / 2 / len(family) / len(masks)
                gap, off = judge.of(rows, chance)
                results.append(SegmentTotal(columns, labels, int(rows.sum()), gap, off))
    return results


class _Judge:
    """What all the segments of some rows are measured against."""

    def __init__(self, found: Measurements) -> None:
        self.found, self.whole = found, Gap.of(found)
        self.amount, self.sd = _amounts_and_sds(found)
        self.residual_sd = np.sqrt(found.average((found.y - found.mean) ** 2))

    def of(self, rows: np.ndarray, chance: float) -> tuple[Gap, np.ndarray]:
        found, part = self.found, self.found.take(np.flatnonzero(rows))
        share, chance = part.weight.sum() / found.weight.sum(), chance / len(self.sd)
        gap = Gap.of(part, self.residual_sd / np.sqrt(part.effective_rows))
        if part.units < _LEAST_UNITS or share == 1:
            return gap, np.zeros(len(self.sd))
        if found.on == "training":  # The fit was shown the overall total, which leaves less free.
            gap = gap._replace(error=gap.error * np.sqrt(1 - share))
        sure = gap.score > -special.stdtrit(part.units - 1, chance / 2)
        sure |= (gap.score > _EXCUSED_ERRORS) & self._tail_agrees(part, gap, chance)
        # Two arms that are each 6% off, in opposite ways, differ by 12% too little.
        actual, predicted = (
            (whole - share * own) / (1 - share)
            for whole, own in zip(self.whole[:2], gap[:2], strict=True)
        )
        own, rest = self._bias(gap.actual, gap.predicted), self._bias(actual, predicted)
        size = np.fmax(np.abs(own), np.fmin(np.abs(own - rest), 2 * np.abs(own)))
        if found.pit is None:
            sure &= np.abs(gap.predicted - gap.actual) > 2 * _LEAST_PROBABILITY
        return gap, np.where(sure & (size > _NOTABLE), size, 0)

    def _bias(self, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """In the unit that makes it larger, so that an amount far from zero is judged too."""
        excess = predicted - actual
        of_total = np.where(self.amount, np.abs(excess) / np.fmax(actual, predicted), 0)
        return np.sign(excess) * np.fmax(of_total, _WORTH_OF_AN_SD * np.abs(excess) / self.sd)

    def _tail_agrees(self, part: Measurements, gap: Gap, chance: float) -> np.ndarray | bool:
        """Whether the segment has too many or too few of the rows far above their prediction.

        The total of a long-tailed amount is too noisy to show much, but this count is not.
        """
        if self.found.pit is None or part.pit is None or part.cluster is not None:
            return False
        own, total = (np.sum(pit > 1 - _FAR_TAIL, axis=0) for pit in (part.pit, self.found.pit))
        share = len(part) / len(self.found)
        as_few, as_many = special.bdtr(own, total, share), special.bdtrc(own - 1, total, share)
        return np.where(gap.predicted > gap.actual, as_few, as_many) < chance / 2


def check_segments(found: Measurements) -> list[OnRows]:
    if not (off := [segment for segment in by_segment(found) if segment.off.any()]):
        return []
    # One column is easier to act on than a pair, and a large segment matters more than a small.
    worst = max(off, key=lambda one: (len(one.columns) == 1, one.off.max() * np.sqrt(one.rows)))
    at = int(worst.off.argmax())
    clauses = (f"{name!r} is {label}" for name, label in zip(*worst[:2], strict=True))
    return [
        SegmentBiased(
            where=" and ".join(clauses),
            columns=list(dict.fromkeys(name for one in (worst, *off) for name in one.columns)),
            target=found.named(at),
            label=(found.classes[at] if found.classes else str(at)) if found.pit is None else None,
            actual=float(worst.gap.actual[at]),
            predicted=float(worst.gap.predicted[at]),
            rows=worst.rows,
            on=found.on,
            by=found.by,
        )
    ]
