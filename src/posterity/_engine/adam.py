"""Adam, which every method starts with, and the state and the program that it shares with them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from posterity._encoding.rows import Rows
from posterity._engine.jax_backend import JaxBackend, Now, loop
from posterity._engine.minibatch import Feeder
from posterity._engine.problem import Problem
from posterity._engine.program import Inputs, Program, Record, Stage
from posterity._jax import Array, jax, jnp, tree_map
from posterity._model.density import Data, Density

Own = TypeVar("Own")

START_SPREAD = 0.5
WATCHED = 0.1
"""The last part of a stage, over which convergence is judged."""

RATE = 0.02
_MOST_DRIFT, _LEAST_PULL = 0.5, 0.25
_WARM_ROWS_AN_UNKNOWN = 30
_MOST_WARM_DATA_WEIGHT = 100.0


class Moments(NamedTuple):
    """Adam's running means of a gradient and of its square."""

    first: Any
    second: Any

    def move(self, gradient: Array, number: Array) -> tuple[Array, "Moments"]:
        """The move at unit rate, and the new means. Step 0 starts them afresh."""
        count, kept = (number + 1).astype(gradient.dtype), number > 0
        first = 0.9 * kept * self.first + 0.1 * gradient
        second = 0.99 * kept * self.second + 0.01 * gradient**2
        move = first / (1 - 0.9**count) / (jnp.sqrt(second / (1 - 0.99**count)) + 1e-8)
        return move, Moments(first, second)


class Watch(NamedTuple):
    """Sums of a stage's last gradients and their squares, and its steps that were not finite."""

    pull: Any
    squares: Any
    skipped: Any

    def after(self, gradient: Array, sound: Array, now: Now) -> "Watch":
        late = now["number"] >= (1 - WATCHED) * now["total"]
        skipped = (now["number"] > 0) * self.skipped + ~sound
        return Watch(late * (self.pull + gradient), late * (self.squares + gradient**2), skipped)

    def drifting(self, total: int, sd: np.ndarray | float = 1.0) -> np.ndarray:
        """For each chain, whether noisy gradients kept pulling some unknown one way to the end.

        A pull too weak to matter over a distance of `sd` does not count.
        """
        watched = max(1, int(WATCHED * total))
        pull, size = np.abs(self.pull) / watched, np.sqrt(self.squares / watched)
        steady = pull > (_MOST_DRIFT + 4 / np.sqrt(watched)) * size
        return (steady & (pull * sd > _LEAST_PULL)).any(axis=-1)


class State(NamedTuple, Generic[Own]):
    """Vectors have the position's length, which may exceed the density's by spare coordinates."""

    position: Any
    last_sound: Any
    """The last position at which the model was finite."""
    anchor: Any
    """Where the chain began."""
    moments: Moments
    watch: Watch
    own: Own
    """What the method's own stage adds."""

    def moved(self, move: Array, gradient: Array, sound: Array, now: Now) -> "State[Own]":
        """From a point where the model is not finite, the way out is the way that it came."""
        return self._replace(
            position=jnp.where(sound, self.position + move, (self.last_sound + self.position) / 2),
            last_sound=jnp.where(sound, self.position, self.last_sound),
            watch=self.watch.after(gradient, sound, now),
        )


class GradientProgram(Program):
    """Stages of gradient steps that JAX compiles, on the rows that a feeder gives."""

    def __init__(self, problem: Problem, feeder: Feeder, stages: Sequence[Stage]) -> None:
        super().__init__(JaxBackend(), feeder.data, stages)
        self.feeder, self.origin = feeder, problem.bound.origin()

    def batches(self, steps: int, rng: np.random.Generator) -> Rows | None:
        return self.feeder.batches(steps, rng)

    def state(self, spread: float, rng: np.random.Generator, own: Own) -> State[Own]:
        """At a random position about the origin. What the first stage holds fixed stays there."""
        free = np.asarray(self.cuts[0][0].settings.get("free", 1.0))
        position = self.origin + spread * free * rng.normal(size=len(self.origin))
        return state_at(self, position, self.origin, own)


