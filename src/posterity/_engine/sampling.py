"""What the full-batch samplers share: the warm start, the cut into segments, and thinning."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._encoding.rows import float_dtype
from posterity._engine.problem import Problem
from posterity._engine.runner import Kernel, Program, Record, Segment, State
from posterity._model.density import Data, Density

SEGMENT_COST = 2e9
"""Work in one segment, in units of `Problem.cost`: a few tenths of a second at most."""

_ADAM_RATE = 0.02
_START_SPREAD = 1.0


def evenly(total: int, wanted: int) -> np.ndarray:
    """Up to `wanted` evenly spaced indices below `total`, ending at the last."""
    wanted = min(total, wanted)
    return (np.arange(1, wanted + 1) * total) // wanted - 1


def staggered(total: int, wanted: int) -> np.ndarray:
    """One index from each stretch that `evenly` ends. On a nearly normal posterior a chain swings
    like a pendulum, and a fixed stride can catch it at the same phase every time."""
    ends = evenly(total, wanted)
    return ends - np.random.default_rng(0).integers(np.diff(ends, prepend=-1))


def _warm_start(density: Density, state: State, inputs: Any, data: Data) -> tuple[State, Record]:
    """Full-batch Adam at a linearly falling rate, on the entries that `free` marks.

    A unit normal around the chain's random start stands in for the prior, so the result is like a
    draw rather than a mode. At the mode idle weights are zero, their learned scale shrinks with
    them, and a chain can take very long to climb out.
    """

    @jax.grad
    def gradient(position: Array) -> Array:
        values = density.layout.evaluate(position[: density.size])[0]
        pull = jnp.sum((position - state["anchor"]) ** 2) / 2
        return jnp.sum(data.weight * density.pointwise(values, data)) - pull

    def step(index: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        position, first, second = carry
        g = gradient(position)
        first, second = 0.9 * first + 0.1 * g, 0.999 * second + 0.001 * g**2
        count = index + 1.0
        rate = _ADAM_RATE * (1 - index / inputs["total"]) / (1 - 0.9**count)
        move = rate * first / (jnp.sqrt(second / (1 - 0.999**count)) + 1e-8)
        return position + inputs["free"] * move, first, second

    carry = (state["position"], state["adam_first"], state["adam_second"])
    position, first, second = jax.lax.fori_loop(inputs["start"], inputs["stop"], step, carry)
    return {**state, "position": position, "adam_first": first, "adam_second": second}, {}


def loop(
    move: Callable[[State, Any], tuple[State, Record]], state: State, inputs: Any
) -> tuple[State, Record]:
    """Like `scan`, but over the first `inputs["count"]` moves: any length shares one program."""
    moves = inputs["moves"]
    capacity = len(jax.tree.leaves(moves)[0])
    # `scan` traces the move once; the skipped moves of a short last segment cost nothing.
    traced = jax.jit(move)
    shapes = jax.eval_shape(traced, state, jax.tree.map(lambda x: x[0], moves))[1]
    records = jax.tree.map(lambda s: jnp.zeros((capacity, *s.shape), s.dtype), shapes)

    def body(index: Array, carry: tuple[State, Record]) -> tuple[State, Record]:
        state, record = traced(carry[0], jax.tree.map(lambda x: x[index], moves))
        return state, jax.tree.map(lambda all_, one: all_.at[index].set(one), carry[1], record)

    return jax.lax.fori_loop(0, inputs["count"], body, (state, records))


class Sampler(Program):
    """A warm start, then `warmup + sampling` moves, of which `recorded` are kept.

    The noise head is held at zero during the warm start. Left free, it explains signal as noise
    before the mean has found it.
    """

    def __init__(
        self,
        problem: Problem,
        *,
        warm_start: int,
        warmup: int,
        sampling: int,
        recorded: int,
        gradients_a_move: int,
        dimension: int,
    ) -> None:
        self.density, self.data, self.origin = problem.density, problem.data, problem.bound.origin()
        self.dtype, self.dimension = float_dtype(), dimension
        self.warm_start, self.warmup, self.total = warm_start, warmup, warmup + sampling
        self.recorded = warmup + staggered(sampling, recorded)
        gradients = max(1, int(SEGMENT_COST / problem.cost))
        self.adam_steps = gradients
        self.adam_segments = -(-warm_start // gradients)
        self.capacity = int(np.clip(gradients // gradients_a_move, 1, 250))
        self.length = self.adam_segments + -(-self.total // self.capacity)

    @abstractmethod
    def kernel(self) -> tuple[Kernel, Any]:
        """The kernel and its static argument."""

    @abstractmethod
    def initial(self, rng: np.random.Generator) -> State:
        """The sampler's own part of the state."""

    @abstractmethod
    def moves(self, numbers: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The inputs of the moves with these numbers, counted from the start of warm-up."""

    def _free(self) -> np.ndarray:
        free = np.ones(self.dimension, self.dtype)
        if self.warm_start:
            free[: self.density.size] = ~self.density.noise_head()
        return free

    def start(self, rng: np.random.Generator) -> State:
        position = np.pad(self.origin, (0, self.dimension - len(self.origin)))
        position += _START_SPREAD * rng.normal(size=self.dimension) * self._free()
        zeros = np.zeros(self.dimension)
        state = {
            "position": position,
            "anchor": position,
            "adam_first": zeros,
            "adam_second": zeros,
        }
        return {k: np.asarray(v, self.dtype) for k, v in (state | self.initial(rng)).items()}

    def segment(self, index: int, rng: np.random.Generator) -> Segment:
        if index < self.adam_segments:
            inputs = {
                "start": np.int32(index * self.adam_steps),
                "stop": np.int32(min((index + 1) * self.adam_steps, self.warm_start)),
                "total": self.dtype.type(self.warm_start),
                "free": self._free(),
            }
            return Segment(_warm_start, self.density, inputs)
        first = (index - self.adam_segments) * self.capacity
        moves = self.moves(first + np.arange(self.capacity), rng)
        moves = {k: v.astype(self.dtype) if v.dtype.kind == "f" else v for k, v in moves.items()}
        count = np.int32(min(self.capacity, self.total - first))
        return Segment(*self.kernel(), {"moves": moves, "count": count})

    def keep(self, index: int, record: Record) -> Record:
        offsets = self.recorded - (index - self.adam_segments) * self.capacity
        offsets = offsets[(offsets >= 0) & (offsets < self.capacity)]
        return {name: values[offsets] for name, values in record.items()}
