import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from compilations import compilations
from scale.scale_cases import PlainPython, Walk, ctrl_c, draws, segments_run, unbroken

from posterity._engine import runner
from posterity._engine.runner import Execution, run_chains


def test_a_seed_gives_the_same_draws_on_one_and_two_workers():
    np.testing.assert_array_equal(draws(workers=2), unbroken())
    assert not np.array_equal(draws(seed=2), unbroken())


def test_ctrl_c_stops_the_chains_and_leaves_no_thread():
    before = set(threading.enumerate())
    with segments_run() as seen, ctrl_c():
        run_chains(Walk(steps=100_000), 4, 0, Execution(workers=2))
    assert set(threading.enumerate()) <= before
    assert {number for number, _ in seen} <= {0, 1}


def test_another_backend_runs_on_threads_without_compiling_even_beside_an_accelerator(monkeypatch):
    expected = run_chains(Walk(), 2, 0, Execution()).records["position"]
    monkeypatch.setattr(runner, "on_accelerator", lambda: True)
    with compilations() as compiled, segments_run() as seen:
        found = run_chains(Walk(backend=PlainPython()), 2, 0, Execution()).records["position"]
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert (compiled, len(seen)) == ([], 10)


def walk(progress=None):
    run_chains(Walk(), 2, 0, Execution(progress=progress))


def test_no_bar_is_drawn_where_nobody_watches(capsys):
    walk()
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_or_a_request_gets_the_bar_on_standard_error(capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    walk(None if terminal else True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "Walking 100%" in err


def test_the_bar_can_be_turned_off_in_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    walk(False)
    assert capsys.readouterr() == ("", "")


def test_a_notebook_gets_the_bar_on_standard_output(capsys, monkeypatch):
    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    walk()
    out, err = capsys.readouterr()
    assert "Walking 100%" in out
    assert err == ""
