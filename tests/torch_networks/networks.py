"""Small modules, and their Jacobians by plain autograd in float64."""

import copy

import numpy as np
import torch
from numpy.testing import assert_allclose
from torch import nn

RNG = np.random.default_rng(0)
TABLE, IMAGES = RNG.normal(size=(12, 4)), RNG.normal(size=(12, 2, 5, 5))
SERIES, IDS = RNG.normal(size=(12, 5, 4)), RNG.integers(0, 7, (12, 5))


def mlp():
    return nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Dropout(0.5), nn.Linear(5, 3))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(2, 4, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2))
        self.norm, self.second = nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3, padding="same", bias=False)
        self.grouped, self.head = nn.Conv2d(4, 2, 1, groups=2), nn.Linear(2, 3)
        self.norm.running_mean += 0.3

    def forward(self, x):
        x = self.norm(self.first(x)).relu_()
        return self.head(self.grouped(x + self.second(x).tanh()).mean((2, 3)))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(7, 4, padding_idx=0), nn.Embedding(9, 4)
        layer = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 1), nn.Linear(4, 3)

    def tags(self, ids, mask=None):
        x = self.words(ids) + self.places(torch.arange(ids.shape[1], device=ids.device))
        return self.encoder(x, src_key_padding_mask=None if mask is None else mask == 0)

    def forward(self, ids):
        return self.head(self.tags(ids).mean(1))


class Tagger(Transformer):
    """Takes and gives what a Hugging Face model does."""

    def forward(self, input_ids, attention_mask=None, labels=None, **options):
        return {"logits": self.head(self.tags(input_ids, attention_mask)), "hidden": None}


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(4, 3, batch_first=True), nn.Linear(3, 3)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


class Odd(nn.Module):
    """A layer used twice, a weight also read by hand, one never read, and time before batch."""

    def __init__(self):
        super().__init__()
        self.twice, self.tied, self.unused = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(1, 1)
        self.conv, self.out = nn.Conv1d(4, 4, 2), nn.Parameter(torch.randn(4, 3))
        self.head = nn.utils.parametrizations.weight_norm(nn.Linear(3, 3))

    def forward(self, x):
        x = self.twice(self.twice(x.swapaxes(0, 1).contiguous()).tanh())
        x = self.conv((self.tied(x) * self.tied.weight[0]).permute(1, 2, 0))
        return self.head(x.mean(2) @ self.out)


CASES = {
    "mlp": (mlp, TABLE),
    "residual": (Residual, IMAGES),
    "transformer": (Transformer, IDS),
    "recurrent": (Recurrent, SERIES),
    "odd": (Odd, SERIES),
}


def made(make, device="cpu", seed=0):
    torch.manual_seed(seed)
    return make().to(device)


def reference(module, *inputs):
    """Outputs (rows, width), and their Jacobian (rows, width, weights that are not frozen)."""
    module = copy.deepcopy(module).cpu().double().eval()
    outputs = module(*map(torch.as_tensor, inputs))
    outputs = outputs["logits"] if isinstance(outputs, dict) else outputs
    outputs = outputs.reshape(-1, outputs.shape[-1])
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    rows = [
        torch.autograd.grad(one, weights, retain_graph=True, materialize_grads=True)
        for one in outputs.ravel()
    ]
    jacobian = torch.stack([torch.cat([part.ravel() for part in row]) for row in rows])
    return outputs.detach().numpy(), jacobian.numpy().reshape(*outputs.shape, -1)


def softmax_ggn(outputs, jacobian):
    p = torch.tensor(outputs).softmax(1).numpy()
    middle = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None])
    return np.tensordot(jacobian, middle @ jacobian, [(0, 1), (0, 1)])


def kernel(jacobian, precision):
    return np.tensordot(jacobian @ np.linalg.inv(precision), jacobian, (2, 2))


def close(found, expected, tolerance=1e-4):
    assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def codes(post, *rows):
    return {finding.code for finding in post.diagnose(*rows).findings}
