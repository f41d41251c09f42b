"""From format 1 to format 2. Format 1 holds sentences where later ones hold findings."""

from typing import Any

import numpy as np

from posterity._encoding.rows import float_dtype

Tree = dict[str, Any]

# A finding from which each verdict follows.
_BASIS = {
    "converged": "chains_agree",
    "ensemble": "chains_differ",
    "inconclusive": "too_few_draws",
    "approximate": "approximation",
}


def upgraded(tree: Tree) -> Tree:
    return _posterior(tree) if tree["object"] == "posterior" else _estimator(tree)


def with_findings(summary: Tree) -> Tree:
    """The report's summary. Format 2 kept one of format 1 as it was, when it was saved again."""
    faults = int(summary["verdict"] == "failed")
    texts = {
        "fault": summary["reasons"][:faults],
        "warning": (summary.get("held_out") or {}).get("cautions", []),
        "note": summary["reasons"][faults:],
    }
    findings = [{"severity": key, "text": text} for key in texts for text in texts[key]]
    return {"findings": findings} | summary


def _estimator(tree: Tree) -> Tree:
    support, widening = dict(tree["support"]), None
    spacings, count = support.pop("spacings"), len(support["stretches"])
    if (slopes := tree.get("slopes")) is not None:
        widening = {"slopes": slopes, "stretches": support["stretches"], "spacings": spacings}
    return tree | {
        "roles": {"groups": []},
        "encoder": tree["encoder"] | {"grouping": []},
        "posterior": _posterior(tree["posterior"]),
        "support": support | {"clustered": np.arange(count), "shares": [None] * count},
        "findings": [],
        "widening": widening,
    }


def _posterior(tree: Tree) -> Tree:
    run, diagnosis = dict(tree["run"]), dict(tree["diagnosis"])
    run["findings"] = [_said(text, "fault") for text in run.pop("faults")]
    run["findings"] += map(_said, run.pop("notes"))
    del diagnosis["_trained_on"]
    # The first sentence is the one that decided the verdict.
    verdict, (first, *rest) = diagnosis["verdict"], diagnosis["reasons"]
    decisive = _said(first, "fault") if verdict == "failed" else _said(first, code=_BASIS[verdict])
    diagnosis["findings"] = [decisive, *map(_said, rest)]
    return tree | {"belief": _belief(tree["belief"]), "run": run, "diagnosis": diagnosis}


def _belief(tree: Tree) -> Tree:
    if tree["kind"] == "mixture":
        return tree | {"members": [_belief(member) for member in tree["members"]]}
    if tree["kind"] != "gaussian":
        return tree
    example = np.random.default_rng(0).uniform(-1, 2, (3, *tree["model"]["input_shape"]))
    return tree | {
        "form": {"example": example.astype(float_dtype()), "ragged": False},
        "findings": [_said(text) for text in tree["notes"]],
        "channels_first": False,
        "censored": False,
    }


def _said(text: str, severity: str = "note", code: str = "saved") -> Tree:
    """A finding that brings its own sentence."""
    return {"code": code, "severity": severity, "values": {"saved_text": text}}
