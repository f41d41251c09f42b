"""Why each row got its prediction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from posterity._decisions.shapley import Background, Estimate, Functions, shapley_values
from posterity._decisions.subject import Subject, chosen_outputs
from posterity._errors import PosterityError, held_warnings
from posterity._estimators.fitted import Fitted, record_of
from posterity._predictive import Predictive, checks, draw_weights
from posterity._predictive.means import expectations, output_draws
from posterity._specs import check_count

_MADE_UP_ROWS = 4096
_ROUGH_DRAWS = 24

Columns = Mapping[Any, pd.Series]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """What `explain` returns. In each row, `base` and the `values` add up to the `prediction`."""

    values: pd.DataFrame
    """What each cell of X adds to its row's prediction; 0 in a column that is not used."""
    lower: pd.DataFrame
    """The lower end of each value's interval."""
    upper: pd.DataFrame
    """The upper end of each value's interval."""
    base: float
    """The average prediction over the background."""
    prediction: pd.Series
    """E[y] of each row, or its probability of one class. The series' name says which."""
    data: pd.DataFrame
    """The rows that are explained."""
    level: float
    """The mass of the intervals."""

    def __repr__(self) -> str:
        return (
            f"<Explanation of {self.prediction.name}, rows={len(self.values)}, "
            f"base={self.base:.4g}; see .values, .lower, .upper>"
        )


