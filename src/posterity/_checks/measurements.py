"""What a prediction says about observed rows, in the arrays that every check and score reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from posterity._errors import PosterityError
from posterity._findings import Reader
from posterity._findings.rows import BrokenPrediction
from posterity._predictive import (
    Predictive,
    by_chunk,
    covered,
    first_components,
    observed,
    row_labels,
    scores,
)
from posterity._predictive.marginals import Marginals

LEVEL = 0.9
_MOST_SURPRISE = 10.0

Columns = Mapping[str, np.ndarray]
"""By name, each row's number or date, or its level as an object."""


class Breakdown(PosterityError):
    """The prediction itself is unusable, whatever y is."""

    def __init__(self, cause: str) -> None:
        self.finding = BrokenPrediction(cause=cause)
        super().__init__(self.finding.sentence(Reader("estimator")))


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
    zero: np.ndarray | None = None
    """The chance that y is exactly zero, if the CDF has steps."""
    steps: bool = False
    """Whether the CDF has steps, so that the log density is in part a log probability."""
    censored: np.ndarray | None = None
    """Whether y is only a bound on the true value."""
    inside: np.ndarray | None = None
    """Whether y is in its interval, where that is not the one that the CDF gives."""
    surprise: np.ndarray | None = None
    """(rows, 2): the log density of a simulated y less that of the real one, and less that of a
    second simulated one. The two columns have the same distribution if the prediction is right."""
    classes: tuple[str, ...] = ()

    # Only for scoreboards, since they cost more.
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    within: np.ndarray | None = None
    """Whether y is between those two, ends included."""
    crps: np.ndarray | None = None
    """(rows,)"""
    pareto_k: np.ndarray | None = None
    """(rows,)"""

    # What else is known of the rows.
    on: str = "held_out"
    """Which rows they are: "training", "held_out", whole "groups" or the "future"."""
    by: str | None = None
    """The column whose groups were held out."""
    cluster: np.ndarray | None = None
    """(rows,): a number shared by rows whose errors go together, such as one group's."""
    index: np.ndarray | None = None
    """(rows,): what the user calls each row."""
    X: np.ndarray | None = None
    """The inputs, as the network takes them."""
    levels: Sequence[int] = ()
    """For each feature of X, the levels that it numbers; 0 if it is a quantity."""
    columns: Columns = field(default_factory=dict)
    """The inputs as the user knows them."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def targets(self) -> int:
        return 1 if self.pit is None else self.y.shape[1]

    @property
    def place(self) -> dict[str, Any]:
        """The fields by which a finding says which rows it is about."""
        return {"rows": len(self), "on": self.on, "by": self.by}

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

    def independent_rows(self, hits: np.ndarray) -> np.ndarray:
        """How many independent rows would measure the share of `hits` as well as these do."""
        share, most = self.average(hits), np.full(hits.shape[1:], self.effective_rows)
        if self.cluster is None:
            return most
        with np.errstate(divide="ignore", invalid="ignore"):
            rows = share * (1 - share) / self.error(hits) ** 2
        return np.minimum(most, np.where(np.isnan(rows), self.units, rows))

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
        columns = {name: values[rows] for name, values in self.columns.items()}
        arrays = {name: values[rows] for name, values in self.arrays().items()}
        return replace(self, columns=columns, **arrays)

    def arrays(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}


def gather(
    pred: Predictive,
    y: Any,
    weight: np.ndarray | None = None,
    censoring: np.ndarray | None = None,
    *,
    draws: int | None = None,
) -> Measurements:
    """In one pass over the prediction.

    With `draws`, about that many serve for all but the mean, which one stray draw can rule.
    """
    try:
        return _gather(pred, observed(pred, y), weight, censoring, draws)
    except PosterityError:
        if (cause := breakdown(pred)) is None:
            raise
        raise Breakdown(cause) from None


def _gather(
    pred: Predictive,
    y: np.ndarray,
    weight: np.ndarray | None,
    censoring: np.ndarray | None,
    draws: int | None,
) -> Measurements:
    classes, steps = pred.classes, any(part.steps for part in first_components(pred))
    # Rows share a stream with no user's seed, so data simulated from seed 0 are independent of it.
    uniform = np.random.default_rng([0, 0x917]).random(y.shape)

    def summarise(chunk: Marginals, rows: slice) -> np.ndarray:
        step = 1 if draws is None else sum(map(len, chunk.weights)) // draws
        rough = chunk.every(step) if step > 1 else chunk
        sides = None if censoring is None else censoring[rows]
        if classes is None:
            mean, spread, noise = rough.moments
            pit = rough.pit(y[rows], uniform[rows], sides)
            figures = [mean if rough is chunk else chunk.mean(), spread, noise, pit]
            figures += [rough.mass(np.zeros((1, 1)))] if steps else []
        else:
            mean = chunk.mean()
            figures = [mean, rough.average(lambda part: (part.expectation() - mean) ** 2)]
        log_density = np.broadcast_to(rough.log_density(y[rows], sides)[:, None], mean.shape)
        return np.stack([log_density, *figures], axis=-1)

    log_density, mean, spread, *others = np.moveaxis(by_chunk(pred, summarise), -1, 0)
    weight = np.ones(len(pred)) if weight is None else np.asarray(weight, float)
    found = Measurements(y, weight, log_density[:, 0], mean, spread, *others)
    if classes is not None:
        one_hot = 1.0 * (y == np.arange(len(classes)))
        return replace(found, y=one_hot, classes=tuple(map(str, classes)))
    return replace(found, steps=steps, censored=None if censoring is None else censoring != 0)


def gather_held_out(
    pred: Predictive,
    y: Any,
    weight: np.ndarray | None = None,
    censoring: np.ndarray | None = None,
    *,
    seed: int = 0,
    level: float | None = None,
    crps: bool = False,
) -> Measurements:
    """With the parts that only make sense on unseen rows, and with intervals at any `level`."""
    found = gather(pred, y, weight, censoring)
    first, second = map(pred.log_prob, pred._sample(2, seed=0x917 + seed))
    with np.errstate(invalid="ignore"):
        surprise = np.nan_to_num(np.stack([first - found.log_density, first - second], axis=1))
    if censoring is not None:  # The chance of a bound is no match for the density of a value.
        surprise[censoring.any(axis=1)] = 0
    most = _MOST_SURPRISE * found.targets  # One wild row should not decide the verdict.
    found = replace(found, surprise=surprise.clip(-most, most), index=row_labels(pred))
    if found.pit is None:
        return found
    if pred._conformal is not None:
        found = replace(found, inside=covered(pred, y, LEVEL, censoring))
    if level is not None:
        lower, upper = (end.reshape(found.y.shape) for end in pred.interval(level))
        found = replace(found, lower=lower, upper=upper, within=covered(pred, y, level, censoring))
    return replace(found, crps=np.asarray(scores.crps(pred, y, pointwise=True))) if crps else found


def breakdown(pred: Predictive) -> str | None:
    """Why the prediction itself is unusable, whatever y is; None if it is sound."""
    try:
        by_chunk(pred, lambda chunk, rows: np.empty(0))
    except PosterityError as error:
        return str(error).split(". ")[0]
    return None


def unless_broken(pred: Predictive, rows: Any, draws: int | None = None) -> Measurements | None:
    """For rows that are known to be valid, so that any refusal is the prediction's fault."""
    try:
        with np.errstate(all="ignore"):
            return gather(pred, rows.y, rows.weight, rows.censoring, draws=draws)
    except PosterityError:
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
        zero=mixed([member.zero for member in members]),
    )


def joined(parts: Sequence[Measurements]) -> Measurements:
    """The measurements of several sets of rows, end to end."""
    if any(part.censored is not None for part in parts):  # A part may have no censored row.
        parts = [
            replace(part, censored=np.zeros(part.y.shape, bool)) if part.censored is None else part
            for part in parts
        ]
    whole: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].arrays()
    }
    return replace(parts[0], **whole)


def score_columns(members: Sequence[Measurements | None], prefix: str) -> dict[str, np.ndarray]:
    """One column a score; NaN for a member whose prediction broke down."""
    lines = [{} if member is None else member.scores() for member in members]
    names = dict.fromkeys(name for one in lines for name in one)
    return {f"{prefix}_{k}": np.array([one.get(k, np.nan) for one in lines]) for k in names}
