"""The default regressor on simulated rows of ten columns, each fit in a fresh process.

rows   time, memory and calibration at 10⁴, 10⁵ and 10⁶ rows
cores  sampling on two cores against one

Each fit is kept under build/benchmarks as it finishes.
"""

import argparse
from functools import partial

from benchmarks.harness import available_cores, kept, mean_se, run_worker, write_table


def fit(arguments, part, rows, cores=None):
    given = {"rows": rows, "effort": "quick" if arguments.quick else "default"}
    run = partial(run_worker, "benchmarks/workers/scale.py", given, cores=cores)
    return kept(f"{'quick/' * arguments.quick}scale/{part}", run, reuse=arguments.resume)


def by_rows(arguments):
    table = []
    for rows in (300,) if arguments.quick else (10**4, 10**5, 10**6):
        run = fit(arguments, rows, rows)
        quality = [
            f"{run['lost']:.3f}",
            f"{run['coverage']:.2f}",
            f"{run['function_coverage']:.2f}",
        ]
        cost = [f"{run['fitting']:.0f}", f"{run['peak_mb'] / 1024:.1f}"]
        table.append([f"{rows:,}", run["method"], *cost, *quality])
    header = [
        "rows",
        "method",
        "seconds",
        "GiB",
        "log density lost",
        "90% coverage: rows",
        "function",
    ]
    write_table("scale", header, table, publish=not arguments.quick)


def by_cores(arguments):
    table = []
    for rows in (300,) if arguments.quick else (2000, 20_000):
        gains = []
        for turn in range(1 if arguments.quick else 3):
            one, two = (fit(arguments, f"{rows}-on-{n}-{turn}", rows, n) for n in (1, 2))
            gains.append(one["sampling"] / two["sampling"])
        table.append([f"{rows:,}", mean_se(gains)])
    write_table("cores", ["rows", "speed-up on two cores"], table, publish=not arguments.quick)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=("rows", "cores"))
    parser.add_argument("--resume", action="store_true", help="keep the finished fits")
    parser.add_argument("--quick", action="store_true", help="one small fit; not published")
    arguments = parser.parse_args()
    if arguments.job == "cores" and available_cores() < 2:
        parser.error("this job needs two cores")
    (by_rows if arguments.job == "rows" else by_cores)(arguments)


if __name__ == "__main__":
    main()
