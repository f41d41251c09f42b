"""Every kind of layer, curvature and subset against dense float64 references, and against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from scipy import linalg
from torch import nn
from torch_networks import networks
from torch_networks.networks import CASES, IDS, IMAGES, TABLE, close, made, reference

import posterity as po

pytestmark = pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
LABELS = np.arange(12) % 3
CLASSES = {"likelihood": "categorical", "prior_precision": 2.0}


@pytest.mark.parametrize("name", CASES)
def test_the_curvature_and_the_kernel_equal_those_of_plain_autograd(name, device):
    module, X = made(CASES[name][0], device), CASES[name][1]
    outputs, J = reference(module, X)
    ggn, unit = networks.softmax_ggn(outputs, J), np.eye(J.shape[2])
    operator = po.curvature.operator(module, X, LABELS, likelihood="categorical")
    close(operator.dense(), ggn)
    close(operator.diagonal(), np.diag(ggn))
    streamed = po.curvature.operator(
        module, X, LABELS, likelihood="categorical", memory_gb=2e-4 if name == "mlp" else 2
    )
    close(streamed @ unit[:, ::17], ggn[:, ::17])
    post = po.laplace(module, X, LABELS, **CLASSES)
    close(post.kernel(X[:3]), networks.kernel(J[:3], ggn + 2 * unit))
    close(post.kernel(X[:1]), networks.kernel(J[:1], ggn + 2 * unit))
    variances = post.mean_and_variance(X[:3])[1].cpu()
    close(variances, np.einsum("aoao->ao", networks.kernel(J[:3], ggn + 2 * unit)))


@pytest.mark.parametrize("name", ["mlp", "transformer", "recurrent"])
def test_hessian_products_equal_those_of_plain_autograd(name, device):
    module, X = made(CASES[name][0]).double().eval(), CASES[name][1]
    weights = list(module.parameters())
    vector = np.random.default_rng(0).normal(size=sum(weight.numel() for weight in weights))
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        loss = nn.functional.cross_entropy(module(torch.tensor(X)), torch.tensor(LABELS))
    slope = nn.utils.parameters_to_vector(
        torch.autograd.grad(12 * loss, weights, create_graph=True)
    )
    expected = torch.cat(
        [g.ravel() for g in torch.autograd.grad(slope, weights, torch.tensor(vector))]
    )
    options = {"kind": "hessian", "likelihood": "categorical"}
    close(po.curvature.operator(module.to(device), X, LABELS, **options) @ vector, expected.numpy())


@pytest.mark.parametrize(
    ("name", "diagonal"),
    [
        ("mlp", []),
        ("residual", ["grouped.weight"]),
        ("transformer", []),
        ("recurrent", ["lstm.weight_ih_l0", "lstm.weight_hh_l0"]),
        ("odd", ["tied.weight", "head.parametrizations.weight.original1"]),
    ],
)
def test_kfac_factors_every_layer_and_names_the_rest(name, diagonal, device):
    module, X = made(CASES[name][0], device), CASES[name][1]
    batches = [(X[:1], LABELS[:1]), (X[1:], LABELS[1:])]
    findings = po.laplace(module, batches, curvature="kfac", **CLASSES).diagnose().findings
    assert [p for f in findings if f.code == "kfac_diagonal" for p in f.values["paths"]] == diagonal
    last = po.curvature.operator(module, X, LABELS, likelihood="categorical", subset="last_layer")
    paths = set(last.unflatten(np.zeros(last.size)))
    assert paths == {
        path for path, _ in module.named_parameters() if path.startswith(("head", "3"))
    }


@pytest.mark.parametrize(
    ("make", "X"),
    [
        (lambda: nn.Conv2d(2, 3, (3, 2), stride=(1, 2), padding=1, bias=False), IMAGES),
        (lambda: nn.Linear(4, 3, bias=False), networks.SERIES),
        (lambda: nn.Embedding(7, 3), IDS),
    ],
)
def test_kfac_is_exact_for_one_linear_layer_under_gaussian_noise(make, X, device):
    module = made(make, device)
    outputs, J = reference(module, X)
    y = outputs.reshape(12, -1, outputs.shape[1])
    post = po.laplace(module, X, y, curvature="kfac", noise_sd=1.0, prior_precision=2.0)
    precision = np.tensordot(J, J, [(0, 1), (0, 1)]) + 2 * np.eye(J.shape[2])
    expected = networks.kernel(J[: y.shape[1]], precision)
    close(post.kernel(X[:1]), expected)
    close(post.predict(X[:1]).epistemic_std ** 2, np.einsum("aoao->ao", expected))


class Both(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Embedding(7, 4), nn.Conv1d(4, 3, 2)
        self.c, self.d = nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, ids):
        x = self.b(self.a(ids).swapaxes(1, 2)).tanh().swapaxes(1, 2)
        return self.d(self.c(x).tanh().mean(1))


def both(ids, p):
    x = jax.lax.conv(p["a.weight"][ids].T[None], p["b.weight"], (1,), "VALID")[0].T
    x = jnp.tanh(x + p["b.bias"][None]) @ p["c.weight"].T + p["c.bias"][None]
    return p["d.weight"] @ jnp.tanh(x).mean(0) + p["d.bias"]


@pytest.mark.parametrize(
    "options",
    [
        {"curvature": "full"},
        {"curvature": "kfac"},
        {"curvature": "diagonal"},
        {"curvature": "lanczos", "rank": 4},
        {"curvature": "lobpcg", "rank": 4},
        {"subset": "last_layer", "prior_precision": None},
        {"subset": {"c.weight": np.eye(3, dtype=bool), "a.weight": True}},
        {"operator": "empirical_fisher"},
        {"likelihood": "gaussian", "curvature": "kfac", "prior_precision": None},
        {"likelihood": "poisson"},
        {"likelihood": "student_t"},
        {"likelihood": "bernoulli"},
    ],
    ids=str,
)
def test_the_same_weights_give_the_same_evidence_and_variances_as_in_jax(options, device):
    module = made(Both, device)
    params = {path: weight.detach().cpu().numpy() for path, weight in module.named_parameters()}
    y = np.eye(3)[LABELS] if "likelihood" in options else LABELS
    X = IDS
    if options.get("likelihood") == "gaussian":  # Repeated rows, whose noise no weights can fit.
        X = np.tile(IDS, (4, 1))
        y = reference(module, X)[0] + np.random.default_rng(0).normal(size=(48, 3))
    ours = po.laplace(module, X, y, **CLASSES | options)
    theirs = po.laplace(both, X, y, params=params, **CLASSES | options)
    assert ours.log_evidence == pytest.approx(theirs.log_evidence, abs=2e-3)
    assert ours.linearized_log_evidence == pytest.approx(theirs.linearized_log_evidence, abs=0.02)
    close(ours.kernel(IDS[:4]), theirs.kernel(IDS[:4]), 5e-3)


def test_weights_that_need_no_gradient_are_frozen(device):
    module = made(networks.mlp, device)
    module[0].weight.requires_grad_(False)
    module[3].bias.requires_grad_(False)
    outputs, J = reference(module, TABLE)
    post = po.laplace(module, TABLE, LABELS, **CLASSES)
    assert list(post.draws(2)) == ["0.bias", "3.weight"]
    close(post.kernel(TABLE), networks.kernel(J, networks.softmax_ggn(outputs, J) + 2 * np.eye(20)))
    with pytest.raises(po.PosterityError, match="requires_grad=False"):
        po.laplace(module.requires_grad_(False), TABLE, LABELS, **CLASSES)


def test_kfac_of_a_last_layer_is_the_product_of_its_two_factors(device):
    module = made(networks.mlp, device)
    outputs, J = reference(module, TABLE)
    hidden, of_outputs = J[:, 0, 25:30], networks.softmax_ggn(outputs, J[..., 40:])
    blocks = linalg.block_diag(np.kron(of_outputs, hidden.T @ hidden / 12), of_outputs)
    post = po.laplace(module, TABLE, LABELS, subset="last_layer", curvature="kfac", **CLASSES)
    close(post.kernel(TABLE), networks.kernel(J[..., 25:], blocks + 2 * np.eye(18)))
