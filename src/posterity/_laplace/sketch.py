"""Laplace for a softmax over so many classes, such as a vocabulary, that no Jacobian can be formed.

The curvature needs only Jᵀ Λ J, for the softmax's Fisher information Λ. A random vector s with
E[s sᵀ] = Λ gives g = Jᵀ s in one backward pass, and E[g gᵀ] is that curvature. Positions get
independent vectors, so one pass serves all of an example's.

A prediction needs only draws of the logits, f + J δ, and each takes one forward pass.
"""

import math
import zlib
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import special

from posterity._laplace.batches import Batch
from posterity._laplace.inputs import Tree, leaves
from posterity._laplace.jacobian import Jacobian
from posterity._laplace.linearised import PASSES_AT_ONCE, Linearised
from posterity._laplace.memory import gigabytes

Array = np.ndarray

PASSES = 16
"""Random vectors for each example."""
MOST_DRAWS = 32
"""Of a prediction. They come in mirrored pairs."""
SCORING_DRAWS = 8
"""For tuning and checks, which average over many positions."""
_LEAST_SCORED = 32


def seeds(batch: Batch, logits: Array, seed: int) -> Iterator[Array]:
    """`PASSES` vectors for each example, a few at a time: (examples, passes, its outputs).

    For random signs z, s = √p z − p (√p · z) has the covariance diag(p) − p pᵀ. That is far less
    noisy than the gradient at a simulated label.
    """
    probs = special.softmax(logits.astype(np.float32), axis=1)
    probs = probs.reshape(len(batch), 1, batch.positions, -1)
    roots, sizes = np.sqrt(probs), np.sqrt(batch.rows.weight / PASSES, dtype=np.float32)
    # The signs depend on the example alone, so every pass and any batching give the same.
    streams = [
        np.random.default_rng(
            [seed, *(zlib.crc32(leaf[i].tobytes()) for leaf in leaves(batch.inputs))]
        )
        for i in range(len(batch))
    ]
    for _ in range(PASSES // PASSES_AT_ONCE):
        shape = PASSES_AT_ONCE, *probs.shape[2:]
        found = roots * np.stack(
            [2 * rng.integers(2, size=shape, dtype=np.int8) - 1 for rng in streams]
        )
        found -= probs * found.sum(axis=-1, keepdims=True)
        found *= sizes.reshape(len(batch), 1, -1, 1)
        yield found.reshape(len(batch), PASSES_AT_ONCE, -1)


def gradients(point: Linearised, inputs: Tree, groups: Iterable[Array]) -> Jacobian:
    """Jᵀ s for groups of seeds, as a Jacobian of one output, with a row for each seed."""
    paths, tile = list(point.subset.shapes), point.cost(inputs).tile
    parts = [point.factors(inputs, paths, group, tile)[1] for group in groups]
    blocks = []
    for path in paths:
        joined = np.concatenate([part[path].gradients for part in parts], axis=1)
        blocks.append(point.block(path, parts[0][path]._replace(gradients=joined), width=1))
    return Jacobian(tuple(blocks))


def moves(
    point: Linearised, inputs: Tree, shifts: Iterable[Array], rows: Array
) -> tuple[Array, list[Array]]:
    """The logits at some rows of a tile, and for each shift of the weights, how far they move."""
    cost, found = point.cost(inputs), list[Array]()
    point.check_passes(cost.numbers)
    for group in shifts:
        for few in np.array_split(group, math.ceil(len(group) / PASSES_AT_ONCE)):
            logits, tangents = point.tangents(inputs, point.subset.unflatten(few), cost.tile)
            found += list(tangents[:, rows])
    return logits[rows], found


def drawn(logits: Array, moved: list[Array], rows: Array | slice = slice(None)) -> Array:
    """(draws, rows, classes) from `moves`, in mirrored pairs."""
    half = np.stack([move[rows] for move in moved])
    return np.concatenate([logits[rows] + half, logits[rows] - half])


def most_scored(point: Linearised) -> int | None:
    """How many positions' draws the budget holds, with the copies that scoring them makes."""
    if not point.sketched:
        return None
    return max(
        _LEAST_SCORED, int(point.memory_gb / gigabytes(3 * SCORING_DRAWS * point.heads.width))
    )
