"""The process's covariance, fitted by its exact marginal likelihood.

k(x, x') = amplitude × bump(r²) + slope × lines(x)·lines(x') + 1, and white noise. Here
r² = Σ (x_j − x'_j)² / length_j², and the bump is Matérn's of order 5/2 or a Gaussian.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

# The exact likelihood costs the cube of the rows, so it is summed over a few blocks of them.
_ROWS_A_BLOCK, _MOST_BLOCKS = 250, 2
_MOST_EVALUATIONS = 30
# Of the target's variance. Less would leave the covariance matrix singular to rounding.
_LEAST_NOISE = 1e-6
_JITTER = 1e-9


class Sample(NamedTuple):
    """Training rows, each array with a row for each. Inputs and target are about unit size."""

    places: np.ndarray
    lines: np.ndarray
    y: np.ndarray
    weight: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Sample":
        return Sample(*(array[rows] for array in self))


@dataclass(frozen=True, eq=False)
class Kernel:
    lengths: np.ndarray
    """For each input."""
    amplitude: float
    slope: float
    noise: float
    """These three are variances."""
    smooth: bool
    """Whether the bump is a Gaussian."""

    def loss(self, block: Sample) -> tuple[float, np.ndarray, np.ndarray]:
        """Minus the log marginal likelihood, up to a constant, and its gradients by the logarithms
        of the lengths and of the three variances.

        With α = K⁻¹y, the gradient by an entry of K is (K⁻¹ − ααᵀ) / 2 (Rasmussen & Williams 2006,
        eq. 5.9). The chain rule then goes through r², whose gradient by a log length is −2 times
        that input's share of it.
        """
        scaled = block.places / self.lengths
        norms = np.sum(scaled**2, axis=1)
        squares = np.maximum(norms[:, None] + norms - 2 * scaled @ scaled.T, 0)
        # `fall` is −2 times the bump's derivative by r². The bound spares slow subnormal numbers.
        if self.smooth:
            bump = fall = np.exp(-np.minimum(squares / 2, 50))
        else:
            r = np.minimum(np.sqrt(5 * squares), 50)
            decay = np.exp(-r)
            bump, fall = (1 + r + r**2 / 3) * decay, 5 / 3 * (1 + r) * decay
        # The search may try a huge amplitude, whose rounding errors would swamp the least noise.
        bump = bump + _JITTER * np.eye(len(bump))
        lines, noise = block.lines @ block.lines.T, self.noise / block.weight
        matrix = self.amplitude * bump + self.slope * lines + 1 + np.diag(noise)
        root = linalg.cholesky(matrix, lower=True, check_finite=False)
        inverse = linalg.lapack.dpotri(root, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        solved = inverse @ block.y
        by_entry = (inverse - np.outer(solved, solved)) / 2
        pull = self.amplitude * by_entry * fall
        by_length = 2 * (pull.sum(axis=1) @ scaled**2 - np.sum(scaled * (pull @ scaled), axis=0))
        by_variance = [
            self.amplitude * np.vdot(by_entry, bump),
            self.slope * np.vdot(by_entry, lines),
            np.diag(by_entry) @ noise * (1 - _LEAST_NOISE / self.noise),
        ]
        return solved @ block.y / 2 + np.log(np.diag(root)).sum(), by_length, np.array(by_variance)


def fit_kernel(sample: Sample, owners: np.ndarray, rng: np.random.Generator) -> Kernel:
    """The posterior mode, with the likelier bump. Inputs with one owner share a length."""
    from scipy import optimize  # slow to import, and a prediction has no use for it

    # Exact copies of a row would be taken as proof that there is no noise.
    some = rng.permutation(len(sample.y))[: 2 * _ROWS_A_BLOCK * _MOST_BLOCKS]
    first = np.unique(np.c_[sample.places[some], sample.y[some]], axis=0, return_index=True)[1]
    order = some[np.sort(first)][: _ROWS_A_BLOCK * _MOST_BLOCKS]
    blocks = list(map(sample.take, np.array_split(order, -(-len(order) // _ROWS_A_BLOCK))))
    # Normal priors on the logarithms. Distances grow as the root of the number of columns, so the
    # lengths should too (Hvarfner, Hellsten & Nardi 2024).
    columns = owners.max() + 1
    centre = np.r_[np.full(columns, np.log(2 * np.sqrt(columns))), 1, np.log(0.1 / columns), -4]
    sd = np.r_[np.full(columns, 1.5), 3, 3, 3]

    def kernel(logs: np.ndarray, smooth: bool) -> Kernel:
        *lengths, amplitude, slope, noise = np.exp(logs)
        return Kernel(np.array(lengths)[owners], amplitude, slope, noise + _LEAST_NOISE, smooth)

    def loss(logs: np.ndarray, smooth: bool) -> tuple[float, np.ndarray]:
        value, gradient = np.sum(((logs - centre) / sd) ** 2) / 2, (logs - centre) / sd**2
        for block in blocks:
            part, by_length, by_variance = kernel(logs, smooth).loss(block)
            value += part
            gradient += np.r_[np.bincount(owners, by_length), by_variance]
        return value, gradient

    def mode(start: np.ndarray, smooth: bool) -> optimize.OptimizeResult:
        bounds = np.column_stack([centre - 4 * sd, centre + 4 * sd])
        options = {"maxfun": _MOST_EVALUATIONS, "ftol": 1e-4}
        return optimize.minimize(
            loss, start, (smooth,), "L-BFGS-B", jac=True, bounds=bounds, options=options
        )

    rough = mode(centre, False)
    smooth = mode(rough.x, True)
    return kernel(smooth.x, True) if smooth.fun < rough.fun else kernel(rough.x, False)
