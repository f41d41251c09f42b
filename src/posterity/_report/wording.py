"""Summaries as sentences and tables of text, for the terminal and the page alike."""

import math
from collections.abc import Mapping
from typing import Any

from posterity._findings.base import joined

Tree = Mapping[str, Any]

VERDICTS = {
    "converged": "Several independent runs were made, and they agree on the predictions.",
    "ensemble": (
        "Several independent runs each found a good explanation of the data, and predictions "
        "average over them. This is the usual result on a real table."
    ),
    "approximate": "This method is a shortcut, so held-out rows are the best guide to it.",
    "inconclusive": "The run was too short to show whether independent runs agree.",
    "failed": "The fit failed a check, so its predictions or its error bars may mislead.",
}
TITLES = {
    "fault": "Do not rely on this fit",
    "warning": "Use this fit with care",
    "note": "No fault was found",
}
USES = {"rows": "Single rows", "totals": "Totals", "groups": "New groups", "future": "The future"}
_MOST_DRIFTED = 8
_BASELINES = {
    "linear": "a linear model",
    "GLM": "the GLM",
    "last value": "the last value",
    "last season": "the last season’s value",
    "constant": "a constant",
}
_SCORE_NAMES = {"rmse": "RMSE", "mae": "MAE", "log_density": "log density", "log_loss": "log loss"}


def number(value: float | None, digits: int = 3) -> str:
    """`digits` significant figures, and all those before the point."""
    if value is None or math.isnan(value):
        return "n/a"
    if value == 0 or not 1e-3 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def decimals(value: float | None, places: int = 2) -> str:
    if value is None or not abs(value) < 1e6:
        return number(value)
    return f"{round(value, places) + 0.0:,.{places}f}"


def percent(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "n/a"
    return f"{value:.1%}" if 0.985 <= value < 1 else f"{value:.0%}"


def chance(value: float) -> str:
    """A probability whose smallness matters."""
    return "under 0.1%" if value < 0.001 else f"{value:.1%}"


def _scores(level: float) -> dict[str, tuple[str, Any]]:
    return {
        "rmse": ("RMSE", number),
        "mae": ("MAE", number),
        "crps": ("CRPS", number),
        "coverage": (f"in {level:.0%} interval", percent),
        "width": ("interval width", number),
        "accuracy": ("accuracy", "{:.1%}".format),
        "log_loss": ("log loss", lambda value: decimals(value, 3)),
        "brier": ("Brier", lambda value: decimals(value, 3)),
        "ece": ("ECE", lambda value: decimals(value, 3)),
    }


def score_table(summary: Tree) -> list[list[str]]:
    """A header, then a line for each model and target."""
    held_out = summary["held_out"]
    columns = _scores(held_out["level"]) | {"log_density": ("log density", decimals)}
    columns = {key: column for key, column in columns.items() if key in held_out["scores"][0]}
    names = ["target", "model"] if len(summary["targets"]) > 1 else ["model"]
    if len(names) > 1:
        columns["log_density"] = ("joint log density", decimals)
    return [[*names, *(title for title, _ in columns.values())]] + [
        [*(line[name] for name in names), *(form(line[k]) for k, (_, form) in columns.items())]
        for line in held_out["scores"]
    ]


def difference(entry: Tree) -> str:
    """With as many decimals as it takes to show the difference and its error."""
    sizes = [abs(entry[key]) for key in ("difference", "difference_se")]
    if max(sizes) < 5e-6:
        return "all but equal"
    least = next((size for size in reversed(sizes) if 0 < size < math.inf), 1)
    places = min(6, max(2, -math.floor(math.log10(least))))
    return f"{round(entry['difference'], places) + 0.0:+.{places}f} ± {decimals(sizes[1], places)}"


def against_baselines(held_out: Tree) -> list[str]:
    """In what the network is better, and in what not. A constant that it beats goes unsaid."""
    sentences = []
    for name, gain in held_out["gain"].items():
        # An older model file knows only the log density's standing.
        by_score = gain.get("by_score", {"log_density": gain["standing"]})
        better, worse, level = (
            joined([_SCORE_NAMES.get(score, score) for score in by_score if by_score[score] == one])
            for one in ("better", "worse", "level")
        )
        rival = _BASELINES.get(name, name)
        if name == "constant" and not (worse or level):
            continue
        if better or worse:
            way = "better" if better else "worse"
            text = f"The network is {way} than {rival} in {better or worse}"
            text += f", but worse in {worse}" if better and worse else ""
            sentences.append(
                text + (f"; in {level} there is no clear difference." if level else ".")
            )
        elif level:
            sentences.append(f"These rows cannot tell the network from {rival}.")
    return sentences


def drift(summary: Tree) -> list[str]:
    """How a saved model's new rows differ from its training rows."""
    sentences = []
    for line in [line for line in summary["drift"] if line["notable"]][:_MOST_DRIFTED]:
        changes = []
        if shift := round(line["shift"] or 0, 1):
            way = "higher" if shift > 0 else "lower"
            changes.append(f"its mean is {abs(shift):,.1f} training sds {way}")
        if round(line["changed"] or 0, 2):
            changes.append(f"its mix differs by {percent(line['changed'])} of the rows")
        if round(line["outside"], 2):
            changes.append(f"{percent(line['outside'])} of its values are unlike any in training")
        if round(line.get("empty", 0) - line.get("empty_before", 0), 2):
            empty, before = percent(line["empty"]), percent(line["empty_before"])
            changes.append(f"{empty} of its cells are empty, against {before} in training")
        sentences.append(f"“{line['column']}” has drifted: {', and '.join(changes)}.")
    return [
        *(sentences or ["No column has drifted from the training rows."]),
        f"{percent(summary['outside'])} of the rows lie outside the training data.",
        *(
            f"The average prediction for “{line['target']}” is {number(line['mean'])}, against "
            f"{number(line['mean_before'])} in training."
            for line in summary["predictions"][-_MOST_DRIFTED:]
        ),
    ]


def scoreboard(summary: Tree) -> list[list[str]]:
    entries = summary["candidates"]
    columns = {k: v for k, v in _scores(summary["held_out"]["level"]).items() if k in entries[0]}
    header = ["model", "verdict", "log density", "against the best"]
    return [[*header, *(title for title, _ in columns.values()), "seconds"]] + [
        [
            entry["name"],
            entry["verdict"],
            decimals(entry["log_density"]),
            difference(entry) if rank else "best",
            *(form(entry[key]) for key, (_, form) in columns.items()),
            decimals(entry["seconds"], 1),
        ]
        for rank, entry in enumerate(entries)
    ]


def outcome(summary: Tree) -> list[str]:
    """Who won the comparison, and how clearly."""
    best, *others = summary["candidates"]
    sentences = [f"The best score is that of “{best['name']}”."]
    if best["verdict"] == "failed":
        sentences.append("Yet it failed its checks, so do not rely on it for rows like these.")
    if level := [f"“{entry['name']}”" for entry in others if entry["standing"] != "worse"]:
        sentences.append(f"These rows cannot tell it from {' or '.join(level)}.")
    elif others:
        sentences.append("Every other candidate is behind by more than two standard errors.")
    return sentences
