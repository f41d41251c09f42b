"""What a statistician would fit in place of the network, measured on the same rows."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from posterity._checks.folds import cross_predict
from posterity._checks.measurements import LEVEL, Measurements
from posterity._checks.splits import Split
from posterity._errors import PosterityError
from posterity._estimators import checking, plan
from posterity._estimators.fitted import Fitted
from posterity._estimators.fitting import refit
from posterity._estimators.labelled import Labelled
from posterity._estimators.naive import Naive
from posterity._evaluation.scorecard import against
from posterity._families import Likelihood, as_family
from posterity._predictive import Categorical, Component, Normal, Predictive, StudentT

# The textbook family for the same kind of target. A flexible noise can file large values under
# noise, and so pull a straight line far from the mean.
_TEXTBOOK = {
    "mixture": "gaussian",
    "student_t": "gaussian",
    "positive_mixture": "gamma",
    "lognormal": "gamma",
}
_MOST_DUMMIES = 1000


def rivals(
    fitted: Fitted, table: Labelled, split: Split, found: Measurements, executor: Executor | None
) -> tuple[dict[str, Measurements], list[str]]:
    """By name, with notes on them. `found` is what the network made of the same split."""
    predictors = {"GLM": partial(_glm, fitted, executor)}
    if not table.classifies and table.censoring is None:
        predictors["least squares"] = partial(least_squares, fitted)
    predictors["constant"] = partial(constant, fitted.classes)
    measured, notes = {}, []
    for name, predict in predictors.items():
        try:
            one = cross_predict(table, split, predict, level=LEVEL)
        except PosterityError as error:
            notes.append(f"The {name} baseline could not be scored. {error}")
            continue
        if one.steps != found.steps:  # A density is no match for the chance of a single value.
            one = replace(one, log_density=np.full(len(one), np.nan))
        measured[name] = one

    result = {}
    if lines := {name: one for name, one in measured.items() if name != "constant"}:
        best = min(lines, key=lambda name: _relative_error(lines[name]))
        result["linear"] = lines.pop(best)
        if lines:
            which = "the GLM" if best == "GLM" else best
            notes.append(f"The linear model is {which}, which has the lower RMSE of the two tried.")
        # The other may have the better error bars, and must then be beaten too.
        for name, other in lines.items():
            if np.isfinite(other.log_density).all() and against(other, result["linear"])[
                "standing"
            ] in ("better", None):
                result[name] = other
    if naive := Naive.of(fitted, table, split):
        result |= {name: _without_error_bars(found, mean) for name, mean in naive.by_name.items()}
    return result | {name: one for name, one in measured.items() if name == "constant"}, notes


def _relative_error(found: Measurements) -> float:
    return float(
        np.nan_to_num(found.mean_error(2) / found.y.var(axis=0).clip(1e-300), nan=np.inf).sum()
    )


def _without_error_bars(found: Measurements, mean: np.ndarray) -> Measurements:
    unknown = np.full(mean.shape, np.nan)
    ends: dict[str, Any] = dict.fromkeys(["lower", "upper", "within"], unknown)
    return replace(found, mean=mean, log_density=unknown[:, 0], pit=unknown, **ends)


def textbook(fitted: Fitted) -> Likelihood | None:
    """The likelihood of the GLM for this fit's target, with one dispersion for all rows."""
    if fitted.plan is None or fitted.classes is not None:
        return None
    name = fitted.plan.family.name
    return as_family(_TEXTBOOK.get(name, name)).options


def _glm(fitted: Fitted, executor: Executor | None, seen: Labelled, unseen: Labelled) -> Predictive:
    settings, own = plan.linear(fitted.settings), fitted.plan
    own = own and replace(
        own,
        likelihood=textbook(fitted) or own.likelihood,
        lanes=plan.lanes_for(settings, own.rows),
        layers=0,
        method=plan.method_for(settings, own.rows),
    )
    model = refit(replace(fitted, settings=settings, plan=own), seen, executor=executor)
    return model.predict(unseen.X)


def least_squares(fitted: Fitted, seen: Labelled, unseen: Labelled) -> Predictive:
    """On the raw columns, with the usual t intervals. With an exposure it is of the rate."""
    old, new = _designs(
        *(checking.inputs_of(fitted.encoder, t.X)["columns"] for t in (seen, unseen))
    )
    size, new_size = (
        np.ones((len(t), 1)) if (offset := fitted.offset(t.X)) is None else np.exp(offset)[:, None]
        for t in (seen, unseen)
    )
    weights, rates = seen.weights[:, None] * size, seen.y.to_numpy(float) / size
    # The pseudo-inverse copes with columns that repeat each other, as a full set of dummies does.
    scales, axes = np.linalg.eigh(old.T @ (weights * old))
    kept = scales > 1e-11 * scales[-1]
    root = axes[:, kept] / np.sqrt(scales[kept])
    slopes = root @ (root.T @ (old.T @ (weights * rates)))
    if (freedom := seen.weights.sum() - kept.sum()) < 3:
        raise PosterityError("It has as many coefficients as rows.")
    variance = np.sum(weights * (rates - old @ slopes) ** 2, axis=0) / freedom
    leverage = np.sum((new @ root) ** 2, axis=1, keepdims=True)
    mean = new_size * (new @ slopes)
    scale = np.sqrt(variance * (new_size + new_size**2 * leverage)).clip(1e-150)

    def source(rows: slice) -> list[Component]:
        return [StudentT(loc=mean[None, rows], scale=scale[None, rows], df=freedom)]

    return Predictive(source, len(unseen), [1.0])


def _designs(
    old: dict[str, np.ndarray], new: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """An intercept, numbers and dates as they are, a mark for empty cells, and dummies.

    Columns are centred on the old rows, so an empty cell or a new level takes the average.
    """
    count = len(next(iter(old.values())))
    categories = sum(values.dtype == object for values in old.values())
    columns: list[np.ndarray] = []
    for name, seen in old.items():
        values = np.concatenate([seen, new[name]])
        if values.dtype == object:
            levels = pd.Series(seen).value_counts().index
            codes = levels.get_indexer(values)
            dummies = range(min(len(levels), max(2, _MOST_DUMMIES // categories)))
            columns += [np.where(codes < 0, np.nan, codes == level) for level in dummies]
        else:
            columns += [np.where(empty := np.isnan(values), np.nan, values.astype(float)), empty]
    design = pd.DataFrame(np.column_stack(columns))
    design = design.loc[:, design[:count].max() > design[:count].min()]
    design = ((design - design[:count].mean()) / design[:count].std()).fillna(0).assign(one=1.0)
    return design.to_numpy()[:count], design.to_numpy()[count:]


def constant(classes: np.ndarray | None, train: Labelled, test: Labelled) -> Predictive:
    """The shares of the classes, or a Gaussian with the training mean and sd, for every row."""
    law: Component
    if classes is not None:
        seen = train.y.to_numpy() == classes
        law = Categorical(
            np.log(np.average(seen, axis=0, weights=train.weights).clip(1e-300))[None, None]
        )
    else:
        seen = train.y.to_numpy(float)
        mean = np.average(seen, axis=0, weights=train.weights)
        sd = np.sqrt(np.average((seen - mean) ** 2, axis=0, weights=train.weights))
        law = Normal(mean[None, None], np.maximum(sd, 1e-150)[None, None])

    def source(rows: slice) -> list[Component]:
        return [law.map(lambda values: np.repeat(values, rows.stop - rows.start, axis=-2))]

    return Predictive(source, len(test), [1.0], classes=classes)
