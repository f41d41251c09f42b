"""Chains on threads of this process, all calling one compiled program."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import jax
import numpy as np

from posterity._compile import compiled
from posterity._encoding.rows import float_dtype
from posterity._engine.program import Chain, Program, advance, segment_of


def run(
    program: Program, seed: int, chains: list[Chain], tick: Callable[[], None], workers: int
) -> None:
    stop = threading.Event()
    x64 = float_dtype() == np.float64  # JAX keeps this setting by thread.

    def work(number: int) -> None:
        with jax.enable_x64(x64):
            while chains[number].done < program.length and not stop.is_set():
                chains[number] = advance(program, seed, chains[number])

    def compile_last(chain: Chain) -> None:
        """Compile the last kernel while the first one compiles and runs."""
        with jax.enable_x64(x64):
            kernel, static, inputs = segment_of(program, seed, chain.number, program.length - 1)
            compiled(kernel, static, chain.state, inputs, program.data)

    with ThreadPoolExecutor(1) as compiler, ThreadPoolExecutor(workers) as pool:
        try:
            pending = {compiler.submit(compile_last, chains[0])}
            pending |= {pool.submit(work, chain.number) for chain in chains}
            while pending:
                finished, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                tick()
        finally:  # On Ctrl-C or an error, every thread ends after its current segment.
            stop.set()
