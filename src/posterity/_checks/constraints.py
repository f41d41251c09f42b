"""Do the data run against a monotone constraint?

Where they do, the fit is flat, so its residuals move the wrong way as the column grows.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
from scipy import special

from posterity._checks.measurements import Measurements
from posterity._findings.tables import ConstraintContradicted

_CHANCE = 0.01
_RANGES, _LEAST_ROWS = 6, 15
_NOTABLE_SDS = 0.1


def check(found: Measurements, directions: Mapping[str, int]) -> Iterator[ConstraintContradicted]:
    """For classes, the mean is that of a class's place in their order."""
    residuals = found.y - found.mean
    if found.pit is None:
        residuals = residuals @ np.arange(residuals.shape[1])[:, None]
    elif found.censored is not None:  # Its bound says nothing of a residual, but its CDF does.
        residuals = (found.pit - 0.5) * np.sqrt(12) * found.y.std(axis=0)
    for name, direction in directions.items():
        values = found.columns[name]
        if values.dtype == object:  # A boolean.
            values = np.select([values == "True", values == "False"], [1.0, 0.0], np.nan)
        edges = np.unique(np.nanquantile(values, np.linspace(0, 1, _RANGES + 1), method="lower"))
        places = np.searchsorted(edges[1:-1] if len(edges) > _RANGES else edges, values)
        ranges = [np.flatnonzero((places == at) & ~np.isnan(values)) for at in np.unique(places)]
        summaries = [
            (np.median(values[rows]), part.average(residuals[rows]), part.error(residuals[rows]))
            for rows in ranges
            if len(part := found.take(rows)) >= _LEAST_ROWS
        ]
        pairs = [
            (float(score), float(gap), float(low[0]), float(high[0]))
            for low, high in combinations(summaries, 2)
            for gap, error, sd in zip(
                direction * (low[1] - high[1]),
                np.hypot(low[2], high[2]),
                residuals.std(axis=0),
                strict=True,
            )
            if gap > _NOTABLE_SDS * sd and np.isfinite(score := gap / error)
        ]
        looks = len(directions) * residuals.shape[1] * max(1, special.comb(len(summaries), 2))
        if pairs and (worst := max(pairs))[0] > -special.ndtri(_CHANCE / looks):
            _, gap, start, end = worst
            yield ConstraintContradicted(
                column=name, direction=direction, start=start, end=end, gap=gap
            )
