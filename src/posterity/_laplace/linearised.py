"""A network at fixed weights, whichever framework it is written in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from posterity._errors import PosterityError
from posterity._families import Heads
from posterity._laplace.batches import Batches
from posterity._laplace.inputs import Form, Tree, signature
from posterity._laplace.jacobian import Factors, Jacobian
from posterity._laplace.subset import Subset

Array = np.ndarray


class Cost(NamedTuple):
    numbers: int
    """The memory that differentiating one example takes."""
    tile: int
    """Examples at once."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Linearised(ABC):
    """An example's outputs are `heads.width` numbers at each of one or more positions, and each
    position is a row of the results. Inputs are at most a tile, in the network's `form`. Vectors
    are rows laid out by `subset`. Results are NumPy arrays in float64 unless stated.
    """

    form: Form
    heads: Heads = field(default_factory=Heads)
    subset: Subset = field(default_factory=lambda: Subset({}, {}))
    channels_first: bool = False
    """Whether the network puts the positions after the outputs at each."""
    _costs: dict[Any, Cost] = field(default_factory=dict, init=False, repr=False)

    xp: ClassVar[Any]
    """The framework's array functions."""
    if TYPE_CHECKING:

        @property
        def weights(self) -> Mapping[str, Array]:
            """All that could get a posterior."""

    def cost(self, inputs: Tree) -> Cost:
        if (key := signature(inputs)) not in self._costs:
            outputs = self.heads.width * positions(self, self.heads.width, inputs)
            numbers = self._footprint(inputs, list(self.subset.shapes), outputs)
            self._costs[key] = Cost(numbers, self._tile(numbers))
        return self._costs[key]

    def jacobian(self, inputs: Tree) -> tuple[Array, Jacobian]:
        """The outputs (rows, width) and their Jacobian."""
        width, shapes = self.heads.width, self.subset.shapes
        seeds = np.eye(width * positions(self, width, inputs), dtype=np.float32)
        outputs, found = self.factors(inputs, list(shapes), seeds, self.cost(inputs).tile)
        blocks = [found[path].block(width, math.prod(shape)) for path, shape in shapes.items()]
        return outputs, Jacobian.of(blocks, self.subset)

    def function(self, shift: Array, mean: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """`mean(f + J shift)` in the network's own framework. `mean` is a JAX function."""
        moves = self.subset.unflatten(shift[None])

        def drawn(X: Any) -> Any:
            X, one = self.form.as_rows(X, self._own_array)
            outputs, tangents = self._tangents(X, moves)
            return _squeezed(self._through_jax(mean, outputs + tangents[0]), one)

        return drawn

    def mean_and_variance(self, X: Any, times: Callable[[Array], Array]) -> tuple[Any, Any]:
        """f and diag(J Σ Jᵀ) in the network's own framework, where `times` multiplies by Σ."""
        X, one = self.form.as_rows(X, self._own_array)
        mean, gradients = self._gradients(X)
        rows = self._side_by_side(gradients, math.prod(mean.shape))
        return _squeezed(mean, one), _squeezed(
            self._quadratic(rows, times).reshape(mean.shape), one
        )

    def _side_by_side(self, arrays: Mapping[str, Any], rows: int) -> Any:
        """`subset.flatten` for each of some rows, in the network's own framework."""
        chosen = ((p, self.subset.indices.get(p, slice(None))) for p in self.subset.shapes)
        return self.xp.hstack([arrays[path].reshape(rows, -1)[:, at] for path, at in chosen])

    def _by_position(self, outputs: Any) -> Any:
        """(examples, *the shape of one's outputs) as (rows, width), in any framework."""
        if self.channels_first:
            outputs = outputs.reshape(len(outputs), self.heads.width, -1).swapaxes(1, 2)
        return outputs.reshape(-1, self.heads.width)

    # What each framework provides for NumPy arrays.

    @abstractmethod
    def output_shape(self, inputs: Tree) -> tuple[int, ...] | None:
        """Of one example; None if the network shapes its outputs to the heads."""

    @abstractmethod
    def reading(self, heads: Heads, channels_first: bool, subset: Any, batches: Batches) -> Self:
        """With the meaning of its outputs settled, and the weights that get a posterior."""

    @abstractmethod
    def check(self, inputs: Tree) -> None:
        """Report inputs at which the network's results do not hold."""

    @abstractmethod
    def outputs(self, inputs: Tree, shifts: Array) -> Array:
        """(vectors, rows, width), with the weights moved by each vector."""

    @abstractmethod
    def factors(
        self, inputs: Tree, paths: Sequence[str], seeds: Array, tile: int
    ) -> tuple[Array, dict[str, Factors]]:
        """The outputs (rows, width), and the gradients of `seed · outputs` for each example.

        `seeds` are (count, an example's outputs), or have a first axis for the examples.
        """

    @abstractmethod
    def product(self, inputs: Tree, vectors: Array, middle: Array, slope: Array | None) -> Array:
        """Σ Jᵀ M J v over the rows, plus Σ slope · ∇²f v. M is shaped (rows, width, width)."""

    @abstractmethod
    def _footprint(self, inputs: Tree, paths: Sequence[str], seeds: int) -> int:
        """The numbers that `factors` works with, for one example."""

    @abstractmethod
    def _tile(self, numbers: int) -> int:
        """How many such examples to take at once."""

    # What it provides for its own arrays, differentiably.

    @abstractmethod
    def _own_array(self, like: Array, values: Any) -> Any:
        """In the network's float type, if `like` holds floats."""

    @abstractmethod
    def _tangents(self, X: Tree, moves: Mapping[str, Array]) -> tuple[Any, Any]:
        """The outputs, and J v (count, rows, width) for `moves` shaped (count, *a weight's)."""

    @abstractmethod
    def _gradients(self, X: Tree) -> tuple[Any, Mapping[str, Any]]:
        """The outputs, and their gradients (examples, outputs, *a weight's shape)."""

    @abstractmethod
    def _quadratic(self, rows: Any, times: Callable[[Array], Array]) -> Any:
        """rᵀ M r for each row, in float64, where `times` multiplies by a symmetric M."""

    @abstractmethod
    def _through_jax(self, function: Callable[[Any], Any], values: Any) -> Any: ...


def tile_of(numbers: int, budget: int, most: int) -> int:
    """A power of two, so that few sizes are compiled."""
    return min(most, 1 << max(0, (budget // numbers).bit_length() - 1))


def positions(point: Linearised, width: int, inputs: Tree) -> int:
    shape = point.output_shape(inputs)
    found, extra = (1, 0) if shape is None else divmod(int(np.prod(shape)), width)
    if extra:
        raise PosterityError(
            f"The network's outputs for one example are shaped {shape}, but the likelihood needs "
            f"{width} at each position. Change the last layer or the likelihood."
        )
    return found


def _squeezed(values: Any, one: bool) -> Any:
    """(rows, columns) without the axis of a single column, or of a single example's one row."""
    values = values[:, 0] if values.shape[1] == 1 else values
    return values[0] if one and len(values) == 1 else values
