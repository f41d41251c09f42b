"""Numbers as people write them: 1,234.5  1.234,5  1 234  (12)  12-  $5  5%  5 kg  $5M."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from posterity._io.tables.text import JOIN, TextColumn, pack

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿₱₴₦]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|kr\.?|zł)"
_QUANTITY = re.compile(
    rf"\s*(?P<open>\()?(?P<sign>[-+])? ?(?P<prefix>{_CURRENCY})? ?(?P<inner>[-+(])? ?"
    r"(?P<digits>(?:9(?:[9.,' ]*9)?\.?|[.,]9+)(?:[eE][-+]?9+)?)(?P<minus>-)?"
    rf"(?: ?(?P<suffix>{_CURRENCY}|%|°[CF]?|(?:[a-zµ]|(?<= )[A-Z])[A-Za-z/²³]{{0,7}}))?"
    r"(?P<close>\))?\s*"
)
_POWERS = {
    **dict.fromkeys(["k", "thousand"], 3),
    **dict.fromkeys(["m", "mm", "mn", "mio", "million"], 6),
    **dict.fromkeys(["b", "bn", "mrd", "billion"], 9),
    **dict.fromkeys(["t", "tn", "trillion"], 12),
}
_SCALE = re.compile(rf"(?<=9) ?(?i:({'|'.join(_POWERS)}))\.?(?= ?{_CURRENCY}?\)?\s*$)")
# With no currency beside them, "5m" and "5 K" are metres and kelvins.
_BARE_SCALE = re.compile(r"[kKMB]| ?(bn|\w{7,})")
_PLAIN = re.compile(r"[-+]?[9.]+(?:[eE][-+]?9+)?")
_ORDINALS = ("st", "nd", "rd", "th", "am", "pm", "AM", "PM", "e")
# What is known only to lie below or above a number: <0.5, >= 100, and 12+ for a time survived.
LIMIT = re.compile(r"\s*(?:(?P<sign>[<>≤≥])=?\s*(?P<after>.*\d.*)|(?P<before>.*\d)\+\s*)")
_SAME_SIZE = 30  # Numbers that differ by more than this factor are likely in different units.
_INFINITIES = ("inf", "infinity", "∞")


def _digits_pattern(decimal: str, groups: str) -> re.Pattern[str]:
    western = rf"9{{1,3}}(?P<mark>[{groups}])999(?:(?P=mark)999)*"
    indian = r"|9{1,2}(?:,99)+,999" if "," in groups else ""
    fraction = r"\.9*" if decimal == "." else ",9+"
    return re.compile(rf"(?:9*|{western}{indian})(?:{fraction})?(?:[eE][-+]?9+)?")


_DIGITS = {".": _digits_pattern(".", ",' "), ",": _digits_pattern(",", ".' ")}


@dataclass(frozen=True)
class NumberShape:
    digits: slice
    marks: str  # the decimal marks under which the shape is a number
    ambiguous: bool  # whether its value depends on the mark
    negative: bool
    unit: str
    power: int = 0  # of ten, as in $5M


def number_shape(shape: str) -> NumberShape | None:
    match = _QUANTITY.fullmatch(shape) if "9" in shape and len(shape) < 400 else None
    if match is None or match["suffix"] in _ORDINALS:
        return None
    signs = [s for s in match.group("open", "sign", "inner", "minus") if s]
    if len(signs) > 1 or (signs == ["("]) != bool(match["close"]):
        return None
    digits = match["digits"]
    marks = "".join(mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits))
    if not marks:
        return None
    return NumberShape(
        digits=slice(*match.span("digits")),
        marks=marks,
        ambiguous=len(marks) == 2 and ("." in digits or "," in digits),
        negative=signs in (["-"], ["("]),
        unit=(match["prefix"] or "") + (match["suffix"] or ""),
    )


def _scaled_shape(shape: str) -> NumberShape | None:
    scale = _SCALE.search(shape)
    rest = scale and number_shape(_SCALE.sub("", shape))
    if not scale or not rest or "e" in shape[rest.digits].lower():
        return number_shape(shape)
    is_scale = is_currency(rest.unit) if rest.unit else _BARE_SCALE.fullmatch(scale[0])
    return replace(rest, power=_POWERS[scale[1].lower()]) if is_scale else number_shape(shape)


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit) is not None


def split_limits(column: TextColumn) -> tuple[TextColumn, np.ndarray]:
    """The cells without the signs of `LIMIT`, and for each row -1 (below), 1 (above) or 0."""
    cells, sides = column.cells.copy(), np.zeros(len(column.cells), np.int8)
    for row in np.flatnonzero(column.where(LIMIT.fullmatch)):
        if limit := LIMIT.fullmatch(cells[row]):
            cells[row] = limit["after"] or limit["before"]
            sides[row] = -1 if limit["sign"] in ("<", "≤") else 1
    return TextColumn(pack(cells.tolist())), sides


class NumberScan:
    """What the cells of a column say about its decimal mark and unit, and then their values."""

    def __init__(self, column: TextColumn, *, scales: bool = False) -> None:
        self.column = column
        shapes = enumerate(map(_scaled_shape if scales else number_shape, column.shapes))
        self.shapes = {i: shape for i, shape in shapes if shape is not None}
        self.powers = {shape.power for shape in self.shapes.values()} - {0}
        self.infinite = column.where(lambda shape: shape.strip(" +-").casefold() in _INFINITIES)
        self.quantities = self._rows(list(self.shapes)) | self.infinite
        self.votes: Counter[str] = Counter()
        units: Counter[str] = Counter()
        for i, shape in self.shapes.items():
            units[shape.unit] += column.counts[i]
            if len(shape.marks) == 1:
                self.votes[shape.marks] += column.counts[i]
        # A currency sign is often on some cells only, such as the first.
        if any(map(is_currency, units)):
            del units[""]
        self.unit = max(units, key=units.__getitem__, default="")
        self.units = set(units)
        self.unit_on_some = "".join(units) if len(units) == 2 and "" in units else ""
        """The unit, if some cells have it and all the others have none."""
        self.optional_unit = ""
        """A unit, other than a currency, that cells may leave out."""
        self.doubtful = self._rows([i for i, s in self.shapes.items() if s.ambiguous])
        if self.doubtful.any():
            # No one groups thousands after a leading zero: 0,125 is an eighth.
            cells = JOIN + pack(column.cells[self.doubtful].tolist())
            self.votes.update(re.findall(r"\0[^\d\0]*0\d*([.,])", cells))

    def _rows(self, shapes: list[int]) -> np.ndarray:
        chosen = np.zeros(len(self.column.shapes), dtype=bool)
        chosen[shapes] = True
        return chosen[self.column.codes]

    def is_whole(self) -> bool:
        return not any(set(self.column.shapes[i]) & set(".,eE%") for i in self.shapes)

    def why_codes(self, named_as_id: bool) -> str | None:
        """The sign, if any, that these only look like numbers."""
        shapes = [self.column.shapes[i] for i in self.shapes]
        if not any(shape.strip("9 ") for shape in shapes) and re.search(
            r"\0 *0\d\d", JOIN + self.column.original
        ):
            return "leading zeros"
        if any(shape.strip("-9 ") for shape in shapes) or max(map(len, shapes), default=0) < 16:
            return None
        values, cells = self.values(".", "")[self.quantities], self.column.cells[self.quantities]
        merged = len(set(values)) <= len(set(cells)) / 2
        return (
            "over 15 digits" if np.abs(values).max() >= 2**53 and (named_as_id or merged) else None
        )

    def is_one_quantity(self) -> bool:
        """Whether the cells without `unit_on_some` seem to be in it too, as 52 is beside 33g.

        They are not in 2kg beside 750, or 5% beside 0.04. 12a is a house, and 20k is 20,000.
        """
        unit, decimal = self.unit_on_some, max(self.votes, key=self.votes.__getitem__, default=".")
        if unit in ("a", "b", "c") or (_BARE_SCALE.fullmatch(unit) and unit.lower() in _POWERS):
            return False
        marked, bare = (np.abs(self.values(decimal, each)) for each in (unit, ""))
        marked, bare = marked[marked > 0], bare[bare > 0]
        if not len(marked) or not len(bare):
            return True
        if unit == "%" and bare.max() <= 1:
            return False
        return bool(bare.min() / _SAME_SIZE < np.median(marked) < bare.max() * _SAME_SIZE)

    def rows_in(self, unit: str) -> np.ndarray:
        return self._rows(self._shapes_in(unit)) | self.infinite

    def _shapes_in(self, unit: str) -> list[int]:
        units = (unit, "") if is_currency(unit) or unit == self.optional_unit else (unit,)
        return [i for i, shape in self.shapes.items() if shape.unit in units]

    def values(self, decimal: str, unit: str) -> np.ndarray:
        """Float64, and NaN for each cell that is no number with this mark and unit."""
        values = np.where(self.infinite, np.inf, np.nan)
        plain = str.maketrans({",": None, ".": None, "'": None, " ": None, decimal: "."})
        readable = [i for i in self._shapes_in(unit) if decimal in self.shapes[i].marks]
        for i, rows in self.column.groups(readable):
            shape, cells = self.shapes[i], self.column.cells[rows]
            if decimal != "." or not _PLAIN.fullmatch(self.column.shapes[i]):
                power = f"e{shape.power}" * (shape.power > 0)
                digits = pack([cell[shape.digits] + power for cell in cells]).translate(plain)
                magnitudes = np.array(digits.split(JOIN), dtype=float)
            else:
                magnitudes = np.abs(cells.astype(float))
            values[rows] = -magnitudes if shape.negative else magnitudes
        return values
