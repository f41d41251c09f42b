"""L-BFGS as a loop that takes one gradient a step, whether it is searching a line or moving on.

The model is then compiled once and not several times, as it is inside Optax's line search, and
Pathfinder can read the history. The line search bisects to the weak Wolfe conditions.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._engine.runner import State

MEMORY = 10
_MOST_TRIALS = 30
_PATIENCE = 5
_LEAST_GAIN = 1e-6


def initial(size: int) -> State:
    return {
        "loss": np.inf,
        "slope": np.zeros(size),
        "heading": np.zeros(size),
        "moves": np.zeros((MEMORY, size)),
        "slope_changes": np.zeros((MEMORY, size)),
        "bracket": np.array([0.0, 1.0, np.inf]),
        "trials": np.int32(0),
        "stalls": np.int32(0),
    }


def aimed(state: State, fresh: Array, point: Array) -> State:
    """If `fresh`, try `point` first, and fall back toward `last_sound` while it is not finite."""
    new = {"position": state["last_sound"], "heading": point - state["last_sound"]}
    return state | select(fresh, new, {name: state[name] for name in new})


def stopped(state: State) -> Any:
    return state["stalls"] >= _PATIENCE


def select(condition: Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b).astype(b.dtype), if_true, if_false)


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


def step(loss: Callable[[Array], Array], state: State) -> tuple[State, Array]:
    """Try one point. Also returns whether that added a pair to the history."""
    low, length, high = state["bracket"]
    position = state["position"] + length * state["heading"]
    value, slope = jax.value_and_grad(loss)(position)
    before, after = jnp.sum(state["slope"] * state["heading"]), jnp.sum(slope * state["heading"])
    gain, rounding = state["loss"] - value, 4 * jnp.finfo(value.dtype).eps * jnp.abs(value)
    # Near a mode the loss changes by less than its rounding, and only the slope can tell.
    lower = (gain > -1e-4 * length * before) | ((gain >= -rounding) & (after <= -0.8 * before))
    lower &= jnp.isfinite(value + jnp.sum(slope**2))
    opening, spent = jnp.isinf(state["loss"]), state["trials"] >= _MOST_TRIALS
    moving = lower & ((after >= 0.9 * before) | opening | spent)

    move, change = position - state["position"], slope - state["slope"]
    curved = moving & ~opening & (jnp.sum(move * change) > 1e-12 * jnp.sum(change**2))
    history = {}
    for name, row in (("moves", move), ("slope_changes", change)):
        longer = jnp.concatenate([state[name][1:], row[None]])
        # A search that found nothing lower starts again from steepest descent.
        history[name] = jnp.where(curved, longer, state[name]) * (moving | ~spent)
    point = {"position": position, "loss": value, "slope": slope}
    state = state | history | select(moving, point, {name: state[name] for name in point})

    low, high = jnp.where(lower, length, low), jnp.where(lower, high, length)
    length = jnp.where(jnp.isinf(high), 4 * length, low + (high - low) * jnp.where(low, 0.5, 0.25))
    search = {
        "heading": state["heading"],
        "bracket": jnp.stack([low, length, high]),
        "trials": state["trials"] + 1,
        "stalls": state["stalls"],
    }
    next_search = {
        "heading": _heading(state["slope"], state["moves"], state["slope_changes"]),
        "bracket": np.array([0.0, 1.0, np.inf]),
        "trials": 0,
        "stalls": jnp.where(moving & (gain > rounding + _LEAST_GAIN), 0, state["stalls"] + 1),
    }
    return state | select(moving | spent, next_search, search), curved


def until_stopped(step: Callable[[State, Array], State], state: State, inputs: Any) -> State:
    """Apply `step(state, number)` for each step of a segment, or until there is no more to gain."""

    def going(carry: tuple[State, Array]) -> Array:
        return (carry[1] < inputs["first"] + inputs["count"]) & ~stopped(carry[0])

    return jax.lax.while_loop(going, lambda c: (step(*c), c[1] + 1), (state, inputs["first"]))[0]
