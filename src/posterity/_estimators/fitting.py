"""From settings and a labelled table to a fitted record."""

import os
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from posterity._checks.support import Support
from posterity._encoding.encoder import Encoder, column_names
from posterity._encoding.rows import Dataset, Rows, float_dtype, numeric
from posterity._encoding.targets import check_classes
from posterity._engine.runner import Execution
from posterity._errors import PosterityError
from posterity._estimators import conformal, labels, recipe
from posterity._estimators.fitted import Fitted
from posterity._estimators.labelled import Labelled
from posterity._estimators.recipe import Choices
from posterity._estimators.roles import Roles, log_exposure, resolved, typed
from posterity._estimators.settings import Settings
from posterity._estimators.stragglers import without_stragglers
from posterity._findings import Reader
from posterity._findings.tables import Censored
from posterity._methods.base import Method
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
    return replace(fitted, notes=(*fitted.notes, *remarks))


def refit(fitted: Fitted, table: Labelled, *, executor: Executor | None = None) -> Fitted:
    """The same model on other rows. Fewer rows must not change what a test is testing."""
    return _fit(fitted.settings, table, fitted.classes, fitted.choices, None, executor)


def learn_columns(settings: Settings, frame: pd.DataFrame, roles: Roles) -> Encoder:
    names, named = column_names(frame)
    categorical = resolved("categorical", settings.categorical, names)
    if roles.exposure is None:
        return recipe.encoder(settings, frame, roles, categorical, ())
    inputs = frame.set_axis(names, axis=1).drop(columns=roles.exposure)
    encoder = recipe.encoder(settings, inputs, roles, categorical, () if named else inputs.columns)
    return replace(encoder, inputs=names, named=named)


def _fit(
    settings: Settings,
    table: Labelled,
    classes: np.ndarray | None,
    choices: Choices | None,
    checkpoint: str | os.PathLike[str] | None,
    executor: Executor | None,
    sized_for: int | None = None,
) -> Fitted:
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

    choices = choices or recipe.choose(settings, rows, encoder, classes)
    choices = replace(choices, rows=sized_for or choices.rows)
    likelihood, scaling = choices.likelihood, None
    if classes is None:
        likelihood.check(y)  # On every row, so that a refusal counts rows as the user does.
        likelihood, scaling, of_target = likelihood.prepared(rows)
        rows, findings = replace(rows, y=scaling.forward(rows.y)), findings + of_target
    model = recipe.model(settings, choices, likelihood, rows, encoder)
    method = recipe.method(settings, choices, len(rows))
    execution = Execution(settings.workers, settings.progress, executor=executor)
    # A method that the user has set up gives the chains that were asked for.
    select = None if isinstance(settings.method, Method) else without_stragglers
    dataset = Dataset.holding(rows)
    posterior = infer(model, dataset, method, settings.seed, execution, checkpoint, select)
    if method._name == "laplace":
        # At the mode the noise is too small, by as much as the network overfits.
        posterior = cast("LaplacePosterior", posterior).calibrate()

    findings = [*choices.findings, *findings]
    fitted = Fitted(
        settings,
        roles,
        encoder,
        posterior,
        Support.of(rows.X, encoder.levels, _time_features(encoder)),
        scaling,
        classes,
        table.target_names,
        tuple(findings),
        (*encoder.notes, *(finding.sentence(Reader("estimator")) for finding in findings)),
        choices=replace(choices, method=posterior.method) if choices.method == "auto" else choices,
    )
    if not held.any():
        return fitted
    unseen = table.take(held)
    return replace(
        fitted, conformal_scores=conformal_scores(fitted.predict(unseen.X), unseen.target)
    )


def _time_features(encoder: Encoder) -> list[list[int]]:
    times = (name for name, kind in encoder.kinds.items() if kind == "date" or name == encoder.time)
    return [encoder.groups[name] for name in times]
