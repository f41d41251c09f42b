"""Fit, save, load and predict with the installed package: installed.py native, or jax."""

import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

import posterity as po

backend = sys.argv[1]
assert Path(po.__file__).is_relative_to(sys.prefix), f"{po.__file__} is not the installed package"
assert files("posterity").joinpath("py.typed").is_file()

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.uniform(-2, 2, 400), "kind": rng.choice(["a", "b"], 400)})
y = np.sin(2 * X["x"]) + (X["kind"] == "a") + rng.normal(0, 0.3, 400)

regressor = po.BayesianRegressor(effort="quick").fit(X[:200], y[:200])
diagnosis = regressor.diagnose()
assert regressor.posterior_._run.backend == backend
assert ("no_native_kernel" in {finding.code for finding in diagnosis.findings}) == (
    backend == "jax"
)
assert regressor.score(X[200:], y[200:]) > 0.8

with tempfile.TemporaryDirectory() as folder:
    model, table, out, page = (Path(folder, name) for name in ("m", "t.csv", "o.csv", "p.html"))
    regressor.save(model)
    np.testing.assert_array_equal(po.load(model).predict(X), regressor.predict(X))

    X.to_csv(table, index=False)
    command = Path(sys.executable).with_name("posterity")
    subprocess.run([command, "predict", model, table, "--out", out], check=True)
    np.testing.assert_allclose(pd.read_csv(out)["mean"], regressor.predict(X), atol=1e-4)
    subprocess.run([command, "report", model, "--out", page], check=True)
    assert "<style" in page.read_text(encoding="utf-8")
print(f"posterity {po.__version__} works on {backend}.")
