"""Operators and structures against dense float64 references."""

import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest
from laplace import laplace_cases as cases
from laplace.laplace_cases import BLOCKS, GGN, NOISE, PARAMS, THETA, X_NEW, X, Y, net, on_net
from numpy.testing import assert_allclose
from scipy import linalg, special
from scipy.sparse.linalg import eigsh

import posterity as po
from posterity._laplace import low_rank, registry
from posterity._laplace.on_jax.linearised import _Program
from posterity._model.wiring import Wiring

I = np.eye(27)  # noqa: E741


def close(found, expected, tolerance=2e-5):
    assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def operator(kind="ggn", X=X, y=Y, **options):
    options = {"params": PARAMS, "noise_sd": NOISE} | options
    return po.curvature.operator(net, X, y, kind=kind, **options)


def row_gradients(theta):
    return np.einsum(
        "ro,row->rw", (cases.outputs(X, theta) - Y) / NOISE**2, cases.jacobian(X, theta)
    )


HESSIAN = np.array(
    [(row_gradients(THETA + h) - row_gradients(THETA - h)).sum(0) / 2e-6 for h in 1e-6 * I]
)
MATRICES = {
    "ggn": GGN,
    "hessian": HESSIAN,
    "empirical_fisher": row_gradients(THETA).T @ row_gradients(THETA),
}


@pytest.mark.parametrize("kind", MATRICES)
def test_an_operator_gives_the_same_matrix_in_every_form(kind):
    streamed = operator(kind, [(X[:7], Y[:7]), (X[7:], Y[7:])], None)
    for one in (operator(kind), streamed):
        close(one.dense(), MATRICES[kind])
        close(one.diagonal(), np.diag(MATRICES[kind]))
        close(one @ I, MATRICES[kind])
    close(streamed(PARAMS)["z"]["w"].ravel(), (MATRICES[kind] @ THETA)[15:])
    close(streamed.flatten(streamed.unflatten(THETA)), THETA)
    close(eigsh(streamed.to_scipy(), 2, v0=THETA)[0], np.linalg.eigvalsh(MATRICES[kind])[-2:])


def test_the_categorical_ggn_and_its_monte_carlo_estimate():
    p, J = special.softmax(cases.outputs(X), axis=1), cases.jacobian(X)
    expected = np.einsum("row,rop,rpv->wv", J, p[:, :, None] * (np.eye(3) - p[:, None]), J)
    options = {"likelihood": "categorical", "noise_sd": None}
    close(operator(y=np.eye(3)[cases.LABELS], **options).dense(), expected)
    simulated = [operator("mc_fisher", y=cases.LABELS, seed=s, **options) for s in range(60)]
    close(simulated[0] @ I, simulated[0].dense())
    traces = [one.diagonal().sum() for one in simulated]
    assert (
        abs(np.mean(traces) - np.trace(expected))
        < 4 * np.std(traces) / 60**0.5
        < 0.05 * np.trace(expected)
    )


def kronecker():
    hidden = np.tanh(X @ PARAMS["a"]["w"].T + PARAMS["a"]["b"])
    first, last = GGN[BLOCKS[0], BLOCKS[0]], GGN[BLOCKS[2], BLOCKS[2]]
    blocks = first, np.kron(first, X.T @ X / 40), last, np.kron(hidden.T @ hidden / 40, last)
    return linalg.block_diag(*blocks)


def truncated(matrix, rank):
    values, vectors = np.linalg.eigh(matrix)
    return (vectors[:, -rank:] * np.maximum(values[-rank:], 0)) @ vectors[:, -rank:].T


STRUCTURES = {
    "full": ({}, GGN),
    "diagonal": ({}, np.diag(np.diag(GGN))),
    "kfac": ({}, kronecker()),
    "lanczos": ({"rank": 6}, truncated(GGN, 6)),
    "lobpcg": ({"rank": 6}, truncated(GGN, 6)),
}


@pytest.fixture(scope="module", params=STRUCTURES)
def structure(request):
    options, matrix = STRUCTURES[request.param]
    return on_net(curvature=request.param, **options), matrix


