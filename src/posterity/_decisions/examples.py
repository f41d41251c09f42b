"""Choose among a network's own inputs: images, token dicts, or a loader of them.

Joint draws at all of them would cost far more than a prediction. So each is first judged alone,
and only the best are drawn jointly.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from posterity._decisions import acquisition
from posterity._predictive import Categorical, Predictive, by_chunk, draw_means
from posterity._predictive.marginals import Marginals

if TYPE_CHECKING:
    from posterity._laplace.gaussian import LaplaceBelief
    from posterity._laplace.tiled import Tiled

_DRAWS = 128
_LIKELIEST = 8
_MOST_POSITIONS = 64
"""An example with more pixels or tokens than this is judged by a random sample of them."""
_LEAST_SHORTLIST, _SHORTLIST_A_CHOICE = 32, 8


def choose(
    belief: "LaplaceBelief", tiled: "Tiled", n: int, sign: int, target: Any, level: float, seed: int
) -> pd.DataFrame:
    """The predictions of the chosen examples, indexed by their places among the candidates."""
    from posterity._laplace import prediction  # It imports JAX.

    rng = np.random.default_rng(seed)
    tiled, shares = _sampled(tiled, rng)
    sizes = np.concatenate([wanted.sum(axis=1) for wanted in tiled.wanted])
    pred = prediction.linearised(belief.covariance, belief.link(), tiled)
    if belief.point.sketched:  # Its draws are joint already, and only a few classes' are kept.
        asked = acquisition.wanted_outputs(pred, belief.point.heads.width, target, sign)
        joint = by_chunk(pred, partial(_of_likeliest, np.array(asked)))
        mean, variance, kept = joint.mean(axis=1), joint.var(axis=1), list(range(joint.shape[2]))
    else:
        mean, variance = np.moveaxis(by_chunk(pred, _moments), -1, 0)
        kept = acquisition.wanted_outputs(pred, mean.shape[1], target, sign)
    noise = np.maximum(
        np.sqrt(mean) if pred.classes is not None else acquisition.noise_of(pred), 1e-12
    )
    # A sampled position stands for several, and so counts as if its noise were smaller.
    noise = noise[:, kept] * np.sqrt(np.repeat(shares, sizes))[:, None]
    starts = np.cumsum(sizes) - sizes
    if sign:
        hoped = sign * mean[:, kept[0]] + 2 * np.sqrt(variance[:, kept[0]])
        alone = np.add.reduceat(hoped, starts) / sizes
    else:
        alone = np.add.reduceat(np.log1p(variance[:, kept] / noise**2).sum(axis=1), starts)
    best = np.argsort(-alone, kind="stable")[: max(_LEAST_SHORTLIST, _SHORTLIST_A_CHOICE * n)]
    best = np.sort(best)

    if belief.point.sketched:
        draws = joint[np.isin(np.repeat(np.arange(len(sizes)), sizes), best)].swapaxes(0, 1)
    else:
        drawn = prediction.Drawn(belief.covariance, belief.link(), _DRAWS, int(rng.integers(2**63)))
        draws = draw_means(drawn.at(tiled.only(best)))[..., kept]
    # Each example's positions lie side by side, padded with places that teach nothing.
    real = np.arange(sizes[best].max()) < sizes[best, None]
    by_example = np.zeros((len(draws), *real.shape, len(kept)))
    by_example[:, real] = draws
    averages = by_example.sum(axis=2) / sizes[best, None]
    batch: acquisition.Batch
    if sign:
        batch = acquisition.Best(sign * averages[..., 0])
    else:
        scale = np.ones(by_example.shape[1:])
        scale[real] = noise[(starts[best, None] + np.arange(real.shape[1]))[real]]
        flat = by_example.reshape(len(draws), len(best), -1)
        batch = acquisition.Information(flat, scale.reshape(len(best), -1))
    # Two examples are near-copies if every draw of the function treats them alike.
    features = averages[:16].swapaxes(0, 1).reshape(len(best), -1)
    rows = best[acquisition.greedy(batch, n, features, np.zeros(features.shape[1], bool))]
    order = np.sort(rows)
    chosen = prediction.linearised(belief.covariance, belief.link(), tiled.only(order))
    return _described(chosen, np.repeat(order, sizes[order]), level).loc[rows]


def _moments(chunk: Marginals, rows: slice) -> np.ndarray:
    """(rows, targets or classes, 2): the mean of E[y], and its variance."""
    if not isinstance(chunk.parts[0], Categorical):
        return np.stack(chunk.moments[:2], axis=-1)
    mean = chunk.mean()
    return np.stack([mean, chunk.average(lambda part: (part.expectation() - mean) ** 2)], axis=-1)


def _of_likeliest(among: np.ndarray, chunk: Marginals, rows: slice) -> np.ndarray:
    """(rows, draws, classes): the probabilities of each row's likeliest few among these classes."""
    probs = chunk.parts[0].expectation()[..., among]
    count = min(_LIKELIEST, len(among))
    likeliest = np.argpartition(-probs.mean(axis=0), count - 1)[:, :count]
    return np.take_along_axis(probs, likeliest[None], axis=2).swapaxes(0, 1)


def _sampled(tiled: "Tiled", rng: np.random.Generator) -> tuple["Tiled", np.ndarray]:
    """At a few of each example's positions, padding aside; and the share of them that those are."""
    marks, shares = [], []
    for inputs, wanted in zip(tiled.tiles, tiled.wanted, strict=True):
        mask = inputs.get("attention_mask") if isinstance(inputs, dict) else None
        if mask is not None and mask.shape == wanted.shape:
            wanted = (mask != 0) | ~mask.any(axis=1, keepdims=True)
        kept = wanted
        if wanted.shape[1] > _MOST_POSITIONS:
            keys = rng.random(wanted.shape) + ~wanted
            kept = wanted & (keys < np.partition(keys, _MOST_POSITIONS)[:, [_MOST_POSITIONS]])
        marks.append(kept)
        shares.append(kept.sum(axis=1) / wanted.sum(axis=1))
    return replace(tiled, wanted=marks), np.concatenate(shares)


def _described(pred: Predictive, examples: np.ndarray, level: float) -> pd.DataFrame:
    """One row for each example: the average over its positions, if it has several."""
    frame = pred.to_frame(level)
    if frame.index.nlevels == 1:
        return frame.set_axis(examples)
    return frame.drop(columns="prediction", errors="ignore").groupby(examples).mean()
