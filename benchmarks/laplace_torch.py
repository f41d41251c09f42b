"""Laplace on PyTorch classifiers beside laplace-torch: harm, agreement and CPU time.

python -m benchmarks.laplace_torch [--only classifiers|speed] [--seeds N] [--smoke]

It needs the `torch` extra.
"""

import argparse
import shutil
import subprocess
import sys

import numpy as np

from benchmarks.harness import PEERS, run_worker, write_table

VERSION = "0.5.1"
FOLDER = PEERS / "laplace-torch"
# Installed without dependencies, so that both sides run on this environment's PyTorch.
PACKAGES = (
    f"laplace-torch=={VERSION}",
    "backpack-for-pytorch==1.7.1",
    "curvlinops-for-pytorch==3.0.1",
    "einconv",
    "einops",
    "lightning-utilities",
    "linear-operator",
    "torchmetrics",
    "unfoldNd",
)


def install():
    if (FOLDER / f"laplace_torch-{VERSION}.dist-info").exists():
        return
    uv = shutil.which("uv")
    pip = [uv, "pip", "install", "-p", sys.executable] if uv else [sys.executable, "-m", "pip"]
    options = [] if uv else ["install"]
    options += ["--quiet", "--no-deps", "--target", str(FOLDER)]
    subprocess.run([*pip, *options, *PACKAGES], check=True)


def run(worker, **settings):
    script = f"benchmarks/workers/{worker}.py"
    return run_worker(script, {"peer": FOLDER, **settings}, cores=1, env={"OMP_NUM_THREADS": "1"})


def classifiers(seeds, smoke):
    results = run("laplace_classifiers", seeds=seeds, smoke=smoke)["results"]
    columns = {
        "NLL: network": "network",
        "default": "default",
        "laplace-torch": "peer",
        "temperature scaling": "scaled",
        "`validation=`": "validation",
        "AUC: network": "network_auc",
        "default ": "default_auc",
    }
    rows = [
        [name, *(f"{np.mean([one[key] for one in runs]):.3f}" for key in columns.values())]
        for name, runs in results.items()
    ]
    every = [one for runs in results.values() for one in runs]

    def worst(ours, theirs):
        return f"{max(one[ours] - one[theirs] for one in every):+.3f}"

    note = (
        f"Means of {seeds} seeds. In the worst single run the default's NLL is "
        f"{worst('default', 'network')} over the network's, and that of `validation=` "
        f"{worst('validation', 'scaled')} over temperature scaling's."
    )
    header = ["", *map(str.strip, columns)]
    write_table(
        "laplace_classifiers", header, rows, note=note, packages=["torch"], publish=not smoke
    )


def speed(smoke):
    rows, jobs = [], run("laplace_torch", smoke=smoke)["jobs"]
    for job in jobs:
        ours, theirs = job["seconds"]
        cells = f"{job['weights']:,}", f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"
        rows.append([job["name"], *cells])
    evidence, variance = (max(job[key] for job in jobs) for key in ("evidence", "variance"))
    note = (
        f"At precision 1, posterity and laplace-torch {VERSION} differ by at most {evidence:.0e} "
        f"of the log evidence and {variance:.0e} of any logit's variance."
    )
    header = ["", "weights", "posterity (s)", "laplace-torch (s)", "ratio"]
    write_table("laplace_torch", header, rows, note=note, packages=["torch"], publish=not smoke)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["classifiers", "speed"])
    parser.add_argument("--seeds", type=int, default=3, help="for the classifiers")
    parser.add_argument("--smoke", action="store_true", help="tiny jobs, to check the set-up")
    options = parser.parse_args()
    install()
    if options.only != "speed":
        classifiers(1 if options.smoke else options.seeds, options.smoke)
    if options.only != "classifiers":
        speed(options.smoke)


if __name__ == "__main__":
    main()
