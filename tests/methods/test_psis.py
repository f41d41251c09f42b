import numpy as np
import pytest

from posterity._checks.psis import smooth


def test_a_larger_ratio_gets_a_larger_weight():
    # arviz-stats' psislw negates its input, which would reverse this order.
    ratios = np.random.default_rng(0).normal(size=1000)
    log_weights, _ = smooth(ratios)
    assert np.all(np.diff(log_weights[np.argsort(ratios)]) >= 0)
    body = ratios < np.quantile(ratios, 0.8)
    assert np.ptp(log_weights[body] - ratios[body]) < 1e-12


@pytest.mark.parametrize("k", [0.2, 0.9])
def test_k_is_the_shape_of_a_pareto_tail(k):
    ratios = k * np.random.default_rng(1).exponential(size=(2, 10, 10_000))
    log_weights, found = smooth(ratios)
    assert found.shape == (2, 10)
    np.testing.assert_allclose(np.exp(log_weights).sum(-1), 1)
    assert found.mean() == pytest.approx(k, abs=4 * (1 + k) / np.sqrt(300 * 20))


def test_equal_ratios_are_reliable_and_one_dominant_ratio_is_not():
    log_weights, k = smooth(np.stack([np.full(100, 3.0), -1000.0 * np.arange(100)]))
    np.testing.assert_allclose(
        np.exp(log_weights), [np.full(100, 0.01), np.eye(100)[0]], atol=1e-12
    )
    assert k[0] < 0
    assert k[1] > 0.7


def test_draws_without_a_density_get_no_weight():
    ratios = np.random.default_rng(2).normal(size=200)
    ratios[:2] = np.nan, -np.inf
    log_weights, k = smooth(ratios)
    assert np.isneginf(log_weights[:2]).all()
    np.testing.assert_allclose(log_weights[2:], smooth(ratios[2:])[0])
    assert np.isfinite(k)


def test_too_few_draws_are_never_called_reliable():
    assert smooth(np.arange(10.0))[1] == np.inf
