import signal
import time
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scale.scale_cases import (
    METHOD,
    Walk,
    X,
    ctrl_c,
    draws,
    fit,
    model_of,
    on_progress,
    python,
    segments_run,
    unbroken,
    y,
)

import posterity as po
from posterity._encoding.rows import Dataset
from posterity._engine import checkpoint, identity
from posterity._engine.runner import run_chains
from posterity._io import storage
from posterity._methods.base import Method
from posterity._methods.map import MAPEnsemble
from posterity._model.model import BoundModel

STALLS_IN_THE_SECOND_CHAIN = """
from posterity._engine import checkpoint
checkpoint.SECONDS_BETWEEN_SAVES = 0
advance = threads.advance
def stalling(program, seed, chain):
    if (chain.number, chain.done) == (1, 2):
        threading.Event().wait()
    return advance(program, seed, chain)
threads.advance = stalling
fit(checkpoint=os.environ["CHECKPOINT"], workers=1)
"""


def saved_segments(path):
    return [chain["done"] for chain in storage.read(path)["stages"][-1]["chains"]]


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    path = tmp_path_factory.mktemp("interrupted") / "fit.checkpoint"
    with ctrl_c():
        fit(checkpoint=path, workers=1)
    return path.read_bytes()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.checkpoint"


def test_a_killed_fit_resumes_to_the_draws_of_an_unbroken_one(path):
    with python(STALLS_IN_THE_SECOND_CHAIN, CHECKPOINT=str(path)) as process:
        try:
            while not (path.exists() and saved_segments(path)[1] == 2):
                assert process.poll() is None
                time.sleep(0.1)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL

    with segments_run() as seen, pytest.warns(po.PosterityWarning, match="Resuming from"):
        resumed = draws(checkpoint=path, workers=2)
    np.testing.assert_array_equal(resumed, unbroken())
    assert min(seen) == (1, 2)
    assert not path.exists()


def test_ctrl_c_saves_at_once_and_the_fit_resumes(interrupted, path):
    path.write_bytes(interrupted)
    assert saved_segments(path)[1] >= 2
    with pytest.warns(po.PosterityWarning, match=r"Resuming from .*fit.checkpoint.*\d+% done"):
        np.testing.assert_array_equal(draws(checkpoint=path), unbroken())


def test_sigterm_saves_as_ctrl_c_does_and_the_handler_is_put_back(path):
    def terminate(done, total):
        if done and signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
            signal.raise_signal(signal.SIGTERM)

    with on_progress(terminate), pytest.raises(SystemExit, match="143"):
        fit(checkpoint=path, workers=1)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    with pytest.warns(po.PosterityWarning, match="Resuming"):
        np.testing.assert_array_equal(draws(checkpoint=path), unbroken())


def test_a_signal_handler_of_the_program_is_left_in_place(path):
    seen, before = [], signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        with on_progress(lambda *_: seen.append(signal.getsignal(signal.SIGTERM))):
            fit(checkpoint=path)
    finally:
        seen.append(signal.signal(signal.SIGTERM, before))
    assert set(seen) == {signal.SIG_IGN}


def test_a_fit_that_ends_leaves_no_file(path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    written, write = [], storage.write
    monkeypatch.setattr(storage, "write", lambda *given: written.append(write(*given)))
    np.testing.assert_array_equal(draws(checkpoint=path), unbroken())
    assert written
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"y": np.where(np.arange(40) == 7, 0.0, y)}, "other data"),
        ({"X": X + 1e-3}, "other data"),
        ({"sample_weight": np.arange(1.0, 41)}, "row weights"),
        ({"seed": 2}, "another seed"),
        ({"method": replace(METHOD, energy_error=1e-3)}, "other options"),
        ({"method": "nuts"}, "another method"),
        ({"model": po.Model(po.Linear())}, "another model"),
        ({"model": model_of(lambda x, p: p["w"][0] * x + p["w"][1], 0.4)}, "another model"),
        ({"model": model_of(lambda x, p: p["w"][0] * jnp.tanh(x) + p["w"][1])}, "other network"),
    ],
)
def test_a_checkpoint_of_another_fit_is_refused_and_kept(interrupted, path, change, named):
    path.write_bytes(interrupted)
    with segments_run() as seen, pytest.raises(po.PosterityError, match=named):
        fit(checkpoint=path, **change)
    assert seen == []
    assert path.read_bytes() == interrupted


