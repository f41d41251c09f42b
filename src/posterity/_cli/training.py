"""From a file and the flags to training rows and an estimator, for `fit` and `compare`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from posterity._cli.terminal import tell
from posterity._encoding.encoder import Encoder
from posterity._encoding.targets import target_kind
from posterity._engine import remote
from posterity._errors import PosterityError
from posterity._estimators import recipe
from posterity._estimators.base import TableEstimator
from posterity._estimators.classifier import BayesianClassifier
from posterity._estimators.labelled import Labelled
from posterity._estimators.regressor import BayesianRegressor
from posterity._families import as_likelihood
from posterity._io import tables
from posterity._io.tables import limits
from posterity._io.tables.cells import kind_of
from posterity._io.tables.names import counted, find_columns, listed, shown
from posterity._methods.registry import METHODS
from posterity._specs import choose

_TASKS = dict.fromkeys(["regression", "classification"])


@dataclass(frozen=True, eq=False)
class Training:
    rows: Labelled
    whole: pd.DataFrame
    """The same rows with every column of the file."""
    encoder: Encoder
    categorical: list[str]
    notes: list[str]

    def retyped(self) -> pd.DataFrame:
        """Every column, with categories as text again: a condition may name an unused number."""
        text = [name for name in self.whole if kind_of(self.whole[name]) == "category"]
        return self.whole.astype(dict.fromkeys(text, object))

    def estimator(
        self, *, likelihood: str | None, conformal: float | None = None, **settings: Any
    ) -> TableEstimator:
        settings["categorical"] = self.categorical or None
        if not self.rows.classifies:
            likelihood = likelihood or "auto"
            return BayesianRegressor(likelihood=likelihood, conformal=conformal, **settings)
        if conformal is not None:
            raise PosterityError("--conformal adjusts intervals, and classes have none. Drop it.")
        return BayesianClassifier(**settings)


def check_names(methods: Sequence[str], effort: str) -> None:
    for method in methods:
        choose("method", method, METHODS)
    choose("effort", effort, recipe.EFFORTS)


@contextmanager
def executor_at(scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        yield None
    else:
        with remote.connect(scheduler) as client:
            yield client


def read(
    data: str,
    reading: tables.ReadOptions,
    *,
    targets: Sequence[str],
    columns: Sequence[str] | None,
    drop: Sequence[str] | None,
    categorical: Sequence[str] | None,
    task: str | None,
    likelihood: str | None,
    weight: str | None = None,
) -> Training:
    """Read the training rows, and tell what was done with them."""
    drop, categorical, weights = drop or [], categorical or [], [] if weight is None else [weight]
    asked, why = _asked_task(task, likelihood, len(targets))
    # Columns that are not used stay text, so that nothing in them can cause a refusal.
    table = tables.read_table(
        data,
        reading,
        columns=[*columns, *targets, *weights] if columns else None,
        categorical=[*categorical, *drop],
    )
    frame = table.frame
    targets, weights, drop, categorical, columns = (
        list(dict.fromkeys(find_columns(frame.columns, names)))
        for names in (targets, weights, drop, categorical, columns or [])
    )
    inputs = _inputs(list(frame.columns), targets, weights, columns, drop)
    notes = list(table.notes)

    kept = frame[targets].notna().all(axis=1).to_numpy()
    if not kept.any():
        raise PosterityError(f"No row has a value for {listed(targets)}. Choose another target.")
    if not kept.all():
        notes.append(f"Dropped {counted(int(np.sum(~kept)), 'row')} with an empty target.")
    weight_values = _weights(table, weights[0], kept) if weights else None
    if weight_values is not None:
        if weightless := int(np.sum(kept & (weight_values == 0))):
            notes.append(f"Dropped {counted(weightless, 'row')} with a weight of 0.")
        kept = kept & (weight_values > 0)
        notes.append(f"Rows count, in the fit and in its scores, as {shown(weights[0])} says.")
    if drop:
        notes.append(f"Left out {listed(drop, 20)}, as asked.")

    if asked is None:
        asked, why = target_kind(frame.loc[kept, targets[0]])
        why += " Use --task to overrule that." * (kind_of(frame[targets[0]]) == "number")
    classifies = asked == "classification"
    y = pd.DataFrame(
        {name: (_labels if classifies else _numbers)(table, name)[kept] for name in targets}
    )
    whole = frame.set_axis(table.lines)[kept]
    y = y.infer_objects().set_axis(whole.index)
    if likelihood is not None and not classifies:
        _check_support(likelihood, y)
    X = whole[inputs]
    X.attrs = frame.attrs
    categorical = [name for name in categorical if name in inputs]
    encoder = Encoder.fit(X, categorical=categorical)

    tell(f"Read {counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}.")
    for note in [*notes, why, encoder.summary()]:
        tell(note)
    rows = Labelled(X, y, classifies, None if weight_values is None else weight_values[kept])
    return Training(rows, whole, encoder, categorical, notes)


def _asked_task(task: str | None, likelihood: str | None, targets: int) -> tuple[str | None, str]:
    """The task that the flags settle, if they do, and the sentence that announces it."""
    wishes = {}
    if task is not None:
        choose("task", task, _TASKS)
        wishes[task] = f"--task {task}"
    if likelihood is not None:
        implied = "classification" if as_likelihood(likelihood)._classifies else "regression"
        wishes[implied] = f"--likelihood {likelihood}"
    if targets > 1:
        wishes["regression"] = "more than one --target"
    if len(wishes) > 1:
        raise PosterityError(
            f"{wishes['classification']} means classification, but {wishes['regression']} means "
            "regression. Drop one of them."
        )
    for asked, flag in wishes.items():
        return asked, f"This is {asked}, because of {flag}."
    return None, ""


def _inputs(
    names: list[str], targets: list[str], weights: list[str], columns: list[str], drop: list[str]
) -> list[str]:
    roles: dict[str, str] = {}
    flags = {"--target": targets, "--weight": weights, "--column": columns, "--drop": drop}
    for flag, chosen in flags.items():
        for name in chosen:
            if roles.setdefault(name, flag) != flag:
                raise PosterityError(
                    f"{shown(name)} is given to both {roles[name]} and {flag}. Keep one."
                )
    if inputs := columns or [name for name in names if name not in roles]:
        return inputs
    raise PosterityError(
        f"No column is left to predict {listed(targets)} from. The table has {listed(names, 20)}."
    )


def _check_support(likelihood: str, y: pd.DataFrame) -> None:
    """The likelihood's own refusal, with the file's line in place of the row's position."""
    try:
        as_likelihood(likelihood)._check(y.to_numpy())
    except PosterityError as error:
        message = re.sub(r"\brow (\d+)", lambda found: f"line {y.index[int(found[1])]}", str(error))
        raise PosterityError(message) from error


