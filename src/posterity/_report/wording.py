"""Summaries as sentences and tables of text, for the terminal and the page alike."""

import math
from collections.abc import Mapping
from typing import Any

Tree = Mapping[str, Any]

VERDICTS = {
    "converged": (
        "The fit is sound",
        "Several independent runs were made, and they agree on the predictions.",
    ),
    "ensemble": (
        "The fit is usable",
        "Several independent runs each found a good explanation of the data, and predictions "
        "average over them. This is the usual result on a real table.",
    ),
    "approximate": (
        "The fit is an approximation",
        "The checks found no fault, but this method is a shortcut whose error bars may be off. "
        "Held-out rows are the best guide to them.",
    ),
    "inconclusive": (
        "It is too early to tell",
        "The run was too short to show whether independent runs agree. Fit again with more effort.",
    ),
    "failed": (
        "Do not rely on this fit",
        "It failed a check, so its predictions or its error bars may mislead.",
    ),
}
_BASELINES = {"linear": "a linear model", "constant": "a constant"}
_STANDINGS = {
    "better": "The network predicts better than",
    "worse": "The network predicts worse than",
    "level": "These rows cannot tell the network from",
}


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
    return f"{round(entry['difference'], 2) + 0.0:+.2f} ± {decimals(entry['difference_se'])}"


def against_baselines(held_out: Tree, *, figures: bool = True) -> list[str]:
    """The linear model is always named; the constant only if the network does not beat it."""
    rivals: dict[str, list[str]] = {}
    for name, gain in held_out["gain"].items():
        if gain["standing"] and (name, gain["standing"]) != ("constant", "better"):
            detail = f" (log density {difference(gain)} a row)" if figures else ""
            rivals.setdefault(gain["standing"], []).append(_BASELINES[name] + detail)
    return [f"{_STANDINGS[standing]} {' or '.join(names)}." for standing, names in rivals.items()]


def reasons(summary: Tree) -> list[str]:
    """The diagnosis, less its advice to test on held-out rows where that has been done."""
    if not summary["held_out"]:
        return list(summary["reasons"])
    return [
        sentence.removesuffix(" Judge its intervals on held-out rows.")
        for sentence in summary["reasons"]
        if not sentence.endswith("Pass held-out rows to diagnose.")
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
