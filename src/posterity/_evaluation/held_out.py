"""How a table's fit does on rows that it was not trained on, as plain trees."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
import pandas as pd
from scipy import special

from posterity._checks import calibration, segments, totals
from posterity._checks.measurements import LEVEL, Measurements
from posterity._checks.splits import Split
from posterity._estimators import trial
from posterity._estimators.fitted import Fitted
from posterity._estimators.labelled import Labelled
from posterity._evaluation import baselines
from posterity._evaluation.scorecard import Tree, against, scores, standings
from posterity._findings import Finding, Reader

_CAUTIONS = ("few_rows", "wild_rows", "other_levels")
_ROWS_A_BIN, _MOST_BINS = 10, 10
_MOST_CLASSES_CONFUSED = 30
_MOST_TOTALLED = 6

Announce = Callable[[str], None]
"""Shows a line of progress."""


def against_baselines(
    fitted: Fitted, table: Labelled, split: Split, announce: Announce, executor: Executor | None
) -> tuple[Tree, list[Finding], pd.DataFrame]:
    """The scores of refits beside a linear model's and a constant's; findings; the tested rows."""
    announce(f"Testing on {split.how}.")
    found, findings = trial.run(fitted, table, split, executor, LEVEL)
    announce("Fitting simpler models to the same rows, for comparison.")
    rivals, notes = baselines.rivals(fitted, table, split, found, executor)
    tested = table.take(split.tested)
    tree = described(fitted, tested, found, rivals, findings, split.how, [*split.notes, *notes])
    return tree, findings, by_row(fitted, tested, found)


def described(
    fitted: Fitted,
    table: Labelled,
    found: Measurements,
    rivals: dict[str, Measurements],
    findings: list[Finding],
    how: str,
    notes: list[str],
) -> Tree:
    """Summaries of the network's predictions and its rivals'. It holds no row, so may be saved."""
    models = {"network": found} | rivals
    targets = list(map(str, table.y.columns))
    if fitted.conformal_scores is not None and not table.classifies:
        notes = [
            *notes,
            "Coverage and width are of the conformal intervals; the calibration curve is not.",
        ]
    if found.censored is not None:
        notes = [*notes, "RMSE and MAE leave out the censored rows."]
    tree = {
        "how": how,
        "rows": len(found),
        "level": LEVEL,
        "notes": notes,
        "cautions": [one.sentence(Reader("cli")) for one in findings if one.code in _CAUTIONS],
        "scores": [
            {"model": name, "target": target, **scores(one, index)}
            for index, target in enumerate(targets)
            for name, one in models.items()
        ],
        "gain": {
            name: against(found, one) | {"by_score": standings(found, one)}
            for name, one in rivals.items()
        },
        "calibration": {
            name: calibration.curve(one)
            for name, one in models.items()
            if name in ("network", "linear")
        },
        "segments": [segment._asdict() for segment in segments.by_segment(found)],
        "totals": _totals(found, targets),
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


def by_row(fitted: Fitted, table: Labelled, found: Measurements) -> pd.DataFrame:
    """A line for each row and target, never to be saved. The worst misses have most `surprise`."""
    index = table.X.index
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
    lower, upper = np.asarray(found.lower), np.asarray(found.upper)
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


def _totals(found: Measurements, targets: list[str]) -> list[Tree]:
    """Means by segment, of the target or class that is most off; or else of the first or last."""
    parts = [one for one in totals.by_segment(found) if len(one.columns) == 1 or one.off.any()]
    if not parts:
        return []
    off = np.max([one.off for one in parts], axis=0)
    at = int(off.argmax()) if off.any() else -1 if found.classes else 0
    flagged = [one.columns for one in parts if one.off[at]]
    shown = list(dict.fromkeys([*flagged, *(one.columns for one in parts)]))[:_MOST_TOTALLED]
    return [
        {
            "column": " and ".join(one.columns),
            "segment": ", ".join(one.labels),
            "of": (found.classes or targets)[at],
            "rows": one.rows,
            **{name: float(values[at]) for name, values in one.gap._asdict().items()},
            "off": bool(one.off[at]),
        }
        for columns in shown
        for one in parts
        if one.columns == columns
    ]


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
