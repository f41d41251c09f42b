"""What is known about a fit, as a plain tree for the terminal, JSON and the report.

The tree is saved with the model, so it holds summaries and never rows.
"""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
import pandas as pd

from posterity._checks import measurements, verdict
from posterity._checks.diagnosis import Diagnosis, judged
from posterity._checks.measurements import LEVEL
from posterity._checks.trust import trust
from posterity._errors import PosterityError, held_warnings
from posterity._estimators import checking, splitting, trial
from posterity._estimators.fitted import Fitted, record_of
from posterity._estimators.labelled import Labelled
from posterity._evaluation import held_out, survival
from posterity._evaluation.drift import drift_tree
from posterity._evaluation.explanations import explanations
from posterity._evaluation.scorecard import Tree
from posterity._findings import Finding, Reader
from posterity._findings.rows import Untested
from posterity._findings.tables import Drift
from posterity._io.tables.names import counted
from posterity._posterior.posterior import Posterior

_SURVIVAL_ROWS, _SURVIVAL_DRAWS = 3000, 40


def described(model: Fitted | Posterior) -> Tree:
    """What any fit knows about itself, without data."""
    record = record_of(model)
    posterior = model if isinstance(model, Posterior) else model.posterior
    return {
        "task": record and ("regression" if record.classes is None else "classification"),
        "targets": (record and record.target_names) or [],
        "rows": None,
        "method": posterior.method,
        "seconds": posterior.seconds,
        **_diagnosed(model.diagnose()),
        "columns": record and record.encoder.summary(),
        "notes": list(record.notes) if record else [],
        "held_out": None,
        "untested": "No test on held-out rows was saved with this model.",
        "explanations": [],
        "unexplained": "Importance and effect curves need data, and none were saved with it.",
    }


def measured(
    fitted: Fitted,
    table: Labelled,
    *,
    seed: int,
    thorough: bool,
    announce: held_out.Announce,
    executor: Executor | None = None,
) -> tuple[Fitted, pd.DataFrame | None]:
    """The record with the findings and `summary` that its training rows add, and the tested rows.

    `thorough` allows slow explanations.
    """
    tree: Tree = {"targets": list(map(str, table.y.columns)), "rows": len(table)}
    findings: list[Finding] = []
    features, rows = fitted.features(table.X), None
    first, *others = splitting.splits_for(fitted.roles, table, features, seed)
    try:
        scores, found, rows = held_out.against_baselines(fitted, table, first(), announce, executor)
        tree |= {"held_out": scores, "untested": None}
        findings += found
    except PosterityError as error:
        findings.append(Untested(cause=str(error)))
        tree["untested"] = findings[-1].sentence()
    for make_split in others:
        announce("Testing on whole groups too.")
        findings += trial.findings_of(fitted, table, make_split, executor)
    try:
        with held_warnings():  # About rows that we made up.
            tree["explanations"] = explanations(fitted, table, thorough=thorough)
        tree["unexplained"] = None
    except PosterityError as error:
        tree["unexplained"] = f"Importance and effect curves were not computed. {error}"
    tree["survival"] = _survival(fitted, table)
    fitted = replace(fitted, findings=(*fitted.findings, *findings))
    return replace(fitted, summary=described(fitted) | tree), rows


def scored(fitted: Fitted, table: Labelled, seed: int = 0) -> tuple[Tree, pd.DataFrame]:
    """The tree of a saved model on new labelled rows, with their `drift`; and those rows."""
    pred = fitted.predict(table.X)
    # What earlier tests passed is no news of these rows, but what they failed still stands.
    saved = fitted.diagnose()
    kept = [
        f
        for f in saved.findings
        if f.code != "untested"
        and (f.severity != "note" or f.values.get("on", "training") == "training")
    ]
    targets = table.target, table.weight, table.censoring
    found = measurements.gather_held_out(
        pred, *targets, seed=seed, level=LEVEL, crps=table.y.shape[1] == 1
    )
    found = checking.placed(fitted, found, table.X)
    findings = verdict.of_given(saved, found)
    drift = drift_tree(fitted, table.X)
    if moved := [line["column"] for line in drift["drift"] if line["notable"]]:
        findings.append(Drift(columns=moved, outside=drift["outside"]))
    how = f"the {counted(len(table), 'row')} given"
    tree = described(fitted) | _diagnosed(judged(saved, [*findings, *kept]))
    return tree | {
        "targets": list(map(str, table.y.columns)),
        "rows": (fitted.summary or {}).get("rows"),
        "held_out": held_out.described(fitted, table, found, {}, findings, how, []),
        "untested": None,
        "survival": _survival(fitted, table),
        "on_these_rows": said(judged(saved, findings)),
        **drift,
    }, held_out.by_row(fitted, table, found)


def said(diagnosis: Diagnosis) -> Tree:
    """The verdict and its words, for a reader at the command line."""
    diagnosis, reader = verdict.for_reader(diagnosis, "cli"), Reader("cli", diagnosis._taken)
    return {
        "verdict": diagnosis.verdict,
        "headline": diagnosis.headline,
        "trust": [
            {"use": use, "status": status, "text": why and why.sentence()}
            for use, (status, why) in trust(diagnosis.findings).items()
        ],
        "reasons": list(diagnosis.reasons),
        "details": list(diagnosis.details),
        "findings": [one.as_dict() | {"text": one.sentence(reader)} for one in diagnosis.findings],
    }


def _survival(fitted: Fitted, table: Labelled) -> Tree | None:
    """Curves by thirds of predicted risk, for one target that is censored only from the right."""
    if table.censoring is None or table.y.shape[1] > 1 or (table.censoring < 0).any():
        return None
    rng, censored = np.random.default_rng(0), table.censoring[:, 0] > 0
    some = np.sort(rng.permutation(len(table))[:_SURVIVAL_ROWS])
    with held_warnings():  # Predicting these rows has said it.
        pred = fitted.at_most(_SURVIVAL_DRAWS, rng).predict(table.X.iloc[some])
    y = table.y.to_numpy(float)[some, 0]
    thirds = survival.by_risk(pred, y, table.weights[some])
    found = survival.curves(pred, y, censored[some], thirds, LEVEL)
    return found | {"target": str(table.y.columns[0]), "rows": len(some)}


def _diagnosed(diagnosis: Diagnosis) -> Tree:
    return said(diagnosis) | {
        "backend": diagnosis.backend,
        "rhat": float(diagnosis.rhat),
        "ess": float(diagnosis.ess),
        "divergences": int(diagnosis.divergences),
        "chains": diagnosis.chains.reset_index().to_dict("records"),
    }
