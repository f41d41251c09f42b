"""Passes of a network over labelled rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from posterity._encoding.rows import Rows
from posterity._errors import PosterityError
from posterity._laplace import memory, sketch
from posterity._laplace.batches import Batch, Batches
from posterity._laplace.jacobian import Jacobian, JacobianBlock
from posterity._laplace.linearised import Linearised


class Tile(NamedTuple):
    batch: Batch
    outputs: np.ndarray
    """(rows, outputs), at the rows' exposure"""
    jacobian: Jacobian
    """Or its sketch, whose rows are not those of the batch."""
    weight: np.ndarray
    """Of each row of the Jacobian."""

    @property
    def rows(self) -> Rows:
        return self.batch.rows


@dataclass(frozen=True, eq=False)
class Sweep:
    """Jacobians that fit in a small part of the budget, as a last layer's do, are computed once."""

    point: Linearised
    batches: Batches
    memory_gb: float
    seed: int = 0
    """Of a sketch."""
    _outputs: list[tuple[Batch, np.ndarray]] = field(default_factory=list, init=False)
    """Noted by the first whole pass."""

    def tiles(self) -> Iterator[Tile]:
        noted = []
        rest = map(self._tile, islice(self._regrouped(), 1, None))
        tiles = map(self._tile, self._regrouped()) if self.batches.streamed else None
        for tile in tiles or self.kept or chain([self.first], rest):
            yield tile
            if not (self.batches.streamed or self.point.sketched):
                noted.append((tile.batch, tile.outputs))
        self._outputs[:] = noted

    def outputs(self) -> Iterator[tuple[Batch, np.ndarray]]:
        """The same without the Jacobians."""
        if self._outputs or self.kept:
            return iter(self._outputs or [tile[:2] for tile in self.tiles()])
        return ((batch, self._trained(batch)) for batch in self._regrouped())

    @property
    def blocks(self) -> tuple[JacobianBlock, ...]:
        """Those of some rows, which tell each weight's kind."""
        return self.first.jacobian.blocks

    @cached_property
    def kept(self) -> list[Tile] | None:
        stored = self.first.jacobian.stored + self.first.outputs.size * self.point.sketched
        numbers = stored * self.batches.examples / len(self.first.batch)
        if memory.gigabytes(numbers) > self.memory_gb / 16 or self.batches.streamed:
            return None
        return [self.first, *map(self._tile, islice(self._regrouped(), 1, None))]

    @cached_property
    def first(self) -> Tile:
        return self._tile(next(self._regrouped()))

    def _regrouped(self) -> Iterator[Batch]:
        return self.batches.regrouped(lambda inputs: self.point.cost(inputs).tile)

    def _tile(self, batch: Batch) -> Tile:
        self.point.check(batch.inputs)
        if (point := self.point).sketched:
            point.check_passes(point.cost(batch.inputs).numbers)
            logits = self._trained(batch)
            found = sketch.gradients(point, batch.inputs, sketch.seeds(batch, logits, self.seed))
            return Tile(batch, logits, found, np.ones(found.shape[0]))
        outputs, jacobian = point.jacobian(batch.inputs)
        return Tile(batch, exposed(point, batch, outputs), jacobian, batch.rows.weight)

    def _trained(self, batch: Batch) -> np.ndarray:
        still = np.zeros((1, self.point.subset.size))
        return exposed(self.point, batch, self.point.outputs(batch.inputs, still)[0])

    def pulled(self, tile: Tile, slopes: np.ndarray) -> np.ndarray:
        """Σ w Jᵀ u over a tile's rows, for their weights w and `slopes` u, (rows, outputs)."""
        slopes = slopes * tile.rows.weight[:, None]
        if not self.point.sketched:
            return tile.jacobian.pull(slopes)
        seeds = slopes.reshape(len(tile.batch), 1, -1)
        return sketch.gradients(self.point, tile.batch.inputs, [seeds]).pull(
            np.ones((len(seeds), 1))
        )


def check_outputs(outputs: np.ndarray) -> None:
    if not np.isfinite(outputs).all():
        raise PosterityError(
            "The network gives NaN or infinite outputs on these rows. Check its weights, that "
            "X is scaled as it was in training, and that no id is beyond its embedding."
        )


def exposed(point: Linearised, batch: Batch, outputs: np.ndarray) -> np.ndarray:
    """The outputs, checked, at the rows' exposure."""
    check_outputs(outputs)
    offset = batch.rows.offset
    return outputs if offset is None else outputs + offset[:, None] * point.heads.exposed
