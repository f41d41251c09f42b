import pickle
import subprocess
import sys

import numpy as np
import pytest

import posterity as po
from posterity._methods.registry import METHODS

pytestmark = pytest.mark.sweep

RNG = np.random.default_rng(0)
X = RNG.uniform(-3, 3, size=(500, 1))
Y = 50 + 10 * np.sin(X[:, 0]) + RNG.normal(size=500)
RELOAD = """
import pickle, sys, posterity
for name in sys.argv[1:]:
    pickled, X, expected = pickle.load(open(f"{name}.pickle", "rb"))
    for model in (pickled, posterity.load(name)):
        assert model.predict_dist(X).to_frame().equals(expected), name
"""


@pytest.mark.filterwarnings("ignore:This fit failed")  # Pathfinder's Pareto k, on a network.
def test_every_method_fits_a_table_and_predicts_the_same_in_a_new_process(tmp_path):
    # On a network nearly every NUTS tree is full, so the usual depth would take minutes.
    short = {"nuts": po.methods.NUTS(chains=2, warmup=100, draws=50, max_depth=6)}
    for name in METHODS:
        regressor = po.BayesianRegressor(short.get(name, name), "quick").fit(X[:200], Y[:200])
        assert regressor.score(X[200:], Y[200:]) > 0.95, name
        expected = regressor.predict_dist(X[200:220]).to_frame()
        regressor.save(tmp_path / name)
        (tmp_path / f"{name}.pickle").write_bytes(pickle.dumps((regressor, X[200:220], expected)))
    subprocess.run([sys.executable, "-c", RELOAD, *METHODS], cwd=tmp_path, check=True)


def test_on_a_large_table_auto_takes_minibatches_for_a_users_network_and_says_so():
    rng = np.random.default_rng(1)
    wide = rng.normal(size=(40_000, 1))
    y = wide[:, 0] + rng.normal(size=40_000)
    assert po.BayesianRegressor(effort="quick").fit(wide, y).posterior_.method == "mclmc"
    regressor = po.BayesianRegressor(effort="quick", network=po.MLP((16, 16))).fit(wide, y)
    assert regressor.posterior_.method == "sgmcmc"
    assert "chose_minibatches" in {finding.code for finding in regressor.diagnose().findings}
