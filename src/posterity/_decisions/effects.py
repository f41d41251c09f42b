"""What a fit's predictions say about each column."""

from typing import Any

import numpy as np
import pandas as pd

from posterity._decisions.subject import Subject, chosen_outputs, summarised
from posterity._errors import PosterityError
from posterity._predictive import checks, draw_means, draw_sums, observed
from posterity._predictive.sums import expected
from posterity._specs import check_count

_GRID_POINTS = 30
_ROWS_A_CALL = 4096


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
    """
    level = checks.probability(level, "level")
    check_count("rows", rows)
    rng = np.random.default_rng(seed)
    subject = Subject.of(fitted, X).with_draws(draws, rng)
    if (count := len(subject.frame)) < 2:
        raise PosterityError("Importance swaps values between rows. Pass at least two.")
    chosen = np.resize(rng.permutation(count), rows)
    donors = (chosen + rng.integers(1, count, size=rows)) % count
    features, given = (subject.features(subject.frame.iloc[i]) for i in (chosen, donors))
    original = subject.predict(subject.frame.iloc[chosen], features)
    before, classes = draw_means(original), original.classes
    outputs = chosen_outputs(original, before.shape[2], target)
    if classes is None and len(outputs) > 1:
        raise PosterityError(f"There are several targets. Pass target=, one of {list(outputs)}.")
    kept = list(outputs.values())
    if y is not None:
        if len(y) != count:
            raise PosterityError(f"X has {count} rows but y has {len(y)}. Give one target a row.")
        seen = observed(original, y.iloc[chosen] if hasattr(y, "iloc") else np.array(y)[chosen])
        truth = seen if classes is None else np.eye(len(classes))[seen[:, 0]]

    def error(means: np.ndarray) -> np.ndarray:
        squared = ((means - truth)[..., kept] ** 2).sum(axis=2).mean(axis=1)
        return np.sqrt(squared) if classes is None else squared

    results = []
    for name in subject.positions:
        frame = subject.altered(chosen, name, subject.values(name).array[donors])
        swapped, own = features.copy(), subject.features_of(name)
        swapped[:, own] = given[:, own]
        after = draw_means(subject.predict(frame, swapped))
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
        rows: The most rows to average over.
        draws: The most posterior draws to use.
        seed: Chooses the rows and the draws.
    """
    level = checks.probability(level, "level")
    check_count("rows", rows)
    rng = np.random.default_rng(seed)
    subject = Subject.of(fitted, X).with_draws(draws, rng)
    name = subject.name_of(column)
    if np.ndim(grid) == 0:
        check_count("grid, unless it lists the values,", grid, least=2)
        grid = subject.grid(name, grid)
    if np.ndim(grid) != 1 or not len(grid):
        raise PosterityError("grid must be a flat list of values, or their number.")
    values, chosen = pd.Index(grid, name=name), np.arange(len(subject.frame))
    if average and len(chosen) > rows:
        chosen = np.sort(rng.choice(chosen, rows, replace=False))
    pieces, step = [], max(1, _ROWS_A_CALL // len(chosen))
    for start in range(0, len(values), step):
        part = values[start : start + step]
        frame = subject.altered(np.tile(chosen, len(part)), name, part.repeat(len(chosen)))
        pred = subject.predict(frame)
        means = draw_means(pred)
        means = means.reshape(len(means), len(part), len(chosen), -1)
        pieces.append(summarised(means.mean(axis=2, keepdims=True) if average else means, level))
    mean, lower, upper = np.concatenate(pieces, axis=1)
    curves = []
    for label, output in chosen_outputs(pred, mean.shape[2], target).items():
        for row in range(mean.shape[1]):
            bands = {"mean": mean, "lower": lower, "upper": upper}
            curve = pd.DataFrame({k: v[:, row, output] for k, v in bands.items()}, index=values)
            if mean.shape[2] > 1:
                curve["target"] = label
            if not average:
                curve["row"] = [subject.frame.index[row]] * len(curve)
            curves.append(curve)
    return pd.concat(curves)


def contrast(
    fitted: Any,
    X: Any,
    column: Any,
    a: Any,
    b: Any,
    *,
    target: Any = None,
    level: float = 0.9,
    draws: int = 2000,
    seed: int = 0,
) -> pd.DataFrame:
    """E[y] with one column set to `b`, less E[y] with it set to `a`, averaged over the rows of X.

    **This describes the model. It is the causal effect of the column only if the column was
    assigned at random**; otherwise whatever went with it, and is not in X, is mixed in.

    The result has a row for each target or class, and the columns `mean`, `lower`, `upper` and
    `prob_positive`, over posterior draws. For a class the difference is in probability.

    Args:
        fitted: A `Posterior` or a fitted estimator.
        X: The rows to average over; all are used.
        column: A name, or a position in X.
        a: The value to compare with, such as the control's.
        b: The value of interest.
        target: One class, or one of several targets, by label or position.
        level: The mass of the interval.
        draws: The most posterior draws to use.
        seed: Chooses the draws.
    """
    level = checks.probability(level, "level")
    subject = Subject.of(fitted, X).with_draws(draws, np.random.default_rng(seed))
    name, count = subject.name_of(column), len(subject.frame)
    sums = []
    for value in (a, b):
        if np.ndim(value):
            raise PosterityError(f"a and b are one value of the column each; got {value!r}.")
        subject.check_level(name, value)
        pred = subject.predict(subject.altered(np.arange(count), name, pd.Index([value] * count)))
        sums.append(draw_sums(pred, expected, np.ones(count), np.zeros(count, int))[0])
    differences = (sums[1] - sums[0]) / count
    outputs = chosen_outputs(pred, differences.shape[1], target)
    differences = differences[:, list(outputs.values())]
    mean, lower, upper = summarised(differences, level)
    positive = (differences > 0).mean(axis=0) if len(differences) > 1 else np.nan
    columns = {"mean": mean, "lower": lower, "upper": upper, "prob_positive": positive}
    return pd.DataFrame(columns, index=pd.Index(list(outputs), name="target"))
