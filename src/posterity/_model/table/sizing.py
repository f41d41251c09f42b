"""A table network to suit the rows at hand."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from posterity._encoding.encoder import Encoder
from posterity._encoding.features import NumberCoder
from posterity._families import Heads, Role
from posterity._model.table import columns
from posterity._model.table.columns import Column, Curve, Levels
from posterity._model.table.network import TableNetwork
from posterity._model.table.prior import Sizes

_ROWS_A_MODE = 6
_LEAST_MODES, _MOST_HIDDEN_MODES, _TIME_MODES = 4, 10, 64
_LEAST_HIDDEN_UNITS, _LANES = 10, 16
# With milder hidden layers, chains stay near an additive fit and miss interactions.
_SIZES = Sizes(curve=0.6, direct=0.4, hidden=1.5, dense=2.5, output=2.0, spread=1.4)
_FLOOR, _ROWS_FOR_HALF_THE_FLOOR = 0.6, 15


def table_columns(
    encoder: Encoder,
    X: np.ndarray,
    rows: int,
    reach: float,
    *,
    straight: bool = False,
    directions: Mapping[int, int] | None = None,
) -> tuple[Column, ...]:
    """Curves gain terms one at a time as `rows` grow. If `straight`, each is a raw line alone.

    `directions` are those of the monotone features.
    """
    roles: dict[int, columns.Role] = {encoder.groups[c][0]: "group" for c in encoder.grouping}
    if encoder.time is not None:
        roles[encoder.groups[encoder.time][0]] = "time"
    squashes = {
        encoder.groups[name][0]: coder.unsquashing
        for name, coder in encoder.coders.items()
        if isinstance(coder, NumberCoder)
    }
    modes = int(rows / X.shape[1] / _ROWS_A_MODE)

    def column(index: int, levels: int) -> Column:
        role = roles.get(index, "input")
        if levels:
            return Levels(levels, role)
        own = _TIME_MODES if role == "time" else max(_LEAST_MODES, modes)
        terms = 0 if straight else own, min(modes, _MOST_HIDDEN_MODES)
        squash, direction = squashes.get(index), (directions or {}).get(index, 0)
        return Curve.of(X[:, index], *terms, role, squash=squash, reach=reach, direction=direction)

    return tuple(column(*each) for each in enumerate(encoder.levels))


def table_network(
    columns: tuple[Column, ...],
    heads: Heads,
    rows: int,
    *,
    lanes: int,
    layers: int,
    learns_scales: bool = True,
) -> TableNetwork:
    sizes = _SIZES if layers else Sizes()
    # The floor keeps a small effect from being shrunk to nothing. It also lets each idle column
    # fit some noise, so it falls as the columns come near the rows in number.
    floor = _FLOOR / sizes.direct / (1 + _ROWS_FOR_HALF_THE_FLOOR * len(columns) / rows)
    lanes = max(lanes, int(np.sum(~heads.of(Role.SHAPE))) + _LEAST_HIDDEN_UNITS)
    width = -(-lanes // _LANES) * _LANES
    return TableNetwork(
        columns, heads.each, width, layers, learns_scales, replace(sizes, floor=floor)
    )
