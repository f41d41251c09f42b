"""The difference that one column makes, between two of its values."""

from typing import Any

import numpy as np
import pandas as pd

from posterity._decisions.correction import correction, of_draws, of_values
from posterity._decisions.cross_fit import FOLDS, held_out_predictions
from posterity._decisions.means import Means
from posterity._decisions.quantity import Quantity
from posterity._decisions.segments import Segments
from posterity._decisions.study import Study
from posterity._decisions.subject import Subject
from posterity._errors import PosterityError, warn
from posterity._findings import Finding, Reader, Severity, effects
from posterity._io.tables.cells import kind_of
from posterity._io.tables.names import shown
from posterity._pairing import warn_if_reordered
from posterity._predictive import checks, draw_sums, draw_weights, observed
from posterity._specs import check_count, choose

_IS_RATIO = {"difference": False, "ratio": True}
_PYTHON = Reader("estimator")
# The bootstrap gives a corrected contrast nearly all of its spread, so few draws are needed.
_DRAWS_TO_CORRECT = 100
# A column of numbers with more values than this is continuous, unless both arms are common.
_MOST_DOSES, _COMMON = 20, 0.05
# Rows count as memorised when the model has this many effective parameters a row. The few
# draws of a point estimate or an ensemble cannot show that it has not.
_MEMORISED, _LEAST_DRAWS_TO_TELL = 0.6, 30
_LEAST_ROWS_TO_HOLD_OUT = 2 * FOLDS


def contrast(
    fitted: Any,
    X: Any,
    column: Any,
    a: Any,
    b: Any,
    y: Any = None,
    *,
    target: Any = None,
    level: float = 0.9,
    draws: int = 2000,
    seed: int = 0,
    by: Any = None,
    against: Any = None,
    weights: Any = None,
    scale: str = "difference",
    above: float | None = None,
    cap: float | None = None,
) -> pd.DataFrame:
    """E[y] with one column set to `b`, less E[y] with it set to `a`, averaged over the rows of X.

    **Pass `y`**, and the effect is corrected against those outcomes. Without it you get the
    model's own view, which can shrink an effect and be too sure of it. Either is causal only if
    the column was assigned at random, or if X holds every common cause of it and y.

    The result has the columns `mean`, `lower`, `upper`, `prob_positive` and `corrected`, and a row
    for each target or class. With `by` it has a row for each segment, and a column `target` tells
    several targets or classes apart. `attrs["findings"]` lists its notes and warnings.

    Args:
        fitted: A `Posterior` or a fitted estimator.
        X: The rows to average over, usually those that were fitted; all are used.
        column: A name, or a position in X.
        a: The value to compare with, such as the control's.
        b: The value of interest.
        y: The outcomes of the rows of X.
        target: One class, or one of several targets, by label or position.
        level: The mass of the interval.
        draws: The most posterior draws to use.
        seed: Fixes every random choice.
        by: A column of X, or a label for each row: the segments.
        against: A value of `by`. Each segment's effect is then less that one's, or over it.
        weights: A column of X, or a number for each row: its share of the average, as a survey's
            weights are. A weight of 2 is not the evidence of two rows.
        scale: `"difference"`, or `"ratio"` for the mean at `b` over the mean at `a`. For a ratio,
            `prob_positive` is the probability that it is over 1.
        above: Compare P(y > above), in place of E[y].
        cap: Compare E[min(y, cap)], in place of E[y].
    """
    warn_if_reordered(X, y=y, by=by, weights=weights)
    table, findings = compared(
        Subject.of(fitted, X),
        column,
        (a, b),
        y,
        Quantity(above, cap),
        by=by,
        against=against,
        weights=weights,
        ratio=choose("scale", scale, _IS_RATIO),
        target=target,
        level=level,
        draws=draws,
        seed=seed,
    )
    table.attrs["findings"] = [one.as_dict() | {"text": one.sentence(_PYTHON)} for one in findings]
    for finding in findings:
        if finding.severity != Severity.NOTE:
            warn(finding.sentence(_PYTHON))
    return table


def compared(
    subject: Subject,
    column: Any,
    values: tuple[Any, Any],
    y: Any,
    quantity: Quantity,
    *,
    by: Any,
    against: Any,
    weights: Any,
    ratio: bool,
    target: Any,
    level: float,
    draws: int = 2000,
    seed: int,
) -> tuple[pd.DataFrame, list[Finding]]:
    """`contrast`'s table and findings, for the caller to put into its reader's words."""
    level, rng = checks.probability(level, "level"), np.random.default_rng(seed)
    check_count("draws", draws, least=2)
    name = subject.name_of(column)
    for value in values:
        if np.ndim(value):
            raise PosterityError(f"a and b are one value of the column each; got {value!r}.")
        subject.check_level(name, value)
    if y is not None and np.shape(y)[:1] != (len(subject.frame),):
        raise PosterityError(
            f"X has {len(subject.frame):,} rows but y has shape {np.shape(y)}. Give one outcome "
            "a row."
        )
    segments = Segments.of(subject.frame, by, weights)
    reference = None if against is None else segments.place_of(against)
    outputs = subject.outputs(target, name, values[0])

    means: Means | None = None
    findings: list[Finding] = [effects.OwnView()]
    if y is not None:
        few = subject.with_draws(min(draws, _DRAWS_TO_CORRECT), rng)
        means, findings = _corrected(few, name, values, y, segments, quantity, ratio, seed)
    corrected = means is not None
    if means is None:
        means = _own_view(subject.with_draws(draws, rng), name, values, segments, quantity)
        findings += _doubts(subject, name, values, segments, quantity)

    columns = means.of_outputs(list(outputs.values())).compared(ratio, reference, level)
    if ratio and (undefined := int(np.isnan(columns["mean"]).sum())):
        findings.append(effects.NoRatio(count=undefined))
    table = pd.DataFrame({key: value.ravel() for key, value in columns.items()})
    table["corrected"] = corrected
    if segments.labels is None:
        table.index = pd.Index(list(outputs), name="target")
    else:
        table.index = segments.labels.repeat(len(outputs))
        if len(outputs) > 1:
            table["target"] = list(outputs) * len(segments)
    table.attrs["scale"] = "ratio" if ratio else "difference"
    table.attrs["label"] = f"{name}: {values[1]} {'over' if ratio else 'less'} {values[0]}"
    return table, findings


