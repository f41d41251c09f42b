"""A fit's profile of its training rows, and how far new rows have moved from it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from posterity._encoding.drift import change
from posterity._encoding.features import CategoryCoder
from posterity._encoding.profile import Bins, Predictions, Profile, Shares
from posterity._errors import PosterityError, held_warnings
from posterity._estimators.fitted import Fitted
from posterity._predictive import target_names
from posterity._predictive.means import expectations

# For a whole table, however many columns it has.
_FALSE_ALARMS = 0.02
# Enough to know the mean prediction to a fiftieth of its sd.
_MOST_PREDICTED_ROWS = 2500
_OF_PREDICTIONS = ("target", "mean", "mean_before", "shift")


def profile_of(fitted: Fitted, frame: pd.DataFrame) -> Profile:
    """Of the training rows, each counted once, as new rows will be."""
    some = np.sort(np.random.default_rng(0).permutation(len(frame))[:_MOST_PREDICTED_ROWS])
    with held_warnings():  # The fit has given them already.
        typed, pred = fitted.typed(frame), fitted.predict(frame.iloc[some])
        means = expectations(pred)
    groups = _groups(fitted, typed)
    columns: dict[str, Bins | Shares] = {}
    for name, column in typed.items():
        if isinstance(coder := fitted.encoder.coders.get(name), CategoryCoder):
            columns[name] = Shares.of(column, coder.levels, groups)
        else:
            columns[name] = Bins.of(column, groups)
    return Profile(columns, Predictions.of(means))


def drift_of(fitted: Fitted, frame: pd.DataFrame) -> pd.DataFrame:
    """What an estimator's `drift` returns."""
    if (profile := fitted.profile) is None:
        raise PosterityError(
            "This model was saved by an earlier version, which kept no summary of the training "
            "columns to compare new rows with. Fit it again."
        )
    typed = fitted.typed(frame)
    groups = _groups(fitted, typed)
    with held_warnings():  # Of new levels and empty cells, which the result reports in full.
        pred = fitted.predict(frame)
        means, outside = expectations(pred).mean(axis=0), float(np.mean(np.asarray(pred.outside)))

    lines = {}
    for name, column in typed.items():
        found = change(profile.columns[name], column, groups)
        # Later dates and new groups are what a model is for. Only their empty cells are news.
        moves_on = fitted.kinds[name] == "date" or name in (fitted.roles.time, *fitted.roles.groups)
        drifted = found.is_drift(_FALSE_ALARMS / len(typed), values_count=not moves_on)
        lines[name] = (
            drifted,
            found.changed,
            found.shift,
            found.new,
            found.empty,
            found.empty_before,
        )
    table = pd.DataFrame(
        lines.values(),
        index=pd.Index(lines, name="column"),
        columns=["drifted", "changed", "shift", "new", "empty", "empty_before"],
    ).astype({"drifted": bool})
    table = table.sort_values(["drifted", "changed"], ascending=False, kind="stable")

    before = profile.predictions
    shifts = (means - before.mean) / np.where(before.sd > 0, before.sd, np.nan)
    labels = (
        (target_names(pred) or range(len(means))) if pred.classes is None else pred.classes.tolist()
    )
    figures = zip(labels, means.tolist(), before.mean.tolist(), shifts.tolist(), strict=True)
    predictions = [dict(zip(_OF_PREDICTIONS, line, strict=True)) for line in figures]
    table.attrs = {"outside": outside, "predictions": predictions}
    return table


def _groups(fitted: Fitted, typed: Mapping[str, pd.Series]) -> list[np.ndarray]:
    named = (typed[name] for name in fitted.roles.groups if name in typed)
    return [pd.factorize(column, use_na_sentinel=False)[0] for column in named]
