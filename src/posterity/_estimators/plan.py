"""What the default fit of a table is. Every default is in this file, in the order of its use.

`plans_for` reads the rows and gives a `FitPlan` for each likelihood that suits them.
`rehearsal.py` settles on one by held-out rows, and `fitting.py` carries it out.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from posterity import _specs as specs
from posterity._codec import saved_as
from posterity._encoding.encoder import Encoder
from posterity._encoding.rows import Rows
from posterity._errors import PosterityError
from posterity._estimators import monotone, targets
from posterity._estimators.roles import Roles
from posterity._estimators.settings import Settings, Straight
from posterity._families import (
    Bernoulli,
    Categorical,
    Family,
    Gaussian,
    Heads,
    Likelihood,
    Link,
    Ordinal,
    Support,
    as_family,
)
from posterity._methods.auto import Auto
from posterity._methods.base import Method
from posterity._methods.mclmc import MCLMC
from posterity._methods.native_steps import MANY_ROWS
from posterity._methods.registry import at_effort, traits_of
from posterity._model.model import Model
from posterity._model.networks import MLP, Linear
from posterity._model.table.sizing import table_columns, table_network
from posterity._priors import Normal
from posterity._process.inputs import MOST_LEVELS, Inputs
from posterity._process.process import Process, fit_process

EFFORTS = {"quick": 0, "default": 1, "thorough": 2}

# The likelihood. With fewer rows than this, held-out rows could not tell two likelihoods apart.
_LEAST_ROWS_TO_CHOOSE = 40
# With fewer rows a level, a chain can pin each level to one of its rows, and the mixture's
# narrowest part to those rows. It does not leave that state, so the noise there gets one part.
_LEAST_ROWS_A_LEVEL = 5
_ONE_PART = {"mixture": "student_t", "positive_mixture": "gamma"}
# What a method that settles on one optimum fits in place of a mixture.
_PLAIN = {"mixture": "gaussian", "positive_mixture": "gamma"}

# The network. `_model/table/sizing.py` gives it its curves and the sizes of its weights.
_LAYERS = 2
# The kernel works in whole sets of 16 lanes. By effort, the rows from which a second set pays. It
# needs long chains: in the default's time, a wider network has not settled when sampling starts.
_LANES, _ROWS_FOR_MORE_LANES = 16, (math.inf, math.inf, 1500)
# How far a long-tailed column's raw line goes on beyond its values, in ranges of them. Through a
# logarithm, a long line would grow exponentially.
_REACH, _REACH_THROUGH_A_LINK = 10.0, 0.3
# How far a log mean can rise above the largest rate seen.
_ROOM_OF_A_LOG = 2.5
# The prior sd of a user's own MLP, under a method that settles on one optimum.
_FIXED_SD = 1.5

# The Gaussian process serves the targets whose range it can respect.
_PROCESS_SUPPORTS = (Support.REAL, Support.POSITIVE, Support.UNIT)
# Up to this many rows it alone chooses the next experiment. Its extra weight is gone at twice that.
_ROWS_SEARCHED_BY_PROCESS = 50

# The work: chains, their steps and their Adam steps, by effort.
_EXPLORING = MCLMC(explore=True, energy_error=0.002, draws=50)
_CHAINS, _STEPS, _WARM_START = (2, 4, 8), (3400, 4200, 14_000), (1200, 1500, 3000)
_DRAWS = 200
# Long steps run hot. Around a number, the learned noise takes up that heat; classes have no such
# slack, and their probabilities blur.
_ERROR_FOR_CLASSES = 0.0004
_REHEARSAL = replace(_EXPLORING, chains=1, steps=1200, warm_start=300, draws=30)


@saved_as("table.ProcessPlan")
@dataclass(frozen=True)
class ProcessPlan:
    """The Gaussian process that is mixed with the network. A rehearsal settles both numbers."""

    weight: float = 0.5
    widening: float = 1.0
    """The factor on its error bars."""


@saved_as("table.FitPlan")
@dataclass(frozen=True)
class FitPlan:
    """All that is settled once, on the whole table. A refit that tests the fit keeps it, and
    learns only the encoder and the weights again."""

    likelihood: Likelihood
    """In the target's own units."""
    method: Method
    rows: int
    """The number of rows that the network is sized for."""
    lanes: int = _LANES
    """The table network's width, unless the likelihood has too many outputs for it."""
    layers: int = _LAYERS
    """Its dense layers. With none it is a generalised linear model."""
    process: ProcessPlan | None = None

    def __str__(self) -> str:
        return (
            f"likelihood: {self.likelihood!r}\n"
            f"network: {self.lanes} lanes and {self.layers} dense, for {self.rows:,} rows\n"
            f"Gaussian process: a weight of {self.process.weight if self.process else 0:.2f}\n"
            f"work: {self.method!r}"
        )

    @property
    def family(self) -> Family:
        return as_family(self.likelihood)

    @property
    def weight_in_a_search(self) -> float:
        """The least weight of the process when `suggest` seeks the best row.

        On few rows the network takes one outstanding result for noise, and looks elsewhere.
        """
        return float(np.clip(2 - self.rows / _ROWS_SEARCHED_BY_PROCESS, 0, 1))

    def shortened(self, rows: int) -> Self:
        """One short chain, for a rehearsal on that many rows."""
        return replace(self, method=_REHEARSAL, rows=rows, lanes=_LANES)

    def fit_process(self, family: Family, rows: Rows, encoder: Encoder, seed: int) -> Process:
        inputs = Inputs(table_columns(encoder, rows.X, len(rows), _REACH, straight=True))
        return fit_process(inputs, rows, family, seed)

    def model(self, settings: Settings, family: Family, rows: Rows, encoder: Encoder) -> Model:
        """`family` and `rows` are in the model's units."""
        # With learned scales, the mode often has whole layers at zero. So a method that settles
        # on one optimum gets fixed scales.
        fixed, own = traits_of(self.method).one_optimum, settings.network
        if settings.has_own_network:
            prior = {"*": Normal(sd=_FIXED_SD, fan_in=isinstance(own, MLP))}
            return Model(own, family, prior if fixed and isinstance(own, MLP | Linear) else None)
        reach = _REACH if family.link is Link.IDENTITY else _REACH_THROUGH_A_LINK
        ways = {encoder.groups[c][0]: w for c, w in monotone.directions(settings, encoder).items()}
        columns = table_columns(
            encoder, rows.X, self.rows, reach, straight=not self.layers, directions=ways
        )
        network = table_network(
            columns,
            _bounded(family, rows),
            self.rows,
            lanes=self.lanes,
            layers=self.layers,
            learns_scales=not fixed,
        )
        return Model(network, family)


