"""Cutting text into rows of cells, and finding the delimiter to cut it at."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import IO

from posterity._errors import PosterityError
from posterity._io.tables import limits
from posterity._io.tables.headers import SAMPLE, Row, filled, is_value, names_among
from posterity._io.tables.names import counted
from posterity._io.tables.options import ReadOptions
from posterity._io.tables.spaced import SpacedTable

_NAMES = {" ": "spaces", "\t": "tabs", ";": "semicolons"}
_END = "\0\uffff"  # a noncharacter, which no text holds


def text_rows(
    text: IO[str], options: ReadOptions, known: Collection[str], trained: str, notes: list[str]
) -> tuple[str, Iterator[Row]]:
    """The delimiter and the rows of a delimited file.

    `known` are names that the header is expected to hold. `trained` is the delimiter of the
    model's training file, or empty.
    """
    lines = _lines(text)
    delimiter = options.delimiter or ("\t" if options.format == "tsv" else None)
    head = list(islice(lines, SAMPLE))
    if head and (stated := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', head[0], re.IGNORECASE)):
        delimiter, head[0] = delimiter or stated[1], "\n"
    if head and _is_numpy_header(head[0], head[-1]):
        head[0] = head[0].removeprefix("# ")
    if delimiter is None:
        delimiter = _detect_delimiter(head, known, trained)
        if delimiter not in ",\x1f":
            notes.append(f"Cells are separated by {_NAMES.get(delimiter, repr(delimiter))}.")
    if delimiter == " " and (table := SpacedTable.find(head, known)):
        if table.prose and options.header_row is None:
            head = ["\n" if at in table.prose else line for at, line in enumerate(head)]
            notes.append(f"Skipped {counted(len(table.prose), 'line')} of text above the header.")
        head, lines = list(map(table.rewritten, head)), map(table.rewritten, lines)
    rows = _split(chain(head, lines), delimiter, notes)
    if options.header_row in (None, 1) and _has_row_names(head, delimiter):
        notes.append(
            "Each row starts with a name that has no column, as in R; those were left out."
        )
        rows = chain(islice(filter(lambda row: row[1], rows), 1), ((i, row[1:]) for i, row in rows))
    return delimiter, rows


def _is_numpy_header(first: str, last: str) -> bool:
    """Whether a comment names the columns of numbers that spaces separate, as `savetxt` has it."""
    cells = last.split()
    names_each = first.startswith("# ") and len(first.split()) - 1 == len(cells) > 1
    return names_each and "\t" not in last and all(map(is_value, cells))


def _has_row_names(head: list[str], delimiter: str) -> bool:
    """Whether the header is one cell short of rows that each start with a label of their own."""
    header, *rows = _trial(head, delimiter) or [[]]
    quoted = all(line.startswith('"') for line in head)
    # Unquoted, the extra comma could as well be within "1,5" or "Smith, J".
    if delimiter == "," and all(
        re.match(r'(?!")((.*,)?-?\d+,\d+\s*(,|$)|.*, )', x) for x in head[1:]
    ):
        return False
    return (
        {len(row) for row in rows} == {len(header) + 1}
        and len({row[0] for row in rows}) == len(rows)
        and any(row[-1].strip() for row in rows)
        and not any(map(is_value, header))
        # A row of words above rows of numbers is the header, under a title.
        and (any(map(is_value, rows[0])) or (quoted and not any(map(is_value, rows[-1]))))
        and (len(header) > 1 or rows[0][0] == "1")
    )


def _lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(limits.MAX_LINE_CHARACTERS):
        if len(line) == limits.MAX_LINE_CHARACTERS:
            raise PosterityError(
                f"A line is over the limit of {limits.MAX_LINE_CHARACTERS:,} characters. Check "
                "that the file is a table, with one row a line."
            )
        yield line


def _split(lines: Iterable[str], delimiter: str, notes: list[str]) -> Iterator[Row]:
    # The csv module is used rather than pandas because it tells each row's line and true length.
    # It lets an unclosed quote swallow the rest of the file, which the end marker reveals.
    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
    unclosed = "Line {} opens a quotation mark that is not closed{}. Close it, or remove it."
    line, longest = 1, (0, 0)
    try:
        for cells in reader:
            end = reader.line_num
            if cells and cells[-1].endswith(_END):
                if end > line:
                    raise PosterityError(unclosed.format(line, ""))
                break
            if end > line:
                longest = max(longest, (end - line + 1, line))
            yield line, cells
            line = end + 1
    except csv.Error as error:
        limit = f"{csv.field_size_limit():,} characters, the limit for a cell"
        if reader.line_num > line:
            raise PosterityError(unclosed.format(line, f" within {limit}")) from error
        raise PosterityError(f"Line {line} has a cell of over {limit}. Shorten it.") from error
    if longest[0]:
        notes.append(
            f"Quoted cells hold line breaks; the longest row takes {longest[0]} lines from line "
            f"{longest[1]}."
        )


def _detect_delimiter(head: list[str], known: Collection[str], trained: str) -> str:
    if head and re.fullmatch(r'"[^"]*"( "[^"]+")+\s*', head[0]):
        return " "
    # In a tie the comma loses, being the commonest inside cells.
    trials = {mark: _trial(head, mark) for mark in trained.strip(" \x1f") + "\t;|,"}
    merits = {mark: _merit(rows, mark) for mark, rows in trials.items()}
    names = {
        mark: max((names_among(row, known) for row in rows[:30]), default=0)
        for mark, rows in trials.items()
    }
    best = max(merits, key=lambda mark: (names[mark] * bool(merits[mark]), merits[mark]))
    table = SpacedTable.find(head, known)
    if table and _is_spaced(table, head, best if merits[best] else None, names[best]):
        return " "
    if merits[best]:
        return best
    # A single column. Its commas, if it has any, are inside the cells.
    return "\x1f" if any(len(row) > 1 for row in _trial(head, ",")) else ","


def _is_spaced(table: SpacedTable, head: list[str], rival: str | None, names: int) -> bool:
    """Whether spaces separate the cells, rather than `rival`, the best of the other delimiters.

    `names` is how many of the expected names are found without cutting at spaces.
    """
    header, *_ = _trial([table.top], rival or "\t") or [[]]
    # A mark that the header lacks is inside cells, as in 101,827.
    if table.regularity < 0.6 or (rival not in (None, "\t") and len(header) > 1):
        return False
    if table.names != names:
        return table.names > names
    # Words alone, or 5 kg, may well be one cell.
    if not any(map(is_value, table.rows[-1])) or is_value(" ".join(table.rows[-1])):
        return False
    if rival != "\t":
        return True
    below = _trial(head[head.index(table.top) + 1 :], rival)
    if sum(len(row) == len(header) for row in below) < table.regularity * len(below) - 0.5:
        return True
    # The tabs are regular, but there are numbers side by side between them.
    return any(
        not is_value(cell) and len(cell.split()) > 1 and all(map(is_value, cell.split()))
        for cell in (below or [[]])[-1]
    )


def _merit(rows: list[list[str]], delimiter: str) -> tuple[float, ...]:
    """Whether a cut yields a header, then how much of it is values, then how regular it is.

    Empty if the delimiter is not on most rows.
    """
    cut = [row for row in rows if len(row) > 1]
    if not cut:
        return ()
    first = rows.index(cut[0])
    width, count = Counter(map(len, cut)).most_common(1)[0]
    if len(cut) < max(min(2, len(rows)), (len(rows) - first) / 2):
        return ()
    # One name above 1,5 and 2,25 is a single column with decimal commas.
    if (delimiter, width) == (",", 2) and first > 0 and is_value(cut[0][1]):
        return ()
    has_header = any(len(row) >= width - 1 and not any(map(is_value, row)) for row in cut[:30])
    cells = [cell for row in cut[-10:] for cell in row[:200]]
    values = sum(len(cell) for cell in cells if is_value(cell)) / (sum(map(len, cells)) or 1)
    return has_header, values, count / len(rows)


def _trial(head: list[str], delimiter: str) -> list[list[str]]:
    rows = []
    try:
        for row in csv.reader(head, delimiter=delimiter, skipinitialspace=True):
            if filled(row):
                rows.append(row)
    except csv.Error:
        pass  # The wrong delimiter can make one huge cell. The real pass reports a real fault.
    return rows
