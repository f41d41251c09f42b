"""Figures of the frames that `posterity.interpret` returns."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from posterity._predictive import checks
from posterity.plots import _style
from posterity.plots._style import BLUE, GREY, plain

_MOST_IN_LEGEND = 8


def effect(curves: Any, *, ax: Axes | None = None) -> Axes:
    """Curves with bands, or points with intervals for a column of categories.

    Args:
        curves: What `interpret.effect` returns, or a mapping from names to such frames.
        ax: Where to draw.
    """
    parts: list[tuple[str, pd.DataFrame]] = []
    for name, frame in _style.named(curves).items():
        _style.need_columns(frame, ["mean", "lower", "upper"], "posterity.interpret.effect")
        keys = [key for key in ("target", "row") if key in frame]
        for values, part in frame.groupby(keys, sort=False) if keys else [((), frame)]:
            labels = [v for k, v in zip(keys, values, strict=True) if frame[k].nunique() > 1]
            parts.append((", ".join(map(str, labels if name is None else [name, *labels])), part))
    ax, entries = _style.axes(ax), []
    for index, (label, part) in enumerate(parts):
        colour, grid = _style.colour(index), part.index
        if grid.dtype.kind in "iufM":
            part = part.sort_index()
            x = part.index.to_numpy()
            ax.fill_between(x, part["lower"], part["upper"], color=colour, alpha=0.2, linewidth=0)
            (artist,) = ax.plot(x, part["mean"], color=colour)
            if grid.dtype.kind == "M":
                ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
                ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        else:
            x = np.arange(len(grid)) + 0.5 * ((index + 0.5) / len(parts) - 0.5)
            ax.vlines(x, part["lower"], part["upper"], color=colour, linewidth=2, alpha=0.6)
            (artist,) = ax.plot(x, part["mean"], "o", color=colour)
            labels = [plain(value) for value in grid]
            crowded = len(labels) * max(map(len, labels)) > 32
            slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
            ax.set_xticks(np.arange(len(grid)), labels, **(slant if crowded else {}))
            ax.set_xlim(-0.6, len(grid) - 0.4)
        ax.set_xlabel(plain(grid.name) if isinstance(grid.name, str) else f"column {grid.name}")
        entries.append((artist, label))
    ax.set_ylabel("prediction")
    if 1 < len(entries) <= _MOST_IN_LEGEND:
        _style.legend(ax, entries)
    return ax


def importance(table: pd.DataFrame, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The first `top` rows of `interpret.importance` or `interpret.nonlinearity`."""
    scales = "nonlinearity" in getattr(table, "columns", ())
    columns = ["nonlinearity" if scales else "importance", "lower", "upper"]
    _style.need_columns(table, columns, "posterity.interpret.importance")
    shown, ax = table.head(checks.positive_integer(top, "top")), _style.axes(ax)
    centre, lower, upper = (shown[name] for name in columns)
    _style.interval_rows(ax, shown.index, centre, lower, upper, BLUE)
    label = "non-linearity (ARD scale)" if scales else "importance (sd of the prediction)"
    if len(shown) < len(table):
        label += f", top {len(shown)} of {len(table)}"
    ax.set_xlabel(label)
    ax.set_xlim(left=0)
    return ax


def contrast(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A forest plot of `interpret.contrast`. Effects that were not corrected are grey."""
    columns = ["mean", "lower", "upper", "corrected"]
    _style.need_columns(table, columns, "posterity.interpret.contrast")
    ax, ratio, labels = _style.axes(ax), table.attrs.get("scale") == "ratio", list(table.index)
    if "target" in table:
        labels = list(map("{}, {}".format, labels, table["target"]))
    centre, lower, upper, corrected = (table[name].to_numpy() for name in columns)
    ends = np.array([lower, upper])
    if ratio:  # A ratio's interval may reach 0 or infinity, and then runs to the edge.
        ax.set_xscale("log")
        shown = np.r_[1, centre, ends.ravel()]
        shown = shown[np.isfinite(shown) & (shown > 0)]
        ax.set_xlim(shown.min() / 1.05, shown.max() * 1.05)
        ends = ends.clip(*ax.get_xlim())
        if shown.max() < 10 * shown.min():
            ax.xaxis.set_major_locator(ticker.AutoLocator())
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.axvline(1 if ratio else 0, color=GREY, linewidth=1)
    _style.interval_rows(ax, labels, centre, ends[0], ends[1], np.where(corrected, BLUE, GREY))
    _style.notes_at_right(ax, list(map(_in_figures, centre, lower, upper)))
    label = plain(table.attrs.get("label", "effect"))
    ax.set_xlabel(label if corrected.all() else f"{label} (not corrected)")
    ax.set_ylabel("" if table.index.name in (None, "target") else plain(table.index.name))
    return ax


def _in_figures(centre: float, lower: float, upper: float) -> str:
    """To the second figure of the interval's width."""
    size = next((one for one in (upper - lower, abs(centre)) if 0 < one < np.inf), 1)
    shown = f"{{:,.{max(0, 1 - int(np.floor(np.log10(size))))}f}}".format
    return shown(centre) + (f" ({shown(lower)} to {shown(upper)})" if lower < upper else "")
