"""From a Gaussian over the weights to predictions, a tile of examples at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from posterity._beliefs.base import Belief
from posterity._errors import PosterityError, warn
from posterity._laplace import sketch
from posterity._laplace.covariance import Covariance
from posterity._laplace.inputs import Tree, take
from posterity._laplace.links import Pushforward
from posterity._laplace.memory import WORKING_NUMBERS
from posterity._laplace.tiled import Tiled
from posterity._predictive import Component, Predictive

Array = np.ndarray

_MOST_STRAY = 2.0


def linearised(covariance: Covariance, link: Pushforward, tiled: Tiled) -> Predictive:
    """Each row's own law; joint draws come from the same Jacobians when they are asked for."""
    if covariance.point.sketched:
        return Drawn(covariance, link, link.draws, link.seed).at(tiled)
    source, joint = _Marginals(covariance, link, tiled), partial(_jointly, covariance, link, tiled)
    return Predictive(source, len(tiled), link.weights, joint=joint, **tiled.labels())


def _jointly(
    covariance: Covariance, link: Pushforward, tiled: Tiled, count: int, rng: np.random.Generator
) -> Predictive:
    return Drawn(covariance, link, count, int(rng.integers(2**63))).at(tiled)


def sampled(covariance: Covariance, link: Pushforward, tiled: Tiled) -> Predictive:
    """Through the network itself, at draws of the weights."""
    if covariance.point.sketched:
        raise PosterityError("With so many classes, only linearized=True fits in memory.")
    probe = tiled.tiles[0]
    few = Drawn(covariance, link, min(link.draws, 32), link.seed, linear=False)
    mean, linear = covariance.at(probe)
    squares = np.mean((few.outputs(probe) - mean) ** 2) * mean.size
    if not (ratio := np.sqrt(squares / np.einsum("roo->", linear))) <= _MOST_STRAY:
        warn(
            f"Networks with sampled weights stray {ratio:.3g} times as far from the trained "
            "one as the linearised posterior says, because the draws leave the region where "
            "the curvature holds. Use linearized=True, or a larger prior_precision."
        )
    return replace(few, count=link.draws).at(tiled)


@dataclass(frozen=True, eq=False)
class _Marginals:
    covariance: Covariance
    link: Pushforward
    tiled: Tiled
    kept: dict[int, tuple[Array, Array]] = field(default_factory=dict)
    """Chunks are often smaller than a tile, and each statistic reads them again."""

    def __call__(self, rows: slice) -> list[Component]:
        parts = [
            [array.take(at, 0) for array in self._of(tile)] for tile, at in self.tiled.parts(rows)
        ]
        return [self.link.component(*map(np.concatenate, zip(*parts, strict=True)))]

    def _of(self, tile: int) -> tuple[Array, Array]:
        if (found := self.kept.get(tile)) is None:
            found = self.link.summary(*self.covariance.at(self.tiled.tiles[tile]))
            if len(self.kept) * sum(array.size for array in found) > 4 * WORKING_NUMBERS:
                self.kept.popitem()
            self.kept[tile] = found
        return found


@dataclass(frozen=True, eq=False)
class Drawn(Belief):
    """Draws of the whole function. Those of a large network are made again rather than kept."""

    covariance: Covariance
    link: Pushforward
    count: int
    seed: int
    linear: bool = True
    """Whether they are of the linearised network, in mirrored pairs."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.covariance.point.form.input_shape

    def predict(self, X: Array) -> Predictive:
        return self.at(Tiled.of(self.covariance.point, X))

    def at(self, tiled: Tiled) -> Predictive:
        weights = np.full(self.count, 1 / self.count)
        point = self.covariance.point
        source = _OfSketch(self, tiled) if point.sketched else partial(self._components, tiled)
        return Predictive(source, len(tiled), weights, width=point.heads.width, **tiled.labels())

    def moves(self, tiled: Tiled, tile: int) -> tuple[Array, list[Array]]:
        """As `sketch.moves`, at the wanted rows of a tile."""
        rows, shifts = np.flatnonzero(tiled.wanted[tile]), self._kept or self._shifts()
        return sketch.moves(self.covariance.point, tiled.tiles[tile], shifts, rows)

    def outputs(self, inputs: Tree) -> Array:
        """(draws, rows, outputs)"""
        point, groups = self.covariance.point, self._kept or self._shifts()
        if not self.linear:
            return np.concatenate([point.outputs(inputs, group) for group in groups])
        mean, jacobian = point.jacobian(inputs)
        moves = np.concatenate([jacobian.push(group).transpose(2, 0, 1) for group in groups])
        moves *= self.link.observation.uncertain
        return mean + np.concatenate([moves, -moves])[: self.count]

    def _components(self, tiled: Tiled, rows: slice) -> list[Component]:
        parts = []
        for tile, at in tiled.parts(rows):
            each = tiled.wanted[tile].shape[1]
            examples = slice(at[0] // each, at[-1] // each + 1)
            outputs = self.outputs(take(tiled.tiles[tile], examples))
            parts.append(outputs[:, at - examples.start * each])
        return [self.link.at_draws(np.concatenate(parts, 1))]

    def _shifts(self) -> Iterator[Array]:
        total, rng = -(-self.count // (1 + self.linear)), np.random.default_rng(self.seed)
        step = max(1, WORKING_NUMBERS // self.covariance.point.subset.size)
        return (self.covariance.shifts(min(step, total - i), rng) for i in range(0, total, step))

    @cached_property
    def _kept(self) -> list[Array] | None:
        few = self.count * self.covariance.point.subset.size <= 8 * WORKING_NUMBERS
        return list(self._shifts()) if few else None


@dataclass(eq=False)
class _OfSketch:
    draws: Drawn
    tiled: Tiled
    last: tuple[int, Array, list[Array]] | None = None
    """The moves of the latest tile, which has many chunks of rows."""

    def __call__(self, rows: slice) -> list[Component]:
        parts = []
        for tile, at in self.tiled.parts(rows):
            if self.last is None or self.last[0] != tile:
                self.last = None  # Its memory is freed first.
                self.last = tile, *self.draws.moves(self.tiled, tile)
            among_wanted = np.searchsorted(np.flatnonzero(self.tiled.wanted[tile]), at)
            parts.append(sketch.drawn(*self.last[1:], among_wanted)[: self.draws.count])
        return [self.draws.link.at_draws(np.concatenate(parts, 1))]
