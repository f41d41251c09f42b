"""One candidate's scores, row by row: on held-out rows, over folds, or by PSIS-LOO."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from posterity._beliefs.draws import Draws
from posterity._checks import measurements, psis, verdict
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.seen import row_hashes, with_targets
from posterity._encoding.rows import Dataset, Rows
from posterity._errors import PosterityError
from posterity._findings import fault
from posterity._model.model import Model
from posterity._posterior.posterior import Posterior
from posterity._predictive import Categorical, Component, Predictive, scores
from posterity._workflow.fit import fit

_BEST_TO_WORST = ("converged", "approximate", "ensemble", "inconclusive", "failed")
_LEAST_LOO_DRAWS = 100
_RESAMPLED_DRAWS = 400
_LOO_ROWS = 256

ByRow = dict[str, np.ndarray]


@dataclass(frozen=True)
class Scorecard:
    seconds: float
    diagnosis: Diagnosis
    by_row: ByRow = field(default_factory=dict)
    """Empty where the prediction broke down."""

    def summary(self) -> dict[str, float]:
        rows = self.by_row
        if "probs" in rows:
            source = partial(_fixed_probs, rows["probs"])
            pred, truth = Predictive(source, len(rows["truth"]), [1.0]), rows["truth"]
            return {f.__name__: f(pred, truth) for f in (scores.accuracy, scores.brier, scores.ece)}
        if not rows:
            return {}
        means = {name: float(rows[name].mean()) for name in ("crps", "coverage", "width")}
        return {"rmse": float(np.sqrt(rows["squared_error"].mean())), **means}


def _fixed_probs(probs: np.ndarray, rows: slice) -> list[Component]:
    return [Categorical(np.log(np.maximum(probs[None, rows], 1e-300)))]


def _by_row(pred: Predictive, y: Any, level: float) -> ByRow:
    result = {"log_density": scores.log_density(pred, y, pointwise=True)}
    observed = pred._observed(y)
    if pred.classes is not None:
        return result | {"probs": pred.probs, "truth": observed[:, 0]}
    return result | {
        "squared_error": np.mean((observed - pred.mean.reshape(observed.shape)) ** 2, axis=1),
        "crps": scores.crps(pred, y, pointwise=True),
        "coverage": scores.coverage(pred, y, level, pointwise=True),
        "width": scores.width(pred, level, pointwise=True),
    }


def _joined(parts: Sequence[ByRow]) -> ByRow:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def is_estimator(candidate: Any) -> bool:
    return hasattr(candidate, "predict_dist")


def _predict(fitted: Any, X: Any) -> Predictive:
    return fitted.predict_dist(X) if is_estimator(fitted) else fitted.predict(X)


def _seconds(fitted: Any) -> float:
    return (fitted.posterior_ if is_estimator(fitted) else fitted).seconds


def on_held_out(fitted: Any, X: Any, y: Any, level: float) -> Scorecard:
    if not (isinstance(fitted, Posterior) or hasattr(fitted, "posterior_")):
        raise PosterityError(
            f"A {type(fitted).__name__} is not a fitted posterior or estimator. Fit it first, or "
            "pass folds=5 to cross-validate it."
        )
    pred = _predict(fitted, X)
    if isinstance(fitted, Posterior):
        rows = fitted._rows(X, y)
        diagnosis = verdict.assess_held_out(
            fitted.diagnose(), pred, rows.X, rows.y, fitted_units=True
        )
    else:
        diagnosis = fitted.diagnose(X, y)
    broken = diagnosis.verdict == "failed" and measurements.breakdown(pred)
    return Scorecard(_seconds(fitted), diagnosis, {} if broken else _by_row(pred, y, level))


def split(y: Any, folds: int, seed: int) -> list[np.ndarray]:
    """Each fold's rows. A target with few values, such as labels, is spread evenly over them."""
    import pandas as pd

    y = np.asarray(y).reshape(len(y), -1)
    order = np.random.default_rng(seed).permutation(len(y))
    codes, values = pd.factorize(y[:, 0])
    if len(values) * folds <= len(y):
        order = order[np.argsort(codes[order], kind="stable")]
    return [np.sort(order[fold::folds]) for fold in range(folds)]


def _take(data: Any, rows: np.ndarray) -> Any:
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    return data[rows] if hasattr(data, "shape") else [data[row] for row in rows]


def _fitter(candidate: Any, X: Any, y: Any, seed: int, executor: Any) -> Any:
    """A function from training rows to a fresh fit."""
    if is_estimator(candidate):
        from sklearn.base import clone

        def fit_estimator(X: Any, y: Any) -> Any:
            estimator = clone(candidate)
            if estimator.get_params().get("random_state", 0) is None:
                estimator.set_params(random_state=seed)
            return estimator.fit(X, y, **({} if executor is None else {"executor": executor}))

        return fit_estimator
    pair = isinstance(candidate, tuple | list) and len(candidate) == 2
    model, method = candidate if pair else (candidate, "auto")
    if not isinstance(model, Model):
        raise PosterityError(
            f"With folds, each candidate is fitted again, which a {type(model).__name__} cannot "
            "be. Pass a Model, a (Model, method) pair or an estimator."
        )
    # The number of classes comes from all rows, as a fold may lack the last one.
    model = Model(model.network, model.likelihood._fitted_to(Dataset.of(X, y)), model.prior)
    return partial(fit, model, method=method, seed=seed, executor=executor)


