"""Programs made of stages of gradient steps, and the Adam stage that most of them start with."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._encoding.rows import float_dtype
from posterity._engine.minibatch import Feeder, rows_at
from posterity._engine.problem import Problem
from posterity._engine.runner import Kernel, Program, Record, Segment, State
from posterity._errors import PosterityError
from posterity._model.density import Data, Density
from posterity._specs import check_count

START_SPREAD = 0.5
WATCHED = 0.1
"""The last part of a stage, over which convergence is judged."""
NON_FINITE_REMEDY = "Standardise X and y, and check that the network and the likelihood are finite."

_MOST_DRIFT, _LEAST_PULL = 0.5, 0.25
_WARM_ROWS_AN_UNKNOWN = 30
_MOST_WARM_DATA_WEIGHT = 100.0
_MOST_BYTES = 2**31
_ADAM_RATE = 0.02


class Stage(NamedTuple):
    kernel: Kernel
    static: Hashable
    steps: int
    settings: dict[str, Any]
    """Passed to the kernel with `first`, `count`, `total` and `batches`."""


class Staged(Program):
    """Runs `stages` in turn, cut into segments of the feeder's capacity."""

    def __init__(self, problem: Problem, feeder: Feeder, stages: list[Stage]) -> None:
        self.density, self.origin = problem.density, problem.bound.origin()
        self.feeder, self.data, self.dtype = feeder, feeder.data, feeder.dtype
        self.stages = stages
        self.cuts = [
            (number, first)
            for number, stage in enumerate(stages)
            for first in range(0, stage.steps, feeder.capacity)
        ]
        self.length = len(self.cuts)

    def random_inputs(self, stage: Stage, first: int, rng: np.random.Generator) -> dict[str, Any]:
        """What a stage's kernel needs besides its settings and its batches."""
        return {}

    def segment(self, index: int, rng: np.random.Generator) -> Segment:
        number, first = self.cuts[index]
        stage = self.stages[number]
        count = min(self.feeder.capacity, stage.steps - first)
        inputs = {
            **self.typed(stage.settings | self.random_inputs(stage, first, rng)),
            "first": np.int32(first),
            "count": np.int32(count),
            "total": np.int32(stage.steps),
            "batches": self.feeder.batches(count, rng),
        }
        return Segment(stage.kernel, stage.static, inputs)

    def typed(self, values: dict[str, Any]) -> dict[str, np.ndarray]:
        arrays = {name: np.asarray(value) for name, value in values.items()}
        return {k: v.astype(self.dtype) if v.dtype.kind == "f" else v for k, v in arrays.items()}

    def scattered(self, rng: np.random.Generator, spread: float) -> np.ndarray:
        """A random position about the origin. What the first stage holds fixed stays there."""
        free = self.stages[0].settings.get("free", 1.0)
        return self.origin + spread * free * rng.normal(size=len(self.origin))

    def adam_state(self, position: np.ndarray) -> State:
        """The entries that the Adam stage and `watch` use."""
        names = ("adam_first", "adam_second", "pull", "pull_squares")
        zeros = {name: np.zeros(len(position)) for name in names}
        return {"position": position, "last_sound": self.origin, "skipped": np.int32(0), **zeros}


def check_optional(what: str, value: int | None, *, least: int = 1) -> None:
    if value is not None:
        check_count(what, value, least=least)


def check_memory(what: str, values: float, alternative: str) -> None:
    """Refuse work that would hold this many numbers, before any is allocated."""
    size = values * float_dtype().itemsize
    if size > _MOST_BYTES:
        raise PosterityError(
            f"{what} would need about {size / 1e9:,.1f} GB, and the limit is "
            f"{_MOST_BYTES / 1e9:.1f} GB. {alternative}"
        )


def start_spread(problem: Problem) -> float:
    """The sd of a single start about the origin: zero if that is the user's own weights."""
    return START_SPREAD if problem.bound.model.network._given_weights() is None else 0.0


def warm_start_steps(asked: int | None, *, given: bool) -> int:
    """By default, a start that the user gave is not disturbed."""
    if asked is None:
        return 0 if given else 1000
    return asked


