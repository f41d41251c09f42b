import numpy as np
import pytest
from interpret.policies import expected_cost, policies

import posterity as po


@pytest.fixture(scope="package")
def priced():
    """A default fit to a table with every kind of column, and that table."""
    rng = np.random.default_rng(0)
    X = policies(rng, 600)
    y = (expected_cost(X) * rng.gamma(50, 1 / 50, len(X))).rename("cost")
    return po.BayesianRegressor(effort="quick", exposure="years").fit(X, y), X
