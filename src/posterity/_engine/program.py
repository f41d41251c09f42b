"""A chain as stages of steps, cut into short segments that are each one call of a kernel.

A segment's random numbers depend on (seed, chain, segment) alone, so the draws do not depend on
who runs it, or when. Threads, executors and checkpoints all rest on that.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from posterity._encoding.rows import Rows

Tree = Any
"""Arrays in named tuples or dicts. A chain's state keeps one structure through all its stages."""
Record = dict[str, Any]
"""Arrays with a row for each recorded step."""


class Inputs(NamedTuple):
    """What a kernel is told of its segment. Arrays have room for a full one, so shapes repeat."""

    first: Any
    """The number of the segment's first step within its stage."""
    steps: Any
    total: Any
    """The steps of the whole stage."""
    settings: dict[str, Any]
    schedule: dict[str, Any]
    """(capacity, ...) each"""
    keep: Any
    """(capacity,), or None: the steps to write, in order, at the head of the record."""
    batches: dict[str, Any] | None
    """`Rows.arrays()`, (capacity, batch size, ...) each; None where steps see all the rows."""


Kernel = Callable[[Any, Tree, Inputs, Any], tuple[Tree, Record]]
"""`kernel(static, state, inputs, data)`, which changes none of its arguments."""


class Segment(NamedTuple):
    kernel: Kernel
    static: Hashable
    inputs: Inputs


class Backend(ABC):
    """What runs a program's kernels. Picklable, and called from several threads at once."""

    name: ClassVar[str]
    dtype: np.dtype

    @abstractmethod
    def advance(self, segment: Segment, state: Tree, data: Any) -> tuple[Tree, Record]:
        """The state after the segment, and its record, as NumPy arrays."""

    @abstractmethod
    def describe(self, segment: Segment, state: Tree, data: Any) -> str:
        """Text that differs wherever the kernel computes something else."""


@dataclass(frozen=True, eq=False)
class Stage:
    kernel: Kernel
    static: Hashable
    steps: int
    capacity: int
    """The most steps in a segment."""
    settings: Mapping[str, ArrayLike] = field(default_factory=dict)
    schedule: Callable[[np.ndarray, np.random.Generator], Mapping[str, ArrayLike]] | None = None
    """Gives the inputs that change from step to step, for the steps with these numbers."""
    recorded: np.ndarray | None = None
    """The numbers of the steps whose records are kept."""


class Program(ABC):
    """What one chain, ensemble member or path does. Picklable."""

    label: str

    def __init__(self, backend: Backend, data: Any, stages: Sequence[Stage]) -> None:
        self.backend, self.data = backend, data
        self.cuts = [(s, first) for s in stages for first in range(0, s.steps, s.capacity)]

    @property
    def length(self) -> int:
        """The number of segments."""
        return len(self.cuts)

    @abstractmethod
    def start(self, rng: np.random.Generator) -> Tree: ...

    def batches(self, steps: int, rng: np.random.Generator) -> Rows | None:
        return None

    def segment(self, index: int, rng: np.random.Generator) -> Segment:
        stage, first = self.cuts[index]
        numbers, steps = first + np.arange(stage.capacity), min(stage.capacity, stage.steps - first)
        schedule = {} if stage.schedule is None else stage.schedule(numbers, rng)
        batches = self.batches(steps, rng)
        inputs = Inputs(
            np.int32(first),
            np.int32(steps),
            np.int32(stage.steps),
            {name: self.typed(value) for name, value in stage.settings.items()},
            {name: self.typed(values) for name, values in schedule.items()},
            None if stage.recorded is None else np.isin(numbers, stage.recorded),
            None if batches is None else batches.arrays(),
        )
        return Segment(stage.kernel, stage.static, inputs)

    def typed(self, value: ArrayLike) -> np.ndarray:
        """An array whose floats are in the backend's precision."""
        array = np.asarray(value)
        return array.astype(self.backend.dtype, copy=False) if array.dtype.kind == "f" else array


class Chain(NamedTuple):
    """A chain between two segments. Immutable, so that another thread may save it at any time."""

    number: int
    state: Tree
    done: int = 0
    records: tuple[Record, ...] = ()

    def then(self, segment: Segment, state: Tree, record: Record) -> "Chain":
        records = self.records
        if record and (count := np.count_nonzero(segment.inputs.keep)):
            records = (*records, {name: values[:count].copy() for name, values in record.items()})
        return Chain(self.number, state, self.done + 1, records)


def _rng(seed: int, chain: int, segment: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(chain, segment + 1)))


def new_chain(program: Program, seed: int, number: int) -> Chain:
    return Chain(number, program.start(_rng(seed, number, -1)))


def segment_of(program: Program, seed: int, number: int, index: int) -> Segment:
    return program.segment(index, _rng(seed, number, index))


def advance(program: Program, seed: int, chain: Chain) -> Chain:
    """The chain after its next segment."""
    segment = segment_of(program, seed, chain.number, chain.done)
    return chain.then(segment, *program.backend.advance(segment, chain.state, program.data))


def join(records: Iterable[Record]) -> Record:
    parts: dict[str, list[np.ndarray]] = {}
    for record in records:
        for name, values in record.items():
            parts.setdefault(name, []).append(values)
    return {name: np.concatenate(values) for name, values in parts.items()}
