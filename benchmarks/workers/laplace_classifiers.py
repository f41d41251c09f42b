"""The five classifiers of benchmarks/laplace_torch.py, on scikit-learn's digits 0 to 6."""

import importlib
import sys
import warnings

import numpy as np
import torch
from scipy import optimize, special
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import posterity as po
from benchmarks.harness import report, settings

KNOWN = 7


def cnn():
    layers = nn.Conv2d(1, 8, 3, 1, 1), nn.ReLU(), nn.Conv2d(8, 8, 3, 2, 1), nn.ReLU()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128, KNOWN))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()

        def unit(inputs, stride=1):
            return nn.Sequential(nn.Conv2d(inputs, 8, 3, stride, 1, bias=False), nn.BatchNorm2d(8))

        self.stem, self.block = unit(1, 2), nn.Sequential(unit(8), nn.ReLU(), unit(8))
        self.head = nn.Linear(32, KNOWN)

    def forward(self, images):
        x = self.stem(images).relu()
        return self.head(nn.functional.avg_pool2d((x + self.block(x)).relu(), 2).flatten(1))


class Transformer(nn.Module):
    """Each row of pixels is a token."""

    def __init__(self):
        super().__init__()
        self.rows, self.places = nn.Linear(8, 16), nn.Embedding(8, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 16, dropout=0, batch_first=True)
        self.head = nn.Linear(16, KNOWN)

    def forward(self, images):
        return self.head(self.layer(self.rows(images[:, 0]) + self.places(torch.arange(8))).mean(1))


def mlp():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, KNOWN))


NETWORKS = {
    "CNN": (cnn, 0),
    "residual CNN, batch norm": (Residual, 0),
    "transformer": (Transformer, 0),
    "MLP": (mlp, 0),
    "MLP, 20% random labels": (mlp, 0.2),
}


def trained(make, X, y, steps):
    module = make()
    optimizer = torch.optim.Adam(module.parameters(), 5e-3, fused=True)
    for batch in torch.randint(len(y), [steps, 32]):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(X[batch]), y[batch]).backward()
        optimizer.step()
    return module.eval()


def nll(probs, y):
    return -np.log(np.asarray(probs)[np.arange(len(y)), y.numpy()]).mean()


def auc(predict, known, unseen):
    entropies = [special.entr(predict(X)).sum(axis=1) for X in (known, unseen)]
    return roc_auc_score(np.repeat([0, 1], [len(known), len(unseen)]), np.concatenate(entropies))


def measure(peer, make, random_share, seed, steps):
    torch.manual_seed(seed)
    digits = load_digits()
    X, y = torch.tensor(digits.images[:, None] / 16).float(), torch.tensor(digits.target)
    known = np.random.default_rng(seed).permutation(np.flatnonzero(y < KNOWN))
    train, held_out, test = ((X[rows], y[rows]) for rows in np.split(known, [600, 900]))
    random = torch.rand(600) < random_share
    train[1][random] = torch.randint(KNOWN, [int(random.sum())])
    module = trained(make, *train, steps)

    def network(X, temperature=1.0):
        return (module(X).detach().double() / temperature).softmax(1).numpy()

    def held_out_nll(log):
        return nll(network(held_out[0], np.exp(log)), held_out[1])

    temperature = np.exp(optimize.minimize_scalar(held_out_nll, bounds=(-3, 4)).x)
    post = po.laplace(module, *train, likelihood="categorical")
    tuned = post.calibrate(*held_out)  # as validation= does, from the same decomposition
    theirs = peer.Laplace(module, "classification")
    theirs.fit(DataLoader(TensorDataset(*train), 128))
    theirs.optimize_prior_precision("glm", prior_structure="scalar")
    return {
        "network": nll(network(test[0]), test[1]),
        "default": nll(post.predict(test[0]).probs, test[1]),
        "peer": nll(theirs(test[0]), test[1]),
        "scaled": nll(network(test[0], temperature), test[1]),
        "validation": nll(tuned.predict(test[0]).probs, test[1]),
        "network_auc": auc(network, test[0], X[y >= KNOWN]),
        "default_auc": auc(lambda X: post.predict(X).probs, test[0], X[y >= KNOWN]),
    }


def main():
    given = settings()
    sys.path.append(given["peer"])
    peer, steps = importlib.import_module("laplace"), 20 if given["smoke"] else 2000
    warnings.simplefilter("ignore")
    results = {
        name: [measure(peer, *network, seed, steps) for seed in range(given["seeds"])]
        for name, network in list(NETWORKS.items())[: 1 if given["smoke"] else None]
    }
    report(results=results)


if __name__ == "__main__":
    main()
