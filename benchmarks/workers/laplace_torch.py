"""The timed jobs of benchmarks/laplace_torch.py. The runs that compare answers warm both sides."""

import importlib
import sys
import time
import warnings

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import posterity as po
from benchmarks.harness import report, settings

NEW_ROWS, COMPARED_ROWS = 200, 10
SUBSETS, CURVATURES = {None: "all", "last_layer": "last_layer"}, {"full": "full", "kfac": "kron"}


def mlp(inputs, hidden, classes):
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, classes)), [inputs]


def cnn(features, classes):
    layers = [nn.Conv2d(3, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()]
    layers += [nn.Flatten(), nn.Linear(512, features), nn.ReLU(), nn.Linear(features, classes)]
    return nn.Sequential(*layers), [3, 16, 16]


JOBS = {
    "full, MLP, 10 classes": (lambda: mlp(64, 32, 10), None, "full"),
    "full, MLP, 100": (lambda: mlp(16, 12, 100), None, "full"),
    "KFAC, CNN, 10": (lambda: cnn(64, 10), None, "kfac"),
    "KFAC, MLP, 100": (lambda: mlp(64, 128, 100), None, "kfac"),
    "last layer, full, CNN, 10": (lambda: cnn(128, 10), "last_layer", "full"),
    "last layer, KFAC, CNN, 10": (lambda: cnn(128, 10), "last_layer", "kfac"),
    "last layer, KFAC, CNN, 100": (lambda: cnn(128, 100), "last_layer", "kfac"),
}


def trained(make, rows):
    """On rows scattered round a centre for each class."""
    torch.manual_seed(0)
    module, shape = make()
    classes = module[-1].out_features
    y = torch.randint(classes, [rows + NEW_ROWS])
    centres = torch.randn(classes, *shape)
    X = 4 * centres[y] / centres[0].numel() ** 0.5 + torch.randn(len(y), *shape)
    optimizer = torch.optim.Adam(module.parameters(), 3e-3)
    for batch in torch.randint(rows, [200, 64]):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(X[batch]), y[batch]).backward()
        optimizer.step()
    return module.eval(), DataLoader(TensorDataset(X[:rows], y[:rows]), 128), X[rows:]


def cpu_seconds(job):
    started = time.process_time()
    job()
    return time.process_time() - started


def measure(peer, module, loader, new, subset, curvature):
    def our_fit(**options):
        options |= {"subset": subset, "curvature": curvature}
        return po.laplace(module, loader, likelihood="categorical", **options)

    def their_fit():
        fitted = peer.Laplace(module, "classification", SUBSETS[subset], CURVATURES[curvature])
        fitted.fit(loader)
        return fitted

    def theirs():
        fitted = their_fit()
        fitted.optimize_prior_precision("glm", prior_structure="scalar")
        return [fitted(batch) for batch in new.split(20)]

    post, fitted, some = our_fit(prior_precision=1.0), their_fit(), new[:COMPARED_ROWS]
    variances = np.einsum("roo->ro", fitted._glm_predictive_distribution(some)[1].numpy())
    jobs = lambda: our_fit().predict(new, link="probit").probs, theirs
    return {
        "weights": fitted.n_params,
        "evidence": abs(post.log_evidence / float(fitted.log_marginal_likelihood()) - 1),
        "variance": np.abs(np.einsum("roro->ro", post.kernel(some)) / variances - 1).max(),
        "seconds": [cpu_seconds(job) for job in jobs],
    }


def main():
    given = settings()
    sys.path.append(given["peer"])
    peer, jobs = importlib.import_module("laplace"), []
    warnings.simplefilter("ignore")
    for name, (make, subset, curvature) in list(JOBS.items())[-2 * given["smoke"] :]:
        job = trained(make, 200 if given["smoke"] else 2000)
        jobs.append({"name": name, **measure(peer, *job, subset, curvature)})
    report(jobs=jobs)


if __name__ == "__main__":
    main()
