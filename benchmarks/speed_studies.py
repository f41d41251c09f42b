"""The two studies' rows, and the one scorer of every side's draws."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.harness import ROOT
from benchmarks.workers.studies import UNITS, network


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    unit: float
    """One unit of the scaled target, in g or MPa."""


def load(study: str) -> Rows:
    rng = np.random.default_rng(42)
    held_out = {"motorcycle": rng.permutation(133)[:33], "concrete": rng.permutation(1030)[:250]}
    table = pd.read_csv(ROOT / "examples" / f"{'mcycle' if study == 'motorcycle' else study}.csv")
    test = np.isin(np.arange(len(table)), held_out[study])
    if study == "motorcycle":
        X, y = table[["times"]].to_numpy(), table["accel"].to_numpy()
        X, scaled = (X - X.mean()) / X.std(), y / y.std()
    else:
        y = table.pop("strength").to_numpy()
        X = table.assign(age=np.log(table["age"])).to_numpy()
        X, scaled = (X - X[~test].mean(axis=0)) / X[~test].std(axis=0), (y - y.mean()) / y.std()
    return Rows(X[~test], scaled[~test], X[test], scaled[test], float(y.std()))


def score(draws: Mapping[str, np.ndarray], rows: Rows) -> dict[str, float]:
    """Held-out scores, and the worst R-hat and bulk ESS of the mean over the held-out rows."""
    from arviz_stats.base import array_stats

    shapes = {"hidden.0.weight": (UNITS, -1), "hidden.0.bias": (UNITS,), "mean.weight": (UNITS,)}
    shapes |= {"log_sd.weight": (UNITS,), "mean.bias": (), "log_sd.bias": (), "noise_sd": ()}
    draws = {name: np.asarray(draws[name], float) for name in shapes if name in draws}
    lead = draws["mean.bias"].shape[:2]
    mean, sd = np.empty((2, *lead, len(rows.y_test)))
    for index in np.ndindex(lead):
        drawn = {name: values[index].reshape(shapes[name]) for name, values in draws.items()}
        mean[index], sd[index] = network(drawn, rows.X_test, np)
    log_density = special.logsumexp(stats.norm.logpdf(rows.y_test, mean, sd), axis=(0, 1))
    axes = {"chain_axis": 0, "draw_axis": 1}
    return {
        "lpd": float(np.sum(log_density - np.log(np.prod(lead)))),
        "rmse": float(rows.unit * np.sqrt(np.mean((mean.mean(axis=(0, 1)) - rows.y_test) ** 2))),
        "rhat": float(np.max(array_stats.rhat(mean, **axes))),
        "ess": float(np.min(array_stats.ess(mean, method="bulk", **axes))),
    }
