"""Parquet files as columns of pandas series."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from posterity._errors import PosterityError, require
from posterity._io.tables import limits
from posterity._io.tables.frames import from_arrow
from posterity._io.tables.names import unique_names
from posterity._io.tables.sources import Source


def parquet_blocks(
    source: Source, rows: int | None
) -> Iterator[tuple[np.ndarray, dict[str, pd.Series]]]:
    """Row numbers and columns, in blocks of at most `rows` rows or in one block."""
    arrow = require("pyarrow", extra="parquet", purpose="Reading Parquet")
    parquet = require("pyarrow.parquet", extra="parquet", purpose="Reading Parquet")
    try:
        file = parquet.ParquetFile(source.file)
        about, start = file.metadata, 1
        limits.check_width(about.num_columns)
        if source.whole:
            size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
            limits.check_size(source.name, size, about.num_rows * about.num_columns)
        for block in filter(len, file.iter_batches(rows) if rows else [file.read()]):
            frame = from_arrow(block, date_as_object=False, ignore_metadata=True)
            frame.columns = unique_names(block.schema.names)
            # Parquet has no categories of numbers and no periods, but pandas records them.
            for column in (block.schema.pandas_metadata or {}).get("columns", ()):
                name, dtype = column.get("field_name"), str(column["numpy_type"])
                if name in frame and column["pandas_type"] == "categorical":
                    frame[name] = frame[name].astype("category")
                elif name in frame and dtype.startswith("period") and frame[name].dtype.kind == "i":
                    ordinals = frame[name].to_numpy("int64", na_value=pd.NaT.value)
                    frame[name] = pd.PeriodIndex.from_ordinals(ordinals, freq=dtype[7:-1])
            columns = {n: s for n, s in frame.items() if not n.startswith("__index_level_")}
            yield np.arange(start, start := start + len(block)), columns
    except arrow.ArrowException as error:
        raise PosterityError(
            f"{source.name} is not a readable Parquet file ({error}). Export it again."
        ) from error
