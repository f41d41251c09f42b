"""The speed benchmarks' results as tables and a plot."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import speed_settings as limits
from benchmarks.harness import mean_se
from benchmarks.speed_settings import JOBS

Run = dict[str, Any]
Results = dict[str, list[Run]]

_TIMES = ["runs", "seconds", "with start-up", "warm"]
_CLOCK = (
    "Each run is a fresh process with empty compilation caches, on the same cores. The clock "
    "starts with the library imported and the data in memory, and covers {}, compilation included; "
    'posterity\'s also covers its diagnosis. "With start-up" adds Python and the imports. "Warm" '
    "is the same call again in that process. Figures are means ± standard errors."
)
_STUDY_CLOCK = _CLOCK.format("building the model, warm-up and sampling")


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Any]]
    note: str


def _column(runs: list[Run], name: str) -> np.ndarray:
    return np.array([run[name] for run in runs], float)


def _times(runs: list[Run]) -> list[Any]:
    seconds = _column(runs, "seconds")
    warm = mean_se(_column(runs, "warm"), 1) if "warm" in runs[0] else ""
    return [len(runs), mean_se(seconds, 1), mean_se(seconds + _column(runs, "startup"), 1), warm]


def _ratio(top: np.ndarray, bottom: np.ndarray, digits: int = 1) -> str:
    """The ratio of two means, with its standard error where both have one."""
    if not (len(top) and len(bottom)):
        return ""
    if np.array_equal(top, bottom):
        return "1"
    ratio = top.mean() / bottom.mean()
    if min(len(top), len(bottom)) < 2:
        return f"{ratio:.{digits}f}×"
    error = ratio * np.sqrt(sum(x.var(ddof=1) / len(x) / x.mean() ** 2 for x in (top, bottom)))
    return f"{ratio:.{digits}f}× ± {error:.{digits}f}"


def _settings(results: Results, job: str) -> str:
    """The options that the recorded runs had."""
    parts = []
    for side, runs in results.items():
        options = ", ".join(f"{k}={v}" for k, v in runs[0]["options"].items() if k != "method")
        parts.append(f"{JOBS[job][side].label}: `{options}`.")
    return " ".join(parts)


def motorcycle(results: Results) -> Table:
    def rate(runs: list[Run]) -> np.ndarray:
        return _column(runs, "ess") / _column(runs, "seconds")

    nuts = next((results[s] for s in ("pymc", "numpyro", "posterity-nuts") if s in results), None)
    rows = []
    for side, runs in results.items():
        lpd, rhat = _column(runs, "lpd"), _column(runs, "rhat")
        valid = ""
        if nuts:
            near = np.abs(lpd - _column(nuts, "lpd").mean()) <= limits.MOST_LPD_GAP
            valid = f"{np.sum(near & (rhat <= limits.MOST_RHAT))} of {len(runs)}"
        scores = [mean_se(lpd), f"{rhat.max():.3f}", valid, mean_se(_column(runs, "ess"), 0)]
        speed = [mean_se(rate(runs), 1), _ratio(rate(runs), rate(results.get("pymc", [])))]
        rows.append([JOBS["motorcycle"][side].label, *_times(runs), *scores, *speed])
    return Table(
        ["", *_TIMES, "total lpd", "worst R-hat", "valid", "ESS", "ESS a second", "against PyMC"],
        rows,
        "ESS is the smallest bulk ESS of the mean at the 33 held-out points, by arviz-stats from "
        f"each side's kept draws. A run is valid at R-hat ≤ {limits.MOST_RHAT} and a total lpd "
        f"within {limits.MOST_LPD_GAP} of NUTS's. {_STUDY_CLOCK} "
        + _settings(results, "motorcycle"),
    )


def concrete_study(results: Results) -> Table:
    rows, peer = [], results.get("pymc", [])
    for side, runs in results.items():
        label, _, _, doubled = JOBS["concrete-study"][side]
        rungs = ", ".join(
            f"{run['last_options'][doubled[0]]:,}"
            + (" (missed)" if not run["passed"] else " (first rung)" if not run["failed"] else "")
            for run in runs
        )
        scores = [mean_se(_column(runs, "lpd_a_row"), 3), mean_se(_column(runs, "rmse"))]
        reached = all(run["passed"] for run in runs + peer)
        ratio = _ratio(_column(peer, "seconds"), _column(runs, "seconds")) if reached else ""
        rows.append([label, f"{doubled[0]} {rungs}", *_times(runs), *scores, ratio])
    return Table(
        ["", "shortest run, by seed", *_TIMES, "lpd a row", "RMSE (MPa)", "against PyMC"],
        rows,
        f"A side's run length doubles until it reaches lpd a row ≥ {limits.LEAST_LPD_A_ROW} and "
        f"RMSE ≤ {limits.MOST_RMSE}; only that run is timed. Where the first rung passes, a "
        f"shorter run might too. {_STUDY_CLOCK} First rungs: "
        + _settings(results, "concrete-study"),
    )


def default(results: Results) -> Table:
    rows, peer = [], results.get("bde", [])
    for side, runs in results.items():
        gaps = [ours["lpd"] - theirs["lpd"] for ours, theirs in zip(runs, peer, strict=False)]
        rows.append(
            [
                JOBS["default"][side].label,
                *_times(runs),
                mean_se(_column(runs, "lpd"), 3),
                mean_se(gaps, 3) if gaps and side != "bde" else "",
                mean_se(_column(runs, "rmse")),
                _ratio(_column(peer, "seconds"), _column(runs, "seconds")),
            ]
        )
    clock = _CLOCK.format("the fit and the test rows' means and log densities")
    return Table(
        ["", *_TIMES, "log density", "minus bde's, paired", "RMSE (MPa)", "speed against bde"],
        rows,
        "A run is one 90/10 split of concrete, from split 0 on. bde has the settings of its README "
        f"and standardised data. {clock} {_settings(results, 'default')}",
    )


def cores(results: Results) -> Table:
    rows = []
    for study, steps in next(iter(results.values()))[0]["options"].items():
        one, two = (_column(results.get(count, []), study) for count in "12")
        times = [mean_se(seconds) if len(seconds) else "" for seconds in (one, two)]
        rows.append([study, f"4 × {steps:,}", *times, _ratio(one, two, 2)])
    return Table(
        ["network", "MCLMC steps", "seconds, one core", "seconds, two cores", "speed-up"],
        rows,
        "The warm start and sampling, already compiled and without the diagnosis, in a process "
        "that is pinned to its cores. Figures are means ± standard errors over seeds.",
    )


def plot_default(results: Results, path: Path) -> None:
    """Log density against time, on the splits that every side ran."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes, splits, ours = figure.subplots(), min(map(len, results.values())), []
    for side, runs in results.items():
        label, library, *_ = JOBS["default"][side]
        values = np.array([_column(runs[:splits], name) for name in ("seconds", "lpd")])
        point = values.mean(axis=1)
        error = values.std(axis=1, ddof=1) / np.sqrt(splits) if splits > 1 else (0, 0)
        colour = "C0" if library == "posterity" else "0.35"
        axes.errorbar(*point, xerr=error[0], yerr=error[1], fmt="o", color=colour, elinewidth=0.8)
        text = label.removeprefix("posterity, ")
        axes.annotate(text, point, xytext=(5, 5), textcoords="offset points", color=colour)
        ours += [point] * (library == "posterity")
    if ours:
        axes.plot(*np.transpose(ours), color="C0", linewidth=1, label="posterity, by effort")
        axes.legend(loc="best", frameon=False)
    axes.set(
        xscale="log",
        xlabel="seconds to fit and predict, compilation included",
        ylabel="test log density (higher is better)",
        title=f"Concrete, {splits} splits, with standard errors",
    )
    axes.set_xlim(axes.get_xlim()[0], 4 * axes.get_xlim()[1])
    axes.margins(y=0.15)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
