"""Does the headline speak up for broken fits, and leave sound ones alone?

    python -m benchmarks.trust [--seeds 30] [--first 0] [--effort quick] [--only costs] [--resume]

What a fit really is comes from 700 rows like those to be predicted. Its diagnosis is taken twice:
straight after `fit`, and after `diagnose` has seen 100 more such rows.
"""

import argparse
import warnings
import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import posterity as po
from benchmarks.harness import kept, write_table
from benchmarks.trust_problems import PROBLEMS, TRAINED, WITHOUT_A_MISTAKE

SEEDS, GIVEN = 30, 100
# Tune the checks with `--first 0`, so that the published seeds stay fresh.
FIRST_SEED = 1000
STAGES = {"fit": "after `fit`", "given": f"given {GIVEN} new rows"}


def measure(name: str, seed: int, effort: str) -> dict[str, Any]:
    problem = PROBLEMS[name](np.random.default_rng([zlib.crc32(name.encode()), seed]))
    X, y, classifies = problem.X, problem.y, problem.y.dtype.kind == "U"
    old, given, new = slice(TRAINED), slice(TRAINED, TRAINED + GIVEN), slice(TRAINED + GIVEN, None)
    kind = po.BayesianClassifier if classifies else po.BayesianRegressor
    fitted = kind(effort=effort, random_state=seed, workers=1, **problem.options)
    fitted.fit(X[old], y[old], **{key: values[old] for key, values in problem.by_row.items()})
    pred = fitted.predict_dist(X[new])
    if classifies:
        coverage = pred.prediction_set(0.9)[y[new, None] == fitted.classes_].mean()
    else:
        coverage = po.scores.coverage(pred, y[new])
    bias = 0.0 if problem.mean is None else np.sum(pred.mean) / problem.mean[new].sum() - 1
    in_segment = 0.0
    if problem.mean is not None:
        draws = pred.mean_draws(200)
        for rows in large(X[new]):
            truth, totals = problem.mean[new][rows].sum(), draws[:, rows].sum(axis=1)
            # Half of so few rows may leave a total vague, and a fit that says so is not broken.
            if not np.quantile(totals, 0.05) <= truth <= np.quantile(totals, 0.95):
                in_segment = max(in_segment, abs(pred.mean[rows].sum() / truth - 1))
    broken = {"rows": coverage < 0.75, "totals": max(abs(bias), in_segment) > 0.25}
    result = {
        "coverage": float(coverage),
        "bias": float(bias),
        "broken": bool(any(broken.values())),
        "sound": bool(coverage >= 0.85 and abs(bias) <= 0.1 and in_segment <= 0.25),
    }
    for stage, found in zip(
        STAGES, [fitted.diagnose(), fitted.diagnose(X[given], y[given])], strict=True
    ):
        grave = [one.code for one in found.findings if one.severity != "note"]
        doubted = {use for use, status in found.trust.items() if status in ("doubtful", "fails")}
        # A warning that names the missing role leaves its use untested, and says so.
        cautioned = bool(grave) and found.trust.get(problem.use, "holds") != "holds"
        result |= {
            f"{stage} said": cautioned or any(broken[use] for use in doubted & set(broken)),
            f"{stage} failed": found.verdict == "failed",
            f"{stage} warned": bool(grave),
            f"{stage} codes": grave,
        }
    return result


def large(X: Any) -> Iterator[np.ndarray]:
    """Each half of each number's range, and each level that has a quarter of the rows."""
    for _, column in pd.DataFrame(X).items():
        is_number = column.dtype.kind in "fi" and column.nunique() > 2
        labels = column > column.median() if is_number else column
        shares = labels.value_counts(normalize=True)
        yield from ((labels == level).to_numpy() for level in shares.index[shares >= 0.25])


def share(flags: pd.Series) -> str:
    return f"{flags.sum()} ({flags.mean():.0%})" if len(flags) else "0"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=SEEDS, help="for each kind of problem")
    parser.add_argument("--first", type=int, default=FIRST_SEED, help="the first seed")
    parser.add_argument("--effort", default="default")
    parser.add_argument("--only", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--resume", action="store_true", help="reuse the fits already measured")
    args = parser.parse_args()
    warnings.simplefilter("ignore", po.PosterityWarning)

    def run(name: str, seed: int) -> dict[str, Any]:
        work = partial(measure, name, seed, args.effort)
        return kept(f"trust/{args.effort}/{name} {seed}", work, reuse=args.resume)

    seeds = range(args.first, args.first + args.seeds)
    runs = pd.DataFrame({"kind": name, **run(name, seed)} for seed in seeds for name in args.only)
    broken, sound = runs[runs.broken], runs[runs.sound]
    lines = {
        "broken, and the headline says so": (broken, "said"),
        "sound, but `failed`": (sound, "failed"),
        "sound, but `failed` or warned of": (sound, "warned"),
    }
    by_kind = {"coverage": runs.groupby("kind").coverage.mean().round(2)}
    by_kind |= {"broken": broken.kind.value_counts(), "sound": sound.kind.value_counts()}
    for stage in STAGES:
        for part, what in lines.values():
            by_kind[f"{stage} {what}"] = part.groupby("kind")[f"{stage} {what}"].sum()
    print(pd.DataFrame(by_kind).reindex(args.only).fillna(0).to_string(float_format="{:g}".format))

    lines["the same, with no mistake made"] = sound[sound.kind.isin(WITHOUT_A_MISTAKE)], "warned"
    missed = broken.kind[~broken["fit said"]].value_counts()
    write_table(
        "trust",
        ["fits", "of", *STAGES.values()],
        [
            [label, len(part), *(share(part[f"{stage} {what}"]) for stage in STAGES)]
            for label, (part, what) in lines.items()
        ],
        note=f"Of {len(runs)} fits, {len(runs) - len(broken) - len(sound)} were neither. "
        f"Missed after `fit`: {', '.join(f'{k} ({n})' for k, n in missed.items()) or 'none'}.",
        publish=len(args.only) == len(PROBLEMS) and len(runs) >= 200 and args.first >= FIRST_SEED,
    )


if __name__ == "__main__":
    main()