@pytest.mark.parametrize("prior", [2.0, {"a.*": 0.5, "*": 8.0}])
def test_a_structure_matches_its_dense_form(structure, prior):
    post, matrix = structure[0].calibrate(prior_precision=prior), structure[1]
    tau = np.full(27, 2.0) if prior == 2.0 else np.repeat([0.5, 8.0], [12, 15])
    expected = cases.kernel(matrix + np.diag(tau))
    close(post.kernel(X_NEW), expected, 1e-3)
    close(post.predict(X_NEW).epistemic_std ** 2, np.einsum("aoao->ao", expected), 1e-3)
    vector = np.arange(18.0).reshape(6, 3)
    close(post.kernel_product(X_NEW[:2], X_NEW, vector), np.tensordot(expected[:2], vector), 1e-3)
    fit = -(((Y - cases.outputs(X)) / NOISE) ** 2 + np.log(2 * np.pi * NOISE**2)).sum() / 2
    volume = np.linalg.slogdet(I + matrix / tau)[1] / 2
    assert post.log_evidence == pytest.approx(fit - tau @ THETA**2 / 2 - volume, abs=2e-3)
    exact_volume = np.linalg.slogdet(I + GGN / tau)[1] / 2
    expected_evidence = cases.exact_evidence(tau, NOISE) + exact_volume - volume
    assert post.linearized_log_evidence == pytest.approx(expected_evidence, abs=2e-3)


def test_draws_follow_the_structure(structure):
    post, matrix = structure
    draws = np.concatenate([v[0].reshape(20_000, -1) for v in post.draws(20_000).values()], axis=1)
    white = (draws - THETA) @ np.linalg.cholesky(matrix + 2 * I)
    assert_allclose(white.T @ white / 20_000, I, atol=0.04)


def test_variances_are_finite_positive_and_fall_with_the_precision(structure):
    posts = [structure[0].calibrate(prior_precision=tau) for tau in np.logspace(-4, 4, 5)]
    sds = np.array([post.predict(np.r_[X, X_NEW]).epistemic_std for post in posts])
    assert np.isfinite(sds).all()
    assert (sds > 0).all()
    assert (np.diff(sds, axis=0) < 0).all()


def test_a_file_gives_identical_results_without_the_training_rows(structure, tmp_path):
    post = structure[0].calibrate(prior_precision={"a.*": 0.5, "*": 8.0})
    post.save(tmp_path / "m")
    loaded = po.load(tmp_path / "m", network=net)
    np.testing.assert_array_equal(loaded.predict(X_NEW).std, post.predict(X_NEW).std)
    assert loaded.calibrate().prior_precision == pytest.approx(post.calibrate().prior_precision)
    assert X[0].astype(np.float32).tobytes() not in (tmp_path / "m").read_bytes()
    with pytest.raises(po.PosterityError, match="need the training rows"):
        loaded.calibrate(noise_sd=1.0)


@pytest.mark.parametrize("tau", [1e-4, 1.0])
def test_fewer_rows_than_weights_is_exact_at_and_away_from_the_data(tau):
    post, rows = on_net(X[:4], Y[:4], prior_precision=tau), np.r_[X[:4], X_NEW]
    expected = cases.kernel(cases.ROOT[:12].T @ cases.ROOT[:12] + tau * I, rows)
    assert_allclose(post.predict(rows).epistemic_std ** 2, np.einsum("aoao->ao", expected), 1e-3)


def test_subsets_use_the_block_of_the_chosen_weights():
    mask = {"a": {"w": PARAMS["a"]["w"] > 0, "b": False}, "z": {"w": PARAMS["z"]["w"] > 0}}
    chosen = (THETA > 0) & np.repeat([False, True, False, True], [4, 8, 3, 12])
    close(operator(subset=mask).dense(), GGN[np.ix_(chosen, chosen)])
    close(operator(subset=mask) @ THETA[chosen], GGN[np.ix_(chosen, chosen)] @ THETA[chosen])
    close(operator(subset="last_layer").dense(), GGN[12:, 12:])
    with pytest.warns(po.PosterityWarning, match=r"a\.w, z\.w got a diagonal block"):
        on_net(subset=mask, curvature="kfac")


def test_negative_hessian_directions_are_cut_and_reported():
    with pytest.warns(po.PosterityWarning, match="negative in"):
        post = on_net(operator="hessian")
    close(post.kernel(X_NEW), cases.kernel(truncated(HESSIAN, 27) + 2 * I), 1e-3)


