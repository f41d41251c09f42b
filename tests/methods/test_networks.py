"""The defaults on a network with the default prior, whose densest point is no fit at all."""

import numpy as np
import pytest

import posterity as po
from posterity._methods.sgmcmc import SGMCMC
from posterity.likelihoods import Gaussian


@pytest.mark.parametrize("method", ["map", "map_ensemble", SGMCMC(chains=2, steps=10_000)])
def test_the_noise_of_a_sine_is_recovered(method):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 300)
    y = np.sin(x) + 0.05 * rng.normal(size=300)
    model = po.Model(po.MLP((16, 16)), Gaussian(noise_sd="input"))
    posterior = po.fit(model, x / x.std(), y / y.std(), method=method)
    predicted = posterior.predict(x / x.std())
    assert np.median(predicted.aleatoric_std) * y.std() == pytest.approx(0.05, rel=0.15)
    assert np.std(predicted.mean * y.std() - np.sin(x)) < 0.02
