"""Tables in memory, of any make, as pandas frames."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from posterity._errors import PosterityError

if TYPE_CHECKING:
    import narwhals


def as_frame(X: Any) -> pd.DataFrame:
    """pandas, Polars, Arrow, a dict of columns, records, an array or nested lists, as a frame.

    Input without names gets the column labels 0, 1, ...; a vector is one column.
    """
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.to_frame() if isinstance(X, pd.Series) else X
    if type(X).__module__.startswith("pyarrow"):
        return from_arrow(X)
    if hasattr(X, "toarray"):
        raise PosterityError("Sparse matrices are not supported. Pass X.toarray().")
    import narwhals as nw

    X = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(X, nw.DataFrame | nw.LazyFrame | nw.Series):
        columns = [X] if isinstance(X, nw.Series) else X.lazy().collect().iter_columns()
        # Column by column, because Polars needs pyarrow to convert a whole frame.
        return pd.DataFrame({column.name: _values(column) for column in columns})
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


def from_arrow(table: Any, **options: bool) -> pd.DataFrame:
    """Nullable integers keep a long code exact when some cells are empty."""
    nullable = {"int64": pd.Int64Dtype(), "uint64": pd.UInt64Dtype(), "bool": pd.BooleanDtype()}
    return pd.DataFrame(table.to_pandas(types_mapper=lambda t: nullable.get(str(t)), **options))


def _values(column: "narwhals.Series[Any]") -> pd.Series:
    import narwhals as nw

    dtype = column.dtype
    # NumPy has no 128-bit integers, and would round long ones to floats if any is null.
    long = dtype.is_integer() and column.null_count() and (column.abs().max() or 0) > 2**53
    if long or dtype in (nw.Int128, nw.UInt128) or dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    values = pd.Series(column.to_numpy())
    if zone := getattr(dtype, "time_zone", None):
        return pd.to_datetime(values, utc=True).dt.tz_convert(zone)
    if isinstance(dtype, nw.Enum):
        return values.astype(pd.CategoricalDtype(dtype.categories, ordered=True))
    return values.astype("category") if dtype == nw.Categorical else values
