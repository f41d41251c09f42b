"""Whole commands, imports included, beside the first release's in the same environment.

python -m benchmarks.start [--release DIR-OR-GIT-REF] [--repeats N] [--trial]
"""

import argparse
import compileall
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import ROOT, write_table

FIRST_RELEASE = "4fc5b1b"
TABLE = ROOT / "examples" / "concrete.csv"
PREDICT = ["predict", "model", "row.csv"]
# In this order: each job's arguments, and whether it starts with an empty compilation cache.
JOBS = {
    "`fit`, concrete": (["fit", str(TABLE), "--target", "strength", "--out", "model"], True),
    "`predict`, one row, first time": (PREDICT, True),
    "The same again": (PREDICT, False),
}


def prepare(source: str | Path, folder: Path) -> Path:
    """A folder with the package's source in bytecode, as an install has it, and a row."""
    folder.mkdir()
    if Path(source).is_dir():
        shutil.copytree(Path(source, "src"), folder / "src")
    else:
        archive = subprocess.check_output(["git", "archive", source, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    compileall.compile_dir(folder, quiet=1)
    (folder / "row.csv").write_text("\n".join(TABLE.read_text().splitlines()[:2]))
    return folder


def seconds(folder: Path, arguments: list[str], empty_cache: bool) -> tuple[float, float]:
    """CPU and wall time."""
    if empty_cache:
        shutil.rmtree(folder / "cache", ignore_errors=True)
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "XLA_"))}
    variables |= {"PYTHONPATH": str(folder / "src"), "XDG_CACHE_HOME": str(folder / "cache")}
    command = [sys.executable, "-m", "posterity", *arguments]
    cpu, wall = _children_cpu(), time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{folder.name}: posterity {arguments[0]} failed:\n{done.stderr}")
    return _children_cpu() - cpu, time.perf_counter() - wall


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--release", default=FIRST_RELEASE, help="a checkout, or a git ref")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--trial", action="store_true", help="leave the manual as it is")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        sides = [
            prepare(options.release, Path(scratch, "old")),
            prepare(ROOT, Path(scratch, "new")),
        ]
        runs = {(job, side): [] for job in JOBS for side in sides}
        for _ in range(options.repeats):
            for job, side in runs:
                runs[job, side].append(seconds(side, *JOBS[job]))

    rows = []
    for job in JOBS:
        (old, old_wall), (new, new_wall) = (
            map(statistics.median, zip(*runs[job, side], strict=True)) for side in sides
        )
        times = [f"{new:.1f} ({new_wall:.1f})", f"{old:.1f} ({old_wall:.1f})"]
        rows.append([job, *times, f"{old / new:.1f}×"])
    write_table(
        "start",
        ["command", "CPU (wall) seconds", "first release", "CPU gain"],
        rows,
        note=f"Medians of {options.repeats}. `fit` includes its held-out test.",
        packages=("jax", "ml_dtypes"),
        run_by="python -m benchmarks.start",
        publish=not options.trial,
    )


if __name__ == "__main__":
    main()
