"""What a fit's predictions say about each column."""

from typing import Any

import numpy as np
import pandas as pd

from posterity._encoding.rows import numeric
from posterity._errors import PosterityError
from posterity._io.tables.frames import as_frame
from posterity._io.tables.names import find_column
from posterity._predictive import Predictive, checks, draw_means
from posterity._specs import check_count
from posterity._workflow.by_draw import posterior_in, predictor, summarised

_GRID_POINTS = 30
_ROWS_A_CALL = 4096


class _Table:
    """Rows as a posterior (numbers, by position) or an estimator (raw columns) takes them."""

    def __init__(self, fitted: Any, X: Any) -> None:
        self.encoder = None if posterior_in(fitted) is fitted else fitted._encoder
        self.frame = as_frame(X)
        if self.frame.empty:
            raise PosterityError("X has no rows. Pass the training rows, or others like them.")
        self.positions: dict[Any, int]
        if self.encoder is not None:
            self.positions = self.encoder._positions(self.frame)
            return
        numeric("X", self.frame)
        labels = self.frame.columns if self.frame.columns.is_unique else range(self.frame.shape[1])
        self.positions = {label: position for position, label in enumerate(labels)}

    def name_of(self, column: Any) -> Any:
        if isinstance(column, int | np.integer):
            for name, position in self.positions.items():
                if position == column:
                    return name
        elif self.encoder is not None:
            return find_column(self.positions, column)
        elif column in self.positions:
            return column
        raise PosterityError(
            f"The model uses no column {column!r} of X. Choose from: "
            f"{', '.join(map(str, self.positions))}."
        )

    def values(self, name: Any) -> pd.Series:
        return self.frame.iloc[:, self.positions[name]]

    def grid(self, name: Any, points: int) -> np.ndarray:
        if self.encoder is not None:
            return self.encoder.grid(name, points)
        seen = np.unique(self.values(name).to_numpy(float))
        return seen if len(seen) <= 2 else np.linspace(seen[0], seen[-1], points)

    def altered(self, rows: np.ndarray, name: Any, values: Any) -> pd.DataFrame:
        frame = self.frame.iloc[rows].copy()
        frame.isetitem(self.positions[name], values)
        return frame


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
    rng, table = np.random.default_rng(seed), _Table(fitted, X)
    predict, count = predictor(fitted, draws, rng), len(table.frame)
    if count < 2:
        raise PosterityError("Importance swaps values between rows. Pass at least two.")
    chosen = np.resize(rng.permutation(count), rows)
    donors = (chosen + rng.integers(1, count, size=rows)) % count
    original = predict(table.frame.iloc[chosen])
    before, classes = draw_means(original), original.classes
    outputs = _outputs(original, before.shape[2], target)
    if classes is None and len(outputs) > 1:
        raise PosterityError(f"There are several targets. Pass target=, one of {list(outputs)}.")
    kept = list(outputs.values())
    if y is not None:
        if len(y) != count:
            raise PosterityError(f"X has {count} rows but y has {len(y)}. Give one target a row.")
        observed = original._observed(y.iloc[chosen] if hasattr(y, "iloc") else np.array(y)[chosen])
        truth = observed if classes is None else np.eye(len(classes))[observed[:, 0]]

    def error(means: np.ndarray) -> np.ndarray:
        squared = ((means - truth)[..., kept] ** 2).sum(axis=2).mean(axis=1)
        return np.sqrt(squared) if classes is None else squared

    results = []
    for name in table.positions:
        after = draw_means(predict(table.altered(chosen, name, table.values(name).array[donors])))
        squared = ((after - before)[..., kept] ** 2).sum(axis=2).mean(axis=1) / 2
        # What one class gains the others lose, so a sum over classes counts each move twice.
        result = summarised(np.sqrt(squared / min(len(kept), 2)), level)
        rise = () if y is None else summarised(error(after) - error(before), level)
        results.append([float(value) for value in (*result, *rise)])
    columns = ["importance", "lower", "upper"]
    columns += [] if y is None else ["error_increase", "error_lower", "error_upper"]
    index = pd.Index(list(table.positions), name="column")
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
    rng, table = np.random.default_rng(seed), _Table(fitted, X)
    predict, name = predictor(fitted, draws, rng), table.name_of(column)
    if np.ndim(grid) == 0:
        check_count("grid, unless it lists the values,", grid, least=2)
        grid = table.grid(name, grid)
    if np.ndim(grid) != 1 or not len(grid):
        raise PosterityError("grid must be a flat list of values, or their number.")
    values, chosen = pd.Index(grid, name=name), np.arange(len(table.frame))
    if average and len(chosen) > rows:
        chosen = np.sort(rng.choice(chosen, rows, replace=False))
    pieces, step = [], max(1, _ROWS_A_CALL // len(chosen))
    for start in range(0, len(values), step):
        part = values[start : start + step]
        pred = predict(table.altered(np.tile(chosen, len(part)), name, part.repeat(len(chosen))))
        means = draw_means(pred)
        means = means.reshape(len(means), len(part), len(chosen), -1)
        pieces.append(summarised(means.mean(axis=2, keepdims=True) if average else means, level))
    mean, lower, upper = np.concatenate(pieces, axis=1)
    curves = []
    for label, output in _outputs(pred, mean.shape[2], target).items():
        for row in range(mean.shape[1]):
            bands = {"mean": mean, "lower": lower, "upper": upper}
            curve = pd.DataFrame({k: v[:, row, output] for k, v in bands.items()}, index=values)
            if mean.shape[2] > 1:
                curve["target"] = label
            if not average:
                curve["row"] = [table.frame.index[row]] * len(curve)
            curves.append(curve)
    return pd.concat(curves)


def _outputs(pred: Predictive, width: int, target: Any) -> dict[Any, int]:
    """The position of each wanted class or target, by label."""
    labels = pred._target_names if pred.classes is None else pred.classes.tolist()
    outputs = {label: position for position, label in enumerate(labels or range(width))}
    if target is None:
        return outputs
    if target in outputs:
        return {target: outputs[target]}
    if pred.classes is None and target in range(width):
        return {list(outputs)[target]: target}
    raise PosterityError(f"There is no target {target!r}. Choose from: {list(outputs)}.")
