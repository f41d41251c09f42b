"""One row of benchmarks/laplace_scale.py."""

import time
from itertools import pairwise

import jax
import numpy as np

import posterity as po
from benchmarks.harness import report, settings


def network(x, layers):
    for layer in layers[:-1]:
        x = jax.nn.relu(x @ layer["weight"] + layer["bias"])
    return x @ layers[-1]["weight"] + layers[-1]["bias"]


def main():
    given, rng = settings(), np.random.default_rng(0)
    sizes, rows = given["sizes"], given["rows"]
    layers = [
        {"weight": rng.normal(0, (2 / a) ** 0.5, (a, b)), "bias": np.zeros(b)}
        for a, b in pairwise(sizes)
    ]
    X = rng.standard_normal((rows + 1000, sizes[0]), np.float32)
    logits = np.asarray(jax.vmap(network, (0, None))(X[:rows], layers))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    batches = [
        (X[:rows][start : start + 500], y[start : start + 500]) for start in range(0, rows, 500)
    ]

    started = time.perf_counter()
    post = po.laplace(network, batches, params=layers, likelihood="categorical", **given["options"])
    fitted = time.perf_counter()
    probs = post.predict(X[rows:]).probs
    assert np.isfinite(probs).all()
    report(fit=fitted - started, predict=time.perf_counter() - fitted)


main()
