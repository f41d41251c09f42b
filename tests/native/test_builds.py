"""Other builds of the kernel give the installed one's answers: one under AddressSanitizer and
UBSan, and one for ARM under emulation. Their scratch space starts as NaN."""

import platform
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from native import replay
from native.doctored import doctored_trees, predicts
from native.kernel_cases import CASES, bound_model, chain_after, draw_position, draw_rows, sampler

from posterity._engine.program import advance
from posterity._native import library
from posterity._native.kernel import Kernel, predictor

pytestmark = pytest.mark.sweep

ARM_COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


@pytest.fixture(scope="module", params=["sanitised", "arm"])
def build(request, tmp_path_factory):
    """The command that replays a call, and the instruction sets that it has."""
    folder, arm = tmp_path_factory.mktemp(request.param), request.param == "arm"
    missing = [t for t in ((ARM_COMPILER, EMULATOR) if arm else ("gcc",)) if not shutil.which(t)]
    if missing or platform.system() != "Linux":
        pytest.skip(f"needs Linux, with {' and '.join(missing) or 'its tools'}")
    if not arm:
        flags = ["-O0", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        return replay.build("gcc", flags, folder), list(library.installed())
    libc = subprocess.check_output([ARM_COMPILER, "-print-file-name=libc.so.6"], text=True)
    root = Path(libc.strip()).resolve().parents[1]
    return [EMULATOR, "-L", root, *replay.build(ARM_COMPILER, ["-O3"], folder)], ["baseline"]


def assert_near(found, expected, share):
    np.testing.assert_allclose(found, expected, atol=share * np.abs(expected).max())
    assert np.isfinite(found).all()


@pytest.mark.parametrize("name", CASES)
def test_density_and_outputs(build, monkeypatch, name):
    rng, bound = np.random.default_rng(0), bound_model(name)
    position, rows = draw_position(name, rng), draw_rows(name, 131, rng)
    # Unknown levels, and numbers beyond every knot.
    X = np.vstack([rows.X, np.float32([[-1], [-7], [1e9], [-3e38]]) + 0 * rows.X[:4]])
    X[-1, [not hasattr(column, "knots") for column in CASES[name].columns]] = 3e38
    kernel = Kernel.of(bound, rows, threads=2)
    kernel = replace(kernel, rows=kernel.rows | {"shards": 2})

    def answers(instructions):
        own = replace(predictor(bound), instructions=instructions)
        outputs = own.outputs(np.stack([position, -position]), X)
        return outputs, *replace(kernel, instructions=instructions).log_density(position)

    expected = answers(None)
    replay.use(monkeypatch, *build)
    for instructions in build[1]:
        for found, wanted in zip(answers(instructions), expected, strict=True):
            assert_near(found, wanted, 1e-4)


@pytest.mark.parametrize(("name", "explore"), [("one number", True), ("one category", False)])
def test_adam_and_leapfrog_steps(build, monkeypatch, name, explore):
    program, _ = sampler(name, 70, explore=explore)
    chains = [chain_after(program, segments) for segments in (0, 3)]
    expected = [advance(program, 0, chain).state for chain in chains]
    replay.use(monkeypatch, *build)
    for instructions in build[1]:
        program.data = replace(program.data, instructions=instructions)
        for chain, wanted in zip(chains, expected, strict=True):
            found = advance(program, 0, chain).state
            assert_near(
                found.position - chain.state.position, wanted.position - chain.state.position, 0.01
            )
            assert_near(found.own.curvature.squares, wanted.own.curvature.squares, 0.01)


def test_the_sanitiser_does_see_a_look_up_beyond_the_weights(build, monkeypatch):
    if build[0][0] == EMULATOR:
        pytest.skip("not a sanitised build")
    rng, name = np.random.default_rng(0), "one category"
    kernel = Kernel.of(bound_model(name), draw_rows(name, 10, rng))
    replay.use(monkeypatch, *build)
    functions, work = kernel.open()
    kernel.rows["level"][3] = functions.scratch_size(work)
    with pytest.raises(AssertionError, match="heap-buffer-overflow"):
        kernel.log_density(draw_position(name, rng))


def test_no_doctored_model_file_leads_out_of_bounds(build, monkeypatch, tmp_path):
    if build[0][0] == EMULATOR:
        pytest.skip("not a sanitised build")
    replay.use(monkeypatch, *build)
    # Other fields are numbers to the kernel, never places.
    sizes = {"knots", "basis", "count", "width", "layers", "slots", "scale", "parent"}
    trees = [tree for what, tree in doctored_trees() if sizes & set(what[:-1])]
    assert sum(predicts(tree, tmp_path / "m") for tree in trees) > 20
