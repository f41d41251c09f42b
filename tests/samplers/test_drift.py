"""Few rows leave a wide network's hidden weights with about their prior's spread."""

import numpy as np
import pytest
from methods.known_answers import codes, problem_of

import posterity as po
from posterity._methods.thermometer import drift_from_prior

X = np.random.default_rng(0).normal(size=(30, 60))
PRIOR = {"*": po.priors.Normal(fan_in=True)}
MODEL = po.Model(po.MLP((16, 16)), po.likelihoods.Gaussian(0.3), PRIOR)


@pytest.mark.parametrize("energy_error", [2e-3, 1e-4])
def test_an_exploring_chain_has_the_second_moments_of_the_exact_sampler(energy_error):
    method = po.methods.MCLMC(explore=True, energy_error=energy_error, steps=8000)
    posterior = po.fit(MODEL, X, X[:, 0], method=method)
    first, second = (np.mean(posterior.draws()[f"hidden.{i}.weight"] ** 2) for i in (0, 1))
    np.testing.assert_allclose([60 * first, 16 * second], [1.01, 1.06], atol=0.05)
    assert "drifted_from_prior" not in codes(posterior)


def drift(rows, first, second):
    problem = problem_of(MODEL, np.resize(X, (rows, 60)), np.zeros(rows))
    positions = np.random.default_rng(1).normal(size=(4, 50, problem.density.size))
    for layer, moment in enumerate([first, second]):
        positions[..., problem.density.layout.slices[f"hidden.{layer}.weight"]] *= moment**0.5
    return [dict(finding.values) for finding in drift_from_prior(problem, positions)]


def test_weights_that_have_shrunk_or_swollen_are_named():
    shrunk, swollen = pytest.approx(0.52, rel=0.02), pytest.approx(2.57, rel=0.02)
    assert drift(30, 0.52, 1) == [{"weights": "hidden.0.weight", "ratio": shrunk}]
    assert drift(30, 1, 2.57) == [{"weights": "hidden.1.weight", "ratio": swollen}]


def test_a_small_bias_or_a_change_that_the_rows_can_explain_passes():
    assert drift(2, 1.2, 1.2) == drift(200, 0.52, 2.57) == drift(2000, 30, 30) == []


@pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
def test_a_fit_reports_weights_far_from_a_prior_that_cannot_reach_its_target():
    method = po.methods.MCLMC(explore=True, steps=2000)
    assert codes(po.fit(MODEL, X, 300 * X[:, 0], method=method))["drifted_from_prior"] == "warning"
