import multiprocessing
import os
import signal
import socket
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client
from scale.scale_cases import Walk, ctrl_c, draws, fit, model_of, on_progress, unbroken

import posterity as po
from posterity._engine import remote
from posterity._engine.runner import Execution, run_chains


def logging_its_arrivals(log):
    """A walk that notes each process in which it is unpickled."""

    class Logged(Walk):
        def __setstate__(self, state):
            self.__dict__.update(state)
            with open(log, "a") as file:
                print(os.getpid(), file=file)

    return Logged()


def test_threads_give_the_local_draws_and_report_progress():
    seen = []
    with ThreadPoolExecutor(2) as pool, on_progress(lambda *step: seen.append(step)):
        remote_draws = draws(executor=pool)
    np.testing.assert_array_equal(remote_draws, unbroken())
    total = seen[0][1]
    assert {done for done, _ in seen} >= set(range(1, total + 1))


def test_ctrl_c_on_an_executor_saves_a_checkpoint_that_resumes_locally(tmp_path):
    path = tmp_path / "fit.checkpoint"
    with ThreadPoolExecutor(2) as pool:
        with ctrl_c(module=remote):
            fit(executor=pool, checkpoint=path)
        assert pool.submit(int, "3").result() == 3
    with pytest.warns(po.PosterityWarning, match="Resuming"):
        np.testing.assert_array_equal(draws(checkpoint=path), unbroken())


def test_spawned_processes_give_the_local_draws_and_keep_the_data(tmp_path):
    log = tmp_path / "arrivals"
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_array_equal(draws(executor=pool), unbroken())
        run_chains(logging_its_arrivals(log), 3, 0, Execution(executor=pool))
    assert len(log.read_text().split()) == 1


def test_a_dask_worker_gets_the_data_once_and_drops_it_afterwards(cluster, tmp_path):
    log = tmp_path / "arrivals"
    with remote.connect(cluster.scheduler_address) as client:
        result = run_chains(logging_its_arrivals(log), 4, 0, Execution(executor=client))
        held = client.run(lambda dask_worker: list(dask_worker.plugins))
    local = run_chains(Walk(), 4, 0, Execution())
    np.testing.assert_array_equal(result.records["position"], local.records["position"])
    arrivals = log.read_text().split()
    assert len(arrivals) == len(set(arrivals)) == 2
    assert "posterity" not in str(held)


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_draws(cluster):
    with Client(cluster, set_as_default=False) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill_one_midway(done, total):
            if victims and 2 <= done < total:
                os.kill(victims.pop(), signal.SIGKILL)

        with on_progress(kill_one_midway):
            remote_draws = draws(executor=client)
    assert victims == []
    np.testing.assert_array_equal(remote_draws, unbroken())


def test_an_error_in_a_task_reaches_the_caller():
    class Broken(Walk):
        def noise(self, numbers, rng):
            raise ZeroDivisionError("on the worker")

    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError, match="on the worker"):
        run_chains(Broken(), 2, 0, Execution(executor=pool))


def test_unusable_executors_are_refused_with_the_remedy():
    with pytest.raises(po.PosterityError, match=r"distributed\.Client"):
        fit(executor=4)
    forking = ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("fork"))
    with forking, pytest.raises(po.PosterityError, match="spawn"):
        fit(executor=forking)


def test_a_model_that_cannot_be_pickled_is_named_as_the_cause():
    lock = threading.Lock()
    model = model_of(lambda x, params: lock and params["w"][0] * x)
    pool = ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))
    with pool, pytest.raises(po.PosterityError, match="cannot be sent to the executor"):
        fit(model=model, executor=pool)


def test_a_worker_with_another_version_is_refused(monkeypatch):
    pickled = remote.PickledProgram(Walk())
    monkeypatch.setattr(remote._version, "__version__", "0.0.1")
    with pytest.raises(po.PosterityError, match="same version"):
        pickled.open()


def test_connecting_to_no_scheduler_names_the_address(monkeypatch):
    monkeypatch.setattr(remote, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:  # Ours, and not listening.
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        for address in (f"tcp://127.0.0.1:{port}", f"nonsense://127.0.0.1:{port}"):
            with pytest.raises(po.PosterityError, match=address), remote.connect(address):
                pass


def test_connecting_without_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match='"dask" extra'), remote.connect("unused"):
        pass