def explain(
    fitted: Any,
    X: Any,
    background: Any = None,
    *,
    target: Any = None,
    level: float = 0.9,
    rows: int = 256,
    draws: int = 500,
    seed: int = 0,
) -> Explanation:
    """Share out each row's prediction among its columns: Shapley values, each with an interval.

    They are of E[y], in the target's units, or of a class's probability, and are worked out for
    each posterior draw. They are exact for up to six columns and a `background` of up to `rows`
    rows. Otherwise they are estimated, and the intervals include the error of that.

    Args:
        fitted: A `Posterior` or a fitted estimator.
        X: The rows to explain.
        background: The rows to compare them with. By default, each column follows its own training
            distribution, independently of the others.
        target: One class, or one of several targets. Of two classes, the second by default.
        level: The mass of the intervals.
        rows: The most background rows to use. A weighted sample stands for a larger background.
            More rows take longer, and make the estimates more precise.
        draws: The most posterior draws to use.
        seed: Chooses the orders, the background rows and the draws.
    """
    level, rng = checks.probability(level, "level"), np.random.default_rng(seed)
    check_count("rows", rows, least=16)
    check_count("draws", draws, least=2)
    subject = Subject.of(fitted, X)
    pred = subject.predict(subject.frame)
    name, output = _explained_output(pred, target)
    prediction, own = expectations(pred)[:, output], _typed(subject)
    if not own:
        raise PosterityError("The model uses no column, so every row gets the same prediction.")
    cells = _Cells.of(subject, own, _background(fitted, background, own, rng))

    uses_all = subject.model.holds_draws and len(draw_weights(pred)) <= draws
    with held_warnings():  # They would be about mixed rows, which the user never gave.
        every = cells.functions(subject if uses_all else subject.with_draws(draws, rng), output)
        rough = cells.functions(subject.with_draws(_ROUGH_DRAWS, rng), output)
        starts = Background.of(cells.background, rough, rows)
        at_starts = expectations(subject.predict(cells.frame(starts.codes)))[:, output]
        blocks = shapley_values(every, rough, cells.rows, starts, rng)
        summaries = [_summary(block, every.weights, level) for block in blocks]
    base = float(starts.weights @ at_starts)
    mean, variance, lower, upper = np.concatenate(summaries, axis=1)

    # Sampled draws and paths miss the prediction a little, and most likely through the columns
    # that the draws differ on.
    blame = variance if len(every.weights) > 1 else np.abs(mean)
    blame = blame / np.maximum(blame.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    mended = blame * (prediction - base - mean.sum(axis=1))[:, None]

    def shaped_as_x(values: np.ndarray) -> pd.DataFrame:
        whole = np.zeros(subject.frame.shape)
        whole[:, cells.positions] = values + mended
        return pd.DataFrame(whole, subject.frame.index, subject.frame.columns)

    return Explanation(
        shaped_as_x(mean),
        shaped_as_x(lower),
        shaped_as_x(upper),
        base,
        pd.Series(prediction, subject.frame.index, name=name),
        subject.frame.copy(),
        level,
    )


@dataclass(frozen=True, eq=False)
class _Cells:
    """The explained rows and the background as codes, and the way back to a frame like X."""

    labels: pd.Index
    positions: list[int]
    """In X, of the columns that the model uses."""
    distinct: list[pd.Series]
    rows: np.ndarray
    background: np.ndarray

    @classmethod
    def of(cls, subject: Subject, own: Columns, background: Columns) -> "_Cells":
        codes, distinct = [], []
        for name, column in own.items():
            both = pd.concat([column, background[name]], ignore_index=True)
            numbers, values = pd.factorize(both, use_na_sentinel=False)
            codes.append(numbers)
            # A category is encoded once for each level, and text once for each cell.
            distinct.append(
                pd.Series(values, dtype="category" if column.dtype == "category" else None)
            )
        stacked, count = np.column_stack(codes).astype(np.int32), len(subject.frame)
        model = subject.model
        where = model.positions(subject.frame) if isinstance(model, Fitted) else subject.positions
        positions = [where[name] for name in own]
        return cls(subject.frame.columns, positions, distinct, stacked[:count], stacked[count:])

    def frame(self, codes: np.ndarray) -> pd.DataFrame:
        columns: dict[int, Any] = dict.fromkeys(range(len(self.labels)), 0.0)
        for position, values, numbers in zip(self.positions, self.distinct, codes.T, strict=True):
            columns[position] = values.array.take(numbers)
        return pd.DataFrame(columns, copy=False).set_axis(self.labels, axis=1)

    def functions(self, subject: Subject, output: int) -> Functions:
        return Functions(
            lambda codes: output_draws(subject.predict(self.frame(codes)), output),
            draw_weights(subject.predict(subject.frame.iloc[:1])),
        )


def _typed(subject: Subject) -> Columns:
    """The columns that a prediction needs. The exposure is one of them."""
    if isinstance(subject.model, Fitted):
        return subject.model.typed(subject.frame)
    return {name: subject.values(name).astype(float) for name in subject.positions}


def _background(fitted: Any, given: Any, own: Columns, rng: np.random.Generator) -> Columns:
    """Typed columns, under the names in `own`."""
    record = record_of(fitted)
    if given is None and record is None and fitted._training is not None:
        given = fitted._training.sample(_MADE_UP_ROWS).X
    if given is not None:
        subject = Subject.of(fitted, given, "background")
        subject.features(subject.frame)  # Its faults and warnings are the user's to see.
        columns = _typed(subject)
        if record is None and columns.keys() != own.keys():  # A posterior goes by position.
            if len(columns) != len(own):
                raise PosterityError(
                    f"background has {len(columns)} columns and X has {len(own)}. Pass the same."
                )
            return dict(zip(own, columns.values(), strict=True))
        return columns
    if record is None or record.profile is None:
        whose = "A loaded posterior" if record is None else "A model file of an earlier version"
        raise PosterityError(
            f"{whose} holds no summary of its training columns to compare the rows with. Pass "
            "background=, such as a hundred of the training rows, or fit the model again."
        )
    from scipy.stats import qmc  # slow to import, and a fit has no use for it

    # Sobol' points spread more evenly than random ones, in each column and in each pair.
    shares = qmc.Sobol(len(own), rng=rng).random(_MADE_UP_ROWS).T
    return {name: record.profile.columns[name].at(at) for name, at in zip(own, shares, strict=True)}


def _explained_output(pred: Predictive, target: Any) -> tuple[str, int]:
    """Its name for a reader, and its position."""
    outputs, classes = chosen_outputs(pred, expectations(pred).shape[1], target), pred.classes
    if len(outputs) > (1 if classes is None else 2):
        raise PosterityError(f"Say which to explain: pass target=, one of {list(outputs)}.")
    label, position = list(outputs.items())[-1]
    if classes is not None:
        return f"probability of {label}", position
    return label if isinstance(label, str) else "prediction", position


def _summary(estimate: Estimate, weights: np.ndarray, level: float) -> np.ndarray:
    """The mean, the variance, and the interval's ends, which a point estimate lacks."""
    mean = np.tensordot(weights, estimate.values, 1)
    variance = np.tensordot(weights, (estimate.values - mean) ** 2, 1)
    if len(weights) == 1:
        return np.stack([mean, variance, mean + np.nan, mean + np.nan])
    points = [(1 - level) / 2, 0.5, (1 + level) / 2]
    lower, median, upper = np.quantile(
        estimate.values, points, axis=0, weights=weights, method="inverted_cdf"
    )
    # The paths' error is independent of the posterior's, so the two add in squares.
    sampling = special.ndtri(points[-1]) * estimate.error
    below, above = np.hypot(median - lower, sampling), np.hypot(upper - median, sampling)
    return np.stack([mean, variance, median - below, median + above])
