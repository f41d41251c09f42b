"""Where each of the table network's weights lies, and which learned scale it shares.

JAX and the native kernel both work from this plan. Weights live in one buffer of rows, each as
wide as the network: the curves' terms, the levels, the layers, the curves' values at their knots,
and last the outputs' biases. Model files hold positions, so the plan is part of the file format.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple, TypeVar

import numpy as np

from posterity._families import Heads, Role
from posterity._jax import Array
from posterity._model.table.columns import Column, Curve, Levels
from posterity._specs import check_count, check_positive, saved_as

Values = TypeVar("Values", Array, np.ndarray)

FIRST, SCALE = "first.weight", "scale"
_FEW_LEVELS = 6


@saved_as("network.Table.Sizes")
@dataclass(frozen=True)
class Sizes:
    """Typical sizes of the weights. Files hold positions in these units, and so hold these too."""

    # By the kind of term, against a line's.
    curve: float = 0.3
    level: float = 1.0
    # Of the location's own terms for a role.
    group: float = 0.4
    drift: float = 0.3
    # By the lane that a term feeds, and then by layer.
    direct: float = 1.0
    noise: float = 0.3
    hidden: float = 1.0
    dense: float = 1.0
    output: float = 1.0
    # The sds of the learned scales' logarithms.
    spread: float = 1.0
    dense_spread: float = 0.4
    floor: float = 0.0
    """Under the learned scale of a line's or a level's own effect, lest a small one vanish."""
    most_level_weights: int = 8000
    """With more, a category feeds fewer hidden units."""

    def __post_init__(self) -> None:
        check_count("most_level_weights", self.most_level_weights)
        for name, value in vars(self).items():
            check_positive(name, value + (name == "floor"))


class Placed(NamedTuple):
    """An array of weights: each is centre + multiplier × its scale × a standard normal."""

    slot: np.ndarray
    """In the buffer."""
    multiplier: np.ndarray
    scale: np.ndarray
    """Its number among the scales, or -1 for none."""
    centre: float = 0.0


class Scale(NamedTuple):
    """floor + exp(spread × a standard normal of its own + one that its parent's children share)"""

    parent: int
    """-1 for none."""
    spread: float
    floor: float


class Plan:
    def __init__(
        self,
        columns: Sequence[Column],
        heads: Heads,
        width: int,
        layers: int,
        learned: bool,
        sizes: Sizes,
    ) -> None:
        self.columns, self.width, self.layers, self._learned = columns, width, layers, learned
        self.sizes = sizes
        self.scales: list[Scale] = []
        self._parents: dict[tuple[str, Role | None], int] = {}

        self.direct = np.flatnonzero(~heads.of(Role.SHAPE))
        """The outputs to which the first lanes add."""
        self._head_sds = np.repeat([head.weight_sd for head in heads.each], list(heads.values()))
        self._noisy = heads.of(Role.NOISE)[self.direct]
        self.ceilings = np.repeat([head.ceiling or 0 for head in heads.each], list(heads.values()))

        self.curves = {i: c for i, c in enumerate(columns) if isinstance(c, Curve)}
        self.levels = {i: c for i, c in enumerate(columns) if isinstance(c, Levels)}
        self.rows = 0
        self.term_row = {i: self._rows(columns[i].terms) for i in (*self.curves, *self.levels)}
        self.bias_row = self._rows(1)
        self.dense_row = self._rows(layers * (width + 1))
        self.output_row = self._rows(heads.width)
        self.knot_row = {i: self._rows(len(curve.all_knots)) for i, curve in self.curves.items()}

        parts = [part[:3] for index in self.term_row for part in self._column(index)]
        slot, multiplier, scale = (
            np.concatenate([array.ravel() for array in arrays])
            for arrays in zip(*parts, strict=True)
        )
        self.placed = {FIRST: Placed(slot, multiplier, scale), **dict(self._layers(heads))}

    @property
    def hypers(self) -> int:
        """The standard normals behind the scales: one for each, then one for each parent."""
        return len(self.scales) + len(self._parents)

    def scale_values(self, xp: ModuleType, normals: Values) -> Values:
        """(scales + 1, ...) from (hypers, ...). The last is 1, for weights that have none."""
        shape = (-1,) + (1,) * (normals.ndim - 1)
        parent, spread, floor = map(np.array, zip(*self.scales, strict=True))
        shared = (parent >= 0).reshape(shape) * normals[len(parent) + parent.clip(-1)]
        logs = spread.reshape(shape) * normals[: len(parent)] + shared
        return xp.concatenate([floor.reshape(shape) + xp.exp(logs), xp.ones_like(normals[:1])])

    def _rows(self, count: int) -> int:
        self.rows += count
        return self.rows - count

    def _scale(
        self, spread: float, family: tuple[str, Role | None] | None = None, floor: float = 0.0
    ) -> int:
        if not self._learned:
            return -1
        parent = -1 if family is None else self._parents.setdefault(family, len(self._parents))
        self.scales.append(Scale(parent, spread, floor))
        return len(self.scales) - 1

    def _place(
        self, rows: np.ndarray | int, lanes: np.ndarray, size: np.ndarray | float, scale: int = -1
    ) -> Placed:
        slot = rows * self.width + lanes
        return Placed(slot, np.full(slot.shape, size), np.full(slot.shape, scale))

    def _layers(self, heads: Heads) -> Iterator[tuple[str, Placed]]:
        lanes, fan, sizes = np.arange(self.width), self.width**-0.5, self.sizes
        if self.layers:
            yield "first.bias", self._place(self.bias_row, lanes[len(self.direct) :], 1.0)
        for layer in range(self.layers):
            row, scale = self.dense_row + layer * (self.width + 1), self._scale(sizes.dense_spread)
            yield (
                f"hidden.{layer}.weight",
                self._place(row + lanes[:, None], lanes, sizes.dense * fan, scale),
            )
            yield f"hidden.{layer}.bias", self._place(row + self.width, lanes, 1.0)
        for head, place in zip(heads.each, heads.slices.values(), strict=True):
            own = np.arange(place.start, place.stop)
            if self.layers:
                rows, size = self.output_row + own[:, None], sizes.output * head.weight_sd * fan
                yield (
                    f"{head.name}.weight",
                    self._place(rows, lanes, size, self._scale(sizes.spread)),
                )
            bias = self._place(self.rows, own, head.sd)
            yield f"{head.name}.bias", bias._replace(centre=head.centre)

    def _column(self, index: int) -> Iterator[Placed]:
        column, fan, sizes = self.columns[index], len(self.columns) ** -0.5, self.sizes
        rows = self.term_row[index] + np.arange(column.terms)[:, None]
        hidden = np.arange(len(self.direct), self.width if self.layers else 0)
        if isinstance(column, Curve):
            kinds = [
                ("line", rows[:1], rows[:1], fan),
                ("curve", rows[1:], rows[1 : column.hidden_terms], fan * sizes.curve),
            ]
        else:
            hidden = hidden[: max(2, sizes.most_level_weights // column.count)]
            kinds = [("level", rows, rows, fan * sizes.level)]
        for kind, direct_rows, hidden_rows, size in kinds:
            for role, marked in ((Role.LOCATION, ~self._noisy), (Role.NOISE, self._noisy)):
                if not (marked.any() and len(direct_rows)):
                    continue
                lanes, typical = np.flatnonzero(marked), self._head_sds[self.direct[marked]]
                if role is Role.NOISE:
                    own, scale = size * sizes.noise, self._scale(sizes.spread, (kind, role))
                elif column.role == "input" or kind == "line":
                    floor = sizes.floor * (
                        kind == "line" or (kind == "level" and column.terms <= _FEW_LEVELS)
                    )
                    own, scale = size * sizes.direct, self._scale(sizes.spread, (kind, role), floor)
                else:
                    own, scale = (
                        sizes.group if column.role == "group" else sizes.drift,
                        self._scale(1.0),
                    )
                yield self._place(direct_rows, lanes, own * typical[None], scale)
            if len(hidden) and len(hidden_rows):
                size *= sizes.hidden
                yield self._place(
                    hidden_rows, hidden, size, self._scale(sizes.spread, (kind, None))
                )
