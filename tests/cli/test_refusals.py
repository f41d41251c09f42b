"""Mistakes are refused with one message, before any inference."""

import dataclasses
import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from cli.cli_cases import refusal, run, sine_table

import posterity
from posterity._cli import running
from posterity._engine import remote
from posterity._estimators import fitting, plan
from posterity._io.tables import ReadOptions
from posterity._methods.registry import METHODS

pytestmark = pytest.mark.usefixtures("table", "no_fit")
FIT = ("fit", "data.csv", "--target", "y")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--method hmc", "Choose from: auto, mclmc"),
        ("--effort huge", "quick, default, thorough"),
        ("--likelihood cauchy", "student_t"),
        ("--likelihood lognormal", "are not: line 3 holds"),
        ("--task ranking", "regression, classification"),
        ("--task classification --likelihood poisson", "Drop one"),
        ("--exposure size", "no column 'size'"),
        ("--exposure x", "must be above zero"),
        ("--exposure x --time x", "both --exposure and --time"),
        ("--groups x --drop x", "both --groups and --drop"),
        ("--time id", "dates or numbers"),
        ("--right-censored status==0", "no column 'status'"),
        ("--right-censored x", "is not a comparison"),
        ("--right-censored x>0 --left-censored x>1", "both"),
        ("--right-censored x>-9", "Every target is censored"),
        ("--right-censored x>0 --task classification", "Drop one"),
        ("--right-censored x>0 --conformal 0.2", "true values are known"),
        ("--order a,b", "which the order ('a', 'b') lacks"),
        ("--likelihood ordinal", "--order low,mid,high"),
        ("--task classification --target x", "more than one --target"),
        ("--target junkk", "no column 'junkk'. Did you mean 'junk'?"),
        ("--drop nothing", "no column 'nothing'"),
        ("--categorical nothing", "no column 'nothing'"),
        ("--column y", "both --target and --column"),
        ("--weight id", "column of numbers"),
        ("--weight junk", "is not a weight"),
        ("--weight x --conformal 0.2", "count alike"),
        ("--conformal 20", "such as 0.2"),
        ("--decimal x", "--decimal cannot be"),
        ("--out data.csv", "would be overwritten"),
        ("--report ./data.csv", "would be overwritten"),
        ("--checkpoint data.csv", "would be overwritten"),
        ("--out same --report same", "would be overwritten"),
        ("--out absent/m.posterity", "does not exist"),
        ("--report .", "is a folder"),
        ("--out -", "name of a file"),
    ],
)
def test_a_bad_flag_of_fit_is_named_and_nothing_is_written(flags, words, table):
    before = table.read_bytes()
    assert words in refusal(*FIT, *flags.split())
    assert os.listdir() == ["data.csv"]
    assert table.read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--holdout", "x>100"], "No row meets"),
        (["--holdout", "x<100"], "Every row meets"),
        (["--holdout", "__import__('os').mkdir('made')"], "is not a comparison"),
        (["--method", "hmc"], "Unknown method"),
        (["--likelihood", "poisson"], "whole numbers"),
        (["--report", "data.csv"], "would be overwritten"),
    ],
)
def test_a_bad_flag_of_compare_is_named(flags, words):
    assert words in refusal("compare", "data.csv", "--target", "y", *flags)
    assert os.listdir() == ["data.csv"]


@pytest.mark.parametrize("flags", [[], ["--target", "y", "--seed", "-1"], ["--tagret", "y"]])
def test_a_usage_error_has_status_2(flags):
    status, out, err = run("fit", "data.csv", *flags)
    assert (status, out) == (2, "")
    assert "Error" in err


@pytest.mark.parametrize(("cell", "words"), [("oops", "'oops' is not a number"), ("inf", "infin")])
def test_a_bad_cell_is_refused_with_its_column_and_line(cell, words):
    frame = sine_table(40).astype({"x": object})
    frame.loc[10, "x"] = cell
    frame.to_csv("data.csv", index=False)
    message = refusal(*FIT)
    assert "Column 'x', line 12" in message
    assert words in message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("x,y\n1,3\n2,3\n3,3\n", "3 in every row"),
        ("x,y\n1,\n2,\n3,\n", "No row has a value"),
        ("y\n1\n2\n3\n", "No column is left"),
        ("x,y\n", "no rows"),
        ("x,y\n1,a\n2,a\n", "only one class"),
    ],
)
def test_a_table_with_nothing_to_learn_is_refused_with_the_cause(content, words, table):
    table.write_text(content)
    assert words in refusal(*FIT)


def test_absent_and_foreign_files_are_named():
    assert "absent.csv" in refusal("fit", "absent.csv", "--target", "y")
    assert "absent.posterity" in refusal("predict", "absent.posterity", "data.csv")
    assert "not a posterity file" in refusal("predict", "data.csv", "data.csv")
    assert "not a posterity file" in refusal("report", "data.csv")


def test_a_missing_extra_is_one_message(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert '"dask" extra' in refusal(*FIT, "--scheduler", "unused")


def test_flags_reach_the_fit_and_an_interrupt_is_clean(monkeypatch):
    seen = {}

    def interrupted(model, dataset, method, seed, execution, checkpoint, *rest):
        seen.update(vars(execution), method=method, seed=seed, checkpoint=checkpoint)
        seen.update(likelihood=type(model.likelihood).__name__)
        raise KeyboardInterrupt

    @contextmanager
    def connect(address):
        with ThreadPoolExecutor(1, address) as seen["client"]:
            yield seen["client"]

    monkeypatch.setattr(fitting, "infer", interrupted)
    monkeypatch.setattr(remote, "connect", connect)
    flags = "--method nuts --seed 7 --workers 1 --checkpoint c --scheduler s --likelihood student_t"
    status, out, err = run(*FIT, *flags.split())
    assert (status, out, err.splitlines()[-1]) == (130, "", "Interrupted.")
    assert os.listdir() == ["data.csv"]
    assert (seen["method"]._name, seen["seed"], seen["workers"]) == ("nuts", 7, 1)
    assert (seen["checkpoint"], seen["executor"]) == ("c", seen["client"])
    assert seen["likelihood"] == "StudentT"


def test_help_lists_every_method_effort_and_reading_option():
    words = run("fit", "--help").out.replace(",", " ").replace(".", " ").split()
    flags = [f"--{field.name.replace('_', '-')}" for field in dataclasses.fields(ReadOptions)]
    assert {*METHODS, *plan.EFFORTS, *flags} <= set(words)
    assert run("--version").out == f"posterity {posterity.__version__}\n"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "posterity", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "predict" in done.stdout
    assert "typer" in imported
    assert not imported & {"jax", "pandas", "sklearn", "matplotlib"}


@pytest.fixture
def before_jax(monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "jax")
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path / "cache")})


def test_the_compilation_cache_is_private_and_in_the_users_folder(before_jax, tmp_path):
    running._use_compilation_cache()
    folder = tmp_path / "cache" / "posterity"
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(folder)
    assert folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("variable", ["JAX_COMPILATION_CACHE_DIR", "JAX_ENABLE_COMPILATION_CACHE"])
def test_the_users_own_cache_setting_is_left_alone(before_jax, variable):
    os.environ[variable] = "0"
    before = dict(os.environ)
    running._use_compilation_cache()
    assert os.environ == before


def test_a_cache_folder_that_cannot_be_made_is_done_without(before_jax, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    running._use_compilation_cache()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ


def test_an_error_of_the_system_is_one_message(monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(fitting, "infer", full)
    assert "No space left" in refusal(*FIT)
