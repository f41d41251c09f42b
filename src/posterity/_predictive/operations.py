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
from posterity._predictive.mixture import Mixture
from posterity._predictive.predictive import Predictive

Transform = Callable[[list[Component], slice], Sequence[Component]]


def transform(pred: Predictive, fn: Transform, **overrides: Any) -> Predictive:
    """Apply ``fn(components, rows)`` lazily to each chunk.

    ``overrides`` replace ``classes``, ``outside``, ``index`` or ``target_names``. Conformal scores
    are kept: they hold through a change of units, and must be computed again after any other.
    """
    source = functools.partial(_transformed, pred._chunks.source, fn)
    result = Predictive(source, len(pred), draw_weights(pred), **_labels(pred) | overrides)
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
    return Predictive(
        functools.partial(_joined, [pred._chunks.source for pred in predictives]),
        len(predictives[0]),
        np.concatenate([s * draw_weights(p) for s, p in zip(shares, predictives, strict=True)]),
        **labels,
    )


def draw_weights(pred: Predictive) -> Array:
    """``(draws,)``, summing to 1."""
    return pred._chunks.weights.copy()


def draw_means(pred: Predictive) -> Array:
    """``(draws, rows, targets or classes)``: conditional means or probabilities, all in memory."""
    chunks = [
        np.concatenate([np.broadcast_to(part.expectation(), part.shape) for part in parts])
        for _, parts in pred._chunks.components()
    ]
    return np.concatenate(chunks, axis=1)


def log_prob_by_draw(pred: Predictive, y: ArrayLike) -> Array:
    """``(draws, rows)``, all in memory."""
    return np.concatenate(list(pred._by_draw(y)), axis=1)


def is_classification(pred: Predictive) -> bool:
    return pred._is_classification


def pit(pred: Predictive, y: ArrayLike, seed: int = 0) -> Array:
    """The CDF at y, drawn at random within any step, so uniform if the prediction is right."""
    pred._need_numbers("The probability integral transform")
    observed = pred._observed(y)
    u = np.random.default_rng(seed).random(observed.shape)

    def chunk(mixture: Mixture, rows: slice) -> Array:
        below = mixture.tail(np.nextafter(observed[rows], -np.inf))
        return below + u[rows] * (mixture.tail(observed[rows]) - below)

    return pred._out(pred._chunks.collect(chunk))


def _labels(pred: Predictive) -> dict[str, Any]:
    return {
        "classes": pred._classes,
        "outside": pred._outside,
        "index": pred._index,
        "target_names": pred._target_names,
    }


def _transformed(source: Source, fn: Transform, rows: slice) -> Sequence[Component]:
    return fn(list(source(rows)), rows)


def _joined(sources: list[Source], rows: slice) -> list[Component]:
    return [part for source in sources for part in source(rows)]


def _outside_any(flags: list[Any]) -> Array | None:
    values = [flag() if callable(flag) else flag for flag in flags]
    known = [value for value in values if value is not None]
    return np.any(known, axis=0) if known else None
