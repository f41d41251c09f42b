"""Optax optimisers on a flat state, and L-BFGS with a test for having stopped."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from posterity._inference.runner import State

_LINE_SEARCH_STEPS = 25
_PATIENCE = 5
_LEAST_GAIN = 1e-6


def packed(optimizer_state: Any) -> State:
    return {f"optimizer.{i}": leaf for i, leaf in enumerate(jax.tree.leaves(optimizer_state))}


def unpacked(optimizer: Any, state: State) -> Any:
    structure = jax.tree.structure(jax.eval_shape(optimizer.init, state["position"]))
    return structure.unflatten(state[f"optimizer.{i}"] for i in range(structure.num_leaves))


def blank(optimizer: Any, position: np.ndarray) -> State:
    """Zeros in the shape of an optimiser's state; a kernel calls `init` on its first step."""
    shapes = packed(jax.eval_shape(optimizer.init, position))
    return {name: np.zeros(leaf.shape, leaf.dtype) for name, leaf in shapes.items()}


def select(condition: Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b).astype(b.dtype), if_true, if_false)


def _solver() -> Any:
    search = optax.scale_by_zoom_linesearch(_LINE_SEARCH_STEPS, initial_guess_strategy="one")
    return optax.lbfgs(memory_size=10, linesearch=search)


def initial(position: np.ndarray) -> State:
    return {
        **blank(_solver(), position),
        "loss": np.asarray(np.inf, position.dtype),
        "slope": np.zeros_like(position),
        "stalls": np.int32(0),
        "iterations": np.int32(0),
    }


def stopped(state: State) -> Any:
    return state["stalls"] >= _PATIENCE


def begin(loss: Any, state: State, fresh: Array) -> State:
    """Evaluate the current point, and start the solver if it is `fresh`."""
    value, slope = jax.value_and_grad(loss)(state["position"])
    new = {**packed(_solver().init(state["position"])), "loss": value, "slope": slope}
    return {**state, **select(fresh, new, {name: state[name] for name in new})}


def step(loss: Any, state: State) -> State:
    """One iteration. One that does not descend is dropped, and the solver's memory with it."""
    solver, position = _solver(), state["position"]
    move, moved = solver.update(
        state["slope"],
        unpacked(solver, state),
        position,
        value=state["loss"],
        grad=state["slope"],
        value_fn=loss,
    )
    value, slope = moved[-1].value, moved[-1].grad
    rounding = 4 * jnp.finfo(position.dtype).eps * jnp.abs(value)
    gain = state["loss"] - value
    sound = jnp.isfinite(value + jnp.sum(slope + move)) & (gain >= -rounding)
    taken = {"position": position + move, "loss": value, "slope": slope, **packed(moved)}
    dropped = {name: state[name] for name in taken} | packed(solver.init(position))
    return {
        **state,
        **select(sound, taken, dropped),
        "stalls": jnp.where(sound & (gain > rounding + _LEAST_GAIN), 0, state["stalls"] + 1),
        "iterations": state["iterations"] + 1,
    }
