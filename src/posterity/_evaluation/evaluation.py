"""How an estimator does on rows that it was not trained on, beside two baselines."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn.base import clone

from posterity._checks import measurements, verdict
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.measurements import LEVEL, Measurements
from posterity._errors import PosterityError, PosterityWarning
from posterity._estimators.base import TableEstimator
from posterity._evaluation.holdout import Labelled, Split
from posterity._io.tables.names import counted
from posterity._model.networks import Linear
from posterity._predictive import Predictive

_LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
_ECE_BINS = 15
_ROUGH_BELOW_ROWS = 50
# A Gaussian's log density falls this far at ten sds.
_RULED_OUT = 50.0
# In coverage, beyond the whole width of the range of chance.
_NOTABLE_GAP = 0.05

Tell = Callable[[str], None]


@dataclass(frozen=True, eq=False)
class Outcome:
    """One model's predictions of the test rows. `ends` is (rows, targets, 2), for numbers."""

    found: Measurements
    ends: np.ndarray | None = None

    @classmethod
    def of(cls, pred: Predictive, test: Labelled, seed: int = 0) -> "Outcome":
        found = replace(
            measurements.gather_held_out(pred, test.target, seed=seed), weight=test.weights
        )
        if test.classifies:
            return cls(found)
        return cls(found, np.stack(pred.interval(LEVEL), axis=-1).reshape(len(test), -1, 2))

    @classmethod
    def joined(cls, parts: list["Outcome"]) -> "Outcome":
        ends = [part.ends for part in parts if part.ends is not None]
        found = measurements.joined([part.found for part in parts])
        return cls(found, np.concatenate(ends) if ends else None)


def evaluate(
    fitted: TableEstimator, rows: Labelled, split: Split, *, tell: Tell, executor: Any = None
) -> tuple[dict[str, Any], Diagnosis]:
    """Held-out scores as a plain tree, and the diagnosis of `fitted` sharpened by them.

    `fitted` has seen all the rows, so it is refitted with the same settings for each pair.
    """
    notes = list(split.notes)
    tell(f"Testing on {split.how}.")
    outcomes = {"network": _refitted(fitted, rows, split, "test fit", notes, executor)}
    tell("Fitting a linear model to the same rows, for comparison.")
    try:
        outcomes["linear"] = _refitted(linear(fitted), rows, split, "linear fit", notes, executor)
    except PosterityError as error:
        notes.append(f"The linear model could not be scored. {error}")
    found = outcomes["network"].found
    if conformal := getattr(fitted, "conformal", None):
        notes.append(
            "Coverage and width are of the conformal intervals. The calibration curve and the "
            "verdict are of the posterior before that adjustment."
        )
    outcomes["constant"] = Outcome.joined(
        [
            _constant(rows.take(train), rows.take(test), counts=found.steps)
            for train, test in split.pairs
        ]
    )
    features = fitted._encoder.transform(rows.X.iloc[split.tested])
    findings = verdict.of_test(found, "held_out", features)
    tree = {
        "how": split.how,
        "rows": len(found.y),
        "level": LEVEL,
        "notes": list(dict.fromkeys(notes)),
        "cautions": list(_cautions(found, adjusted=bool(conformal))),
        "scores": [
            {"model": name, "target": str(target), **_scores(outcome, index)}
            for index, target in enumerate(rows.y.columns)
            for name, outcome in outcomes.items()
        ],
        "gain": {name: _gain(found, o.found) for name, o in outcomes.items() if name != "network"},
        "calibration": {n: calibration(o.found) for n, o in outcomes.items() if n != "constant"},
    }
    return tree, verdict.with_test(fitted.diagnose(), findings)


def _cautions(found: Measurements, *, adjusted: bool = False) -> Iterator[str]:
    """What a reader must know beside a verdict, even a good one."""
    if len(found.y) < _ROUGH_BELOW_ROWS:
        yield f"These figures rest on only {len(found.y)} rows, so they are rough."
    wild = int(np.sum(found.log_density < np.median(found.log_density) - _RULED_OUT))
    if 0 < wild <= 0.1 * len(found.y):  # More are no outliers, and show in the coverage.
        yield (
            f"In {counted(wild, 'held-out row')} the fit all but ruled out the true value, which "
            "weighs heavily on its log density."
            + ("" if found.pit is None else " The student_t likelihood allows for outliers.")
        )
    if found.pit is not None and not adjusted:
        curve = calibration(found)
        stated, observed = np.array(curve["stated"]), np.array(curve["observed"])
        excess = np.abs(observed - stated) - (np.array(curve["upper"]) - curve["lower"])
        if excess[worst := excess.argmax()] > _NOTABLE_GAP:
            yield (
                f"The error bars do not hold at every level: {stated[worst]:.0%} intervals "
                f"contained {observed[worst]:.0%} of the held-out rows."
            )


def linear(estimator: TableEstimator) -> TableEstimator:
    """The GLM with the same likelihood and columns. So small a model needs only a short run."""
    return clone(estimator).set_params(network=Linear(), method="auto", effort="quick")


