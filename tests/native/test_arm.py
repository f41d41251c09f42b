"""The build for ARM, under emulation, gives the installed one's answers."""

import platform
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from native import replay
from native.kernel_cases import CASES, bound_model, chain_after, draw_position, draw_rows, sampler

from posterity._engine.program import advance
from posterity._native.kernel import Kernel, predictor

pytestmark = pytest.mark.sweep

ARM_COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    if platform.system() != "Linux" or not all(map(shutil.which, (ARM_COMPILER, EMULATOR))):
        pytest.skip(f"needs Linux, with {ARM_COMPILER} and {EMULATOR}")
    libc = subprocess.check_output([ARM_COMPILER, "-print-file-name=libc.so.6"], text=True)
    root = Path(libc.strip()).resolve().parents[1]
    return [EMULATOR, "-L", root, *replay.build(ARM_COMPILER, tmp_path_factory.mktemp("arm"))]


def assert_near(found, expected, share):
    np.testing.assert_allclose(found, expected, atol=share * np.abs(expected).max())
    assert np.isfinite(found).all()


@pytest.mark.parametrize("name", CASES)
def test_density_and_outputs(command, monkeypatch, name):
    rng, bound = np.random.default_rng(0), bound_model(name)
    position, rows = draw_position(name, rng), draw_rows(name, 131, rng)
    # Unknown levels, and numbers beyond every knot.
    X = np.vstack([rows.X, np.float32([[-1], [-7], [1e9], [-3e38]]) + 0 * rows.X[:4]])
    X[-1, [not hasattr(column, "knots") for column in CASES[name].columns]] = 3e38
    kernel = Kernel.of(bound, rows, threads=2)
    kernel = replace(kernel, rows=kernel.rows | {"shards": 2})

    def answers():
        outputs = predictor(bound).outputs(np.stack([position, -position]), X)
        return outputs, *kernel.log_density(position)

    expected = answers()
    replay.use(monkeypatch, command)
    for found, wanted in zip(answers(), expected, strict=True):
        assert_near(found, wanted, 1e-4)


@pytest.mark.parametrize(("name", "explore"), [("one number", True), ("one category", False)])
def test_adam_and_leapfrog_steps(command, monkeypatch, name, explore):
    program, _ = sampler(name, 70, explore=explore)
    chains = [chain_after(program, segments) for segments in (0, 3)]
    expected = [advance(program, 0, chain).state for chain in chains]
    replay.use(monkeypatch, command)
    for chain, wanted in zip(chains, expected, strict=True):
        found, start = advance(program, 0, chain).state, chain.state.position
        assert_near(found.position - start, wanted.position - start, 0.01)
        assert_near(found.own.curvature.squares, wanted.own.curvature.squares, 0.01)
