"""A model at fixed shapes, as a log density over the position."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._families import Likelihood
from posterity._model.layout import Layout, Site
from posterity._model.networks import Network, WeightSpec
from posterity._priors import Prior


class Data(NamedTuple):
    """Rows as compiled code takes them: always an argument, never a constant of the program."""

    features: Any
    y: Any
    """(targets, rows)"""
    weight: Any
    """(rows,); zero on padding"""
    constants: Mapping[str, Any]
    """The likelihood's known quantities."""


@dataclass(frozen=True)
class Density:
    """Holds no data and no known numbers, and is hashable: pass it to `jit` as static."""

    network: Network
    likelihood: Likelihood
    prior: tuple[tuple[str, Prior], ...] | None
    input_shape: tuple[int, ...]
    targets: int

    @cached_property
    def heads(self) -> dict[str, int]:
        return self.likelihood._heads(self.targets)

    @cached_property
    def specs(self) -> dict[str, WeightSpec]:
        return self.network._specs(self.input_shape, self.heads)

    @cached_property
    def layout(self) -> Layout:
        prior = self.network._default_prior(self.specs) if self.prior is None else dict(self.prior)
        learned = self.likelihood._learned()
        sites = [Site(name, (self.targets,), rule) for name, rule in learned.items()]
        return Layout(self.network, self.specs, prior, sites)

    @property
    def size(self) -> int:
        return self.layout.size

    def data(self, X: Any, y: Any, weight: Any, constants: Mapping[str, Any]) -> Data:
        """From rows-first arrays; works inside `jit` too."""
        return Data(self.network._features(X), y.T, weight, constants)

    def outputs(self, values: Mapping[str, Array], features: Array) -> Array:
        """(sum of heads, rows)"""
        return self.network._forward(values, features, self.heads)

    def params(self, values: Mapping[str, Any], constants: Mapping[str, Any]) -> dict[str, Any]:
        """The likelihood's quantities, known and learned."""
        return {**constants, **{name: values[name] for name in self.likelihood._learned()}}

    def pointwise(self, values: Mapping[str, Array], data: Data) -> Array:
        """Each row's log likelihood, unweighted."""
        outputs = self.outputs(values, data.features)
        return self.likelihood._log_prob(outputs, data.y, self.params(values, data.constants))

    def log_density(self, position: Array, data: Data, *, jacobian: bool = True) -> Array:
        values, log_prior = self.layout.evaluate(position, jacobian=jacobian)
        return log_prior + jnp.sum(data.weight * self.pointwise(values, data))

    def noise_head(self) -> np.ndarray:
        """Marks the entries of the position through which the noise depends on the input."""
        marked = np.zeros(self.size, bool)
        for site in self.layout.sites:
            marked[self.layout.slices[site.name]] = (
                site.name.startswith("log_sd.") and site.name != "log_sd.bias"
            )
        return marked
