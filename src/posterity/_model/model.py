"""What is assumed: a network, a likelihood and a prior."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from posterity._codec import Tagged, fields_of, saved_as
from posterity._encoding.rows import Dataset, Rows, float_dtype
from posterity._errors import PosterityError
from posterity._families import Family, Likelihood, as_family
from posterity._families.base import saved_likelihood
from posterity._jax import jax
from posterity._model import adapters
from posterity._model.density import Data, Density
from posterity._model.frameworks import refuse_torch
from posterity._model.networks import Network
from posterity._priors import Prior


@saved_as("Model")
@dataclass(frozen=True, init=False)
class Model:
    """A network, a likelihood and a prior. Arrays are used as given: nothing is rescaled.

    Args:
        network: `MLP`, `Linear`, `HSGP`, a Flax or Equinox module, or a function
            `fn(input, params)` of one example.
        likelihood: An object from `posterity.likelihoods`, or its name.
        prior: Maps patterns over weight paths to distributions from `posterity.priors`; the first
            match wins. By default each layer learns its own scale, and so does each input of an
            `MLP`. That default suits inputs and targets of about unit size.
        params: The weights of a function or a Flax Linen module. A fit starts near them.
    """

    network: Network
    likelihood: Likelihood
    prior: Mapping[str, Prior] | None

    def __init__(
        self,
        network: Any,
        likelihood: Likelihood | str = "gaussian",
        prior: Mapping[str, Prior] | None = None,
        params: Any = None,
    ) -> None:
        if prior is not None and not (
            isinstance(prior, Mapping)
            and all(isinstance(k, str) and isinstance(v, Prior) for k, v in prior.items())
        ):
            raise PosterityError(
                'prior must map patterns to posterity.priors, such as {"*": Normal()}; '
                f"got {prior!r}."
            )
        if params is not None and isinstance(network, Network):
            raise PosterityError(
                f"{type(network).__name__} makes its own weights. Leave params out; it is for "
                "your own function or Flax Linen module."
            )
        object.__setattr__(self, "network", adapters.adapt(network, params))
        object.__setattr__(self, "likelihood", as_family(likelihood).options)
        object.__setattr__(self, "prior", None if prior is None else dict(prior))


def check_model(model: object) -> None:
    refuse_torch(model)
    if not isinstance(model, Model):
        raise PosterityError(
            f"Expected a Model, not a {type(model).__name__}. "
            "Wrap the network: posterity.Model(network, likelihood)."
        )


@saved_as("BoundModel")
@dataclass(frozen=True)
class BoundModel:
    """A model with everything that it takes from the training data settled."""

    model: Model
    input_shape: tuple[int, ...]
    targets: int

    @classmethod
    def to(cls, model: Model, dataset: Dataset) -> "BoundModel":
        """Bind and check. Nothing is compiled."""
        check_model(model)
        network = model.network._fitted_to(dataset)
        likelihood = as_family(model.likelihood).fitted_to(dataset)
        bound = cls(Model(network, likelihood, model.prior), dataset.input_shape, dataset.targets)
        _ = bound.density.layout, bound.constants
        return bound

    @cached_property
    def family(self) -> Family:
        return as_family(self.model.likelihood)

    @cached_property
    def density(self) -> Density:
        model = self.model
        prior = None if model.prior is None else tuple(model.prior.items())
        likelihood = self.family.structure()
        return Density(model.network, likelihood, prior, self.input_shape, self.targets)

    @cached_property
    def constants(self) -> dict[str, np.ndarray]:
        return self.family.constants(self.targets)

    def origin(self) -> np.ndarray:
        """The default point, or the position of the weights that the user gave."""
        given = self.model.network._given_weights()
        layout = self.density.layout
        return np.zeros(layout.size) if given is None else layout.position_of(given)

    def data(self, batch: Rows) -> Data:
        dtype = float_dtype()
        constants = {name: value.astype(dtype) for name, value in self.constants.items()}
        y, offset = batch.y.astype(dtype), batch.offset
        offset = None if offset is None else offset.astype(dtype)
        return jax.device_put(
            self.density.data(batch.X, y, batch.weight, constants, offset, batch.censoring)
        )

    def _saved_form(self) -> Tagged:
        network, likelihood = self.model.network, saved_likelihood(self.family, self.targets)
        probe = np.random.default_rng(0).uniform(-1, 2, (3, *self.input_shape)).astype(np.float32)
        saved = adapters.saved_network(network, probe)
        return fields_of(self, model=fields_of(self.model, network=saved, likelihood=likelihood))
