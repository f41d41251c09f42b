"""Prediction quality of `BayesianRegressor()`, with no options, on the UCI regression sets.

DIR holds NAME.npz with `X`, `y` and `test` (one row of held-out indices a split) and, for the gaps,
`gap_test`. The splits are those of Hernández-Lobato & Adams (2015) and Foong et al. (2019). Each
fit is kept under build/benchmarks as it finishes.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

import posterity as po
from benchmarks.harness import kept, mean_se, write_table

# The number of splits to run; None is all of them.
SETS = dict.fromkeys(("concrete", "energy", "yacht", "wine"))
SETS |= {"power": 5, "kin8nm": 5, "protein": 2, "concrete-gaps": None, "energy-gaps": None}


def scores(data, test, effort):
    X, y = data["X"], data["y"].ravel()
    train = np.setdiff1d(np.arange(len(y)), test)
    regressor = po.BayesianRegressor(effort=effort, progress=False).fit(X[train], y[train])
    pred, y = regressor.predict_dist(X[test]), y[test]
    return {
        name: float(getattr(po.scores, name)(pred, y))
        for name in ("log_density", "rmse", "coverage")
    }


def table_row(name, folder, quick, resume):
    file, _, gaps = name.partition("-")
    data, effort = dict(np.load(folder / f"{file}.npz")), "quick" if quick else "default"
    splits = data["gap_test" if gaps else "test"][: 1 if quick else SETS[name]]
    runs = [
        kept(f"{'quick/' * quick}uci/{name}-{i}", partial(scores, data, test, effort), reuse=resume)
        for i, test in enumerate(splits)
    ]
    density, error, covered = ([run[key] for run in runs] for key in runs[0])
    digits = 2 if np.mean(error) > 1 else 3
    return [name, mean_se(density), mean_se(error, digits), f"{np.mean(covered):.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--sets", nargs="+", choices=list(SETS), help="only these; not published")
    parser.add_argument("--resume", action="store_true", help="keep the finished fits")
    parser.add_argument("--quick", action="store_true", help="one short fit each; not published")
    args = parser.parse_args()
    write_table(
        "uci",
        ["set", "log density", "RMSE", "90% coverage"],
        [table_row(name, args.data, args.quick, args.resume) for name in args.sets or SETS],
        publish=not (args.sets or args.quick),
    )


if __name__ == "__main__":
    main()
