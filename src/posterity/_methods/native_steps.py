"""MCLMC's two stages on the native kernel. A segment is one call, which needs no Python."""

import hashlib
import pickle
from dataclasses import dataclass, field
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

# About a fifth of a second, after which Ctrl-C is heard.
_ROW_STEPS_A_SEGMENT = 2_000_000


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


def warm_start(problem: Problem, kernel: Kernel, steps: int) -> Stage:
    """As `adam.warm_start`, anchored."""
    held = problem.density.held_in_warm_start()
    free = 1.0 - np.pad(held, (0, kernel.size - len(held)))
    capacity = max(1, _ROW_STEPS_A_SEGMENT // (problem.dataset.rows + kernel.size // 4))
    return Stage(_ascent, None, steps, capacity, {"free": free})


def _ascent(_: None, state: State, inputs: Inputs, kernel: Kernel) -> tuple[State, Record]:
    position, mean, square = map(np.array, (state.position, *state.moments))
    arrays = {"position": position, "mean": mean, "square": square, "anchor": state.anchor}
    steps = {"first": inputs.first, "count": inputs.steps, "total": inputs.total, "rate": adam.RATE}
    kernel.call("ascend", arrays | steps | inputs.settings)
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
