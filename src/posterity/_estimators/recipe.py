"""Every default of a table's fit: the encoding, likelihood, network, prior and method."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from posterity import _specs as specs
from posterity._encoding.encoder import Encoder
from posterity._encoding.rows import Dataset, Rows
from posterity._engine.problem import Problem
from posterity._engine.runner import Execution
from posterity._errors import PosterityError
from posterity._estimators import targets
from posterity._estimators.roles import Roles
from posterity._estimators.settings import Settings, Straight
from posterity._families import (
    Bernoulli,
    Categorical,
    Family,
    Gaussian,
    Likelihood,
    Ordinal,
    as_family,
)
from posterity._findings import Finding
from posterity._findings.tables import ChoseLikelihood, RolesUnmodelled
from posterity._methods.auto import Auto
from posterity._methods.base import Method
from posterity._methods.mclmc import MCLMC
from posterity._methods.registry import at_effort, traits_of
from posterity._model.model import BoundModel, Model
from posterity._model.networks import MLP, Linear
from posterity._model.table.sizing import table_network
from posterity._predictive import transform
from posterity._predictive.scores import crps
from posterity._priors import Normal

EFFORTS = {"quick": 0, "default": 1, "thorough": 2}

_EXPLORING = MCLMC(explore=True, energy_error=0.002, draws=50)
# The table network's chains, their steps and their Adam steps, by effort.
_CHAINS, _STEPS, _WARM_START = (2, 4, 8), (2000, 4000, 16_000), (300, 500, 1000)
_DRAWS = 200
_ROWS_FOR_FEWER_CHAINS = 10_000
_FIXED_SD = 1.5
_LEAST_TRIAL_ROWS, _MOST_TRIAL_ROWS = 40, 4000
_TRIAL = replace(_EXPLORING, chains=1, steps=1200, warm_start=300, draws=30)
# With fewer rows a level, a mixture's narrowest part locks on to one row of each, and stays.
_LEAST_ROWS_A_LEVEL = 5
_ONE_PART = {"mixture": "student_t", "positive_mixture": "gamma"}
# What a method that settles on one optimum fits in place of a mixture.
_PLAIN = {"mixture": "gaussian", "positive_mixture": "gamma"}


@dataclass(frozen=True)
class Choices:
    """What is settled once, on all the rows, and kept by every refit that tests the fit."""

    likelihood: Family
    """In the target's own units."""
    method: Method | str
    """After a fit, "auto" is replaced by the name of the method that ran."""
    rows: int
    """The number of rows that the network is sized for."""
    findings: tuple[Finding, ...] = ()


def linear(settings: Settings) -> Settings:
    """Those of a generalised linear model, to measure a network against."""
    return replace(settings, network=Straight(), method="auto", effort="quick")


def encoder(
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
        lookups=not _own_network(settings),
        groups=roles.groups,
        time=roles.time,
    )


def choose(settings: Settings, rows: Rows, encoder: Encoder, classes: np.ndarray | None) -> Choices:
    """`rows` are encoded, with the target in its own units, or as places among `classes`."""
    findings: list[Finding] = []
    if _own_network(settings) and (encoder.grouping or encoder.time):
        findings.append(RolesUnmodelled())
    likelihood: Family
    if classes is not None:
        kind = Categorical if settings.order is None else Ordinal
        likelihood = as_family(Bernoulli() if len(classes) == 2 else kind(len(classes)))
    elif settings.likelihood != "auto":
        likelihood = _likelihood(settings, settings.likelihood)
        if likelihood.classifies:
            raise PosterityError(
                f"{likelihood.public.__name__} is a likelihood for classes. Use BayesianClassifier."
            )
    else:
        names = _candidates(settings, rows, encoder)
        name = names[0] if len(names) == 1 else _best_held_out(names, settings, rows, encoder)
        findings.append(ChoseLikelihood(name=name, over=[n for n in names if n != name]))
        coarse = name == "gaussian" and any(map(targets.is_coarse, rows.y.T))
        likelihood = as_family(Gaussian()) if coarse else _likelihood(settings, name)
    return Choices(likelihood, settings.method, len(rows), tuple(findings))


