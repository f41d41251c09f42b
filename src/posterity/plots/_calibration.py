"""Do the stated probabilities hold on observed targets?"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from posterity import _predictive
from posterity._errors import PosterityError
from posterity._predictive import Predictive, checks, scores
from posterity.plots import _style
from posterity.plots._style import BLUE, GREY, LIGHT

_CHANCE = "90% range if calibrated"
_LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
_CONFIDENCE_BINS = 10


def pit(pred: Predictive, y: Any, *, bins: int = 10, seed: int = 0, ax: Axes | None = None) -> Axes:
    """A histogram of the predictive CDF at y: flat if calibrated, U-shaped if overconfident.

    `seed` spreads a count's value over its step in the CDF.
    """
    bins = checks.positive_integer(bins, "bins")
    values = np.clip(_predictive.pit(_style.checked(pred), y, seed).ravel(), 0, 1)
    ax = _style.axes(ax)
    low, high = stats.binom.interval(0.9, len(values), 1 / bins)
    ax.axhspan(low, high, color=LIGHT, zorder=0, label=_CHANCE)
    counts = np.histogram(values, bins, (0, 1))[0]
    edges = np.arange(bins) / bins
    ax.bar(edges, counts, 1 / bins, align="edge", color=BLUE, alpha=0.7, edgecolor="white")
    ax.axhline(len(values) / bins, color=GREY, linestyle="--", linewidth=1)
    ax.set(xlim=(0, 1), xlabel="predictive CDF at the observation", ylabel="rows")
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return ax


def coverage(pred: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The share of y inside each interval, against its level. Below the diagonal is overconfident.

    For classes: the share predicted rightly against the stated probability, in bins of equally
    many rows. `pred` is a `Predictive`, or a mapping from names to predictions of the same rows.
    """
    preds = {name: _style.checked(one) for name, one in _style.named(pred).items()}
    if not preds:
        raise PosterityError("There is no prediction to plot. Pass at least one.")
    ax, entries = _style.axes(ax), []
    for index, (name, one) in enumerate(preds.items()):
        if classes := _predictive.is_classification(one):
            confidence, right = one.probs.max(axis=1), scores.accuracy(one, y, pointwise=True)
            count = int(np.clip(len(one) // 20, 1, _CONFIDENCE_BINS))
            groups = np.array_split(np.argsort(confidence, kind="stable"), count)
            stated = np.array([confidence[group].mean() for group in groups])
            observed, rows = [right[group].mean() for group in groups], len(groups[-1])
        else:
            stated, rows = _LEVELS, len(one)
            observed = [scores.coverage(one, y, level) for level in _LEVELS]
        style: dict[str, Any] = {"color": _style.colour(index), "markersize": 4, "clip_on": False}
        (line,) = ax.plot(stated, observed, "o-", **style)
        entries += [] if name is None else [(line, name)]
    diagonal = np.linspace(0, 1, 101)
    low, high = np.array(stats.binom.interval(0.9, rows, diagonal)) / rows
    chance = ax.fill_between(diagonal, low, high, color=LIGHT, linewidth=0, zorder=0)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1, zorder=1)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.set_xlabel(
        "stated probability of the predicted class" if classes else "level of the interval"
    )
    ax.set_ylabel("share predicted rightly" if classes else "share of rows covered")
    _style.legend(ax, [*entries, (chance, _CHANCE)])
    return ax
