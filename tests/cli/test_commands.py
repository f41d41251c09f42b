"""Whole commands. The tests share one fitted model and, through it, compiled programs."""

import errno
import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.cli_cases import COLOUR, NOISE_SD, QUICK, ROWS, codes, refusal, run, sine_table

import posterity as po
from posterity._cli import models
from posterity._evaluation import contest


def test_fit_tells_what_it_did_apart_from_the_result(fitted):
    _, out, err = fitted.result
    assert "Dropped 3 rows with an empty target." in err
    assert "so this is regression" in err
    assert "Used 3 columns" in err
    assert "left out 'id' (an id)" in err
    assert "Saved the model to sine.posterity" in err
    assert "64 rows chosen at random, predicted by a fit on the other 256" in out
    assert "better than a linear model" in out
    assert f"Verdict: {fitted.summary['verdict']}" in out
    assert out.split("\n")[1] == fitted.summary["headline"]
    assert "Dropped" not in out
    assert "\x1b" not in out + err


def test_held_out_scores_find_the_noise_and_rank_the_baselines(fitted):
    network, linear, constant = fitted.summary["held_out"]["scores"]
    # An RMSE from 64 rows has a standard error of 9%, and a coverage one of 0.04.
    assert network["rmse"] == pytest.approx(NOISE_SD, rel=0.3)
    assert network["coverage"] > 0.78
    assert 4 * network["rmse"] < linear["rmse"] < constant["rmse"]
    assert fitted.summary["verdict"] != "failed"


def test_pure_noise_in_large_units_is_as_good_as_the_constant_and_said_to_be(table):
    noise = 1e6 + 1000 * np.random.default_rng(3).normal(size=ROWS)
    sine_table(ROWS).assign(y=noise.round(1)).to_csv(table, index=False)
    result = run("fit", table, "--target", "y", *QUICK)
    summary = po.load("data.posterity")._record.summary
    network, _, constant = summary["held_out"]["scores"]
    assert network["rmse"] == pytest.approx(constant["rmse"], rel=0.1)
    assert network["log_density"] == pytest.approx(constant["log_density"], abs=0.1)
    assert result.status == 0
    assert "no_better_than_constant" in codes(summary)
    assert summary["verdict"] != "failed"


def test_the_saved_model_has_seen_every_row(fitted):
    assert po.load(fitted.model).diagnose()._seen.training[0].rows == ROWS


def test_the_saved_explanations_recover_the_function(fitted):
    [part] = fitted.summary["explanations"]
    assert [line["column"] for line in part["importance"]] == ["x", COLOUR, "junk"]
    of_x, of_colour, _ = part["effects"]
    assert np.ptp(of_x["curves"][0]["mean"] - np.sin(of_x["grid"])) < 4 * NOISE_SD
    by_level = dict(zip(of_colour["grid"], of_colour["curves"][0]["mean"], strict=True))
    assert by_level["=1+1"] - by_level["blue"] == pytest.approx(1, abs=NOISE_SD)


def test_the_summary_holds_nothing_as_long_as_the_rows(fitted):
    def longest(node):
        children = list(node.values()) if isinstance(node, dict) else node
        return max([len(node), *map(longest, children)]) if isinstance(children, list) else 0

    assert longest(json.loads(json.dumps(fitted.summary))) < 30


def test_the_report_needs_only_the_model(fitted, new):
    assert run("report", fitted.model).err == "Wrote the report to sine.html\n"
    saved, at_fit = (
        re.findall(r' id="(\w+)"', path.read_text(encoding="utf-8"))
        for path in (Path("sine.html"), fitted.folder / "page.html")
    )
    assert "misses" in at_fit
    assert saved == [section for section in at_fit if section not in ("misses", "reasons")]
    assert "overwritten" in refusal("report", fitted.model, "--out", fitted.model)


def test_models_saved_from_python_get_a_shorter_report_that_says_so(fitted, new, tmp_path):
    estimator = po.load(fitted.model)
    estimator._record = replace(estimator._record, summary=None)
    for name, model in {"estimator": estimator, "posterior": estimator.posterior_}.items():
        model.save(name)
        assert run("report", name).status == 0
        page = (tmp_path / f"{name}.html").read_text(encoding="utf-8")
        # The estimator's diagnosis keeps what its held-out test found.
        assert ("rests on the training rows alone" in page) == (name == "posterior")
        assert "<img" not in page
    assert "knows no columns" in refusal("predict", "posterior", "new.csv")


