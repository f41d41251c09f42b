"""From a Gaussian over the weights to predictions, a tile of examples at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from posterity._beliefs.base import Belief
from posterity._errors import warn
from posterity._laplace.inputs import Tree, count, take
from posterity._laplace.linearised import Linearised, in_tiles, positions
from posterity._laplace.links import Link
from posterity._laplace.memory import WORKING_NUMBERS
from posterity._predictive import Component, Predictive

if TYPE_CHECKING:
    from posterity._laplace.gaussian import Gaussian

Array = np.ndarray

_MOST_STRAY = 2.0


@dataclass(frozen=True, eq=False)
class Tiled:
    """Inputs to predict. Each position of each example is a row."""

    tiles: list[Tree]
    wanted: list[Array]
    """For each tile, (examples, positions): which are rows of the prediction."""

    @classmethod
    def of(cls, point: Linearised, pieces: list[Tree]) -> "Tiled":
        for piece in pieces:
            point.check(piece)
        tiles, width = list(in_tiles(point, pieces)), point.heads.width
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


def linearised(belief: "Gaussian", tiled: Tiled, link: Link) -> Predictive:
    """Each row's own law; joint draws come from the same Jacobians when they are asked for."""
    source, joint = _Marginals(belief, tiled, link), partial(_jointly, belief, tiled)
    return Predictive(source, len(tiled), link.weights, index=tiled.index(), joint=joint)


def _jointly(belief: "Gaussian", tiled: Tiled, count: int, rng: np.random.Generator) -> Predictive:
    return Drawn(belief, count, int(rng.integers(2**63))).at(tiled)


def sampled(belief: "Gaussian", tiled: Tiled, link: Link) -> Predictive:
    """Through the network itself, at draws of the weights."""
    probe, few = tiled.tiles[0], Drawn(belief, min(link.draws, 32), link.seed, linear=False)
    mean, covariance = belief.moments(belief.rotate(*belief.point.jacobian(probe)))
    squares = np.mean((few.outputs(probe) - mean) ** 2) * mean.size
    if not (ratio := np.sqrt(squares / np.einsum("roo->", covariance))) <= _MOST_STRAY:
        warn(
            f"Networks with sampled weights stray {ratio:.3g} times as far from the trained "
            "one as the linearised posterior says, because the draws leave the region where "
            "the curvature holds. Use linearized=True, or a larger prior_precision."
        )
    return replace(few, count=link.draws).at(tiled)


@dataclass(frozen=True, eq=False)
class _Marginals:
    belief: "Gaussian"
    tiled: Tiled
    link: Link
    kept: dict[int, tuple[Array, Array]] = field(default_factory=dict)
    """Chunks are often smaller than a tile, and each statistic reads them again."""

    def __call__(self, rows: slice) -> list[Component]:
        parts = [[array[at] for array in self._of(tile)] for tile, at in self.tiled.parts(rows)]
        return [self.link.component(*map(np.concatenate, zip(*parts, strict=True)))]

    def _of(self, tile: int) -> tuple[Array, Array]:
        if (found := self.kept.get(tile)) is None:
            rotated = self.belief.rotate(*self.belief.point.jacobian(self.tiled.tiles[tile]))
            found = self.link.summary(*self.belief.moments(rotated))
            if len(self.kept) * sum(array.size for array in found) > 4 * WORKING_NUMBERS:
                self.kept.popitem()
            self.kept[tile] = found
        return found


@dataclass(frozen=True, eq=False)
class Drawn(Belief):
    """Draws of the whole function. Those of a large network are made again rather than kept."""

    source: "Gaussian"
    count: int
    seed: int
    linear: bool = True
    """Whether they are of the linearised network, in mirrored pairs."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.source.input_shape

    def predict(self, X: Array) -> Predictive:
        return self.at(self.source.tiled(X))

    def at(self, tiled: Tiled) -> Predictive:
        weights = np.full(self.count, 1 / self.count)
        return Predictive(
            partial(self._components, tiled), len(tiled), weights, index=tiled.index()
        )

    def outputs(self, inputs: Tree) -> Array:
        """(draws, rows, outputs)"""
        point, groups = self.source.point, self._kept or self._shifts()
        if not self.linear:
            return np.concatenate([point.outputs(inputs, group) for group in groups])
        mean, jacobian = point.jacobian(inputs)
        moves = np.concatenate([jacobian.push(group).transpose(2, 0, 1) for group in groups])
        moves *= self.source.observation.uncertain
        return mean + np.concatenate([moves, -moves])[: self.count]

    def _components(self, tiled: Tiled, rows: slice) -> list[Component]:
        parts = []
        for tile, at in tiled.parts(rows):
            each = tiled.wanted[tile].shape[1]
            examples = slice(at[0] // each, at[-1] // each + 1)
            outputs = self.outputs(take(tiled.tiles[tile], examples))
            parts.append(outputs[:, at - examples.start * each])
        return [self.source.observation.law(np.concatenate(parts, 1) / self.source.temperature)]

    def _shifts(self) -> Iterator[Array]:
        total, rng = -(-self.count // (1 + self.linear)), np.random.default_rng(self.seed)
        step = max(1, WORKING_NUMBERS // self.source.point.subset.size)
        return (self.source.shifts(min(step, total - i), rng) for i in range(0, total, step))

    @cached_property
    def _kept(self) -> list[Array] | None:
        few = self.count * self.source.point.subset.size <= 8 * WORKING_NUMBERS
        return list(self._shifts()) if few else None
