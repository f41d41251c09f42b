"""posterity beside its peers: `python -m benchmarks.speed JOB`.

motorcycle      effective draws a second on the motorcycle network
concrete-study  the shortest run that fits the concrete network well
default         the default regressor on splits of concrete (needs --data)
cores           two cores against one, sampling only

Settings are in speed_settings.py. Runs are kept in build/benchmarks as they finish, and the
tables go to docs/benchmarks.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness, speed_studies, speed_tables
from benchmarks import speed_settings as limits
from benchmarks.speed_settings import ENVIRONMENTS, JOBS, PEERS, SMOKE, Side
from benchmarks.speed_tables import Results, Run

_TABLES = {
    "motorcycle": speed_tables.motorcycle,
    "concrete-study": speed_tables.concrete_study,
    "default": speed_tables.default,
    "cores": speed_tables.cores,
}


def _work(script: str, side: Side, seed: int, cores: int | None = None, **given: Any) -> Run:
    if peer := PEERS.get(side.library):
        peer.interpreter()  # Installing is not part of starting up.
    given |= {"library": side.library, "options": side.options, "launched": time.time()}
    return harness.run_worker(
        f"benchmarks/workers/{script}.py",
        {"seed": seed, **given},
        peer=peer,
        cores=cores,
        env=ENVIRONMENTS.get(side.library),
    )


def _study(study: str, side: Side, seed: int) -> Run:
    rows = speed_studies.load(study)
    with tempfile.TemporaryDirectory() as folder:
        training, draws = Path(folder, "rows.npz"), Path(folder, "draws.npz")
        np.savez(training, X=rows.X, y=rows.y)
        run = _work("studies", side, seed, study=study, rows=training, draws=draws)
        with np.load(draws) as weights:
            run |= speed_studies.score(weights, rows)
    return run | {"lpd_a_row": run["lpd"] / len(rows.y_test)}


def _ladder(side: Side, seed: int, rungs: int) -> Run:
    failed: list[Run] = []
    while True:
        run = _study("concrete", side, seed) | {"last_options": side.options}
        passed = run["lpd_a_row"] >= limits.LEAST_LPD_A_ROW and run["rmse"] <= limits.MOST_RMSE
        if passed or len(failed) + 1 == rungs:
            return run | {"passed": passed, "failed": failed}
        failed.append(run)
        _log(f"  {side.options} falls short", run)
        side = side._replace(options=side.options | {k: 2 * side.options[k] for k in side.doubled})


def _run(arguments: argparse.Namespace, name: str, seed: int) -> Run:
    side = JOBS[arguments.job][name]
    if arguments.smoke:
        side = side._replace(options={k: SMOKE.get(k, v) for k, v in side.options.items()})
    if arguments.job == "motorcycle":
        run = _study("motorcycle", side, seed)
    elif arguments.job == "concrete-study":
        run = _ladder(side, seed, 1 if arguments.smoke else limits.MOST_RUNGS)
    elif arguments.job == "default":
        run = _work("default", side, seed, table=_concrete_splits(arguments.data))
    else:
        run = _work("cores", side, seed, cores=int(name))
    return run | {"options": side.options}


def _concrete_splits(folder: Path | None) -> Path:
    for path in (folder / "concrete.npz", folder / "uci" / "concrete.npz") if folder else ():
        if path.exists():
            return path.resolve()
    raise SystemExit("Give --data DIR: a folder with concrete.npz (arrays X, y and test).")


def _log(what: str, run: Run) -> None:
    numbers = ", ".join(f"{k} {v:.4g}" for k, v in run.items() if isinstance(v, float))
    print(f"{what}: {numbers}", file=sys.stderr, flush=True)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--seeds", type=int, help="runs a side: 3, or 5 splits for `default`")
    parser.add_argument("--peer-seeds", type=int, help="runs a peer, if not as many")
    parser.add_argument("--data", type=Path, help="the folder with concrete.npz")
    parser.add_argument(
        "--only",
        nargs="*",
        metavar="SIDE",
        help="rerun the sides whose names start so, and keep the others' results; with no SIDE, "
        "only write the table again",
    )
    parser.add_argument("--smoke", action="store_true", help="tiny settings; docs/ is not touched")
    arguments = parser.parse_args()
    arguments.seeds = arguments.seeds or (5 if arguments.job == "default" else 3)
    for start in arguments.only or ():
        if not any(name.startswith(start) for name in JOBS[arguments.job]):
            parser.error(f"no side {start!r}; choose from {', '.join(JOBS[arguments.job])}")
    if arguments.job == "cores" and harness.available_cores() < 2:
        parser.error("this job needs two cores")
    if arguments.job == "default" and arguments.only != []:
        _concrete_splits(arguments.data)
    return arguments


def _publish(job: str, results: Results, folder: Path) -> None:
    sides = JOBS[job]
    results = {name: results[name] for name in sides if results.get(name)}
    if not results:
        raise SystemExit("There are no results yet. Run the job without --only.")
    peers = [name for name in results if sides[name].library in PEERS]
    seeds = max(map(len, results.values()))
    peer_seeds = max((len(results[name]) for name in peers), default=seeds)
    command = f"python -m benchmarks.speed {job} --seeds {seeds}"
    command += f" --peer-seeds {peer_seeds}" * (peer_seeds != seeds)
    header, rows, note = _TABLES[job](results)
    harness.write_table(
        f"speed-{job}",
        header,
        rows,
        note=note,
        peers=[PEERS[sides[name].library] for name in peers],
        run_by=command + " --data DIR" * (job == "default"),
        folder=folder,
    )
    if job == "default":
        speed_tables.plot_default(results, folder / "speed-default.png")


def main() -> None:
    arguments = _arguments()
    job, only = arguments.job, arguments.only
    store = harness.RESULTS / ("smoke" if arguments.smoke else "") / f"speed-{job}.json"
    store.parent.mkdir(parents=True, exist_ok=True)
    results: Results = json.loads(store.read_text()) if only is not None and store.exists() else {}
    counts = {
        name: (side.library in PEERS and arguments.peer_seeds) or arguments.seeds
        for name, side in JOBS[job].items()
        if only is None or name.startswith(tuple(only))
    }
    # The sides take turns, so that a slow spell of the machine falls on all of them.
    for seed in range(max(counts.values(), default=0)):
        for name in (name for name, count in counts.items() if seed < count):
            run = _run(arguments, name, seed)
            results[name] = [*results.get(name, [])[:seed], run]
            store.write_text(json.dumps(results, indent=1))
            _log(f"{name}, seed {seed}", run)
    _publish(job, results, store.parent if arguments.smoke else harness.TABLES)


if __name__ == "__main__":
    main()
