"""A network at fixed weights, whichever framework it is written in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from posterity._errors import PosterityError
from posterity._families import Heads
from posterity._laplace import dense, memory
from posterity._laplace.batches import Batches
from posterity._laplace.inputs import Form, Tree, count, signature, take
from posterity._laplace.jacobian import Factors, Jacobian, JacobianBlock
from posterity._laplace.layout import LastLayer, Layout
from posterity._laplace.subset import Subset

Array = np.ndarray

PASSES_AT_ONCE = 4
"""Where the Jacobian is sketched."""
_LEAST_SKETCHED_CLASSES = 256


class Cost(NamedTuple):
    numbers: int
    """The memory that differentiating one example takes."""
    tile: int
    """Examples at once."""
    routes: dense.Routes | None = None
    """For a network with many positions."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Linearised(ABC):
    """An example's outputs are `heads.width` numbers at each of one or more positions, and each
    position is a row of the results. Inputs are at most a tile, in the network's `form`. Vectors
    are rows laid out by `subset`. Results are NumPy arrays in float64 unless stated.
    """

    form: Form
    heads: Heads = field(default_factory=Heads)
    subset: Subset = field(default_factory=lambda: Subset({}, {}))
    layout: Layout = field(default_factory=Layout)
    memory_gb: float = memory.DEFAULT_GB
    saves_frozen: bool = True
    """Whether a model file is to hold the weights that have no posterior."""
    sketched: bool = False
    """Whether it has too many classes for a Jacobian, so that `sketch.py` must stand in for it."""
    _costs: dict[Any, Cost] = field(default_factory=dict, init=False, repr=False)

    xp: ClassVar[Any]
    """The framework's array functions."""

    def cost(self, inputs: Tree) -> Cost:
        if (key := signature(inputs)) not in self._costs:
            width, routes = self.heads.width, None
            if self.sketched:
                numbers = self.footprint(inputs, list(self.subset.shapes), PASSES_AT_ONCE)
                numbers += PASSES_AT_ONCE * width * positions(self, width, inputs)
            elif (each := positions(self, width, inputs)) == 1:
                numbers = self.footprint(inputs, list(self.subset.shapes), width)
            else:
                routes, numbers = dense.plan(self, take(inputs, slice(1)), each)
            self._costs[key] = Cost(numbers, self._tile(numbers), routes)
        return self._costs[key]

    def needs_sketch(self, inputs: Tree) -> bool:
        """For the logits of a softmax: whether they are many, and their Jacobian is too large."""
        if (width := self.heads.width) < _LEAST_SKETCHED_CLASSES:
            return False
        covariances = positions(self, width, inputs) * width**2
        numbers = max(covariances, self.footprint(inputs, list(self.subset.shapes), width))
        return memory.gigabytes(3 * numbers) > self.memory_gb

    def check_memory(self, numbers: int) -> None:
        """Refuse to form a Jacobian whose example takes this many numbers."""
        what = f"The covariance of {self.heads.width:,} outputs at one position"
        fewer = "Wrap the network to return only the outputs that matter"
        memory.check(what, 3 * self.heads.width**2, self.memory_gb, fewer)
        alternative = 'Use subset="last_layer" or smaller examples'
        memory.check("One row's Jacobian", 3 * numbers, self.memory_gb, alternative)

    def check_passes(self, numbers: int) -> None:
        """The same for a sketch."""
        alternative = "Use shorter examples or a smaller subset, such as an adapter's weights"
        memory.check("Differentiating one example", 3 * numbers, self.memory_gb, alternative)

    def jacobian(self, inputs: Tree) -> tuple[Array, Jacobian]:
        """The outputs (rows, width) and their Jacobian."""
        if self.sketched:
            raise PosterityError(
                f"This needs the Jacobian of all {self.heads.width:,} logits, which is beyond the "
                "memory budget. Use predict, or wrap the network to return fewer logits."
            )
        cost, paths = self.cost(inputs), list(self.subset.shapes)
        self.check_memory(cost.numbers)
        if cost.routes is None:
            outputs, blocks = self.backward(inputs, paths, self.heads.width, cost.tile)
        else:
            outputs, blocks = dense.blocks(self, inputs, cost.routes, cost.tile)
        return outputs, Jacobian(tuple(blocks[path] for path in paths))

    def backward(
        self, inputs: Tree, paths: Sequence[str], outputs: int, tile: int
    ) -> tuple[Array, dict[str, JacobianBlock]]:
        """The Jacobian's blocks, by one backward pass for each of an example's outputs."""
        values, found = self.factors(inputs, paths, np.eye(outputs, dtype=np.float32), tile)
        return values, {path: self.block(path, found[path]) for path in paths}

    def block(self, path: str, factors: Factors, width: int | None = None) -> JacobianBlock:
        whole = factors.block(width or self.heads.width, math.prod(self.subset.shapes[path]))
        return whole.columns(self.subset.indices[path]) if path in self.subset.indices else whole

    def function(self, shift: Array, mean: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """`mean(f + J shift)` in the network's own framework. `mean` is a JAX function."""
        moves = self.subset.unflatten(shift[None])

        def drawn(X: Any) -> Any:
            X, one = self.form.as_rows(X, self._own_array)
            outputs, tangents = self._own_tangents(X, moves)
            return _squeezed(self._through_jax(mean, outputs + tangents[0]), one)

        return drawn

    def mean_and_variance(self, X: Any, times: Callable[[Array], Array]) -> tuple[Any, Any]:
        """f and diag(J Σ Jᵀ) in the network's own framework, where `times` multiplies by Σ."""
        X, one = self.form.as_rows(X, self._own_array)
        like = self.form.blank(X)
        width, size = self.heads.width, self.subset.size
        outputs = width * positions(self, width, like)
        numbers = 4 * count(X) * outputs * size + min(outputs, size) ** 2
        what = f"Differentiating {count(X) * outputs:,} outputs in {size:,} weights"
        memory.check(what, numbers, self.memory_gb, "Use fewer rows at once, or predict")
        if outputs > max(width, size):  # one pass for each weight is then the cheaper way
            mean, tangents = self._own_tangents(X, self.subset.unflatten(np.eye(size)))
            rows = tangents.reshape(size, -1).T
        else:
            mean, gradients = self._gradients(X)
            rows = self._side_by_side(gradients, math.prod(mean.shape))
        variance = self._quadratic(rows, times).reshape(mean.shape)
        return _squeezed(mean, one), _squeezed(variance, one)

    def penalty(self, network: Any, times: Callable[[Array], Array]) -> Any:
        """½ dᵀ M d for the move d from these weights to the network's, in its own framework."""
        given = self._own_weights(network)
        for path, shape in self.subset.shapes.items():
            if tuple(getattr(given.get(path), "shape", [None])) != shape:
                raise PosterityError(
                    f"The penalty needs the weight {path}, shaped {shape}. Pass the module that "
                    "you are training, or the params of a function."
                )
        moves = {path: self._less(given[path], self.weights[path]) for path in self.subset.shapes}
        return self._quadratic(self._side_by_side(moves, 1), times)[0] / 2

    def _side_by_side(self, arrays: Mapping[str, Any], rows: int) -> Any:
        """`subset.flatten` for each of some rows, in the network's own framework."""
        chosen = ((p, self.subset.indices.get(p, slice(None))) for p in self.subset.shapes)
        return self.xp.hstack([arrays[path].reshape(rows, -1)[:, at] for path, at in chosen])

    # What each framework provides for NumPy arrays.

    @property
    @abstractmethod
    def weights(self) -> Mapping[str, Array]:
        """All that could get a posterior."""

    @abstractmethod
    def last_layer(self, inputs: Tree) -> LastLayer: ...

    @property
    def fixed_rows(self) -> Mapping[str, int]:
        """For each embedding that has one, the padding row, which by design has no gradient."""
        return {}

    def own_loss(self, inputs: Tree, y: Array) -> float | None:
        """The loss that the network returns when it is given labels, if it does."""
        return None

    @abstractmethod
    def output_shape(self, inputs: Tree) -> tuple[int, ...] | None:
        """Of one example; None if the network shapes its outputs to the heads."""

    @abstractmethod
    def reading(self, heads: Heads, layout: Layout, subset: Any, batches: Batches) -> Self:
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
    def tangents(self, inputs: Tree, moves: Mapping[str, Array], tile: int) -> tuple[Array, Array]:
        """The outputs, and J v (count, rows, width) in the network's precision, for `moves`
        shaped (count, *a weight's shape)."""

    @abstractmethod
    def product(self, inputs: Tree, vectors: Array, middle: Array, slope: Array | None) -> Array:
        """Σ Jᵀ M J v over the rows, plus Σ slope · ∇²f v. M is shaped (rows, width, width)."""

    @abstractmethod
    def footprint(self, inputs: Tree, paths: Sequence[str], seeds: int) -> int:
        """The numbers that `factors` works with, for one example."""

    @abstractmethod
    def _tile(self, numbers: int) -> int:
        """How many such examples to take at once."""

    # What it provides for its own arrays, differentiably.

    @abstractmethod
    def _own_array(self, like: Array, values: Any) -> Any:
        """In the network's float type, if `like` holds floats."""

    @abstractmethod
    def _own_weights(self, network: Any) -> Mapping[str, Any]:
        """By path, the live weights of a network like this one."""

    @abstractmethod
    def _less(self, weight: Any, other: Array) -> Any:
        """The difference, on the weight's device and in at least single precision."""

    @abstractmethod
    def _own_tangents(self, X: Tree, moves: Mapping[str, Array]) -> tuple[Any, Any]:
        """As `tangents`."""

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