def _bounded(family: Family, rows: Rows) -> Heads:
    """The family's heads. A log mean levels off above the largest rate that any row has.

    The learned scales have long tails, whose exponential has no mean. Where few rows hold the
    network, one draw far out would otherwise rule every average.
    """
    heads = family.heads(rows.y.shape[1])
    if family.link is not Link.LOG:
        return heads
    rates = rows.y if rows.offset is None else rows.y / np.exp(rows.offset)[:, None]
    largest = np.max(rates / np.array(getattr(family, "baseline", None) or 1.0))
    bound: dict[str, Any] = {"knee": float(np.log(max(largest, 1))), "ceiling": _ROOM_OF_A_LOG}
    if rows.censoring is not None:  # The true values may lie far above any that was seen.
        bound["knee"] += _ROOM_OF_A_LOG
    return Heads(*(replace(head, **bound) if head.exposed else head for head in heads.each))


def encoder_for(
    settings: Settings,
    frame: pd.DataFrame,
    roles: Roles,
    categorical: Collection[str],
    keep: Collection[str],
) -> Encoder:
    """`frame` has no exposure column."""
    return Encoder.fit(
        frame,
        categorical=categorical,
        keep=list(keep),
        lookups=not settings.has_own_network,
        groups=roles.groups,
        time=roles.time,
    )


def plans_for(
    settings: Settings, rows: Rows, classes: np.ndarray | None, encoder: Encoder, size: int
) -> dict[str, FitPlan]:
    """By the name of the likelihood, the likeliest first, for a table of `size` rows.

    `rows` are encoded, with the target in its own units, or as places among `classes`.
    """
    method = method_for(settings, size, classifies=classes is not None)
    layers = 0 if isinstance(settings.network, Straight) else _LAYERS
    if constrained := monotone.directions(settings, encoder):
        monotone.check_possible(settings, classes, method._name)
    may_mix = not constrained and _may_mix(settings, rows, encoder)
    return {
        name: FitPlan(
            family.options,
            method,
            size,
            lanes_for(settings, size),
            layers,
            ProcessPlan() if may_mix and family.support in _PROCESS_SUPPORTS else None,
        )
        for name, family in _families(settings, rows, classes, encoder).items()
    }


