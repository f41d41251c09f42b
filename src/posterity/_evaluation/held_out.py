"""How a table's fit does on rows that it was not trained on, as plain trees."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from posterity._checks import calibration, segments, splits
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.measurements import LEVEL, Measurements
from posterity._checks.splits import Split
from posterity._encoding.encoder import Encoder
from posterity._errors import PosterityError
from posterity._estimators import plan, trial
from posterity._estimators.fitted import Fitted
from posterity._estimators.fitting import refit
from posterity._estimators.labelled import Labelled
from posterity._estimators.roles import Roles
from posterity._evaluation.scorecard import Scorecard, Tree
from posterity._findings import Finding, Reader
from posterity._findings.rows import RefitFailed
from posterity._predictive import Categorical, Component, Normal, Predictive

_CAUTIONS = ("few_rows", "wild_rows", "other_levels")
_ROWS_A_BIN, _MOST_BINS = 10, 10
_MOST_CLASSES_CONFUSED = 30

Announce = Callable[[str], None]
"""Shows a line of progress."""


def splits_for(
    roles: Roles, encoder: Encoder, table: Labelled, seed: int, *, folds: bool = True
) -> list[Callable[[], Split]]:
    """The tests that the roles call for, or else one on random rows. The first gives the scores."""
    if tests := list(trial.by_roles(roles, table, seed)):
        return tests
    rows = encoder.transform(table.X), table.y.to_numpy(), trial.labels_of(table)
    return [partial(splits.at_random, *rows, seed, folds=folds)]


def over_split(
    fit: Callable[[Labelled], Fitted], table: Labelled, split: Split, *, crps: bool = False
) -> Scorecard:
    cards = []
    for fold, (fitted, pred, rows) in enumerate(trial.refits(fit, table, split)):
        seconds, diagnosis = fitted.posterior.seconds, fitted.diagnose()
        targets = rows.target, rows.weight, rows.censoring
        cards.append(Scorecard.of(seconds, diagnosis, pred, *targets, seed=fold, crps=crps))
    return Scorecard.joined(cards, split.tested_clusters)


def against_baselines(
    fitted: Fitted, table: Labelled, split: Split, announce: Announce, executor: Executor | None
) -> tuple[Tree, list[Finding], pd.DataFrame]:
    """The scores of refits beside a linear model's and a constant's; findings; the tested rows."""
    announce(f"Testing on {split.how}.")
    card = over_split(partial(refit, fitted, executor=executor), table, split)
    if (found := card.found) is None:
        raise PosterityError(card.diagnosis.reasons[0])
    tested, notes = table.take(split.tested), list(split.notes)
    findings = trial.of_rows(fitted.encoder, tested.X, found, split)
    if card.diagnosis.verdict == "failed" != fitted.diagnose().verdict:
        reason = card.diagnosis.findings[0].sentence()
        findings.append(RefitFailed(reason=reason))
    announce("Fitting a linear model to the same rows, for comparison.")
    cards = {"network": card}
    try:
        # The same likelihood, or the log densities might not compare.
        settings, own = plan.linear(fitted.settings), fitted.plan
        own = own and replace(own, layers=0, method=plan.method_for(settings, own.rows))
        linear = replace(fitted, settings=settings, plan=own)
        cards["linear"] = over_split(partial(refit, linear, executor=executor), table, split)
    except PosterityError as error:
        notes.append(f"The linear model could not be scored. {error}")
    constants = [_constant(fitted, table.take(a), table.take(b), found) for a, b in split.pairs]
    cards["constant"] = Scorecard.joined(constants)
    cards = {name: card for name, card in cards.items() if card.found is not None}
    return (
        described(fitted, tested, cards, findings, split.how, notes),
        findings,
        by_row(fitted, tested, card),
    )


def described(
    fitted: Fitted,
    table: Labelled,
    cards: dict[str, Scorecard],
    findings: list[Finding],
    how: str,
    notes: list[str],
) -> Tree:
    """Summaries of the "network" card and its rivals. It holds no row, so it may be saved."""
    card = cards["network"]
    found = card.found
    assert found is not None
    targets = list(map(str, table.y.columns))
    if fitted.conformal_scores is not None and not table.classifies:
        notes = [
            *notes,
            "Coverage and width are of the conformal intervals; the calibration curve is not.",
        ]
    if found.censored is not None:
        notes = [*notes, "RMSE and MAE leave out the censored rows."]
    columns = trial.columns_of(fitted.encoder, table.X)
    tree = {
        "how": how,
        "rows": len(found),
        "level": LEVEL,
        "notes": notes,
        "cautions": [one.sentence(Reader("cli")) for one in findings if one.code in _CAUTIONS],
        "scores": [
            {"model": name, "target": target, **one.scores(index)}
            for index, target in enumerate(targets)
            for name, one in cards.items()
        ],
        "gain": {name: card.against(one) for name, one in cards.items() if one is not card},
        "calibration": {
            name: calibration.curve(one.found)
            for name, one in cards.items()
            if name != "constant" and one.found is not None
        },
        "segments": [segment._asdict() for segment in segments.by_segment(found, columns)],
        "binned": [],
        "confusion": None,
    }
    if fitted.classes is None:
        if found.censored is None and len(found) >= 2 * _ROWS_A_BIN:
            tree["binned"] = [{"target": t, **_binned(found, i)} for i, t in enumerate(targets)]
    elif (count := len(fitted.classes)) <= _MOST_CLASSES_CONFUSED:
        cells = found.y.argmax(axis=1) * count + found.mean.argmax(axis=1)
        counts = np.bincount(cells, minlength=count**2).reshape(count, count)
        tree["confusion"] = {"classes": list(map(str, fitted.classes)), "counts": counts.tolist()}
    return tree


def by_row(fitted: Fitted, table: Labelled, card: Scorecard) -> pd.DataFrame:
    """A line for each row and target, never to be saved. The worst misses have most `surprise`."""
    found, index = card.found, table.X.index
    assert found is not None
    if fitted.classes is not None:
        columns = {
            "target": str(table.y.columns[0]),
            "actual": fitted.classes[found.y.argmax(axis=1)],
            "predicted": fitted.classes[found.mean.argmax(axis=1)],
            "probability": np.exp(found.log_density),
            "censored": False,
            "surprise": -found.log_density,
        }
        return pd.DataFrame(columns, index)
    lower, upper = card.by_row["lower"], card.by_row["upper"]
    sides = np.zeros(found.y.shape) if table.censoring is None else table.censoring
    # In half widths of the interval from its middle. A bound can miss on one side only.
    off = (2 * found.y - lower - upper) / np.where(upper > lower, upper - lower, 1)
    values = {
        "actual": found.y,
        "predicted": found.mean,
        "lower": lower,
        "upper": upper,
        "censored": sides,
        "surprise": np.where(sides == 0, np.abs(off), (sides * off).clip(0)),
    }
    return pd.concat(
        pd.DataFrame({"target": str(name)} | {k: v[:, i] for k, v in values.items()}, index)
        for i, name in enumerate(table.y.columns)
    )


def _binned(found: Measurements, target: int) -> dict[str, list[float]]:
    """Means in bins of the prediction, with the range in which chance puts the actual one."""
    order = np.argsort(found.mean[:, target], kind="stable")
    lines = []
    for part in map(found.take, np.array_split(order, min(_MOST_BINS, len(found) // _ROWS_A_BIN))):
        y, mean = part.y[:, target], part.mean[:, target]
        centre, reach = part.average(mean), special.ndtri(0.95) * part.error(y - mean)
        lines.append((centre, part.average(y), centre - reach, centre + reach))
    return dict(
        zip(("predicted", "actual", "lower", "upper"), np.transpose(lines).tolist(), strict=True)
    )


def _constant(fitted: Fitted, train: Labelled, test: Labelled, like: Measurements) -> Scorecard:
    """The shares of the classes, or a Gaussian with the training mean and sd, for every row."""
    law: Component
    if fitted.classes is not None:
        seen = train.y.to_numpy() == fitted.classes
        law = Categorical(
            np.log(np.average(seen, axis=0, weights=train.weights).clip(1e-300))[None, None]
        )
    else:
        seen = train.y.to_numpy(float)
        mean = np.average(seen, axis=0, weights=train.weights)
        sd = np.sqrt(np.average((seen - mean) ** 2, axis=0, weights=train.weights))
        law = Normal(mean[None, None], np.maximum(sd, 1e-150)[None, None])

    def source(rows: slice) -> list[Component]:
        return [law.map(lambda values: np.repeat(values, rows.stop - rows.start, axis=-2))]

    pred = Predictive(source, len(test), [1.0], classes=fitted.classes)
    blank = Diagnosis("approximate", ())
    card = Scorecard.of(0.0, blank, pred, test.target, test.weight, test.censoring, crps=False)
    if like.steps and card.found is not None:  # A density is no match for the chance of a count.
        return replace(card, found=replace(card.found, log_density=np.full(len(test), np.nan)))
    return card
