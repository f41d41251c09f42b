"""Parquet files as columns of pandas series."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from posterity._errors import PosterityError, require
from posterity._io.tables import limits
from posterity._io.tables.names import unique_names
from posterity._io.tables.sources import Source


def parquet_blocks(source: Source, rows: int | None) -> Iterator[dict[str, pd.Series]]:
    """The file in blocks of at most `rows` rows, or in one block."""
    arrow = require("pyarrow", extra="parquet", purpose="Reading Parquet")
    parquet = require("pyarrow.parquet", extra="parquet", purpose="Reading Parquet")
    try:
        file = parquet.ParquetFile(source.file)
        _check_size(source, file.metadata)
        for block in file.iter_batches(rows) if rows else [file.read()]:
            names = unique_names(block.schema.names)
            if block.num_rows:
                yield {
                    name: _series(column, arrow)
                    for name, column in zip(names, block.columns, strict=True)
                    if not name.startswith("__index_level_")
                }
    except arrow.ArrowException as error:
        raise PosterityError(
            f"{source.name} is not a readable Parquet file ({error}). Export it again."
        ) from error


def _check_size(source: Source, metadata: Any) -> None:
    if metadata.num_columns > limits.MAX_COLUMNS:
        raise PosterityError(
            f"The table has more than {limits.MAX_COLUMNS:,} columns, the limit. Remove some."
        )
    size = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
    cells = metadata.num_rows * metadata.num_columns
    if source.whole and (cells > limits.MAX_CELLS or size > limits.MAX_BYTES):
        raise PosterityError(
            f"{source.name} is over the limit for a table that is read whole: "
            f"{limits.MAX_CELLS:,} cells or {limits.MAX_BYTES / 2**30:g} GiB unpacked. Use fewer "
            "rows or columns, or pass batches from Python."
        )


def _series(column: Any, arrow: Any) -> pd.Series:
    if arrow.types.is_decimal(column.type):
        column = column.cast(arrow.float64())
    # Nullable integers keep a long id exact when some cells are empty.
    nullable = {arrow.int64(): pd.Int64Dtype(), arrow.bool_(): pd.BooleanDtype()}
    return column.to_pandas(date_as_object=False, types_mapper=nullable.get)