def _may_mix(settings: Settings, rows: Rows, encoder: Encoder) -> bool:
    """The process knows of no role, and a user who names a part of the model gets just that."""
    named = settings.network is not None or (settings.method, settings.likelihood) != ("auto",) * 2
    roles = encoder.grouping, encoder.time, rows.offset is not None, rows.censoring is not None
    has_inputs = any(count <= MOST_LEVELS for count in encoder.levels)
    return has_inputs and rows.y.shape[1] == 1 and not (named or any(roles))


def linear(settings: Settings) -> Settings:
    """Those of a generalised linear model, to measure a network against."""
    return replace(settings, network=Straight(), method="auto", effort="quick")


def method_for(settings: Settings, rows: int, *, classifies: bool = False) -> Method:
    level, name = specs.choose("effort", settings.effort, EFFORTS), settings.method
    if isinstance(name, Method):
        return name
    if name not in ("auto", "mclmc"):
        return at_effort(name, level)
    if settings.has_own_network:
        work = cast(MCLMC, at_effort("mclmc", level))
        exploring = replace(_EXPLORING, chains=work.chains, steps=work.steps)
        return exploring if name == "mclmc" else Auto(exploring, (2, 4, 12)[level])
    # A wider network takes fewer steps, so that the time of a fit has no cliff. On many rows the
    # warm start, whose steps see only a batch each, takes over some of the chain's work.
    chains, share = _CHAINS[level], _LANES / lanes_for(settings, rows)
    many = max(1, rows / MANY_ROWS)
    return replace(
        _EXPLORING,
        chains=chains,
        steps=round(_STEPS[level] * share / many ** (1 / 3)),
        warm_start=round(_WARM_START[level] * many ** (1 / 4)),
        draws=max(_EXPLORING.draws, _DRAWS // chains),
        energy_error=_ERROR_FOR_CLASSES if classifies else _EXPLORING.energy_error,
    )


def lanes_for(settings: Settings, rows: int) -> int:
    level = specs.choose("effort", settings.effort, EFFORTS)
    return _LANES * (2 if rows >= _ROWS_FOR_MORE_LANES[level] else 1)


def _families(
    settings: Settings, rows: Rows, classes: np.ndarray | None, encoder: Encoder
) -> dict[str, Family]:
    if classes is not None:
        kind = Categorical if settings.order is None else Ordinal
        family = as_family(Bernoulli() if len(classes) == 2 else kind(len(classes)))
    elif settings.trials is not None:
        family = as_family("binomial" if settings.likelihood == "auto" else settings.likelihood)
        if family.name != "binomial":
            raise PosterityError(
                f"Trials are for the binomial likelihood, and not for {family.name}. Leave the "
                "likelihood out, or name that column as the exposure."
            )
    elif settings.likelihood == "auto":
        names, coarse = _suitable(settings, rows, encoder), any(map(targets.is_coarse, rows.y.T))
        return {
            name: as_family(Gaussian()) if coarse and name == "gaussian" else _named(settings, name)
            for name in names
        }
    elif (family := _named(settings, settings.likelihood)).classifies:
        raise PosterityError(
            f"{family.public.__name__} is a likelihood for classes. Use BayesianClassifier."
        )
    elif family.name == "binomial":
        raise PosterityError("The binomial likelihood needs trials. Name the column that has them.")
    return {family.name: family}


def _named(settings: Settings, choice: Likelihood | str) -> Family:
    """An object is taken as it is. By name, noise follows the input where that can be afforded."""
    plain = traits_of(settings.method).one_optimum or isinstance(settings.network, Linear)
    # A log-normal's mean grows with its noise, which a constraint does not hold.
    plain = plain or (choice == "lognormal" and settings.monotonic_cst is not None)
    if isinstance(choice, Likelihood) or plain:
        return as_family(choice)
    return as_family(choice).flexible()


def _suitable(settings: Settings, rows: Rows, encoder: Encoder) -> tuple[str, ...]:
    names, one_optimum = targets.candidates(rows), traits_of(settings.method).one_optimum
    if settings.has_own_network and rows.offset is None and rows.censoring is None:
        # The user's module has a fixed number of outputs: a mean and a log sd, or a mean alone.
        return (
            "gaussian" if one_optimum or all(map(targets.is_coarse, rows.y.T)) else "student_t",
        )
    if one_optimum or settings.has_own_network:
        return (_PLAIN.get(names[0], names[0]),)
    if names[0] in _ONE_PART and len(rows) < _LEAST_ROWS_A_LEVEL * max(encoder.levels):
        return (_ONE_PART[names[0]],)
    return names if len(rows) >= _LEAST_ROWS_TO_CHOOSE else names[:1]
