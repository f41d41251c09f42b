"""The default regressor on many rows.

rows    time and peak memory at 10⁴, 10⁵ and 10⁶ rows
switch  minibatches beside full batches, on power and protein (needs --data)
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.harness import run_worker, write_table
from benchmarks.uci import scores


def by_rows():
    table = []
    for rows in (10**4, 10**5, 10**6):
        run = run_worker("benchmarks/workers/scale.py", {"rows": rows})
        seconds = [f"{run[key]:.1f}" for key in ("fitting", "predicting")]
        quality = [f"{run['loss']:.3f}", f"{run['coverage']:.3f}", run["verdict"]]
        table.append([f"{rows:,}", run["method"], *seconds, f"{run['peak_mb']:,.0f}", *quality])
    header = ["rows", "method", "fit, s", "predict, s", "peak MiB"]
    header += ["log density lost", "90% coverage", "verdict"]
    note = (
        "One run each, in a fresh process, compilation included, on ten simulated columns. "
        "Prediction is of the mean and sd of as many new rows. The log density lost is a row, "
        "against the law that made the data, on 10,000 of them."
    )
    write_table("scale", header, table, note=note)


def switch(folder):
    table = []
    columns = {"log density": 3, "RMSE": 3, "90% coverage": 3, "seconds a fit": 0}
    for name in ("power", "protein"):
        data = dict(np.load(folder / f"{name}.npz"))
        for method in ("mclmc", "sgmcmc"):
            result = scores(data, data["test"][0], method=method)
            cells = [f"{result[key]:.{digits}f}" for key, digits in columns.items()]
            table.append([name, f"{len(data['y']):,}", method, *cells])
    note = "`BayesianRegressor(method)` on the first split, one run each, compilation included."
    write_table("switch", ["set", "rows", "method", *columns], table, note=note)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=("rows", "switch"))
    parser.add_argument("--data", type=Path, metavar="DIR")
    args = parser.parse_args()
    if args.job == "rows":
        by_rows()
    elif args.data is None:
        parser.error("switch needs --data DIR, the folder with power.npz and protein.npz")
    else:
        switch(args.data)


if __name__ == "__main__":
    main()
