"""Totals, scores on new rows and suggestions, from the model that `test_commands` also uses."""

import json

import numpy as np
import pandas as pd
import pytest
from cli.cli_cases import COLOUR, NOISE_SD, codes, refusal, run

import posterity as po
from posterity._cli import models


def test_totals_are_those_of_python_whatever_the_chunks(fitted, new, monkeypatch):
    new = new.assign(units=np.arange(200) % 3, shop=["007", "12"] * 100)
    new.to_csv("new.csv", index=False)
    expected = po.load(fitted.model).predict_dist(new).total(new["units"], new["shop"]).to_frame()
    monkeypatch.setattr(models, "CHUNK_ROWS", 64)
    flags = ("--total", "--by", "Shop", "--weight", "units")
    found = run("predict", fitted.model, "new.csv", *flags).table(dtype={"Shop": str})
    assert found["Shop"].tolist() == ["007", "12"]
    np.testing.assert_allclose(found[["mean", "std"]], expected[["mean", "std"]], rtol=1e-4)
    actual = (new["y"] * new["units"]).groupby(new["shop"]).sum().to_numpy()
    assert (abs(found["mean"] - actual) < 3 * found["std"]).all()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("predict --by x", "Add --total"),
        ("predict --total --id x", "Use --by"),
        ("predict --total --by shop", "no column 'shop'"),
        ("predict --total --weight x", "is not a weight"),
        ("score --target z", "no column 'z'"),
        ("score --target y --target x", "predicts 1 target"),
        ("score --report new.csv", "overwritten"),
        ("contrast --column z --from 0 --to 1", "no column 'z'"),
        ("contrast --column x --from low --to 1", "low"),
        ("contrast --column x --from 0 --to 1 --by z", "no column 'z'"),
        ("contrast --column x --from 0 --to 1 --target z", "no column 'z'"),
        ("contrast --column x --from 0 --to 1 --against a", "Add --by"),
        ("contrast --column x --from 0 --to 1 --plot a.gif", ".png"),
        ("suggest --n 201", "there are 200"),
    ],
)
def test_a_mistake_is_named(fitted, new, flags, words):
    command, *flags = flags.split()
    assert words in refusal(command, fitted.model, "new.csv", *flags)


def test_scores_on_new_rows_are_those_of_python(fitted, new):
    result = run("score", fitted.model, "new.csv", "--json", "--strict")
    assert result.status == 0
    found, pred = json.loads(result.out), po.load(fitted.model).predict_dist(new)
    [scores] = found["held_out"]["scores"]
    for name in ("rmse", "crps", "coverage", "log_density"):
        assert scores[name] == pytest.approx(getattr(po.scores, name)(pred, new["y"]))
    assert {entry["use"]: entry["status"] for entry in found["trust"]}["rows"] == "holds"
    assert "drift" not in codes(found)


def test_changed_rows_fail_and_only_strict_makes_that_the_status(fitted, new, tmp_path):
    new.assign(y=new["y"] + 20 * NOISE_SD, junk=new["junk"] + 1).to_csv("new.csv", index=False)
    lenient = run("score", fitted.model, "new.csv", "--json")
    found = json.loads(lenient.out)
    assert (lenient.status, found["verdict"]) == (0, "failed")
    assert "overconfident" in codes(found)
    assert codes(found)["drift"]["columns"] == ["junk"]
    strict = run("score", fitted.model, "new.csv", "--strict", "--report", "page.html")
    assert strict.status == 3
    assert strict.out.split("\n")[1] == f"On these rows: {found['on_these_rows']['headline']}"
    assert 'id="drift"' in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_scoring_the_training_file_is_noticed(fitted):
    found = json.loads(run("score", fitted.model, fitted.folder / "sine.csv", "--json").out)
    assert "training_rows" in codes(found)


def test_suggestions_seek_the_goal_and_come_as_a_spreadsheet(fitted, new):
    candidates = new.drop(columns="y").assign(**{COLOUR: "blue"})
    candidates.to_csv("could.csv", index=False)
    for goal, best in {"max": 1, "min": -1}.items():
        flags = ("--n", "3", "--goal", goal, "--out", "next.xlsx")
        assert run("suggest", fitted.model, "could.csv", *flags).status == 0
        found = pd.read_excel("next.xlsx", dtype={"id": str})
        assert found["id"].tolist() == candidates["id"][found["line"] - 2].tolist()
        assert found["line"].nunique() == 3
        assert np.sin(found["x"][0]) == pytest.approx(best, abs=NOISE_SD)


def test_a_contrast_is_corrected_if_the_file_holds_the_target(fitted, new, tmp_path):
    new = new.assign(shop=["007", "12"] * 100)
    new.to_csv("new.csv", index=False)
    new.drop(columns="y").to_csv("inputs.csv", index=False)
    asked = ("--column", COLOUR, "--from", "blue", "--to", "=1+1", "--by", "shop")
    found = run("contrast", fitted.model, "new.csv", *asked, "--plot", "forest.svg")
    found = found.table(dtype={"shop": str}, index_col="shop")
    expected = po.interpret.contrast(
        po.load(fitted.model), new, COLOUR, "blue", "=1+1", new.y, by="shop"
    )
    pd.testing.assert_frame_equal(found, expected, check_index_type=False, check_dtype=False)
    assert (abs(found["mean"] - 1) < found.upper - found.lower).all()
    assert ">007<" in (tmp_path / "forest.svg").read_text()
    own = run("contrast", fitted.model, "inputs.csv", *asked, "--against", "12")
    assert not own.table().corrected.any()
    assert "own view" in own.err


def test_a_contrast_of_a_number_reads_its_values_as_numbers(fitted, new):
    result = run("contrast", fitted.model, "new.csv", "--column", "x", "--from", "-1", "--to", "1")
    assert result.table()["mean"].item() == pytest.approx(2 * np.sin(1), abs=2 * NOISE_SD)
    assert "not corrected: 'x' is continuous" in result.err
