"""Every default of a table's fit: the encoding, likelihood, network, prior and method."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from posterity import _specs as specs
from posterity._encoding.encoder import Encoder
from posterity._encoding.rows import Rows
from posterity._encoding.targets import resolution
from posterity._errors import PosterityError
from posterity._estimators.roles import Roles
from posterity._estimators.settings import Settings
from posterity._families import (
    Bernoulli,
    Categorical,
    Gaussian,
    Likelihood,
    LocationScale,
    as_likelihood,
)
from posterity._findings import Finding
from posterity._methods.auto import Auto
from posterity._methods.base import Method
from posterity._methods.mclmc import MCLMC
from posterity._methods.registry import as_method
from posterity._model.model import Model
from posterity._model.networks import MLP, Linear
from posterity._model.table_network import TableMLP
from posterity._priors import Normal

EFFORTS = {"quick": 0, "default": 1, "thorough": 2}

# For each method, the options that follow the effort.
_BY_EFFORT: dict[str, dict[str, tuple[int, int, int]]] = {
    "mclmc": {
        "chains": (4, 8, 16),
        "steps": (3000, 8000, 30_000),
        "warm_start": (1000, 3000, 3000),
    },
    "nuts": {"draws": (100, 250, 1000), "warmup": (100, 250, 400)},
    "sgmcmc": {"chains": (2, 4, 12)},
    "advi": {"steps": (10_000, 30_000, 100_000)},
    "fullrank_advi": {"steps": (10_000, 30_000, 100_000)},
    "pathfinder": {"paths": (4, 8, 16)},
    "map_ensemble": {"members": (5, 10, 20)},
}
_EXPLORING = MCLMC(explore=True, energy_error=0.002, draws=50)
_FEW_ROWS, _MANY_ROWS = 100, 20_000
_FIXED_SD = 1.5
_COARSE = 0.5


@dataclass(frozen=True)
class Choices:
    """What is settled once, on all the rows, and kept by every refit that tests the fit."""

    likelihood: Likelihood
    """In the target's own units."""
    method: Method | str
    """After a fit, "auto" is replaced by the name of the method that ran."""
    rows: int
    """The number of rows that the network is sized for."""
    findings: tuple[Finding, ...] = ()


def encoder(
    settings: Settings,
    frame: pd.DataFrame,
    roles: Roles,
    categorical: Collection[str],
    keep: Collection[str],
) -> Encoder:
    """`frame` has no exposure column."""
    return Encoder.fit(frame, categorical=[*categorical, *roles.groups], keep=list(keep))


def choose(settings: Settings, rows: Rows, encoder: Encoder, classes: np.ndarray | None) -> Choices:
    """`rows` are encoded, with the target in its own units, or as places among `classes`."""
    if classes is not None:
        likelihood = Bernoulli() if len(classes) == 2 else Categorical(len(classes))
        return Choices(likelihood, settings.method, len(rows))
    likelihood = default_likelihood(
        settings.likelihood, rows.y, len(rows), settings.method, settings.network
    )
    if likelihood._classifies:
        raise PosterityError(
            f"{type(likelihood).__name__} is a likelihood for classes. Use BayesianClassifier."
        )
    return Choices(likelihood, settings.method, len(rows))


def model(
    settings: Settings, choices: Choices, likelihood: Likelihood, rows: Rows, encoder: Encoder
) -> Model:
    """`likelihood` and `rows` are in the model's units."""
    outputs = sum(likelihood._heads(rows.y.shape[1]).values())
    network = settings.network or default_network(
        choices.rows, rows.X.shape[1], outputs, choices.method
    )
    return Model(network, likelihood, default_prior(choices.method, network))


def method(settings: Settings, choices: Choices, rows: int) -> Method:
    return default_method(choices.method, settings.effort, rows)


def default_network(rows: int, features: int, outputs: int, method: Method | str) -> MLP:
    """Two tanh layers of 16 units; wider for many rows, and for many outputs if rows allow."""
    width = 32 if rows > _MANY_ROWS else 16
    for_outputs = min(2 * outputs, rows // 100, 64)
    width = max(width, int(np.ceil(for_outputs / 16)) * 16)
    # An optimum does not average over what the data leave open, so it must not be left much.
    while at_one_optimum(method) and width > 4 and (features + width + outputs) * width > rows / 3:
        width //= 2
    return TableMLP((width, width))


def default_method(method: Method | str, effort: str, rows: int) -> Method:
    level = specs.choose("effort", effort, EFFORTS)

    def options(name: str) -> dict[str, Any]:
        return {option: values[level] for option, values in _BY_EFFORT.get(name, {}).items()}

    if isinstance(method, Method):
        return method
    # Long steps heat a chain, and few rows cannot hold it: it would forget them for the prior.
    share = float(np.clip(rows / _FEW_ROWS, 0.2, 1)) ** 2
    exploring = replace(_EXPLORING, energy_error=share * _EXPLORING.energy_error)
    if method == "auto":
        return Auto(replace(exploring, **options("mclmc")), options("sgmcmc")["chains"])
    plain: Any = exploring if method == "mclmc" else as_method(method)
    return replace(plain, **options(method))


def default_likelihood(
    choice: Likelihood | str, y: np.ndarray, rows: int, method: Method | str, network: Any
) -> Likelihood:
    """An object is taken as it is. A name gets a noise head, where one can be afforded.

    A flexible noise sd learns which training rows are outliers rather than that outliers happen,
    and a Gaussian then misses new ones by hundreds of sds. So "auto" gives it Student-t tails,
    unless the target is a coarse score: either freedom would let the mean snap to its steps.
    """
    if isinstance(choice, Likelihood):
        return choice
    plain = at_one_optimum(method) or isinstance(network, Linear)
    if choice == "auto":
        coarse = all(resolution(column) > _COARSE * column.std() for column in y.T)
        if coarse or at_one_optimum(method):
            return Gaussian()
        # Among many rows no outlier can be singled out, and a Gaussian keeps the mean unbiased.
        choice = "gaussian" if rows > _MANY_ROWS else "student_t"
    likelihood = as_likelihood(choice)
    if isinstance(likelihood, LocationScale) and not plain:
        return replace(likelihood, noise_sd="input")
    return likelihood


def default_prior(method: Method | str, network: Any) -> dict[str, Normal] | None:
    """None is the model's own prior, with learned scales. Its mode often has whole layers at zero,
    so methods that stay at one optimum get fixed scales."""
    if at_one_optimum(method) and isinstance(network, MLP | Linear):
        return {"*": Normal(sd=_FIXED_SD, fan_in=isinstance(network, MLP))}
    return None


def at_one_optimum(method: Method | str) -> bool:
    name = method._name if isinstance(method, Method) else method
    return name in ("map", "map_ensemble", "laplace", "pathfinder")