@pytest.mark.parametrize("solver", [low_rank.lanczos, low_rank.lobpcg])
def test_solvers_work_past_the_rank_and_near_the_size_without_recompiling(solver, monkeypatch):
    one = operator(X=X[:2], y=Y[:2])
    close(low_rank.from_solver(solver, one, 20).dense(), cases.ROOT[:6].T @ cases.ROOT[:6])
    assert not one._findings
    monkeypatch.setattr(_Program, "rows", None)  # tracing again would call it
    found = low_rank.from_solver(solver, operator(X=X[:3], y=Y[:3]), 26)
    close(found.dense(), cases.ROOT[:9].T @ cases.ROOT[:9])


def test_new_row_counts_compile_nothing(monkeypatch):
    post = on_net()
    monkeypatch.setattr(Wiring, "run", None)
    assert [len(post.predict(np.ones((n, 2))).std) for n in (1, 33, 700)] == [1, 33, 700]


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_STRUCTURES", dict(registry._STRUCTURES))


def test_a_registered_solver_is_used_and_one_that_does_not_converge_is_reported(own_registry):
    po.curvature.register_solver(
        "dense", lambda op, rank: 3 * np.linalg.eigh(op.dense())[1][:, -rank:]
    )
    close(
        on_net(curvature="dense", rank=6).kernel(X_NEW),
        cases.kernel(truncated(GGN, 6) + 2 * I),
        1e-3,
    )
    po.curvature.register_solver("guess", lambda op, rank: np.eye(op.size, rank))
    with pytest.warns(po.PosterityWarning, match="did not converge"):
        on_net(curvature="guess", rank=6)


class Isotropic(po.curvature.Structure):
    size = 27

    def __init__(self, operator, rank):
        self.eigenvalues = np.full(27, operator.diagonal().mean())

    def project(self, vectors):
        return vectors

    expand = project


def test_a_registered_structure_is_used_checked_and_saved(own_registry, tmp_path):
    po.curvature.register("isotropic", Isotropic)
    on_net(curvature="isotropic").save(tmp_path / "m")
    found = po.load(tmp_path / "m", network=net).kernel(X_NEW)
    close(found, cases.kernel((np.trace(GGN) / 27 + 2) * I))
    po.curvature.register("skewed", lambda op, rank: po.curvature.LowRank([1.0], np.ones((27, 1))))
    with pytest.raises(po.PosterityError, match="orthonormal"):
        on_net(curvature="skewed")


def test_auto_is_exact_while_memory_allows_and_says_when_it_is_not():
    assert "full ggn" in str(on_net().diagnose())
    settings = {"params": np.eye(60, 30) / 9, "noise_sd": 1, "prior_precision": 1}
    rows = np.random.default_rng(0).normal(size=(100, 60))
    with pytest.warns(po.PosterityWarning, match='approximated by "kfac"'):
        post = po.laplace(cases.linear, rows, rows[:, :30] / 9, memory_gb=0.01, **settings)
    assert 'approximated by "kfac"' in str(post.diagnose())


def wide(x, w):
    return jnp.tanh(x @ w)


def test_many_outputs_stay_in_budget_on_the_diagonal_and_are_refused_in_full():
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(1000, 500)), rng.normal(size=(1000, 100))
    settings = {
        "params": np.zeros((500, 100)),
        "noise_sd": 1,
        "prior_precision": 1,
        "memory_gb": 0.5,
    }
    tracemalloc.start()
    try:
        with pytest.raises(po.PosterityError, match=r'about 100 GB.*"diagonal"'):
            po.laplace(wide, rows, y, curvature="full", **settings)
        assert tracemalloc.get_traced_memory()[1] < 2e7
        post = po.laplace(wide, rows, y, curvature="diagonal", **settings)
        assert tracemalloc.get_traced_memory()[1] < 5e8
    finally:
        tracemalloc.stop()
    expected = (rows[:2] ** 2 / (1 + (rows**2).sum(axis=0))).sum(axis=1)
    close(post.predict(rows[:2]).epistemic_std[:, 7] ** 2, expected)
    with pytest.raises(po.PosterityError, match="kernel_product"):
        post.kernel(rows)
