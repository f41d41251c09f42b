"""From settings and a labelled table to a fitted record."""

import os
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from posterity._checks import verdict
from posterity._encoding.encoder import Encoder, column_names
from posterity._encoding.rows import Dataset, Rows, float_dtype, numeric
from posterity._encoding.targets import check_classes
from posterity._engine.runner import Execution
from posterity._errors import PosterityError
from posterity._estimators import checking, conformal, labels, rehearsal, splitting
from posterity._estimators.drift import profile_of
from posterity._estimators.fitted import Fitted
from posterity._estimators.labelled import Labelled
from posterity._estimators.plan import FitPlan, encoder_for, method_for, plans_for
from posterity._estimators.roles import Roles, log_exposure, resolved, typed
from posterity._estimators.settings import Settings
from posterity._estimators.single import SingleFit
from posterity._findings import Finding, Reader
from posterity._findings.tables import Censored, ChoseLikelihood, MembersWeighed, RolesUnmodelled
from posterity._predictive import conformal_scores
from posterity._workflow.fit import infer

if TYPE_CHECKING:
    from posterity._posterior.laplace import LaplacePosterior


def fit_table(
    settings: Settings,
    table: Labelled,
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    sized_for: int | None = None,
) -> Fitted:
    """Check the table, settle every choice, and fit. What is found is recorded, not warned of.

    A fit on part of a table is `sized_for` the whole, to be the network that it stands for.
    """
    classes = labels.classes_of(table, settings.order) if table.classifies else None
    remarks = check_classes(table.target) if table.classifies and settings.order is None else []
    fitted = _fit(settings, table, classes, None, checkpoint, executor, sized_for)
    profile = profile_of(fitted, table.counted().X)
    fitted = replace(fitted, notes=(*fitted.notes, *remarks), profile=profile)
    return checking.with_training(fitted, table)


def fit_unchecked(settings: Settings, table: Labelled) -> Fitted:
    """A fit that serves a calculation and that nobody reads, so its rows are not checked."""
    classes = labels.classes_of(table, settings.order) if table.classifies else None
    return _fit(settings, table, classes, None, None, None)


def refit(fitted: Fitted, table: Labelled, *, executor: Executor | None = None) -> Fitted:
    """The same model on other rows, for a test. Its own training rows are not checked."""
    return _fit(fitted.settings, table, fitted.classes, fitted.plan, None, executor)


def learn_columns(settings: Settings, frame: pd.DataFrame, roles: Roles) -> Encoder:
    names, named = column_names(frame)
    categorical = resolved("categorical", settings.categorical, names)
    if roles.exposure is None:
        return encoder_for(settings, frame, roles, categorical, ())
    inputs = frame.set_axis(names, axis=1).drop(columns=roles.exposure)
    encoder = encoder_for(settings, inputs, roles, categorical, () if named else inputs.columns)
    return replace(encoder, inputs=names, named=named)


def _fit(
    settings: Settings,
    table: Labelled,
    classes: np.ndarray | None,
    plan: FitPlan | None,
    checkpoint: str | os.PathLike[str] | None,
    executor: Executor | None,
    sized_for: int | None = None,
) -> SingleFit:
    y = numeric("y", table.y, np.float64) if classes is None else labels.codes(table, classes)
    if not (used := table.weights > 0).all():
        table, y = table.take(used), y[used]
    roles = Roles.of(settings, table.X)
    held, findings = conformal.held_back(settings, table, roles)
    seen = table.take(~held) if held.any() else table
    encoder = learn_columns(settings, seen.X, roles)
    offset = None if roles.exposure is None else log_exposure(typed(seen.X, roles.exposure))
    features = encoder.transform(seen.X).astype(float_dtype(), copy=False)
    rows = Rows(features, y[~held], seen.weights.astype(float_dtype()), offset, seen.censoring)
    if seen.censoring is not None:
        if (np.abs(seen.censoring.sum(axis=0)) == len(seen)).any():
            raise PosterityError(
                "Every target is censored, on one side, so nothing bounds the true values. Mark "
                "only the rows whose true value was not seen."
            )
        right, left = (int((seen.censoring == side).any(axis=1).sum()) for side in (1, -1))
        findings.append(Censored(right=right, left=left, rows=len(seen)))

    if plan is None:
        plans = plans_for(settings, rows, classes, encoder, sized_for or len(rows))
        plan, chosen = _settled(plans, settings, seen, roles, rows, encoder)
        findings = chosen + findings
    if settings.has_own_network and (encoder.grouping or encoder.time):
        findings.insert(0, RolesUnmodelled())
    likelihood, scaling = plan.family, None
    if classes is None:
        likelihood.check(y)  # On every row, so that a refusal counts rows as the user does.
        likelihood, scaling, of_target = likelihood.prepared(rows)
        rows, findings = replace(rows, y=scaling.forward(rows.y)), findings + of_target
    model, method = plan.model(settings, likelihood, rows, encoder), plan.method
    execution = Execution(settings.workers, settings.progress, executor=executor)
    dataset = Dataset.holding(rows)
    posterior = infer(
        model, dataset, method, settings.seed, execution, checkpoint, verdict.of_inference
    )
    if method._name == "laplace":
        # At the mode the noise is too small, by as much as the network overfits.
        posterior = cast("LaplacePosterior", posterior).calibrate()

    process = None
    if plan.process is not None:
        process = plan.fit_process(likelihood, rows, encoder, settings.seed)
        process = process.widened(plan.process.widening)

    if method._name == "auto":  # A refit on fewer rows must use the method that it chose here.
        plan = replace(
            plan, method=method_for(replace(settings, method=posterior.method), plan.rows)
        )
    fitted = SingleFit(
        settings=settings,
        roles=roles,
        encoder=encoder,
        support=checking.extent_of(encoder, rows.X),
        posterior=posterior,
        plan=plan,
        classes=classes,
        target_names=table.target_names,
        findings=tuple(findings),
        notes=(*encoder.notes, *(finding.sentence(Reader("estimator")) for finding in findings)),
        scaling=scaling,
        process=process,
        process_weight=0.0 if plan.process is None else plan.process.weight,
    )
    if not held.any():
        return fitted
    unseen = table.take(held)
    return replace(
        fitted, conformal_scores=conformal_scores(fitted.predict(unseen.X), unseen.target)
    )


def _settled(
    plans: dict[str, FitPlan],
    settings: Settings,
    table: Labelled,
    roles: Roles,
    rows: Rows,
    encoder: Encoder,
) -> tuple[FitPlan, list[Finding]]:
    """The plan to carry out, and notes on how it was chosen."""
    first = next(iter(plans.values()))
    plan, others, notes = replace(first, process=None), [], list[Finding]()
    if len(plans) > 1 or first.process is not None:
        try:
            split = splitting.splits_for(
                roles, table, rows.X, settings.seed, folds_up_to=rehearsal.ROWS_FOR_ONE_FOLD
            )[0]()
        except PosterityError:  # Too few rows or groups to spare any.
            pass
        else:
            plan = rehearsal.settled(plans, settings, rows, encoder, split)
            others = [name for name in plans if name != plan.family.name]
    if not table.classifies and settings.likelihood == "auto":
        notes.append(ChoseLikelihood(name=plan.family.name, over=others))
    if plan.process is not None and plan.process.weight:
        notes.append(MembersWeighed(process=plan.process.weight))
    return plan, notes
