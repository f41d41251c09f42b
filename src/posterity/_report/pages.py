"""Fill the templates."""

import math
import os
import unicodedata
from collections.abc import Callable, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from posterity import _version
from posterity._io import storage
from posterity._report import wording
from posterity._report.levels import natural_order
from posterity._report.wording import Tree

if TYPE_CHECKING:
    import pandas as pd

_MOST_BARS = 15
_MOST_MISSES = 8
_MOST_SEGMENTED = 6
_REACH = 1.645  # standard errors, for a 90% range
_CHAIN_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "chain": ("chain", str),
    "member": ("member", str),
    "weight": ("weight", wording.decimals),
    "train_log_density": ("training log density", wording.decimals),
    "train_coverage": ("training coverage", wording.percent),
    "train_accuracy": ("training accuracy", wording.percent),
    "step_size": ("step size", wording.number),
    "divergences": ("divergences", "{:,.0f}".format),
}


def fit_page(
    summary: Tree,
    tested: "pd.DataFrame | None" = None,
    *,
    scored: bool = False,
    explained: Sequence[Tree] = (),
) -> str:
    """The report of one fit, from the tree of `_evaluation.summary` and perhaps its tested rows.

    `scored` says that the rows are new ones, given to a saved model. `explained` are a few rows
    with their reasons.
    """
    from posterity._report import figures

    held_out = summary["held_out"] or {}
    classifies = summary["task"] == "classification"

    def rows_of(target: str) -> "pd.DataFrame | None":
        return None if tested is None else tested[tested["target"] == target]

    return _render(
        "fit.html",
        summary,
        scored=scored,
        explained=explained,
        has_rows=tested is not None or bool(explained),
        findings=summary["findings"],
        trust=summary.get("trust", []),
        against_actual=[
            {
                "target": bins["target"],
                "image": figures.against_actual(bins, rows_of(bins["target"])),
            }
            for bins in held_out.get("binned", [])
        ],
        censored=tested is not None and tested["censored"].any(),
        survival=summary.get("survival") and figures.survival(summary["survival"]),
        confusion=_confusion_table(held_out.get("confusion")),
        misses=None if tested is None else _misses_table(tested, summary),
        segments=_by_column(held_out.get("segments", [])),
        totals=_by_column(_placed(held_out.get("totals", []))),
        calibration=figures.calibration(held_out["calibration"], classifies) if held_out else None,
        explanations=[
            {
                "target": part["target"],
                "bars": _bars(part["importance"][:_MOST_BARS]),
                "interactions": part.get("interactions", []),
                "columns": len(part["importance"]),
                "several_classes": len(part["effects"][0]["curves"]) > 1,
                "effects": figures.effects(part["effects"], part["target"]),
            }
            for part in summary["explanations"]
        ],
        chains=_chain_table(summary["chains"]),
    )


def compare_page(summary: Tree) -> str:
    """The report of a comparison, from the tree of `_evaluation.contest`."""
    from posterity._report import figures

    curves = {entry["name"]: entry["calibration"] for entry in summary["candidates"]}
    calibration = figures.calibration(curves, summary["task"] == "classification")
    return _render("compare.html", summary, calibration=calibration, has_rows=False)


def write(path: str | os.PathLike[str], page: str) -> None:
    with storage.atomic_output(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _render(template: str, summary: Tree, **more: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("posterity._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=wording.number, decimals=wording.decimals, percent=wording.percent
    )
    page = environment.get_template(template).render(
        summary=summary,
        classifies=summary["task"] == "classification",
        wording=wording,
        version=_version.__version__,
        **more,
    )
    return "".join(
        " " if c != "\n" and unicodedata.category(c) in ("Cc", "Cs") else c for c in page
    )


def _by_column(segments: Sequence[Tree]) -> dict[str, list[Tree]]:
    columns = {}
    for column, group in islice(groupby(segments, itemgetter("column")), _MOST_SEGMENTED):
        parts = list(group)
        order = natural_order([part["segment"] for part in parts])
        columns[column] = parts if order is None else [parts[i] for i in order]
    return columns


def _placed(totals: Sequence[Tree]) -> list[Tree]:
    """With `at`, the percentages along one axis that all the segments share."""
    marks = []
    for part in totals:
        reach = _REACH * part["error"] if math.isfinite(part["error"]) else 0
        ends = {"lower": part["actual"] - reach, "upper": part["actual"] + reach}
        marks.append(ends | {key: part[key] for key in ("actual", "predicted")})
    values = [value for mark in marks for value in mark.values() if math.isfinite(value)]
    low, high = min(values, default=0), max(values, default=0)
    return [
        {
            **part,
            "at": {
                k: round(2 + 96 * (min(v, high) - low) / (high - low or 1), 1)
                for k, v in mark.items()
            },
        }
        for part, mark in zip(totals, marks, strict=True)
    ]


def _bars(records: Sequence[Tree]) -> list[dict[str, Any]]:
    """Lengths as percentages of the longest. A point estimate has no interval."""
    keys = ("importance", "lower", "upper")
    longest = max((r[key] for r in records for key in keys if math.isfinite(r[key])), default=0)
    return [
        {
            "label": record["column"],
            "value": record["importance"],
            **{
                key: round(100 * record[key] / longest, 1)
                if longest and math.isfinite(record[key])
                else 0
                for key in keys
            },
        }
        for record in records
    ]


def _confusion_table(confusion: Tree | None) -> list[list[str]] | None:
    if not confusion:
        return None
    classes = list(map(str, confusion["classes"]))
    return [["actual", *classes]] + [
        [label, *map("{:,.0f}".format, counts)]
        for label, counts in zip(classes, confusion["counts"], strict=True)
    ]


def _misses_table(tested: "pd.DataFrame", summary: Tree) -> list[list[str]]:
    worst = tested.nlargest(_MOST_MISSES, "surprise")
    columns: dict[str, Any] = {"line": map(str, worst.index)}
    if len(summary["targets"]) > 1:
        columns["target"] = worst["target"]
    if summary["task"] == "classification":
        columns["actual"], columns["predicted"] = worst["actual"], worst["predicted"]
        columns["probability of the actual"] = map(wording.chance, worst["probability"])
    else:
        sides = worst["censored"].map({0: "", 1: "over ", -1: "under "})
        columns["actual"] = sides + worst["actual"].map(wording.number)
        columns["predicted"] = map(wording.number, worst["predicted"])
        lower, upper = (worst[end].map(wording.number) for end in ("lower", "upper"))
        columns[f"{summary['held_out']['level']:.0%} interval"] = lower + " to " + upper
    return [list(columns), *(list(map(str, line)) for line in zip(*columns.values(), strict=True))]


def _chain_table(records: Sequence[Tree]) -> list[list[str]] | None:
    if len(records) < 2:
        return None
    columns = {key: column for key, column in _CHAIN_COLUMNS.items() if key in records[0]}
    if len({record.get("weight") for record in records}) == 1:
        columns.pop("weight", None)
    return [[title for title, _ in columns.values()]] + [
        [form(record[key]) for key, (_, form) in columns.items()] for record in records
    ]
