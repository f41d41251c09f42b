"""A chain as a sequence of short segments, each one call of a compiled kernel.

A segment's random numbers depend on (seed, chain, segment) alone, so the draws do not depend on
who runs it, or when. Threads, executors and checkpoints all rest on that.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from posterity._compile import compiled

State = dict[str, Any]
Record = dict[str, Any]
Kernel = Callable[[Any, State, Any, Any], tuple[State, Record]]
"""A pure `kernel(static, state, inputs, data)`. States and records are flat dicts of arrays."""


class Segment(NamedTuple):
    kernel: Kernel
    static: Hashable
    inputs: Any


class Program(ABC):
    """What one chain, ensemble member or path does. Picklable."""

    label: str
    data: Any
    length: int
    """The number of segments."""

    @abstractmethod
    def start(self, rng: np.random.Generator) -> State: ...

    @abstractmethod
    def segment(self, index: int, rng: np.random.Generator) -> Segment: ...

    def keep(self, index: int, record: Record) -> Record:
        """The part of a segment's record to keep; the parts are joined along their first axis."""
        return record


class Chain(NamedTuple):
    """A chain between two segments. Immutable, so that another thread may save it at any time."""

    number: int
    state: State
    done: int = 0
    records: tuple[Record, ...] = ()

    def then(self, state: State, record: Record) -> "Chain":
        records = (*self.records, record) if record else self.records
        return Chain(self.number, state, self.done + 1, records)


def _rng(seed: int, chain: int, segment: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(chain, segment + 1)))


def new_chain(program: Program, seed: int, number: int) -> Chain:
    return Chain(number, program.start(_rng(seed, number, -1)))


def segment_of(program: Program, seed: int, number: int, index: int) -> Segment:
    return program.segment(index, _rng(seed, number, index))


def advance(program: Program, seed: int, chain: Chain) -> Chain:
    """The chain after its next segment."""
    kernel, static, inputs = segment_of(program, seed, chain.number, chain.done)
    arguments = (chain.state, inputs, program.data)
    state, record = jax.device_get(compiled(kernel, static, *arguments)(*arguments))
    return chain.then(state, program.keep(chain.done, record))


def join(records: Iterable[Record]) -> Record:
    parts: dict[str, list[Any]] = {}
    for record in records:
        for name, values in record.items():
            parts.setdefault(name, []).append(values)
    return {name: np.concatenate(values) for name, values in parts.items()}
