"""Which rows are held back to calibrate conformal intervals and sets."""

import numpy as np
import pandas as pd

from posterity._errors import PosterityError
from posterity._estimators.labelled import Labelled
from posterity._estimators.roles import Roles, typed
from posterity._estimators.settings import Settings
from posterity._findings import Finding
from posterity._findings.tables import ConformalGroups, ConformalLatest, ConformalRows, HeldBack


def held_back(
    settings: Settings, table: Labelled, roles: Roles
) -> tuple[np.ndarray, list[Finding]]:
    """Rows like those to be predicted: the latest, else whole groups, else any at random."""
    share, count = settings.conformal, len(table)
    if share is None:
        return np.zeros(count, bool), []
    if not isinstance(share, float) or not 1 <= share * count <= count - 2:
        raise PosterityError(
            f"conformal is the share of rows to hold back, such as 0.2; got {share!r}, for "
            f"{count:,} rows."
        )
    if np.ptp(table.weights) > 0 or table.censoring is not None:
        raise PosterityError(
            "The conformal guarantee needs rows that count alike and whose true values are known. "
            f"Drop conformal, or {'sample_weight' if table.censoring is None else 'the censoring'}."
        )
    # The rows of one unit stay together, and the first units are held back.
    rng = np.random.default_rng(settings.seed)
    kind: type[HeldBack]
    if roles.time is not None:
        units = pd.factorize(typed(table.X, roles.time), sort=True)[0]
        units, kind, column = units.max() - units, ConformalLatest, roles.time
    elif roles.groups:
        units = pd.factorize(typed(table.X, roles.groups[0]))[0]
        units = rng.permutation(units.max() + 1)[units]
        kind, column = ConformalGroups, roles.groups[0]
    else:
        units, kind, column = np.argsort(rng.permutation(count)), ConformalRows, None
    taken = max(1, int(np.sum(np.bincount(units).cumsum() <= share * count)))
    held = units < taken
    return held, [kind(rows=int(held.sum()), units=taken, column=column)]
