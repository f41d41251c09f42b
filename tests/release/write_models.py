"""Writes a model file of each kind, with what it predicts, for `test_saved_models.py`.

Run it once for a release, with that release's own code, and never again on its folder:

    python tests/release/write_models.py tests/release/written-by/NAME

It uses only public names, so that it runs on older releases too. They skip what they lack.
"""

import inspect
import json
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import posterity as po

NEW = np.array([[-0.5, 0.2], [0.1, 0.9], [1.1, -0.3]])
# Known values, an empty cell, an unseen group, and a row far beyond the training rows.
NEW_FRAME = pd.DataFrame(
    {
        "size": [0.3, np.nan, 4.0, -0.8],
        "income": [1.0, 0.2, 900.0, 25.0],
        "colour": ["red", "blue", "red", "green"],
        "member": [True, False, True, False],
        "day": pd.to_datetime(["2024-01-05", "2024-02-11", "2024-03-01", "2023-12-09"]),
        "clinic": ["c1", "unseen", "c2", "c5"],
        "years": [1.0, 2.5, 0.5, 2.0],
        "tries": [5, 20, 1, 12],
    }
)
ROWS = 80


def network(x, params):
    import jax.numpy as jnp

    return jnp.tanh(x @ params["inner"]) @ params["outer"]


def torch_module(outputs):
    import torch

    torch.manual_seed(0)
    layers = torch.nn.Linear(2, 4), torch.nn.Tanh(), torch.nn.Linear(4, outputs)
    return torch.nn.Sequential(*layers)


def opened(path, name):
    """A file of that name, with the code that it needs."""
    if name.startswith("torch"):
        return po.load(path, network=torch_module(3 if name.endswith("classes") else 1))
    return po.load(path, network=network)


def record(model, frame=NEW_FRAME, totals=True):
    """What a later release must find again."""
    is_posterior = isinstance(model, po.Posterior)
    pred = model.predict(NEW) if is_posterior else model.predict_dist(frame)
    diagnosis = model.diagnose()
    found = {
        "verdict": diagnosis.verdict,
        "reasons": list(diagnosis.reasons),
        "columns": pred.to_frame().to_dict("list"),
    }
    if hasattr(diagnosis, "findings"):
        found["findings"] = [[one.code, str(one.severity)] for one in diagnosis.findings]
    if pred.classes is not None and hasattr(pred, "prediction_set"):
        found["sets"] = pred.prediction_set(0.8).tolist()
    if totals and hasattr(pred, "total"):
        total = pred.total()
        found["total"] = [np.ravel(v).tolist() for v in (total.mean, total.std, *total.interval())]
    return found


def table():
    rng = np.random.default_rng(0)
    size = rng.uniform(-1, 1, ROWS)
    X = pd.DataFrame(
        {
            "size": np.where(np.arange(ROWS) % 9 == 0, np.nan, size),
            "income": np.exp(2 * rng.normal(size=ROWS)),
            "colour": rng.choice(["red", "green", "blue"], ROWS),
            "member": rng.random(ROWS) > 0.5,
        }
    )
    return X, np.sin(2 * size) + 0.3 * X["member"].to_numpy() + 0.2 * rng.normal(size=ROWS), rng


