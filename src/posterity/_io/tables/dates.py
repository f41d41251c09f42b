"""Dates as people write them: 2024-01-31, 31/01/2024, 1/31/24 5:30 PM, 31 Jan 2024."""

import re

import numpy as np
import pandas as pd

from posterity._io.tables.options import DATE_ORDERS
from posterity._io.tables.text import TextColumn

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR = "(?P<year>9999|99)"
# A shape, and its strptime format with {a} and {b} for a day and a month in unknown order.
_DAYS = {
    r"9999(?P<s>[-/.])99?(?P=s)99?": "%Y{s}%m{s}%d",
    r"9999-99": "%Y-%m",
    rf"99?(?P<s>[-/])99?(?P=s){_YEAR}": "{a}{s}{b}{s}{year}",
    r"(?:99?\.99?\.(?=9999)|99\.99\.)" + _YEAR: "{a}.{b}.{year}",
    rf"99?(?P<s>[-/ ]?)(?P<month>{_MONTH})(?P<t>[-/ ]?|, ){_YEAR}": "%d{s}{month}{t}{year}",
    rf"(?P<month>{_MONTH}) 99?(?P<s>,? )9999": "{month} %d{s}%Y",
    rf"(?P<month>{_MONTH})(?P<s>[- ])9999": "{month}{s}%Y",
}
_TIME = (
    r"(?:(?P<gap>T|,? +)99?:99(?P<seconds>:99(?P<fraction>\.9{1,9})?)?(?P<half> ?[AP]M)?"
    r"(?:(?P<space> ?)(?P<zone>Z|UTC|GMT|[-+]99(?::?99)?))?)?"
)
_PATTERNS = [(re.compile(day + _TIME, re.IGNORECASE), form) for day, form in _DAYS.items()]


def date_format(shape: str) -> str | None:
    """The strptime format of a shape, with {a} and {b} left in it; None if it is no date."""
    if "99" not in shape or len(shape) > 60:
        return None
    for pattern, form in _PATTERNS:
        if match := pattern.fullmatch(shape.strip()):
            parts = match.groupdict()
            parts["year"] = "%y" if parts.get("year") == "99" else "%Y"
            parts["month"] = "%b" if len(parts.get("month", "")) == 3 else "%B"
            return form.format(a="{a}", b="{b}", **parts) + _time_format(match)
    return None


def _time_format(match: re.Match[str]) -> str:
    if not match["gap"]:
        return ""
    form = match["gap"] + ("%I:%M" if match["half"] else "%H:%M")
    form += ":%S" * bool(match["seconds"]) + ".%f" * bool(match["fraction"])
    if match["half"]:
        form += match["half"][:-2] + "%p"
    if match["zone"]:
        form += match["space"] + (match["zone"] if match["zone"].isalpha() else "%z")
    return form


def naive(dates: pd.Series) -> np.ndarray:
    """datetime64[us]; times with a zone become UTC."""
    dates = pd.to_datetime(dates, utc=True).dt.tz_localize(None)
    return dates.to_numpy(dtype="datetime64[us]")


class DateScan:
    """A column's dates under each order of day and month; NaT for a cell that is no date."""

    def __init__(self, column: TextColumn) -> None:
        formats = {i: form for i, form in enumerate(map(date_format, column.shapes)) if form}
        empty = np.full(len(column.cells), np.datetime64("NaT", "us"))
        self.values = {order: empty.copy() for order in DATE_ORDERS}
        self.dotted = any("{a}." in form for form in formats.values())
        for i, rows in column.groups(list(formats)):
            codes, cells = pd.factorize(column.cells[rows])
            cells = pd.Series([cell.strip() for cell in cells], dtype=object)
            forms = [formats[i].format(a=a, b=b) for a, b in (("%d", "%m"), ("%m", "%d"))]
            parsed = {
                form: naive(pd.to_datetime(cells, format=form, errors="coerce", utc=True))
                for form in set(forms)
            }
            for order, form in zip(DATE_ORDERS, forms, strict=True):
                self.values[order][rows] = parsed[form][codes]
        day_first, month_first = self.values.values()
        by_day, by_month = ~np.isnat(day_first), ~np.isnat(month_first)
        self.dates = by_day | by_month
        self.doubtful = by_day & by_month & (day_first != month_first)
        counts = (by_day & ~by_month).sum(), (by_month & ~by_day).sum()
        self.votes = {order: int(n) for order, n in zip(DATE_ORDERS, counts, strict=True) if n}
