"""One small fit, shared by the tests here and by the processes that they start."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import posterity as po
from posterity._engine import runner, threads
from posterity._engine.jax_backend import JaxBackend
from posterity._engine.program import Backend, Program, Stage

X = np.linspace(-2, 2, 40)[:, None]
y = np.sin(X[:, 0]) + 0.2 * np.random.default_rng(0).normal(size=40)
METHOD = po.methods.MCLMC(chains=3, steps=20_000, draws=20, warm_start=0)


def model_of(network, noise_sd=0.3):
    likelihood, prior = po.likelihoods.Gaussian(noise_sd=noise_sd), {"*": po.priors.Normal()}
    return po.Model(network, likelihood, prior, params={"w": np.zeros(2)})


# A lambda has no name by which another process could find it or recognise it.
MODEL = model_of(lambda x, params: params["w"][0] * x + params["w"][1])


def fit(**changes):
    return po.fit(**{"model": MODEL, "X": X, "y": y, "method": METHOD, "seed": 1, **changes})


def draws(**changes):
    return fit(**changes)._belief.positions


def laplace_sd(curvature):
    """The function's sd at X under MODEL's posterior, which Laplace gives exactly."""
    posterior = po.laplace(
        lambda x, params: params["w"][0] * x + params["w"][1],
        X,
        y,
        params={"w": np.zeros(2)},
        curvature=curvature,
        prior_precision=1.0,
        noise_sd=0.3,
    )
    return posterior.predict(X).epistemic_std


@cache
def unbroken():
    return draws(workers=1)


def python(code, **variables):
    """A new process that has imported this module's names."""
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    return subprocess.Popen(
        [sys.executable, "-c", f"from scale.scale_cases import *\n{code}"],
        env={**os.environ, "PYTHONPATH": path, **variables},
        stdout=subprocess.PIPE,
        text=True,
    )


@contextmanager
def segments_run(module=threads):
    """Yields a list that gains (chain, segment) for each segment run in this process."""
    seen, advance = [], module.advance

    def counting(program, seed, chain):
        seen.append((chain.number, chain.done))
        return advance(program, seed, chain)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "advance", counting)
        yield seen


@contextmanager
def ctrl_c(at=(1, 2), module=threads):
    """Send a real SIGINT when a (chain, segment) starts, and expect the block to end with it."""
    heard, advance = threading.Event(), module.advance

    def handler(*_):
        heard.set()
        raise KeyboardInterrupt

    def interrupting(program, seed, chain):
        if (chain.number, chain.done) == at:
            signal.raise_signal(signal.SIGINT)
            assert heard.wait(60)
        return advance(program, seed, chain)

    before = signal.signal(signal.SIGINT, handler)
    try:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(module, "advance", interrupting)
            yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def on_progress(action):
    """Call `action(segments done, total)` wherever the bar would be redrawn."""

    @contextmanager
    def bar(label, total, show, initial):
        yield lambda done: action(done, total)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "progress_bar", bar)
        yield


def _walk(rate, state, inputs, data):
    position = rate * state["position"] + inputs.schedule["noise"][0] + data.sum() * inputs.first
    return {"position": position.astype(np.float32)}, {"position": position[None]}


class PlainPython(Backend):
    name, dtype = "python", np.dtype(np.float32)

    def advance(self, segment, state, data):
        return segment.kernel(segment.static, state, segment.inputs, data)

    def describe(self, segment, state, data):
        return segment.kernel.__name__


class Walk(Program):
    """A program that compiles at once, and whose rounding errors do not grow."""

    label = "Walking"

    def __init__(self, start=0.0, steps=5, backend=None):
        stage = Stage(_walk, 0.5, steps, 1, schedule=self.noise, recorded=np.arange(5))
        super().__init__(backend or JaxBackend(), np.arange(3, dtype=np.float32), [stage])
        self.origin = start

    def start(self, rng):
        return {"position": self.typed(self.origin + rng.normal(size=2))}

    def noise(self, numbers, rng):
        return {"noise": rng.normal(size=(1, 2))}
