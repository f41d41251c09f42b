"""Chains on threads of this process. Every backend's kernels release the interpreter's lock."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Any

from posterity._engine.jax_backend import JaxBackend
from posterity._engine.program import Chain, Program, advance, segment_of


def run(
    program: Program, seed: int, chains: list[Chain], tick: Callable[[], None], workers: int
) -> None:
    submitted, stop = threading.Event(), threading.Event()

    def work(number: int) -> None:
        submitted.wait()  # A pool that is interrupted while it starts a thread loses track of it.
        while chains[number].done < program.length and not stop.is_set():
            chains[number] = advance(program, seed, chains[number])

    with ThreadPoolExecutor(1) as compiler, ThreadPoolExecutor(workers) as pool:
        try:
            pending: set[Future[Any]] = {pool.submit(work, chain.number) for chain in chains}
            if isinstance(backend := program.backend, JaxBackend):
                # The last kernel compiles while the first one compiles and runs.
                last = segment_of(program, seed, 0, program.length - 1)
                pending.add(compiler.submit(backend.compile, last, chains[0].state, program.data))
            submitted.set()
            while pending:
                finished, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                tick()
        finally:  # On Ctrl-C or an error, every thread ends after its current segment.
            stop.set()
            submitted.set()
