"""The order in which a reader expects a category's levels. A text file cannot declare one."""

import re
from collections.abc import Sequence

_NUMBER = re.compile(r"(?:(?<![\w)])-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?(?:e[+-]\d+)?")
_BELOW = re.compile(r"<|≤|\b(?:under|below|less|up to)\b")
_ABOVE = re.compile(r">|≥|\+|\b(?:over|above|more)\b")
_FILLER = re.compile(r"\b(?:to|or|and|than)\b|\W")
_SCALES = [
    scale.split(",")
    for scale in (
        "none,very low,low,mid,med,medium,moderate,high,very high",
        "none,mild,moderate,severe",
        "small,medium,large",
        "very poor,poor,bad,fair,average,good,very good,excellent",
        "never,rarely,sometimes,often,always",
        "strongly disagree,disagree,neutral,agree,strongly agree",
        "no,false,yes,true",
        "monday,tuesday,wednesday,thursday,friday,saturday,sunday",
        "mon,tue,wed,thu,fri,sat,sun",
        "january,february,march,april,may,june,july,august,september,october,november,december",
        "jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec",
    )
]


def natural_order(levels: Sequence[str]) -> list[int] | None:
    """Positions that put bands of numbers, or the words of a usual scale, in order; else None."""
    texts, positions = [level.casefold().strip() for level in levels], range(len(levels))
    for scale in _SCALES:
        if set(texts) <= set(scale):
            return sorted(positions, key=lambda i: scale.index(texts[i]))
    # "6 months" and "1 year" have numbers, but of different things.
    units = set(texts)
    for pattern in (_NUMBER, _BELOW, _ABOVE, _FILLER):
        units = {pattern.sub("", text) for text in units}
    if len(units - {""}) > 1 or not all(map(_NUMBER.search, texts)):
        return None
    return sorted(positions, key=lambda i: _place(texts[i]))


def _place(text: str) -> tuple[float, int, list[float]]:
    first, *others = (float(number.replace(",", "")) for number in _NUMBER.findall(text))
    words = _NUMBER.sub("", text)
    return first, bool(_ABOVE.search(words)) - bool(_BELOW.search(words)), others
