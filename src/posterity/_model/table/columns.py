"""What the table network knows of one encoded column: its levels, or the knots of its curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal

import numpy as np

from posterity._codec import saved_as
from posterity._errors import PosterityError
from posterity._model.table.by_value import ByValue
from posterity._specs import check_count

Role = Literal["input", "group", "time"]

# In ranges of the training values.
_BEYOND = np.array([0.03, 0.1, 0.3, 1.0, 3.0])
# A column with values beyond the second gets a line that levels off at the first, and a raw one.
_STRAIGHT_SDS, _LONG_TAIL_SDS = 3.0, 4.0
_MOST_SQUASHED_STEP = 0.6
_BY_DISTANCE = 0.5
_LEAST_KNOTS, _MOST_KNOTS = 12, 48
_LONG_RAMPS, _RAMPS_HEIGHT = 5, 2.5
_WIDE_GAP = 1 / 12
# Rows are often absent from a stretch because something differs there, so the curve may stray twice
# as far in a gap as its course elsewhere suggests. This is the factor on the variance.
_GAP_DOUBT = 4.0
_NO_SHARE = 1e-7
_MOST_SORTED_ROWS = 50_000


@saved_as("network.Table.Levels")
@dataclass(frozen=True)
class Levels:
    """A category. Each level looks up a row of weights, and a last row stands for unseen ones."""

    count: int
    role: Role = "input"

    def __post_init__(self) -> None:
        check_count("A category's count of levels", self.count)

    @property
    def terms(self) -> int:
        return self.count + 1


@saved_as("network.Table.Curve")
@dataclass(frozen=True, eq=False)
class Curve(ByValue):
    """A number, as a weighted sum of terms, each of which is linear between the knots.

    Model files hold the terms' values at the knots, so the formulas behind them are free to change.
    """

    knots: np.ndarray
    """Some lie far beyond the training values. Past the first and the last, the curve is flat."""
    basis: np.ndarray
    """(knots, terms). The first term is a line."""
    hidden_terms: int
    """How many of the first terms also feed the hidden units."""
    role: Role = "input"
    squash: tuple[float, float] | None = None
    """If the encoder drew in this column's tails: (a, b) such that sinh(a x + b) is linear in the
    raw value. The terms are then linear between the knots in that, and not in x."""
    has_raw_line: bool = False
    """Whether the last term is a line in the raw value, as least squares would use."""
    direction: int = 0
    """1 or -1 if the mean may only rise, or only fall, with this number. Every term then rises."""

    def __post_init__(self) -> None:
        rising = self.knots.ndim == 1 and len(self.knots) > 1 and (np.diff(self.knots) > 0).all()
        if not (rising and self.basis.shape == (len(self.knots), max(self.terms, 1))):
            raise PosterityError("A curve needs rising knots, and each term's value at each knot.")
        if not (np.isfinite(self.raw(np, self.knots)).all() and np.isfinite(self.basis).all()):
            raise PosterityError("A curve needs finite knots, and rows at more than one of them.")

    @property
    def terms(self) -> int:
        return self.basis.shape[1]

    def raw(self, xp: ModuleType, x: Any) -> Any:
        """Encoded values or knots, on the scale on which the terms are interpolated."""
        return _unsquashed(xp, x, self.squash)

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        modes: int,
        hidden_modes: int,
        role: Role = "input",
        *,
        squash: tuple[float, float] | None = None,
        reach: float = 1.0,
        direction: int = 0,
    ) -> "Curve":
        """With at most `modes` cosines; if that is zero, a line in the raw value alone.

        The raw line goes on straight for `reach` ranges beyond the values, and is then flat.
        """
        if len(values) > _MOST_SORTED_ROWS:
            some = np.random.default_rng(0).choice(values, _MOST_SORTED_ROWS, replace=False)
            values = np.append(some, [values.min(), values.max()])
        knots = _knots(values, modes, role, squash)
        raw_values, raw_knots = (_unsquashed(np, x.astype(float), squash) for x in (values, knots))
        place = np.interp(raw_values, raw_knots, np.arange(len(knots)))
        left = np.minimum(place.astype(int), len(knots) - 2)
        parts = np.r_[left + 1 - place, place - left]
        shares = np.bincount(np.r_[left, left + 1], parts) / len(values)
        terms = min(len(knots), modes + 2) if modes and len(knots) > 2 else 1
        hidden = min(terms, hidden_modes + 2 if hidden_modes else 1)
        beyond = _BEYOND * np.ptp(knots)
        all_knots = np.concatenate([knots[0] - beyond[::-1], knots, knots[-1] + beyond])
        basis = _basis(all_knots, shares, terms, role)
        if direction and terms > 1:
            basis, hidden = _rising(basis, shares, hidden, terms)

        line = _standardised(_unsquashed(np, all_knots, squash), shares)
        inner = line[len(_BEYOND) : -len(_BEYOND)]
        if len(knots) == 2 or (squash is None and np.abs(inner).max() <= _LONG_TAIL_SDS):
            return cls(all_knots, basis, hidden, role, direction=direction)
        line = line.clip(inner[0] - reach * np.ptp(inner), inner[-1] + reach * np.ptp(inner))
        if not modes:
            return cls(all_knots, line[:, None], hidden, role, squash, False, direction)
        return cls(all_knots, np.column_stack([basis, line]), hidden, role, squash, True, direction)


def _unsquashed(xp: ModuleType, x: Any, squash: tuple[float, float] | None) -> Any:
    # The bound keeps the result within single precision.
    return x if squash is None else xp.sinh(xp.clip(squash[0] * x + squash[1], -80, 80))


def _standardised(all_knots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    knots = all_knots[len(_BEYOND) : -len(_BEYOND)]
    centre = shares @ knots
    sd = np.ptp(knots) / 2 if len(knots) == 2 else np.sqrt(shares @ (knots - centre) ** 2)
    return (all_knots - centre) / sd


def _basis(all_knots: np.ndarray, shares: np.ndarray, terms: int, role: Role) -> np.ndarray:
    """The first term is a line. The second is zero at the training values, and beyond them and in
    their gaps grows as a random walk's sd does. The rest are that walk's smoothest cosines.

    `shares` are those of the training rows, at each knot within their range.
    """
    knots = all_knots[len(_BEYOND) : -len(_BEYOND)]
    z = _standardised(all_knots, shares)
    farthest = np.abs(z[len(_BEYOND) : -len(_BEYOND)]).max()
    straight = max(_STRAIGHT_SDS, farthest) if farthest <= _LONG_TAIL_SDS else _STRAIGHT_SDS
    excess = np.maximum(np.abs(z) - straight, 0)
    line = z - np.sign(z) * (excess - np.log1p(excess))
    if terms == 1:
        return line[:, None]
    # The walk's clock runs by rows, so that it can bend where they are many, and by distance,
    # so that it is free where there are none.
    by_rows = (shares[:-1] + shares[1:]) / 2
    by_distance = 1.0 if role == "time" else _BY_DISTANCE
    steps = (1 - by_distance) * by_rows / by_rows.sum()
    steps += by_distance * np.diff(knots) / np.ptp(knots)
    orders = np.arange(1, terms - 1)
    walk = np.cos(np.pi * np.outer(np.r_[0, np.cumsum(steps)], orders + 1)) / (orders + 1)
    # The line has a scale of its own, so the walk gives up its mean and slope.
    inner = np.column_stack([np.ones(len(knots)), line[len(_BEYOND) : -len(_BEYOND)]])
    weighted = inner.T * shares
    walk -= inner @ np.linalg.solve(weighted @ inner, weighted @ walk)
    walk = np.pad(walk, ((len(_BEYOND),) * 2, (0, 0)), mode="edge")
    outside = np.r_[_BEYOND[::-1], _GAP_DOUBT * _from_rows(knots, shares), _BEYOND]
    # cos(πkt) / k times standard normals is a walk of variance π²/2 in unit time.
    return np.column_stack([line, np.pi * np.sqrt(outside / 2), walk])


def _from_rows(knots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The variance at each knot of a walk that is tied down wherever there are rows."""
    held = knots[shares > _NO_SHARE]
    after = np.searchsorted(held, knots).clip(1, len(held) - 1)
    low, high = held[after - 1], held[after]
    return np.maximum((knots - low) * (high - knots), 0) / (high - low) / np.ptp(knots)


