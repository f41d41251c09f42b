"""The network under several methods against a GP and a GLM, on one split of a table."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from posterity._checks import calibration
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.measurements import LEVEL
from posterity._checks.splits import Split
from posterity._errors import PosterityError, held_warnings
from posterity._estimators import checking, plan, splitting
from posterity._estimators.fitted import Fitted
from posterity._estimators.fitting import fit_table, learn_columns
from posterity._estimators.labelled import Labelled
from posterity._estimators.roles import Roles
from posterity._estimators.settings import Settings
from posterity._evaluation import held_out, summary
from posterity._evaluation.scorecard import Scorecard, Tree, scoreboard
from posterity._model.hsgp import HSGP
from posterity._predictive import Predictive


def candidates(settings: Settings, methods: Sequence[str]) -> dict[str, Settings]:
    networks = {f"network, {method}": replace(settings, method=method) for method in methods}
    return networks | {
        "GP": replace(settings, network=HSGP()),
        "GLM": plan.linear(settings),
    }


def split_for(settings: Settings, table: Labelled) -> Split:
    """Later rows, whole groups or a random fifth, as the roles call for."""
    roles = Roles.of(settings, table.X)
    features = learn_columns(settings, table.X, roles).transform(table.X)
    return splitting.splits_for(roles, table, features, settings.seed, folds_up_to=0)[0]()


def run(
    entrants: Mapping[str, Settings],
    table: Labelled,
    split: Split,
    *,
    announce: held_out.Announce,
    executor: Executor | None = None,
) -> Tree:
    """The scoreboard as a plain tree. A candidate that cannot run is listed with the cause."""
    tested, cards, details, not_run = table.take(split.tested), {}, {}, []
    for number, (name, settings) in enumerate(entrants.items(), 1):
        announce(f"Fitting {name} ({number} of {len(entrants)}).")
        fits: list[tuple[Fitted, list[str]]] = []
        fit = partial(_fit, settings, table, fits, executor)
        try:
            card = Scorecard.over(table, split, fit)
        except (PosterityError, MemoryError) as error:
            not_run.append({"name": name, "reason": str(error) or "It ran out of memory."})
            continue
        if card.found is None:
            not_run.append({"name": name, "reason": card.diagnosis.reasons[0]})
            continue
        last, warned = fits[-1]
        method = last.posterior.method
        if name == "network, auto" and f"network, {method}" not in entrants:
            name = f"network, {method}"
        cards[name] = card.checked(**checking.inputs_of(last.encoder, tested.X))
        curve = calibration.curve(card.found)
        details[name] = {"method": method, "calibration": curve, "warnings": warned}
    if not cards:
        raise PosterityError(not_run[0]["reason"])
    entries = [
        {"name": name, **line, **details[name], **summary.said(cards[name].diagnosis)}
        for name, line in scoreboard(cards).items()
    ]
    return {
        "task": "classification" if table.classifies else "regression",
        "targets": list(map(str, table.y.columns)),
        "rows": len(table),
        "held_out": {"how": split.how, "rows": len(tested), "level": LEVEL, "notes": split.notes},
        "candidates": entries,
        "not_run": not_run,
    }


def _fit(
    settings: Settings,
    whole: Labelled,
    fits: list[tuple[Fitted, list[str]]],
    executor: Executor | None,
    seen: Labelled,
    unseen: Labelled,
) -> tuple[Predictive, float, Diagnosis]:
    """One fold. Its fit is also added to `fits`, with what it warned of."""
    if isinstance(settings.network, HSGP):  # Beyond the walls of its box it would be no GP at all.
        features = learn_columns(settings, seen.X, Roles.of(settings, seen.X)).transform(whole.X)
        domain = np.column_stack([features.min(axis=0), features.max(axis=0)])
        settings = replace(settings, network=replace(settings.network, domain=domain))
    with held_warnings() as warned:
        fitted = fit_table(settings, seen, executor=executor, sized_for=len(whole))
    fits.append((fitted, list(dict.fromkeys(warned))))
    return fitted.predict(unseen.X), fitted.posterior.seconds, fitted.diagnose()
