"""Files and frames to arrays and back, without JAX."""

from posterity._tables.encoder import Encoder
from posterity._tables.frames import as_frame
from posterity._tables.names import find_column
from posterity._tables.options import ReadOptions
from posterity._tables.reading import Table, read_chunks, read_table
from posterity._tables.selection import select_rows
from posterity._tables.targets import point_mass, resolution, target_kind
from posterity._tables.writing import TableWriter

__all__ = [
    "Encoder",
    "ReadOptions",
    "Table",
    "TableWriter",
    "as_frame",
    "find_column",
    "point_mass",
    "read_chunks",
    "read_table",
    "resolution",
    "select_rows",
    "target_kind",
]
