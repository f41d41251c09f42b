"""The columns that `predict --explain` adds."""

from typing import Any

import numpy as np
import pandas as pd

from posterity._decisions.reasons import explained_rows
from posterity._errors import PosterityError, held_warnings
from posterity._estimators.fitted import Fitted


def reason_columns(fitted: Fitted, rows: pd.DataFrame, most: int, level: float) -> pd.DataFrame:
    """`base`, then each reason in words, its column and its figures. Indexed by position."""
    if fitted.targets > 1:
        raise PosterityError("--explain serves one target. For several, use interpret.explain.")
    if fitted.profile is None:
        raise PosterityError(
            "This model was saved by an earlier version, which kept no summary of the training "
            "columns to compare a row with. Fit it again."
        )
    with held_warnings():  # Predicting these rows has said it.
        explained = explained_rows(fitted, rows, most, level)
    columns: dict[str, Any] = {"base": [row.base for row in explained]}
    for rank in range(min(most, len(fitted.kinds))):
        found = [row.reasons[rank] if rank < len(row.reasons) else None for row in explained]
        name = f"reason_{rank + 1}"
        columns[name] = [one.sentence() if one else "" for one in found]
        columns[f"{name}_column"] = [one.column if one else "" for one in found]
        for part in ("value", "lower", "upper"):
            columns[f"{name}_{part}"] = [getattr(one, part, np.nan) for one in found]
    return pd.DataFrame(columns)