def estimators():
    """Each is a function that fits it, and the arguments of the regressor that it needs."""
    X, y, rng = table()
    short = po.methods.MCLMC(chains=2, steps=1000, draws=3)
    regressor = partial(po.BayesianRegressor, short, workers=1)
    classifier = partial(po.BayesianClassifier, short, workers=1)
    amounts, years = np.exp(y + 3), rng.uniform(0.5, 3, ROWS)
    counts, some = rng.poisson(years * np.exp(y + 1)), rng.random(ROWS) > 0.3
    labels = np.array(order := ["low", "middle", "high"])[np.digitize(y, [-0.3, 0.5])]
    exposed = X.assign(years=years)
    dated = X.assign(day=pd.date_range("2023-12-01", periods=ROWS))
    clinics = X.assign(clinic=[f"c{i % 8}" for i in range(ROWS)])

    yield "default", regressor().fit(X, 10 * y)
    yield "two-classes", classifier().fit(X, y > 0)
    yield "classes", classifier().fit(X, labels)
    yield "lognormal", regressor(likelihood="lognormal").fit(X, amounts)
    yield "conformal", regressor(conformal=0.25).fit(X, y)
    yield "laplace", po.BayesianRegressor("laplace", "quick", network=po.MLP((3,))).fit(X, y)
    arguments = inspect.signature(po.BayesianRegressor).parameters
    if "exposure" not in arguments:
        return
    targets = {"gaussian": y, "student_t": y, "gamma": amounts, "positive_mixture": amounts}
    targets |= {"hurdle": amounts * some, "beta": 1 / (1 + np.exp(-y)), "poisson": counts}
    for name, target in targets.items():
        yield name, regressor(likelihood=name).fit(X, target)
    for name, target in {"negative_binomial": counts, "hurdle": amounts * years * some}.items():
        yield f"{name}-exposure", regressor(likelihood=name, exposure="years").fit(exposed, target)
    yield "two-targets", regressor().fit(X, pd.DataFrame({"a": y, "b": 5 - y**2}))
    yield "groups", regressor(groups="clinic").fit(clinics, y + np.arange(ROWS) % 8 / 8)
    yield "time", regressor(time="day").fit(dated, y)
    yield "censored", regressor().fit(X, amounts.clip(max=40), right_censored=amounts > 40)
    yield "ordinal", classifier(order=order).fit(X, labels)
    yield "conformal-classes", classifier(conformal=0.25).fit(X, labels)
    members = [regressor(likelihood=name).fit(X[:60], y[:60]) for name in ("mixture", "gaussian")]
    yield "stack", po.stack(members, X[60:], y[60:])
    if "trials" not in arguments:
        return
    tries = rng.integers(1, 20, ROWS)
    wins = rng.binomial(tries, 1 / (1 + np.exp(-y)))
    binomial = regressor(likelihood="binomial", trials="tries")
    yield "binomial", binomial.fit(X.assign(tries=tries), wins)
    inflated = regressor(likelihood="zero_inflated", exposure="years")
    yield "zero_inflated", inflated.fit(exposed, counts * some)
    yield "monotone", regressor(monotonic_cst={"size": 1}).fit(X, y)
    yield "auto", po.BayesianRegressor(effort="quick", workers=1).fit(X[["size"]][:30], y[:30])


def posteriors():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(ROWS, 2))
    y = np.sin(2 * X[:, 0]) + 0.2 * rng.normal(size=ROWS)
    short = po.methods.MCLMC(chains=2, steps=1000, draws=10)
    yield "posterior-draws", (draws := po.fit(po.Model(po.MLP((3,))), X[:60], y[:60], method=short))
    laplace = po.fit(po.Model(po.MLP((3,))), X[:60], y[:60], method="laplace")
    yield "posterior-stack", po.stack([draws, laplace], X[60:], y[60:])
    params = {"inner": np.array([[2.0, 0.3], [0.1, -0.2]]), "outer": np.array([[1.0], [0.1]])}
    yield "posterior-kfac", po.laplace(network, X, y, params=params, curvature="kfac")
    if "validation" in inspect.signature(po.laplace).parameters:  # It came with PyTorch.
        X = X.astype(np.float32)
        yield "torch-full", po.laplace(torch_module(1), X, y, curvature="full")
        options = {"likelihood": "categorical", "curvature": "kfac", "subset": "last_layer"}
        yield (
            "torch-classes",
            po.laplace(torch_module(3), X, np.digitize(y, [-0.4, 0.4]), **options),
        )


def write_from_the_command_line(path):
    """Such a file also holds the summary for the report, and how its table was written."""
    X, y, _ = table()
    with tempfile.TemporaryDirectory() as folder:
        X[["size", "colour"]].assign(y=y).to_csv(data := Path(folder) / "t.csv", index=False)
        flags = ["--target", "y", "--effort", "quick", "--out", path]
        subprocess.run([sys.executable, "-m", "posterity", "fit", data, *flags], check=True)


def write(folder):
    folder.mkdir(parents=True)
    for kinds in (estimators, posteriors):
        for name, fitted in kinds():
            fitted.save(path := folder / f"{name}.posterity")
            path.with_suffix(".json").write_text(json.dumps(record(fitted)) + "\n")
    write_from_the_command_line(path := folder / "command-line.posterity")
    path.with_suffix(".json").write_text(json.dumps(record(po.load(path))) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", po.PosterityWarning)
    write(Path(sys.argv[1]))
