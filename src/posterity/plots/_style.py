"""What the figures share. Everything is set on the axes, never globally."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from posterity._errors import PosterityError
from posterity._predictive import Predictive

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, RED, GREEN = "#0072B2", "#D55E00", "#009E73"
GREY, LIGHT, DARK = "#8A8A8A", "#EDEDED", "#222222"
_COLOURS = (BLUE, RED, GREEN, "#CC79A7", "#E69F00", "#56B4E9", DARK, GREY)
_LONGEST_LABEL = 40
LEGEND: dict[str, Any] = {"fontsize": "small", "edgecolor": "none", "framealpha": 0.7}


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(6.4, 4), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def shortened(label: Any) -> str:
    text = " ".join(str(label).split())
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def plain(label: Any) -> str:
    """A user's text, escaped so that Matplotlib never reads mathematics into it."""
    return shortened(label).replace("$", r"\$")


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def legend(ax: Axes, entries: Iterable[tuple[Any, Any]]) -> None:
    """From (artist, label) pairs, because Matplotlib would hide a label that starts with _."""
    artists, labels = zip(*entries, strict=True)
    box = ax.legend(artists, [" "] * len(labels), **LEGEND)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(plain(label))


def named(things: Any) -> dict[Any, Any]:
    """A mapping as it is, or one thing under the name None."""
    return dict(things) if isinstance(things, Mapping) else {None: things}


def checked(pred: Any) -> Predictive:
    if not isinstance(pred, Predictive):
        raise PosterityError(
            f"Expected a Predictive, not a {type(pred).__name__}. Pass posterior.predict(X), or "
            "an estimator's predict_dist(X)."
        )
    return pred


def need_columns(frame: Any, columns: Sequence[str], source: str) -> None:
    if not set(columns) <= set(getattr(frame, "columns", ())):
        raise PosterityError(
            f"Expected a data frame with the columns {', '.join(columns)}. Pass what {source} "
            "returns."
        )


def interval_rows(ax: Axes, labels: Any, centre: Any, lower: Any, upper: Any, colours: Any) -> None:
    """One point and interval for each label, the first on top."""
    rows = np.arange(len(labels))
    ax.hlines(rows, lower, upper, color=colours, linewidth=2, alpha=0.6)
    ax.scatter(centre, rows, color=colours, zorder=3)
    ax.set_yticks(rows, [plain(label) for label in labels])
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.grid(axis="x", color=LIGHT)
    ax.set_axisbelow(True)


def notes_at_right(ax: Axes, notes: Sequence[str]) -> None:
    """One for each of `interval_rows`."""
    side = ax.secondary_yaxis("right")
    side.set_ticks(np.arange(len(notes)), notes, fontsize="small")
    side.tick_params(length=0)
    side.spines["right"].set_visible(False)
