import numpy as np
import pytest
from methods.known_answers import CORRELATED, codes, fit_with_nan_beyond, linear, weights

import posterity as po
from posterity._methods.advi import ADVI, FullRankADVI

DRAWS = 20_000
# Four standard errors of a mean of DRAWS, and as much again for the optimiser's last steps.
ERROR = 8 / np.sqrt(DRAWS)


def test_full_rank_advi_is_exact_on_a_normal_posterior():
    posterior = CORRELATED.fit(FullRankADVI(draws=DRAWS))
    z = CORRELATED.whitened(posterior)
    np.testing.assert_allclose(z.mean(0), 0, atol=ERROR)
    np.testing.assert_allclose(np.cov(z.T), np.eye(3), atol=ERROR)
    assert posterior._run.figures["elbo"] == pytest.approx(CORRELATED.log_evidence, abs=0.01)
    assert posterior.diagnose().verdict == "approximate"


def test_mean_field_advi_has_the_conditional_variances():
    posterior, precision = CORRELATED.fit(ADVI(draws=DRAWS)), CORRELATED.precision
    z = (weights(posterior) - CORRELATED.mean) * np.sqrt(np.diag(precision))
    np.testing.assert_allclose(z.mean(0), 0, atol=ERROR)
    np.testing.assert_allclose(z.std(0), 1, atol=ERROR)
    gap = (np.log(np.diag(precision)).sum() - np.linalg.slogdet(precision)[1]) / 2
    assert posterior._run.figures["elbo"] == pytest.approx(CORRELATED.log_evidence - gap, abs=0.05)


@pytest.mark.parametrize("method", [ADVI, FullRankADVI])
def test_advi_begins_at_its_start_with_the_given_sd(method):
    # BlackJAX's variational methods begin at zero, whatever position they are given.
    start = CORRELATED.fit("map")
    frozen = method(start=start, start_sd=0.02, steps=1, learning_rate=1e-9, draws=DRAWS)
    z = (weights(CORRELATED.fit(frozen)) - weights(start)) / 0.02
    np.testing.assert_allclose(z.mean(0), 0, atol=ERROR)
    np.testing.assert_allclose(z.std(0), 1, atol=ERROR)


def test_advi_that_has_not_arrived_fails():
    with pytest.warns(po.PosterityWarning, match="failed"):
        posterior = CORRELATED._replace(y=1000 * CORRELATED.y).fit(ADVI(steps=3000))
    assert codes(posterior)["approximation_moving"] == "fault"


def test_advi_has_the_right_moments_with_nan_beyond_five_sd():
    w = weights(fit_with_nan_beyond(0.5, ADVI()))
    assert w.mean() == pytest.approx(0, abs=0.4 / np.sqrt(1000))
    assert w.std() == pytest.approx(0.1, rel=4 / np.sqrt(2000))


def test_advi_fails_with_nan_in_the_bulk():
    with pytest.warns(po.PosterityWarning, match="NaN"):
        assert fit_with_nan_beyond(0.1, ADVI()).diagnose().verdict == "failed"


def test_full_rank_on_many_unknowns_is_refused_with_the_size_and_an_alternative():
    with pytest.raises(po.PosterityError, match=r'50,000 unknowns.* 100\.0 GB.*"advi"'):
        po.fit(linear(1.0), np.ones((2, 50_000)), [0, 1], method="fullrank_advi")


def test_a_start_must_be_a_posterior():
    with pytest.raises(po.PosterityError, match="start must be a posterior"):
        ADVI(start=np.zeros(3))
