"""Finding the table in a file's rows: the header, and the rows that are not data."""

import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

from posterity._errors import PosterityError
from posterity._io.tables import limits
from posterity._io.tables.dates import date_format
from posterity._io.tables.names import counted, listed, name_key, shown, unique_names
from posterity._io.tables.numbers import number_shape
from posterity._io.tables.text import is_blank, tidy

Row = tuple[int, list[str]]  # the line on which it starts, and its cells

SAMPLE = 200
_MAX_FOOTER = 20
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale|totaal|合計|合计|итого):?")
_AVERAGE = re.compile(r"(mean|average):?")


def filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def is_value(cell: str) -> bool:
    shape = re.sub(r"\d", "9", cell)
    return number_shape(shape) is not None or date_format(shape) is not None


def names_among(cells: list[str], known: Collection[str]) -> int:
    return len(set(map(name_key, known)).intersection(map(name_key, cells))) if known else 0


def _is_word(cell: str) -> bool:
    return not is_blank(cell) and not is_value(cell)


def find_table(
    rows: Iterator[Row],
    header_row: int | None,
    known: Collection[str],
    unnamed: int | None,
    notes: list[str],
) -> tuple[list[str], Iterator[Row]]:
    """The column names, and the data rows with one cell for each name.

    `known` are names that the header is expected to hold. `unnamed` is the number of columns of
    the model's training file, if that had no header.
    """
    rows = _without_blanks(rows, notes)
    sample = list(islice(rows, SAMPLE + (header_row or 0)))
    if not sample:
        raise PosterityError("The file is empty. Check the export that made it.")
    limits.check_width(max(len(cells) for _, cells in sample))
    numeric = _value_columns(sample)
    numbered = [f"x{i}" for i in range(len(sample[0][1]))]
    # If a column is absent, the others keep their numbers only if it was the last.
    in_place = unnamed and (len(numbered) == unnamed or set(numbered) == set(known))
    if header_row is None and in_place and not any(names_among(r, known) for _, r in sample[:30]):
        header_row = 0
        notes.append("As in training, the file has no header: its columns are x0, x1 and so on.")
    if header_row == 0:
        header, body = numbered, sample
    else:
        at = _header_position(sample, header_row, known, numeric)
        (line, header), body = sample[at], sample[at + 1 :]
        if at:
            notes.append(
                f"The header is on line {line}; {counted(at, 'row')} above it "
                f"{'was' if at == 1 else 'were'} skipped (--header-row changes that)."
            )
        if len(body) > 1 and _is_units_row(body[0][1], numeric):
            notes.append(f"Line {body.pop(0)[0]} holds units or a rule, and was skipped.")
    names = _names(header, body, notes)
    regular = _regular(chain(body, rows), header[: len(names)], notes)
    return names, _padded(_without_footer(regular, len(names), notes), len(names), notes)


def _without_blanks(rows: Iterable[Row], notes: list[str]) -> Iterator[Row]:
    """Blank rows between others are counted: predictions will not line up with the file's lines."""
    blanks = between = 0
    started = False
    for row in rows:
        cells = row[1]
        if cells and (cells[0].strip() or filled(cells)) and cells != ["\x1a"]:
            started, between = True, blanks
            yield row
        else:
            blanks += started
    if between:
        notes.append(f"Skipped {counted(between, 'blank row')}.")


