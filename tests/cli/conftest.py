import contextlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from cli.cli_cases import QUICK, ROWS, run, sine_table

from posterity._estimators import fitting
from posterity._loading import load_record


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A small CSV file in the working folder."""
    monkeypatch.chdir(tmp_path)
    sine_table(40).to_csv("data.csv", index=False)
    return tmp_path / "data.csv"


@pytest.fixture
def no_fit(monkeypatch):
    """Fails the test if inference starts."""

    def fit(*arguments, **options):
        pytest.fail("Inference started.")

    monkeypatch.setattr(fitting, "infer", fit)


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    blanks = sine_table(3, seed=1).assign(id=["a", "b", "c"], y=np.nan)
    pd.concat([sine_table(ROWS), blanks]).to_csv(folder / "sine.csv", index=False)
    with contextlib.chdir(folder):
        result = run("fit", "sine.csv", "--target", "y", "--report", "page.html", *QUICK)
    assert result.status == 0, result.err
    model = folder / "sine.posterity"
    summary = load_record(model).summary
    return SimpleNamespace(result=result, folder=folder, model=model, summary=summary)


@pytest.fixture
def new(tmp_path, monkeypatch):
    """Rows that `fitted` has not seen, which are also in new.csv."""
    monkeypatch.chdir(tmp_path)
    frame = sine_table(200, seed=2)
    frame.to_csv("new.csv", index=False)
    return frame
