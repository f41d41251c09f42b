"""Kernels that JAX compiles, and the loop over a segment's steps that they share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np

from posterity._compile import compiled, lowered
from posterity._encoding.rows import Rows, float_dtype
from posterity._engine.minibatch import rows_at
from posterity._engine.program import Backend, Inputs, Record, Segment, Tree
from posterity._jax import Array, jax, jnp
from posterity._model.density import Data, Density

S = TypeVar("S")
Now = dict[str, Array]
"""One step's inputs: its `number`, the stage's `total` and settings, and the schedule's row."""


@dataclass(frozen=True)
class JaxBackend(Backend):
    name: ClassVar[str] = "jax"
    dtype: np.dtype = field(default_factory=float_dtype)
    """The caller's precision, which JAX keeps by thread."""

    def compile(self, segment: Segment, state: Tree, data: Data) -> Callable[..., Any]:
        with jax.enable_x64(self.dtype == np.float64):
            return compiled(segment.kernel, segment.static, state, segment.inputs, data)

    def advance(self, segment: Segment, state: Tree, data: Data) -> tuple[Tree, Record]:
        with jax.enable_x64(self.dtype == np.float64):
            return jax.device_get(self.compile(segment, state, data)(state, segment.inputs, data))

    def describe(self, segment: Segment, state: Tree, data: Data) -> str:
        """The user's own networks, likelihoods and optimisers have no stable name or text, and the
        same name may stand for new code. They are known by what they trace to."""
        return lowered(segment.kernel, segment.static, state, segment.inputs, data).as_text()


def loop(
    step: Callable[[S, Now, Data], tuple[S, Record]],
    density: Density,
    state: S,
    inputs: Inputs,
    data: Data,
    slots: int | None = None,
) -> tuple[S, Record]:
    """Like `scan`, but over the first `inputs.steps`, so that any length shares one program.

    `step(state, now, rows)` gives the next state and its record. `slots` is the room for records,
    where fewer than a full segment's are ever kept.
    """
    batches = None if inputs.batches is None else Rows(**inputs.batches)

    def take(state: S, index: Array) -> tuple[S, Record]:
        now = inputs.settings | {name: values[index] for name, values in inputs.schedule.items()}
        now |= {"number": inputs.first + index, "total": inputs.total}
        return step(state, now, rows_at(density, batches, data, index))

    zero = np.int32(0)
    if inputs.keep is None:
        return jax.lax.fori_loop(zero, inputs.steps, lambda i, state: take(state, i)[0], state), {}
    traced = jax.jit(take)  # So that the step is traced once, for its shapes and for the loop.
    room = len(inputs.keep) if slots is None else slots + 1
    shapes = jax.eval_shape(traced, state, zero)[1]
    records = {name: jnp.zeros((room, *s.shape), s.dtype) for name, s in shapes.items()}

    def body(index: Array, carry: tuple[S, Record, Array]) -> tuple[S, Record, Array]:
        state, records, kept = carry
        state, record = traced(state, index)
        records = {name: records[name].at[kept].set(value) for name, value in record.items()}
        return state, records, kept + inputs.keep[index]

    return jax.lax.fori_loop(zero, inputs.steps, body, (state, records, zero))[:2]


def select(condition: Array, if_true: S, if_false: S) -> S:
    """`where` for trees of arrays, in the types of the second."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b).astype(b.dtype), if_true, if_false)
