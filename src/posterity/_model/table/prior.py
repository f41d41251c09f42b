"""How large each of the table network's weights is expected to be, and which share a learned scale.

A monotone column is exact by the signs of weights. Its terms all rise. They feed only "monotone"
lanes, each in one direction; those feed the dense units, and the units feed the locations, with the
signs that keep that direction. As tanh rises too, so does the whole, whatever the other columns do.

Model files hold the `TablePrior` that results, so the rules and sizes here are free to change.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posterity._codec import saved_as
from posterity._errors import PosterityError
from posterity._families import Head, Heads, Role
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
    raw: float = 0.7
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

    All but the centre are given once, or for each weight.
    """

    multiplier: np.ndarray | float
    scale: np.ndarray | int = -1
    """Its number among the scales, or -1 for none."""
    centre: float = 0.0
    sign: np.ndarray | int = 0
    """If 1 or -1, the normal z is replaced by sign × softplus(3z) / 3."""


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
            *(np.r_[np.ravel(one.multiplier), one.centre] for one in self.weights.values()),
        ]
        if not (
            places.dtype.kind == used.dtype.kind == "i"
            and places.min() >= 0
            and all(np.isin(one.sign, (-1, 0, 1)).all() for one in self.weights.values())
            and parents == list(range(len(parents)))
            and -1 <= used.min() <= used.max() < len(self.scales)
            and np.isfinite(np.concatenate([*numbers, *self.scales])).all()
        ):
            raise PosterityError("The table network's prior is not valid: its file is damaged.")


def table_prior(
    columns: Sequence[Column], heads: Heads, width: int, layers: int, learned: bool, sizes: Sizes
) -> TablePrior:
    """If not `learned`, every scale is fixed at one."""
    monotone = any(isinstance(column, Curve) and column.direction for column in columns)
    rules = _Rules(heads, width, layers, learned, sizes, monotone)
    blocks = [
        np.broadcast_arrays(*block)
        for index, row in term_rows(columns).items()
        for block in rules.column(columns[index], row, len(columns) ** -0.5)
    ]
    slots, multipliers, scales, signs = (
        np.concatenate([array.ravel() for array in arrays]) for arrays in zip(*blocks, strict=True)
    )
    first = Spread(multipliers, scales, sign=signs if monotone else 0)
    weights = {FIRST: first, **dict(rules.dense_layers())}
    return TablePrior(slots, weights, tuple(rules.scales))


class _Rules:
    """Gives each group of weights its size, and collects the learned scales that they ask for."""

    def __init__(
        self, heads: Heads, width: int, layers: int, learned: bool, sizes: Sizes, monotone: bool
    ) -> None:
        self.heads, self.width, self.layers = heads, width, layers
        self.learned, self.sizes = learned, sizes
        self.scales: list[Scale] = []
        self._parents: dict[tuple[str, Role | None], int] = {}
        # For each of the first lanes, which add straight to an output.
        direct = ~heads.of(Role.SHAPE)
        self._head_sds = np.repeat([h.weight_sd for h in heads.each], list(heads.values()))[direct]
        self._noisy = heads.of(Role.NOISE)[direct]
        # For each lane, the way in which it moves the mean, or 0 if it is free. The first half of
        # the hidden lanes are the monotone ones.
        self.monotone, self._signs = monotone, np.zeros(width, int)
        if monotone:
            self._signs[: (width + len(self._noisy)) // 2] = 1
            signs = np.repeat(list(map(_sign, heads.each)), list(heads.values()))
            self._signs[: len(self._noisy)] = signs[direct]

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
            spread = Spread(sizes.dense * fan, scale)
            if self.monotone and layer:
                spread = spread._replace(sign=1)
            elif self.monotone:
                # A monotone column moves the noise as it likes, so that must not reach the mean.
                used = np.pad(~self._noisy, (0, self.width - len(self._noisy)), constant_values=1)
                spread = Spread(sizes.dense * fan * used[:, None], scale, 0.0, self._signs[:, None])
            yield f"hidden.{layer}.weight", spread
            yield f"hidden.{layer}.bias", Spread(1.0)
        for head in self.heads.each:
            if self.layers:
                size = sizes.output * head.weight_sd * fan
                sign = _sign(head) * self.monotone
                yield f"{head.name}.weight", Spread(size, self.scale(sizes.spread), sign=sign)
            yield f"{head.name}.bias", Spread(head.sd, centre=head.centre)

    def column(
        self, column: Column, row: int, fan: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray | float, int, np.ndarray]]:
        """Blocks of the first layer: their slots (terms, lanes), multipliers, scale and signs."""
        sizes, rows = self.sizes, (row + np.arange(column.terms)[:, None]) * self.width
        hidden = np.arange(len(self._noisy), self.width if self.layers else 0)
        signs = self._signs * (column.direction if isinstance(column, Curve) else 0)
        if signs.any():
            hidden = hidden[signs[hidden] != 0]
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
                yield raw + lanes, fan * sizes.raw * self._head_sds[lanes], scale, signs[lanes]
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
                lanes = np.flatnonzero(marked)
                yield direct_rows + lanes, own * self._head_sds[lanes], scale, signs[lanes]
            if len(hidden) and len(hidden_rows):
                scale = self.scale(sizes.spread, (kind, None))
                yield hidden_rows + hidden, size * sizes.hidden, scale, signs[hidden]


def _sign(head: Head) -> int:
    """The way in which a head moves the mean of y."""
    return (-1 if head.lowers_mean else 1) * (head.role is Role.LOCATION)
