"""Forks, containers' quotas and interrupted commands."""

import os
import subprocess
import sys

import pytest
from cli.cli_cases import QUICK, run, sine_table

from posterity._engine import runner
from posterity._errors import PosterityError
from posterity._evaluation import summary
from posterity._io import storage

FORKED = """
import multiprocessing, numpy as np, posterity as po
X = np.random.default_rng(0).normal(size=(60, 1))
y = X[:, 0] + np.random.default_rng(1).normal(size=60)

def on_jax():
    try:
        return po.fit(po.Model(po.Linear()), X, y, method="map").method
    except po.PosterityError as error:
        return str(error)

def on_the_kernel():
    return po.BayesianRegressor(effort="quick").fit(X, y).predict(X).shape

on_jax()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(on_jax).get(30), pool.apply_async(on_the_kernel).get(30))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This platform cannot fork.")
def test_a_forked_child_refuses_jax_and_still_fits_on_the_kernel():
    done = subprocess.run([sys.executable, "-c", FORKED], capture_output=True, text=True)
    assert done.stdout.strip().endswith('get_context("spawn"). (60,)'), done.stderr


def test_a_containers_quota_bounds_the_cores(monkeypatch):
    from joblib.externals.loky.backend import context

    monkeypatch.setattr(context, "_cpu_count_cgroup", lambda cores: 1)
    assert runner.available_cores() == 1


@pytest.mark.parametrize("mishap", ["interrupt", "full disk"])
def test_a_checkpoint_stays_until_the_model_is_safe(mishap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sine_table(60).to_csv("data.csv", index=False)
    command = "fit", "data.csv", "--target", "y", "--checkpoint", "progress", *QUICK
    write = storage.write

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    def refuse_the_model(path, tree):
        if str(path).endswith(".posterity"):
            raise PosterityError("No space left on device.")
        write(path, tree)

    with monkeypatch.context() as patch:
        if mishap == "interrupt":
            patch.setattr(summary, "measured", interrupt)
        else:
            patch.setattr(storage, "write", refuse_the_model)
        stopped = run(*command)
    assert "No model was saved. progress is kept" in stopped.err
    assert sorted(os.listdir()) == ["data.csv", "progress"]
    resumed = run(*command)
    assert (resumed.status, "100% done" in resumed.err) == (0, True)
    assert sorted(os.listdir()) == ["data.csv", "data.posterity"]
