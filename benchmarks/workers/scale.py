"""One default fit of a simulated table, scored on new rows."""

import time

import numpy as np
from scipy import stats

import posterity as po
from benchmarks.harness import report, settings

SCORED = 10_000


def simulate(rows, seed):
    """Friedman's first function of ten columns, with noise that grows along the sixth."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 10))
    a, b, c, d, e, f = X.T[:6]
    mean, sd = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e, 0.5 + f
    return X, mean, mean + sd * rng.normal(size=rows)


def main():
    given = settings()
    X, _, y = simulate(given["rows"], 0)
    started = time.perf_counter()
    regressor = po.BayesianRegressor(effort=given["effort"]).fit(X, y)
    fitting = time.perf_counter() - started
    X, mean, y = simulate(SCORED, 1)
    pred = regressor.predict_dist(X)
    lower, upper = pred.interval(0.9, of="function")
    report(
        method=regressor.posterior_.method,
        verdict=regressor.diagnose().verdict,
        fitting=fitting,
        sampling=regressor.posterior_.seconds,
        lost=np.mean(stats.norm.logpdf(y, mean, 0.5 + X[:, 5])) - po.scores.log_density(pred, y),
        coverage=po.scores.coverage(pred, y),
        function_coverage=np.mean((lower <= mean) & (mean <= upper)),
    )


if __name__ == "__main__":
    main()
