"""The way from the average prediction to one row's."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from posterity._decisions.explain import Explanation
from posterity._decisions.reasons import largest_reasons, rounded
from posterity._errors import PosterityError
from posterity._io.tables.names import counted
from posterity._predictive import checks
from posterity.plots import _style
from posterity.plots._style import BLUE, DARK, GREY, LIGHT, RED, plain


def waterfall(why: Explanation, row: Any = None, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """One bar for each of a row's `top` reasons, with the interval of that reason at its tip.

    Args:
        why: What `interpret.explain` returns.
        row: A label of X's index, or else a position. By default the first row.
        top: The most reasons to name. The rest share one bar.
        ax: Where to draw.
    """
    if not isinstance(why, Explanation):
        raise PosterityError(
            f"Expected what posterity.interpret.explain returns; got a {type(why).__name__}."
        )
    position, top = _position(why, row), checks.positive_integer(top, "top")
    every = largest_reasons(why, position, why.values.shape[1])
    named, rest = every[:top], every[top:]
    labels, values = [reason.subject for reason in named], [reason.value for reason in named]
    if rest:
        labels.append(counted(len(rest), "other column"))
        values.append(sum(reason.value for reason in rest))
    steps, places = np.array(values), np.arange(1, len(values) + 1)
    ends = why.base + np.cumsum(steps)
    starts, prediction = ends - steps, float(why.prediction.iloc[position])

    ax = _style.axes(ax)
    ax.barh(places, steps, 0.62, starts, color=[RED if step > 0 else BLUE for step in steps])
    ax.vlines([why.base, *ends], np.r_[0, places], np.r_[places, len(steps) + 1], GREY, lw=0.8)
    lower, upper = (
        starts[: len(named)] + [getattr(reason, end) for reason in named]
        for end in ("lower", "upper")
    )
    ax.hlines(places[: len(named)], lower, upper, DARK, lw=1.4)
    ax.plot([why.base, prediction], [0, len(steps) + 1], "o", color=DARK, ms=5)

    ticks = np.arange(len(steps) + 2)
    ax.set_yticks(ticks, ["average", *map(plain, labels), "prediction"])
    size = np.abs(steps).max(initial=0) or abs(prediction)
    signed = [f"{'−' if step < 0 else '+'}{rounded(abs(step), size)}" for step in steps]
    figures = ax.secondary_yaxis("right")
    figures.set_ticks(ticks, [rounded(why.base, size), *signed, rounded(prediction, size)])
    figures.spines["right"].set_visible(False)
    for side in (ax, figures):
        side.tick_params(axis="y", length=0)
    ax.use_sticky_edges = False
    ax.margins(x=0.04)
    ax.set_ylim(len(steps) + 1.6, -0.6)
    ax.set_xlabel(plain(why.prediction.name))
    ax.grid(axis="x", color=LIGHT)
    ax.set_axisbelow(True)
    return ax


def _position(why: Explanation, row: Any) -> int:
    labels = why.values.index.tolist()
    if row is None:
        return 0
    if labels.count(row) == 1:
        return labels.index(row)
    if isinstance(row, int | np.integer) and -len(labels) <= row < len(labels):
        return int(row)
    raise PosterityError(
        f"No one row of X is labelled {row!r}. Pass a label of its index, or a position from 0 to "
        f"{len(labels) - 1}."
    )
