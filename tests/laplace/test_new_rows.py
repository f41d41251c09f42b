"""`update`, `penalty`, and files without the frozen weights."""

import jax
import jax.flatten_util
import numpy as np
import pytest
from laplace import laplace_cases as cases
from laplace.laplace_cases import GGN, LABELS, PARAMS, THETA, X_NEW, X, Y, classifier, codes, on_net
from numpy.testing import assert_allclose

import posterity as po

pytestmark = pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")


def close(found, expected):
    assert_allclose(found, expected, rtol=0, atol=2e-4 * np.abs(expected).max())


@pytest.mark.parametrize("curvature", ["full", "diagonal", "kfac"])
@pytest.mark.parametrize("first", [3, 20])
def test_two_parts_equal_one_fit(curvature, first):
    for fit, y in ((on_net, Y), (classifier, LABELS)):
        whole = fit(curvature=curvature)
        parts = fit(X=X[:first], y=y[:first], curvature=curvature).update(X[first:], y[first:])
        close(parts.kernel(X_NEW), whole.kernel(X_NEW))
        assert parts.log_evidence == pytest.approx(whole.log_evidence, abs=1e-3)
        assert "mode_would_move" not in codes(parts)
    assert parts.linearized_log_evidence == pytest.approx(whole.linearized_log_evidence, abs=1e-2)


def test_a_loaded_posterior_updates_from_a_loader_and_remembers_all_its_rows(tmp_path):
    on_net(X[:20], Y[:20]).save(tmp_path / "m")
    post = po.load(tmp_path / "m", network=cases.net).update([(X[20:], Y[20:])])
    close(post.kernel(X_NEW), cases.kernel(GGN + 2 * np.eye(27)))
    assert post.linearized_log_evidence == pytest.approx(cases.exact_evidence(2, cases.NOISE), 1e-4)
    assert "training_rows" in codes(post, X[:20], Y[:20]) & codes(post, X[20:], Y[20:])


def test_a_low_rank_stays_low():
    post = on_net(X[:20], Y[:20], curvature="lanczos", rank=4).update(X[20:], Y[20:])
    assert "of rank 4" in str(post.diagnose())


def test_rows_that_would_move_the_mode_are_reported():
    with pytest.warns(po.PosterityWarning, match="would move the mode"):
        post = on_net(X[:20], Y[:20]).update(X[20:], Y[20:] + 1)
    assert "mode_would_move" in codes(post)


@pytest.mark.parametrize(
    "options",
    [
        {"curvature": "full"},
        {"curvature": "full", "prior_precision": {"a.*": 3.0, "*": 0.5}},
        {"curvature": "diagonal"},
        {"curvature": "kfac"},
        {"curvature": "lanczos", "rank": 4},
        {"curvature": "lobpcg", "rank": 4},
    ],
    ids=str,
)
def test_the_penalty_is_the_dense_quadratic_form(options):
    post, move = on_net(**options), np.random.default_rng(1).normal(size=27)
    # The kernel at enough rows gives away the covariance, whose inverse the penalty must use.
    J = cases.jacobian(3 * X).reshape(120, 27)
    inverse = np.linalg.pinv(J)
    precision = np.linalg.inv(inverse @ post.kernel(3 * X).reshape(120, 120) @ inverse.T)
    flat, rebuild = jax.flatten_util.ravel_pytree(PARAMS)
    value, slope = jax.jit(jax.value_and_grad(lambda w: post.penalty(rebuild(w))))(flat + move)
    assert_allclose(flat, THETA, rtol=1e-6)
    assert value == pytest.approx(move @ precision @ move / 2, rel=2e-3)
    assert_allclose(slope, precision @ move, atol=2e-3 * np.abs(slope).max())


def test_a_penalty_for_other_weights_is_refused():
    with pytest.raises(po.PosterityError, match=r"needs the weight z\.b"):
        on_net().penalty({"a": PARAMS["a"]})


def test_a_file_without_the_frozen_weights_takes_them_from_the_same_base_only(tmp_path):
    post = on_net(subset="last_layer")
    post.save(tmp_path / "m", frozen=False)
    base = PARAMS | {"z": jax.tree.map(np.zeros_like, PARAMS["z"])}
    close(po.load(tmp_path / "m", network=(cases.net, base)).predict(X).mean, post.predict(X).mean)
    other = jax.tree.map(lambda weight: weight + 1e-4, PARAMS)
    for network, message in (((cases.net, other), "base model"), (cases.net, "Pass them too")):
        with pytest.raises(po.PosterityError, match=message):
            po.load(tmp_path / "m", network=network)
