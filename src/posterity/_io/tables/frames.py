"""Tables in memory, of any make, as pandas frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from posterity._errors import PosterityError


def as_frame(X: Any) -> pd.DataFrame:
    """pandas, Polars, Arrow, a dict of columns, records, an array or nested lists, as a frame.

    Input without names gets the column labels 0, 1, ...; a vector is one column.
    """
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series):
        return X.to_frame()
    package = type(X).__module__.partition(".")[0]
    if package == "polars":
        return _from_polars(X)
    if package == "pyarrow":
        return pd.DataFrame(X.to_pandas())
    if hasattr(X, "toarray"):
        raise PosterityError("Sparse matrices are not supported. Pass X.toarray().")
    try:
        is_records = isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)
        if isinstance(X, Mapping) or is_records:
            return pd.DataFrame(X)
        array = np.asanyarray(X)
    except ValueError as error:
        raise PosterityError(
            f"X is not a rectangular table ({error}). Give every row a value for each column."
        ) from error
    if array.ndim not in (1, 2):
        found = f"shaped {array.shape}" if array.ndim else f"a {type(X).__name__}"
        raise PosterityError(f"X is {found}. Pass a data frame or an array of (rows, columns).")
    if array.dtype.kind in "US":
        # NumPy turns the numbers of a mixed list into text.
        array = np.asarray(X, dtype=object)
    frame = pd.DataFrame(array, copy=False)
    return frame.infer_objects() if array.dtype == object else frame


def _from_polars(X: Any) -> pd.DataFrame:
    # Column by column, because Polars' own to_pandas needs pyarrow.
    X = X.collect() if hasattr(X, "collect") else X
    columns = {}
    for column in X.get_columns() if hasattr(X, "get_columns") else [X]:
        values = column.to_numpy()
        if values.ndim > 1:
            values = column.to_list()
        declared = str(column.dtype).startswith(("Categorical", "Enum"))
        columns[column.name] = pd.Categorical(values) if declared else values
    return pd.DataFrame(columns)
