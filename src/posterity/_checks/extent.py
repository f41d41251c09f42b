"""Where the training rows lie, in summary: ranges and gaps by feature, and clusters of rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from posterity._codec import saved_as

# Lengths are in standard deviations of a feature.
_SMALLEST_GAP = 0.05
_LARGEST_TOLERANCE = 0.5
_MOST_GAPS = 32
_ORDINARY_SHARE = 0.02
_REACH_OF_TIME = 1 / 3
_MOST_CLUSTERED_ROWS = 2000
_MOST_MEASURED_ROWS = 20_000
_MOST_CLUSTERS = 200
_ROWS_A_CLUSTER = 10
_LEAST_ROWS_A_CLUSTER = 3
_RADIUS_MARGIN = 1.25
_MOST_SHARES = 20


@saved_as("table.Extent")
@dataclass(frozen=True, eq=False)
class Extent:
    stretches: list[np.ndarray]
    """For each feature, the ends of the stretches that hold data: low, high, low, high, ..."""
    tolerances: np.ndarray
    """For each feature, how far from those stretches an ordinary value may lie."""
    clustered: np.ndarray
    """The features in which distances are measured."""
    centres: np.ndarray
    radii: np.ndarray
    shares: list[np.ndarray | None]
    """For a feature that numbers levels: `level_shares` of the training rows."""

    @classmethod
    def of(
        cls, features: np.ndarray, levels: Sequence[int] = (), times: Collection[Sequence[int]] = ()
    ) -> "Extent":
        """`times` holds the features of each date or time: its trend, and then its cycles."""
        stretches, lonely = zip(*map(_stretches, features.T), strict=True)
        categories = np.flatnonzero(levels)
        apart = [*categories, *(index for indices in times for index in indices)]
        clustered = np.setdiff1d(np.arange(features.shape[1]), apart)
        # Among many features some value is always lonely, so the bar is set for a whole row.
        ordinary = np.sort(np.concatenate([[0.0], *(lonely[index] for index in clustered)]))[::-1]
        least = ordinary[min(int(_ORDINARY_SHARE * len(features)) + 1, len(ordinary) - 1)]
        own = np.clip([gaps.max(initial=0) for gaps in lonely], _SMALLEST_GAP, _LARGEST_TOLERANCE)
        tolerances = np.maximum(own, least)
        tolerances[apart] = np.inf
        for trend, *_ in times:  # Every forecast is past the last date; only a far one is outside.
            tolerances[trend] = max(own[trend], _REACH_OF_TIME * np.ptp(stretches[trend]))
        some = np.random.default_rng(0).permutation(len(features))[:_MOST_MEASURED_ROWS]
        balls = _clusters(features[np.ix_(some, clustered)].astype(float))
        shares = [level_shares(v) if i in categories else None for i, v in enumerate(features.T)]
        return cls(list(stretches), tolerances, clustered, *balls, shares)

    def outside(self, features: np.ndarray) -> np.ndarray:
        """Rows beyond a feature's range, in a gap of it, or far from every cluster."""
        blocks = _squared_distances(features[:, self.clustered], self.centres)
        flags = np.concatenate([(squares > self.radii**2).all(axis=1) for squares in blocks])
        for index, values in enumerate(features.T):
            flags |= self.beyond(index, values)
        return flags

    def beyond(self, feature: int, values: np.ndarray) -> np.ndarray:
        """Marks the values of one feature that are far from all its training values."""
        bounds = np.concatenate([[-np.inf], self.stretches[feature], [np.inf]])
        place = np.searchsorted(bounds[1:-1], values)
        nearest = np.minimum(values - bounds[place], bounds[place + 1] - values)
        return (place % 2 == 0) & (nearest > self.tolerances[feature])


def level_shares(codes: np.ndarray) -> np.ndarray:
    """Of unseen levels, of each of the commonest, and of all the rest."""
    slots = codes.clip(-1, _MOST_SHARES).astype(int) + 1
    return np.bincount(slots, minlength=_MOST_SHARES + 2) / len(codes)


def _stretches(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the stretches, and how far each lonely value lies from its neighbour."""
    ordered = np.sort(values).astype(float)
    steps = np.diff(ordered)
    wide = np.flatnonzero(steps > _SMALLEST_GAP)
    cuts = np.sort(wide[np.argsort(-steps[wide])[:_MOST_GAPS]])
    inner = np.column_stack([ordered[cuts], ordered[cuts + 1]]).ravel()
    nearest = np.fmin(np.r_[np.nan, steps], np.r_[steps, np.nan])
    return np.concatenate([ordered[:1], inner, ordered[-1:]]), nearest[nearest > _SMALLEST_GAP]


def _squared_distances(rows: np.ndarray, centres: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(rows), 2048):
        block = rows[start : start + 2048].astype(float)
        squares = block @ (-2 * centres.T)
        squares += (centres**2).sum(axis=1)
        squares += (block**2).sum(axis=1)[:, None]
        yield squares


def _nearest(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.concatenate([block.argmin(axis=1) for block in _squared_distances(rows, centres)])


def _clusters(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Balls that cover these shuffled rows. No centre is the mean of fewer than three."""
    some = rows[:_MOST_CLUSTERED_ROWS]
    centres = some[: int(np.clip(len(some) // _ROWS_A_CLUSTER, 1, _MOST_CLUSTERS))]
    for least in (1, 1, 1, _LEAST_ROWS_A_CLUSTER):
        members = _nearest(some, centres)
        sums, sizes = np.zeros(centres.shape), np.bincount(members, minlength=len(centres))
        np.add.at(sums, members, some)
        kept = sizes >= min(least, sizes.max())
        centres = sums[kept] / sizes[kept, None]
    members = _nearest(rows, centres)
    distances = np.linalg.norm(rows - centres[members], axis=1)
    # A small cluster hugs its own rows, so none is taken to be tighter than most.
    radii = np.full(len(centres), np.quantile(distances, 0.9))
    np.maximum.at(radii, members, distances)
    return centres, _RADIUS_MARGIN * radii + _SMALLEST_GAP
