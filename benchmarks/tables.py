"""Held-out log score on five mixed tables, beside a linear model, gradient boosting and NGBoost.

    python -m benchmarks.tables --data DIR

DIR holds the CSV files of `stedy/Machine-Learning-with-R-datasets` that are named below.
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks import harness
from posterity._encoding.encoder import Encoder
from posterity._encoding.targets import target_kind
from posterity._errors import PosterityWarning
from posterity._io import tables

TARGETS = {
    "usedcars": "price",
    "insurance": "charges",
    "credit": "default",
    "wisc_bc_data": "diagnosis",
    "letterdata": "letter",
}
NGBOOST = harness.Peer("ngboost", ("ngboost", "scikit-learn"))
RIVALS = {"linear": "linear", "boosting": "gradient boosting", "ngboost": "NGBoost"}
LARGE_ROWS = 10_000
NOTE = (
    "Mean held-out log density or log probability a row; higher is better. In brackets: ours less "
    "that model's, ± the paired standard error over rows. Tables are cross-validated in {folds} "
    "folds, except that one of over {large:,} rows has one 80/20 split. Ours is the default "
    "estimator on the raw columns; the others get the features of our encoder. Linear is "
    "scikit-learn's `BayesianRidge` or `LogisticRegressionCV`. Gradient boosting is its histogram "
    "version with early stopping, and for numbers a Gaussian whose sd is the cross-validated "
    "error. NGBoost stops early on a fifth of the training rows; on a large table it is cut to 60 "
    "rounds at rate 0.15 on quarter batches, which understates it."
)


def write_folds(path: Path, target: str, folds: int, file: Path) -> tuple[bool, int]:
    """Save each fold's rows and features. Returns whether it classifies, and the rows tested."""
    frame = tables.read_table(path).frame
    classifies = target_kind(frame[target])[0] == "classification"
    X, y = frame.drop(columns=target), frame[target].to_numpy()
    y = np.unique(y, return_inverse=True)[1] if classifies else y.astype(float)
    large = len(y) > LARGE_ROWS
    splitter = (StratifiedKFold if classifies else KFold)(
        5 if large else folds, shuffle=True, random_state=0
    )
    pairs = list(splitter.split(X, y))[: 1 if large else None]
    arrays = {"y": y, "folds": len(pairs)}
    for fold, (train, test) in enumerate(pairs):
        with warnings.catch_warnings(action="ignore", category=PosterityWarning):  # Rare levels.
            features = Encoder.fit(X.iloc[train]).transform(X)
        arrays |= {f"train{fold}": train, f"test{fold}": test, f"features{fold}": features}
    np.savez(file, **arrays)
    return classifies, sum(len(test) for _, test in pairs)


def table_row(path: Path, target: str, folds: int, rivals: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "folds.npz")
        classifies, tested = write_folds(path, target, folds, file)
        given = {"table": path, "target": target, "folds": file, "classifies": classifies}
        scores = {}
        for library in ["posterity", *rivals]:
            result = harness.run_worker(
                "benchmarks/workers/mixed_tables.py",
                given | {"library": library, "large_rows": LARGE_ROWS},
                peer=NGBOOST if library == "ngboost" else None,
                # On tables this small, OpenMP's threads spend their time waiting for each other.
                env=None if library == "posterity" else {"OMP_NUM_THREADS": "1"},
            )
            scores[library] = np.array(result["log_scores"])
            mean = scores[library].mean()
            print(f"{path.stem}, {library}: {mean:.3f} ({result['cpu']:.0f} s)", file=sys.stderr)
    ours = scores.pop("posterity")
    cells = [f"{own.mean():.3f} ({harness.mean_se(ours - own, 3)})" for own in scores.values()]
    return [path.stem, f"{tested:,}", harness.mean_se(ours, 3), *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of the CSV files")
    parser.add_argument("--tables", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--folds", type=int, default=3)
    args = parser.parse_args()
    paths = {name: args.data.resolve() / f"{name}.csv" for name in args.tables}
    if absent := [str(path) for path in paths.values() if not path.is_file()]:
        parser.error(f"cannot find {', '.join(absent)}")
    whole = set(args.tables) == set(TARGETS) and set(args.rivals) == set(RIVALS)
    harness.write_table(
        "tables",
        ["table", "rows tested", "posterity", *(RIVALS[name] for name in args.rivals)],
        [table_row(path, TARGETS[name], args.folds, args.rivals) for name, path in paths.items()],
        note=NOTE.format(folds=args.folds, large=LARGE_ROWS),
        peers=[NGBOOST] if "ngboost" in args.rivals else [],
        packages=("posterity", "jax", "scikit-learn"),
        # A partial run must not replace the manual's table.
        folder=harness.TABLES if whole else harness.RESULTS,
    )


if __name__ == "__main__":
    main()
