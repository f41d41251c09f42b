"""Modules written in unusual ways give the plain module's answer, or are refused."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_networks.networks import TABLE, close, made

import posterity as po

pytestmark = pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
LABELS = np.arange(12) % 3
CLASSES = {"likelihood": "categorical", "prior_precision": 2.0}
GLOBAL = {}


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Dropout())
        self.head = nn.Linear(5, 3)

    def features(self, x):
        return self.body(x)

    def forward(self, x):
        return self.head(self.features(x))


def closure():
    module = Plain()
    module.features = lambda x: module.body(x)
    return module


def compiled():
    module = Plain()
    module.forward = torch.compile(module.forward)
    return module


class Checkpointed(Plain):
    def __init__(self, reentrant):
        super().__init__()
        self.reentrant = reentrant

    def features(self, x):
        return checkpoint(self.body, x, use_reentrant=self.reentrant)


class Untidy(Plain):
    def __init__(self):
        super().__init__()
        self.register_buffer("phase", torch.full((5,), 1j))
        self.register_buffer("graph", torch.eye(5).to_sparse())
        self.register_buffer("ones", torch.ones(1).expand(5))
        self.seen = {"all": [self.head(torch.ones(5))]}
        self.history = []

    def train(self, mode=True):
        super().train(mode)

    def features(self, x):
        self.last = self.body(x)
        self.history.append(self.last)
        return self.last @ self.graph.to_dense() * self.phase.imag * self.ones


class Autocast(Plain):
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            return super().forward(x)


def accelerated():
    accelerate = pytest.importorskip("accelerate")
    return accelerate.Accelerator(mixed_precision="bf16", cpu=True).prepare(Plain())


@pytest.fixture(scope="module")
def expected():
    return po.laplace(made(Plain), TABLE, LABELS, **CLASSES).kernel(TABLE)


HABITS = {
    "closure": closure,
    "compiled": compiled,
    "reentrant": partial(Checkpointed, True),
    "checkpointed": partial(Checkpointed, False),
    "untidy": Untidy,
    "autocast": Autocast,
    "accelerated": accelerated,
}


@pytest.mark.parametrize("name", HABITS)
def test_the_answer_is_the_plain_modules_and_survives_a_file(name, expected, tmp_path):
    torch.manual_seed(0)
    module = HABITS[name]()
    before = copy.deepcopy(module.body.state_dict())
    post = po.laplace(module, TABLE, LABELS, **CLASSES)
    close(post.kernel(TABLE), expected)
    assert all(torch.equal(value, before[key]) for key, value in module.body.state_dict().items())
    post.save(tmp_path / "m")
    close(po.load(tmp_path / "m", network=HABITS[name]()).kernel(TABLE), expected)
    if name == "untidy":
        close(pickle.loads(pickle.dumps(post)).kernel(TABLE), expected)


def test_a_layer_reached_through_a_global_is_refused_before_it_runs():
    module = GLOBAL["module"] = made(Plain)
    module.features = lambda x: GLOBAL["module"].body(x)
    with pytest.raises(po.PosterityError, match=r"reaches body\.0\.weight"):
        po.laplace(module, TABLE, LABELS, **CLASSES)
    assert module.body[1].num_batches_tracked == 0


@pytest.mark.parametrize("share", [1.0, 0.5])
def test_weights_whose_gradients_are_cut_off_are_named(share):
    class Cut(Plain):
        def features(self, x):
            return torch.lerp(self.body(x), self.body(x).detach(), share)

    with pytest.raises(po.PosterityError, match=r"When body\.0\.weight.*body\.1\.bias are moved"):
        po.laplace(made(Cut), TABLE, LABELS, **CLASSES)
    po.laplace(made(Cut), TABLE, LABELS, subset="head.*", **CLASSES)


def test_a_network_that_sits_on_its_kinks_passes_the_check():
    module = made(lambda: nn.Sequential(nn.Linear(4, 50), nn.ReLU(), nn.Linear(50, 3)))
    nn.init.zeros_(module[0].bias)
    assert (
        po.laplace(module, TABLE * (np.arange(12) > 1)[:, None], LABELS, **CLASSES).log_evidence < 0
    )


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs PyTorch 2.9")
def test_low_precision_products_are_off_during_a_fit_and_on_after_it(expected, request):
    settings, during = (torch.backends.mkldnn.matmul, torch.backends.cuda.matmul), set()

    class Noting(Plain):
        def features(self, x):
            during.update(setting.fp32_precision for setting in settings)
            return self.body(x)

    for setting, low in zip(settings, ("bf16", "tf32"), strict=True):
        request.addfinalizer(partial(setattr, setting, "fp32_precision", "none"))
        setting.fp32_precision = low
    close(po.laplace(made(Noting), TABLE, LABELS, **CLASSES).kernel(TABLE), expected)
    assert during == {"ieee"}
    assert [setting.fp32_precision for setting in settings] == ["bf16", "tf32"]


def test_a_file_without_the_frozen_weights_is_small_and_knows_its_base(tmp_path):
    def make():
        return nn.Sequential(nn.Linear(4, 20_000), nn.Tanh(), nn.Linear(20_000, 4), nn.Linear(4, 3))

    post = po.laplace(made(make), TABLE, LABELS, subset="last_layer", **CLASSES)
    post.save(tmp_path / "m", frozen=False)
    assert (tmp_path / "m").stat().st_size < 20_000
    base = made(make)
    nn.init.zeros_(base[3].weight)  # The file holds those.
    close(po.load(tmp_path / "m", network=base).predict(TABLE).probs, post.predict(TABLE).probs)
    with torch.no_grad():
        base[2].weight[0, 0] += 1e-6
    with pytest.raises(po.PosterityError, match=r"base model.*2\.weight"):
        po.load(tmp_path / "m", network=base)


def test_the_penalty_and_its_gradient_are_those_of_the_dense_precision():
    post = po.laplace(module := made(Plain), TABLE, LABELS, **CLASSES)
    ggn = po.curvature.operator(module, TABLE, LABELS, likelihood="categorical").dense()
    other, flat = made(Plain, seed=1), nn.utils.parameters_to_vector
    move = (flat(other.parameters()) - flat(module.parameters())).detach().numpy()
    (penalty := post.penalty(other)).backward()
    close(penalty.item(), move @ (ggn @ move + 2 * move) / 2)
    close(flat(weight.grad for weight in other.parameters()), ggn @ move + 2 * move)
    assert post.penalty(module) == 0
