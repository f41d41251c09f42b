"""Functions of weights: the interface, the MLP and the linear model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from posterity._errors import PosterityError
from posterity._priors import GammaPrecision, Normal, Prior
from posterity._specs import check_count, choose, saved_as

if TYPE_CHECKING:
    from posterity._encoding.rows import Dataset

Weights = Mapping[str, Array]
Heads = Mapping[str, int]
"""The outputs that a likelihood needs, in order: {"mean": 1, "log_sd": 1}."""


class WeightSpec(NamedTuple):
    shape: tuple[int, ...]
    input_axis: int | None = None
    """The axis that runs over the layer's inputs; None for a bias."""
    fan_in: int = 1
    positive: bool = False


class Network(ABC):
    """An immutable, hashable function of named weights. Equal networks share compiled code.

    Rows lie on the last axis of features and outputs, which is the faster layout on a CPU.
    """

    @abstractmethod
    def _specs(self, input_shape: tuple[int, ...], heads: Heads) -> dict[str, WeightSpec]:
        """Every weight by path, for examples of this shape."""

    @abstractmethod
    def _forward(self, weights: Weights, features: Array, heads: Heads) -> Array:
        """Outputs shaped (sum of heads, rows)."""

    def _features(self, X: Array) -> Array:
        """The part of the work that needs no weights, from X shaped (rows, *input_shape)."""
        return X.reshape(len(X), -1).T

    def _fitted_to(self, dataset: "Dataset") -> "Network":
        """This network with the settings that come from the data filled in."""
        return self

    def _check_inputs(self, X: Any) -> None:  # noqa: B027
        """Report new inputs at which this network's results do not hold. Runs outside `jit`."""

    def _given_weights(self) -> Weights | None:
        """Weights that the user supplied, from which a fit starts."""
        return None

    def _prior_scale(self, path: str, positives: Weights) -> Array | None:
        """A factor on a weight's prior sd that depends on the network's positive weights."""
        return None

    def _default_prior(self, specs: Mapping[str, WeightSpec]) -> dict[str, Prior]:
        return {path: _learned_scale(spec) for path, spec in specs.items()}


def _learned_scale(spec: WeightSpec, *, per_input: bool = False) -> Normal:
    return Normal(
        sd=GammaPrecision(),
        per="input" if per_input else None,
        fan_in=spec.input_axis is not None,
        centered=True,
    )


# Below the noise floor the likelihood is flat, and under heavy tails this head would drift until
# its exponential overflowed.
_NOISE_HEAD = {
    "log_sd.weight": Normal(sd=GammaPrecision(4, 2), fan_in=True, centered=True),
    "log_sd.bias": Normal(sd=3, centered=True),
}

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
}


def dense(weight: Array, bias: Array | None, inputs: Array) -> Array:
    """weight (out, in) applied to inputs (in, rows), in full precision on any device."""
    if weight.shape[1] == 1:
        product = weight * inputs
    else:
        product = jnp.matmul(weight, inputs, precision=jax.lax.Precision.HIGHEST)
    return product if bias is None else product + bias[:, None]


def _layer_specs(name: str, inputs: int, outputs: int, bias: bool = True) -> dict[str, WeightSpec]:
    specs = {f"{name}.weight": WeightSpec((outputs, inputs), input_axis=1, fan_in=inputs)}
    return specs | ({f"{name}.bias": WeightSpec((outputs,))} if bias else {})


def _apply_heads(weights: Weights, inputs: Array, heads: Heads, bias: bool = True) -> Array:
    def joined(part: str) -> Array:
        return jnp.concatenate([weights[f"{head}.{part}"] for head in heads])

    return dense(joined("weight"), joined("bias") if bias else None, inputs)


def _count_columns(input_shape: tuple[int, ...]) -> int:
    if len(input_shape) > 1:
        raise PosterityError(
            f"Each example has shape {input_shape}, but this network takes a row of numbers. "
            "Reshape X to (rows, columns)."
        )
    return input_shape[0] if input_shape else 1


@saved_as("network.MLP")
@dataclass(frozen=True)
class MLP(Network):
    """A fully connected network, with one linear head for each output of the likelihood.

    Weight paths are `hidden.0.weight`, `hidden.0.bias`, ..., then `mean.weight`, `mean.bias` and
    so on by head. Matrices are shaped (outputs, inputs).

    Args:
        hidden: The width of each hidden layer.
        activation: `"tanh"`, `"relu"`, `"gelu"` or `"silu"`.
    """

    hidden: Sequence[int] = (16, 16)
    activation: str = "tanh"

    def __post_init__(self) -> None:
        hidden = tuple(self.hidden) if hasattr(self.hidden, "__iter__") else (self.hidden,)
        for width in hidden:
            check_count("Each width in hidden", width)
        object.__setattr__(self, "hidden", hidden)
        choose("activation", self.activation, ACTIVATIONS)

    def _specs(self, input_shape: tuple[int, ...], heads: Heads) -> dict[str, WeightSpec]:
        inputs, specs = _count_columns(input_shape), {}
        for layer, width in enumerate(self.hidden):
            specs.update(_layer_specs(f"hidden.{layer}", inputs, width))
            inputs = width
        for head, outputs in heads.items():
            specs.update(_layer_specs(head, inputs, outputs))
        return specs

    def _forward(self, weights: Weights, features: Array, heads: Heads) -> Array:
        activation = ACTIVATIONS[self.activation]
        for layer in range(len(self.hidden)):
            name = f"hidden.{layer}"
            features = activation(
                dense(weights[f"{name}.weight"], weights[f"{name}.bias"], features)
            )
        return _apply_heads(weights, features, heads)

    def _default_prior(self, specs: Mapping[str, WeightSpec]) -> dict[str, Prior]:
        return {
            path: _NOISE_HEAD.get(path) or _learned_scale(spec, per_input=path == "hidden.0.weight")
            for path, spec in specs.items()
        }


@saved_as("network.Linear")
@dataclass(frozen=True)
class Linear(Network):
    """A generalised linear model: `mean.weight` times the columns, plus `mean.bias`.

    Args:
        terms: Products of columns to add, by position. `[(7, 7), (0, 7)]` adds the square of
            column 7 and its product with column 0. Their coefficients come last.
        bias: Whether there is an intercept.
    """

    terms: Sequence[Sequence[int]] = ()
    bias: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        if not all(isinstance(term, tuple | list) and term for term in self.terms):
            raise PosterityError(
                f"terms must be tuples of column positions, such as [(0, 1)]; got {self.terms!r}."
            )
        object.__setattr__(self, "terms", tuple(tuple(term) for term in self.terms))
        for term in self.terms:
            for column in term:
                check_count("Each column position in terms", column, least=0)

    def _specs(self, input_shape: tuple[int, ...], heads: Heads) -> dict[str, WeightSpec]:
        columns, specs = _count_columns(input_shape), {}
        for term in self.terms:
            if max(term) >= columns:
                raise PosterityError(
                    f"The term {term} names column {max(term)}, but X has {columns} column(s), "
                    "counted from 0."
                )
        for head, outputs in heads.items():
            specs.update(_layer_specs(head, columns + len(self.terms), outputs, self.bias))
        return specs

    def _features(self, X: Array) -> Array:
        columns = super()._features(X)
        products = [jnp.prod(columns[jnp.array(term)], 0, keepdims=True) for term in self.terms]
        return jnp.concatenate([columns, *products]) if products else columns

    def _forward(self, weights: Weights, features: Array, heads: Heads) -> Array:
        return _apply_heads(weights, features, heads, self.bias)
