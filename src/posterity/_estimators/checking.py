"""Check a fitted table model on rows at hand: those it was trained on, or a user's new ones."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from posterity._checks import constraints, measurements, splits, verdict
from posterity._checks import table as table_checks
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.extent import Extent
from posterity._checks.measurements import Breakdown, Columns, Measurements
from posterity._encoding.encoder import Encoder
from posterity._errors import held_warnings
from posterity._estimators import monotone
from posterity._estimators.fitted import Fitted
from posterity._estimators.labelled import Labelled
from posterity._estimators.roles import plain_values
from posterity._estimators.single import SingleFit
from posterity._findings import Finding
from posterity._findings.rows import Bias
from posterity._findings.tables import FarInputs, WithoutRole
from posterity._io.tables.cells import typed_column
from posterity._posterior.facades import posterior_of

_MOST_ROWS, _ROWS_A_RUN = 5000, 50
_MOST_FAR_COLUMNS = 3
# The draws in all, for everything but the mean. Few rows need more, as they average out less.
_LEAST_DRAWS, _MOST_DRAWS, _DRAWN_ROWS = 16, 64, 32_000


def with_training(fitted: SingleFit, table: Labelled) -> SingleFit:
    """With what its training rows show. Each chain predicts them once, in the target's units."""
    table = table.counted()
    # Runs of rows keep a counter dense and an id repeated, as single rows would not.
    runs = np.arange(len(table)) // _ROWS_A_RUN
    some = table.take(np.isin(runs, np.linspace(0, runs[-1], _MOST_ROWS // _ROWS_A_RUN).round()))
    known = inputs_of(fitted.encoder, some.X)
    parts = fitted.chains() or [fitted]
    draws = max(4, int(np.clip(_DRAWN_ROWS / len(some), _LEAST_DRAWS, _MOST_DRAWS)) // len(parts))
    with held_warnings():  # Fitting them has said it.
        predictions = (part.predict_encoded(some.X, known["X"]) for part in parts)
        members = [measurements.unless_broken(pred, some, draws) for pred in predictions]
    posterior = fitted.posterior
    belief, run = posterior._belief, posterior._run
    members = [one and replace(one, **known) for one in members]
    diagnosis = verdict.with_training(posterior.diagnose(), belief, run, members, len(table))
    totals = [finding for finding in diagnosis.findings if isinstance(finding, Bias)]
    contradicted: list[Finding] = []
    if (directions := monotone.directions(fitted.settings, fitted.encoder)) and all(members):
        whole = measurements.pooled(list(filter(None, members)), np.ones(len(parts)) / len(parts))
        contradicted += constraints.check(whole, directions)
    fitted = _without_far_inputs(fitted, table)
    return replace(
        fitted,
        posterior=posterior_of(belief, run, diagnosis, posterior._training),
        findings=(
            *fitted.findings,
            *totals,
            *contradicted,
            *_of_table(fitted, some, known["columns"], len(table)),
        ),
    )


def _without_far_inputs(fitted: SingleFit, table: Labelled) -> SingleFit:
    """Names values that look mistyped. They vouch for nothing, so the extent leaves them out."""
    findings, far_rows, encoder = [], np.zeros(len(table), bool), fitted.encoder
    for name, at in encoder.positions(table.X).items():
        if encoder.kinds[name] != "number":
            continue
        with held_warnings():  # Fitting them has said it.
            values = plain_values(typed_column(table.X.iloc[:, at], "number", encoder.conventions))
        if (far := table_checks.far_values(values)).any():
            first, others = int(far.argmax()), values[~far]
            findings.append(
                FarInputs(
                    column=name,
                    row=str(table.X.index[first]),
                    value=float(values[first]),
                    count=int(far.sum()),
                    low=float(np.nanmin(others)),
                    high=float(np.nanmax(others)),
                )
            )
            far_rows |= far
    if not findings or far_rows.mean() > 0.5:
        return fitted
    with held_warnings():
        extent = extent_of(encoder, fitted.features(table.X[~far_rows]))
    findings = findings[:_MOST_FAR_COLUMNS]
    return replace(
        fitted,
        support=extent,
        findings=(*fitted.findings, *findings),
        notes=(*fitted.notes, *(one.sentence() for one in findings)),
    )


def extent_of(encoder: Encoder, features: np.ndarray) -> Extent:
    times = (name for name, kind in encoder.kinds.items() if kind == "date" or name == encoder.time)
    return Extent.of(features, encoder.levels, [encoder.groups[name] for name in times])


def _of_table(fitted: Fitted, some: Labelled, columns: Columns, rows: int) -> Iterator[Finding]:
    """What some of a table's `rows` give away without any prediction."""
    yield from table_checks.without_roles(columns, fitted.roles.groups, fitted.roles.time, rows)
    inputs = {name: values for name, values in columns.items() if name != fitted.roles.time}
    for _, column in some.y.items():
        y = pd.factorize(column)[0] if some.classifies else column.to_numpy(float)
        yield from table_checks.leaks(inputs, y, some.classifies, rows)


def diagnose(fitted: Fitted, table: Labelled) -> Diagnosis:
    """Sharper with rows that the fit has not seen."""
    diagnosis, pred = fitted.diagnose(), fitted.predict(table.X)
    try:
        found = measurements.gather_held_out(pred, table.target, table.weight, table.censoring)
    except Breakdown as error:
        return verdict.with_findings(diagnosis, [error.finding])
    findings = verdict.of_given(diagnosis, placed(fitted, found, table.X))
    return verdict.with_findings(diagnosis, findings)


def placed(fitted: Fitted, found: Measurements, frame: pd.DataFrame) -> Measurements:
    """A user's own rows with their inputs, marked as later rows or new groups if they are."""
    encoder, roles, known = fitted.encoder, fitted.roles, inputs_of(fitted.encoder, frame)
    found, features, columns = replace(found, **known), known["X"], known["columns"]
    # A column that looked like a time or an id may be tested as one, though it has no role.
    alike = {one.uses[0]: one.column for one in fitted.findings if isinstance(one, WithoutRole)}
    time = roles.time or alike.get("future")
    if time is not None and time in columns:
        trend = encoder.groups[time][0]
        if features[:, trend].min() > fitted.support.stretches[trend][-1]:
            return replace(found, on="future", cluster=splits.spells(columns[time]))
    named = [*roles.groups, alike.get("groups")]
    ids = [name for name in named if name is not None and name in columns]
    for name in ids:
        first = encoder.groups[name][0]
        if encoder.levels[first] and (features[:, first] < 0).all():
            return replace(found, on="groups", cluster=pd.factorize(columns[name])[0], by=name)
    return replace(found, cluster=pd.factorize(columns[ids[0]])[0]) if roles.groups else found


def inputs_of(encoder: Encoder, frame: pd.DataFrame) -> dict[str, Any]:
    """The fields of `Measurements` that describe these rows' inputs."""
    with held_warnings():  # Predicting them says it.
        converted, features = encoder.typed(frame), encoder.transform(frame)
    columns = {name: plain_values(column) for name, column in converted.items()}
    return {"X": features, "levels": encoder.levels, "columns": columns}
