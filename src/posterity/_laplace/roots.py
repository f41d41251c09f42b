"""Square roots R of the curvature in each row's outputs, R Rᵀ."""

from dataclasses import dataclass

import numpy as np

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Root:
    array: Array
    """(rows, outputs, columns)"""

    def weighted(self, weight: Array) -> "Root":
        return Root(self.array * np.sqrt(weight, dtype=float)[:, None, None])

    def mix(self, gradients: Array) -> Array:
        """Rᵀ G for each row, from G shaped (rows, outputs, ...), in the type of G."""
        left = self.array.swapaxes(1, 2).astype(gradients.dtype, copy=False)
        flat = gradients.reshape(*gradients.shape[:2], -1)
        mixed = left * flat if left.shape[2] == 1 else left @ flat
        return mixed.reshape(*mixed.shape[:2], *gradients.shape[2:])

    def squared(self) -> Array:
        return self.array @ self.array.swapaxes(1, 2)

    def total(self) -> Array:
        """Σ R Rᵀ over the rows."""
        return np.tensordot(self.array, self.array, ((0, 2), (0, 2)))


@dataclass(frozen=True, eq=False)
class SoftmaxRoot(Root):
    """Of w (diag(p) − p pᵀ), never written out: `array` is w p, shaped (rows, classes)."""

    probs: Array

    def weighted(self, weight: Array) -> Root:
        return SoftmaxRoot(self.array * weight[:, None], self.probs)

    def mix(self, gradients: Array) -> Array:
        flat = gradients.reshape(*gradients.shape[:2], -1)
        mixed = flat - self.probs.astype(flat.dtype)[:, None] @ flat
        mixed *= np.sqrt(self.array).astype(flat.dtype)[..., None]
        return mixed.reshape(gradients.shape)

    def squared(self) -> Array:
        return self.array[..., None] * (np.eye(self.probs.shape[1]) - self.probs[:, None])

    def total(self) -> Array:
        # The diagonal is summed from the rest, as 1 − p would cancel where p is nearly 1.
        between = self.array.T @ self.probs
        np.fill_diagonal(between, 0)
        return np.diag(between.sum(axis=1)) - between
