"""Sizes past which a table is refused. docs/tables.md states them."""

from posterity._errors import PosterityError

MAX_BYTES = 2 * 2**30  # of a file that is read whole, before and after decompression
MAX_CELLS = 500_000_000  # of a Parquet file that is read whole
MAX_COLUMNS = 50_000
MAX_LINE_CHARACTERS = 16 * 2**20
MAX_LEVELS = 100_000  # distinct values of a category, before rare ones are pooled
MAX_CLASSES = 1_000
MAX_SHEET_ROWS, MAX_SHEET_CELL = 2**20, 2**15 - 1  # what xlsx can hold


def check_size(name: str, size: int, cells: int = 0) -> None:
    if size > MAX_BYTES or cells > MAX_CELLS:
        limit = f"{MAX_CELLS:,} cells" if cells > MAX_CELLS else f"{MAX_BYTES / 2**30:g} GiB"
        raise PosterityError(
            f"{name} holds more than {limit}, the limit for a table that is read whole. Use fewer "
            "rows or columns, or pass batches from Python."
        )


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise PosterityError(
            f"The table has more than {MAX_COLUMNS:,} columns, the limit. Remove some."
        )
