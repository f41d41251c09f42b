"""Figures against the input of a one-input model."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from posterity._encoding.rows import numeric
from posterity._errors import PosterityError
from posterity._predictive import Predictive, checks, draw_noise, draw_weights
from posterity._specs import check_count
from posterity._workflow.prior_check import PriorCheck
from posterity.plots import _style
from posterity.plots._style import BLUE, DARK, LIGHT, RED, percent

Units = tuple[float, float]
_AS_GIVEN = (0.0, 1.0)


class _Curve(NamedTuple):
    x: np.ndarray
    """Sorted, in the units to be shown."""
    order: np.ndarray
    pred: Predictive


def _column(name: str, values: Any, units: Units) -> np.ndarray:
    array = numeric(name, values, float)
    if array.size != len(array):
        raise PosterityError(
            f"{name} has shape {array.shape}, but this plot is for one input and one target. For "
            "more, plot what posterity.interpret.effect returns."
        )
    return units[0] + units[1] * array.ravel()


def _curve(source: Any, X: Any, x_units: Units) -> _Curve:
    x = _column("X", X, x_units)
    if isinstance(source, Predictive | PriorCheck):
        pred = source if isinstance(source, Predictive) else source.predictive
    else:
        pred = source.predict_dist(X) if hasattr(source, "predict_dist") else source.predict(X)
    if len(pred) != len(x):
        raise PosterityError(
            f"The prediction has {len(pred)} rows but X has {len(x)}. Pass the X that it was for."
        )
    order = np.argsort(x)
    return _Curve(x[order], order, pred)


def _shade_outside(ax: Axes, x: np.ndarray, seen: np.ndarray) -> None:
    for left, right in ((x[0], seen.min()), (seen.max(), x[-1])):
        if left < right:
            ax.axvspan(left, right, color=LIGHT, linewidth=0, zorder=0)
    ax.margins(x=0 if x[0] < seen.min() or seen.max() < x[-1] else 0.01)


def bands(
    posterior: Any,
    /,
    X: Any,
    *,
    data: tuple[Any, Any] | None = None,
    level: float = 0.9,
    x_units: Units = _AS_GIVEN,
    y_units: Units = _AS_GIVEN,
    ax: Axes | None = None,
) -> Axes:
    """The mean, with a band for the function and a wider one for a new observation.

    Args:
        posterior: A `Posterior`, a fitted regressor, or a `Predictive` of X.
        X: A grid over the one input.
        data: `(X, y)` to show as points. The region outside their range is shaded.
        level: The mass of the bands.
        x_units: `(shift, factor)`: show shift + factor × X, which undoes a standardisation.
        y_units: The same for y.
        ax: Where to draw.
    """
    x, order, pred = _curve(posterior, X, x_units)

    def shown(values: np.ndarray) -> np.ndarray:
        return _column("The prediction", values, y_units)[order]

    mean = shown(pred.mean)
    outer, inner = ([*map(shown, pred.interval(level, of))] for of in ("observation", "function"))
    ax = _style.axes(ax)
    for (lower, upper), alpha, what in ((outer, 0.18, "new observation"), (inner, 0.4, "function")):
        label = f"{what}, {percent(level)}"
        ax.fill_between(x, lower, upper, color=BLUE, alpha=alpha, linewidth=0, label=label)
    ax.plot(x, mean, color=BLUE, linewidth=1.5, label="mean")
    if data is not None:
        seen = _column("The data's X", data[0], x_units)
        ax.scatter(seen, _column("The data's y", data[1], y_units), s=8, color=DARK, linewidth=0)
        _shade_outside(ax, x, seen)
    ax.legend(**_style.LEGEND)
    return ax


def noise(
    posterior: Any,
    /,
    X: Any,
    *,
    data: tuple[Any, Any] | None = None,
    level: float = 0.9,
    x_units: Units = _AS_GIVEN,
    y_units: Units = _AS_GIVEN,
    ax: Axes | None = None,
) -> Axes:
    """The noise sd: its median over draws, with bands of 50% and of `level`.

    The arguments are those of `bands`. `posterior` may also be what `prior_check` returns, and
    `data` only sets the shading.
    """
    level = checks.probability(level, "level")
    x, order, pred = _curve(posterior, X, x_units)
    by_draw, weights = draw_noise(pred), draw_weights(pred)

    def quantile(q: float) -> np.ndarray:
        sd = np.quantile(by_draw, q, axis=0, weights=weights, method="inverted_cdf")
        return _column("The noise sd", sd, (0, abs(y_units[1])))[order]

    median, ax = quantile(0.5), _style.axes(ax)
    for mass, alpha in ((level, 0.18), (0.5, 0.35)) if len(weights) > 1 else ():
        lower, upper = quantile((1 - mass) / 2), quantile((1 + mass) / 2)
        ax.fill_between(x, lower, upper, color=RED, alpha=alpha, linewidth=0, label=percent(mass))
    ax.plot(x, median, color=RED, linewidth=1.5, label="median")
    if data is not None:
        _shade_outside(ax, x, _column("The data's X", data[0], x_units))
    ax.set_ylabel("noise sd")
    ax.set_ylim(bottom=0)
    ax.legend(**_style.LEGEND)
    return ax


def widths(
    posteriors: Any,
    /,
    X: Any,
    *,
    of: Any = "function",
    data: tuple[Any, Any] | None = None,
    level: float = 0.9,
    x_units: Units = _AS_GIVEN,
    y_units: Units = _AS_GIVEN,
    ax: Axes | None = None,
) -> Axes:
    """The width of the band for the `"function"` or a new `"observation"`, one line a fit.

    `posteriors` is one fit, or a mapping from names to fits. The other arguments are those of
    `bands`; `data` only sets the shading.
    """
    ax, entries = _style.axes(ax), []
    for index, (name, posterior) in enumerate(_style.named(posteriors).items()):
        x, order, pred = _curve(posterior, X, x_units)
        lower, upper = pred.interval(level, of)
        width = _column("The prediction", upper - lower, (0, abs(y_units[1])))[order]
        entries.append((ax.plot(x, width, color=_style.colour(index))[0], name))
    if data is not None:
        _shade_outside(ax, np.sort(_column("X", X, x_units)), _column("X", data[0], x_units))
    ax.set_ylabel(f"width of the {percent(level)} band ({of})")
    ax.set_ylim(bottom=0)
    if entries and entries[0][1] is not None:
        _style.legend(ax, entries)
    return ax


def prior_draws(
    check: PriorCheck,
    *,
    draws: int = 8,
    level: float = 0.9,
    x_units: Units = _AS_GIVEN,
    y_units: Units = _AS_GIVEN,
    ax: Axes | None = None,
) -> Axes:
    """A few functions from `prior_check`, over the band that holds `level` of them all."""
    if not isinstance(check, PriorCheck):
        raise PosterityError("prior_draws takes what posterity.prior_check returns.")
    check_count("draws", draws)
    level = checks.probability(level, "level")
    x, order, _ = _curve(check, check.X, x_units)
    band = np.quantile(check.functions, [(1 - level) / 2, (1 + level) / 2], axis=0)
    lower, upper, *functions = (
        _column("A function", f, y_units)[order] for f in (*band, *check.functions[:draws])
    )
    ax = _style.axes(ax)
    ax.fill_between(x, lower, upper, color=LIGHT, linewidth=0)
    for index, function in enumerate(functions):
        ax.plot(x, function, color=_style.colour(index), linewidth=1)
    ax.margins(x=0)
    return ax
