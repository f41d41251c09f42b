"""The splits that a table's roles call for: later rows, whole groups, or else rows at random."""

from collections.abc import Callable
from functools import partial

import numpy as np

from posterity._checks import splits
from posterity._checks.splits import Split
from posterity._estimators.labelled import Labelled
from posterity._estimators.roles import Roles, plain_values, typed

MakeSplit = Callable[[], Split]
"""It raises a `PosterityError` if the table has too few rows, groups or times."""


def by_roles(roles: Roles, table: Labelled, seed: int, folds: int | None = None) -> list[MakeSplit]:
    """One on later rows, and then one on the groups of each column."""
    tests: list[MakeSplit] = []
    if roles.time is not None:
        times = plain_values(typed(table.X, roles.time))
        tests.append(partial(splits.by_time, times, roles.time, table.labels, folds))
    for name in roles.groups:
        groups = plain_values(typed(table.X, name))
        tests.append(partial(splits.by_groups, groups, name, table.labels, seed, folds))
    return tests


def splits_for(
    roles: Roles,
    table: Labelled,
    features: np.ndarray,
    seed: int,
    *,
    folds_up_to: int = splits.MOST_ROWS_FOR_FOLDS,
) -> list[MakeSplit]:
    """Those of the roles, or else one on random rows, which takes every fold of a small table."""
    rows = features, table.y.to_numpy(), table.labels
    at_random = partial(splits.at_random, *rows, seed, folds_up_to=folds_up_to)
    return by_roles(roles, table, seed) or [at_random]
