"""Fill the templates."""

import math
import os
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import posterity
from posterity._io import storage
from posterity._report import wording
from posterity._report.wording import Tree

_MOST_BARS = 15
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


def fit_page(summary: Tree) -> str:
    """The report of one fit, from the tree of `_estimators.summary`."""
    from posterity._report import figures

    held_out = summary["held_out"]
    classifies = summary["task"] == "classification"
    return _render(
        "fit.html",
        summary,
        calibration=figures.calibration(held_out["calibration"], classifies) if held_out else None,
        explanations=[
            {
                "target": part["target"],
                "bars": _bars(part["importance"][:_MOST_BARS]),
                "columns": len(part["importance"]),
                "several_classes": len(part["effects"][0]["curves"]) > 1,
                "effects": figures.effects(part["effects"], part["target"]),
            }
            for part in summary["explanations"]
        ],
        chains=_chain_table(summary["chains"]),
    )


def compare_page(summary: Tree) -> str:
    """The report of a comparison, from the tree of `_estimators.contest`."""
    from posterity._report import figures

    curves = {entry["name"]: entry["calibration"] for entry in summary["candidates"]}
    calibration = figures.calibration(curves, summary["task"] == "classification")
    return _render("compare.html", summary, calibration=calibration)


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
        version=posterity.__version__,
        **more,
    )
    return "".join(
        " " if c != "\n" and unicodedata.category(c) in ("Cc", "Cs") else c for c in page
    )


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


def _chain_table(records: Sequence[Tree]) -> list[list[str]] | None:
    if len(records) < 2:
        return None
    columns = {key: column for key, column in _CHAIN_COLUMNS.items() if key in records[0]}
    if len({record.get("weight") for record in records}) == 1:
        columns.pop("weight", None)
    return [[title for title, _ in columns.values()]] + [
        [form(record[key]) for key, (_, form) in columns.items()] for record in records
    ]
