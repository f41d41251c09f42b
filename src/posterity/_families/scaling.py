"""The way from a numeric target to a model's units, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from posterity import _predictive
from posterity._codec import saved_as
from posterity._encoding.grids import point_mass, resolution
from posterity._encoding.rows import Rows
from posterity._errors import PosterityError
from posterity._findings import Finding
from posterity._findings.tables import FarTargets, PointMass
from posterity._predictive import Component

# Below this share of the target's spread, noise is lost in the rounding of single precision.
LEAST_RESOLUTION = 1e-4
_FAR = 8


@saved_as("table.Scaling")
@dataclass(frozen=True, eq=False)
class Scaling:
    """The model sees (y − shift) / factor, or the same of log y. Both are shaped (targets,)."""

    shift: np.ndarray
    factor: np.ndarray
    log: bool = False

    @classmethod
    def by(cls, factor: np.ndarray) -> "Scaling":
        return cls(np.zeros(len(factor)), factor)

    def forward(self, y: np.ndarray) -> np.ndarray:
        return ((np.log(y) if self.log else y) - self.shift) / self.factor

    def back(self, parts: list[Component], rows: slice) -> list[Component]:
        restored = [part.affine(self.shift, self.factor) for part in parts]
        return [_predictive.LogNormal(**p.parameters()) for p in restored] if self.log else restored


def far_targets(y: np.ndarray) -> np.ndarray:
    """Marks the few values that lie many times as far from the median as all the others.

    A long tail has no such gap, and more rows than these may be a group that the inputs explain.
    """
    distances = np.abs(y - np.median(y, axis=0))
    few = min(len(y) // 8, max(3, len(y) // 100))
    last = np.sort(distances, axis=0)[-few - 1 :]
    gaps = (last[1:] > _FAR * last[:-1]) & (last[:-1] > 0)
    return distances >= np.where(gaps, last[1:], np.inf).min(axis=0, initial=np.inf)


def standardising(y: np.ndarray, weight: np.ndarray, *, robust: bool = True) -> Scaling:
    """To mean 0 and sd 1; if `robust`, among the values that are not `far_targets`."""
    weights = weight[:, None] * np.where(far_targets(y) & robust, 0.0, 1.0)
    shift = np.average(y, axis=0, weights=weights)
    return Scaling(shift, np.sqrt(np.average((y - shift) ** 2, axis=0, weights=weights)))


def mean_rate(y: np.ndarray, weight: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
    """(targets,): the mean of y at an exposure of one; of half an event if all are zero."""
    total = weight @ y
    return np.where(total > 0, total, 0.5) / np.sum(
        weight * np.exp(0 if offset is None else offset)
    )


def steps(y: np.ndarray) -> np.ndarray:
    """(targets,): the step in which each was recorded, or 0."""
    return np.array([resolution(column) for column in y.T])


def check_continuous(rows: Rows) -> list[Finding]:
    """Refuse a constant target, and find point masses, which no density describes."""
    y = rows.y
    if (constant := np.ptp(y, axis=0) == 0).any():
        raise PosterityError(
            f"The target is {y[0][constant][0]:g} in every row (n_samples={len(y)}), so there is "
            "nothing to learn and no noise to measure. Check that it is the right column."
        )
    seen = y if rows.censoring is None else np.where(rows.censoring == 0, y, np.nan)
    masses = filter(None, map(point_mass, seen.T))
    return [PointMass(value=value, share=share) for value, share in masses]


def name_far_targets(y: np.ndarray) -> list[Finding]:
    findings: list[Finding] = []
    for values, far in zip(y.T, far_targets(y).T, strict=True):
        if far.any():
            examples = sorted(set(values[far].tolist()), key=abs, reverse=True)[:3]
            others: dict[str, Any] = {
                "low": float(values[~far].min()),
                "high": float(values[~far].max()),
            }
            findings.append(FarTargets(count=int(far.sum()), examples=examples, **others))
    return findings
