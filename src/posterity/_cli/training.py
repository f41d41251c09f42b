"""From a file and the flags to training rows and settings, for `fit` and `compare`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from posterity._cli.cells import Usable, spelt_as
from posterity._cli.flags import Columns
from posterity._cli.terminal import announce
from posterity._encoding.encoder import Encoder
from posterity._encoding.targets import target_kind
from posterity._engine import remote
from posterity._errors import PosterityError
from posterity._estimators.fitting import learn_columns
from posterity._estimators.labelled import Labelled
from posterity._estimators.plan import EFFORTS
from posterity._estimators.roles import Roles
from posterity._estimators.settings import Settings
from posterity._families import as_family
from posterity._io import tables
from posterity._io.tables.cells import kind_of
from posterity._io.tables.names import counted, find_columns, listed, shown
from posterity._methods.registry import METHODS
from posterity._specs import choose

_TASKS = dict.fromkeys(["regression", "classification"])


@dataclass(frozen=True, eq=False)
class Training:
    rows: Labelled
    settings: Settings
    encoder: Encoder
    usable: Usable
    notes: list[str]


def check_names(methods: Sequence[str], effort: str) -> None:
    for method in methods:
        choose("method", method, METHODS)
    choose("effort", effort, EFFORTS)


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
    flags: Columns,
    settings: Settings,
    weight: str | None = None,
) -> Training:
    """Read the training rows, add the columns' roles to `settings`, and tell what was done."""
    task, why = _asked_task(flags)
    given = {
        "--target": flags.target,
        "--weight": [weight] if weight else [],
        "--exposure": [flags.exposure] if flags.exposure else [],
        "--trials": [flags.trials] if flags.trials else [],
        "--time": [flags.time] if flags.time else [],
        "--groups": flags.groups or [],
        "--column": flags.column or [],
        "--drop": flags.drop or [],
    }
    # Columns that are not used stay text, so that nothing in them can cause a refusal.
    table = tables.read_table(
        data,
        reading,
        columns=[name for names in given.values() for name in names] if flags.column else None,
        categorical=[*(flags.categorical or []), *given["--groups"], *given["--drop"]],
        targets=flags.target,
        task=task,
    )
    header = table.frame.columns
    named = {flag: list(dict.fromkeys(find_columns(header, given[flag]))) for flag in given}
    targets, conditions = named["--target"], (flags.right_censored, flags.left_censored)
    marks = [tables.condition_column(header, test) for test in conditions if test is not None]
    inputs = _inputs(list(header), named, marks)
    usable = Usable.of(table, targets, next(iter(named["--weight"]), None))
    notes = [*table.notes, *usable.notes]
    if named["--drop"]:
        notes.append(f"Left out {listed(named['--drop'], 20)}, as asked.")
    if marks := [name for name in dict.fromkeys(marks) if name not in inputs + targets]:
        notes.append(f"Left out {listed(marks)}, which marks the censored rows.")

    if task is None and table.censoring:
        task, why = "regression", f"{shown(targets[0])} is numeric, so this is regression."
    if task is None:
        task, why = target_kind(usable.frame[targets[0]])
        why += " Use --task to overrule that." * (kind_of(table.frame[targets[0]]) == "number")
    rows = usable.labelled(inputs, task == "classification", *conditions)
    categorical = [name for name in find_columns(header, flags.categorical or []) if name in inputs]
    settings = replace(
        settings,
        likelihood="auto" if rows.classifies else flags.likelihood or "auto",
        categorical=categorical or None,
        exposure=next(iter(named["--exposure"]), None),
        trials=next(iter(named["--trials"]), None),
        monotonic_cst=_constraints(flags, inputs),
        groups=named["--groups"] or None,
        time=next(iter(named["--time"]), None),
        order=flags.order and _order(flags.order, rows.target.unique().tolist()),
    )
    if settings.likelihood != "auto":
        _check_support(settings.likelihood, rows.y)
    encoder = learn_columns(settings, rows.X, Roles.of(settings, rows.X))

    announce(f"Read {counted(len(table.frame), 'row')} and {counted(len(header), 'column')}.")
    for note in [*notes, why, encoder.summary()]:
        announce(note)
    return Training(rows, settings, encoder, usable, notes)


