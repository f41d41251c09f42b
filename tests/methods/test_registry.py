"""A new method is one file and one registration."""

import re
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import posterity as po
from posterity._methods import METHODS
from posterity._methods.registry import as_method

PAGE = Path(__file__).parents[2] / "CONTRIBUTING.md"


@pytest.mark.parametrize("name", METHODS)
def test_a_method_knows_its_name_and_effort_sets_only_options_that_it_has(name):
    method = as_method(name)
    assert method._name == name
    assert set(method._traits.by_effort) <= set(vars(method))


@pytest.mark.filterwarnings("ignore:This fit failed")
def test_the_method_in_the_manual_follows_effort_and_is_saved_by_name(monkeypatch, tmp_path):
    section = PAGE.read_text(encoding="utf-8").partition("## Add a method")[2]
    module = ModuleType("posterity._methods.prior")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(METHODS, "prior", "prior.FromPrior")
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], vars(module))

    regressor = po.BayesianRegressor("prior", "quick").fit(module.X, np.sin(40 * module.X[:, 0]))
    regressor.save(tmp_path / "model")
    posterior = po.load(tmp_path / "model").posterior_
    assert posterior.method == "prior"
    assert {values.shape[:2] for values in posterior.draws().values()} == {(1, 50)}
