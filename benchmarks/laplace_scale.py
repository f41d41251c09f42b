"""Time and peak memory of Laplace on a million weights, 10,000 rows and 10 classes.

python -m benchmarks.laplace_scale
"""

from itertools import pairwise

from benchmarks.harness import run_worker, write_table

SIZES, ROWS = (784, 1024, 200, 10), 10_000
JOBS = {
    "last layer, full": {"subset": "last_layer", "curvature": "full"},
    "all weights, diagonal": {"curvature": "diagonal"},
    "all weights, KFAC": {"curvature": "kfac"},
}


def main():
    rows = []
    for name, options in JOBS.items():
        job = {"sizes": SIZES, "rows": ROWS, "options": options}
        run = run_worker("benchmarks/workers/laplace_scale.py", job)
        seconds = [f"{run[key]:.1f}" for key in ("fit", "predict", "cpu")]
        rows.append([name, *seconds, f"{run['peak_mb'] / 1024:.2f}"])
    weights = sum((a + 1) * b for a, b in pairwise(SIZES))
    write_table(
        "laplace_scale",
        ["", "fit (s)", "1,000 predictions (s)", "CPU, whole process (s)", "peak memory (GiB)"],
        rows,
        note=(
            f"A {'-'.join(map(str, SIZES))} ReLU network ({weights:,} random weights) and "
            f"{ROWS:,} simulated rows, streamed in batches of 500. The fit includes compilation, "
            "tuning and the diagnosis. Memory is that of the whole process. One run each."
        ),
    )


if __name__ == "__main__":
    main()
