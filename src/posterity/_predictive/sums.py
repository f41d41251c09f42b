"""Weighted sums over groups of rows, under each draw. Totals, effects and contrasts share them."""

from collections.abc import Callable, Sequence

import numpy as np

from posterity._predictive.chunks import Chunks
from posterity._predictive.component import Array, Component

Quantity = Callable[[Component], Array]
"""What is summed: a value for each draw, row and target, such as E[y]."""


def expected(part: Component) -> Array:
    return part.mean_draws()


def add_by_group(sums: Array, values: Array, weights: Array, groups: Array) -> None:
    """Add each row of ``values``, times its weight, to the row of ``sums`` that its group numbers.

    A row of weight zero is left out, even if its values are infinite.
    """
    from scipy import sparse  # slow to import, and a plain prediction has no use for it

    used = np.flatnonzero(weights)
    present, place = np.unique(groups[used], return_inverse=True)
    adding = sparse.csr_array((weights[used], (place, used)), (len(present), len(values)))
    added = adding @ values.reshape(len(values), -1)
    sums[present] += added.reshape(len(present), *values.shape[1:])


def by_row(parts: Sequence[Component], quantity: Quantity) -> Array:
    """``(rows, draws, targets)``"""
    values = [np.broadcast_arrays(quantity(p), np.empty(p.shape, bool))[0] for p in parts]
    return np.concatenate(values).swapaxes(0, 1)


def sums_by_draw(chunks: Chunks, quantity: Quantity, weights: Array, groups: Array) -> Array:
    """``(..., groups, draws, targets)``, from ``weights`` shaped ``(..., rows)``.

    Rows are read a chunk at a time, so memory does not grow with them.
    """
    sums = None
    for rows, parts in chunks.components():
        values = np.ascontiguousarray(by_row(parts, quantity))
        if sums is None:
            sums = np.zeros((*weights.shape[:-1], int(groups.max()) + 1, *values.shape[1:]))
        for which in np.ndindex(weights.shape[:-1]):
            add_by_group(sums[which], values, weights[which][rows], groups[rows])
    assert sums is not None
    return sums
