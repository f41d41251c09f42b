"""L-BFGS as a loop that takes one gradient a step, whether it is searching a line or moving on.

The model is then compiled once and not several times, as it is inside Optax's line search, and
Pathfinder can read the history. The line search bisects to the weak Wolfe conditions.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._engine.jax_backend import select
from posterity._engine.program import Inputs

Extra = TypeVar("Extra")

MEMORY = 10
_MOST_TRIALS = 30
_MOST_STALLS = 5
_LEAST_GAIN = 1e-6


class Point(NamedTuple):
    position: Any
    loss: Any
    slope: Any


class Line(NamedTuple):
    heading: Any
    bracket: Any = np.array([0.0, 1.0, np.inf])
    """Lengths of step: one too short, the next to try, and one too long."""
    trials: Any = np.int32(0)
    stalls: Any = np.int32(0)
    """Lines in a row along which nothing was gained."""


class Search(NamedTuple):
    point: Point
    moves: Any
    """(MEMORY, size), the latest last; so are the slope's `changes`"""
    changes: Any
    line: Line

    @classmethod
    def blank(cls, size: int) -> "Search":
        zeros, history = np.zeros(size), np.zeros((MEMORY, size))
        return cls(Point(zeros, np.inf, zeros), history, history, Line(zeros))

    def aimed(self, fresh: Array, target: Array, sound: Array) -> "Search":
        """If `fresh`, try `target` first, and fall back toward `sound` while it is not finite."""
        point, line = self.point._replace(position=sound), Line(target - sound)
        return select(fresh, self._replace(point=point, line=line), self)

    @property
    def stopped(self) -> Any:
        return self.line.stalls >= _MOST_STALLS


def _heading(slope: Array, moves: Array, changes: Array) -> Array:
    """Minus the inverse Hessian times the slope; rows of zeros in the history do nothing."""
    products = jnp.sum(moves * changes, axis=1)
    inverse = jnp.where(products > 0, 1 / products, 0)

    def backward(vector: Array, pair: tuple[Array, ...]) -> tuple[Array, Array]:
        move, change, inverse = pair
        share = inverse * jnp.sum(move * vector)
        return vector - share * change, share

    def forward(vector: Array, pair: tuple[Array, ...]) -> tuple[Array, None]:
        move, change, inverse, share = pair
        return vector + (share - inverse * jnp.sum(change * vector)) * move, None

    vector, shares = jax.lax.scan(backward, -slope, (moves, changes, inverse), reverse=True)
    cautious = 1 / jnp.maximum(1, jnp.sum(jnp.abs(slope)))
    scale = jnp.where(products[-1] > 0, products[-1] / jnp.sum(changes[-1] ** 2), cautious)
    return jax.lax.scan(forward, scale * vector, (moves, changes, inverse, shares))[0]


def step(loss: Callable[[Array], Array], search: Search) -> tuple[Search, Array]:
    """Try one point. Also returns whether that added a pair to the history."""
    old, line = search.point, search.line
    low, length, high = line.bracket
    position = old.position + length * line.heading
    value, slope = jax.value_and_grad(loss)(position)
    before, after = jnp.sum(old.slope * line.heading), jnp.sum(slope * line.heading)
    gain, rounding = old.loss - value, 4 * jnp.finfo(value.dtype).eps * jnp.abs(value)
    # Near a mode the loss changes by less than its rounding, and only the slope can tell.
    lower = (gain > -1e-4 * length * before) | ((gain >= -rounding) & (after <= -0.8 * before))
    lower &= jnp.isfinite(value + jnp.sum(slope**2))
    opening, spent = jnp.isinf(old.loss), line.trials >= _MOST_TRIALS
    moving = lower & ((after >= 0.9 * before) | opening | spent)

    move, change = position - old.position, slope - old.slope
    curved = moving & ~opening & (jnp.sum(move * change) > 1e-12 * jnp.sum(change**2))
    # A search that found nothing lower starts again from steepest descent.
    moves, changes = (
        jnp.where(curved, jnp.concatenate([history[1:], row[None]]), history) * (moving | ~spent)
        for history, row in ((search.moves, move), (search.changes, change))
    )
    point = select(moving, Point(position, value, slope), old)

    low, high = jnp.where(lower, length, low), jnp.where(lower, high, length)
    length = jnp.where(jnp.isinf(high), 4 * length, low + (high - low) * jnp.where(low, 0.5, 0.25))
    same = line._replace(bracket=jnp.stack([low, length, high]), trials=line.trials + 1)
    stalls = jnp.where(moving & (gain > rounding + _LEAST_GAIN), 0, line.stalls + 1)
    new = Line(_heading(point.slope, moves, changes), stalls=stalls)
    return Search(point, moves, changes, select(moving | spent, new, same)), curved


def until_stopped(
    step: Callable[[Search, Extra, Array], tuple[Search, Extra]],
    search: Search,
    extra: Extra,
    inputs: Inputs,
) -> tuple[Search, Extra]:
    """Apply `step(search, extra, number)` through a segment, or until there is no more to gain."""
    return jax.lax.while_loop(
        lambda carry: (carry[2] < inputs.first + inputs.steps) & ~carry[0].stopped,
        lambda carry: (*step(*carry), carry[2] + 1),
        (search, extra, inputs.first),
    )[:2]
