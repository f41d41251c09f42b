"""The native kernel under every way of running chains."""

import multiprocessing
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import pytest
from scale.scale_cases import ctrl_c, on_progress, segments_run

import posterity as po
from posterity._engine import remote
from posterity._io import storage
from posterity._native import library

pytestmark = [
    pytest.mark.skipif(not library.installed(), reason="installed without a C compiler"),
    pytest.mark.filterwarnings("ignore:This fit failed"),  # The shortest chains do not arrive.
]

METHOD = po.methods.MCLMC(chains=2, steps=10_400, warm_start=100, draws=20, explore=True)


def draws(rows=40, method=METHOD, workers=None, seed=1, **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 1))
    y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=rows)
    settings = {"likelihood": "gaussian", "random_state": seed, "workers": workers}
    posterior = po.BayesianRegressor(method, **settings).fit(X, y, **options).posterior_
    assert posterior._run.backend == "native"
    return posterior._belief.positions


@cache
def unbroken():
    return draws(workers=1)


def test_a_seed_gives_the_same_draws_on_any_workers_with_progress_to_the_end():
    seen, alone = [], unbroken()
    with on_progress(lambda *step: seen.append(step)):
        np.testing.assert_array_equal(draws(workers=2), alone)
    assert seen == sorted(seen)
    assert seen[-1][0] == seen[-1][1] > 4
    assert not np.array_equal(draws(seed=2), unbroken())


def test_threads_that_share_one_chains_rows_leave_its_draws_alone():
    method = po.methods.MCLMC(chains=1, steps=200, warm_start=20, draws=5, explore=True)
    alone, shared = (draws(16_500, method, workers) for workers in (1, 3))
    np.testing.assert_array_equal(shared, alone)
    assert np.ptp(alone, axis=1).all()


def test_ctrl_c_ends_the_threads_and_the_checkpoint_resumes_without_repeating_work(tmp_path):
    path, before = tmp_path / "fit.checkpoint", threading.active_count()
    with ctrl_c():
        draws(workers=1, checkpoint=path)
    assert threading.active_count() == before
    with pytest.raises(po.PosterityError, match="another seed"):
        draws(seed=2, checkpoint=path)
    with pytest.warns(po.PosterityWarning, match="Resuming"), segments_run() as seen:
        resumed = draws(workers=2, checkpoint=path)
    np.testing.assert_array_equal(resumed, unbroken())
    assert all(chain == 1 and segment >= 2 for chain, segment in seen)
    assert not path.exists()


@pytest.mark.parametrize("damage", ["shorter", "missing", "beyond the end"])
def test_a_checkpoint_of_other_shapes_never_reaches_the_kernel(tmp_path, damage):
    path = tmp_path / "fit.checkpoint"
    with ctrl_c():
        draws(workers=1, checkpoint=path)
    tree = storage.read(path)
    chain = tree["stages"][0]["chains"][1]
    if damage == "beyond the end":
        chain["done"] = 10**6
    else:
        chain["state"][:1] = [chain["state"][0][:-16]] if damage == "shorter" else []
    storage.write(path, tree)
    with pytest.raises(po.PosterityError, match="not an intact checkpoint"), segments_run() as seen:
        draws(workers=1, checkpoint=path)
    assert not seen


def test_sigterm_saves_a_checkpoint(tmp_path):
    def terminate(done, total):
        if done and signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
            signal.raise_signal(signal.SIGTERM)

    with on_progress(terminate), pytest.raises(SystemExit, match="143"):
        draws(workers=1, checkpoint=tmp_path / "fit.checkpoint")
    with pytest.warns(po.PosterityWarning, match="Resuming"):
        resumed = draws(checkpoint=tmp_path / "fit.checkpoint")
    np.testing.assert_array_equal(resumed, unbroken())


def test_dask_gives_the_local_draws(cluster):
    with remote.connect(cluster.scheduler_address) as client:
        np.testing.assert_array_equal(draws(executor=client), unbroken())


def test_a_process_gives_the_local_draws_or_says_that_it_lacks_the_kernel():
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_array_equal(draws(executor=pool), unbroken())
        pool.submit(exec, f"import {library.__name__} as it; it.installed = dict", {}).result()
        with pytest.raises(po.PosterityError, match="without the native kernel"):
            draws(executor=pool)
