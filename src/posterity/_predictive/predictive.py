"""The public predictive distribution."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from posterity._errors import PosterityError, warn
from posterity._pairing import warn_if_reordered
from posterity._predictive import checks, intervals
from posterity._predictive.chunks import Chunks, Source, chosen_draws
from posterity._predictive.component import Array, Component, log_sum_exp
from posterity._predictive.discrete import Categorical
from posterity._predictive.marginals import Marginals
from posterity._predictive.quantiles import quantile
from posterity._predictive.totals import Sums

if TYPE_CHECKING:
    import pandas as pd

_Statistics = dict[Hashable, Callable[[Marginals], Array]]
# Gives the same rows under so many joint draws of the function, where the source holds only each
# row's own law.
Joint = Callable[[int, np.random.Generator], "Predictive"]

_MOST_FUNCTIONS = 4096


class Predictive:
    """The distribution of new observations: a mixture over posterior draws.

    Get one from ``Posterior.predict`` or an estimator's ``predict_dist``. Arrays are shaped
    ``(rows,)`` for one target and ``(rows, targets)`` for several. Nothing is computed until it
    is asked for, and then in chunks of rows, so memory does not grow with rows × draws.
    """

    def __init__(
        self,
        source: Source,
        rows: int,
        weights: ArrayLike,
        *,
        classes: ArrayLike | None = None,
        outside: ArrayLike | Callable[[], ArrayLike | None] | None = None,
        index: Any = None,
        target_names: Sequence[Any] | None = None,
        joint: Joint | None = None,
        unflatten: Callable[[Array], Any] | None = None,
        width: int = 1,
    ) -> None:
        if rows < 1:
            raise PosterityError("There are no rows to predict. Pass at least one.")
        self._chunks = Chunks(source, int(rows), checks.simplex(weights), width)
        self._classes = None if classes is None else np.asarray(classes)
        self._outside = outside
        self._index = index
        self._target_names = None if target_names is None else list(target_names)
        self._joint = joint
        self._unflatten = unflatten
        self._conformal: Array | None = None
        self._results: dict[Hashable, Array] = {}

    def __len__(self) -> int:
        return self._chunks.rows

    def __repr__(self) -> str:
        facts = f"rows={len(self)}, draws={len(self._chunks.weights)}"
        if self._conformal is not None:
            facts += f", conformal_rows={len(self._conformal)}"
        try:
            parts = self._chunks.first
        except PosterityError as error:
            return f"<Predictive {facts}: {error}>"
        family = " + ".join(dict.fromkeys(type(part).__name__ for part in parts))
        members = ".probs, .entropy" if self._is_classification else ".mean, .std, .interval()"
        return f"<Predictive {family}, {facts}; see {members}, .log_prob(y), .to_frame()>"

    @property
    def mean(self) -> Array:
        """The mean of a new observation."""
        self._need_numbers("mean")
        (mean,) = self._compute(_MEAN)
        _report_infinite("mean", mean)
        return self._out(mean)

    @property
    def std(self) -> Array:
        """The sd of a new observation: ``std² = epistemic_std² + aleatoric_std²``."""
        return self._sd("std", self._moments("std")[..., 1:].sum(axis=-1))

    @property
    def epistemic_std(self) -> Array:
        """The sd of the conditional mean: the part that more data would reduce."""
        return self._sd("epistemic_std", self._moments("epistemic_std")[..., 1])

    @property
    def aleatoric_std(self) -> Array:
        """The root of the expected noise variance."""
        return self._sd("aleatoric_std", self._moments("aleatoric_std")[..., 2])

    def interval(
        self, level: float = 0.9, of: Literal["observation", "function"] = "observation"
    ) -> tuple[Array, Array]:
        """``(lower, upper)``, equal-tailed, for a new observation or for its conditional mean."""
        self._need_numbers("interval")
        (ends,) = self._compute(self._interval_statistic(level, of))
        return self._out(ends[..., 0]), self._out(ends[..., 1])

    def quantile(self, q: float | Sequence[float] | Array) -> Array:
        """The least y whose CDF reaches ``q``. A sequence of q adds a leading axis."""
        self._need_numbers("quantile")
        levels = [checks.probability(v, "q") for v in np.atleast_1d(q).tolist()]
        if not levels:
            raise PosterityError("q is empty. Pass at least one probability.")
        statistics: _Statistics = {("quantile", v): _quantile_statistic(v) for v in levels}
        self._compute(statistics)
        values = [self._out(self._results["quantile", v]) for v in levels]
        return np.stack(values) if np.ndim(q) else values[0]

    def cdf(self, y: ArrayLike) -> Array:
        """P(Y ≤ y), for each target on its own. A single number serves every row."""
        self._need_numbers("cdf")
        if np.ndim(y) == 0:
            y = np.full((len(self), self._chunks.width or 1), y)
        observed = self._observed(y)
        return self._out(self._chunks.collect(lambda mixture, rows: mixture.tail(observed[rows])))

    def log_prob(self, y: ArrayLike) -> Array:
        """``(rows,)``: the log density or mass of y, jointly over targets; labels for classes."""
        return self._log_prob(y, None)

    def _log_prob(self, y: ArrayLike, censoring: Array | None) -> Array:
        weights = self._chunks.weights[:, None]
        log_weights = np.log(weights, out=np.full(weights.shape, -np.inf), where=weights > 0)
        return np.concatenate([log_sum_exp(v + log_weights) for v in self._by_draw(y, censoring)])

    def sample(self, n: int, seed: int = 0) -> Array:
        """``(n, rows[, targets])`` observations or labels; each uses one draw for all its rows."""
        n = checks.positive_integer(n, "n")
        return self._jointly(n, seed)._sample(n, seed)

    def mean_draws(self, n: int, seed: int = 0) -> Array:
        """``(n, rows[, targets or classes])``: joint draws of E[y], as `sample` is of y."""
        n = checks.positive_integer(n, "n")
        joint = self._jointly(n, seed)
        draws = chosen_draws(joint._chunks.weights, n, np.random.default_rng(seed))
        means = np.concatenate([means[draws] for means in joint._means()], axis=1)
        return means[..., 0] if means.shape[2] == 1 else means

    def total(
        self, weights: ArrayLike | None = None, by: ArrayLike | None = None, *, seed: int = 0
    ) -> "Predictive":
        """The distribution of the sum of these rows; for classes, of each class's count.

        It carries the uncertainty that the rows share, and each row's own noise. Its mean is the
        sum of their means. Unless the noise is Gaussian, its quantiles come from simulation and
        its `log_prob` is an estimate. It has no conformal guarantee.

        Args:
            weights: A factor for each row, in order. ``1 / rows`` gives the average.
            by: A label for each row, in order. The result has a row for each label, sorted, and
                they are the index of its `to_frame`.
        """
        warn_if_reordered(self._index, weights=weights, by=by)
        return total_of([(self, weights, by)], len(self), seed)

    def _jointly(self, count: int, seed: int) -> "Predictive":
        """These rows under draws that each fix the whole function."""
        joint = self
        if self._joint is not None:
            joint = self._joint(min(count, _MOST_FUNCTIONS), np.random.default_rng([seed, 1]))
        if len(self) > 1 and any(np.any(getattr(p, "loc_sd", 0)) for p in joint._chunks.first):
            warn(
                "This model, saved by an earlier version, treats part of the rows' uncertainty as "
                "independent, so a total over rows varies too little. Fit it again."
            )
        return joint

    def _sample(self, n: int, seed: int) -> Array:
        weights, rng = self._chunks.weights, np.random.default_rng(seed)
        draws = chosen_draws(weights, n, rng)
        streams = rng.spawn(len(self._chunks.first))
        classes = self.classes
        width = 1 if classes is not None else self._chunks.width or 1
        result = np.empty((n, len(self), width))
        for rows, parts in self._chunks.components():
            start = 0
            for part, stream in zip(parts, streams, strict=True):
                chosen = (start <= draws) & (draws < start + part.shape[0])
                result[chosen, rows] = part.sample(stream, draws[chosen] - start).swapaxes(0, 1)
                start += part.shape[0]
        result = result[..., 0] if width == 1 else result
        return result if classes is None else classes[result.astype(int)]

    @property
    def classes(self) -> Array | None:
        """The labels, in the order of the columns of `probs`; None for a numeric target."""
        if not self._is_classification:
            return None
        width = self._chunks.first[0].shape[2]
        if self._classes is not None and len(self._classes) != width:
            raise PosterityError(f"{len(self._classes)} labels were given for {width} classes.")
        return np.arange(width) if self._classes is None else self._classes.copy()

    @property
    def probs(self) -> Array:
        """``(rows, classes)`` probabilities."""
        return self._class_statistics("probs")[0].copy()

    def prediction_set(self, level: float = 0.9) -> Array:
        """Boolean ``(rows, classes)``: the likeliest classes, as few as hold ``level`` in all.

        After conformal calibration the sets are instead just large enough to hold the true class
        in at least that share of rows like those that were held back. No set is empty.
        """
        self._need_classes("prediction_set")
        level, ahead = checks.probability(level, "level"), intervals.probability_ahead(self.probs)
        if self._conformal is None:
            return ahead < level * (1 - 1e-12)
        return ahead <= intervals.threshold(self._conformal, level)

    @property
    def entropy(self) -> Array:
        """The entropy of `probs`, in nats."""
        return special.entr(self._class_statistics("entropy")[0]).sum(axis=1)

    @property
    def mutual_information(self) -> Array:
        """The part of `entropy` that comes from disagreement between draws."""
        expected = self._class_statistics("mutual_information")[1].sum(axis=1)
        return np.maximum(self.entropy - expected, 0)

    @property
    def outside(self) -> Array | None:
        """Whether each row lies outside the training data; None where that is not known."""
        if callable(self._outside):
            self._outside = self._outside()
        return None if self._outside is None else np.array(self._outside, dtype=bool)

    def unflatten(self, values: ArrayLike) -> Any:
        """Any result by row, such as `std` or `probs`, in the shape of the network's outputs.

        Leading axes, such as those of `interval` and `sample`, stay in front. Examples that differ
        in shape come as a list. A table's results are returned as they are.
        """
        array, rows = np.asarray(values), len(self)
        by_column = array.shape[-2:] == (rows, self._chunks.width)
        if not (by_column or array.shape[-1:] == (rows,)):
            raise PosterityError(
                f"values has shape {array.shape}. Pass a result of this prediction, which has "
                f"{rows:,} rows."
            )
        if self._unflatten is None:
            return array
        return self._unflatten(array if by_column else array[..., None])

    def to_frame(self, level: float = 0.9) -> "pd.DataFrame":
        """One row for each prediction; ``level`` is that of ``lower`` and ``upper``."""
        import pandas as pd

        classes = self.classes
        columns = self._number_columns(level) if classes is None else self._class_columns(classes)
        if (outside := self.outside) is not None:
            columns["outside"] = outside
        return pd.DataFrame(columns, index=self._index)

    def _number_columns(self, level: float) -> dict[str, Array]:
        self._compute(_MEAN | _MOMENTS | self._interval_statistic(level, "observation"))
        lower, upper = self.interval(level)
        columns = {
            "mean": self.mean,
            "std": self.std,
            "lower": lower,
            "upper": upper,
            "epistemic_std": self.epistemic_std,
            "aleatoric_std": self.aleatoric_std,
        }
        if lower.ndim == 1:
            return columns
        names = self._target_names or [f"y{i}" for i in range(lower.shape[1])]
        if not len({str(name) for name in names}) == len(names) == lower.shape[1]:
            raise PosterityError(f"{lower.shape[1]} targets need one distinct name each: {names}.")
        return {f"{name}_{k}": v[:, i] for i, name in enumerate(names) for k, v in columns.items()}

    def _class_columns(self, classes: Array) -> dict[str, Array]:
        probs = self.probs
        return {
            "prediction": classes[probs.argmax(axis=1)],
            **{f"prob_{label}": probs[:, i] for i, label in enumerate(classes)},
            "entropy": self.entropy,
            "mutual_information": self.mutual_information,
        }

    @property
    def _is_classification(self) -> bool:
        return self._classes is not None or isinstance(self._chunks.first[0], Categorical)

    def _need_numbers(self, what: str) -> None:
        if self._is_classification:
            raise PosterityError(
                f"{what} needs a numeric target, and this prediction is of classes. Use probs, "
                "entropy or mutual_information, and score with log_density, accuracy, brier or ece."
            )

    def _need_classes(self, what: str) -> None:
        if not self._is_classification:
            raise PosterityError(
                f"{what} needs classes, and this prediction is of numbers. Use mean, std or "
                "interval, and score with log_density, rmse, crps or coverage."
            )

    def _compute(self, statistics: _Statistics) -> list[Array]:
        """Cached results by row; those that are missing share one pass over the source."""
        pieces: dict[Hashable, list[Array]] = {k: [] for k in statistics if k not in self._results}
        if pieces:
            for _, mixture in self._chunks.marginals():
                for key, found in pieces.items():
                    found.append(statistics[key](mixture))
            self._results |= {key: np.concatenate(found) for key, found in pieces.items()}
        return [self._results[key] for key in statistics]

    def _moments(self, what: str) -> Array:
        self._need_numbers(what)
        return self._compute(_MEAN | _MOMENTS)[1]

    def _sd(self, what: str, variance: Array) -> Array:
        _report_infinite(what, variance)
        return self._out(np.sqrt(variance))

    def _class_statistics(self, what: str) -> list[Array]:
        self._need_classes(what)
        return self._compute({"probs": _probs, "draw_entropy": _draw_entropy})

    def _interval_statistic(self, level: float, of: str) -> _Statistics:
        level = checks.probability(level, "level")
        if of not in ("observation", "function"):
            raise PosterityError(f'of must be "observation" or "function"; got {of!r}.')
        if of == "observation" and self._conformal is not None:
            limit = intervals.threshold(self._conformal, level)
            return {(of, level): lambda mixture: intervals.interval(mixture, limit)}

        def ends(mixture: Marginals) -> Array:
            mixture = mixture.function() if of == "function" else mixture
            return np.stack([quantile(mixture, (1 + s * level) / 2) for s in (-1, 1)], axis=-1)

        return {(of, level): ends}

    def _observed(self, y: ArrayLike) -> Array:
        """y as ``(rows, targets)`` numbers, or ``(rows, 1)`` class indices."""
        warn_if_reordered(self._index, y=y)
        if (classes := self.classes) is not None:
            return checks.class_indices(y, len(self), classes)
        return checks.observations(y, len(self), self._chunks.width, self._target_names)

    def _means(self) -> Iterator[Array]:
        """``(draws, rows of one chunk, targets or classes)``."""
        for _, parts in self._chunks.components():
            yield np.concatenate([part.mean_draws() for part in parts])

    def _by_draw(self, y: ArrayLike, censoring: Array | None = None) -> Iterator[Array]:
        """Log densities ``(draws, rows of one chunk)``."""
        observed = self._observed(y)
        for rows, parts in self._chunks.components():
            with np.errstate(over="ignore"):
                if censoring is None or not censoring[rows].any():
                    by_part = [part.log_density(observed[rows]) for part in parts]
                else:
                    by_part = [
                        p.censored_log_density(observed[rows], censoring[rows]) for p in parts
                    ]
            values = np.concatenate(by_part)
            expected = (len(self._chunks.weights), rows.stop - rows.start)
            if values.shape != expected:
                raise PosterityError(
                    f"log_prob must give (draws, rows) = {expected}, not {values.shape}."
                )
            yield values

    @staticmethod
    def _out(values: Array) -> Array:
        """A copy, so that the caller cannot alter the cache, without a lone target axis."""
        return (values[:, 0] if values.shape[1] == 1 else values).copy()


def total_of(
    batches: Iterable[tuple[Predictive, ArrayLike | None, ArrayLike | None]],
    rows: int,
    seed: int = 0,
) -> Predictive:
    """`Predictive.total` over one model's ``(prediction, weights, by)``, about ``rows`` in all."""
    sums, joint = Sums(rows, np.random.default_rng(seed)), None
    for pred, weights, by in batches:
        joint = pred._jointly(_MOST_FUNCTIONS, seed)  # One seed, so the batches share their draws.
        mean = pred.probs if pred._is_classification else pred.mean.reshape(len(pred), -1)
        sums.add(joint._chunks, mean, weights, by)
    if joint is None:
        raise PosterityError("There are no rows to sum. Pass at least one.")
    law, labels = sums.result(joint._chunks.weights)
    names = pred._target_names if pred.classes is None else pred.classes.tolist()
    return Predictive(
        partial(_rows_of, law), len(labels), joint._chunks.weights, index=labels, target_names=names
    )


def _rows_of(law: Component, rows: slice) -> list[Component]:
    return [law.map(lambda a: a[..., rows, :])]


_MEAN: _Statistics = {"mean": Marginals.mean}
_MOMENTS: _Statistics = {"moments": lambda mixture: np.stack(mixture.moments, axis=-1)}


def _quantile_statistic(q: float) -> Callable[[Marginals], Array]:
    return lambda mixture: quantile(mixture, q)


def _probs(mixture: Marginals) -> Array:
    probs = mixture.average(lambda part: part.expectation())
    return probs / probs.sum(axis=1, keepdims=True)  # logits were normalised in float32


def _draw_entropy(mixture: Marginals) -> Array:
    return mixture.average(lambda part: special.entr(part.expectation()))


def _report_infinite(what: str, values: Array) -> None:
    if count := int((~np.isfinite(values)).any(axis=1).sum()):
        warn(
            f"{what} is infinite in {count} of {len(values)} rows, because the tails are too "
            "heavy (such as Student-t noise with df ≤ 2). Use interval() or quantile() there."
        )
