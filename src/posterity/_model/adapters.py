"""A user's own network, seen as a function of named weights."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._errors import PosterityError
from posterity._model.data import float_dtype
from posterity._model.networks import Heads, Network, Weights, WeightSpec


@dataclass(frozen=True)
class UserNetwork(Network):
    """`fn(input, params)` of one example, with `params` flattened to paths."""

    fn: Callable[[Array, Any], Array]
    structure: Any
    specs: tuple[tuple[str, WeightSpec], ...]
    given: Weights = field(compare=False, repr=False)

    def _params(self, weights: Weights) -> Any:
        return jax.tree.unflatten(self.structure, [weights[path] for path, _ in self.specs])

    def _specs(self, input_shape: tuple[int, ...], heads: Heads) -> dict[str, WeightSpec]:
        example = jax.ShapeDtypeStruct(input_shape, float_dtype())
        size = jax.eval_shape(self.fn, example, self._params(self.given)).size
        if size != sum(heads.values()):
            raise PosterityError(
                f"The network gives {size} output(s) for one example, but the likelihood needs "
                f"{sum(heads.values())}: {dict(heads)}. Change the last layer or the likelihood."
            )
        return dict(self.specs)

    def _features(self, X: Array) -> Array:
        return X

    def _forward(self, weights: Weights, features: Array, heads: Heads) -> Array:
        params = self._params(weights)
        with jax.default_matmul_precision("highest"):
            return jax.vmap(lambda x: jnp.ravel(self.fn(x, params)), out_axes=1)(features)

    def _given_weights(self) -> Weights:
        return self.given

    def _state(self) -> Any:
        """What a model file needs, besides the network's code, to rebuild this."""
        return {"params": _plain(self._params(self.given))}


def _plain(params: Any) -> Any:
    return jax.tree.map(np.asarray, params)


def adapt(network: Any, params: Any = None) -> Network:
    """Any supported network as a `Network`."""
    if isinstance(network, Network):
        return network
    if not callable(network) or params is None:
        raise PosterityError("Pass a network, or a function fn(input, params) with params=.")
    leaves, structure = jax.tree.flatten_with_path(params)
    given = {
        jax.tree_util.keystr(path, simple=True, separator=".") or "params": jnp.asarray(
            leaf, float_dtype()
        )
        for path, leaf in leaves
    }
    specs = tuple(
        (path, WeightSpec(w.shape, 0, w.shape[0]) if w.ndim == 2 else WeightSpec(w.shape))
        for path, w in given.items()
    )
    return UserNetwork(network, structure, specs, given)


def restore(state: Any, network: Any) -> Network:
    """The adapter that `_state` described, around the network that the user passes again."""
    return adapt(network, state["params"])