def _weights(table: tables.Table, name: str, kept: np.ndarray) -> np.ndarray:
    if kind_of(table.frame[name]) != "number":
        raise PosterityError(f"--weight needs a column of numbers, which {shown(name)} is not.")
    values = table.frame[name].to_numpy(dtype=float, na_value=np.nan)
    if len(bad := np.flatnonzero(kept & ~(values >= 0))):
        raise PosterityError(
            f"Column {shown(name)}, line {table.lines[bad[0]]}: {shown(table.text(name)[bad[0]])} "
            "is not a weight. Give every row a number, zero or more."
        )
    if not values[kept].any():
        raise PosterityError(f"Every weight in {shown(name)} is 0. Choose another --weight.")
    return values


def _numbers(table: tables.Table, name: str) -> np.ndarray:
    series = table.frame[name]
    if kind_of(series) not in ("number", "boolean"):
        examples = listed(list(series.dropna().unique()[:3]))
        raise PosterityError(
            f"Regression needs a target of numbers, but {shown(name)} holds {examples}. Choose "
            "another target, or classify this one on its own."
        )
    return series.to_numpy(dtype=float, na_value=np.nan)


def _labels(table: tables.Table, name: str) -> np.ndarray:
    """Each class as the file first spells it: `TRUE` and `1.50` come back just so."""
    series = table.frame[name]
    codes, values = pd.factorize(series)
    if len(values) > limits.MAX_CLASSES:
        raise PosterityError(
            f"{shown(name)} has {len(values):,} different values; the limit is "
            f"{limits.MAX_CLASSES:,} classes. Group them, or use --task regression."
        )
    if kind_of(series) == "category":
        labels: list[Any] = list(map(str, values))
    else:
        first = pd.Series(codes).drop_duplicates()
        labels = [cell.strip() for cell in table.text(name)[first.index[first >= 0]]]
        whole = kind_of(series) == "number" and all(abs(value) < 2**53 for value in values)
        if whole and labels == [str(int(value)) for value in values]:
            labels = list(map(int, labels))
    return np.array([*labels, None], dtype=object)[codes]