def _rising(
    basis: np.ndarray, shares: np.ndarray, hidden: int, terms: int
) -> tuple[np.ndarray, int]:
    """Ramps in place of a basis's cosines, and how many of the new terms feed the hidden units.

    Each ramp rises over one stretch of the knots. A few long ones come first, then the short.
    """
    places, ramps = np.arange(len(shares)), []
    for count in (min(hidden, _LONG_RAMPS), min(2 * terms, len(shares) - 1)):
        edges = np.linspace(0, len(shares) - 1, count + 1)
        steps = ((places[:, None] - edges[:-1]) / np.diff(edges)).clip(0, 1)
        ramps.append((steps - shares @ steps) * _RAMPS_HEIGHT / np.sqrt(count))
    inner = np.pad(np.hstack(ramps), ((len(_BEYOND),) * 2, (0, 0)), mode="edge")
    ways = np.repeat([-1, 0, 1], [len(_BEYOND), len(shares), len(_BEYOND)])
    outside = basis[:, 1] * ways
    hidden = 1 if hidden == 1 else 2 + ramps[0].shape[1]
    return np.column_stack([basis[:, 0], outside, inner]), hidden


def _knots(
    values: np.ndarray, modes: int, role: Role, squash: tuple[float, float] | None
) -> np.ndarray:
    distinct = np.unique(values).astype(float)
    if len(distinct) <= 2:
        return distinct if len(distinct) == 2 else distinct[0] + np.array([0.0, 1.0])
    wanted = int(np.clip(np.sqrt(len(values)) / 2, _LEAST_KNOTS, _MOST_KNOTS))
    if role == "time":
        knots = np.linspace(distinct[0], distinct[-1], min(len(distinct), 64))
    elif len(distinct) <= 1.5 * wanted:
        knots = distinct
    else:
        knots = np.unique(np.quantile(values, np.linspace(0, 1, wanted), method="nearest"))
    # A wide gap gets knots at its ends and inside, where only the prior then speaks.
    gaps = np.diff(distinct)
    wide = np.flatnonzero((gaps > np.ptp(distinct) * _WIDE_GAP) & (gaps > 1.5 * np.median(gaps)))
    inside = [np.linspace(distinct[i], distinct[i + 1], 5) for i in wide]
    if squash is not None and len(knots) < len(distinct):
        # A long tail has few quantiles, and needs more knots to follow the squashed value.
        steps = np.ceil(squash[0] * np.diff(knots) / _MOST_SQUASHED_STEP).astype(int)
        inside += map(np.linspace, knots[:-1], knots[1:], steps + 1)
    return np.unique(np.concatenate([knots, *inside]).astype(np.float32)).astype(float)


Column = Levels | Curve


def term_rows(columns: Sequence[Column]) -> dict[int, int]:
    """By column, the row of its first term in the first layer's weights. The curves come first."""
    order = sorted(range(len(columns)), key=lambda index: isinstance(columns[index], Levels))
    starts = np.cumsum([0, *(columns[index].terms for index in order)])
    return dict(zip(order, starts.tolist(), strict=False))
