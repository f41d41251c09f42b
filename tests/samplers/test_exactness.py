"""Both samplers against closed forms, within Monte Carlo error and MCLMC's stated bias."""

import warnings

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import posterity as po
from posterity._beliefs.thinning import thin
from posterity._checks.mixing import mixing
from posterity.likelihoods import Gaussian
from posterity.methods import MCLMC, NUTS
from posterity.priors import HalfNormal, Normal

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3)) @ np.array([[1, 0.8, 0], [0, 0.6, 0], [0, 0, 10]])
Y = X @ [1.0, -2.0, 0.1] + 0.5 + 0.5 * RNG.normal(size=40)
DESIGN = np.column_stack([X, np.ones(40)])
LINEAR = po.Model(po.Linear(), Gaussian(0.5), prior={"*": Normal()})

SAMPLERS = {
    "nuts": (NUTS(), 0.0),
    "mclmc": (MCLMC(draws=1000), 5e-4 ** (1 / 3)),
    "fine mclmc": (MCLMC(draws=1000, energy_error=1e-6), 1e-6 ** (1 / 3)),
}


def assert_mean(values, expected, bias=0.0):
    error = values.std() / np.sqrt(mixing(values[None]).ess[0])
    assert abs(values.mean() - expected) < 4 * error + bias * abs(expected)


def weights_of(posterior):
    draws = posterior.draws()
    return np.concatenate([draws["mean.weight"][:, :, 0], draws["mean.bias"]], axis=-1)


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("weight", [np.ones(40), np.arange(40) % 3], ids=["plain", "weighted"])
def test_samplers_match_the_bayesian_linear_model(name, weight):
    method, bias = SAMPLERS[name]
    precision = DESIGN.T * weight @ DESIGN / 0.25 + np.eye(4)
    mean = np.linalg.solve(precision, DESIGN.T * weight @ Y / 0.25)
    posterior = po.fit(LINEAR, X, Y, method=method, sample_weight=weight)
    white = (weights_of(posterior) - mean) @ np.linalg.cholesky(precision)
    for axis in range(4):
        assert_mean(white[..., axis], 0)
        assert_mean(white[..., axis] ** 2, 1, bias)
    assert posterior.diagnose().verdict == "converged"


@pytest.mark.parametrize("name", ["nuts", "mclmc"])
def test_samplers_match_quadrature_over_a_learned_scale_and_noise(name):
    method, bias = SAMPLERS[name]
    grid = np.linspace(0.005, 5, 500)
    scale, noise = grid[:, None, None], grid[None, :, None]
    spectrum, basis = np.linalg.eigh(DESIGN @ DESIGN.T)
    sd = np.sqrt(scale**2 * spectrum.clip(0) + noise**2)
    log_mass = stats.norm.logpdf(basis.T @ Y / sd).sum(2) - np.log(sd).sum(2)
    mass = np.exp(log_mass - (scale**2 + noise**2)[..., 0] / 2)
    mass /= mass.sum()
    model = po.Model(po.Linear(), Gaussian(HalfNormal(1)), prior={"*": Normal(sd=HalfNormal(1))})
    draws = po.fit(model, X, Y, method=method).draws()
    assert_mean(draws["sd(*)"], mass.sum(1) @ grid, bias / 2)
    assert_mean(draws["noise_sd"][..., 0], mass.sum(0) @ grid, bias / 2)


def nan_beyond_five_sd(x, w):
    return jnp.where(jnp.abs(w - 44 / 57) < 5 / np.sqrt(57), w * x, jnp.nan)


@pytest.mark.parametrize("name", ["nuts", "mclmc"])
def test_a_target_that_is_nan_far_out_gives_right_moments_or_a_reported_failure(name):
    method, bias = SAMPLERS[name]
    model = po.Model(nan_beyond_five_sd, Gaussian(0.5), {"*": Normal()}, params=jnp.array(0.7))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        posterior = po.fit(model, [1, 2, 3], [1, 2, 2], method=method)
    if posterior.diagnose().verdict == "failed":
        assert any("failed" in str(warning.message) for warning in caught)
    else:
        white = (posterior.draws()["params"] - 44 / 57) * np.sqrt(57)
        assert_mean(white, 0)
        assert_mean(white**2, 1, bias)


def test_mclmc_counts_the_blocks_that_it_undoes():
    # The same model as above, but the data put the posterior against the edge of the NaN region.
    model = po.Model(nan_beyond_five_sd, Gaussian(0.5), {"*": Normal()}, params=jnp.array(0.7))
    with pytest.warns(po.PosterityWarning, match="failed"):
        posterior = po.fit(model, [1, 2, 3], [1.5, 3, 4.5], method=MCLMC(steps=4000, warm_start=0))
    diagnosis = posterior.diagnose()
    assert diagnosis.divergences > 0
    assert "sampler_broke_down" in {finding.code for finding in diagnosis.findings}


@pytest.mark.parametrize("period", [2, 4, 4 / 3])
def test_thinning_does_not_fall_in_step_with_a_swinging_chain(period):
    kept = thin(4000, 1000)
    np.testing.assert_array_equal(kept // 4, np.arange(1000))
    assert abs(np.exp(2j * np.pi * kept / period).mean()) < 4 / np.sqrt(1000)