def test_an_optimiser_is_known_by_what_it_does(path):
    def members(rate):
        return MAPEnsemble(members=2, optimizer=optax.sgd(rate), steps=50, warm_start=0)

    with ctrl_c(at=(1, 0)):
        fit(method=members(1e-3), checkpoint=path, workers=1)
    with pytest.raises(po.PosterityError, match="optimiser"):
        fit(method=members(2e-3), checkpoint=path)
    with pytest.warns(po.PosterityWarning, match="Resuming"):
        fit(method=members(1e-3), checkpoint=path)


def test_a_loader_is_known_by_its_rows_in_any_order():
    def known(targets, order):
        dataset = Dataset.of([(X[rows], targets[rows]) for rows in np.array_split(order, 3)])
        return identity.of_fit(BoundModel.to(po.Model(po.Linear()), dataset), dataset, None, 0)

    rows = np.arange(40)
    assert known(y, rows) == known(y, rows[::-1])
    assert known(y, rows) != known(y[::-1], rows)


def test_a_method_of_two_runs_resumes_within_the_second(path):
    ends = []

    class Finished(Exception):
        pass

    @dataclass(frozen=True)
    class TwoRuns(Method):
        def _run(self, problem, execution):
            first = run_chains(Walk(), 2, problem.seed, execution)
            ends.append(run_chains(Walk(first.state["position"][1], 8), 2, 5, execution))
            raise Finished

    with pytest.raises(Finished):
        fit(method=TwoRuns())
    with ctrl_c(at=(0, 6)):
        fit(method=TwoRuns(), checkpoint=path, workers=1)
    with segments_run() as seen, pytest.warns(match="Resuming"), pytest.raises(Finished):
        fit(method=TwoRuns(), checkpoint=path)
    jax.tree.map(np.testing.assert_array_equal, *ends)
    assert (0, 0) not in seen


@pytest.mark.parametrize("kind", ["text", "empty", "model", "cut short"])
def test_another_file_at_the_path_is_never_overwritten(interrupted, path, kind):
    if kind == "model":
        fit().save(path)
    else:
        path.write_bytes({"text": b"a,b\n1,2\n", "empty": b"", "cut short": interrupted[:-9]}[kind])
    before = path.read_bytes()
    with pytest.raises(po.PosterityError, match="not an intact checkpoint"):
        fit(checkpoint=path)
    assert path.read_bytes() == before


def test_a_file_that_appears_during_the_fit_is_left_alone(path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    with (
        on_progress(lambda *_: path.write_text("mine")),
        pytest.warns(po.PosterityWarning, match="something else has written"),
    ):
        fit(checkpoint=path)
    assert path.read_text() == "mine"


def test_a_save_that_fails_is_reported_and_the_fit_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    (folder := tmp_path / "unmounted").mkdir()
    with (
        on_progress(lambda *_: folder.exists() and folder.rmdir()),
        pytest.warns(po.PosterityWarning, match="Progress is not being saved"),
    ):
        np.testing.assert_array_equal(draws(checkpoint=folder / "fit.checkpoint"), unbroken())


def test_an_unusable_path_is_refused_before_the_fit_starts(tmp_path):
    cases = {tmp_path / "no" / "file": "does not exist", tmp_path: "folder", True: "must be a path"}
    for path, named in cases.items():
        with segments_run() as seen, pytest.raises(po.PosterityError, match=named):
            fit(checkpoint=path)
        assert seen == []
