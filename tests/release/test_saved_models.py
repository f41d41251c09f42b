"""Model files of every released format open with the predictions that they were saved with.

Running this file writes the folder of the current format. Never do so once it is released.
"""

import json
import subprocess
import sys
from functools import partial
from itertools import chain
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity._io.storage import FORMAT_VERSION

HERE = Path(__file__).parent
NEW = np.array([[-0.5, 0.2], [0.1, 0.9], [1.1, -0.3]])
NEW_FRAME = pd.DataFrame(
    {
        "size": [0.3, np.nan, 4.0],
        "colour": ["red", "blue", "red"],
        "member": [True, False, True],
        "day": pd.to_datetime(["2024-01-05", "2024-02-11", "2024-03-01"]),
        "clinic": ["c1", "unseen", "c2"],
        "years": [1.0, 2.5, 0.5],
    }
)


def network(x, params):
    return jnp.tanh(x @ params["inner"]) @ params["outer"]


def predictions(model):
    pred = model.predict(NEW) if isinstance(model, po.Posterior) else model.predict_dist(NEW_FRAME)
    return {"verdict": model.diagnose().verdict, "columns": pred.to_frame().to_dict("list")}


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("format-*/*.posterity")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_a_released_file_predicts_as_it_did(path):
    assert_opens_as_recorded(path, path)


@pytest.mark.parametrize("name", ["regressor", "classifier", "stack", "laplace-kfac"])
def test_a_file_of_format_1_that_is_saved_again_predicts_as_it_did(name, tmp_path):
    po.load(path := HERE / "format-1" / f"{name}.posterity", network=network).save(tmp_path / "m")
    assert_opens_as_recorded(tmp_path / "m", path)


def assert_opens_as_recorded(path, record):
    expected = json.loads(record.with_suffix(".json").read_text())
    found = predictions(po.load(path, network=network))
    assert found["verdict"] == expected["verdict"]
    for name, values in expected["columns"].items():
        if isinstance(values[0], float):  # Processors round float32 arithmetic differently.
            values = pytest.approx(values, rel=1e-3, abs=1e-5)
        assert found["columns"][name] == values, name


def test_loading_alone_imports_every_network_that_a_file_may_name():
    script = "import sys, posterity; [posterity.load(path) for path in sys.argv[1:]]"
    paths = [HERE / "format-1" / f"{name}.posterity" for name in ("stack", "regressor")]
    paths.append(HERE / "format-2" / "hurdle.posterity")
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


def test_the_current_format_has_its_files():
    assert len(list((HERE / f"format-{FORMAT_VERSION}").glob("*.posterity"))) >= 20


def posteriors():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(80, 2))
    y = np.sin(2 * X[:, 0]) + 0.2 * rng.normal(size=80)
    short = po.methods.MCLMC(chains=2, steps=2000, draws=20)
    small = po.MLP((3,))
    prior = {"*.weight": po.priors.Normal(sd=po.priors.HalfNormal(2)), "*": po.priors.Normal()}
    model = po.Model(small, prior=prior)
    yield "draws", (draws := po.fit(model, X[:60], y[:60], method=short))
    yield "ensemble", po.fit(model, X, y, method=po.methods.MAPEnsemble(members=3))
    yield "gp", (gp := po.fit(po.Model(po.HSGP(basis=4)), X[:60], y[:60], method=short))
    counts = po.Model(po.Linear([(0, 1)]), "negative_binomial")
    yield "counts", po.fit(counts, X, rng.poisson(np.exp(y + 1)), method=short)
    yield "stack", po.stack([draws, gp], X[60:], y[60:])
    yield "laplace-method", po.fit(model, X, y, method="laplace")
    params = {"inner": jnp.array([[2.0, 0.3], [0.1, -0.2]]), "outer": jnp.array([[1.0], [0.1]])}
    for curvature in ("full", "diagonal", "lanczos", "kfac"):
        rank = 3 if curvature == "lanczos" else None
        options = {"params": params, "curvature": curvature, "rank": rank}
        yield f"laplace-{curvature}", po.laplace(network, X, y, **options)
    yield "laplace-classes", po.laplace(network, X, y > 0, params=params, likelihood="bernoulli")


def estimators():
    rng = np.random.default_rng(0)
    size = rng.uniform(-1, 1, 80)
    y = np.sin(2 * size) + 0.2 * rng.normal(size=80)
    X = pd.DataFrame(
        {
            "size": np.where(np.arange(80) % 9 == 0, np.nan, size),
            "colour": rng.choice(["red", "green", "blue"], 80),
            "member": rng.random(80) > 0.5,
            "day": pd.date_range("2023-12-01", periods=80),
        }
    )
    short = po.methods.MCLMC(chains=2, steps=2000, draws=4)
    regressor = partial(po.BayesianRegressor, short)
    classifier = partial(po.BayesianClassifier, short)
    yield "regressor", regressor(conformal=0.25).fit(X, 10 * y)
    amounts = np.exp(y + 3)
    yield "amounts", regressor().fit(X, amounts)
    yield "censored", regressor().fit(X, amounts.clip(max=40), right_censored=amounts > 40)
    yield "shares", regressor(likelihood="beta").fit(X, 1 / (1 + np.exp(-y)))
    clinics = X.assign(clinic=[f"c{i % 8}" for i in range(80)])
    hurdle = regressor(likelihood="hurdle", groups="clinic", time="day")
    yield "hurdle", hurdle.fit(clinics, amounts * (rng.random(80) > 0.3))
    years = rng.uniform(0.5, 3, 80)
    counts = regressor(likelihood="poisson", exposure="years")
    yield "exposure", counts.fit(X.assign(years=years), rng.poisson(years * np.exp(y)))
    labels = np.array(order := ["low", "middle", "high"])[np.digitize(y, [-0.4, 0.4])]
    yield "classifier", classifier(conformal=0.25).fit(X, labels)
    yield "ordinal", classifier(order=order).fit(X, labels)
    members = [regressor(network=net).fit(X[:60], y[:60]) for net in (None, po.Linear())]
    yield "estimator-stack", po.stack(members, X[60:], y[60:])


if __name__ == "__main__":
    folder = HERE / f"format-{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, fitted in chain(posteriors(), estimators()):
        fitted.save(path := folder / f"{name}.posterity")
        path.with_suffix(".json").write_text(json.dumps(predictions(fitted)) + "\n")