def _own_view(
    subject: Subject, name: Any, values: tuple[Any, Any], segments: Segments, quantity: Quantity
) -> Means:
    preds = (subject.predict(subject.set_to(name, value).frame) for value in values)
    draws = np.stack([draw_sums(pred, quantity, segments.shares, segments.codes) for pred in preds])
    return Means(draws.mean(axis=2), draws)


def _doubts(
    subject: Subject, name: Any, values: tuple[Any, Any], segments: Segments, quantity: Quantity
) -> list[Finding]:
    """Why the model's own view may be wrong."""
    of_fit = [one for one in subject.diagnosis.findings if one.severity != Severity.NOTE]
    doubts = quantity.doubts(of_fit)
    for finding in of_fit:
        named = _columns_named(finding)
        bears = "totals" in finding.uses and finding.code != "tail_unseen"
        if bears and (not named or str(name) in named):
            doubts.append(effects.TotalsDoubted(cause=finding.sentence()))
            break
    # Rows that all have one value, and segments by that very column, are asked about on purpose.
    if segments.labels is not None and segments.labels.name != name:
        arm = _arms(subject, name, values)
        if not _is_continuous(subject.typed[name], arm) and {0, 1} <= set(arm):
            for place, side in _empty_arms(arm, segments)[:1]:
                where, value = segments.where(place), str(values[side])
                doubts.append(effects.ArmUnseen(column=str(name), value=value, where=where))
    return doubts


def _columns_named(finding: Finding) -> list[str]:
    values = finding.values
    return [*values.get("columns", ()), *filter(None, [values.get("column")])]


def _corrected(
    subject: Subject,
    name: Any,
    values: tuple[Any, Any],
    y: Any,
    segments: Segments,
    quantity: Quantity,
    ratio: bool,
    seed: int,
) -> tuple[Means | None, list[Finding]]:
    """The corrected means; or None, with the finding that says why they cannot be had."""
    pred = subject.predict(subject.frame)
    y, arm = observed(pred, y), _arms(subject, name, values)
    if any(finding.code == "censored" for finding in subject.diagnosis.findings):
        return None, [effects.CensoredOutcomes()]
    if _is_continuous(subject.typed[name], arm):
        return None, [effects.ContinuousColumn(column=str(name))]
    if values[0] == values[1]:
        raise PosterityError(f"a and b are both {shown(values[0])}. Pass two different values.")
    for place, side in _empty_arms(arm, segments):
        raise PosterityError(
            f"No row{segments.where(place)} has {shown(name)} at {shown(values[side])}, so no "
            "outcome shows what it does. Pass rows of both arms, in every segment."
        )
    used, classes = segments.weights > 0, None if pred.classes is None else len(pred.classes)
    study = Study(
        subject.take(used), name, values, arm[used], segments.take(used), quantity, y[used], classes
    )
    chances, findings = study.own_chances(seed)
    found = correction(study, chances, of_draws(study), seed, ratio=ratio)
    fitted_on = subject.was_fitted_on()
    untold = len(draw_weights(pred)) < _LEAST_DRAWS_TO_TELL
    if fitted_on and (found.leverage > _MEMORISED or untold):
        if (rows := int(np.bincount(study.arm)[:2].min())) < _LEAST_ROWS_TO_HOLD_OUT:
            return None, [effects.TooFewToCorrect(rows=rows)]
        held_out = of_values(held_out_predictions(study, seed))
        found, fitted_on = correction(study, chances, held_out, seed, ratio=ratio), False
        findings.append(effects.CrossFitted(folds=FOLDS))
    means = found.means(of_training_rows=fitted_on)
    if len(lone := np.flatnonzero(np.isnan(means.draws).any(axis=(0, 2, 3)))):
        findings.append(effects.LoneUnit(count=len(lone), where=segments.where(lone[0])))
    return means, findings


def _arms(subject: Subject, name: Any, values: tuple[Any, Any]) -> np.ndarray:
    """0 or 1 for a row that has the first or the second value, and 2 for any other."""
    return np.select([subject.has_value(name, value) for value in values], [0, 1], 2)


def _is_continuous(column: pd.Series, arm: np.ndarray) -> bool:
    distinct, rarer = column.nunique(), min(np.mean(arm == 0), np.mean(arm == 1))
    if kind_of(column) not in ("number", "date") or distinct <= 2:
        return False
    return rarer == 0 or (distinct > _MOST_DOSES and rarer < _COMMON)


def _empty_arms(arm: np.ndarray, segments: Segments) -> np.ndarray:
    """Pairs of a segment's place and an arm in which none of its rows has any weight."""
    held = [np.bincount(segments.codes, segments.weights * (arm == side)) for side in (0, 1)]
    return np.argwhere(np.transpose(held) == 0)
