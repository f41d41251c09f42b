"""The average prediction over a table's rows, as one column is set to each of many values."""

from typing import Any

import numpy as np
import pandas as pd

from posterity._decisions.quantity import Quantity
from posterity._decisions.subject import Subject
from posterity._errors import held_warnings
from posterity._predictive import by_chunk, draw_sums

_ANCHORS = 3
_ROUGH_DRAWS = 4


def averages_along(
    subject: Subject,
    name: Any,
    values: pd.Index,
    quantity: Quantity,
    sample: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """(values, draws, outputs)

    Every row at every value would be slow, and a sample's average can lie far outside the band.
    So all rows are averaged at a few anchors, and a sample gives only the shape between them.
    """
    count = len(subject.frame)
    equal = np.full(count, 1 / count)
    if count * len(values) <= count * _ANCHORS + sample * len(values):
        return _averages(subject, name, values, quantity, equal)
    anchors = np.linspace(0, len(values) - 1, _ANCHORS).astype(int)
    exact = _averages(subject, name, values[anchors], quantity, equal)
    with held_warnings():  # All the rows have said it.
        rough = subject.with_draws(_ROUGH_DRAWS, rng).set_to(name, values[anchors[1]])
        guide = by_chunk(rough.predict(rough.frame), lambda chunk, _: chunk.average(quantity))
        rows, weights = _spread_over(guide[:, 0], sample, rng)
        curve = _averages(subject.take(rows), name, values, quantity, weights)
    between = [np.interp(np.arange(len(values)), anchors, one) for one in np.eye(_ANCHORS)]
    return curve + np.einsum("av,adk->vdk", between, exact - curve[anchors])


def _averages(
    subject: Subject, name: Any, values: pd.Index, quantity: Quantity, weights: np.ndarray
) -> np.ndarray:
    pieces = []
    for pred in subject.predict_along(name, values):
        value, row = np.divmod(np.arange(len(pred)), len(weights))
        pieces.append(draw_sums(pred, quantity, weights[row], value))
    return np.concatenate(pieces)


def _spread_over(
    guide: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows from the lowest prediction to the highest, and the share of the table that each stands
    for. The few extreme rows that can rule an average are taken more often, and weigh less."""
    distance = np.abs(guide - np.median(guide))
    chance = 1 + distance / (distance.mean() or 1)
    order = np.argsort(guide, kind="stable")
    ends = np.cumsum(chance[order])
    rows = order[np.searchsorted(ends / ends[-1], (np.arange(count) + rng.random()) / count)]
    return rows, 1 / chance[rows] / np.sum(1 / chance[rows])
