"""Make a trained convolutional classifier of scikit-learn's digits Bayesian.

It is trained on the digits 0 to 6. The 7s, 8s and 9s show what it does with the unknown.

    python examples/digits_laplace.py [--out DIR]
"""

import jax
import numpy as np
import optax
import pandas as pd
from _study import Study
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


def row(post, X, y, unseen):
    pred = post.predict(X)
    found = po.scores.summary(pred, y)
    is_unseen = np.repeat([0, 1], [len(X), len(unseen)])
    auc = roc_auc_score(is_unseen, np.concatenate([pred.entropy, post.predict(unseen).entropy]))
    return {"NLL": -found["log_density"], "ECE": found["ece"], "AUC": auc}


def main():
    study, digits = Study("digits", __doc__.splitlines()[0]), load_digits()
    X, y = (digits.images[..., None] / 16).astype(np.float32), digits.target
    known = np.random.default_rng(0).permutation(np.flatnonzero(y < KNOWN))
    train, validation, test = ((X[rows], y[rows]) for rows in np.split(known, [600, 900]))
    network = trained(*train)

    post = po.laplace(network, *train, likelihood="categorical")
    posteriors = {
        # So tight a prior leaves the trained weights alone.
        "network": post.calibrate(prior_precision=1e12),
        "evidence alone": post.calibrate(objective="evidence"),
        "default": post,
        "`validation=`": po.laplace(
            network, *train, likelihood="categorical", validation=validation
        ),
    }
    rows = {name: row(one, *test, X[y >= KNOWN]) for name, one in posteriors.items()}
    study.table("scores", pd.DataFrame(rows).T, dict.fromkeys(["NLL", "ECE", "AUC"], ".3f"))


if __name__ == "__main__":
    main()
