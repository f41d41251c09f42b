"""Sizes past which a table is refused. docs/tables.md states them."""

MAX_BYTES = 2 * 2**30  # of a file that is read whole, before and after decompression
MAX_CELLS = 500_000_000  # of a Parquet file that is read whole
MAX_COLUMNS = 50_000
MAX_LINE_CHARACTERS = 16 * 2**20
MAX_LEVELS = 100_000  # distinct values of a category, before rare ones are pooled
MAX_CLASSES = 1_000
