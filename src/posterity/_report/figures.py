"""Figures as SVG images in data addresses. An image can run no script and load nothing."""

import base64
import io
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from posterity import plots
from posterity._findings.base import readable
from posterity._io import storage
from posterity._report.levels import natural_order
from posterity._report.wording import Tree
from posterity.plots import _style
from posterity.plots._survival import draw_curves

_STYLE: dict[Any, Any] = {
    # Text stays text, so the browser's fonts cover every script.
    "svg.fonttype": "none",
    "svg.hashsalt": "posterity",
    "font.size": 9.5,
    "axes.edgecolor": _style.GREY,
    "xtick.color": "#555555",
    "ytick.color": "#555555",
    "axes.formatter.useoffset": False,
}
_MOST_POINTS = 800
_MOST_TICKS = 6
_LONG_TAIL = 12
_MARKERS: dict[Any, str] = {0: "o", 1: "^", -1: "v"}
_LONGEST_LEVEL = 18
_LONGEST_AXIS_LABEL = 26


@contextmanager
def _axes(width: float, height: float) -> Iterator[Axes]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield _style.axes(Figure(figsize=(width, height), layout="constrained").subplots())


def _address(ax: Axes) -> str:
    figure, svg = ax.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _label(text: str, longest: int = _LONGEST_AXIS_LABEL) -> str:
    """Short, and without the characters that XML forbids."""
    text = "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _legend_above(ax: Axes, entries: Sequence[tuple[Any, str]]) -> None:
    """Outside the axes, where it can hide no curve."""
    artists, labels = zip(*entries, strict=True)
    box = ax.figure.legend(
        artists,
        [" "] * len(labels),
        loc="outside upper center",
        ncols=3 if max(map(len, labels)) <= 16 else 2,
        fontsize="small",
        frameon=False,
        columnspacing=1,
        handlelength=1.4,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(_style.plain(label))


def _readable(axis: Axis, knee: float | None = None) -> None:
    """A few round ticks, written in full or as 2.5M, and no easily missed 1e6 in a corner.

    Beyond a `knee` the axis is logarithmic.
    """
    low, high = axis.get_view_interval()
    size = max(abs(low), abs(high))
    axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    if knee:
        powers = 10.0 ** np.arange(np.floor(np.log10(knee)), np.log10(size) + 1)
        for multiples in ([1], [1, 3], [1, 2, 5]):
            ticks = [t for t in np.outer(powers, multiples).ravel() if t >= knee]
            ticks = [t for t in (*np.negative(ticks), 0, *ticks) if low <= t <= high]
            if len(ticks) >= 4:
                break
        if len(ticks) >= 3:
            axis.set_major_locator(ticker.FixedLocator(sorted(ticks), nbins=7))
        axis.set_minor_locator(ticker.NullLocator())

    def written(value: float, _: object) -> str:
        scale = abs(value) if knee else size
        unit, letter = (1e9, "bn") if scale >= 1e9 else (1e6, "M") if scale >= 1e6 else (1, "")
        commas = "," * bool(size >= 1e4)  # Years have none.
        return f"{round(value / unit, 12):{commas}.10g}{letter}" if value else "0"

    if knee or 1e-3 < size < 1e13:
        axis.set_major_formatter(written)


def against_actual(bins: Tree, rows: pd.DataFrame | None) -> str:
    """One target's averages by bin of the prediction, over its rows if they are at hand."""
    with _axes(5.0, 4.0) as ax:
        if rows is not None:
            rows = rows.iloc[:: -(-len(rows) // _MOST_POINTS)]
            for side, part in rows.groupby("censored"):
                style: dict[str, Any] = {"marker": _MARKERS[side], "mew": 0, "ms": 4, "alpha": 0.5}
                ax.plot(part["predicted"], part["actual"], ls="", color=_style.GREY, **style)
        ax.vlines(bins["predicted"], bins["lower"], bins["upper"], _style.BLUE, lw=1.5, zorder=3)
        ax.plot(bins["predicted"], bins["actual"], "o", color=_style.BLUE, ms=5, zorder=3)
        shown = [bins["actual"], bins["predicted"], *([] if rows is None else [rows["actual"]])]
        knee = _knee_of_long_tail(np.concatenate(shown))
        if knee:
            ax.set_xscale("asinh", linear_width=knee)
            ax.set_yscale("asinh", linear_width=knee)
        ends = ax.get_xlim()
        ax.plot(
            ends, ends, color=_style.DARK, linestyle="--", linewidth=1, scalex=False, scaley=False
        )
        name = _style.plain(_label(bins["target"]))
        scale = " (logarithmic)" if knee else ""
        ax.set(xlabel=f"predicted {name}{scale}", ylabel=f"actual {name}{scale}")
        for axis in (ax.xaxis, ax.yaxis):
            _readable(axis, knee)
        return _address(ax)


def _knee_of_long_tail(values: np.ndarray) -> float | None:
    """If a few values would squeeze the rest into a corner: the size below which an axis stays
    linear, so that it can show zeros and negative values too."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not len(sizes) or sizes.max() < _LONG_TAIL * np.median(sizes):
        return None
    return float(np.quantile(sizes, 0.05))


def calibration(curves: Mapping[str, Tree], classifies: bool) -> str:
    """Observed against stated probabilities, with the range of chance for the first curve."""
    with _axes(4.0, 3.7 + 0.2 * (len(curves) // 3 + 1)) as ax:
        entries, first = [], next(iter(curves.values()))
        for index, (name, curve) in enumerate(curves.items()):
            style: dict[str, Any] = {
                "color": _style.colour(index),
                "zorder": 10 - index / 10,
                "clip_on": False,
            }
            (line,) = ax.plot(curve["stated"], curve["observed"], "o-", ms=3.5, lw=1.4, **style)
            entries.append((line, name))
        chance: Any
        if len(first["stated"]) > 1:
            chance = ax.fill_between(
                first["stated"], first["lower"], first["upper"], color="#E3E3E3", lw=0
            )
        else:
            chance = ax.vlines(first["stated"], first["lower"], first["upper"], "#E3E3E3", lw=8)
        ax.plot([0, 1], [0, 1], color=_style.GREY, linestyle="--", linewidth=1)
        lowest = min(min(*c["stated"], *c["observed"], *first["lower"]) for c in curves.values())
        limits = (max(0, lowest - 0.05) if classifies else 0, 1)
        ax.set(xlim=limits, ylim=limits)
        ax.set_xlabel("stated probability" if classifies else "level of the interval")
        ax.set_ylabel("share predicted rightly" if classifies else "share of rows inside it")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
            axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        _legend_above(ax, [*entries, (chance, "range of chance")])
        return _address(ax)


def effects(records: Sequence[Tree], target: str) -> list[dict[str, str]]:
    """One figure a column, all on one vertical scale so that their sizes can be compared."""
    curves = pd.concat(pd.DataFrame(curve) for record in records for curve in record["curves"])
    values = curves[["mean", "lower", "upper"]]
    low, high = values.min().min(), values.max().max()
    limits = (low - 0.05 * (high - low), high + 0.05 * (high - low))
    return [{"column": r["column"], "image": _effect(r, target, limits)} for r in records]


def _effect(record: Tree, target: str, limits: tuple[float, float]) -> str:
    grid: Any = record["grid"]
    order = list(range(len(grid)))
    if record["kind"] == "category" and not record.get("ordered"):
        order = natural_order(grid) or sorted(order, key=record["curves"][0]["mean"].__getitem__)
    curved = record["kind"] == "number" and len(grid) > 2
    if record["kind"] == "date":
        grid = pd.to_datetime(grid, format="ISO8601")
    elif record["kind"] == "number" and not curved:
        grid = list(map(readable, grid))
    elif not curved:
        grid = [_label(level, _LONGEST_LEVEL) for level in grid]
    frames = {
        # The position keeps apart labels that are shortened alike.
        _label(curve["class"] or "", _LONGEST_LEVEL) + " " * position: pd.DataFrame(
            curve, index=pd.Index(grid, name="")
        ).iloc[order]
        for position, curve in enumerate(record["curves"])
    }
    with _axes(3.7, 2.7 if len(frames) == 1 else 3.1) as ax:
        plots.effect(frames, ax=ax)
        if inside := ax.get_legend():
            inside.remove()
            _legend_above(ax, list(zip(ax.get_lines(), frames, strict=True)))
        label = record["curves"][0]["class"]
        if label is not None:
            target = "probability" if len(frames) > 1 else f"probability of {label}"
        ax.set_ylabel(_style.plain(_label(target)))
        if limits[0] < limits[1] < float("inf"):
            ax.set_ylim(limits)
        ax.grid(axis="y", color=_style.LIGHT)
        ax.set_axisbelow(True)
        _readable(ax.yaxis)
        if curved:
            _readable(ax.xaxis)
            if len(grid) <= _MOST_TICKS and all(value % 1 == 0 for value in grid):
                ax.set_xticks(grid)
        return _address(ax)


def survival(curves: Tree) -> str:
    with _axes(6.0, 4.0) as ax:
        draw_curves(ax, curves)
        ax.set_xlabel(_style.plain(_label(curves["target"])))
        _readable(ax.xaxis)
        return _address(ax)


def write_forest(path: str, effects: pd.DataFrame) -> None:
    """In the format that the name's suffix says."""
    height = min(1.2 + 0.35 * len(effects), 100)
    with _axes(7.0, height) as ax, storage.atomic_output(path) as temporary:
        figure = plots.contrast(effects, ax=ax).get_figure(root=True)
        assert figure is not None
        figure.savefig(temporary, format=path.rpartition(".")[2].lower(), dpi=150)
