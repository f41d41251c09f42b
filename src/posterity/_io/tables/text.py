"""A column of text cells, grouped so that Python looks at each pattern only once."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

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
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
}

_TYPOGRAPHY = dict(
    zip(
        "０１２３４５６７８９．，％−–－’\u00a0\u202f\u2009",
        "0123456789.,%---'   ",
        strict=True,
    )
)
_TO_SHAPE = str.maketrans("012345678", "9" * 9)
_BLANK_SHAPES = frozenset(word.translate(_TO_SHAPE) for word in MISSING_IN_VALUES)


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
        self.blank = np.array([s.strip().casefold() in _BLANK_SHAPES for s in shapes])[self.codes]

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
