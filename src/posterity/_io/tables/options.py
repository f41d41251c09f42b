"""What a user can say about a file where the file itself leaves doubt."""

import io
from dataclasses import dataclass

from posterity._errors import PosterityError

DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
DATE_ORDERS = ("day-first", "month-first")
_CHOICES = {
    "decimal": (".", ","),
    "thousands": (",", ".", " ", "'"),
    "date_order": DATE_ORDERS,
    "format": ("csv", "tsv", "parquet", "xlsx"),
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """None means "detect". Each field is the command-line flag of the same name.

    `header_row` is the line of the column names, from 1, or 0 if the file has none. `sheet` is a
    name, or a number from 1. `missing` adds to the usual words for an empty cell.
    """

    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | int | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    format: str | None = None

    def __post_init__(self) -> None:
        aliases = {**DELIMITER_NAMES, "\\t": "\t", "point": "."}
        for name in ("delimiter", "decimal", "thousands"):
            value = getattr(self, name)
            object.__setattr__(self, name, aliases.get(value, value))
        words = (self.missing,) if isinstance(self.missing, str) else tuple(self.missing or ())
        object.__setattr__(self, "missing", words)
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise PosterityError(
                    f"--{name.replace('_', '-')} cannot be {getattr(self, name)!r}. "
                    f"Choose from {', '.join(map(repr, choices))}."
                )
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise PosterityError(
                f"--delimiter cannot be {self.delimiter!r}. Give one character, or one of "
                f"{', '.join(DELIMITER_NAMES)}."
            )
        if self.decimal is not None and self.decimal == self.thousands:
            raise PosterityError("--decimal and --thousands are the same mark. Change one.")
        if self.header_row is not None and self.header_row < 0:
            raise PosterityError("--header-row is a line number from 1, or 0 for no header.")
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=self.encoding or "utf-8")
        except LookupError:
            raise PosterityError(
                f"--encoding {self.encoding} is not known. Try utf-8, utf-16 or cp1252."
            ) from None

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark, whether given or implied by the thousands mark."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")
