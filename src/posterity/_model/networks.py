"""Functions of weights: the interface, the MLP and the linear model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from posterity._codec import saved_as
from posterity._encoding.rows import Dataset
from posterity._errors import PosterityError
from posterity._families import Heads, Role
from posterity._jax import Array, jax, jnp
from posterity._priors import GammaPrecision, Normal, Prior
from posterity._specs import check_count, choose

Weights = Mapping[str, Array]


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

    _whitened: ClassVar[bool] = False
    """Whether its default prior makes every unknown a standard normal."""

    @abstractmethod
    def _specs(self, input_shape: tuple[int, ...], heads: Heads) -> dict[str, WeightSpec]:
        """Every weight by path, for examples of this shape."""

    @abstractmethod
    def _forward(self, weights: Weights, features: Array, heads: Heads) -> Array:
        """Outputs shaped (heads' width, rows)."""

    def _features(self, X: Array) -> Array:
        """The part of the work that needs no weights, from X shaped (rows, *input_shape)."""
        return X.reshape(len(X), -1).T

    def _fitted_to(self, dataset: Dataset) -> "Network":
        """This network with the settings that come from the data filled in."""
        return self

    def _check_inputs(self, X: np.ndarray) -> None:  # noqa: B027
        """Report new inputs at which this network's results do not hold. Runs outside `jit`."""

    def _levels(self, columns: int) -> tuple[int, ...]:
        """Each column's number of levels, where it holds a category's code; 0 for a number."""
        return (0,) * columns

    def _held(self, path: str, heads: Heads) -> bool | np.ndarray:
        """Whether a warm start leaves this weight, or which of its entries, at the prior's centre.

        Noise that could follow the inputs from the start would explain away what is hard to fit.
        """
        head = heads.owner(path)
        if head is None or head.role is Role.LOCATION:
            return False
        return not (head.role is Role.NOISE and path == f"{head.name}.bias")

    def _scattered(self, path: str, heads: Heads) -> bool | np.ndarray:
        """Whether a chain starts this weight, or which of its entries, at random."""
        return True

    def _unseen_effects(
        self, positions: np.ndarray, places: Mapping[str, slice], X: np.ndarray
    ) -> np.ndarray | None:
        """Fresh draws (draws, rows, ...) of what the training rows could not have shown."""
        return None

    def _with_effects(self, features: Array, effects: Array) -> Array:
        """The features under one draw of `_unseen_effects`."""
        raise NotImplementedError

    def _given_weights(self) -> Weights | None:
        """Weights that the user supplied, from which a fit starts."""
        return None

    def _prior_scale(self, path: str, positives: Weights) -> Array | None:
        """A factor on a weight's prior sd that depends on the network's positive weights."""
        return None

    def _default_prior(self, specs: Mapping[str, WeightSpec], heads: Heads) -> dict[str, Prior]:
        return {
            path: _shape_prior(path, heads) or _learned_scale(spec) for path, spec in specs.items()
        }


def _learned_scale(spec: WeightSpec, *, per_input: bool = False) -> Normal:
    return Normal(
        sd=GammaPrecision(),
        per="input" if per_input else None,
        fan_in=spec.input_axis is not None,
        centered=True,
    )


def _shape_prior(path: str, heads: Heads) -> Normal | None:
    head = heads.owner(path)
    if head is None or head.role is not Role.SHAPE:
        return None
    if path.endswith(".bias"):
        return Normal(head.centre, head.sd)
    return Normal(sd=head.weight_sd, fan_in=True)


# Below the noise floor the likelihood is flat, and under heavy tails a noise head would drift until
# its exponential overflowed. The bias is wide because a `Model`'s target has not been scaled.
_NOISE_PRIOR = {
    "weight": Normal(sd=GammaPrecision(4, 2), fan_in=True, centered=True),
    "bias": Normal(sd=3, centered=True),
}

_ACTIVATIONS = ("tanh", "relu", "gelu", "silu")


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
        choose("activation", self.activation, dict.fromkeys(_ACTIVATIONS))

    def _specs(self, input_shape: tuple[int, ...], heads: Heads) -> dict[str, WeightSpec]:
        inputs, specs = _count_columns(input_shape), {}
        for layer, width in enumerate(self.hidden):
            specs.update(_layer_specs(f"hidden.{layer}", inputs, width))
            inputs = width
        for head, outputs in heads.items():
            specs.update(_layer_specs(head, inputs, outputs))
        return specs

    def _forward(self, weights: Weights, features: Array, heads: Heads) -> Array:
        activation = getattr(jax.nn, self.activation)
        for layer in range(len(self.hidden)):
            name = f"hidden.{layer}"
            features = activation(
                dense(weights[f"{name}.weight"], weights[f"{name}.bias"], features)
            )
        return _apply_heads(weights, features, heads)

    def _default_prior(self, specs: Mapping[str, WeightSpec], heads: Heads) -> dict[str, Prior]:
        prior = super()._default_prior(specs, heads)
        if self.hidden:
            prior["hidden.0.weight"] = _learned_scale(specs["hidden.0.weight"], per_input=True)
        for head in heads.each:
            if head.role is Role.NOISE:
                prior |= {f"{head.name}.{part}": rule for part, rule in _NOISE_PRIOR.items()}
        return prior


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