def over_folds(
    candidate: Any, X: Any, y: Any, tests: list[np.ndarray], level: float, seed: int, executor: Any
) -> Scorecard:
    """The verdict is the worst of the fits', sharpened by all held-out rows together."""
    fitter = _fitter(candidate, X, y, seed, executor)
    seconds, diagnoses, parts, found = [], [], [], []
    for fold, test in enumerate(tests):
        train = np.setdiff1d(np.arange(len(y)), test)
        fitted = fitter(_take(X, train), _take(y, train))
        seconds.append(_seconds(fitted))
        diagnoses.append(fitted.diagnose())
        pred, observed = _predict(fitted, _take(X, test)), _take(y, test)
        if cause := measurements.breakdown(pred):
            faults = [fault("broken_prediction", cause=f"{cause} of fold {fold}")]
            return Scorecard(float(np.mean(seconds)), verdict.with_findings(diagnoses[-1], faults))
        parts.append(_by_row(pred, observed, level))
        found.append(measurements.gather_held_out(pred, observed, seed=fold))
    worst = max(diagnoses, key=lambda one: _BEST_TO_WORST.index(one.verdict))
    findings = verdict.of_test(measurements.joined(found), "held_out")
    return Scorecard(
        float(np.mean(seconds)), verdict.with_findings(worst, findings), _joined(parts)
    )


def by_loo(posterior: Any, X: Any, y: Any, level: float, seed: int) -> Scorecard:
    draws = _sampled(posterior)
    rows, diagnosis = posterior._rows(X, y), posterior.diagnose()
    if diagnosis._seen.weighted:
        raise PosterityError("LOO does not support sample_weight. Use held-out rows.")
    if not diagnosis._seen.training[0].is_exactly(with_targets(row_hashes(rows.X), rows.y)):
        raise PosterityError(
            "With loo=True, X and y must be exactly the rows that it was fitted on, and these are "
            "not. For held-out rows, leave loo out."
        )
    if measurements.breakdown(draws.predict(rows.X)):
        faults = [fault("not_finite", unit="chain", chains=[])]
        return Scorecard(posterior.seconds, verdict.with_findings(diagnosis, faults))
    parts, found = [], []
    for block, (pred, observed, exact) in enumerate(_left_out(draws, rows, seed)):
        parts.append(_by_row(pred, observed, level) | exact)
        one = measurements.gather_held_out(pred, observed, seed=block)
        found.append(replace(one, log_density=exact["log_density"]))
    findings = verdict.of_test(measurements.joined(found), "held_out")
    return Scorecard(posterior.seconds, verdict.with_findings(diagnosis, findings), _joined(parts))


def _sampled(posterior: Any) -> Draws:
    remedy = "Use held-out rows or folds instead."
    if not isinstance(posterior, Posterior):
        raise PosterityError(
            f"LOO takes a posterior from fit, not a {type(posterior).__name__}. {remedy}"
        )
    belief = posterior._belief
    if not (posterior._run.markov and isinstance(belief, Draws)) or posterior.method == "stack":
        raise PosterityError(
            f"LOO reweights draws from the posterior itself, which {posterior.method} does not "
            f"give. {remedy}"
        )
    if len(belief.flat) < _LEAST_LOO_DRAWS:
        raise PosterityError(
            f"LOO needs at least {_LEAST_LOO_DRAWS} draws, not {len(belief.flat)}. Keep more."
        )
    return belief


def _left_out(draws: Draws, rows: Rows, seed: int) -> Iterator[tuple[Predictive, Any, ByRow]]:
    """For blocks of rows: each row's prediction from the draws resampled by its own importance
    weights, its y, and the log density and Pareto k from the weights themselves."""
    likelihood, rng = draws.bound.model.likelihood, np.random.default_rng(seed)
    for start in range(0, len(rows.y), _LOO_ROWS):
        block = rows.take(slice(start, start + _LOO_ROWS))
        X, y = block.X, block.y
        outputs, params = draws.outputs(X)
        log_likelihood = likelihood._component(outputs, params).log_density(y).T
        log_weights, pareto_k = psis.smooth(-log_likelihood)
        exact = special.logsumexp(log_weights + log_likelihood, axis=1)
        ladder = (np.arange(_RESAMPLED_DRAWS) + rng.random(_RESAMPLED_DRAWS)) / _RESAMPLED_DRAWS
        running = np.exp(log_weights).cumsum(axis=1)
        chosen = np.array([np.searchsorted(row[:-1], ladder) for row in running]).T

        def source(
            part: slice, chosen: Any = chosen, outputs: Any = outputs, params: Any = params
        ) -> list[Component]:
            index = chosen[:, part]
            own = {k: v if len(v) == 1 else v[index, 0] for k, v in params.items()}
            return [likelihood._component(outputs[index, np.arange(outputs.shape[1])[part]], own)]

        pred = Predictive(source, len(y), np.ones(_RESAMPLED_DRAWS))
        yield pred, y, {"log_density": exact, "pareto_k": pareto_k}