def steps(
    step: Callable[[State, Array, Data], State],
    density: Density,
    state: State,
    inputs: Any,
    data: Data,
) -> State:
    """Apply `step(state, number within the stage, rows)` for each step of a segment."""

    def body(index: Array, state: State) -> State:
        rows = rows_at(density, inputs["batches"], data, index)
        return step(state, inputs["first"] + index, rows)

    return jax.lax.fori_loop(0, inputs["count"], body, state)


def adam_move(
    gradient: Array, first: Array, second: Array, number: Array
) -> tuple[Array, Array, Array]:
    """Adam's move at unit rate, and its two running means. Step 0 starts them afresh."""
    count, kept = (number + 1).astype(gradient.dtype), number > 0
    first = 0.9 * kept * first + 0.1 * gradient
    second = 0.99 * kept * second + 0.01 * gradient**2
    move = first / (1 - 0.9**count) / (jnp.sqrt(second / (1 - 0.99**count)) + 1e-8)
    return move, first, second


def watch(state: State, gradient: Array, sound: Array, number: Array, total: Array) -> State:
    """Count the steps that were skipped, and sum the last gradients for `still_drifting`."""
    late = number >= (1 - WATCHED) * total
    return {
        "pull": late * (state["pull"] + gradient),
        "pull_squares": late * (state["pull_squares"] + gradient**2),
        "skipped": (number > 0) * state["skipped"] + ~sound,
    }


def still_drifting(state: State, total: int, sd: Any = 1.0) -> np.ndarray:
    """For each chain, whether noisy gradients kept pulling some unknown the same way to the end.

    A pull too weak to matter over a distance of `sd` does not count.
    """
    watched = max(1, int(WATCHED * total))
    pull, size = np.abs(state["pull"]) / watched, np.sqrt(state["pull_squares"] / watched)
    steady = pull > (_MOST_DRIFT + 4 / np.sqrt(watched)) * size
    return (steady & (pull * sd > _LEAST_PULL)).any(axis=-1)


def finite_or_zero(value: Array, gradient: Array) -> tuple[Array, Array]:
    """Whether a step is usable, and its gradient if so."""
    sound = jnp.isfinite(value + jnp.sum(gradient**2))
    return sound, jnp.where(sound, gradient, 0)


def _adam(
    static: tuple[Density, bool], state: State, inputs: Any, data: Data
) -> tuple[State, Record]:
    density, jacobian = static

    def step(state: State, number: Array, rows: Data) -> State:
        rows = rows._replace(weight=rows.weight * inputs["data_weight"])
        value, gradient = jax.value_and_grad(density.log_density)(
            state["position"], rows, jacobian=jacobian
        )
        sound, gradient = finite_or_zero(value, inputs["free"] * gradient)
        move, first, second = adam_move(gradient, state["adam_first"], state["adam_second"], number)
        rate = _ADAM_RATE * (1 - number / inputs["total"]) ** inputs["decay"]
        # From a point where the model is not finite, the way out is the way that it came.
        retreat = (state["last_sound"] + state["position"]) / 2
        return {
            **state,
            **watch(state, gradient, sound, number, inputs["total"]),
            "position": jnp.where(sound, state["position"] + rate * move, retreat),
            "last_sound": jnp.where(sound, state["position"], state["last_sound"]),
            "adam_first": first,
            "adam_second": second,
        }

    return steps(step, density, state, inputs, data), {}


def adam(density: Density, count: int, *, jacobian: bool) -> Stage:
    """Adam on the log posterior, at a rate that lingers near zero to average out the batches."""
    settings = {"free": np.ones(density.size), "data_weight": 1.0, "decay": 3.0}
    return Stage(_adam, (density, jacobian), count, settings)


def warm_start(problem: Problem, count: int, *, jacobian: bool) -> list[Stage]:
    """Adam on a posterior in which the mean finds the signal first.

    The noise head is held at zero, or it would explain signal as noise. The rows count several
    times over, because a prior with learned scales has a mode where whole layers are zero, and
    an optimiser that starts at a poor fit falls into it.
    """
    if count == 0:
        return []
    stage = adam(problem.density, count, jacobian=jacobian)
    weight = _WARM_ROWS_AN_UNKNOWN * problem.density.size / problem.dataset.rows
    held = {
        "decay": 1.0,
        "free": 1.0 - problem.density.noise_head(),
        "data_weight": np.clip(weight, 1.0, _MOST_WARM_DATA_WEIGHT),
    }
    return [stage._replace(settings=stage.settings | held)]
