"""Prediction quality of `BayesianRegressor()`, with no options, on the UCI regression sets.

DIR holds NAME.npz with `X`, `y` and `test` (one row of held-out indices a split) and, for --gaps,
`gap_test`. The splits are those of Hernández-Lobato & Adams (2015) and Foong et al. (2019).
"""

import argparse
import time
from pathlib import Path

import numpy as np

import posterity as po
from benchmarks.harness import mean_se, write_table

# Splits to run; None is all of them.
SETS = {
    "concrete": None,
    "energy": None,
    "yacht": None,
    "wine": None,
    "power": 5,
    "kin8nm": 5,
    "protein": 2,
}
GAP_SETS = ("concrete", "energy")


def scores(data, test, **options):
    X, y = data["X"], data["y"].ravel()
    train = np.setdiff1d(np.arange(len(y)), test)
    started = time.perf_counter()
    regressor = po.BayesianRegressor(progress=False, **options).fit(X[train], y[train])
    seconds = time.perf_counter() - started
    pred, y = regressor.predict_dist(X[test]), y[test]
    result = {
        "log density": po.scores.log_density(pred, y),
        "RMSE": po.scores.rmse(pred, y),
        "90% coverage": po.scores.coverage(pred, y),
        "flagged outside": pred.outside.mean(),
        "seconds a fit": seconds,
    }
    if np.all(y == np.round(y)):
        result["log mass"] = np.log(pred.cdf(y + 0.5) - pred.cdf(y - 0.5)).mean()
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--gaps", action="store_true", help="hold out gaps, not random rows")
    parser.add_argument("--sets", nargs="+", choices=list(SETS))
    args = parser.parse_args()
    columns = {"log density": 3, "RMSE": 3, "90% coverage": 3, "flagged outside": 2}
    rows, notes = [], ["Means ± standard errors over splits, in the target's units."]
    for name in args.sets or (GAP_SETS if args.gaps else SETS):
        data = dict(np.load(args.data / f"{name}.npz"))
        splits = data["gap_test"] if args.gaps else data["test"][: SETS[name]]
        results = [scores(data, test) for test in splits]
        cells = [mean_se([r[key] for r in results], digits) for key, digits in columns.items()]
        seconds = np.median([r["seconds a fit"] for r in results])
        rows.append([name, f"{len(data['y']):,}", len(splits), *cells, f"{seconds:.1f}"])
        print(*rows[-1], sep=" | ", flush=True)
        if all("log mass" in r for r in results):
            notes.append(
                f"The target of {name} is a whole number; its log(F(y + ½) − F(y − ½)) is "
                f"{mean_se([r['log mass'] for r in results], 3)}."
            )
    notes.append("Seconds are the median wall time in one process, so mostly without compilation.")
    header = ["set", "rows", "splits", *columns, "seconds a fit"]
    write_table("gaps" if args.gaps else "uci", header, rows, note=" ".join(notes))


if __name__ == "__main__":
    main()
