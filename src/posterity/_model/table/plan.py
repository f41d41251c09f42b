"""Where each of the table network's weights lies.

JAX and the native kernel both work from this plan. Weights live in one buffer of rows, each as
wide as the network: the curves' terms, the levels, the layers, the curves' values at their knots,
and last the outputs' biases.
"""

from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import NamedTuple, TypeVar

import numpy as np

from posterity._errors import PosterityError
from posterity._families import Heads, Role
from posterity._jax import Array
from posterity._model.table.columns import Column, Curve, Levels, term_rows
from posterity._model.table.prior import FIRST, Spread, TablePrior

Values = TypeVar("Values", Array, np.ndarray)

SCALE = "scale"


class Placed(NamedTuple):
    """An array of weights: each is centre + multiplier × its scale × a standard normal."""

    slot: np.ndarray
    """In the buffer."""
    multiplier: np.ndarray
    scale: np.ndarray
    """Its number among the scales, or -1 for none."""
    sign: np.ndarray
    """1 or -1 for a weight that keeps that sign, and otherwise 0."""
    centre: float = 0.0

    @classmethod
    def of(cls, slot: np.ndarray, spread: Spread) -> "Placed":
        each = spread.multiplier, spread.scale, spread.sign
        multiplier, scale, sign = (np.full(slot.shape, values) for values in each)
        return cls(slot, multiplier, scale, sign, spread.centre)


class Plan:
    def __init__(
        self, columns: Sequence[Column], heads: Heads, width: int, layers: int, prior: TablePrior
    ) -> None:
        self.columns, self.width, self.layers = columns, width, layers
        self.prior, self.scales = prior, prior.scales

        self.direct = np.flatnonzero(~heads.of(Role.SHAPE))
        """The outputs to which the first lanes add."""
        self.ceilings = np.repeat([head.ceiling or 0 for head in heads.each], list(heads.values()))
        self.knees = np.repeat([head.knee for head in heads.each], list(heads.values()))

        self.heads = list(heads)
        self.curves = {i: c for i, c in enumerate(columns) if isinstance(c, Curve)}
        self.levels = {i: c for i, c in enumerate(columns) if isinstance(c, Levels)}
        self.term_row = term_rows(columns)
        self.rows = sum(column.terms for column in columns)
        self.bias_row = self._rows(1)
        self.dense_row = self._rows(layers * (width + 1))
        self.output_row = self._rows(heads.width)
        self.knot_row = {i: self._rows(len(curve.knots)) for i, curve in self.curves.items()}

        slots = {FIRST: prior.slots, **dict(self._layer_slots(heads))}
        if slots.keys() != prior.weights.keys() or prior.slots.max() >= self.bias_row * width:
            raise PosterityError("The table network's prior was made for another network.")
        self.placed = {path: Placed.of(slots[path], one) for path, one in prior.weights.items()}

    @property
    def hypers(self) -> int:
        """The standard normals behind the scales: one for each, then one for each parent."""
        return len(self.scales) + len({scale.parent for scale in self.scales} - {-1})

    def scale_values(self, xp: ModuleType, normals: Values) -> Values:
        """(scales + 1, ...) from (hypers, ...). The last is 1, for weights that have none."""
        shape = (-1,) + (1,) * (normals.ndim - 1)
        parent, spread, floor = map(np.array, zip(*self.scales, strict=True))
        shared = (parent >= 0).reshape(shape) * normals[len(parent) + parent.clip(-1)]
        logs = spread.reshape(shape) * normals[: len(parent)] + shared
        return xp.concatenate([floor.reshape(shape) + xp.exp(logs), xp.ones_like(normals[:1])])

    def weights(self, positions: np.ndarray, places: Mapping[str, slice]) -> dict[str, np.ndarray]:
        """By path, for (draws, unknowns) positions in which each path has its place."""
        scales, found = np.ones((len(positions), 1)), {}
        if self.scales:
            scales = self.scale_values(np, positions[:, places[SCALE]].T.astype(float)).T
        for path, one in self.placed.items():
            z = positions[:, places[path]].reshape(-1, *one.slot.shape)
            z = np.where(one.sign == 0, z, one.sign * np.logaddexp(0, 3 * z) / 3)
            found[path] = one.centre + one.multiplier * scales[:, one.scale] * z
        return found

    def _rows(self, count: int) -> int:
        self.rows += count
        return self.rows - count

    def _layer_slots(self, heads: Heads) -> Iterator[tuple[str, np.ndarray]]:
        width, lanes = self.width, np.arange(self.width)
        if self.layers:
            yield "first.bias", self.bias_row * width + lanes[len(self.direct) :]
        for layer in range(self.layers):
            row = self.dense_row + layer * (width + 1)
            yield f"hidden.{layer}.weight", (row + lanes[:, None]) * width + lanes
            yield f"hidden.{layer}.bias", (row + width) * width + lanes
        for name, place in heads.slices.items():
            own = np.arange(place.start, place.stop)
            if self.layers:
                yield f"{name}.weight", (self.output_row + own[:, None]) * width + lanes
            yield f"{name}.bias", self.rows * width + own