def _value_columns(sample: list[Row]) -> list[int]:
    """The columns that hold numbers or dates, judged well below any title."""
    balance: Counter[int] = Counter()
    for _, cells in sample[len(sample) // 2 :][:10]:
        for i, cell in enumerate(cells[:200]):
            balance[i] += 1 if is_value(cell) else -_is_word(cell)
    return [i for i, score in balance.items() if score > 0]


def _header_position(
    sample: list[Row], header_row: int | None, known: Collection[str], numeric: list[int]
) -> int:
    if header_row is not None:
        for at, (line, _) in enumerate(sample):
            if line == header_row:
                return at
        raise PosterityError(f"--header-row {header_row} is empty. Give the line of the names.")
    counts = sorted(filled(cells) for _, cells in sample[len(sample) // 2 :])
    usual = counts[len(counts) // 2]
    matches = [names_among(cells, known) for _, cells in sample[:30]]
    # One name alone could be a title, so it counts only in a row that is as full as the data.
    matches = [n if n > 1 or _width(sample[at][1]) >= usual else 0 for at, n in enumerate(matches)]
    if max(matches) > len(set(known)) / 2:
        at = matches.index(max(matches))
        # A title may be that full too, and then the row of words below it has the name as well.
        has_values = [any(map(is_value, cells)) for _, cells in sample[at + 1 : at + 3]]
        at += matches[at : at + 2] == [1, 1] and has_values == [False, True]
        return at
    best, best_score = None, 0.0
    for at, (line, cells) in enumerate(sample):
        if _width(cells) < max(min(2, usual), 0.6 * usual):
            continue
        values = [cells[i] for i in numeric if i < len(cells) and is_value(cells[i])]
        is_data = len(values) > len(numeric) / 2
        if best is not None and (not numeric or is_data):
            break
        if is_data:
            _refuse_headerless(line, values, len(numeric))
            return at
        after_gap = at > 0 and line > sample[at - 1][0] + 1
        score = len({cell for cell in cells if _is_word(cell)}) + _has_index(cells) + after_gap / 2
        if cells[0].startswith("# "):
            score = 0  # A comment is the header only if nothing else can be.
        if best is None or (not values and score > best_score):
            best, best_score = at, score
    return best or 0


def _has_index(cells: list[str]) -> bool:
    """Whether only the first cell lacks a name, as a saved index does."""
    return len(cells) > 1 and not cells[0].strip() and bool(cells[1].strip())


def _width(cells: list[str]) -> int:
    return filled(cells) + _has_index(cells)


def _refuse_headerless(line: int, values: list[str], columns: int) -> None:
    """Years, wavelengths and 0, 1, 2 can be names: they rise. Other numbers are data."""
    if len(values) < columns or (len(values) > 1 and all(v.strip().isdecimal() for v in values)):
        numbers = [int(v) for v in values if v.strip().isdecimal()]
        if numbers == sorted(set(numbers)):
            return
    raise PosterityError(
        f"Line {line} holds values ({listed(values, 3)}) where column names are expected. Use "
        f"--header-row {line} if they are the names, or --header-row 0 if the file has none."
    )


def _is_units_row(cells: list[str], numeric: list[int]) -> bool:
    given = {i: cell.strip() for i, cell in enumerate(cells) if cell.strip()}
    if len(given) > 1 and all(not cell.strip("-=:") for cell in given.values()):
        return True
    if any(map(is_value, given.values())) or not any(map(_is_word, given.values())):
        return False
    if all(cell[0] + cell[-1] in ("()", "[]") for cell in given.values()):
        return any(i in given for i in numeric)
    words = sum(_is_word(given.get(i, "")) for i in numeric)
    only_numeric = set(given) <= set(numeric) and len(given) > 1
    return (only_numeric or words > 1) and max(map(len, given.values())) <= 16


def _names(header: list[str], body: list[Row], notes: list[str]) -> list[str]:
    names = [tidy(cell.replace("\0", "")) for cell in header]
    while len(names) > 1 and not names[-1]:
        last = len(names) - 1
        if sum(filled(cells[last : last + 1]) for _, cells in body) > len(body) / 10 + 1:
            break
        names.pop()
    names = [name or f"Unnamed: {i}" for i, name in enumerate(names)]
    unique = unique_names(names)
    if renamed := [new for old, new in zip(names, unique, strict=True) if old != new]:
        notes.append(f"Repeated column names were numbered: {listed(renamed)}.")
    return unique


def _regular(rows: Iterable[Row], header: list[str], notes: list[str]) -> Iterator[Row]:
    """Without repeats of the header and empty cells past the last column."""
    width, repeats = len(header), []
    for row in rows:
        line, cells = row
        if len(cells) > width:
            if filled(cells[width:]):
                extra = next(cell for cell in cells[width:] if cell.strip())
                raise PosterityError(
                    f"Line {line} has {len(cells)} fields but the header names {width}; "
                    f"{shown(extra)} is left over. Quote any cell that holds the delimiter, or "
                    "set --delimiter or --header-row."
                )
            del cells[width:]
        if cells == header and width > 1 and _is_word(cells[-1]):
            repeats.append(line)
        else:
            yield row
    if repeats:
        count = counted(len(repeats), "repeat")
        notes.append(f"Skipped {count} of the header, the first on line {repeats[0]}.")


def _without_footer(rows: Iterator[Row], width: int, notes: list[str]) -> Iterator[Row]:
    held = deque(islice(rows, SAMPLE))
    for row in rows:
        held.append(row)
        yield held.popleft()
    tail = list(held)
    start = len(tail)
    while start > max(1, len(tail) - _MAX_FOOTER) and width > 1:
        if not (_is_remark(tail, start - 1, width) or _is_summary(tail, start - 1)):
            break
        start -= 1
    for line, cells in tail[start:]:
        label = next(cell for cell in cells if cell.strip())
        notes.append(f"Line {line} ({shown(label)}) is a total or a footnote and was skipped.")
    yield from tail[:start]


def _is_remark(tail: list[Row], at: int, width: int) -> bool:
    """A lone piece of text, set apart from the data by its length or by a blank line."""
    cells = tail[at][1]
    if filled(cells) > 1 or not _is_word(cells[0]):
        return False
    while at > 1 and filled(tail[at - 1][1]) == 1:
        at -= 1
    (line, above), after = tail[at - 1], tail[at][0]
    return len(cells) < len(above) == width or after > line + 1


def _is_summary(tail: list[Row], at: int) -> bool:
    cells = tail[at][1]
    column = next(i for i, cell in enumerate(cells) if cell.strip())
    label = cells[column].strip().casefold()
    above = [row[column] for _, row in tail[:at] if column < len(row)]
    if at < 2 or label in (cell.strip().casefold() for cell in above):
        return False
    if _AVERAGE.fullmatch(label):
        # "average" is also an ordinary level, so it needs a second sign.
        return tail[at][0] > tail[at - 1][0] + 1 or any(
            _TOTAL.fullmatch(cell.strip().casefold()) for cell in above[-3:]
        )
    return _TOTAL.fullmatch(label) is not None


def _padded(rows: Iterable[Row], width: int, notes: list[str]) -> Iterator[Row]:
    count = first = 0
    for row in rows:
        if len(row[1]) < width:
            count, first = count + 1, first or row[0]
            row[1].extend([""] * (width - len(row[1])))
        yield row
    if count:
        notes.append(
            f"The last cells of {counted(count, 'short row')} were taken to be empty; the first "
            f"is line {first}."
        )
