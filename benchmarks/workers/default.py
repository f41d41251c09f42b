"""One regressor on one split: fit, then the mean and the log density of the test rows."""

import time

import numpy as np

from benchmarks.harness import report, settings


def posterity(options, seed):
    from posterity import BayesianRegressor

    def run(X, y, X_test, y_test):
        predictive = BayesianRegressor(**options, random_state=seed).fit(X, y).predict_dist(X_test)
        return predictive.mean, predictive.log_prob(y_test)

    return run


def bde(options, seed):
    from bde import BdeRegressor
    from bde.loss import GaussianNLL
    from scipy import special, stats

    def run(X, y, X_test, y_test):
        centre, spread = X.mean(axis=0), X.std(axis=0) + 1e-8
        regressor = BdeRegressor(**options, loss=GaussianNLL(), seed=seed)
        regressor.fit(x=(X - centre) / spread, y=((y - y.mean()) / y.std())[:, None])
        raw = np.asarray(regressor.predict((X_test - centre) / spread, raw=True), float)
        raw = raw.reshape(-1, len(X_test), 2)
        mean = y.mean() + y.std() * raw[..., 0]
        sd = y.std() * (np.logaddexp(0, raw[..., 1]) + 1e-6)  # As in its own likelihood.
        log_density = special.logsumexp(stats.norm.logpdf(y_test, mean, sd), axis=0)
        return mean.mean(axis=0), log_density - np.log(len(raw))

    return run


def ngboost(options, seed):
    from ngboost import NGBRegressor

    def run(X, y, X_test, y_test):
        regressor = NGBRegressor(**options, random_state=seed, verbose=False).fit(X, y)
        normal = regressor.pred_dist(X_test, max_iter=regressor.best_val_loss_itr + 1)
        return normal.loc, normal.logpdf(y_test)

    return run


def main():
    given = settings()
    library = {"posterity": posterity, "bde": bde, "ngboost": ngboost}[given["library"]]
    run = library(given["options"], given["seed"])
    with np.load(given["table"]) as table:
        X, y = table["X"], table["y"]
        test = np.isin(np.arange(len(y)), table["test"][given["seed"]])
    times = {"startup": time.time() - given["launched"]}
    for name in ("seconds", "warm") if given["library"] == "posterity" else ("seconds",):
        started = time.perf_counter()
        mean, log_density = run(X[~test], y[~test], X[test], y[test])
        times[name] = time.perf_counter() - started
    report(**times, lpd=np.mean(log_density), rmse=np.sqrt(np.mean((mean - y[test]) ** 2)))


if __name__ == "__main__":
    main()