def test_predictions_are_those_of_python_and_cover_new_rows(fitted, new):
    found = run("predict", fitted.model, "new.csv", "--level", "0.8").table()
    assert list(found)[:4] == ["mean", "std", "lower", "upper"]
    pd.testing.assert_frame_equal(found, po.load(fitted.model).predict_dist(new).to_frame(0.8))
    assert new["y"].between(found["lower"], found["upper"]).mean() == pytest.approx(0.8, abs=0.1)
    assert found["aleatoric_std"].median() == pytest.approx(NOISE_SD, rel=0.2)


def test_order_spelling_and_format_of_the_columns_do_not_matter(fitted, new):
    messy = new[["junk", COLOUR, "x"]].rename(columns={"x": " X ", "junk": "JUNK"})
    messy.to_csv("messy.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    clean = run("predict", fitted.model, "new.csv")
    assert clean.status == 0
    assert run("predict", fitted.model, "messy.csv").out == clean.out


def test_every_format_carries_ids_as_written(fitted, new):
    command = ("predict", fitted.model, "new.csv", "--id", "ID", "--id", COLOUR)
    text = run(*command).table(dtype={"id": str})
    assert run(*command, "--out", "out.parquet").out == ""
    typed = [pd.read_parquet("out.parquet"), pd.DataFrame(json.loads(run(*command, "--json").out))]
    for found in [text, *typed]:
        assert found["id"].tolist() == new["id"].tolist()
        assert found["mean"].tolist() == pytest.approx(text["mean"].tolist(), rel=1e-12)
    assert set(text[COLOUR]) == {"'=1+1", "blue"}  # A spreadsheet would run =1+1.
    assert all(set(found[COLOUR]) == {"=1+1", "blue"} for found in typed)


def test_chunks_change_no_prediction_and_repeat_no_warning(fitted, new, monkeypatch):
    new.loc[[5, 70, 71, 150], COLOUR] = ["green", "pink", "pink", "grey"]
    new.loc[199, "x"] = 50
    new.to_csv("new.csv", index=False)
    whole = run("predict", fitted.model, "new.csv").table()
    monkeypatch.setattr(models, "CHUNK_ROWS", 64)
    result = run("predict", fitted.model, "new.csv")
    pd.testing.assert_frame_equal(result.table(), whole, atol=1e-5)
    assert result.err.count("not seen in training") == 1
    assert "later rows had more" in result.err
    assert whole["outside"][[5, 70, 71, 150, 199]].all()
    assert f"{whole['outside'].sum()} of 200 lie outside" in result.err


def test_a_late_bad_cell_leaves_the_earlier_output_whole(fitted, new, tmp_path, monkeypatch):
    new.assign(x=[*new["x"][:-1], "oops"]).to_csv("new.csv", index=False)
    (tmp_path / "out.csv").write_text("earlier")
    monkeypatch.setattr(models, "CHUNK_ROWS", 64)
    assert "Column 'x', line 201" in refusal("predict", fitted.model, "new.csv", "--out", "out.csv")
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert sorted(os.listdir()) == ["new.csv", "out.csv"]


def test_a_full_disk_leaves_the_earlier_report_whole(fitted, new, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "page.html").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in refusal("report", fitted.model, "--out", "page.html")
    assert (tmp_path / "page.html").read_text() == "earlier"


def test_predict_names_its_users_mistakes(fitted, new, tmp_path):
    command = ("predict", fitted.model, "new.csv")
    assert "such as 0.9" in refusal(*command, "--level", "90")
    assert "no column 'key'" in refusal(*command, "--id", "key")
    assert "overwritten" in refusal(*command, "--out", "new.csv")
    assert "overwritten" in refusal(*command, "--out", fitted.model)
    assert "Choose from csv" in refusal(*command, "--out", "out.ods")
    (tmp_path / "cut").write_bytes(fitted.model.read_bytes()[:-100])
    assert "damaged" in refusal("predict", "cut", "new.csv")
    new.drop(columns="x").to_csv("new.csv", index=False)
    assert "no column 'x'" in refusal(*command)


def test_a_new_process_predicts_the_same_and_a_closed_pipe_is_quiet(fitted, new, tmp_path):
    pd.concat([new] * 10).to_csv("long.csv", index=False)  # More output than a pipe holds.
    expected = run("predict", fitted.model, "long.csv").out.encode()
    variables = {k: v for k, v in os.environ.items() if "CACHE" not in k}
    with (
        open("long.csv") as rows,
        subprocess.Popen(
            [sys.executable, "-m", "posterity", "predict", fitted.model, "-"],
            stdin=rows,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=variables | {"XDG_CACHE_HOME": str(tmp_path)},
        ) as process,
    ):
        assert process.stdout.read(5000) == expected[:5000]
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141
    assert (tmp_path / "posterity").is_dir()


def test_compare_ranks_the_candidates_and_reports_one_that_cannot_run(fitted, new, monkeypatch):
    usual = contest.candidates

    def with_a_broken_one(estimator, methods):
        return usual(estimator, methods) | {
            "broken": po.BayesianRegressor(effort="none")._settings()
        }

    monkeypatch.setattr(contest, "candidates", with_a_broken_one)
    flags = ("--target", "y", "--method", "mclmc", "--json", "--report", "board.html", *QUICK)
    result = run("compare", fitted.folder / "sine.csv", *flags)
    assert result.status == 0, result.err
    found = json.loads(result.out)
    board = {entry["name"]: entry for entry in found["candidates"]}
    assert set(board) == {"network, mclmc", "GP", "GLM"}
    assert (list(board)[-1], board["GLM"]["standing"]) == ("GLM", "worse")
    assert board["GP"]["rmse"] < 2 * NOISE_SD
    # The same seed gives the split and the fit that `fit` tested.
    assert board["network, mclmc"]["log_density"] == pytest.approx(
        fitted.summary["held_out"]["scores"][0]["log_density"]
    )
    [broken] = found["not_run"]
    assert "Unknown effort" in broken["reason"]
    with open("board.html", encoding="utf-8") as page:
        assert "“broken” could not be run" in page.read()


def test_compare_on_a_holdout_shows_that_extrapolation_is_hard(fitted, monkeypatch):
    usual = contest.candidates
    monkeypatch.setattr(contest, "candidates", lambda *given: {"GLM": usual(*given)["GLM"]})
    condition = f"x>={np.sort(sine_table(ROWS)['x'])[256]}"
    result = run("compare", fitted.folder / "sine.csv", "--target", "y", "--holdout", condition)
    assert f"the 64 rows with '{condition}', predicted by a fit on the other 256" in result.out
    assert "GLM failed its checks. The fit is overconfident" in result.out


def test_classes_come_back_as_written_and_a_rare_one_is_survived(table):
    x = np.linspace(-1, 1, 16)
    labels = [*np.where(x[:-1] < 0, "007", "<b>"), "rare"]
    pd.DataFrame({"x": x, "y": labels}).to_csv(table, index=False)
    result = run("fit", table, "--target", "y", "--out", "m", "--json", "--report", "p", *QUICK)
    assert result.status == 0, result.err
    held_out = json.loads(result.out)["held_out"]
    assert held_out["how"].startswith("15 rows in 5 folds")
    assert "'rare'" in held_out["notes"][0]
    assert "few_rows" in codes(json.loads(result.out))
    network, _, constant = held_out["scores"]
    assert network["log_loss"] < constant["log_loss"]
    found = run("predict", "m", table).table(dtype={"prediction": str})
    assert list(found)[:4] == ["prediction", "prob_007", "prob_<b>", "prob_rare"]
    assert found["prediction"][[0, 11]].tolist() == ["007", "<b>"]


def test_two_weighted_targets_on_five_rows_fit_and_are_said_to_be_untested(table):
    table.write_text("x,w,a,b\n1,1,1.1,500\n2,2,1.9,410\n3,1,3.2,290\n4,1,3.9,220\n5,3,5.1,90\n")
    result = run("fit", table, "--target", "a", "--target", "b", "--weight", "w", *QUICK)
    assert "not tested on held-out rows. With only 5 rows" in result.out
    table.write_text("x\n3\n")
    found = run("predict", "data.posterity", table).table().iloc[0]
    assert 1.1 < found["a_lower"] < 3.2 < found["a_upper"] < 5.1
    assert 90 < found["b_lower"] < 290 < found["b_upper"] < 500
    assert run("report", "data.posterity").status == 0
