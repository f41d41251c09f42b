"""What the mixtures share: three parts, whose shifts, scales and shares follow the input.

The density hardly sees a part that is rare and very wide, though it can rule the variance, nor a
mean that misses a few rows, since a wide part then takes them in. So the estimators add a little
of a second score, `moment_score`, which sees only the mean and the variance of the whole. Both
scores are at their best at the true law, and the second fades as the rows grow.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from posterity._codec import saved_as
from posterity._encoding.rows import Rows
from posterity._errors import PosterityError
from posterity._families.base import Family, Params
from posterity._families.heads import Head, Role
from posterity._families.scaling import far_targets
from posterity._jax import Array, jax, jnp

Values = Any  # arrays of JAX or of NumPy, as `xp` is
Named = dict[str, Values]
"""Heads and the likelihood's own quantities by name, shaped to broadcast together."""

_SHAPE_SD = 0.3
# Lest a part too rare for any row to show it rule the variance.
_CEILINGS = {"log_ratio": 4.0}
_MOST_TIE, _TIE_BY_ROOT_ROWS = 0.1, 1.5
_REACH = 500
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(16)


@saved_as("likelihood.Ties")
class Ties(NamedTuple):
    """What holds a mixture to the rows that it is fitted to. The estimators set them."""

    tie: float = 0.0
    """The weight of the moment score."""
    most_shift: float = 3.0
    knee: float = 0.0
    """For amounts: how far a part of log y may lie from the bulk, and the log of the sd at which it
    begins to level off. They bound how much can hide in a tail that no row has shown."""


def tie_for(rows: Rows) -> float:
    """The moment score needs every value seen, and one mistyped value would rule it."""
    if rows.censoring is not None or far_targets(rows.y).any():
        return 0.0
    return min(_MOST_TIE, _TIE_BY_ROOT_ROWS / float(np.sqrt(rows.weight.sum())))


def moment_score(error: Array, variance: Array) -> Array:
    """A Gaussian's log density, up to a constant. It levels off beyond about 30 sds, so that a
    chain's first steps do not overflow."""
    return -_REACH * jnp.log1p(error**2 / (2 * _REACH * variance)) - jnp.log(variance) / 2


class Part(NamedTuple):
    log_share: Values
    centre: Values
    scale: Values


def shape_heads(targets: int) -> list[Head]:
    """The first part is the bulk. At first the second is a little wider, and the third rare."""
    centres = {"shift": (0.0, 0.0), "log_ratio": (0.3, 1.2), "log_odds": (-0.7, -2.5)}
    return [
        Head(f"{name}_{part}", targets, Role.SHAPE, centre, 1.0, _SHAPE_SD, _CEILINGS.get(name))
        for name, pair in centres.items()
        for part, centre in enumerate(pair, 1)
    ]


def log_shares(xp: ModuleType, named: Named) -> list[Values]:
    odds = [named["log_odds_1"], named["log_odds_2"]]
    top = xp.maximum(xp.maximum(*odds), 0)
    norm = top + xp.log(xp.exp(-top) + xp.exp(odds[0] - top) + xp.exp(odds[1] - top))
    return [-norm, odds[0] - norm, odds[1] - norm]


def levelled(xp: ModuleType, x: Values, knee: float, room: float) -> Values:
    """x itself up to the knee; beyond it, rising by at most `room`."""
    return xp.where(x > knee, knee + bounded(x - knee, room), x)


def bounded(x: Values, reach: float) -> Values:
    return x * reach / (reach + abs(x))


@dataclass(frozen=True)
class Blended(Family):
    resolution: float | Sequence[float] = field(default=0.0, kw_only=True)
    ties = Ties()
    """A field only in the subclasses that the estimators fit, since it is no user's option."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.ties, Ties) and np.isfinite(self.ties).all()):
            raise PosterityError("The mixture's ties are not valid: its file is damaged.")

    def constants(self, targets: int) -> dict[str, np.ndarray]:
        ties = {name: np.full(targets, value) for name, value in self.ties._asdict().items()}
        return super().constants(targets) | ties

    def structure(self) -> Self:
        return super().structure().tied(Ties()) if self.ties != Ties() else super().structure()

    def tied(self, ties: Ties) -> Self:
        """A user's own subclass stays as it is."""
        kind = TIED.get(type(self))
        return self if kind is None else kind(**vars(self) | {"ties": ties})

    @abstractmethod
    def _parts(self, xp: ModuleType, named: Named) -> list[Part]:
        """One formula, for JAX and for NumPy."""

    @abstractmethod
    def _nodes(self, part: Part, z: np.ndarray, named: Named) -> tuple[Values, Values]:
        """The y at z scales from a part's centre, and its density there over a normal's."""

    def _named(self, outputs: Array, params: Params) -> Named:
        named = {name: outputs[place] for name, place in _places(self, len(outputs)).items()}
        return named | {name: jnp.asarray(value)[:, None] for name, value in params.items()}

    def _named_by_draw(self, outputs: np.ndarray, params: Params) -> Named:
        places = _places(self, outputs.shape[-1])
        return {name: outputs[..., place] for name, place in places.items()} | dict(params)

    def _outcomes(self, named: Named) -> tuple[Array, Array]:
        """Values of y and their probabilities, (targets, nodes) each, for one row's quadrature."""
        values, weights = [], []
        for part in self._parts(jnp, named):
            y, ratio = self._nodes(part, _NODES[None], named)
            mass = ratio * _NODE_WEIGHTS[None]
            values.append(y)
            weights.append(jnp.exp(part.log_share) * mass / mass.sum(axis=1, keepdims=True))
        return jnp.concatenate(values, axis=1), jnp.concatenate(weights, axis=1)

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        y, weight = self._outcomes(self._named(outputs[:, None], params))
        scores = jax.jacfwd(lambda own: self.log_density(own[:, None], y, params))(outputs)
        return jnp.linalg.qr(
            (scores * jnp.sqrt(weight)[..., None]).reshape(-1, len(outputs)), "r"
        ).T


@lru_cache(64)
def _places(family: Blended, width: int) -> dict[str, slice]:
    """Of each head among the outputs. Building the heads would slow a prediction of one row."""
    return family.heads(width // family.heads(1).width).slices


TIED: dict[type, Any] = {}
"""For each mixture, its subclass that has ties. That one is listed for itself too."""


def tied_form(name: str) -> Callable[[type], type]:
    """Mark a mixture's subclass that has `ties` as a field. Model files know it by this name."""

    def register(kind: type) -> type:
        TIED[kind] = TIED[kind.__bases__[0]] = kind
        return saved_as(f"likelihood.{name}")(kind)

    return register
