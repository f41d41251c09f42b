"""Exact Laplace beside laplax, on an 8-50-50-1 network and 927 rows of the concrete data.

python -m benchmarks.laplace_speed [--repeats N] [--smoke]
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPRegressor

from benchmarks.harness import ROOT, Peer, mean_se, run_worker, write_table

LAPLAX = Peer("laplax", ("laplax", "jax"))
WORKER = "benchmarks/workers/laplace_speed.py"


def prepare(path, width):
    """The rows and the trained weights that both sides start from."""
    rng = np.random.default_rng(0)
    table = rng.permutation(np.loadtxt(ROOT / "examples/concrete.csv", delimiter=",", skiprows=1))
    table = (table - table[:927].mean(axis=0)) / table[:927].std(axis=0)
    X, y = table[:, :-1], table[:, -1:]
    network = MLPRegressor(
        hidden_layer_sizes=(width, width), activation="tanh", max_iter=1000, random_state=0
    ).fit(X[:927], y[:927, 0])
    arrays = {"X": X[:927], "y": y[:927], "X_val": X[927:], "y_val": y[927:]}
    arrays["X_new"] = X[:1000] + 0.1 * rng.normal(size=(1000, 8))
    for layer, (weight, bias) in enumerate(zip(network.coefs_, network.intercepts_, strict=True)):
        arrays |= {f"w{layer}": weight, f"b{layer}": bias}
    np.savez(path, **{name: array.astype(np.float32) for name, array in arrays.items()})


def measure(job, repeats):
    """For each side: the seconds of first calls, those of later calls, and the predicted sds."""
    found = {}
    for side, peer in (("posterity", None), ("laplax", LAPLAX)):
        runs = [run_worker(WORKER, {**job, "side": side}, peer=peer) for _ in range(repeats)]
        warm = [statistics.median(run["seconds"][1:]) for run in runs]
        found[side] = [run["seconds"][0] for run in runs], warm, np.array(runs[0]["sd"])
    return found["posterity"], found["laplax"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=1, help="fresh processes for each figure")
    parser.add_argument("--smoke", action="store_true", help="a tiny job, to check the set-up")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "job.npz")
        prepare(file, 8 if options.smoke else 50)
        jobs = {
            "fit, 50-point calibration, 1,000 predictions": (3 if options.smoke else 50, 2),
            "fit, 1,000 predictions (laplax in `jax.jit`)": (0, 4),
        }
        for name, (grid, calls) in jobs.items():
            ours, theirs = measure({"file": file, "grid": grid, "calls": calls}, options.repeats)
            for index, call in enumerate(("first", "warm")):
                ratio = statistics.fmean(theirs[index]) / statistics.fmean(ours[index])
                rows.append(
                    [name, call, mean_se(ours[index]), mean_se(theirs[index]), f"{ratio:.1f}×"]
                )
    gap = np.abs(theirs[2] / ours[2] - 1).max()
    write_table(
        "laplace_speed",
        ["job", "call", "posterity (s)", "laplax (s)", "ratio"],
        rows,
        note=(
            "An 8-50-50-1 tanh network on 927 rows, with full curvature; calibration is by NLL on "
            "103 rows. Each side runs in a fresh process with the persistent cache off. A first "
            "call includes compilation but not imports, and posterity's times include its "
            f"diagnosis. Without calibration, the two sides' sds of f differ by at most {gap:.2%}."
        ),
        peers=[LAPLAX],
        publish=not options.smoke,
    )


if __name__ == "__main__":
    main()
