"""The one chain runner: a program is compiled once, and its chains share the cores.

A chain is a sequence of short segments, each one call of a compiled kernel. Its random numbers
depend on (seed, chain, segment) alone, so the draws do not depend on who runs them, or when.
"""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from posterity._compile import compiled
from posterity._inference.progress import progress_bar
from posterity._model.data import float_dtype
from posterity._model.specs import check_count

State = dict[str, Any]
Record = dict[str, Any]
Kernel = Callable[[Any, State, Any, Any], tuple[State, Record]]
"""A pure `kernel(static, state, inputs, data)`. States and records are flat dicts of arrays."""


@dataclass(frozen=True)
class Execution:
    """Where and how visibly the work runs. Nothing here changes a result."""

    workers: int | None = None
    progress: bool | None = None
    checkpoint: Any = None
    executor: Any = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            check_count("workers", self.workers)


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


class Result(NamedTuple):
    """Arrays with the chain as their first axis."""

    state: State
    records: Record


@dataclass
class _Chain:
    number: int
    state: State
    done: int = 0
    records: list[Record] = field(default_factory=list)


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _rng(seed: int, chain: int, segment: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(chain, segment + 1)))


def _advance(program: Program, seed: int, chain: _Chain) -> None:
    kernel, static, inputs = program.segment(chain.done, _rng(seed, chain.number, chain.done))
    arguments = (chain.state, inputs, program.data)
    chain.state, record = jax.device_get(compiled(kernel, static, *arguments)(*arguments))
    chain.records.append(program.keep(chain.done, record))
    chain.done += 1


def run_chains(program: Program, count: int, seed: int, execution: Execution) -> Result:
    chains = [_Chain(number, program.start(_rng(seed, number, -1))) for number in range(count)]
    stop = threading.Event()
    x64 = float_dtype() == np.float64  # JAX keeps this setting by thread.

    def work(chain: _Chain) -> None:
        with jax.enable_x64(x64):
            while chain.done < program.length and not stop.is_set():
                _advance(program, seed, chain)

    def compile_last(state: State) -> None:
        """Compile the last kernel while the first one compiles and runs."""
        with jax.enable_x64(x64):
            kernel, static, inputs = program.segment(program.length - 1, _rng(seed, 0, 0))
            compiled(kernel, static, state, inputs, program.data)

    workers = min(count, execution.workers or available_cores())
    with (
        progress_bar(program.label, count * program.length, execution.progress) as report,
        ThreadPoolExecutor(1) as compiler,
        ThreadPoolExecutor(workers) as pool,
    ):
        try:
            pending = {compiler.submit(compile_last, chains[0].state)}
            pending |= {pool.submit(work, chain) for chain in chains}
            while pending:
                finished, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                report(sum(chain.done for chain in chains))
        finally:  # On Ctrl-C or an error, every thread ends after its current segment.
            stop.set()
    return Result(_stack([c.state for c in chains]), _stack([_join(c.records) for c in chains]))


def _join(records: list[Record]) -> Record:
    names = dict.fromkeys(name for record in records for name in record)
    return {name: np.concatenate([r[name] for r in records if name in r]) for name in names}


def _stack(parts: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}
