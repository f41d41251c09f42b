"""Forecasts that need no model: each series' last value, and its value a season earlier."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from posterity._checks.measurements import Measurements
from posterity._checks.splits import Split
from posterity._estimators.fitted import Fitted
from posterity._estimators.labelled import Labelled
from posterity._estimators.roles import plain_values, typed
from posterity._findings import Finding, Severity
from posterity._findings.rows import BesideNaive

# Quarters, days, months, hours and weeks, in a year, a week or a day.
_SEASONS = (4, 7, 12, 24, 52, 168, 365)
_NOTABLY_WORSE = 1.1


@dataclass(frozen=True, eq=False)
class Naive:
    """Forecasts of the rows of `split.tested`, each from what its fit could have seen."""

    last_value: np.ndarray
    last_season: np.ndarray | None
    season: int | None

    @classmethod
    def of(cls, fitted: Fitted, table: Labelled, split: Split) -> "Naive | None":
        """None unless the split is by time, of numbers that were all observed."""
        time = fitted.roles.time
        if time is None or split.on != "future" or table.classifies or table.censoring is not None:
            return None
        steps = _steps(plain_values(typed(table.X, time)))
        offset = fitted.offset(table.X)
        sizes = np.ones((len(table), 1)) if offset is None else np.exp(offset)[:, None]
        rates = pd.DataFrame(table.y.to_numpy(float) / sizes)
        series = _series(fitted, table.X, steps)
        cells = rates.groupby([steps, series]).mean().rename_axis(["step", "series"])
        step, of_series = (cells.index.get_level_values(name) for name in cells.index.names)
        origins = [steps[test].min() for _, test in split.pairs]

        def forecast(lag: int) -> np.ndarray:
            parts = []
            for origin, (_, test) in zip(origins, split.pairs, strict=True):
                past = step < origin
                latest = cells[past].groupby([of_series[past], step[past] % lag]).last()
                known = latest.reindex(pd.MultiIndex.from_arrays([series[test], steps[test] % lag]))
                # A series with no such value yet takes the average of the others'.
                parts.append(known.fillna(latest.mean()).to_numpy() * sizes[test])
            return np.concatenate(parts)

        def error_before_the_test(lag: int) -> float:
            past = step < origins[0]
            changes = cells[past].groupby([of_series[past], step[past] % lag]).diff()
            return float(np.nan_to_num(changes.abs().mean().sum(min_count=1), nan=np.inf))

        lags = [lag for lag in _SEASONS if 1.5 * lag <= origins[0]]
        season = min(lags, key=error_before_the_test, default=None)
        return cls(forecast(1), None if season is None else forecast(season), season)

    @property
    def by_name(self) -> dict[str, np.ndarray]:
        forecasts = {"last value": self.last_value, "last season": self.last_season}
        return {name: values for name, values in forecasts.items() if values is not None}

    def findings(self, found: Measurements) -> Iterator[Finding]:
        """For each target. It is a warning if the fit errs plainly more than one of these."""
        for target, y in enumerate(found.y.T):
            own = np.abs(y - found.mean[:, target])
            rivals = [np.abs(y - values[:, target]) for values in self.by_name.values()]
            error, last_value, *last_season = (float(found.average(e)) for e in (own, *rivals))
            behind = any(
                error > _NOTABLY_WORSE * found.average(other)
                and found.average(own - other) > 2 * found.error(own - other)
                for other in rivals
            )
            yield BesideNaive(
                severity=Severity.WARNING if behind else Severity.NOTE,
                target=found.named(target),
                error=error,
                last_value=last_value,
                last_season=next(iter(last_season), None),
                season=self.season,
                **found.place,
            )


def _steps(times: np.ndarray) -> np.ndarray:
    """Each row's time, in usual steps from the first. Months count alike, and gaps are kept."""
    distinct, place = np.unique(times, return_inverse=True)
    gaps = np.diff(distinct).astype(float)
    return np.r_[0, np.cumsum(np.maximum(1, np.round(gaps / np.median(gaps))))].astype(int)[place]


def _series(fitted: Fitted, X: pd.DataFrame, steps: np.ndarray) -> np.ndarray:
    """Numbers the series: by the groups, and by categories too where rows still share a time."""
    keys = pd.DataFrame({0: np.zeros(len(X), int)})
    categories = [name for name, kind in fitted.kinds.items() if kind == "category"]
    for name in dict.fromkeys([*fitted.roles.groups, *categories]):
        values = plain_values(typed(X, name))
        shared = keys.assign(step=steps).duplicated().sum()
        parted = shared > keys.assign(step=steps, more=values).duplicated().sum()
        if parted or name in fitted.roles.groups:
            keys[len(keys.columns)] = values
    return keys.groupby(list(keys.columns)).ngroup().to_numpy()
