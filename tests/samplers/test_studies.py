"""The two sampling studies by MCLMC. `make studies` has NUTS and the rest."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity.likelihoods import Gaussian
from posterity.priors import HalfNormal, Normal

EXAMPLES = Path(__file__).parents[2] / "examples"
HEAD = Normal(sd=HalfNormal(1), fan_in=True)
_RNG = np.random.default_rng(42)
CRASH_ORDER, CONCRETE_ORDER = _RNG.permutation(133), _RNG.permutation(1030)


def standardised(values):
    return ((values - values.mean()) / values.std()).to_numpy()


def test_the_motorcycle_network_converges_to_the_reference_score():
    table = pd.read_csv(EXAMPLES / "mcycle.csv")
    X, y = standardised(table["times"]), (table["accel"] / table["accel"].std()).to_numpy()
    test, train = CRASH_ORDER[:33], np.sort(CRASH_ORDER[33:])
    prior = {
        "hidden.0.*": Normal(sd=HalfNormal(5)),
        "mean.weight": HEAD,
        "log_sd.weight": HEAD,
        "mean.bias": Normal(),
        "log_sd.bias": Normal(mean=-1),
    }
    model = po.Model(po.MLP((16,)), Gaussian("input"), prior)
    posterior = po.fit(model, X[train], y[train])
    assert posterior.predict(X[test]).log_prob(y[test]).sum() == pytest.approx(-4.7, abs=0.5)
    assert posterior.diagnose().verdict == "converged"


def test_the_concrete_network_is_an_ensemble():
    table = pd.read_csv(EXAMPLES / "concrete.csv")
    y = standardised(table.pop("strength"))
    X, train = standardised(table.assign(age=np.log(table["age"]))), CONCRETE_ORDER[250:]
    prior = {
        "hidden.0.weight": Normal(sd=HalfNormal(1), per="input"),
        "mean.weight": HEAD,
        "*.bias": Normal(),
    }
    model = po.Model(po.MLP((16,)), Gaussian(HalfNormal(1)), prior)
    posterior = po.fit(model, X[train], y[train], method=po.methods.MCLMC(steps=20_000))
    assert posterior.diagnose().verdict == "ensemble"
