"""What the other layers do with a predictive distribution, kept off its public face."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from posterity._errors import PosterityError
from posterity._predictive import checks
from posterity._predictive.chunks import Source
from posterity._predictive.component import Array, Component
from posterity._predictive.marginals import Marginals
from posterity._predictive.predictive import Joint, Predictive
from posterity._predictive.sums import Quantity, by_row, expected, sums_by_draw

Transform = Callable[[list[Component], slice], Sequence[Component]]


def transform(pred: Predictive, fn: Transform, **overrides: Any) -> Predictive:
    """Apply ``fn(components, rows)`` lazily to each chunk.

    ``overrides`` replace ``classes``, ``outside``, ``index`` or ``target_names``. Conformal scores
    are kept: they hold through a change of units, and must be computed again after any other.
    """
    source = functools.partial(_transformed, pred._chunks.source, fn)
    joint = pred._joint and functools.partial(_transformed_jointly, pred._joint, fn, overrides)
    labels = _labels(pred) | overrides
    result = Predictive(source, len(pred), draw_weights(pred), joint=joint, **labels)
    result._conformal = pred._conformal
    return result


def mix(predictives: Sequence[Predictive], weights: ArrayLike) -> Predictive:
    """The mixture of predictions of the same rows, with one weight each. Not conformal."""
    shares = checks.simplex(weights)
    if len(shares) != len(predictives):
        raise PosterityError(
            f"{len(predictives)} predictions need as many weights, not {len(shares)}."
        )
    if len({len(pred) for pred in predictives}) > 1:
        raise PosterityError("Only predictions of the same rows can be mixed.")
    named = [pred._classes for pred in predictives if pred._classes is not None]
    if any(not np.array_equal(named[0], classes) for classes in named):
        raise PosterityError("Only predictions with the same classes, in one order, can be mixed.")
    labels: dict[str, Any] = {}
    for pred in reversed(predictives):
        labels |= {key: value for key, value in _labels(pred).items() if value is not None}
    labels["outside"] = functools.partial(_outside_any, [pred._outside for pred in predictives])
    if any(pred._joint for pred in predictives):
        labels["joint"] = functools.partial(_mixed_jointly, predictives, shares)
    return Predictive(
        functools.partial(_joined, [pred._chunks.source for pred in predictives]),
        len(predictives[0]),
        np.concatenate([s * draw_weights(p) for s, p in zip(shares, predictives, strict=True)]),
        **labels,
    )


def jointly(pred: Predictive, count: int, seed: int = 0) -> Predictive:
    """Under draws that each fix the whole function: its own, or else ``count`` new ones."""
    return pred._jointly(count, seed)


def draw_weights(pred: Predictive) -> Array:
    """``(draws,)``, summing to 1."""
    return pred._chunks.weights.copy()


def draw_means(pred: Predictive, quantity: Quantity = expected) -> Array:
    """``(draws, rows, targets or classes)``: conditional means or probabilities, all in memory."""
    chunks = [by_row(parts, quantity) for _, parts in pred._chunks.components()]
    return np.concatenate(chunks).swapaxes(0, 1)


def draw_sums(pred: Predictive, quantity: Quantity, weights: Array, groups: Array) -> Array:
    """``(..., groups, draws, targets or classes)``. See `sums_by_draw`."""
    return sums_by_draw(pred._chunks, quantity, weights, groups)


def draw_noise(pred: Predictive) -> Array:
    """``(draws, rows, targets)``: the sd of the noise under each draw."""
    pred._need_numbers("The noise sd")
    chunks = [
        np.concatenate([np.broadcast_to(part.variances()[1], part.shape) for part in parts])
        for _, parts in pred._chunks.components()
    ]
    return np.sqrt(np.concatenate(chunks, axis=1))


def observed(pred: Predictive, y: ArrayLike) -> Array:
    """y checked: ``(rows, targets)`` numbers, or ``(rows, 1)`` positions of classes."""
    return pred._observed(y)


def first_components(pred: Predictive) -> list[Component]:
    """Those of the first rows, which tell the family."""
    return pred._chunks.first


def by_chunk(pred: Predictive, fn: Callable[[Marginals, slice], Array]) -> Array:
    """``fn(marginals, rows)`` in one pass, joined along the rows."""
    return pred._chunks.collect(fn)


def log_prob(pred: Predictive, y: ArrayLike, censoring: Array | None = None) -> Array:
    """``(rows,)``. A censored value counts by the probability of lying beyond it."""
    return pred._log_prob(y, censoring)


def log_prob_by_draw(pred: Predictive, y: ArrayLike, censoring: Array | None = None) -> Array:
    """``(draws, rows)``, all in memory."""
    return np.concatenate(list(pred._by_draw(y, censoring)), axis=1)


def row_labels(pred: Predictive) -> Array:
    """The index of the frame that was predicted, or else positions."""
    return np.arange(len(pred)) if pred._index is None else np.asarray(pred._index)


def target_names(pred: Predictive) -> list[Any] | None:
    return pred._target_names


def is_classification(pred: Predictive) -> bool:
    return pred._is_classification


def pit(pred: Predictive, y: ArrayLike, seed: int = 0, censoring: Array | None = None) -> Array:
    """The CDF at y, so uniform if the prediction is right. See `Marginals.pit`."""
    pred._need_numbers("The probability integral transform")
    y = pred._observed(y)
    u = np.random.default_rng(seed).random(y.shape)
    sides = np.zeros(y.shape) if censoring is None else censoring
    return pred._out(by_chunk(pred, lambda chunk, rows: chunk.pit(y[rows], u[rows], sides[rows])))


def covered(pred: Predictive, y: ArrayLike, level: float, censoring: Array | None = None) -> Array:
    """``(rows, targets)``: whether the interval holds y.

    For a censored value it is the predicted chance of that, given the side that the truth is on.
    """
    pred._need_numbers("coverage")
    y = pred._observed(y)
    lower, upper = (end.reshape(y.shape) for end in pred.interval(level))
    inside = ((lower <= y) & (y <= upper)).astype(float)
    if censoring is None:
        return inside
    below, at, through = (
        pred.cdf(x).reshape(y.shape) for x in (np.nextafter(lower, -np.inf), y, upper)
    )
    start, end = np.where(censoring > 0, at, 0.0), np.where(censoring > 0, 1.0, at)
    shared = np.maximum(np.minimum(end, through) - np.maximum(start, below), 0)
    chance = np.divide(shared, end - start, out=np.zeros(y.shape), where=end > start)
    return np.where(censoring == 0, inside, chance)


def _labels(pred: Predictive) -> dict[str, Any]:
    return {
        "classes": pred._classes,
        "outside": pred._outside,
        "index": pred._index,
        "target_names": pred._target_names,
        "unflatten": pred._unflatten,
    }


def _transformed(source: Source, fn: Transform, rows: slice) -> Sequence[Component]:
    return fn(list(source(rows)), rows)


def _transformed_jointly(
    joint: Joint, fn: Transform, overrides: dict[str, Any], count: int, rng: np.random.Generator
) -> Predictive:
    return transform(joint(count, rng), fn, **overrides)


def _mixed_jointly(
    predictives: Sequence[Predictive], shares: Array, count: int, rng: np.random.Generator
) -> Predictive:
    return mix([p._joint(count, rng) if p._joint else p for p in predictives], shares)


def _joined(sources: list[Source], rows: slice) -> list[Component]:
    return [part for source in sources for part in source(rows)]


def _outside_any(flags: list[Any]) -> Array | None:
    values = [flag() if callable(flag) else flag for flag in flags]
    known = [value for value in values if value is not None]
    return np.any(known, axis=0) if known else None
