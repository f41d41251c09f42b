"""Several fits scored on the same rows."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from posterity._checks import measurements, splits
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.measurements import Breakdown
from posterity._checks.psis import MOST_PARETO_K
from posterity._checks.splits import Split
from posterity._encoding.rows import Dataset
from posterity._errors import PosterityError, warn
from posterity._estimators import splitting
from posterity._estimators.fitted import Fitted
from posterity._estimators.fitting import fit_table
from posterity._estimators.roles import Roles
from posterity._evaluation.loo import left_out
from posterity._evaluation.scorecard import Scorecard, scoreboard
from posterity._families import as_family
from posterity._io.tables import as_frame
from posterity._model.model import Model
from posterity._posterior.posterior import Posterior
from posterity._predictive import Predictive, censoring_of
from posterity._predictive.checks import probability
from posterity._specs import check_count
from posterity._workflow.fit import fit


def compare(
    candidates: Mapping[Any, Any],
    X: Any,
    y: Any,
    *,
    folds: int | None = None,
    loo: bool = False,
    level: float = 0.9,
    seed: int = 0,
    executor: Executor | None = None,
    exposure: Any = None,
    right_censored: Any = None,
    left_censored: Any = None,
) -> pd.DataFrame:
    """Score candidates on the same rows: one row of the frame each, the best log density first.

    `difference` is a candidate's log density a row less the best one's, and `difference_se` its
    paired standard error. `attrs["reasons"]` holds the sentences behind each `verdict`.

    Args:
        candidates: By name: fitted posteriors or estimators; with `folds`, a `Model`, a
            `(Model, method)` pair or an estimator, to be fitted.
        X: Held-out inputs; with `folds`, all inputs; with `loo`, the training inputs.
        y: Their targets.
        folds: Cross-validate over this many folds, the same for each candidate. They are later
            rows if an estimator has `time`, else whole groups if one has `groups`, else shuffled.
        loo: Estimate leave-one-out scores of sampled posteriors by Pareto-smoothed importance
            sampling, with no new fit.
        level: Of the intervals behind `coverage` and `width`.
        seed: For the folds, their fits, and the resampling in LOO.
        executor: Runs the chains of the folds' fits, as in `fit`.
        exposure: As in `fit`, for posteriors and models. An estimator reads its own column.
        right_censored: As in `fit`.
        left_censored: As in `fit`.
    """
    if not isinstance(candidates, Mapping) or not candidates:
        raise PosterityError('Pass the candidates by name, such as {"network": a, "glm": b}.')
    level = probability(level, "level")
    check_count("seed", seed, least=0)
    given = {"exposure": exposure, "right_censored": right_censored, "left_censored": left_censored}
    data = _Data(X, y, {name: values for name, values in given.items() if values is not None})
    split = None
    if folds is not None:
        check_count("folds", folds, least=2)
        if loo:
            raise PosterityError("Pass either folds or loo=True, not both.")
        if folds > len(y):
            raise PosterityError(f"There are {len(y)} rows for {folds} folds. Use fewer folds.")
        split = _folds(candidates, data, folds, seed)

    cards = {}
    for name, candidate in candidates.items():
        try:
            if split is not None:
                fitter = _fitter(candidate, data, seed, executor)
                card = Scorecard.over(data, split, partial(_refitted, fitter), level).checked()
            elif loo:
                card = _by_loo(candidate, data, level, seed).checked()
            else:
                card = _on_held_out(candidate, data, level)
        except PosterityError as error:
            raise PosterityError(f"Cannot score {name!r}. {error}") from error
        _warn_of_flattery(name, card)
        cards[name] = card

    board = scoreboard(cards)
    for name, line in board.items():
        del line["standing"]
        if (found := cards[name].found) and (pareto_k := found.pareto_k) is not None:
            line["max_pareto_k"] = pareto_k.max()
            line["high_pareto_k"] = int(np.sum(pareto_k > MOST_PARETO_K))
    index = pd.Index(list(board), name="name", tupleize_cols=False)
    frame = pd.DataFrame(list(board.values()), index=index)
    frame.attrs["reasons"] = {name: cards[name].diagnosis.reasons for name in board}
    return frame


@dataclass(frozen=True)
class _Data:
    """A user's rows as they were given, since each kind of candidate reads them in its own way."""

    X: Any
    y: Any
    by_row: Mapping[str, Any]
    weight = None

    def __post_init__(self) -> None:
        parts = [self.X, self.y, *self.by_row.values()]
        if not all(hasattr(part, "__len__") for part in parts) or len(set(map(len, parts))) > 1:
            names = " and ".join(["X", "y", *self.by_row])
            raise PosterityError(f"{names} must be arrays or frames with the same number of rows.")

    @property
    def masks(self) -> dict[str, Any]:
        return {name: values for name, values in self.by_row.items() if name != "exposure"}

    @property
    def sides(self) -> tuple[Any, Any]:
        return self.by_row.get("right_censored"), self.by_row.get("left_censored")

    @property
    def censoring(self) -> np.ndarray | None:
        return censoring_of(*self.sides, (len(self.y), np.size(self.y) // len(self.y)))

    def take(self, rows: np.ndarray) -> "_Data":
        def some(data: Any) -> Any:
            if hasattr(data, "iloc"):
                return data.iloc[rows]
            return data[rows] if hasattr(data, "shape") else [data[row] for row in rows]

        return _Data(some(self.X), some(self.y), {k: some(v) for k, v in self.by_row.items()})


def _is_estimator(candidate: object) -> bool:
    return hasattr(candidate, "predict_dist")


def _folds(candidates: Mapping[Any, Any], data: _Data, folds: int, seed: int) -> Split:
    tests = []
    for candidate in candidates.values():
        if any(getattr(candidate, role, None) is not None for role in ("groups", "time")):
            table = candidate._labelled(data.X, data.y)
            roles = Roles.of(candidate._settings(), table.X)
            tests += [make() for make in splitting.by_roles(roles, table, seed, folds)]
    if tests:
        return min(tests, key=lambda split: split.on != "future")
    return splits.in_folds(np.asarray(data.y), folds, seed)


def _fitter(
    candidate: Any, data: _Data, seed: int, executor: Executor | None
) -> Callable[[_Data], Any]:
    """A function from training rows to a fresh fit."""
    if _is_estimator(candidate):
        from sklearn.base import clone

        blank = clone(candidate)
        if blank.get_params().get("random_state", 0) is None:
            blank.set_params(random_state=seed)
        if hasattr(blank, "_settings"):  # Its own `fit` would test itself within each fold.
            return lambda rows: fit_table(
                blank._settings(),
                blank._labelled(rows.X, rows.y, None, *rows.sides),
                executor=executor,
            )
        options = {} if executor is None else {"executor": executor}
        return lambda rows: clone(blank).fit(rows.X, rows.y, **rows.masks, **options)
    pair = isinstance(candidate, tuple | list) and len(candidate) == 2
    model, method = candidate if pair else (candidate, "auto")
    if not isinstance(model, Model):
        raise PosterityError(
            f"With folds, each candidate is fitted again, which a {type(model).__name__} cannot "
            "be. Pass a Model, a (Model, method) pair or an estimator."
        )
    # The number of classes comes from all rows, as a fold may lack the last one.
    likelihood = as_family(model.likelihood).fitted_to(Dataset.of(data.X, data.y, **data.by_row))
    whole = Model(model.network, likelihood, model.prior)
    return lambda rows: fit(
        whole, rows.X, rows.y, method=method, seed=seed, executor=executor, **rows.by_row
    )


def _predicted(fitted: Any, data: _Data) -> tuple[Predictive, float]:
    """With the time that the fit took."""
    if isinstance(fitted, Posterior):
        exposure = {key: values for key, values in data.by_row.items() if key == "exposure"}
        return fitted.predict(data.X, **exposure), fitted.seconds
    if isinstance(fitted, Fitted):
        return fitted.predict(as_frame(data.X)), fitted.posterior.seconds
    if hasattr(fitted, "posterior_"):
        return fitted.predict_dist(data.X), fitted.posterior_.seconds
    raise PosterityError(
        f"A {type(fitted).__name__} is not a fitted posterior or estimator. Fit it first, or "
        "pass folds=5 to cross-validate it."
    )


def _refitted(
    fitter: Callable[[_Data], Any], seen: _Data, unseen: _Data
) -> tuple[Predictive, float, Diagnosis]:
    fitted = fitter(seen)
    return *_predicted(fitted, unseen), fitted.diagnose()


def _on_held_out(fitted: Any, data: _Data, level: float) -> Scorecard:
    pred, seconds = _predicted(fitted, data)
    try:
        found = measurements.gather_held_out(
            pred, data.y, censoring=data.censoring, level=level, crps=True
        )
    except Breakdown:  # The diagnosis says so.
        found = None
    by_row = data.by_row if isinstance(fitted, Posterior) else data.masks
    return Scorecard(seconds, fitted.diagnose(data.X, data.y, **by_row), found)


def _by_loo(posterior: object, data: _Data, level: float, seed: int) -> Scorecard:
    if not isinstance(posterior, Posterior):
        raise PosterityError(
            f"LOO takes a posterior from fit, not a {type(posterior).__name__}. Use held-out rows "
            "or folds instead."
        )
    return left_out(posterior, posterior._rows(data.X, data.y, **data.by_row), level, seed)


def _warn_of_flattery(name: object, card: Scorecard) -> None:
    for finding in card.diagnosis.findings:
        if finding.code == "training_rows":
            warn(
                f"{name!r} was trained on {finding.values['share']:.0%} of these rows, so its "
                "scores are too good. Pass held-out rows, or use folds or loo=True."
            )
    if card.found is None:
        warn(f"{name!r} has no scores. {card.diagnosis.reasons[0]}")
    elif (k := card.found.pareto_k) is not None and (high := np.sum(k > MOST_PARETO_K)):
        warn(
            f"LOO is unreliable, and probably too good, for {high} row(s) of {name!r}: their "
            f"Pareto k is above {MOST_PARETO_K}. Use folds or held-out rows."
        )
