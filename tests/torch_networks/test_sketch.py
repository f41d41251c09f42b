"""A vocabulary too large for the memory budget, held against the exact results of a larger one."""

import tracemalloc

import numpy as np
import pytest
import torch
from torch_networks.networks import codes, made

import posterity as po
from posterity._laplace.sketch import PASSES

pytestmark = pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
WORDS, LENGTH = 300, 3
RNG = np.random.default_rng(0)
IDS, LABELS = RNG.integers(WORDS, size=(2, 60, LENGTH))
LABELS[::4, -1] = -100
SMALL = {"memory_gb": 0.004}  # The covariances of one example's logits would take 0.0065.


class Writer(torch.nn.Module):
    def __init__(self, words=WORDS):
        super().__init__()
        self.embedding, self.mix = torch.nn.Embedding(words, 3), torch.nn.Linear(3, 4)
        self.head = torch.nn.Linear(4, words)

    def forward(self, ids):
        return 3 * self.head(torch.tanh(self.mix(self.embedding(ids).cumsum(1))))


MODEL = made(Writer)


def fit(rows=slice(None), **options):
    options = {"subset": "mix.*", "likelihood": "categorical"} | options
    return po.laplace(MODEL, IDS[rows], LABELS[rows], **options)


def curvature(rows=slice(None), **options):
    given = {"subset": "mix.*", "likelihood": "categorical"}
    return po.curvature.operator(MODEL, IDS[rows], LABELS[rows], **given, **options)


def test_the_sketch_is_the_curvature_within_its_monte_carlo_error():
    weight = {"sample_weight": np.linspace(0.2, 3, len(IDS))}
    exact = curvature(**weight).dense()
    sketches = np.array([curvature(seed=seed, **SMALL, **weight).dense() for seed in range(12)])
    error = sketches.std(axis=0, ddof=1) / np.sqrt(len(sketches))
    assert 0.3 < np.mean(((sketches.mean(axis=0) - exact) / error) ** 2) < 2.5
    # For normal seeds an example's H adds (tr(H)² + |H|²) / passes to the squared error.
    # Random signs add less.
    each = [w * curvature(slice(i, i + 1)).dense() for i, w in enumerate(weight["sample_weight"])]
    most = sum(np.trace(one) ** 2 + np.sum(one**2) for one in each) / PASSES
    squares = np.sum((sketches - exact) ** 2, axis=(1, 2))
    assert squares.mean() < most + 3 * squares.std() / np.sqrt(len(squares))


def test_products_and_the_diagonal_are_those_of_the_same_sketch():
    operator = curvature(**SMALL)
    dense, vector = operator.dense(), RNG.normal(size=operator.size)
    np.testing.assert_allclose(operator @ vector, dense @ vector, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(operator.diagonal(), np.diag(dense), rtol=1e-5)


@pytest.mark.parametrize("name", ["full", "diagonal", "kfac"])
def test_predictions_doubt_as_much_as_exact_ones(name):
    exact, sketched = (fit(curvature=name, prior_precision=1.0, **more) for more in ({}, SMALL))
    assert "sketched" in codes(sketched)
    assert "sketched" not in codes(exact)
    assert sketched.log_evidence == pytest.approx(exact.log_evidence, abs=0.5)
    truth = exact.predict(IDS[:8]).mutual_information.mean()
    found = [sketched.predict(IDS[:8], seed=seed).mutual_information.mean() for seed in range(10)]
    assert np.mean(found) == pytest.approx(truth, abs=4 * np.std(found) / 10**0.5 + 0.05 * truth)


def test_two_halves_make_the_whole():
    options = {"curvature": "full", "prior_precision": 2.0, **SMALL}
    halves = fit(slice(30), **options).update(IDS[30:], LABELS[30:])
    assert halves.log_evidence == pytest.approx(fit(**options).log_evidence, abs=1e-3)


def test_it_is_tuned_checked_saved_and_asked_what_to_label(tmp_path):
    post = fit(slice(40), validation=(IDS[40:50], LABELS[40:50]), **SMALL)
    assert post.temperature > 1.5  # The labels are random, and the network is sure of itself.
    assert "training_rows" not in codes(post, IDS[50:], LABELS[50:])
    post.save(tmp_path / "m")
    loaded = po.load(tmp_path / "m", network=Writer())
    np.testing.assert_array_equal(loaded.predict(IDS[:2]).probs, post.predict(IDS[:2]).probs)
    assert po.suggest(post, IDS[50:], n=3, goal="learn").index.nunique() == 3


def test_what_needs_the_whole_jacobian_is_refused_with_a_way_out():
    post = fit(prior_precision=1.0, **SMALL)
    for call in (
        lambda: post.kernel(IDS[:1]),
        lambda: post.predict(IDS[:1], link="probit"),
        lambda: post.predict(IDS[:1], linearized=False),
        lambda: post.calibrate(prior_precision="layer"),
        lambda: fit(operator="hessian", **SMALL),
    ):
        with pytest.raises(po.PosterityError, match=r"so many classes|memory"):
            call()


def test_a_detached_layer_is_still_caught():
    class Detached(Writer):
        def forward(self, ids):
            mixed = self.mix(self.embedding(ids))
            return self.head(mixed.detach() + mixed / 2)

    with pytest.raises(po.PosterityError, match="do not move as their gradients say"):
        po.laplace(made(Detached), IDS, LABELS, likelihood="categorical", subset="mix.*", **SMALL)


def test_a_real_vocabulary_stays_within_the_budget():
    model = made(lambda: Writer(50_000))
    tracemalloc.start()
    post = po.laplace(model, IDS, LABELS, likelihood="categorical", subset="mix.*", memory_gb=0.4)
    entropy = post.predict(IDS[:20]).entropy
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert entropy.shape == (20 * LENGTH,)
    assert peak < 0.6e9
