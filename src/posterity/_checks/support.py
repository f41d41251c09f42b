"""Where the training rows lie, in summary: ranges and gaps by feature, and clusters of rows."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.cluster.vq import kmeans2, vq

# Lengths are in standard deviations of a feature.
_SMALLEST_GAP = 0.05
_LARGEST_TOLERANCE = 0.5
_MOST_GAPS = 32
_MOST_CLUSTERED_ROWS = 5000
_MOST_CLUSTERS = 200
_ROWS_A_CLUSTER = 10
_LEAST_ROWS_A_CLUSTER = 3
_RADIUS_MARGIN = 1.25


@dataclass(frozen=True, eq=False)
class Support:
    stretches: list[np.ndarray]
    """For each feature, the ends of the stretches that hold data: low, high, low, high, ..."""
    spacings: np.ndarray
    """For each feature, the distance within which nine training values in ten have another."""
    tolerances: np.ndarray
    """For each feature, how far from the others the loneliest training value lies."""
    centres: np.ndarray
    radii: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> "Support":
        stretches, spacings, tolerances = zip(*map(_stretches, features.T), strict=True)
        return cls(list(stretches), np.array(spacings), np.array(tolerances), *_clusters(features))

    def gaps(self, features: np.ndarray) -> np.ndarray:
        """(rows, features): how far each value lies from any training value of its feature."""
        distances = np.zeros(features.shape)
        for index, ends in enumerate(self.stretches):
            values = features[:, index]
            place = np.searchsorted(ends, values)
            bounds = np.concatenate([[-np.inf], ends, [np.inf]])
            nearest = np.minimum(values - bounds[place], bounds[place + 1] - values)
            distances[:, index] = np.where(place % 2 == 0, nearest, 0)
        return distances

    def outside(self, features: np.ndarray) -> np.ndarray:
        """Rows beyond a feature's range, in a gap of it, or far from every cluster."""
        flags = np.empty(len(features), bool)
        for start in range(0, len(features), 4096):
            rows = features[start : start + 4096].astype(float)
            squares = (rows**2).sum(1)[:, None] - 2 * rows @ self.centres.T
            far = (squares + (self.centres**2).sum(1) > self.radii**2).all(axis=1)
            flags[start : start + 4096] = far | (self.gaps(rows) > self.tolerances).any(axis=1)
        return flags

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Support":
        return cls(**state)


def _stretches(values: np.ndarray) -> tuple[np.ndarray, float, float]:
    distinct, counts = np.unique(values, return_counts=True)
    steps = np.diff(distinct)
    widest = np.argsort(-steps)[:_MOST_GAPS]
    cuts = np.sort(widest[steps[widest] > _SMALLEST_GAP])
    inner = np.column_stack([distinct[cuts], distinct[cuts + 1]]).ravel()
    around = np.concatenate([[np.inf], steps, [np.inf]])
    nearest = np.where(counts == 1, np.minimum(around[:-1], around[1:]), 0).clip(
        0, _LARGEST_TOLERANCE
    )
    spacing = np.quantile(nearest, 0.9, weights=counts, method="inverted_cdf")
    ends = np.concatenate([distinct[:1], inner, distinct[-1:]]).astype(float)
    return ends, float(spacing), max(float(nearest.max()), _SMALLEST_GAP)


def _clusters(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Balls that cover the training rows. No centre is the mean of fewer than three rows."""
    rng = np.random.default_rng(0)
    rows = features[rng.permutation(len(features))[:_MOST_CLUSTERED_ROWS]].astype(float)
    count = int(np.clip(len(rows) // _ROWS_A_CLUSTER, 1, _MOST_CLUSTERS))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Empty clusters are dropped just below.
        centres, members = kmeans2(rows, rows[:count], iter=5, minit="matrix")
    sizes = np.bincount(members, minlength=count)
    centres = centres[sizes >= min(_LEAST_ROWS_A_CLUSTER, int(sizes.max()))]
    members, distances = vq(features, centres.astype(features.dtype))
    # A small cluster hugs its own rows, so none is taken to be tighter than most.
    radii = np.full(len(centres), np.quantile(distances, 0.9), float)
    np.maximum.at(radii, members, distances)
    return centres, _RADIUS_MARGIN * radii + _SMALLEST_GAP
