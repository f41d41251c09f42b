"""The samplers beside PyMC and NumPyro, on the two studies' networks.

motorcycle      effective draws a second
concrete-study  the shortest run that fits well

Settings are in speed_settings.py. Each run is kept under build/benchmarks as it finishes.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import harness, speed_studies
from benchmarks import speed_settings as limits
from benchmarks.harness import mean_se
from benchmarks.speed_settings import ENVIRONMENTS, JOBS, PEERS, QUICK


def fit(study, side, seed):
    rows = speed_studies.load(study)
    with tempfile.TemporaryDirectory() as folder:
        training, draws = Path(folder, "rows.npz"), Path(folder, "draws.npz")
        np.savez(training, X=rows.X, y=rows.y)
        given = {"library": side.library, "options": side.options, "seed": seed, "study": study}
        run = harness.run_worker(
            "benchmarks/workers/studies.py",
            given | {"rows": training, "draws": draws},
            peer=PEERS.get(side.library),
            env=ENVIRONMENTS.get(side.library),
        )
        with np.load(draws) as weights:
            run |= speed_studies.score(weights, rows)
    return run | {"lpd_a_row": run["lpd"] / len(rows.y_test), "options": side.options}


def shortest_good_fit(side, seed, rungs):
    for _ in range(rungs):
        run = fit("concrete", side, seed)
        if run["lpd_a_row"] >= limits.LEAST_LPD_A_ROW and run["rmse"] <= limits.MOST_RMSE:
            return run | {"passed": True}
        side = side._replace(options=side.options | {k: 2 * side.options[k] for k in side.doubled})
    return run | {"passed": False}


def column(runs, name):
    return np.array([run[name] for run in runs], float)


def motorcycle_table(results):
    rates = {name: column(runs, "ess") / column(runs, "seconds") for name, runs in results.items()}
    rows = [
        [
            JOBS["motorcycle"][name].label,
            f"{column(runs, 'lpd').mean():.2f}",
            f"{column(runs, 'rhat').max():.3f}",
            mean_se(rates[name], 0),
        ]
        for name, runs in results.items()
    ]
    return ["sampler", "test log density", "R-hat", "ESS a second"], rows


def concrete_table(results):
    rows = [
        [
            JOBS["concrete-study"][name].label + " (missed)" * (not column(runs, "passed").all()),
            mean_se(column(runs, "seconds"), 1),
        ]
        for name, runs in results.items()
    ]
    return ["sampler", "seconds"], rows


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--seeds", type=int, default=3, help="runs of each of our samplers")
    parser.add_argument("--peer-seeds", type=int, default=1, help="runs of each peer")
    parser.add_argument("--resume", action="store_true", help="keep our finished runs too")
    parser.add_argument("--refresh", action="store_true", help="run the peers again")
    parser.add_argument("--quick", action="store_true", help="tiny settings; not published")
    arguments = parser.parse_args()
    job, quick, results = arguments.job, arguments.quick, {}
    for name, side in JOBS[job].items():
        is_peer = side.library in PEERS
        if quick:
            side = side._replace(options={k: QUICK.get(k, v) for k, v in side.options.items()})
        if job == "motorcycle":
            run = partial(fit, "motorcycle", side)
        else:
            run = partial(shortest_good_fit, side, rungs=1 if quick else limits.MOST_RUNGS)
        for seed in range(arguments.peer_seeds if is_peer else arguments.seeds):
            part = f"{'quick/' * quick}{job}/{name}-{seed}"
            reuse = not arguments.refresh if is_peer else arguments.resume
            results.setdefault(name, []).append(harness.kept(part, partial(run, seed), reuse=reuse))
    harness.write_table(
        f"speed-{job}",
        *(motorcycle_table if job == "motorcycle" else concrete_table)(results),
        peers=[peer for name, peer in PEERS.items() if name in results],
        packages=(),
        publish=job == "motorcycle" and not quick and arguments.peer_seeds > 0,
    )


if __name__ == "__main__":
    main()
