"""The one chain runner: it picks where the chains run, shows progress and keeps checkpoints."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from posterity._engine import remote, sharded, threads
from posterity._engine.checkpoint import Checkpoint
from posterity._engine.jax_backend import JaxBackend
from posterity._engine.program import Program, Record, Tree, join, new_chain
from posterity._engine.progress import progress_bar
from posterity._jax import on_accelerator, tree_map
from posterity._specs import check_count


@dataclass(frozen=True)
class Execution:
    """Where and how visibly the work runs. Nothing here changes a result."""

    workers: int | None = None
    progress: bool | None = None
    checkpoint: Checkpoint | None = None
    executor: Any = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            check_count("workers", self.workers)
        if self.executor is not None:
            remote.check_executor(self.executor)


class Result(NamedTuple):
    """Arrays with the chain as their first axis."""

    state: Tree
    records: Record


def available_cores() -> int:
    """Those that this process may run on, and no more than a container's quota allows."""
    from joblib import cpu_count  # A prediction has no use for it.

    return int(cpu_count())


def run_chains(program: Program, count: int, seed: int, execution: Execution) -> Result:
    """Run `count` chains of a program to their end. A fit may call this several times."""
    chains = [new_chain(program, seed, number) for number in range(count)]
    checkpoint, workers = execution.checkpoint, min(count, execution.workers or count)
    if checkpoint is not None:
        checkpoint.follow(program, seed, chains)

    def done() -> int:
        return sum(chain.done for chain in chains)

    total = count * program.length
    if done() < total:
        with progress_bar(program.label, total, execution.progress, done()) as report:

            def tick() -> None:
                report(done())
                if checkpoint is not None:
                    checkpoint.save_if_due()

            # Each of these replaces the items of `chains` as they advance, and ticks in between.
            if execution.executor is not None:
                remote.run(program, seed, chains, tick, workers, execution.executor)
            elif isinstance(program.backend, JaxBackend) and on_accelerator():
                sharded.run(program, seed, chains, tick)
            else:
                workers = min(workers, execution.workers or available_cores())
                threads.run(program, seed, chains, tick, workers)
    return Result(_stack([c.state for c in chains]), _stack([join(c.records) for c in chains]))


def _stack(trees: list[Tree]) -> Tree:
    return tree_map(lambda *leaves: np.stack(leaves), *trees)
