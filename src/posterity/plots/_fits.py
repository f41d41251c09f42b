"""Figures of fits as a whole: their scores, their chains and their curvature."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colors, ticker
from matplotlib.axes import Axes

from posterity._beliefs.draws import Draws
from posterity._decisions.subject import posterior_in
from posterity._encoding.rows import inputs
from posterity._errors import PosterityError
from posterity._estimators.fitted import record_of
from posterity._estimators.single import SingleFit
from posterity._io.tables import as_frame
from posterity._predictive import draw_means
from posterity.plots import _style
from posterity.plots._style import BLUE, GREY, RED


def scoreboard(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each fit's log density less the best's, ± one paired standard error, from `compare`.

    Verdict, time and coverage stand at the right. A failed fit is red.
    """
    _style.need_columns(table, ["difference", "difference_se"], "posterity.compare")
    table, ax = table.sort_values("difference", ascending=False, kind="stable"), _style.axes(ax)
    centre, error = table["difference"], table["difference_se"].fillna(0)
    rows = table.to_dict("records")
    colours = [RED if row.get("verdict") == "failed" else BLUE for row in rows]
    ax.axvline(0, color=GREY, linewidth=1)
    _style.interval_rows(ax, table.index, centre, centre - error, centre + error, colours)
    ax.set_xlabel("log density less the best's (± 1 standard error)")
    formats = {"verdict": "{}", "seconds": "{:.1f} s", "coverage": "covers {:.0%}"}
    notes = [
        ", ".join(form.format(row[key]) for key, form in formats.items() if pd.notna(row.get(key)))
        for row in rows
    ]
    _style.notes_at_right(ax, notes)
    return ax


def chains(posterior: Any, /, X: Any, *, ax: Axes | None = None) -> Axes:
    """Each chain's trace of the prediction, at the row of X where the chains disagree most.

    Chains that mix overlap. `posterior` is a `Posterior` with draws, or a fitted estimator.
    """
    belief = posterior_in(posterior)._belief
    if not isinstance(belief, Draws):
        raise PosterityError("This fit has no chains of one model. Fit it with a sampler.")
    if isinstance(record := record_of(posterior), SingleFit):
        means = draw_means(replace(record, process=None).predict(as_frame(X)))
    else:
        means = draw_means(belief.predict(inputs(X, belief.input_shape)))
    series = means.reshape(*belief.positions.shape[:2], -1)
    between, total = series.mean(axis=1).var(axis=0), series.var(axis=(0, 1))
    worst = int(np.argmax(between / np.where(total > 0, total, np.inf)))
    ax = _style.axes(ax)
    for index, trace in enumerate(series[..., worst]):
        style = "-" if len(trace) > 1 else "o"
        ax.plot(trace, style, color=_style.colour(index), linewidth=0.7, alpha=0.8)
    ax.set(xlabel="draw", ylabel=f"prediction at row {worst // means.shape[2]}")
    ax.margins(x=0.01)
    return ax


def curvature(matrix: Any, *, ax: Axes | None = None) -> Axes:
    """A square matrix, or an operator with `dense()`, on a signed logarithmic colour scale."""
    values = np.asarray(matrix.dense() if hasattr(matrix, "dense") else matrix, float)
    if values.ndim != 2 or values.shape[0] != values.shape[1] or not np.isfinite(values).all():
        raise PosterityError(
            f"Expected a finite square matrix, or an operator with dense(); got {values.shape}."
        )
    largest, ax = float(np.abs(values).max()) or 1.0, _style.axes(ax)
    linear_below = 10 ** np.floor(np.log10(largest) - 3)
    scale = colors.SymLogNorm(linear_below, vmin=-largest, vmax=largest)
    image = ax.imshow(values, cmap="RdBu_r", norm=scale)
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.85)
    decades = linear_below * 10.0 ** np.arange(1, 4)
    bar.locator = ticker.FixedLocator([*-decades[::-1], 0, *decades])
    ax.spines[:].set_visible(True)
    ax.set(xlabel="weight", ylabel="weight")
    return ax
