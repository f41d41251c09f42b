"""What Laplace needs of a network, whichever framework it is written in."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from posterity._errors import PosterityError
from posterity._families import Heads
from posterity._laplace.batches import Batches
from posterity._laplace.inputs import Form, Tree
from posterity._laplace.jacobian import Jacobian
from posterity._laplace.subset import Subset

Array = np.ndarray


class Cost(NamedTuple):
    numbers: int
    """The memory that differentiating one example takes."""
    tile: int
    """Examples at once."""

    @classmethod
    def of(cls, numbers: int, budget: int, most: int) -> "Cost":
        return cls(numbers, min(most, 1 << max(0, (budget // numbers).bit_length() - 1)))


class Linearised(Protocol):
    """A network at fixed weights.

    An example's outputs are `heads.width` numbers at each of one or more positions, and each
    position is a row of the results. Inputs are at most a tile, in the network's `form`. Vectors
    are rows laid out by `subset`. Results are NumPy arrays in float64 unless stated.
    """

    @property
    def form(self) -> Form: ...

    @property
    def weights(self) -> Mapping[str, Array]: ...

    @property
    def heads(self) -> Heads: ...

    @property
    def subset(self) -> Subset: ...

    @property
    def channels_first(self) -> bool:
        """Whether the network puts the positions after the outputs at each."""

    def output_shape(self, inputs: Tree) -> tuple[int, ...] | None:
        """Of one example; None if the network shapes its outputs to the heads."""

    def reading(self, heads: Heads, channels_first: bool, subset: Any, batches: Batches) -> Self:
        """With the meaning of its outputs settled, and the weights that get a posterior."""

    def check(self, inputs: Tree) -> None:
        """Report inputs at which the network's results do not hold."""

    def cost(self, inputs: Tree) -> Cost: ...

    def outputs(self, inputs: Tree, shifts: Array) -> Array:
        """(vectors, rows, width), with the weights moved by each vector."""

    def jacobian(self, inputs: Tree) -> tuple[Array, Jacobian]:
        """The outputs (rows, width) and their Jacobian."""

    def product(self, inputs: Tree, vectors: Array, middle: Array, slope: Array | None) -> Array:
        """Σ Jᵀ M J v over the rows, plus Σ slope · ∇²f v. M is shaped (rows, width, width)."""

    def function(self, shift: Array, mean: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """`mean(f + J shift)` in the network's own framework. `mean` is a JAX function."""

    def mean_and_variance(self, X: Any, times: Callable[[Array], Array]) -> tuple[Any, Any]:
        """f and diag(J Σ Jᵀ) in the network's own framework, where `times` multiplies by Σ."""


def positions(point: Linearised, width: int, inputs: Tree) -> int:
    shape = point.output_shape(inputs)
    found, extra = (1, 0) if shape is None else divmod(int(np.prod(shape)), width)
    if extra:
        raise PosterityError(
            f"The network's outputs for one example are shaped {shape}, but the likelihood needs "
            f"{width} at each position. Change the last layer or the likelihood."
        )
    return found


def squeezed(values: Any, one: bool) -> Any:
    """(rows, columns) without the axis of a single column, or of a single example's one row."""
    values = values[:, 0] if values.shape[1] == 1 else values
    return values[0] if one and len(values) == 1 else values
