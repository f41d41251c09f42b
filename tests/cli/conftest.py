import pytest
from cli.cli_cases import sine_table

from posterity._estimators import fitting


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
