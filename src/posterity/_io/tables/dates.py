"""Dates as people write them: 2024-01-31, 31/01/2024, 1/31/24 5:30 PM, 31 Jan 2024, 2024Q1."""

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
_PERIOD = re.compile(r"\s*(9999[- ]?Q9|Q9[- ]9999|9999-W99|9999-99-99/9999-99-99)\s*")
DURATION = re.compile(r"\s*-?(9+ days?,? \+?)?9+:99(:99(\.9+)?)?\s*")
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


def _period_start(cell: str) -> tuple[str, str]:
    """The first day of a quarter, a week or a range of days, and its format."""
    if "Q" not in cell:
        return (cell + "-1", "%G-W%V-%u") if "W" in cell else (cell[:10], "%Y-%m-%d")
    quarter = cell[cell.index("Q") + 1]
    return f"{cell[-4:] if cell[0] == 'Q' else cell[:4]}-{3 * int(quarter) - 2}", "%Y-%m"


def seconds(cells: np.ndarray) -> np.ndarray:
    """Cells of the shape DURATION, in seconds; NaN for one that is out of range."""
    full = [cell.strip() + ":00" * (cell.count(":") == 1) for cell in cells]
    return pd.to_timedelta(full, errors="coerce").total_seconds().to_numpy()


def on_clock(dates: pd.Series, zone: str) -> np.ndarray:
    """datetime64[us], as a clock in this zone shows them. Times with no zone stay as they are."""
    local = dates.dt.tz_convert(zone).dt.tz_localize(None) if dates.dt.tz else dates
    return local.to_numpy(dtype="datetime64[us]")


def zone_of(dates: pd.Series) -> str:
    """A name such as Asia/Tokyo, or else the latest time's offset; empty if there is no zone."""
    if dates.dt.tz is None or dates.isna().all():
        return ""
    name = getattr(dates.dt.tz, "key", None) or getattr(dates.dt.tz, "zone", None)
    return name or _offset(f"{dates.max():%z}")


def _offset(text: str) -> str:
    found = re.search(r"([-+]\d\d):?(\d\d)?\s*$", text)
    return f"{found[1]}:{found[2] or '00'}".replace("+00:00", "UTC") if found else "UTC"


class DateScan:
    """A column's dates under each order of day and month; NaT for a cell that is no date.

    The rows marked `zoned` are in UTC, and `zone` is the offset of the last of them.
    """

    def __init__(self, column: TextColumn, *, periods: bool) -> None:
        formats = {i: form for i, form in enumerate(map(date_format, column.shapes)) if form}
        if periods:
            formats |= {i: "" for i, shape in enumerate(column.shapes) if _PERIOD.fullmatch(shape)}
        zoned = [i for i, form in formats.items() if form.upper().endswith(("Z", "UTC", "GMT"))]
        self.zoned = np.isin(column.codes, zoned)
        self.zone = _offset(column.cells[self.zoned][-1]) if zoned else ""
        empty = np.full(len(column.cells), np.datetime64("NaT", "us"))
        self.values = {order: empty.copy() for order in DATE_ORDERS}
        self.dotted = any("{a}." in form for form in formats.values())
        for i, rows in column.groups(list(formats)):
            codes, cells = pd.factorize(column.cells[rows])
            cells, form = [cell.strip() for cell in cells], formats[i]
            if not form:
                cells, (form, *_) = zip(*map(_period_start, cells), strict=True)
            forms = [form.format(a=a, b=b) for a, b in (("%d", "%m"), ("%m", "%d"))]
            parsed = {
                form: on_clock(
                    pd.to_datetime(pd.Series(cells), format=form, errors="coerce", utc=True), "UTC"
                )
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
