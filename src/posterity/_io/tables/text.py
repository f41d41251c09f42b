"""A column of text cells, grouped so that Python looks at each pattern only once."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

# Cells are stored joined by this: a tenth of the memory of separate strings, and one call to
# str.translate serves a whole column.
JOIN = "\0"

# Among words, "none", "-" and "?" may be real levels. Among numbers and dates they cannot be.
MISSING_IN_TEXT = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"]
)
MISSING_IN_VALUES = frozenset(word.casefold() for word in MISSING_IN_TEXT) | {
    *("none", "nat", "-nan", "n.a.", "missing", "?", ".", "..", "-", "--", "—"),
}
# #DIV/0!, #SPILL! and their kin, in any language, and a number too wide for its column.
SHEET_ERROR = re.compile(r"(?i)#[¡¿]?[^\W\d][\w/.]+[!?]|#(NV|N/D|GETTING_DATA|#{3,})|Err:\d{3}")
UNCALCULATED = "#UNCALCULATED!"  # stands for a formula that was saved without its value

_TYPOGRAPHY = dict(
    zip(
        "０１２３４５６７８９．，％−–－’\u00a0\u202f\u2009",
        "0123456789.,%---'   ",
        strict=True,
    )
)
_TO_SHAPE = str.maketrans("012345678", "9" * 9)


def is_blank(cell: str) -> bool:
    """Whether a cell among numbers or dates, or its shape, means that there is no value."""
    return cell.strip().casefold() in MISSING_IN_VALUES or bool(SHEET_ERROR.fullmatch(cell.strip()))


def is_empty_word(word: str) -> bool:
    """Whether a tidied cell among words means that there is no value."""
    return word in MISSING_IN_TEXT or bool(SHEET_ERROR.fullmatch(word))


def pack(cells: Sequence[str]) -> str:
    packed = JOIN.join(cells)
    if packed.count(JOIN) >= len(cells):
        packed = JOIN.join(cell.replace(JOIN, "") for cell in cells)
    return packed


def unpack(packed: str) -> np.ndarray:
    return np.array(packed.split(JOIN), dtype=object)


def tidy(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())


def level_of(value: object) -> str:
    """The level that a cell stands for: 3, 3.0 and " 3" are one."""
    text = tidy(str(value))
    return text.partition(".")[0] if re.fullmatch(r"-?\d+\.0", text) else text


class TextColumn:
    """Cells and their shapes. A shape has 9 for each digit: "-1,250.5" is "-9,999.9"."""

    def __init__(self, packed: str, extra_missing: Sequence[str] = ()) -> None:
        if extra_missing:
            words = {word.strip().casefold() for word in extra_missing}
            packed = pack(["" if c.strip().casefold() in words else c for c in packed.split(JOIN)])
        self.original = packed
        if not packed.isascii():
            for fancy, plain in _TYPOGRAPHY.items():
                packed = packed.replace(fancy, plain)
        self.cells = unpack(packed)
        self.codes, shapes = pd.factorize(unpack(packed.translate(_TO_SHAPE)))
        self.shapes: list[str] = shapes.tolist()
        self.counts = np.bincount(self.codes)
        self.blank = self.where(is_blank)

    def where(self, test: Callable[[str], object]) -> np.ndarray:
        """Marks the rows whose shape passes a test."""
        return np.array([bool(test(shape)) for shape in self.shapes])[self.codes]

    def is_varied(self) -> bool:
        """Whether cells repeat too seldom to serve as the levels of a category."""
        return len(pd.unique(self.cells[~self.blank])) > max(2, (~self.blank).sum() / 2)

    def groups(self, wanted: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Each wanted shape with its rows."""
        if wanted:
            order, ends = np.argsort(self.codes, kind="stable"), np.cumsum(self.counts)
            for shape in wanted:
                yield shape, order[ends[shape] - self.counts[shape] : ends[shape]]


def levels_of(series: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's level number (-1 if empty), and the levels that occur."""
    codes, values = pd.factorize(series)
    merged, levels = pd.factorize(np.array([level_of(v) or None for v in values], dtype=object))
    return np.append(merged, -1)[codes], levels.tolist()


def near_copies(series: pd.Series) -> list[list[str]]:
    """Groups of levels that differ only in case, accents or punctuation, or by a rare slip."""
    codes, levels = levels_of(series)
    counts = dict(zip(levels, np.bincount(codes[codes >= 0]), strict=True))
    groups: dict[str, list[str]] = {}
    for level in sorted(levels, key=lambda level: -counts[level]):
        # Signs stay, as A+ is not A-, and so do marks between digits.
        key = unicodedata.normalize("NFKD", level).casefold()
        key = re.sub(r"[\u0300-\u036f]|[.,;:!]+$|(?<!\d)[-_.,'’ ]+(?=[^\W\d])", "", key) or level
        if len(levels) <= 100 and counts[level] <= 2 and len(key) > 4 and key.isalpha():
            common = [k for k, group in groups.items() if counts[group[0]] >= 10 * counts[level]]
            key = next(iter(difflib.get_close_matches(key, common, cutoff=0.8)), key)
        groups.setdefault(key, []).append(level)
    return [group for group in groups.values() if len(group) > 1]
