"""Files and frames to arrays and back, without JAX."""

from posterity._io.tables.frames import as_frame
from posterity._io.tables.names import find_column
from posterity._io.tables.options import ReadOptions
from posterity._io.tables.reading import Table, read_chunks, read_table
from posterity._io.tables.selection import condition_column, select_rows
from posterity._io.tables.writing import TableWriter

__all__ = [
    "ReadOptions",
    "Table",
    "TableWriter",
    "as_frame",
    "condition_column",
    "find_column",
    "read_chunks",
    "read_table",
    "select_rows",
]
