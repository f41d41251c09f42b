"""Chains on a Dask client or a `concurrent.futures` executor.

A task advances one chain for about a second and hands it back. The caller therefore always holds
every chain, for progress and checkpoints, and a lost task costs a second.
"""

import pickle
import queue
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from posterity import _version
from posterity._engine.program import Chain, Program, advance
from posterity._errors import PosterityError, require, warn
from posterity._jax import jax

TASK_SECONDS = 1.0
_CONNECT_SECONDS = 10
_PROGRAMS_A_PROCESS = 2


def _is_dask(executor: Any) -> bool:
    return "distributed" in sys.modules and isinstance(executor, sys.modules["distributed"].Client)


def check_executor(executor: Any) -> None:
    if not (_is_dask(executor) or isinstance(executor, Executor)):
        raise PosterityError(
            "executor must be a Dask client or a concurrent.futures executor; got "
            f"{executor!r}. For a Dask cluster or address, pass distributed.Client(...)."
        )
    context = getattr(executor, "_mp_context", None)
    if context is not None and context.get_start_method() == "fork":
        raise PosterityError(
            "This process pool forks, and JAX hangs in a forked process. Create it with "
            'mp_context=multiprocessing.get_context("spawn").'
        )


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A Dask client of the scheduler at `address`, closed on exit."""
    distributed = require("distributed", extra="dask", purpose="Running on a Dask scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PosterityError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}). Check that it is running, "
            "and give the address that it prints, such as tcp://HOST:8786."
        ) from error
    with client:
        yield client


class PickledProgram:
    """A program with its data, pickled once by the caller and opened once by each worker."""

    def __init__(self, program: Program) -> None:
        import cloudpickle

        try:
            self.content = cloudpickle.dumps(program)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise PosterityError(
                f"The model or its data cannot be sent to the executor ({error}). Use a network "
                "and a loader that can be pickled, pass arrays, or use a ThreadPoolExecutor."
            ) from error
        self.name = f"posterity-{uuid.uuid4().hex}"
        self.version, self.x64 = _version.__version__, program.backend.dtype == np.float64
        self.program: Program | None = None

    def open(self) -> Program:
        if self.version != _version.__version__:
            raise PosterityError(
                f"A worker has posterity {_version.__version__} and the caller {self.version}. "
                "Install the same version everywhere."
            )
        with _OPENING, jax.enable_x64(self.x64):  # JAX would round its arrays to 32 bits.
            if self.program is None:
                self.program, self.content = pickle.loads(self.content), b""
            return self.program


_OPENING = threading.Lock()
_received: dict[str, PickledProgram] = {}


def _from_pool(name: str, pickled: PickledProgram | None) -> Program | None:
    """In a pool's process: the program, unless it was neither sent now nor earlier."""
    with _OPENING:
        pickled = _received.pop(name, pickled)
        if pickled is None:
            return None
        _received[name] = pickled
        if len(_received) > _PROGRAMS_A_PROCESS:
            del _received[next(iter(_received))]
    return pickled.open()


def _task(find: Callable[[], Program | None], seed: int, seconds: float, chain: Chain) -> Chain:
    """The chain after about `seconds` more; unchanged if this worker lacks the program."""
    program, deadline = find(), time.monotonic() + seconds
    while program is not None and chain.done < program.length:
        chain = advance(program, seed, chain)
        if time.monotonic() >= deadline:
            break
    return chain


@contextmanager
def _submitter(program: Program, seed: int, executor: Any) -> Iterator[Callable[..., Any]]:
    """Yields `submit(chain, missed)`. `missed`: the chain's last worker lacked the program."""
    settings = (seed, TASK_SECONDS)
    if isinstance(executor, ThreadPoolExecutor):
        yield lambda chain, missed: executor.submit(_task, lambda: program, *settings, chain)
    elif _is_dask(executor):
        from posterity._engine import dask_plugin

        if not executor.nthreads():
            warn("The Dask scheduler has no workers. The fit waits until one joins.")
        with dask_plugin.delivered(executor, PickledProgram(program)) as find:
            yield lambda chain, missed: executor.submit(_task, find, *settings, chain, pure=False)
    else:
        pickled = PickledProgram(program)
        yield lambda chain, missed: executor.submit(
            _task, partial(_from_pool, pickled.name, pickled if missed else None), *settings, chain
        )


def run(
    program: Program,
    seed: int,
    chains: list[Chain],
    tick: Callable[[], None],
    workers: int,
    executor: Any,
) -> None:
    waiting = deque((chain.number, False) for chain in chains if chain.done < program.length)
    running: set[Any] = set()
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with _submitter(program, seed, executor) as submit:
        try:
            while waiting or running:
                while waiting and len(running) < workers:
                    number, missed = waiting.popleft()
                    running.add(future := submit(chains[number]._replace(records=()), missed))
                    future.add_done_callback(finished.put)
                try:
                    future = finished.get(timeout=0.1)
                except queue.Empty:
                    pass
                else:
                    running.remove(future)
                    new = future.result()
                    old = chains[new.number]
                    chains[new.number] = new._replace(records=old.records + new.records)
                    if new.done < program.length:
                        waiting.append((new.number, new.done == old.done))
                tick()
        finally:
            for future in running:
                with suppress(Exception):  # A dead cluster must not hide the first error.
                    future.cancel()
