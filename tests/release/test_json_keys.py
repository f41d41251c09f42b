"""The commands keep the JSON keys that the first release printed."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from posterity._cli import app

RELEASED = Path(__file__).with_name("json-keys.txt").read_text(encoding="utf-8").splitlines()


def keys(node, above=""):
    if isinstance(node, dict):
        for key, value in node.items():
            yield above + key
            yield from keys(value, f"{above}{key}.")
    elif isinstance(node, list):
        for item in node:
            yield from keys(item, above)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("command", "runs"),
    [
        ("fit", [["--target", "y"], ["--target", "high"]]),
        ("compare", [["--target", "y", "--method", "laplace"]]),
    ],
)
def test_released_json_keys_are_still_printed(command, runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    pd.DataFrame({"x": x, "y": x + noise, "high": x > noise}).to_csv("t.csv", index=False)
    printed = set()
    for flags in runs:
        common = [command, "t.csv", "--column", "x", "--effort", "quick", "--json"]
        result = CliRunner().invoke(app, [*common, *flags], catch_exceptions=False)
        printed |= {f"{command} {key}" for key in keys(json.loads(result.stdout))}
    assert {line for line in RELEASED if line.startswith(command)} - printed == set()
