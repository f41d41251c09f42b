"""New inputs, cut into tiles of as many examples as can be differentiated at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from posterity._laplace.inputs import Tree, count, each, signature, take
from posterity._laplace.linearised import Linearised, positions

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Tiled:
    """Inputs to predict. Each position of each example is a row."""

    tiles: list[Tree]
    wanted: list[Array]
    """For each tile, (examples, positions): which are rows of the prediction."""

    @classmethod
    def of(cls, point: Linearised, X: Any) -> "Tiled":
        """From inputs as the user gave them, or from a loader."""
        for piece in (pieces := point.form.pieces(X)):
            point.check(piece)
        tiles, width = list(_in_tiles(point, pieces)), point.heads.width
        return cls(tiles, [np.ones((count(t), positions(point, width, t)), bool) for t in tiles])

    @cached_property
    def starts(self) -> Array:
        return np.cumsum([0, *map(np.count_nonzero, self.wanted)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def parts(self, rows: slice) -> Iterator[tuple[int, Array]]:
        """The tiles that hold these rows, and the rows' places in each."""
        first, last = np.searchsorted(self.starts, [rows.start, rows.stop - 1], side="right") - 1
        for tile in range(first, last + 1):
            low, high = (max(0, end - self.starts[tile]) for end in (rows.start, rows.stop))
            if len(places := np.flatnonzero(self.wanted[tile])[low:high]):
                yield tile, places

    def index(self) -> Any:
        if all(wanted.shape[1] == 1 for wanted in self.wanted):
            return None
        import pandas as pd

        firsts = np.cumsum([0, *map(len, self.wanted[:-1])])
        pairs = [
            np.argwhere(w) + np.array([i, 0]) for w, i in zip(self.wanted, firsts, strict=True)
        ]
        return pd.MultiIndex.from_arrays(np.concatenate(pairs).T, names=["example", "position"])


def _in_tiles(point: Linearised, pieces: list[Tree]) -> Iterator[Tree]:
    for _, run in groupby(pieces, signature):
        piece = each(lambda *leaves: np.concatenate(leaves), *run)
        size = point.cost(piece).tile
        yield from (take(piece, slice(i, i + size)) for i in range(0, count(piece), size))