def _asked_task(flags: Columns) -> tuple[str | None, str]:
    """The task that the flags settle, if they do, and the sentence that announces it."""
    for_numbers = {
        "more than one --target": len(flags.target) > 1,
        "--exposure": flags.exposure,
        "--trials": flags.trials,
        "--right-censored": flags.right_censored,
        "--left-censored": flags.left_censored,
    }
    wishes = {}
    if numeric := [flag for flag, given in for_numbers.items() if given]:
        wishes["regression"] = numeric[0]
    if flags.order:
        wishes["classification"] = "--order"
    if flags.likelihood not in (None, "auto"):
        implied = "classification" if as_family(flags.likelihood).classifies else "regression"
        wishes[implied] = f"--likelihood {flags.likelihood}"
    if flags.likelihood == "ordinal" and not flags.order:
        raise PosterityError("Give ordered classes with --order, such as --order low,mid,high.")
    if flags.task is not None:
        choose("task", flags.task, _TASKS)
        wishes[flags.task] = f"--task {flags.task}"
    if len(wishes) > 1:
        raise PosterityError(
            f"{wishes['classification']} means classification, but {wishes['regression']} means "
            "regression. Drop one of them."
        )
    for asked, flag in wishes.items():
        return asked, f"This is {asked}, because of {flag}."
    return None, ""


def _inputs(header: list[str], named: dict[str, list[str]], marks: list[str]) -> list[str]:
    """The columns of X. What marks censoring is known only afterwards, so it is no input."""
    with_roles = [*named["--exposure"], *named["--trials"], *named["--time"], *named["--groups"]]
    flags: dict[str, str] = {}
    for flag, names in named.items():
        for name in names:
            agrees = flag == "--column" and name in with_roles
            if flags.setdefault(name, flag) != flag and not agrees:
                raise PosterityError(
                    f"{shown(name)} is given to both {flags[name]} and {flag}. Keep one."
                )
    others = [name for name in header if name in with_roles or name not in [*flags, *marks]]
    if (
        inputs := list(dict.fromkeys(named["--column"] + with_roles))
        if named["--column"]
        else others
    ):
        return inputs
    raise PosterityError(
        f"No column is left to predict {listed(named['--target'])} from. The table has "
        f"{listed(header, 20)}."
    )


def _constraints(flags: Columns, inputs: list[str]) -> dict[Any, int] | None:
    rising, falling = (find_columns(inputs, names or []) for names in (flags.rising, flags.falling))
    if both := [name for name in rising if name in falling]:
        raise PosterityError(f"{shown(both[0])} is given to both --rising and --falling. Keep one.")
    return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1) or None


def _order(given: list[str], labels: list[Any]) -> list[Any]:
    """One list with commas, or the flag repeated for labels that hold commas."""
    words = [word.strip() for word in (given[0].split(",") if len(given) == 1 else given)]
    if isinstance(labels[0], int):  # A class that no row has must be of the others' type.
        return [int(word) if word.lstrip("-").isdecimal() else word for word in words]
    return spelt_as(words, labels)


def _check_support(likelihood: Any, y: pd.DataFrame) -> None:
    """The likelihood's own refusal, with the file's line."""
    family = as_family(likelihood)
    if len(lines := y.index[~family.support.holds(y.to_numpy()).all(axis=1)]):
        raise PosterityError(
            f"Targets of the {likelihood} likelihood must be {family.support.value}, but "
            f"{counted(len(lines), 'row')} of the file are not: line {lines[0]} holds "
            f"{', '.join(f'{value:g}' for value in y.loc[lines[0]])}. Correct them, or leave out "
            "--likelihood."
        )
