"""Reasons, drift, constraints and exports at the command line."""

import io
import json

import numpy as np
import onnxruntime
import pandas as pd
from cli.cli_cases import QUICK, run

import posterity as po


def test_reasons_are_those_of_python_and_add_up(fitted, new):
    new[:4].to_csv("few.csv", index=False)
    result = run("predict", str(fitted.model), "few.csv", "--explain", "9")
    table = pd.read_csv(io.StringIO(result.out))
    why = po.interpret.explain(po.load(fitted.model), new[:4])
    assert list(table.reason_1_column) == list(why.values.abs().idxmax(axis=1))
    total = table.base + table.filter(regex="_value$").sum(axis=1)
    np.testing.assert_allclose(total, table["mean"], atol=1e-4)
    assert table.reason_1.str.fullmatch(r"\w+ = \S+ (adds|takes off) \S+ \(\S+ to \S+\)").all()
    assert (
        "--total" in run("predict", str(fitted.model), "few.csv", "--explain", "1", "--total").err
    )


def test_the_report_explains_rows_that_the_model_file_does_not_hold(fitted):
    page = (fitted.folder / "page.html").read_text(encoding="utf-8")
    assert page.count("where the average is") == 3
    assert "act together" in page
    assert " adds " not in json.dumps(fitted.summary, default=str)


def test_without_its_target_a_file_is_checked_for_drift(fitted, new):
    new.drop(columns="y").to_csv("same.csv", index=False)
    new.assign(x=new.x + 1.5, y=None).to_csv("moved.csv", index=False)
    same = run("score", str(fitted.model), "same.csv", "--strict")
    assert (same.status, "No column has drifted" in same.out) == (0, True)
    moved = run("score", str(fitted.model), "moved.csv", "--strict", "--json")
    found = json.loads(moved.out)
    assert moved.status == 3
    assert [line["column"] for line in found["drift"] if line["drifted"]] == ["x"]
    assert found["outside"] > 0.1


def test_a_constrained_binomial_goes_from_a_file_to_onnx(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"Dose": rng.normal(size=120), "n": rng.integers(5, 30, 120)})
    table.assign(cured=rng.binomial(table.n, 1 / (1 + np.exp(-table.Dose)))).to_csv(
        "d.csv", index=False
    )
    flags = ["--target", "cured", "--trials", "n", "--rising", "dose", "--effort", "quick"]
    assert run("fit", "d.csv", *flags).status == run("export", "d.posterity").status == 0
    assert po.load("d.posterity").monotonic_cst == {"Dose": 1}
    given = {"Dose": np.linspace(-9, 9, 50), "n": np.full(50, 10.0)}
    mean, _, upper = onnxruntime.InferenceSession("d.onnx").run(None, given)
    assert (np.diff(mean) >= 0).all()
    assert upper.max() == 10
    assert "both" in run("fit", "d.csv", *flags, "--falling", "Dose", *QUICK).err


def test_totals_of_more_groups_than_one_pass_holds_are_each_groups_own(fitted, new, monkeypatch):
    monkeypatch.setattr("posterity._cli.totals._GROUPS_A_PASS", 7)
    new.assign(batch=[f"b{row % 30:02}" for row in range(len(new))]).to_csv("b.csv", index=False)
    table = pd.read_csv(
        io.StringIO(run("predict", fitted.model, "b.csv", "--total", "--by", "batch").out)
    )
    assert list(table.batch) == [f"b{group:02}" for group in range(30)]
    means = np.bincount(np.arange(len(new)) % 30, po.load(fitted.model).predict(new))
    np.testing.assert_allclose(table["mean"], means, atol=1e-5)
