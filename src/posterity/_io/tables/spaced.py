"""Tables whose cells are separated by runs of spaces and tabs.

Any sentence can be cut at its spaces, and an empty cell is only more space. So the table is first
found among the lines, and then each line is rewritten as one that the csv module cuts rightly.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

from posterity._io.tables.headers import is_value, names_among

_CELL = re.compile(r'"(?:[^"]|"")*"(?=[ \t\r\n]|$)|[^ \t\r\n]+')


@dataclass(frozen=True)
class SpacedTable:
    width: int
    """The cells in a row."""
    cuts: tuple[int, ...]
    """Where each column starts, if they are aligned."""
    prose: tuple[int, ...]
    """The positions of the lines of text above the header."""
    top: str
    """The header, or the first row if there is none."""
    names: int
    """How many of the expected names it holds."""
    rows: list[list[str]]
    """The sampled rows of data that have `width` cells."""
    regularity: float
    """Their share of the sampled rows of data."""

    @classmethod
    def find(cls, head: list[str], known: Collection[str]) -> "SpacedTable | None":
        """The table that the first lines of a file hold, if spaces cut them into one.

        `known` are names that the header is expected to hold.
        """
        lines = {at: line for at, line in enumerate(head) if line.strip()}
        lower = list(lines.values())[len(lines) // 2 :]
        counts = Counter(len(_CELL.findall(line)) for line in lower)
        width = max(counts, key=lambda n: (counts[n], n), default=0)
        if width < 2:
            return None
        cuts = _cuts(lower, width)
        cells = {at: _cells(line, width, cuts) for at, line in lines.items()}
        full = [at for at in lines if len(cells[at]) == width]
        # The data start with the first row that has numbers or dates where the middle one has.
        values = [i for i, cell in enumerate(cells[full[len(full) // 2]]) if is_value(cell)]
        first = next(at for at in full if not values or any(is_value(cells[at][i]) for i in values))
        *above, header = [at for at in lines if at < first] or [first]
        if len(cells[header]) not in (width, width - 1):  # R gives its row names no name.
            return None
        names = names_among([cell.strip('"') for cell in cells[header]], known)
        prose = tuple(
            at for at in above if names or len(cells[at]) != width or _is_sentence(lines[at])
        )
        rows = [cells[at] for at in full if at >= first]
        regularity = len(rows) / sum(at >= first for at in lines)
        return cls(width, cuts, prose, lines[header], names, rows, regularity)

    def rewritten(self, line: str) -> str:
        """The line with only spaces between its cells, and "" for each that is empty."""
        if '"' in line or len(line.split()) != self.width:
            cells = _cells(line, self.width, self.cuts)
            if len(cells) == self.width and line.count('"') % 2 == 0:
                return " ".join(map(_quoted, cells)) + "\n"
        return line.replace("\t", " ")


def _cells(line: str, width: int, cuts: tuple[int, ...]) -> list[str]:
    """Cut at runs of space. A line that then has too few or too many cells is cut another way."""
    cells = _CELL.findall(line)
    if len(cells) == width or len(cells) < 2:
        return cells
    line = line.rstrip("\r\n")
    if cuts and all(line[cut - 1 : cut] in ("", " ") for cut in cuts[1:]):
        return [line[start:end].strip() for start, end in pairwise([*cuts, None])]
    # With one space or tab between cells, two in a row have an empty cell between them.
    one_by_one = re.findall(rf"(?:^|[ \t])({_CELL.pattern}|)", line)
    return one_by_one if len(one_by_one) == width else cells


def _cuts(lines: list[str], width: int) -> tuple[int, ...]:
    """Aligned columns have between them a stretch that is blank in every line."""
    if any("\t" in line for line in lines):
        return ()
    used = {at for line in lines for at, mark in enumerate(line) if not mark.isspace()}
    starts = sorted(at for at in used if at - 1 not in used)
    return (0, *starts[1:]) if len(starts) == width else ()


def _is_sentence(line: str) -> bool:
    return bool(re.search(r"^# |\w[.:!]\s*$", line))


def _quoted(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell if is_quoted else '"' + cell.replace('"', '""') + '"'
