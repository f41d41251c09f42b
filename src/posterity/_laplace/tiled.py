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
    point: Linearised

    @classmethod
    def of(cls, point: Linearised, X: Any) -> "Tiled":
        """From inputs as the user gave them, or from a loader."""
        for piece in (pieces := point.form.pieces(X)):
            point.check(piece)
        tiles, width = list(_in_tiles(point, pieces)), point.heads.width
        wanted = [np.ones((count(t), positions(point, width, t)), bool) for t in tiles]
        return cls(tiles, wanted, point)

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
            size = self.wanted[tile].size
            if self.starts[tile + 1] - self.starts[tile] == size:
                yield tile, np.arange(low, min(high, size))
            elif len(places := np.flatnonzero(self.wanted[tile])[low:high]):
                yield tile, places

    def only(self, examples: Array) -> "Tiled":
        """The examples at these places, which must be in order."""
        tiles, wanted, start = [], [], 0
        for tile, marks in zip(self.tiles, self.wanted, strict=True):
            own = examples[(examples >= start) & (examples < start + len(marks))] - start
            start += len(marks)
            tiles += [take(tile, own)] * bool(len(own))
            wanted += list(marks[own])
        tiles = list(_in_tiles(self.point, tiles))
        ends = np.cumsum([count(tile) for tile in tiles])
        marked = [
            np.stack(wanted[end - count(t) : end]) for t, end in zip(tiles, ends, strict=True)
        ]
        return Tiled(tiles, marked, self.point)

    def index(self) -> Any:
        if all(wanted.shape[1] == 1 for wanted in self.wanted):
            return None
        import pandas as pd

        firsts = np.cumsum([0, *map(len, self.wanted)])
        found = [
            np.divmod(np.flatnonzero(wanted) + first * wanted.shape[1], wanted.shape[1])
            for wanted, first in zip(self.wanted, firsts, strict=False)
        ]
        codes = [np.concatenate(part) for part in zip(*found, strict=True)]
        levels = [pd.RangeIndex(part.max() + 1) for part in codes]
        return pd.MultiIndex(levels, codes, names=["example", "position"], verify_integrity=False)

    def unflatten(self, values: Array) -> Array | list[Array]:
        """(..., rows, columns) in the network's shape; a list by example if their shapes differ."""
        point, (*lead, _, columns) = self.point, values.shape
        parts = []
        for tile, part in zip(self.tiles, np.split(values, self.starts[1:-1], -2), strict=True):
            part = part.reshape(*lead, count(tile), -1, columns)
            shape = point.output_shape(tile) or ()
            parts.append(point.layout.unflatten(part, shape, point.heads.width))
        axis = len(lead)
        if len({part.shape[axis + 1 :] for part in parts}) == 1:
            return np.concatenate(parts, axis)
        return [example for part in parts for example in np.moveaxis(part, axis, 0)]

    def labels(self) -> dict[str, Any]:
        """The options that tell a `Predictive` where its rows belong."""
        return {"index": self.index(), "unflatten": self.unflatten}


def _in_tiles(point: Linearised, pieces: list[Tree]) -> Iterator[Tree]:
    for _, run in groupby(pieces, signature):
        piece = each(lambda *leaves: np.concatenate(leaves), *run)
        size = point.cost(piece).tile
        yield from (take(piece, slice(i, i + size)) for i in range(0, count(piece), size))
