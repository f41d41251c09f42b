"""Modules, loaders and tensors as people have them."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch_networks import networks
from torch_networks.networks import CASES, IDS, IMAGES, TABLE, close, codes, made, reference

import posterity as po

pytestmark = pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
LABELS = np.arange(12) % 3
CLASSES = {"likelihood": "categorical", "prior_precision": 2.0}


def test_the_module_is_left_as_it_was_and_may_go_on_training(device):
    module = made(networks.Residual, device)
    before, random = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    with torch.inference_mode():
        post = po.laplace(module, IMAGES, LABELS, **CLASSES)
        probs = post.predict(IMAGES).probs
    assert all(part.training for part in module.modules())
    assert all(w.grad is None and w.requires_grad for w in module.parameters())
    assert all(torch.equal(value, before[key]) for key, value in module.state_dict().items())
    assert torch.equal(random, torch.get_rng_state())
    nn.init.zeros_(module.head.weight)
    assert_allclose(post.predict(IMAGES).probs, probs, atol=1e-6)
    assert post.diagnose().backend == "torch"


def test_tensors_arrays_and_shuffled_loaders_agree(device):
    module, X, y = made(networks.mlp, device), torch.tensor(TABLE).float(), torch.tensor(LABELS)
    expected = po.laplace(module, TABLE, LABELS, **CLASSES)
    loader = DataLoader(TensorDataset(X, y), batch_size=5)
    shuffled = DataLoader(TensorDataset(X, y), batch_size=5, shuffle=True)
    for rows in [(X.to(device).requires_grad_(), y.to(device)), (loader,), (shuffled,)]:
        post = po.laplace(module, *rows, **CLASSES)
        assert post.log_evidence == pytest.approx(expected.log_evidence, abs=1e-4)
    for new in (X.to(device), loader, DataLoader(X, 5), DataLoader(TensorDataset(X), 5)):
        assert_allclose(post.predict(new).probs, expected.predict(TABLE).probs, atol=1e-4)
    assert "training_rows" in codes(post, shuffled)
    assert post.predict(X).log_prob(y).shape == (12,)


def test_a_line_has_its_closed_form_from_a_list_of_integers(device):
    line = nn.Linear(1, 1, bias=False, device=device)
    nn.init.constant_(line.weight, 44 / 57)
    post = po.laplace(line, [1, 2, 3], [1, 2, 2], noise_sd=0.5, prior_precision=1.0)
    assert post.predict([2.5]).epistemic_std[0] ** 2 == pytest.approx(6.25 / 57)
    assert post.log_evidence == pytest.approx(-3.7164436, abs=1e-5)
    sampled = post.predict([1.0, 2.0], linearized=False, draws=2000)
    assert_allclose(sampled.epistemic_std**2, [1 / 57, 4 / 57], rtol=0.1)
    assert post.predict([1.0, 2.0]).total().epistemic_std[0] ** 2 == pytest.approx(9 / 57, rel=0.1)


def padded(ids, length):
    mask = np.arange(length) < (2 + np.arange(len(ids)) % (length - 1))[:, None]
    labels = np.where(mask, ids[:, :length] % 3, -100)
    batch = {"input_ids": ids[:, :length] * mask, "attention_mask": 1 * mask, "labels": labels}
    return {key: torch.tensor(value) for key, value in batch.items()}


@pytest.mark.parametrize("subset", [None, "last_layer"])
def test_dict_batches_of_different_lengths_with_a_label_at_some_positions(subset, device):
    module, batches = made(networks.Tagger, device), [padded(IDS[:4], 5), padded(IDS[4:7], 3)]
    parts = [reference(module, b["input_ids"], b["attention_mask"]) for b in batches]
    outputs, J = (np.concatenate(part) for part in zip(*parts, strict=True))
    J = J[..., -15:] if subset else J
    known = np.concatenate([batch["labels"].ravel() for batch in batches]) >= 0
    precision = networks.softmax_ggn(outputs[known], J[known]) + 2 * np.eye(J.shape[2])
    post = po.laplace(module, batches, subset=subset, **CLASSES)
    close(post.kernel(batches), networks.kernel(J, precision))
    frame = post.predict(batches).to_frame()
    assert (len(frame), frame.index[-1]) == (29, (6, 2))
    tested = post.diagnose([padded(IDS[7:], 4)]).findings
    assert {found.values["rows"] for found in tested if found.values.get("on") == "held_out"} == {
        14
    }


def test_classes_may_come_before_the_positions_as_cross_entropy_takes_them(device):
    module, y = made(lambda: nn.Conv2d(2, 3, 2), device), np.arange(12 * 16).reshape(12, 4, 4) % 3
    post = po.laplace(module, IMAGES, y, likelihood="categorical", prior_precision=1e9)
    expected = module.cpu()(torch.tensor(IMAGES).float()).softmax(1).movedim(1, -1).detach()
    assert_allclose(post.predict(IMAGES).probs, expected.reshape(-1, 3), atol=1e-4)


class Pairs(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(7, 4, sparse=True), nn.Linear(4, 3)

    def forward(self, ids, x):
        return self.head(self.table(ids % 7) * x)


def test_tuples_keep_their_types_and_large_ids_their_values(device):
    module, ids = made(Pairs, device), 2**40 + IDS[:, 0]
    loader = DataLoader(TensorDataset(*map(torch.tensor, (ids, TABLE, LABELS))), 5)
    post = po.laplace(module, loader, likelihood="categorical", prior_precision=1e9)
    expected = module.cpu()(torch.tensor(ids), torch.tensor(TABLE).float()).softmax(1).detach()
    assert_allclose(post.predict((ids, TABLE)).probs, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["mlp", "residual", "recurrent"])
def test_the_mean_the_variance_and_a_drawn_function_differentiate_in_the_inputs(name, device):
    module, X = made(CASES[name][0], device).double(), CASES[name][1]
    post, x = po.laplace(module, X, LABELS, **CLASSES), torch.tensor(X[0], device=device)
    direction = torch.randn_like(x)
    for function in (lambda x: torch.cat(post.mean_and_variance(x)), post.function(1)):
        expected = (function(x + 1e-6 * direction) - function(x - 1e-6 * direction)) / 2e-6
        slopes = torch.autograd.functional.jacobian(function, x).flatten(1)
        close((slopes @ direction.ravel()).cpu(), expected.cpu().numpy())


def test_function_draws_have_the_predictive_spread(device):
    module = made(networks.mlp, device)
    post = po.laplace(module, TABLE, reference(module, TABLE)[0], noise_sd=1, prior_precision=1)
    drawn = np.array([post.function(seed)(TABLE[:2]).cpu().numpy() for seed in range(300)])
    assert_allclose(drawn.std(axis=0), post.predict(TABLE[:2]).epistemic_std, rtol=0.17)


@pytest.mark.parametrize("name", ["residual", "transformer"])
def test_a_file_and_a_pickle_predict_the_same(name, device, tmp_path):
    make, X = CASES[name]
    options = {"likelihood": "categorical", "curvature": "kfac", "validation": (X[8:], LABELS[8:])}
    post = po.laplace(made(make, device), X[:8], LABELS[:8], **options)
    post.save(tmp_path / "m")
    for other in (
        po.load(tmp_path / "m", network=made(make, device, 1)),
        pickle.loads(pickle.dumps(post)),
    ):
        assert_allclose(other.predict(X).probs, post.predict(X).probs, atol=1e-6)
        assert other.temperature == post.temperature != 1
        assert other.linearized_log_evidence == post.linearized_log_evidence
    assert_array_equal(
        po.load(tmp_path / "m", network=make()).draws(1)["head.bias"], post.draws(1)["head.bias"]
    )


def test_another_module_is_refused_on_loading(tmp_path):
    po.laplace(made(networks.mlp), TABLE, LABELS, **CLASSES).save(tmp_path / "m")
    other = made(networks.mlp)
    other[1] = nn.ReLU()
    for network, message in [
        (other, "other outputs"),
        (Pairs(), "differ"),
        (None, "Pass it again"),
    ]:
        with pytest.raises(po.PosterityError, match=message):
            po.load(tmp_path / "m", network=network)


def test_half_precision_is_worked_in_single(device):
    module = made(networks.mlp, device).bfloat16()
    half = po.laplace(module, torch.tensor(TABLE).bfloat16(), LABELS, **CLASSES)
    assert module[0].weight.dtype == torch.bfloat16
    close(
        half.kernel(TABLE), po.laplace(module.float(), TABLE, LABELS, **CLASSES).kernel(TABLE), 0.01
    )


@pytest.mark.parametrize(
    ("last", "X", "message"),
    [
        (nn.Softmax(1), TABLE, "needs logits"),
        (nn.BatchNorm1d(3, track_running_stats=False), TABLE, "from one batch to the next"),
        (nn.Identity(), IMAGES, r"fails on examples of shape \(2, 5, 5\)"),
        (nn.LSTM(3, 3), TABLE, "returns a tuple"),
    ],
)
def test_mistakes_are_refused_by_name(last, X, message):
    with pytest.raises(po.PosterityError, match=message):
        po.laplace(made(networks.mlp).append(last), X, LABELS, **CLASSES)


def test_fit_says_what_works():
    with pytest.raises(po.PosterityError, match=r"posterity\.laplace\(module"):
        po.fit(po.Model(networks.mlp(), "categorical"), TABLE, LABELS)
    with pytest.raises(po.PosterityError, match=r"posterity\.laplace\(module"):
        po.fit(networks.mlp(), TABLE, LABELS)
