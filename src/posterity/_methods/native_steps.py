"""MCLMC's two stages on the native kernel, which takes the steps. Their tuning stays here."""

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
        # A block that overflows is undone and counted.
        with np.errstate(all="ignore"):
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
    functions, work = kernel.open()
    position, mean, square = map(np.array, (state.position, *state.moments))
    arrays = {"position": position, "mean": mean, "square": square, "anchor": state.anchor}
    steps = {"first": int(inputs.first), "count": int(inputs.steps), "total": int(inputs.total)}
    functions.adam(work, library.Adam(**steps, **arrays, **inputs.settings, rate=adam.RATE))
    if not np.isfinite(position).all():  # The sampler then starts from here, with short steps.
        return state, {}
    return state._replace(position=position, moments=adam.Moments(mean, square)), {}


def _chain(arrays: list[np.ndarray], lp: float) -> library.Chain:
    names = ("position", "velocity", "gradient", "squares", "directions", "stiffness")
    return library.Chain(**dict(zip(names, arrays, strict=False)), log_density=lp)


def blocks(size: int, state: State, inputs: Inputs, kernel: Kernel) -> tuple[State, Record]:
    """As `leapfrog.kernel`."""
    functions, work = kernel.open()
    position, own, kept = state.position, state.own, []
    for index in range(inputs.steps):
        now = inputs.settings | {name: values[index] for name, values in inputs.schedule.items()}
        scale, _, damping = own.curvature.preconditioner(np, now["least_curvature"])
        block = library.Block(
            rank=0 if damping is None else len(damping),
            step_size=own.step(now),
            **{name: now[name] for name in ("memory", "scale_rate", "direction_rate", "noise")},
            scale=scale,
            damping=damping,
        )
        before = [position, own.velocity, own.gradient, *own.curvature]
        before = [np.ascontiguousarray(array) for array in before if array is not None]
        after = [library.aligned(*array.shape) for array in before]
        end = _chain(after, 0.0)
        error = functions.leapfrogs(work, block, _chain(before, own.lp), end)
        lp, curvature = np.float64(end.log_density), Curvature(*after[3:])
        moved = Dynamics(after[1], after[2], lp, curvature, own.step_size, own.caution, own.undone)
        ratio = moved.error_ratio(np, error, now)
        sound = np.isfinite(lp + sum(a.sum() for a in after)) & (ratio < now["tolerance"])
        if sound:
            position, own = after[0], moved
        else:
            velocity = now["memory"] * own.velocity + now["noise"]
            own = own._replace(velocity=-velocity / np.sqrt(np.square(velocity).sum()))
        own = own.tuned(np, ratio, sound, now)
        if inputs.keep[index]:
            kept.append({"position": position[:size], "lp": own.lp, "diverging": ~sound})
    record = {name: np.array([row[name] for row in kept]) for name in kept[0]} if kept else {}
    return state._replace(position=position, own=own), record