def state_at(program: Program, position: np.ndarray, origin: np.ndarray, own: Own) -> State[Own]:
    zeros = np.zeros(len(position))
    watch = Watch(zeros, zeros, np.int32(0))
    state = State(position, origin, position, Moments(zeros, zeros), watch, own)
    return tree_map(program.typed, state)


def start_spread(problem: Problem) -> float:
    """The sd of a single start about the origin: zero if that is the user's own weights."""
    return START_SPREAD if problem.bound.model.network._given_weights() is None else 0.0


def warm_start_steps(asked: int | None, *, given: bool) -> int:
    """By default, a start that the user gave is not disturbed."""
    if asked is None:
        return 0 if given else 1000
    return asked


def finite_or_zero(value: Array, gradient: Array) -> tuple[Array, Array]:
    """Whether a step is usable, and its gradient if so."""
    sound = jnp.isfinite(value + jnp.sum(gradient**2))
    return sound, jnp.where(sound, gradient, 0)


class _Objective(NamedTuple):
    density: Density
    jacobian: bool
    anchored: bool

    def value(self, position: Array, anchor: Array, rows: Data) -> Array:
        density = self.density
        if not self.anchored:
            return density.log_density(position, rows, jacobian=self.jacobian)
        values = density.layout.evaluate(position[: density.size])[0]
        fit = jnp.sum(rows.weight * density.pointwise(values, rows))
        return fit - jnp.sum((position - anchor) ** 2) / 2


def _kernel(
    objective: _Objective, state: State[Own], inputs: Inputs, data: Data
) -> tuple[State[Own], Record]:
    def step(state: State[Own], now: Now, rows: Data) -> tuple[State[Own], Record]:
        rows = rows._replace(weight=rows.weight * now["data_weight"])
        value, gradient = jax.value_and_grad(objective.value)(state.position, state.anchor, rows)
        sound, gradient = finite_or_zero(value, now["free"] * gradient)
        move, moments = state.moments.move(gradient, now["number"])
        rate = RATE * (1 - now["number"] / now["total"]) ** now["decay"]
        return state.moved(rate * move, gradient, sound, now)._replace(moments=moments), {}

    return loop(step, objective.density, state, inputs, data)


def ascent(density: Density, feeder: Feeder, steps: int, *, jacobian: bool) -> Stage:
    """Adam on the log posterior, at a rate that lingers near zero to average out the batches."""
    settings: dict[str, Any] = {"free": np.ones(density.size), "data_weight": 1.0, "decay": 3.0}
    return Stage(_kernel, _Objective(density, jacobian, False), steps, feeder.capacity, settings)


def warm_start(
    problem: Problem,
    feeder: Feeder,
    steps: int,
    *,
    jacobian: bool = True,
    anchored: bool = False,
    spare: int = 0,
) -> Stage:
    """Adam with the noise's dependence on the input held at zero, so the mean finds the signal.

    A prior with learned scales has a mode where whole layers are zero. An optimiser that starts at
    a poor fit falls into it, and a chain can take very long to climb out. So the rows count several
    times over; or, if `anchored`, a unit normal about the random start stands in for the prior,
    and the result is like a draw rather than a mode. `spare` coordinates follow the density's.
    """
    density = problem.density
    weight = _WARM_ROWS_AN_UNKNOWN * density.size / problem.dataset.rows
    settings = {
        "free": np.append(1.0 - density.held_in_warm_start(), np.ones(spare)),
        "data_weight": 1.0 if anchored else np.clip(weight, 1.0, _MOST_WARM_DATA_WEIGHT),
        "decay": 1.0,
    }
    stage = ascent(density, feeder, steps, jacobian=jacobian)
    return replace(stage, static=_Objective(density, jacobian, anchored), settings=settings)
