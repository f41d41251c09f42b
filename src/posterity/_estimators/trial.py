"""Judge a fitted record as it will be used: on new rows, new groups or later times."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from posterity._checks import calibration, measurements, segments, splits, verdict
from posterity._checks import table as table_checks
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.measurements import Measurements
from posterity._checks.segments import Columns
from posterity._checks.splits import Split
from posterity._encoding.encoder import Encoder
from posterity._errors import PosterityError, held_warnings
from posterity._estimators.fitted import Fitted
from posterity._estimators.fitting import refit
from posterity._estimators.labelled import Labelled
from posterity._estimators.roles import Roles, typed
from posterity._findings import Finding
from posterity._findings.rows import BrokenPrediction, Untested
from posterity._findings.tables import WithoutRole
from posterity._io.tables.cells import CellTyper, by_label, kind_of
from posterity._io.tables.text import levels_of
from posterity._predictive import Predictive, by_chunk

_MOST_ROWS = 2000
_MOST_TRAINING_ROWS = 5000
_ROUGH_DRAWS = 16


def with_tests(fitted: Fitted, table: Labelled, *, executor: Executor | None = None) -> Fitted:
    """With what its training table shows, and the tests that its groups and its time call for."""
    table = counted_rows(table)
    findings = [*of_table(fitted, table), *of_training(fitted, table)]
    for split in by_roles(fitted.roles, table, fitted.settings.seed):
        findings += of_split(fitted, table, split, executor)
    return replace(fitted, findings=(*fitted.findings, *findings))


def of_training(fitted: Fitted, table: Labelled) -> list[Finding]:
    """The total and the segments, whose units and columns the posterior's own checks lack."""
    rng, rough = np.random.default_rng(0), fitted
    some = table.take(rng.permutation(len(table))[:_MOST_TRAINING_ROWS])
    if fitted.holds_draws:
        rough = fitted.at_most(_ROUGH_DRAWS, rng)
    with held_warnings():  # Fitting them has said it.
        features = fitted.features(some.X)
        whole, pred = (one.predict_encoded(some.X, features) for one in (fitted, rough))
        try:
            found = measurements.gather(pred, some.target, some.weight, some.censoring)
            # One stray draw can rule a mean, so that comes from them all.
            found = replace(found, mean=by_chunk(whole, lambda chunk, _: chunk.mean()))
        except PosterityError:
            if (cause := measurements.breakdown(whole)) is None:
                raise
            return [BrokenPrediction(cause=cause)]
    findings = calibration.check_training_total(found)
    if fitted.conformal_scores is None and fitted.diagnose().verdict != "failed":
        findings += segments.check(found, columns_of(fitted.encoder, some.X), "training")
    return list(findings)


def counted_rows(table: Labelled) -> Labelled:
    return table if table.weights.all() else table.take(table.weights > 0)


def labels_of(table: Labelled) -> np.ndarray | None:
    return table.y.to_numpy()[:, 0] if table.classifies else None


def by_roles(
    roles: Roles, table: Labelled, seed: int, folds: int | None = None
) -> Iterator[Callable[[], Split]]:
    """The test on later rows, then on the groups of each column. Any may refuse when called."""
    if roles.time is not None:
        times = _values(typed(table.X, roles.time))
        yield partial(splits.by_time, times, roles.time, labels_of(table), folds)
    for name in roles.groups:
        groups = _values(typed(table.X, name))
        yield partial(splits.by_groups, groups, name, labels_of(table), seed, folds)


def refits(
    fit: Callable[[Labelled], Fitted], table: Labelled, split: Split
) -> Iterator[tuple[Fitted, Predictive, Labelled]]:
    """Each test fit, its prediction and the rows that it predicts."""
    for train, test in split.pairs:
        with held_warnings():
            # These would be about the split, or repeat those of the fit on all rows.
            fitted, unseen = fit(table.take(train)), table.take(test)
            pred = fitted.predict(unseen.X)
        yield fitted, pred, unseen