def _refitted(
    estimator: TableEstimator,
    rows: Labelled,
    split: Split,
    name: str,
    notes: list[str],
    executor: Any,
) -> Outcome:
    parts = []
    for fold, (train, test) in enumerate(split.pairs):
        seen, unseen = rows.take(train), rows.take(test)
        with warnings.catch_warnings():
            # These would be about the split, or repeat those of the fit on all rows.
            warnings.simplefilter("ignore", PosterityWarning)
            refit = clone(estimator)
            if hasattr(estimator, "posterior_"):  # Fewer rows must not change what is tested.
                refit._sized_for = len(rows)
                if estimator.method == "auto":
                    refit.set_params(method=estimator.posterior_.method)
            refit.fit(seen.X, seen.target, seen.weight, executor=executor)
            parts.append(Outcome.of(refit.predict_dist(unseen.X), unseen, fold))
        # That a line misses a curve is what the comparison shows, and no fault.
        if refit.diagnose().verdict == "failed" and refit.network is None:
            notes.append(f"A {name} failed its own checks. {refit.diagnose().reasons[0]}")
    return Outcome.joined(parts)


def _constant(train: Labelled, test: Labelled, *, counts: bool) -> Outcome:
    """The shares of the classes, or a Gaussian with the training mean and sd, for every row."""
    if train.classifies:
        classes, codes = np.unique(train.target.to_numpy(), return_inverse=True)
        shares = np.bincount(codes, train.weights) / train.weights.sum()
        y = 1.0 * (test.target.to_numpy()[:, None] == classes[None])
        probs = np.broadcast_to(shares, y.shape)
        return Outcome(Measurements(y, test.weights, np.log(y @ shares), probs, 0 * probs))
    seen, y = train.y.to_numpy(float), test.y.to_numpy(float)
    mean = np.average(seen, axis=0, weights=train.weights)
    sd = np.sqrt(np.average((seen - mean) ** 2, axis=0, weights=train.weights))
    with np.errstate(all="ignore"):
        log_density = stats.norm.logpdf(y, mean, sd).sum(axis=1)
    if counts:  # A density cannot be compared with the probabilities of counts.
        log_density = np.full(len(y), np.nan)
    mean = np.broadcast_to(mean, y.shape)
    reach = sd * special.ndtri((1 + LEVEL) / 2)
    ends = np.stack([mean - reach, mean + reach], axis=-1)
    return Outcome(Measurements(y, test.weights, log_density, mean, 0 * mean), ends)


def _scores(outcome: Outcome, target: int) -> dict[str, float]:
    """Means over rows, by their weights. With several targets the log density is joint."""
    found = outcome.found
    if outcome.ends is None:
        confidence = found.mean.max(axis=1)
        which = np.clip(np.ceil(confidence * _ECE_BINS).astype(int) - 1, 0, _ECE_BINS - 1)
        gaps = np.bincount(which, found.weight * (found.correct - confidence))
        return {
            "accuracy": float(found.average(found.correct)),
            "expected_accuracy": float(found.average(confidence)),
            "log_loss": -float(found.average(found.log_density)),
            "ece": float(np.abs(gaps).sum() / found.weight.sum()),
        }
    y, (lower, upper) = found.y[:, target], outcome.ends[:, target].T
    error = y - found.mean[:, target]
    return {
        "rmse": float(np.sqrt(found.average(error**2))),
        "mae": float(found.average(np.abs(error))),
        "coverage": float(found.average((lower <= y) & (y <= upper))),
        "width": float(found.average(upper - lower)),
        "log_density": float(found.average(found.log_density)),
    }


def _gain(found: Measurements, baseline: Measurements) -> dict[str, Any]:
    """The mean gain in log density a row, its paired standard error, and whether that is clear."""
    with np.errstate(invalid="ignore"):
        gains = found.log_density - baseline.log_density
        mean = float(found.average(gains))
        error = float(np.linalg.norm(found.weight * (gains - mean)) / found.weight.sum())
    return {"difference": mean, "difference_se": error, "standing": standing(mean, error)}


def standing(difference: float, error: float) -> str | None:
    """Beyond two standard errors "better" or "worse", else "level"; None if it is unknown."""
    if np.isinf(difference) or abs(difference) > 2 * error:
        return "better" if difference > 0 else "worse"
    return None if np.isnan(difference + error) else "level"


def calibration(found: Measurements) -> dict[str, list[float]]:
    """Stated against observed probabilities, with the range that chance explains 9 times in 10.

    For numbers, central intervals' levels and coverage. For classes, the predicted class's
    probability and the share that was right, in bins of equally many rows.
    """
    rows = found.effective_rows
    if found.pit is None:
        confidence = found.mean.max(axis=1)
        count = int(np.clip(len(confidence) // 20, 1, 10))
        bins = [found.take(b) for b in np.array_split(np.argsort(confidence, kind="stable"), count)]
        stated = np.array([part.average(part.mean.max(axis=1)) for part in bins])
        observed, rows = [part.average(part.correct) for part in bins], rows / count
    else:
        stated, distance = _LEVELS, np.abs(found.pit - 0.5)
        observed = [found.average(distance <= level / 2).mean() for level in _LEVELS]
    trials = max(1, round(rows))
    lower, upper = np.array(stats.binom.interval(0.9, trials, stated.clip(0, 1))) / trials
    curve = {"stated": stated, "observed": observed, "lower": lower, "upper": upper}
    return {name: [float(value) for value in values] for name, values in curve.items()}
