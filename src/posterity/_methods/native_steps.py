"""MCLMC's stages on the native kernel. A segment is one call, which needs no Python."""

import hashlib
import pickle
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from posterity._engine import adam
from posterity._engine.problem import Problem
from posterity._engine.program import Backend, Inputs, Record, Segment, Stage, Tree
from posterity._errors import PosterityError
from posterity._methods.leapfrog import Dynamics, State
from posterity._methods.preconditioner import Curvature
from posterity._native import library
from posterity._native.kernel import Kernel
from posterity._native.structures import TILE

# About a fifth of a second, after which Ctrl-C is heard.
_ROW_STEPS_A_SEGMENT = 2_000_000
MANY_ROWS = 8000
_LEAST_TILES_A_BATCH = 8
# Long steps find a table's detail sooner. They need enough rows not to overfit, and enough steps to
# calm down again. These many of each are what Adam's usual rate needs.
_ROWS_A_COLUMN, _CALMING_STEPS = 16, 300
_MOST_CLIMBING_RATE = 0.1
_SETTLING_RATE = 0.015
_SETTLING_STEPS = 6  # for each step of climbing


@dataclass(frozen=True)
class NativeBackend(Backend):
    name: ClassVar[str] = "native"
    dtype: np.dtype = field(default=np.dtype(np.float32))

    def advance(self, segment: Segment, state: Tree, data: Kernel) -> tuple[Tree, Record]:
        if not library.installed():  # The caller's install has it, or the fit would be on JAX.
            raise PosterityError(
                "A worker's posterity was installed without the native kernel. Install it there "
                "from a wheel, or with a C compiler."
            )
        return segment.kernel(segment.static, state, segment.inputs, data)

    def describe(self, segment: Segment, state: Tree, data: Kernel) -> str:
        fields = {name: np.asarray(value).tobytes() for name, value in data.model.items()}
        return f"{segment.kernel.__name__} {hashlib.sha256(pickle.dumps(fields)).hexdigest()}"


def steps_a_segment(rows: int, kernel: Kernel) -> int:
    return max(1, _ROW_STEPS_A_SEGMENT // (rows + kernel.size // 4))


def warm_start(problem: Problem, kernel: Kernel, steps: int) -> list[Stage]:
    """As `adam.warm_start`, anchored, but on batches of rows.

    That leaves the noise and the scales where they began. On many rows, full gradients would take
    far too long to find them, so noisy steps on batches go on with every unknown free.
    """
    rows, held = problem.dataset.rows, problem.density.held_in_warm_start()
    batch = max(_LEAST_TILES_A_BATCH, round((rows / TILE) ** (1 / 3)))
    capacity = steps_a_segment(min(rows, batch * TILE), kernel)
    free = 1.0 - np.pad(held, (0, kernel.size - len(held)))
    plenty = min(rows / problem.density.input_shape[0] / _ROWS_A_COLUMN, steps / _CALMING_STEPS)
    rate = min(adam.RATE * max(1, plenty), _MOST_CLIMBING_RATE)
    climbing = Stage(_ascent, (batch, rate), steps, capacity, {"free": free})
    if rows <= MANY_ROWS:
        return [climbing]
    settings = {"free": np.ones(kernel.size), "anchor": np.zeros(kernel.size)}
    settling = Stage(_ascent, (batch, _SETTLING_RATE), _SETTLING_STEPS * steps, capacity, settings)
    return [climbing, replace(settling, schedule=_seeds)]


def _seeds(numbers: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {"seeds": rng.integers(2**32, size=len(numbers), dtype=np.uint32)}


def _ascent(
    pace: tuple[int, float], state: State, inputs: Inputs, kernel: Kernel
) -> tuple[State, Record]:
    position, mean, square = map(np.array, (state.position, *state.moments))
    arrays = {"position": position, "mean": mean, "square": square, "anchor": state.anchor}
    steps = {"first": inputs.first, "count": inputs.steps, "total": inputs.total}
    seeds = {name: values[: int(inputs.steps)] for name, values in inputs.schedule.items()}
    job = arrays | steps | seeds | inputs.settings | {"batch": pace[0], "rate": pace[1]}
    kernel.for_batches().call("ascend", job)
    if not np.isfinite(position).all():  # The sampler then starts from here, with short steps.
        return state, {}
    return state._replace(position=position, moments=adam.Moments(mean, square)), {}


def blocks(size: int, state: State, inputs: Inputs, kernel: Kernel) -> tuple[State, Record]:
    """As `leapfrog.kernel`."""
    own, count = state.own, int(inputs.steps)
    vectors = {"position": state.position, "velocity": own.velocity, "gradient": own.gradient}
    # The kernel works in place, and the state that it was given must not change.
    chain = {k: np.array(v, order="C") for k, v in (vectors | own.curvature._asdict()).items()}
    tuning = {name: getattr(own, name) for name in ("lp", "step_size", "caution", "undone")}
    schedule = {name: values[:count] for name, values in inputs.schedule.items()}
    record: Record = {
        "positions": np.empty((count, kernel.size), np.float32),
        "lps": np.empty(count),
        "diverging": np.empty(count, bool),
    }
    done = kernel.call("sample", chain | tuning | schedule | inputs.settings | record)
    curvature = Curvature(*(chain[name] for name in Curvature._fields))
    tuning = {name: np.asarray(getattr(done, name)) for name in tuning}
    own = Dynamics(chain["velocity"], chain["gradient"], curvature=curvature, **tuning)
    positions, lps, diverging = (values[inputs.keep[:count]] for values in record.values())
    kept = {"position": positions[:, :size], "lp": lps, "diverging": diverging}
    return state._replace(position=chain["position"], own=own), kept