def of_split(
    fitted: Fitted, table: Labelled, make_split: Callable[[], Split], executor: Executor | None
) -> list[Finding]:
    try:
        split = make_split()
        parts = [
            measurements.gather_held_out(pred, rows.target, rows.weight, rows.censoring, seed=fold)
            for fold, (_, pred, rows) in enumerate(
                refits(partial(refit, fitted, executor=executor), table, split)
            )
        ]
    except PosterityError as error:
        return [Untested(cause=str(error))]
    found = replace(measurements.joined(parts), cluster=split.tested_clusters)
    return of_rows(fitted.encoder, table.X.iloc[split.tested], found, split)


def of_rows(
    encoder: Encoder, frame: pd.DataFrame, found: Measurements, split: Split
) -> list[Finding]:
    """Every check of the predictions of these rows."""
    with held_warnings():  # Predicting them has said it.
        features = encoder.transform(frame)
    given = verdict.Given(split.on, encoder.levels, columns_of(encoder, frame), by=split.by)
    return verdict.of_test(found, features, given)


def diagnose(fitted: Fitted, table: Labelled) -> Diagnosis:
    """Sharper with rows that the fit has not seen."""
    features = fitted.features(table.X)
    return verdict.assess_held_out(
        fitted.diagnose(),
        fitted.predict(table.X),
        features,
        table.target,
        weight=table.weight,
        censoring=table.censoring,
        given=given_rows(fitted, table.X, features),
    )


def given_rows(fitted: Fitted, frame: pd.DataFrame, features: np.ndarray) -> verdict.Given:
    """How a user's own rows stand to the training rows."""
    encoder, roles = fitted.encoder, fitted.roles
    columns = columns_of(encoder, frame)
    given = verdict.Given("held_out", encoder.levels, columns)
    # A column that looked like a time or an id may be tested as one, though it has no role.
    alike = {one.uses[0]: one.column for one in fitted.findings if isinstance(one, WithoutRole)}
    time = roles.time or alike.get("future")
    if time is not None and time in columns:
        trend = encoder.groups[time][0]
        if features[:, trend].min() > fitted.support.stretches[trend][-1]:
            return replace(given, on="future", cluster=splits.spells(columns[time]))
    named = [*roles.groups, alike.get("groups")]
    ids = [name for name in named if name is not None and name in columns]
    for name in ids:
        first = encoder.groups[name][0]
        if encoder.levels[first] and (features[:, first] < 0).all():
            return replace(given, on="groups", cluster=pd.factorize(columns[name])[0], by=name)
    return replace(given, cluster=pd.factorize(columns[ids[0]])[0]) if roles.groups else given


def of_table(fitted: Fitted, table: Labelled) -> Iterator[Finding]:
    # Runs of rows keep a counter dense and an id repeated, as single rows would not.
    runs = np.arange(len(table)) // 50
    some = table.take(runs % -(-len(table) // _MOST_ROWS) == 0)
    columns = columns_of(fitted.encoder, some.X)
    roles = fitted.roles
    yield from table_checks.without_roles(columns, roles.groups, roles.time, len(table))
    inputs = {name: values for name, values in columns.items() if name != roles.time}
    for _, column in some.y.items():
        y = pd.factorize(column)[0] if table.classifies else column.to_numpy(float)
        yield from table_checks.leaks(inputs, y, table.classifies, len(table))


def columns_of(encoder: Encoder, frame: pd.DataFrame) -> Columns:
    cells = {name: frame.iloc[:, at] for name, at in encoder._positions(frame).items()}
    typer = CellTyper(conventions=encoder.conventions)
    converted = typer.convert(cells, encoder.kinds, by_label(frame.index))
    return {name: _values(column) for name, column in converted.items()}


def _values(column: pd.Series) -> np.ndarray:
    if kind_of(column) == "number":
        return column.to_numpy(float, na_value=np.nan)
    if kind_of(column) == "date":
        return column.to_numpy()
    codes, levels = levels_of(column)
    return np.array([*levels, "empty"], object)[codes]