def model(
    settings: Settings, choices: Choices, likelihood: Family, rows: Rows, encoder: Encoder
) -> Model:
    """`likelihood` and `rows` are in the model's units.

    With learned scales, the mode often has whole layers at zero. So a method that settles on one
    optimum gets fixed scales.
    """
    fixed, network = traits_of(choices.method).one_optimum, settings.network
    if _own_network(settings):
        prior = {"*": Normal(sd=_FIXED_SD, fan_in=isinstance(network, MLP))}
        return Model(
            network, likelihood, prior if fixed and isinstance(network, MLP | Linear) else None
        )
    heads = likelihood.heads(rows.y.shape[1])
    form = {"straight": network is not None, "learns_scales": not fixed}
    return Model(table_network(encoder, rows.X, heads, choices.rows, **form), likelihood)


def method(settings: Settings, choices: Choices, rows: int) -> Method:
    level, name = specs.choose("effort", settings.effort, EFFORTS), choices.method
    if isinstance(name, Method):
        return name
    if name not in ("auto", "mclmc"):
        return at_effort(name, level)
    if _own_network(settings):
        work = cast(MCLMC, at_effort("mclmc", level))
        exploring = replace(_EXPLORING, chains=work.chains, steps=work.steps)
        return exploring if name == "mclmc" else Auto(exploring, (2, 4, 12)[level])
    # Many rows leave chains less to disagree about, and take each of them longer to fit.
    chains, warm_start = _CHAINS[level], _WARM_START[level]
    if choices.rows > _ROWS_FOR_FEWER_CHAINS:
        chains, warm_start = max(2, chains // 2), 6 * warm_start
    draws = max(_EXPLORING.draws, _DRAWS // chains)
    return replace(
        _EXPLORING, chains=chains, steps=_STEPS[level], warm_start=warm_start, draws=draws
    )


def _own_network(settings: Settings) -> bool:
    return not (settings.network is None or isinstance(settings.network, Straight))


def _likelihood(settings: Settings, choice: Likelihood | str) -> Family:
    """An object is taken as it is. By name, noise follows the input where that can be afforded."""
    plain = traits_of(settings.method).one_optimum or isinstance(settings.network, Linear)
    if isinstance(choice, Likelihood) or plain:
        return as_family(choice)
    return as_family(choice).flexible()


def _candidates(settings: Settings, rows: Rows, encoder: Encoder) -> tuple[str, ...]:
    names, one_optimum = targets.candidates(rows), traits_of(settings.method).one_optimum
    if _own_network(settings) and rows.offset is None and rows.censoring is None:
        # The user's module has a fixed number of outputs: a mean and a log sd, or a mean alone.
        return (
            "gaussian" if one_optimum or all(map(targets.is_coarse, rows.y.T)) else "student_t",
        )
    if one_optimum or _own_network(settings):
        return (_PLAIN.get(names[0], names[0]),)
    if names[0] in _ONE_PART and len(rows) < _LEAST_ROWS_A_LEVEL * sum(encoder.levels):
        return (_ONE_PART[names[0]],)
    return names if len(rows) >= _LEAST_TRIAL_ROWS else names[:1]


def _best_held_out(names: tuple[str, ...], settings: Settings, rows: Rows, encoder: Encoder) -> str:
    """The first of two, unless a short fit of the second has a clearly better held-out CRPS."""
    order = np.random.default_rng(settings.seed).permutation(len(rows))[:_MOST_TRIAL_ROWS]
    test, train = rows.take(order[: len(order) // 3]), rows.take(order[len(order) // 3 :])

    def scores(name: str) -> np.ndarray:
        likelihood, scaling, _ = _likelihood(settings, name).prepared(rows)
        dataset = Dataset.holding(replace(train, y=scaling.forward(train.y)))
        network = table_network(encoder, train.X, likelihood.heads(rows.y.shape[1]), len(train))
        problem = Problem(
            BoundModel.to(Model(network, likelihood), dataset), dataset, settings.seed
        )
        belief = _TRIAL._run(problem, Execution(progress=False)).belief
        pred = transform(belief.predict_rows(test), scaling.back)
        return np.ravel(crps(pred, test.y, pointwise=True))

    gains = scores(names[0]) - scores(names[1])
    return names[int(gains.mean() > gains.std() / np.sqrt(len(gains)))]
