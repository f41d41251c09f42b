"""A model at fixed shapes, as a log density over the position."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from posterity._families import Family, Heads
from posterity._jax import Array, jnp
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
    offset: Any = None
    """(rows,), as in `Rows`"""
    censoring: Any = None
    """(targets, rows), as in `Rows`"""


@dataclass(frozen=True)
class Density:
    """Holds no data and no known numbers, and is hashable: pass it to `jit` as static."""

    network: Network
    likelihood: Family
    prior: tuple[tuple[str, Prior], ...] | None
    input_shape: tuple[int, ...]
    targets: int

    @cached_property
    def heads(self) -> Heads:
        return self.likelihood.heads(self.targets)

    @cached_property
    def specs(self) -> dict[str, WeightSpec]:
        return self.network._specs(self.input_shape, self.heads)

    @cached_property
    def layout(self) -> Layout:
        network, specs = self.network, self.specs
        prior = network._default_prior(specs, self.heads) if self.prior is None else self.prior
        learned, typical = self.likelihood.learned(), self.likelihood.typical(self.targets)
        sites = [Site(name, typical[name].shape, rule) for name, rule in learned.items()]
        return Layout(network, specs, dict(prior), sites)

    @property
    def size(self) -> int:
        return self.layout.size

    def data(
        self,
        X: Any,
        y: Any,
        weight: Any,
        constants: Mapping[str, Any],
        offset: Any = None,
        censoring: Any = None,
    ) -> Data:
        """From rows-first arrays; works inside `jit` too."""
        censoring = None if censoring is None else censoring.T
        return Data(self.network._features(X), y.T, weight, constants, offset, censoring)

    def outputs(self, values: Mapping[str, Array], features: Array) -> Array:
        """(heads' width, rows), at an exposure of one"""
        return self.network._forward(values, features, self.heads)

    def params(self, values: Mapping[str, Any], constants: Mapping[str, Any]) -> dict[str, Any]:
        """The likelihood's quantities, known and learned."""
        return {**constants, **{name: values[name] for name in self.likelihood.learned()}}

    def pointwise(self, values: Mapping[str, Array], data: Data) -> Array:
        """Each row's log likelihood, unweighted."""
        outputs = self.outputs(values, data.features)
        params = self.params(values, data.constants)
        return self.likelihood.log_prob(outputs, data.y, params, data.offset, data.censoring)

    def log_density(self, position: Array, data: Data, *, jacobian: bool = True) -> Array:
        values, log_prior = self.layout.evaluate(position, jacobian=jacobian)
        return log_prior + jnp.sum(data.weight * self.pointwise(values, data))

    def held_in_warm_start(self) -> np.ndarray:
        """Marks the entries of the position that stay at zero while the location first fits."""
        return self._marked(self.network._held)

    def scattered_at_start(self) -> np.ndarray:
        """Marks the entries of the position that a chain starts at random."""
        return self._marked(self.network._scattered) & ~self.held_in_warm_start()

    def _marked(self, marks: Callable[[str, Heads], bool | np.ndarray]) -> np.ndarray:
        sites = self.layout.sites
        return np.concatenate(
            [np.broadcast_to(marks(site.name, self.heads), site.shape).ravel() for site in sites]
        )
