"""How the process sees encoded rows: a place to measure distances from, and raw lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posterity._codec import saved_as
from posterity._model.table.columns import Column, Curve, Levels

# A category with more is left to the network, whose look-ups cost nothing for each level.
MOST_LEVELS = 32


class Seen(NamedTuple):
    """Each is (rows, inputs). A number is one input, and a category has one for each level."""

    places: np.ndarray
    lines: np.ndarray


@saved_as("process.Inputs")
@dataclass(frozen=True, eq=False)
class Inputs:
    columns: tuple[Column, ...]
    """For each encoded feature, its levels, or a curve whose one term is the raw line."""

    @property
    def owners(self) -> np.ndarray:
        """For each input, the number of its feature among those that the process uses."""
        counts = [count for count in _counts(self.columns) if count]
        return np.repeat(np.arange(len(counts)), counts)

    def of(self, X: np.ndarray) -> Seen:
        places, lines = [], []
        for column, count, x in zip(self.columns, _counts(self.columns), X.T, strict=True):
            if isinstance(column, Curve):
                raw, knots = column.raw(np, x.astype(float)), column.raw(np, column.knots)
                places.append(x[:, None])
                lines.append(np.interp(raw, knots, column.basis[:, 0])[:, None])
            elif count:  # An unseen level is equally far from all the known ones.
                places.append(x[:, None] == np.arange(count))
                lines.append(places[-1])
        return Seen(np.hstack(places).astype(float), np.hstack(lines).astype(float))


def _counts(columns: Sequence[Column]) -> list[int]:
    return [c.count * (c.count <= MOST_LEVELS) if isinstance(c, Levels) else 1 for c in columns]
