"""One default fit of a simulated table, and the prediction of as many new rows."""

import time

import numpy as np

import posterity as po
from benchmarks.harness import report, settings

SCORED = 10_000


def simulate(rows, seed):
    """Friedman's first function of ten columns, with noise that grows along the sixth."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 10))
    a, b, c, d, e, f = X.T[:6]
    mean, sd = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e, 0.5 + f
    noise = rng.normal(size=rows)
    return X, mean + sd * noise, -0.5 * noise**2 - np.log(sd * np.sqrt(2 * np.pi))


def main():
    rows = settings()["rows"]
    X, y, _ = simulate(rows, 0)
    started = time.perf_counter()
    regressor = po.BayesianRegressor().fit(X, y)
    fitting = time.perf_counter() - started
    X, y, best = simulate(rows, 1)
    started = time.perf_counter()
    regressor.predict(X, return_std=True)
    predicting = time.perf_counter() - started
    pred = regressor.predict_dist(X[:SCORED])
    report(
        method=regressor.posterior_.method,
        verdict=regressor.diagnose().verdict,
        fitting=fitting,
        predicting=predicting,
        loss=best[:SCORED].mean() - po.scores.log_density(pred, y[:SCORED]),
        coverage=po.scores.coverage(pred, y[:SCORED]),
    )


if __name__ == "__main__":
    main()
