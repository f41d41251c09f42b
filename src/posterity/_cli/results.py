"""What `fit` and `score` make of a summary: the report, the terminal or JSON, and the status."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from posterity._cli.terminal import announce, finish, show, show_json, show_table
from posterity._report import fit_page, wording, write
from posterity._report.wording import Tree

if TYPE_CHECKING:
    import pandas as pd


def conclude(
    summary: Tree,
    tested: "pd.DataFrame | None",
    *,
    model: str,
    report: str | None,
    as_json: bool,
    strict: bool,
    scored: bool = False,
    explained: Sequence[Tree] = (),
) -> None:
    if report is not None:
        write(report, fit_page(summary, tested, scored=scored, explained=explained))
        announce(f"Wrote the report to {report}")
    if as_json:
        show_json({"model": model, "report": report, **summary})
    else:
        _show(summary, scored)
    finish(strict and summary["verdict"] == "failed")


def conclude_drift(summary: Tree, *, model: str, as_json: bool, strict: bool) -> None:
    """For new rows that have no target yet."""
    if as_json:
        show_json({"model": model, **summary})
    else:
        show()
        for sentence in wording.drift(summary):
            show(sentence)
    finish(strict and any(line["notable"] for line in summary["drift"]))


def _show(summary: Tree, scored: bool) -> None:
    """What `score` found on the new rows comes first, and what is known from the fit after it."""
    first = summary["on_these_rows"] if scored else summary
    show()
    show("On these rows: " * scored + first["headline"])
    show()
    uses = [[wording.USES[entry["use"]], entry["status"]] for entry in first["trust"]]
    show_table(uses, text_columns=2)
    show()
    if held_out := summary["held_out"]:
        show(f"Tested on {held_out['how']}:")
        show()
        show_table(wording.score_table(summary), text_columns=1 + (len(summary["targets"]) > 1))
        if remarks := [*wording.against_baselines(held_out), *held_out["notes"]]:
            show()
            show(" ".join(remarks))
    else:
        show(summary["untested"])
    earlier = [reason for reason in summary["reasons"] if reason not in first["reasons"]]
    if scored:
        show()
        show(" ".join(wording.drift(summary)))
    show()
    show(f"Verdict: {summary['verdict']}")
    for reason in first["reasons"]:
        show(f"- {reason}")
    if earlier:
        show("From the fit:")
        for reason in earlier:
            show(f"- {reason}")
    if summary["details"]:
        show()
        show(" ".join(["Details:", *summary["details"]]))
