"""How large each of the table network's weights is expected to be, and which share a learned scale.

Model files hold the `TablePrior` that results, so the rules and sizes here are free to change.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posterity._codec import saved_as
from posterity._errors import PosterityError
from posterity._families import Heads, Role
from posterity._model.table.by_value import ByValue
from posterity._model.table.columns import Column, Curve, term_rows

FIRST = "first.weight"
_FEW_LEVELS = 6


@dataclass(frozen=True)
class Sizes:
    """Typical sizes of the weights."""

    # By the kind of term, against a line's.
    curve: float = 0.3
    level: float = 1.0
    raw: float = 0.2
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


@saved_as("network.Table.Spread")
class Spread(NamedTuple):
    """Of an array of weights: each is centre + multiplier × its scale × a standard normal.

    The multiplier and the scale are given once, or for each weight.
    """

    multiplier: np.ndarray | float
    scale: np.ndarray | int = -1
    """Its number among the scales, or -1 for none."""
    centre: float = 0.0


@saved_as("network.Table.Scale")
class Scale(NamedTuple):
    """floor + exp(spread × a standard normal of its own + one that its parent's children share)"""

    parent: int
    """-1 for none."""
    spread: float
    floor: float


@saved_as("network.Table.Prior")
@dataclass(frozen=True, eq=False)
class TablePrior(ByValue):
    """The way from a position, whose entries are all standard normal, to the weights."""

    slots: np.ndarray
    """The first layer's weights that are not zero, each as its term's row × width + its lane."""
    weights: Mapping[str, Spread]
    """By path, in the order in which a position holds them."""
    scales: tuple[Scale, ...]

    def __post_init__(self) -> None:
        # The kernel uses all of these as places, and a damaged file could hold any number.
        parents = sorted({scale.parent for scale in self.scales} - {-1})
        places = np.concatenate([self.slots, np.array(parents, int)])
        used = np.concatenate([np.ravel(spread.scale) for spread in self.weights.values()])
        numbers = [
            *self.scales,
            *(np.r_[one.multiplier, one.centre] for one in self.weights.values()),
        ]
        if not (
            places.dtype.kind == used.dtype.kind == "i"
            and places.min() >= 0
            and parents == list(range(len(parents)))
            and -1 <= used.min() <= used.max() < len(self.scales)
            and np.isfinite(np.concatenate([*numbers, *self.scales])).all()
        ):
            raise PosterityError("The table network's prior is not valid: its file is damaged.")


def table_prior(
    columns: Sequence[Column], heads: Heads, width: int, layers: int, learned: bool, sizes: Sizes
) -> TablePrior:
    """If not `learned`, every scale is fixed at one."""
    rules = _Rules(heads, width, layers, learned, sizes)
    blocks = [
        np.broadcast_arrays(*block)
        for index, row in term_rows(columns).items()
        for block in rules.column(columns[index], row, len(columns) ** -0.5)
    ]
    slots, multipliers, scales = (
        np.concatenate([array.ravel() for array in arrays]) for arrays in zip(*blocks, strict=True)
    )
    weights = {FIRST: Spread(multipliers, scales), **dict(rules.dense_layers())}
    return TablePrior(slots, weights, tuple(rules.scales))


class _Rules:
    """Gives each group of weights its size, and collects the learned scales that they ask for."""

    def __init__(self, heads: Heads, width: int, layers: int, learned: bool, sizes: Sizes) -> None:
        self.heads, self.width, self.layers = heads, width, layers
        self.learned, self.sizes = learned, sizes
        self.scales: list[Scale] = []
        self._parents: dict[tuple[str, Role | None], int] = {}
        # For each of the first lanes, which add straight to an output.
        direct = ~heads.of(Role.SHAPE)
        self._head_sds = np.repeat([h.weight_sd for h in heads.each], list(heads.values()))[direct]
        self._noisy = heads.of(Role.NOISE)[direct]

    def scale(
        self, spread: float, family: tuple[str, Role | None] | None = None, floor: float = 0.0
    ) -> int:
        """The number of a new scale. Those of one family share a parent."""
        if not self.learned:
            return -1
        parent = -1 if family is None else self._parents.setdefault(family, len(self._parents))
        self.scales.append(Scale(parent, spread, floor))
        return len(self.scales) - 1

    def dense_layers(self) -> Iterator[tuple[str, Spread]]:
        fan, sizes = self.width**-0.5, self.sizes
        if self.layers:
            yield "first.bias", Spread(1.0)
        for layer in range(self.layers):
            scale = self.scale(sizes.dense_spread)
            yield f"hidden.{layer}.weight", Spread(sizes.dense * fan, scale)
            yield f"hidden.{layer}.bias", Spread(1.0)
        for head in self.heads.each:
            if self.layers:
                size = sizes.output * head.weight_sd * fan
                yield f"{head.name}.weight", Spread(size, self.scale(sizes.spread))
            yield f"{head.name}.bias", Spread(head.sd, centre=head.centre)

    def column(
        self, column: Column, row: int, fan: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray | float, int]]:
        """Blocks of the first layer: their slots (terms, lanes), multipliers and scale."""
        sizes, rows = self.sizes, (row + np.arange(column.terms)[:, None]) * self.width
        hidden = np.arange(len(self._noisy), self.width if self.layers else 0)
        if isinstance(column, Curve):
            rows, raw = np.split(rows, [column.terms - column.has_raw_line])
            kinds = [
                ("line", rows[:1], rows[:1], fan),
                ("curve", rows[1:], rows[1 : column.hidden_terms], fan * sizes.curve),
            ]
            if len(raw):
                # A few far rows decide this line, so it feeds the location alone, and its scale
                # is free to vanish or to grow.
                lanes, scale = np.flatnonzero(~self._noisy), self.scale(sizes.spread, ("raw", None))
                yield raw + lanes, fan * sizes.raw * self._head_sds[lanes], scale
        else:
            hidden = hidden[: max(2, sizes.most_level_weights // column.count)]
            kinds = [("level", rows, rows, fan * sizes.level)]
        for kind, direct_rows, hidden_rows, size in kinds:
            for role, marked in ((Role.LOCATION, ~self._noisy), (Role.NOISE, self._noisy)):
                if not (marked.any() and len(direct_rows)):
                    continue
                if role is Role.NOISE:
                    own, scale = size * sizes.noise, self.scale(sizes.spread, (kind, role))
                elif column.role == "input" or kind == "line":
                    floor = sizes.floor * (
                        kind == "line" or (kind == "level" and column.terms <= _FEW_LEVELS)
                    )
                    own, scale = size * sizes.direct, self.scale(sizes.spread, (kind, role), floor)
                else:
                    own = sizes.group if column.role == "group" else sizes.drift
                    scale = self.scale(1.0)
                yield direct_rows + np.flatnonzero(marked), own * self._head_sds[marked], scale
            if len(hidden) and len(hidden_rows):
                scale = self.scale(sizes.spread, (kind, None))
                yield hidden_rows + hidden, size * sizes.hidden, scale
