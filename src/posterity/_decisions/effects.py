"""What a fit's predictions say about each column."""

from typing import Any

import numpy as np
import pandas as pd

from posterity._decisions.averages import averages_along
from posterity._decisions.quantity import Quantity
from posterity._decisions.subject import Subject, chosen_outputs, summarised
from posterity._errors import PosterityError, warn
from posterity._findings import Reader
from posterity._predictive import checks, draw_means, observed
from posterity._specs import check_count

_GRID_POINTS = 30


def importance(
    fitted: Any,
    X: Any,
    y: Any = None,
    *,
    target: Any = None,
    level: float = 0.9,
    rows: int = 1000,
    draws: int = 100,
    seed: int = 0,
    above: float | None = None,
    cap: float | None = None,
) -> pd.DataFrame:
    """How far each column moves the prediction, largest first.

    `importance` is √(½ E[(f(x) − f(x′))²]), where x′ takes that column from another row: the sd
    of the prediction that the column accounts for, interactions included. It is in the target's
    units, or in probability. `lower` and `upper` bound it over posterior draws.

    Args:
        fitted: A `Posterior` or a fitted estimator.
        X: Rows like those that it was fitted on.
        y: Adds `error_increase`, `error_lower` and `error_upper`: the rise in RMSE (for classes,
            in Brier score) when the column is shuffled.
        target: One class, or one of several targets, by label or position.
        level: The mass of the intervals.
        rows: The number of pairs of rows that are compared.
        draws: The most posterior draws to use.
        seed: Chooses the rows and the draws.
        above: Describe P(y > above), in place of E[y].
        cap: Describe E[min(y, cap)], in place of E[y].
    """
    level = checks.probability(level, "level")
    check_count("rows", rows)
    rng = np.random.default_rng(seed)
    subject = Subject.of(fitted, X).with_draws(draws, rng)
    quantity = _asked_of(subject, above, cap)
    if (count := len(subject.frame)) < 2:
        raise PosterityError("Importance swaps values between rows. Pass at least two.")
    chosen = np.resize(rng.permutation(count), rows)
    donors = (chosen + rng.integers(1, count, size=rows)) % count
    features, given = (subject.features(subject.frame.iloc[i]) for i in (chosen, donors))
    original = subject.predict(subject.frame.iloc[chosen], features)
    before, classes = draw_means(original, quantity), original.classes
    outputs = chosen_outputs(original, before.shape[2], target)
    if classes is None and len(outputs) > 1:
        raise PosterityError(f"There are several targets. Pass target=, one of {list(outputs)}.")
    kept = list(outputs.values())
    if y is not None:
        if len(y) != count:
            raise PosterityError(f"X has {count} rows but y has {len(y)}. Give one target a row.")
        seen = observed(original, y.iloc[chosen] if hasattr(y, "iloc") else np.array(y)[chosen])
        truth = quantity.of_outcomes(seen, None if classes is None else len(classes))

    def error(means: np.ndarray) -> np.ndarray:
        squared = ((means - truth)[..., kept] ** 2).sum(axis=2).mean(axis=1)
        return np.sqrt(squared) if classes is None else squared

    results = []
    for name in subject.positions:
        frame = subject.altered(chosen, name, subject.values(name).array[donors])
        swapped, own = features.copy(), subject.features_of(name)
        swapped[:, own] = given[:, own]
        after = draw_means(subject.predict(frame, swapped), quantity)
        squared = ((after - before)[..., kept] ** 2).sum(axis=2).mean(axis=1) / 2
        # What one class gains the others lose, so a sum over classes counts each move twice.
        result = summarised(np.sqrt(squared / min(len(kept), 2)), level)
        rise = () if y is None else summarised(error(after) - error(before), level)
        results.append([float(value) for value in (*result, *rise)])
    columns = ["importance", "lower", "upper"]
    columns += [] if y is None else ["error_increase", "error_lower", "error_upper"]
    index = pd.Index(list(subject.positions), name="column")
    frame = pd.DataFrame(results, index=index, columns=columns)
    return frame.sort_values("importance", ascending=False, kind="stable")


def effect(
    fitted: Any,
    X: Any,
    column: Any,
    *,
    grid: Any = _GRID_POINTS,
    average: bool = True,
    target: Any = None,
    level: float = 0.9,
    rows: int = 100,
    draws: int = 100,
    seed: int = 0,
    above: float | None = None,
    cap: float | None = None,
) -> pd.DataFrame:
    """The prediction as one column is set to each value of a grid, the others left as in X.

    The index holds the grid. `mean`, `lower` and `upper` describe E[y], or a class's probability,
    over posterior draws. With classes or several targets, a column `target` tells the curves apart.

    Args:
        fitted: A `Posterior` or a fitted estimator.
        X: The rows to alter.
        column: A name, or a position in X.
        grid: The values; or how many, spread over the column's range or its commonest levels.
        average: One curve, averaged over the rows (partial dependence). Otherwise a curve for
            every row of X, told apart by a column `row`.
        target: One class, or one of several targets, by label or position.
        level: The mass of the bands.
        rows: The size of the sample of rows that gives the curve its shape. At its two ends and
            its middle, the curve is the average over all of X.
        draws: The most posterior draws to use.
        seed: Chooses the rows and the draws.
        above: Describe P(y > above), in place of E[y].
        cap: Describe E[min(y, cap)], in place of E[y].
    """
    level = checks.probability(level, "level")
    check_count("rows", rows)
    rng = np.random.default_rng(seed)
    subject = Subject.of(fitted, X).with_draws(draws, rng)
    quantity = _asked_of(subject, above, cap)
    name = subject.name_of(column)
    if np.ndim(grid) == 0:
        check_count("grid, unless it lists the values,", grid, least=2)
        grid = subject.grid(name, grid)
    if np.ndim(grid) != 1 or not len(grid):
        raise PosterityError("grid must be a flat list of values, or their number.")
    values = pd.Index(grid, name=name)
    if average:
        by_draw = averages_along(subject, name, values, quantity, rows, rng)
        mean, lower, upper = summarised(by_draw.swapaxes(0, 1)[:, :, None], level)
    else:
        mean, lower, upper = _for_each_row(subject, name, values, quantity, level)
    curves = []
    for label, output in subject.outputs(target, name, values[0]).items():
        for row in range(mean.shape[1]):
            bands = {"mean": mean, "lower": lower, "upper": upper}
            curve = pd.DataFrame({k: v[:, row, output] for k, v in bands.items()}, index=values)
            if mean.shape[2] > 1:
                curve["target"] = label
            if not average:
                curve["row"] = [subject.frame.index[row]] * len(curve)
            curves.append(curve)
    return pd.concat(curves)


def _for_each_row(
    subject: Subject, name: Any, values: pd.Index, quantity: Quantity, level: float
) -> np.ndarray:
    """The mean, lower and upper ends, each shaped (values, rows, outputs)."""
    pieces, count = [], len(subject.frame)
    for pred in subject.predict_along(name, values):
        means = draw_means(pred, quantity)
        pieces.append(summarised(means.reshape(len(means), -1, count, means.shape[2]), level))
    return np.concatenate(pieces, axis=1)


def _asked_of(subject: Subject, above: float | None, cap: float | None) -> Quantity:
    quantity = Quantity(above, cap)
    for doubt in quantity.doubts(subject.diagnosis.findings):
        warn(doubt.sentence(Reader("estimator")))
    return quantity
