"""The default beside an exact Gaussian process, on a few rows of smooth functions."""

import warnings

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import posterity as po
from benchmarks.harness import write_table

SEEDS, TESTED, NOISE = 4, 2000, 0.02


def branin(u):
    a, b = 15 * u[:, 0] - 5, 15 * u[:, 1]
    valley = b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def friedman(u):
    a, b, c, d, e = u.T
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def bumps(u):
    near, far = (np.sum((u - centre) ** 2, axis=1) for centre in (0.3, 0.75))
    return np.exp(-6 * near) + 0.7 * np.exp(-8 * far)


TABLES = [
    ("Branin", branin, 2, 30),
    ("Branin", branin, 2, 100),
    ("Friedman's first", friedman, 5, 40),
    ("Friedman's first", friedman, 5, 200),
    ("two bumps", bumps, 3, 40),
]


def measure(function, inputs, rows, seed):
    """Our RMSE and the GP's, in sds of the target, and our coverage."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows + TESTED, inputs))
    sd = function(X).std()
    y = rng.normal(function(X), NOISE * sd)
    pred = po.BayesianRegressor(random_state=seed).fit(X[:rows], y[:rows]).predict_dist(X[rows:])
    kernel = 1.0 * kernels.Matern(np.ones(inputs), nu=2.5) + kernels.WhiteKernel(1e-2)
    peer = GaussianProcessRegressor(
        kernel, normalize_y=True, n_restarts_optimizer=2, random_state=0
    )
    means = pred.mean, peer.fit(X[:rows], y[:rows]).predict(X[rows:])
    errors = [np.sqrt(np.mean((mean - y[rows:]) ** 2)) / sd for mean in means]
    return *errors, po.scores.coverage(pred, y[rows:])


def main():
    warnings.simplefilter("ignore")
    found = np.array([[measure(*one[1:], seed) for seed in range(SEEDS)] for one in TABLES])
    ours, theirs, coverage = found.mean(axis=1).T
    write_table(
        "smooth",
        ["function", "rows", "our RMSE", "the GP's", "90% coverage"],
        [
            [name, rows, f"{ours[at]:.3f}", f"{theirs[at]:.3f}", f"{coverage[at]:.2f}"]
            for at, (name, _, _, rows) in enumerate(TABLES)
        ],
        note=(
            f"Means of {SEEDS} seeds. Ours over the GP's has a geometric mean of "
            f"{np.exp(np.log(ours / theirs).mean()):.2f}."
        ),
        packages=["scikit-learn"],
    )


if __name__ == "__main__":
    main()
