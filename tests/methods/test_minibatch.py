import pickle
import tracemalloc

import jax
import numpy as np
import pytest
from methods.known_answers import SLOPE_THREE, Loader, codes, linear, problem_of, weights

import posterity as po
from posterity._encoding.rows import Dataset
from posterity._engine import minibatch, spool
from posterity._engine.minibatch import Feeder, log_posterior
from posterity._engine.problem import Problem
from posterity._methods.advi import ADVI
from posterity._methods.map import MAP, MAPEnsemble
from posterity._model.model import BoundModel


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(minibatch, "_MOST_BUFFERED_BYTES", 1000)
    monkeypatch.setattr(spool, "_BLOCK_BYTES", 6000)


def _numbered(rows):
    return np.arange(rows, dtype=float)[:, None], -np.arange(rows, dtype=float)


@pytest.mark.parametrize("method", [MAP(batch_size=256), MAPEnsemble(batch_size=256, members=2)])
def test_minibatch_map_is_the_mode_of_all_the_rows(method):
    posterior = SLOPE_THREE.fit(method)
    assert np.abs(SLOPE_THREE.whitened(posterior)).max() < 0.25
    assert posterior._run.by_chain["settled"].all()


def test_minibatch_advi_has_the_sd_of_all_the_rows():
    z = SLOPE_THREE.whitened(SLOPE_THREE.fit(ADVI(batch_size=256)))
    assert z.mean() == pytest.approx(0, abs=0.25)
    assert z.std() == pytest.approx(1, abs=4 / np.sqrt(2000))


def test_a_big_sorted_loader_is_streamed_to_the_right_answer(small_memory):
    order = np.argsort(SLOPE_THREE.y - 3 * SLOPE_THREE.X[:, 0] * (SLOPE_THREE.X[:, 0] > 0))
    loader = Loader(SLOPE_THREE.X[order], SLOPE_THREE.y[order])
    posterior = po.fit(linear(0.1), loader, method="map")
    assert np.abs(SLOPE_THREE.whitened(posterior)).max() < 0.25
    assert posterior._run.findings[0].values == {"batch_size": 256, "rows": 5120}
    assert {"minibatches", "spooled"} <= set(codes(posterior))


@pytest.mark.parametrize("streamed", [False, True])
def test_a_pass_holds_each_row_once_in_mixed_order(streamed, small_memory):
    X, y = _numbered(4000)
    source = (Loader(X, y),) if streamed else (X, y)
    feeder = Feeder(problem_of(linear(1.0), *source), 200, 0)
    batches = feeder.batches(20, np.random.default_rng(0))
    rows = batches.X[:20, :, 0]
    np.testing.assert_array_equal(np.sort(rows.ravel()), X[:, 0])
    np.testing.assert_array_equal(batches.y, -batches.X)
    assert np.abs(rows.mean(axis=1) - X.mean()).max() < 4 * X.std() / np.sqrt(200)
    assert feeder.data.weight.sum() == pytest.approx(4000)

    # Neither what was read before nor a move to another process changes a segment's batches.
    for again in (feeder, pickle.loads(pickle.dumps(feeder))):
        np.testing.assert_array_equal(again.batches(20, np.random.default_rng(0)).X, batches.X)


def test_rows_are_picked_in_proportion_to_their_weights():
    weight = np.tile([1.0, 9.0], 500)
    feeder = Feeder(problem_of(linear(1.0), *_numbered(1000), weight), 100, 0)
    rows = feeder.batches(200, np.random.default_rng(0)).X[:200]
    assert np.mean(rows % 2) == pytest.approx(0.9, abs=4 * 0.3 / np.sqrt(20_000))
    assert feeder.data.weight.sum() == pytest.approx(5000)


def test_streaming_holds_a_small_part_of_the_loader(small_memory, monkeypatch):
    monkeypatch.setattr(minibatch, "_SEGMENT_BYTES", 2**15)
    monkeypatch.setattr(spool, "_BLOCK_BYTES", 2**15)
    problem = problem_of(linear(1.0), Loader(*_numbered(500_000), size=2000))
    tracemalloc.start()
    feeder = Feeder(problem, None, 0)
    rows = feeder.batches(feeder.capacity, np.random.default_rng(0)).X
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000 * 8 / 4
    assert rows.mean() == pytest.approx(250_000, rel=0.02)


def test_batches_are_chosen_only_when_all_the_rows_are_too_costly():
    problem = problem_of(linear(0.1), SLOPE_THREE.X, SLOPE_THREE.y)
    assert Feeder(problem, None, 1e4).whole
    assert Feeder(problem, 10**6, 1e9).whole
    costly = Feeder(problem, None, 1e9)
    assert costly.size == 256
    assert costly.findings[0].code == "minibatches"


def test_the_log_posterior_counts_every_row_and_the_prior_once():
    X, y, _ = SLOPE_THREE
    exact = -(np.sum((y - 3 * X[:, 0]) ** 2) / 0.01 + 9 + 5121 * np.log(2 * np.pi)) / 2
    found = log_posterior(problem_of(linear(0.1), Loader(X, y)), np.array([[3.0]]))
    assert found.item() == pytest.approx(exact - 5120 * np.log(0.1), abs=0.02)


@pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
def test_minibatch_map_that_has_not_arrived_says_so():
    posterior = SLOPE_THREE._replace(y=1000 * SLOPE_THREE.y).fit(MAP(batch_size=256))
    assert weights(posterior).item() < 2900
    assert "not_settled" in codes(posterior)


def test_a_batch_keeps_each_row_with_its_exposure_and_censoring():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(64, 1)), rng.lognormal(size=64)
    dataset = Dataset.of(X, y, exposure=rng.lognormal(size=64), right_censored=y > 1)
    problem = Problem(BoundModel.to(po.Model(po.Linear(), "lognormal"), dataset), dataset, 0)
    feeder, density = Feeder(problem, 16), problem.density
    batches, position = feeder.batches(4, rng), np.full(density.size, 0.3, np.float32)
    steps = [minibatch.rows_at(density, batches, feeder.data, step) for step in range(4)]
    found = np.mean([jax.jit(density.log_density)(position, rows) for rows in steps])
    assert found == pytest.approx(log_posterior(problem, position[None]).item(), rel=1e-5)
