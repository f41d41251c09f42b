"""The one loop that fits on some rows and predicts the others."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from posterity._checks import measurements
from posterity._checks.measurements import Measurements
from posterity._checks.splits import Split
from posterity._errors import held_warnings
from posterity._predictive import Predictive


class Observed(Protocol):
    """Rows with their targets, whether raw or encoded."""

    @property
    def y(self) -> Any: ...
    @property
    def weight(self) -> np.ndarray | None: ...
    @property
    def censoring(self) -> np.ndarray | None: ...
    def take(self, rows: np.ndarray) -> Self: ...


T = TypeVar("T", bound=Observed)
Result = TypeVar("Result")


def by_fold(table: T, split: Split, work: Callable[[T, T], Result]) -> Iterator[tuple[T, Result]]:
    """Each fold's unseen rows, with `work(seen, unseen)`."""
    for train, test in split.pairs:
        unseen = table.take(test)
        # Warnings would be about the split, or repeat those of the fit on all rows.
        with held_warnings():
            result = work(table.take(train), unseen)
        yield unseen, result


def cross_predict(
    table: T,
    split: Split,
    predict: Callable[[T, T], Predictive],
    *,
    level: float | None = None,
    crps: bool = False,
) -> Measurements:
    """Measure each row of `split.tested` by a fit that has not seen it.

    `predict(seen, unseen)` fits the first rows, and predicts the second in the units of their y.
    The result carries the rows' weights, censoring and clusters, so its `average` and `error`
    allow for them. A prediction that is not finite raises `Breakdown`.
    """
    parts = []
    for fold, (unseen, pred) in enumerate(by_fold(table, split, predict)):
        targets = unseen.y, unseen.weight, unseen.censoring
        parts.append(
            measurements.gather_held_out(pred, *targets, seed=fold, level=level, crps=crps)
        )
    cluster = None if split.cluster is None else split.cluster[split.tested]
    return replace(measurements.joined(parts), on=split.on, by=split.by, cluster=cluster)
