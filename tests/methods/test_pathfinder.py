import jax
import numpy as np
import pytest
from methods.known_answers import CORRELATED, codes, fit_with_nan_beyond, linear, weights

import posterity as po
from posterity._methods.pathfinder import Pathfinder, approximation, updated_diagonal


def test_the_approximation_is_bfgs_and_its_mean_a_newton_step_uphill():
    # Away from the mode, where the reversed sign in BlackJAX's version would show.
    rng = np.random.default_rng(0)
    root = rng.normal(size=(6, 6))
    hessian, diagonal = root @ root.T + np.eye(6), rng.uniform(0.5, 2, 6)
    moves = np.r_[np.zeros((2, 6)), rng.normal(size=(8, 6))]
    position = rng.normal(size=6)
    slope, covariance = hessian @ position, np.diag(diagonal)
    for move, change in zip(moves[2:], moves[2:] @ hessian, strict=True):
        project = np.eye(6) - np.outer(move, change) / (move @ change)
        covariance = project @ covariance @ project.T + np.outer(move, move) / (move @ change)

    found = jax.jit(approximation)(position, slope, diagonal, moves, moves @ hessian)
    factor = np.asarray(found.offsets(np.eye(6)))
    np.testing.assert_allclose(factor.T @ factor, covariance, atol=1e-5)
    np.testing.assert_allclose(found.mean, position - covariance @ slope, atol=1e-4)
    assert found.log_determinant == pytest.approx(np.linalg.slogdet(covariance)[1], abs=1e-4)


def test_five_thousand_dimensions_need_no_square_matrix():
    def found(position, moves):
        diagonal = updated_diagonal(np.ones(5000), moves[-1], 100 * moves[-1])
        return approximation(position, 100 * position, diagonal, moves, 100 * moves)

    position, *moves = np.random.default_rng(0).normal(size=(11, 5000))
    program = jax.jit(found).lower(position, np.array(moves))
    assert "5000x5000" not in program.as_text()
    result = program.compile()(position, np.array(moves))
    assert result.log_determinant == pytest.approx(-23_025.85, abs=0.02)
    np.testing.assert_allclose(result.mean, 0, atol=1e-4)


@pytest.mark.parametrize("warm_start", [0, 1000])
def test_pathfinder_matches_a_normal_posterior(warm_start):
    posterior = CORRELATED.fit(Pathfinder(draws=4000, warm_start=warm_start))
    z, figures = CORRELATED.whitened(posterior), posterior._run.figures
    error = 4 * np.sqrt(1 / 4000 + 1 / figures["effective_draws"])
    assert figures["effective_draws"] > 4000
    np.testing.assert_allclose(z.mean(0), 0, atol=error)
    np.testing.assert_allclose(np.cov(z.T), np.eye(3), atol=np.sqrt(2) * error)
    assert figures["pareto_k"] < 0.7
    assert figures["elbo"] == pytest.approx(CORRELATED.log_evidence, abs=0.01)
    assert "resampling_reliable" in codes(posterior)


@pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
def test_a_poor_approximation_is_reported_by_its_pareto_k():
    posterior = CORRELATED.fit(Pathfinder(draws=4000, steps=3, warm_start=0, start_sd=10))
    diagnosis = posterior.diagnose()
    assert diagnosis.figures["pareto_k"] > 0.7
    assert codes(posterior)["resampling_unreliable"] == "fault"
    assert diagnosis.verdict == "failed"


def test_pathfinder_has_the_right_moments_with_nan_beyond_five_sd():
    w = weights(fit_with_nan_beyond(0.5, Pathfinder(warm_start=0)))
    assert w.mean() == pytest.approx(0, abs=0.4 / np.sqrt(800))
    assert w.std() == pytest.approx(0.1, rel=4 / np.sqrt(1600))


def test_pathfinder_fails_where_nothing_is_finite():
    with pytest.warns(po.PosterityWarning, match="NaN"):
        assert fit_with_nan_beyond(0.0, Pathfinder(warm_start=0)).diagnose().verdict == "failed"


def test_too_many_unknowns_are_refused_with_the_size():
    with pytest.raises(po.PosterityError, match=r"100,000 unknowns.*GB.*Lower draws"):
        po.fit(linear(1.0), np.ones((2, 100_000)), [0, 1], method="pathfinder")
