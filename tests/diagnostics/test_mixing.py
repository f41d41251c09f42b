import numpy as np
import pytest
from arviz_stats.base import array_stats
from diagnostics.exact import codes, exact, exact_positions, line, linear, near, posterior
from scipy.signal import lfilter

from posterity._checks import chains
from posterity._checks.mixing import mixing


def ar1(correlation, shape, seed=0):
    """Stationary chains of unit variance along the last axis."""
    noise = np.random.default_rng(seed).normal(size=shape)
    noise[..., 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise)


@pytest.mark.parametrize("shape", [(4, 1000), (8, 50), (2, 101)])
@pytest.mark.parametrize("kind", ["independent", "slow", "antithetic", "apart", "wider", "ties"])
def test_rhat_and_ess_equal_those_of_arviz(shape, kind):
    series = ar1({"slow": 0.95, "antithetic": -0.5}.get(kind, 0.0), (5, *shape))
    series[:, 0] = series[:, 0] * (3 if kind == "wider" else 1) + (kind == "apart")
    series = series.round() if kind == "ties" else series
    found = mixing(series)
    np.testing.assert_allclose(found.rhat, [array_stats.rhat(one) for one in series], rtol=1e-6)
    np.testing.assert_allclose(found.ess, [array_stats.ess(one) for one in series], rtol=1e-6)


@pytest.mark.parametrize("jitter", [0.0, 1e-30])
@pytest.mark.parametrize("centre", [0.0, 1.0])
def test_constant_chains_fail_and_have_no_ess(jitter, centre):
    X, y = line(60, slope=centre)
    found = posterior(linear(), X, y, near([centre, 0.0], jitter)).diagnose()
    assert found.verdict == "failed"
    assert "stuck" in codes(found)
    assert np.isnan(found.ess)


@pytest.mark.parametrize(("value", "code"), [(None, "stuck"), (np.nan, "not_finite")])
def test_one_broken_chain_among_good_ones_fails_and_is_named(value, code):
    X, y = line(60)
    positions = exact_positions(X, y)
    positions[2, 1:] = positions[2, 0] if value is None else value
    found = posterior(linear(), X, y, positions).diagnose()
    assert found.verdict == "failed"
    assert codes(found)[code]["chains"] == [2]


@pytest.mark.parametrize(("correlation", "draws"), [(0.0, 50), (0.9, 250), (0.98, 1000)])
def test_slow_chains_of_one_distribution_are_seldom_said_to_differ(correlation, draws):
    found = [
        chains.agreement({"mean": ar1(correlation, (20, 4, draws), seed)}) for seed in range(20)
    ]
    assert not any(one.converged for one in found)
    assert sum(one.apart for one in found) <= 2


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_chains_in_different_places_are_said_to_differ(correlation):
    for seed in range(10):
        offsets = np.random.default_rng(seed).normal(size=(20, 4, 1))
        assert chains.agreement({"mean": ar1(correlation, (20, 4, 500), seed) + offsets}).apart


def test_each_state_of_mixing_has_its_verdict():
    X, y = line(60)
    apart = exact_positions(X, y) + np.linspace(-0.1, 0.1, 4)[:, None, None]
    assert exact(X, y).diagnose().verdict == "converged"
    assert exact(X, y, shape=(4, 30)).diagnose().verdict == "inconclusive"
    assert posterior(linear(), X, y, apart).diagnose().verdict == "ensemble"
    assert exact(X, y, shape=(1, 500)).diagnose().verdict == "approximate"
    assert exact(X, y, markov=False).diagnose().verdict == "approximate"


def test_chains_that_differ_only_off_the_data_are_found_out_at_those_inputs():
    X, y = line(60, columns=2)
    X[:, 1] = 0
    positions = exact_positions(X, y)
    positions[..., 1] += 3 * np.arange(4)[:, None]
    post = posterior(linear(), X, y, positions)
    found = post.diagnose()
    assert found.verdict == "converged"
    assert list(found.mixing.index) == ["mean", "log_likelihood", "weights"]
    assert found.mixing.rhat["weights"] > 2 > 1.01 > found.mixing.rhat["mean"] == found.rhat

    there = post.diagnose([[0.0, 1.0]])
    function = positions[..., 1] + positions[..., 2]
    assert there.rhat == pytest.approx(array_stats.rhat(function), rel=1e-4)
    assert there.ess == pytest.approx(array_stats.ess(function), rel=1e-4)
    assert there.verdict == "ensemble"
    assert codes(post.diagnose(X))["agree_at_inputs"]["inputs"] == 60
    with pytest.raises(ValueError, match="has no chains"):
        exact(X, y, markov=False).diagnose(X)
