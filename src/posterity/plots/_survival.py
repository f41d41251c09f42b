"""Survival curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from posterity._decisions.segments import Segments
from posterity._errors import PosterityError
from posterity._evaluation.survival import curves
from posterity._pairing import warn_if_reordered
from posterity._predictive import Predictive, checks, jointly, observed
from posterity.plots import _style

_DRAWS, _MOST_CURVES = 200, 8


def survival(
    pred: Predictive,
    y: Any,
    right_censored: Any = None,
    *,
    by: Any = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """The share of rows that outlast each time, with its band, beside Kaplan and Meier's steps.

    Args:
        pred: The prediction of the rows' times.
        y: Each row's time: of its event, or when it was last seen.
        right_censored: True where the event had not yet happened.
        by: A label for each row, such as its arm. Each label gets a curve.
        level: The mass of the bands.
        ax: Where to draw.
    """
    times, level = observed(_style.checked(pred), y), checks.probability(level, "level")
    if pred.classes is not None or times.shape[1] > 1:
        raise PosterityError("Survival curves need one numeric target: the time to an event.")
    if by is not None and np.ndim(by) == 0:
        raise PosterityError(f"by takes a label for each row, such as X[{by!r}].")
    warn_if_reordered(y, right_censored=right_censored, by=by)
    sides = checks.censoring_of(right_censored, None, times.shape)
    censored = np.zeros(len(times), bool) if sides is None else sides[:, 0] > 0
    segments = Segments.of(pd.DataFrame(times), by)
    if len(segments) > _MOST_CURVES:
        raise PosterityError(
            f"by has {len(segments):,} values, and a plot holds {_MOST_CURVES} curves. Cut it "
            "into bands."
        )
    found = curves(jointly(pred, _DRAWS), times[:, 0], censored, segments, level)
    ax = draw_curves(_style.axes(ax), found)
    ax.set_xlabel(_style.plain(getattr(y, "name", None) or "time"))
    return ax


def draw_curves(ax: Axes, found: Mapping[str, Any]) -> Axes:
    entries, times = [], found["times"]
    for index, curve in enumerate(found["curves"]):
        colour = _style.colour(index)
        ax.fill_between(times, curve["lower"], curve["upper"], color=colour, alpha=0.2, linewidth=0)
        (line,) = ax.plot(times, curve["mean"], color=colour)
        ax.step(curve["followed"], curve["observed"], "--", where="post", color=colour, linewidth=1)
        entries.append((line, "model" if curve["segment"] is None else curve["segment"]))
    steps = Line2D([], [], color=_style.DARK, linestyle="--", linewidth=1)
    _style.legend(ax, [*entries, (steps, "Kaplan–Meier")])
    ax.set(ylim=(0, 1.02), ylabel="share without the event")
    ax.margins(x=0)
    return ax
