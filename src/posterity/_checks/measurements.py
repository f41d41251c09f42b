"""What a prediction says about observed rows, reduced to the few arrays that the checks need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from posterity._errors import PosterityError
from posterity._predictive import (
    Predictive,
    by_chunk,
    covered,
    first_components,
    log_prob,
    observed,
)
from posterity._predictive.marginals import Marginals

LEVEL = 0.9
_MOST_SURPRISE = 10.0


@dataclass(frozen=True, eq=False)
class Measurements:
    """Arrays are (rows, targets) unless stated. For classes, the columns are the classes."""

    y: np.ndarray
    """One-hot for classes."""
    weight: np.ndarray
    """(rows,)"""
    log_density: np.ndarray
    """(rows,)"""
    mean: np.ndarray
    epistemic: np.ndarray
    """The variance of the conditional mean."""
    noise: np.ndarray | None = None
    """The noise variance. None for classes."""
    pit: np.ndarray | None = None
    """The CDF at y, randomised within a step. None for classes."""
    steps: bool = False
    """Whether the CDF has steps, so that the log density is in part a log probability."""
    censored: np.ndarray | None = None
    """Whether y is only a bound on the true value."""
    inside: np.ndarray | None = None
    """Whether y is in its interval, where that is not the one that the CDF gives."""
    surprise: np.ndarray | None = None
    """(rows, 2): the log density of a simulated y less that of the real one, and less that of a
    second simulated one. The two columns have the same distribution if the prediction is right."""
    cluster: np.ndarray | None = None
    """(rows,): a number shared by rows whose errors go together, such as one group's."""
    classes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    @property
    def targets(self) -> int:
        return 1 if self.pit is None else self.y.shape[1]

    def named(self, target: int | np.integer) -> int | None:
        """A target's number for a finding; None where there is only one."""
        return int(target) if self.targets > 1 else None

    @property
    def covered(self) -> np.ndarray | None:
        if self.inside is not None or self.pit is None:
            return self.inside
        return np.abs(self.pit - 0.5) <= LEVEL / 2

    @property
    def correct(self) -> np.ndarray:
        return self.mean.argmax(axis=1) == self.y.argmax(axis=1)

    @property
    def effective_rows(self) -> float:
        return float(self.weight.sum() ** 2 / np.sum(self.weight**2))

    @property
    def units(self) -> int:
        """The number of clusters, or else of rows."""
        return len(self) if self.cluster is None else len(np.unique(self.cluster))

    def average(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean over rows."""
        return np.average(values, axis=0, weights=self.weight)

    def error(self, values: np.ndarray) -> np.ndarray:
        """The standard error of `average`, with each cluster as one observation."""
        parts = (self.weight * (values - self.average(values)).T).T / self.weight.sum()
        if self.cluster is not None:
            which = np.unique(self.cluster, return_inverse=True)[1]
            sums = np.zeros((which.max() + 1, *parts.shape[1:]))
            np.add.at(sums, which, parts)
            parts = sums
        count = len(parts)
        return np.sqrt(np.sum(parts**2, axis=0) * (count / (count - 1) if count > 1 else np.nan))

    def scores(self) -> dict[str, float]:
        result = {"log_density": float(self.average(self.log_density))}
        if (covered := self.covered) is None:
            return result | {"accuracy": float(self.average(self.correct))}
        rmse = float(np.sqrt(self.mean_error(2).mean()))
        return result | {"rmse": rmse, "coverage": float(self.average(covered).mean())}

    def mean_error(self, power: int) -> np.ndarray:
        """By target, over the values that are not censored."""
        weight = self.weight[:, None] * (1 if self.censored is None else ~self.censored)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.sum(weight * np.abs(self.y - self.mean) ** power, axis=0) / weight.sum(axis=0)

    def take(self, rows: np.ndarray) -> "Measurements":
        return replace(self, **{name: values[rows] for name, values in self.arrays().items()})

    def arrays(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}


def gather(
    pred: Predictive, y: Any, weight: np.ndarray | None = None, censoring: np.ndarray | None = None
) -> Measurements:
    values, classes = observed(pred, y), pred.classes
    weight = np.ones(len(pred)) if weight is None else np.asarray(weight, float)
    log_density = log_prob(pred, y, censoring)
    if classes is not None:
        mean, spread = np.moveaxis(by_chunk(pred, _class_moments), -1, 0)
        one_hot = 1.0 * (values == np.arange(len(classes)))
        labels = tuple(map(str, classes))
        return Measurements(one_hot, weight, log_density, mean, spread, classes=labels)
    # Rows share a stream with no user's seed, so data simulated from seed 0 are independent of it.
    uniform = np.random.default_rng([0, 0x917]).random(values.shape)

    def summarise(chunk: Marginals, rows: slice) -> np.ndarray:
        pit = chunk.pit(values[rows], uniform[rows], None if censoring is None else censoring[rows])
        return np.stack([*chunk.moments, pit], axis=-1)

    mean, spread, noise, pit = np.moveaxis(by_chunk(pred, summarise), -1, 0)
    steps = any(part.steps for part in first_components(pred))
    censored = None if censoring is None else censoring != 0
    return Measurements(values, weight, log_density, mean, spread, noise, pit, steps, censored)


def gather_held_out(
    pred: Predictive,
    y: Any,
    weight: np.ndarray | None = None,
    censoring: np.ndarray | None = None,
    *,
    seed: int = 0,
) -> Measurements:
    """With the parts that only make sense on rows that the fit has not seen."""
    found = gather(pred, y, weight, censoring)
    first, second = map(pred.log_prob, pred._sample(2, seed=0x917 + seed))
    with np.errstate(invalid="ignore"):
        surprise = np.nan_to_num(np.stack([first - found.log_density, first - second], axis=1))
    if censoring is not None:  # The chance of a bound is no match for the density of a value.
        surprise[censoring.any(axis=1)] = 0
    most = _MOST_SURPRISE * found.targets  # One wild row should not decide the verdict.
    adjusted = found.pit is not None and pred._conformal is not None
    inside = covered(pred, y, LEVEL, censoring) if adjusted else None
    return replace(found, surprise=surprise.clip(-most, most), inside=inside)


def _class_moments(chunk: Marginals, rows: slice) -> np.ndarray:
    mean = chunk.mean()
    return np.stack([mean, chunk.average(lambda part: (part.expectation() - mean) ** 2)], axis=-1)


def breakdown(pred: Predictive) -> str | None:
    """Why the prediction itself is unusable, whatever y is; None if it is sound."""
    try:
        by_chunk(pred, lambda chunk, rows: np.empty(0))
    except PosterityError as error:
        return str(error).split(". ")[0]
    return None


def pooled(members: Sequence[Measurements], weights: np.ndarray) -> Measurements:
    """The measurements of a mixture, from those of its members on the same rows."""
    members = [member for member, weight in zip(members, weights, strict=True) if weight > 0]
    weights = weights[weights > 0]

    def mixed(values: list[Any]) -> Any:
        return None if values[0] is None else np.average(values, axis=0, weights=weights)

    mean = mixed([member.mean for member in members])
    log_densities = np.array([member.log_density for member in members])
    return replace(
        members[0],
        log_density=special.logsumexp(log_densities + np.log(weights)[:, None], axis=0),
        mean=mean,
        epistemic=mixed([member.epistemic + (member.mean - mean) ** 2 for member in members]),
        noise=mixed([member.noise for member in members]),
        pit=mixed([member.pit for member in members]),
    )


def joined(parts: Sequence[Measurements]) -> Measurements:
    """The measurements of several sets of rows, end to end."""
    columns = {name: [getattr(part, name) for part in parts] for name in parts[0].arrays()}
    whole: dict[str, Any] = {name: np.concatenate(v) for name, v in columns.items()}
    return replace(parts[0], **whole)


def score_columns(members: Sequence[Measurements | None], prefix: str) -> dict[str, np.ndarray]:
    """One column a score; NaN for a member whose prediction broke down."""
    scores = [{} if member is None else member.scores() for member in members]
    names = dict.fromkeys(name for one in scores for name in one)
    return {f"{prefix}_{k}": np.array([one.get(k, np.nan) for one in scores]) for k in names}
