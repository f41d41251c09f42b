import jax
import numpy as np
import pytest
from scale.scale_cases import METHOD, Walk, X, ctrl_c, draws, fit, python, unbroken, y

import posterity as po
from posterity._compile import lowered
from posterity._engine import runner
from posterity._engine.runner import Execution, run_chains

NEW = np.linspace(-3, 3, 700)[:, None]
DESIGN = np.column_stack([X, np.ones(len(X))])
COVARIANCE = np.linalg.inv(DESIGN.T @ DESIGN / 0.09 + np.eye(2))
ON_THREE_DEVICES = """
import jax
from posterity import _devices
from posterity._engine import runner, sharded
assert jax.local_device_count() == 3

spans, compiled = set(), sharded.compiled
def watching(function, plan, states, *rest):
    spans.add(len(jax.tree.leaves(states)[0].sharding.device_set))
    return compiled(function, plan, states, *rest)
sharded.compiled = watching

posterior = fit()
runner.on_accelerator = lambda: True
even, odd = (_devices.shard_rows(np.arange(rows)) for rows in (_devices.shardable(256), 256))
np.savez(
    os.environ["RESULT"],
    draws=posterior._belief.positions,
    sharded=draws(),
    outputs=posterior._belief.outputs(np.linspace(-3, 3, 700)[:, None])[0],
    walk=runner.run_chains(Walk(), 4, 0, runner.Execution()).records["position"],
    laplace=[laplace_sd("full"), laplace_sd("lanczos")],
    spans=list(spans),
    shards=[[len(part.data) for part in rows.addressable_shards] for rows in (even, odd)],
    sums=[even.sum(), odd.sum()],
)
"""


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    path = tmp_path_factory.mktemp("devices") / "result.npz"
    variables = {"RESULT": str(path), "JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    with python(ON_THREE_DEVICES, **variables) as process:
        assert process.wait() == 0
    return dict(np.load(path))


@pytest.fixture
def vectorised(monkeypatch):
    monkeypatch.setattr(runner, "on_accelerator", lambda: True)


def assert_exact_posterior(positions):
    """`vmap` rounds differently and MCLMC amplifies that: draws agree only in distribution."""
    flat = positions.reshape(-1, 2)
    z = (flat - COVARIANCE @ DESIGN.T @ y / 0.09) / np.sqrt(np.diag(COVARIANCE))
    # The draws are 750 steps apart, and so about independent.
    assert np.abs(z.mean(axis=0)).max() < 4 / np.sqrt(len(z))
    assert np.abs(z.std(axis=0) - 1).max() < 4 / np.sqrt(2 * len(z))
    assert len(np.unique(positions[:, -1, 0])) == METHOD.chains


def test_three_cpu_devices_give_the_draws_of_one(three):
    np.testing.assert_array_equal(three["draws"], unbroken())


def test_vectorised_chains_are_spread_over_all_devices_and_give_the_result_of_one(three):
    assert three["spans"].tolist() == [3]
    local = run_chains(Walk(), 4, 0, Execution()).records["position"]
    np.testing.assert_allclose(three["walk"], local, rtol=1e-6)
    assert_exact_posterior(three["sharded"])


def test_prediction_on_three_devices_is_the_network_of_each_draw(three):
    slope, bias = three["draws"].reshape(-1, 2).T
    expected = slope[:, None] * NEW[:, 0] + bias[:, None]
    np.testing.assert_allclose(three["outputs"][..., 0], expected, atol=1e-6)


def test_laplace_on_three_devices_is_exact_for_a_line(three):
    exact = np.sqrt(np.diag(DESIGN @ COVARIANCE @ DESIGN.T))
    np.testing.assert_allclose(three["laplace"], [exact, exact], rtol=1e-4)


def test_rows_are_shared_where_they_divide_and_copied_where_they_do_not(three):
    assert three["shards"].tolist() == [[86] * 3, [256] * 3]
    assert three["sums"].tolist() == [sum(range(258)), sum(range(256))]


def test_vectorised_chains_sample_the_exact_posterior(vectorised):
    assert_exact_posterior(draws())


def test_vectorised_chains_follow_their_own_random_numbers(monkeypatch):
    local = run_chains(Walk(), 3, 0, Execution())
    monkeypatch.setattr(runner, "on_accelerator", lambda: True)
    jax.tree.map(np.testing.assert_allclose, run_chains(Walk(), 3, 0, Execution()), local)


def test_vectorised_chains_take_over_uneven_progress_from_threads(tmp_path, monkeypatch):
    path = tmp_path / "fit.checkpoint"
    with ctrl_c():
        fit(checkpoint=path, workers=1)
    first_chain = unbroken()[0]
    monkeypatch.setattr(runner, "on_accelerator", lambda: True)
    with pytest.warns(po.PosterityWarning, match="Resuming"):
        resumed = draws(checkpoint=path)
    np.testing.assert_array_equal(resumed[0], first_chain)
    assert_exact_posterior(resumed)


def test_matrix_products_ask_for_full_precision_whatever_the_default():
    matrix = np.ones((2, 2), np.float32)
    with jax.default_matmul_precision("bfloat16"):
        text = lowered(lambda _, a: a @ a, None, matrix).as_text()
    assert "precision = [HIGHEST, HIGHEST]" in text
