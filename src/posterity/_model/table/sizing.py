"""A table network to suit the rows at hand."""

from dataclasses import replace

import numpy as np

from posterity._encoding.encoder import Encoder
from posterity._families import Heads, Role
from posterity._model.table import columns
from posterity._model.table.columns import Column, Curve, Levels
from posterity._model.table.network import TableNetwork
from posterity._model.table.prior import Sizes

_ROWS_A_MODE = 6
_LEAST_MODES, _MOST_HIDDEN_MODES, _TIME_MODES = 4, 10, 64
_LEAST_HIDDEN_UNITS, _LANES = 10, 16
_LAYERS = 1
# With milder hidden layers, chains stay near an additive fit and miss interactions.
_SIZES = Sizes(curve=0.6, direct=0.4, hidden=1.5, dense=3.0, output=2.0, spread=1.4)
_FLOOR, _ROWS_FOR_HALF_THE_FLOOR = 0.6, 15


def table_network(
    encoder: Encoder,
    X: np.ndarray,
    heads: Heads,
    rows: int,
    *,
    straight: bool = False,
    learns_scales: bool = True,
    lanes: int = _LANES,
) -> TableNetwork:
    """Curves gain terms one at a time as `rows` grow. If `straight`, a generalised linear model."""
    roles: dict[int, columns.Role] = {encoder.groups[c][0]: "group" for c in encoder.grouping}
    if encoder.time is not None:
        roles[encoder.groups[encoder.time][0]] = "time"
    modes = int(rows / X.shape[1] / _ROWS_A_MODE)

    def column(index: int, levels: int) -> Column:
        role = roles.get(index, "input")
        if levels:
            return Levels(levels, role)
        own = _TIME_MODES if role == "time" else max(_LEAST_MODES, modes)
        return Curve.of(X[:, index], 0 if straight else own, min(modes, _MOST_HIDDEN_MODES), role)

    sizes = Sizes() if straight else _SIZES
    # Each idle column that escapes shrinkage costs about a row.
    floor = _FLOOR / sizes.direct / (1 + _ROWS_FOR_HALF_THE_FLOOR * X.shape[1] / rows)
    lanes = max(lanes, int(np.sum(~heads.of(Role.SHAPE))) + _LEAST_HIDDEN_UNITS)
    return TableNetwork(
        tuple(column(*each) for each in enumerate(encoder.levels)),
        heads.each,
        width=-(-lanes // _LANES) * _LANES,
        layers=0 if straight else _LAYERS,
        learns_scales=learns_scales,
        sizes=replace(sizes, floor=floor),
    )
