"""Make a trained convolutional classifier of scikit-learn's digits Bayesian.

It is trained on the digits 0 to 6. The 7s, 8s and 9s show what it does with the unknown.

    python examples/digits_laplace.py [--out DIR]
"""

import argparse
from pathlib import Path

import jax
import numpy as np
import optax
from flax import nnx
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

import posterity as po

KNOWN = 7


class ConvNet(nnx.Module):
    def __init__(self, rngs):
        self.first = nnx.Conv(1, 8, (3, 3), rngs=rngs)
        self.second = nnx.Conv(8, 8, (3, 3), strides=2, rngs=rngs)
        self.head = nnx.Linear(4 * 4 * 8, KNOWN, rngs=rngs)

    def __call__(self, images):
        features = nnx.relu(self.second(nnx.relu(self.first(images))))
        return self.head(features.reshape(len(images), -1))


def trained(X, y, steps=3000):
    graph, params = nnx.split(ConvNet(nnx.Rngs(0)))
    optimizer = optax.adam(5e-3)
    state, rng = optimizer.init(params), np.random.default_rng(0)

    def loss(params, X, y):
        logits = nnx.merge(graph, params)(X)
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    @jax.jit
    def step(params, state, X, y):
        updates, state = optimizer.update(jax.grad(loss)(params, X, y), state)
        return optax.apply_updates(params, updates), state

    for rows in rng.integers(len(y), size=(steps, 32)):
        params, state = step(params, state, X[rows], y[rows])
    return nnx.merge(graph, params)


def row(name, pred, y, unseen):
    found = po.scores.summary(pred, y)
    entropies = [pred.entropy, unseen.entropy]
    is_unseen = np.repeat([0, 1], [len(pred), len(unseen)])
    numbers = [found["accuracy"], -found["log_density"], found["ece"], *map(np.mean, entropies)]
    numbers.append(roc_auc_score(is_unseen, np.concatenate(entropies)))
    return f"| {name} | {' | '.join(f'{number:.3f}' for number in numbers)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, help="also write the table to digits.txt there")
    out = parser.parse_args().out

    digits = load_digits()
    X, y = (digits.images[..., None] / 16).astype(np.float32), digits.target

    train, validation, test = np.split(np.flatnonzero(y < KNOWN), [600, 900])
    unseen = X[y >= KNOWN]
    network = trained(X[train], y[train])

    post = po.laplace(network, X[train], y[train], likelihood="categorical")
    last = po.laplace(network, X[train], y[train], likelihood="categorical", subset="last_layer")
    held_out = X[validation], y[validation]
    posteriors = {
        # So tight a prior leaves the trained weights alone.
        "trained network": last.calibrate(prior_precision=1e12),
        "all weights, default": post,
        "all weights, by held-out NLL": post.calibrate(*held_out),
        "last layer, default": last,
        "last layer, by held-out NLL": last.calibrate(*held_out),
    }
    lines = [
        "| | accuracy | NLL | ECE | entropy | entropy, unseen digits | AUC of entropy |",
        "| --- " * 7 + "|",
        *(row(k, p.predict(X[test]), y[test], p.predict(unseen)) for k, p in posteriors.items()),
    ]
    print("\n".join(lines))
    if out:
        out.mkdir(parents=True, exist_ok=True)
        (out / "digits.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
