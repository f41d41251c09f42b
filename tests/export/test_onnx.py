"""An exported model, run by onnxruntime, against `predict_dist`."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy import special

import posterity as po

pytestmark = pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
BRIEF = po.methods.MCLMC(chains=2, steps=400, warm_start=150, explore=True, draws=10)


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    common = 1 / np.arange(1, 61)
    X = pd.DataFrame(
        {
            "kind": rng.choice(["a", "b", "ç", None], rows),
            "age": rng.normal(1e6, 10, rows),
            "value": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(9, 2, rows)),
            "town": rng.choice([f"town {k}" for k in range(60)], rows, p=common / common.sum()),
            "garage": rng.random(rows) < 0.3,
            "day": pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "size": rng.integers(1, 40, rows),
        }
    )
    signal = (
        np.sin((X.age - 1e6) / 8) + (X.kind == "a") * X.garage + np.log(X.value.fillna(9e3)) / 9
    )
    return X, (signal - 1 + 0.3 * rng.normal(size=rows)).to_numpy(float), rng


def served(path, X):
    session = onnxruntime.InferenceSession(path)
    kinds, given = json.loads(session.get_modelmeta().custom_metadata_map["kinds"]), {}
    for name, kind in kinds.items():
        cells = X[name]
        if kind == "date":
            cells = (cells - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
        given[name] = (
            cells.fillna("").to_numpy(object) if kind == "category" else cells.to_numpy(float)
        )
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, given), strict=True))


def new_rows(X):
    """With known levels, rare ones among them, and some numbers far out or empty."""
    new = table(30, 1)[0].assign(town=X.town.drop_duplicates().to_numpy()[-30:])
    new.loc[0, "age"], new.loc[1, "value"], new.loc[2, "day"] = 1e6 + 50, 3e6, pd.NaT
    new.loc[3, "age"] = np.nan
    return new


def check(model, new, sd, path, level=0.9):
    model.to_onnx(path, level)
    onnx.checker.check_model(path)
    assert {node.domain for node in onnx.load(path).graph.node} <= {"", "ai.onnx.ml"}
    found, pred = served(path, new), model.predict_dist(new)
    expected = dict(
        zip(["mean", "lower", "upper"], [pred.mean, *pred.interval(level)], strict=True)
    )
    assert list(found) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name] / sd, values / sd, rtol=0, atol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    "name",
    [
        *("mixture", "gaussian", "student_t", "positive_mixture", "lognormal", "gamma", "hurdle"),
        *("beta", "poisson", "negative_binomial", "zero_inflated", "binomial"),
    ],
)
def test_every_family_is_served_as_it_predicts(name, tmp_path):
    X, z, rng = table(300)
    role, some = {"exposure": "size"}, rng.random(len(z)) < 0.7
    if name in ("mixture", "gaussian", "student_t", "beta"):
        y, role = special.expit(3 * z) if name == "beta" else 1e5 + 30 * z, {}
    elif name == "binomial":
        y, role = rng.binomial(X["size"], special.expit(2 * z)), {"trials": "size"}
    elif name in ("poisson", "negative_binomial", "zero_inflated"):
        y = rng.poisson(X["size"] * np.exp(2 * z)) * (some | (name != "zero_inflated"))
    else:
        y = X["size"] * 100 * np.exp(z) * (some | (name != "hurdle"))
    model = po.BayesianRegressor(BRIEF, likelihood=name, **role).fit(X, y)
    check(model, new_rows(X), np.std(y), tmp_path / "m.onnx", 0.8 if name == "gamma" else 0.9)


@pytest.mark.parametrize("shape", [lambda z: z, np.exp, lambda z: special.expit(5 * z)])
def test_the_gaussian_process_is_served_too(shape, tmp_path):
    X, _, rng = table(60)
    z = np.sin((X.age - 1e6) / 8 + X["size"] / 20) + (X.kind == "a") / 2
    y = shape(z + 0.01 * rng.normal(size=len(X)))
    model = po.BayesianRegressor(effort="quick").fit(X, y)
    assert model._record.process is not None
    model._record = replace(model._record, process_weight=0.6)
    check(model, table(20, 1)[0].assign(town=X.town[:20]), np.std(y), tmp_path / "m.onnx")


def test_several_targets_constraints_and_stacks_are_served(tmp_path):
    X, z, _ = table(300)
    y = np.c_[z, 100 * z**2 - 30]
    several = po.BayesianRegressor(BRIEF, monotonic_cst={"value": 1, "garage": -1}).fit(X, y)
    check(several, new_rows(X), y.std(axis=0), tmp_path / "several.onnx")
    members = {
        name: po.BayesianRegressor(BRIEF, likelihood=name).fit(X[:200], np.exp(z[:200]))
        for name in ("gaussian", "gamma")
    }
    stack = po.stack(members, X[200:], np.exp(z[200:]))
    check(stack, new_rows(X[:200]), np.exp(z).std(), tmp_path / "stack.onnx")


@pytest.mark.parametrize(("edges", "order"), [([0], None), ([0, 1], None), ([0, 1], [2, 1, 0])])
def test_classes_are_served_as_probabilities(edges, order, tmp_path):
    X, z, _ = table(300)
    model = po.BayesianClassifier(BRIEF, order=order).fit(X, np.digitize(z, edges))
    model.to_onnx(tmp_path / "m.onnx")
    found = served(tmp_path / "m.onnx", new_rows(X))
    np.testing.assert_allclose(found["probs"], model.predict_proba(new_rows(X)), atol=1e-4)


def test_a_loaded_model_needs_its_rare_levels_spelt_and_a_new_level_gets_a_fresh_effect(tmp_path):
    X, z, _ = table(300)
    y, path = z + X.town.str[5:].astype(int) % 7, tmp_path / "m.onnx"
    po.BayesianRegressor(BRIEF).fit(X, y).save(tmp_path / "m")
    model, new = po.load(tmp_path / "m"), new_rows(X)
    with pytest.warns(po.PosterityWarning, match="'town' has \\d+ rare levels"):
        model.to_onnx(path)
    unseen = new.assign(town="Atlantis")
    found, (lower, upper) = served(path, unseen), model.predict_dist(unseen).interval()
    # Each has its own 20 draws of the new level's effect.
    assert np.mean(found["upper"] - found["lower"]) == pytest.approx(np.mean(upper - lower), 0.2)
    model.to_onnx(path, None, levels_from=X)
    found = served(path, new)
    assert list(found) == ["mean"]
    np.testing.assert_allclose(found["mean"], model.predict(new), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "names", "message"),
    [
        ({"conformal": 0.3}, ["a", "b"], "Conformal intervals"),
        ({}, ["a", "mean"], "cannot be called 'mean'"),
        ({"network": po.Linear()}, ["a", "b"], "default network"),
    ],
)
def test_what_cannot_be_exported_is_refused(options, names, message, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 2)), columns=names)
    model = po.BayesianRegressor(BRIEF, **options).fit(X, X.a + rng.normal(size=80))
    with pytest.raises(po.PosterityError, match=message):
        model.to_onnx(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
