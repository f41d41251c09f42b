"""Sums of rows, gathered chunk by chunk.

Under one draw of the function the rows are independent, so their means and variances add. The
shape of their sum is Gaussian if they are, and is otherwise simulated.
"""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from posterity._errors import PosterityError
from posterity._predictive import chunks
from posterity._predictive.component import Array, Component, Parameter
from posterity._predictive.continuous import Normal
from posterity._predictive.discrete import Categorical
from posterity._predictive.sampled import Atoms, point_masses
from posterity._predictive.sums import add_by_group, by_row, expected

if TYPE_CHECKING:
    import pandas as pd

_SIMULATED_VALUES = 1e7
_FEWEST, _MOST = 1000, 20_000  # simulations of each sum


@dataclasses.dataclass(frozen=True, eq=False)
class Simulated(Atoms):
    """Simulations of a sum whose mean and noise variance are known exactly."""

    mean: Parameter
    noise: Parameter

    def parameters(self) -> dict[str, Array]:
        return {"samples": self.samples, "mean": self.mean, "noise": self.noise}

    def faults(self) -> dict[str, Array]:
        return {"non-finite sums": ~np.isfinite(self.samples)}

    def expectation(self) -> Array:
        return self.mean

    def variances(self) -> tuple[float, Array]:
        return 0.0, self.noise

    def function(self) -> Component:
        return point_masses(self)

    def marginal_log_density(self, y: Array) -> Array:
        """The mass of a value that recurs; elsewhere an estimate by a logistic kernel."""
        values = self.samples
        low, high = np.quantile(values, [0.1, 0.9], axis=(0, 1))
        width = np.where(high > low, high - low, 1.0) / 5 * (len(values) * values.shape[1]) ** -0.2
        z = np.abs(values - y) / width
        kernel = special.logsumexp(-z - 2 * np.log1p(np.exp(-z)), axis=0) - np.log(width * len(z))
        with np.errstate(divide="ignore"):
            return np.where((values == y).sum(axis=(0, 1)) > 20, np.log(self.mass(y)), kernel)


class Sums:
    """Running sums for each group. Memory grows with groups × simulations, and not with rows."""

    def __init__(self, rows: int, rng: np.random.Generator) -> None:
        self._simulations = int(np.clip(_SIMULATED_VALUES / max(rows, 1), _FEWEST, _MOST))
        self._rng = rng
        self._labels: pd.Index | None = None
        self._sums: dict[str, Array] = {}  # each with the groups on its first axis

    def add(
        self, joint: chunks.Chunks, mean: Array, weights: ArrayLike | None, by: ArrayLike | None
    ) -> None:
        """``mean`` is each row's exact one, which a sample of functions only estimates."""
        weights, groups = _weights(weights, joint.rows), self._groups(by, joint.rows)
        self._add("exact", mean, weights, groups)
        gaussian = all(isinstance(part, Normal) for part in joint.first)
        # Many classes or targets share the budget.
        simulations = max(_FEWEST, self._simulations // max(1, (joint.width or 1) // 4))
        repeats = 0 if gaussian else -(-simulations // len(joint.weights))
        for rows, parts in joint.components():
            w, g = weights[rows], groups[rows]
            self._add("mean", by_row(parts, expected), w, g)
            self._add("noise", by_row(parts, _noise), w**2, g)
            if isinstance(parts[0], Categorical):
                present, counts = _class_counts(parts, w, g, repeats, self._rng)
                self._add("samples", counts, np.ones(len(present)), present)
                continue
            step = max(1, chunks.ELEMENTS // sum(int(np.prod(part.shape)) for part in parts))
            for start in range(0, repeats, step):
                which = slice(start, min(start + step, repeats))
                values = [_simulated(part, which.stop - start, self._rng) for part in parts]
                self._add("samples", np.concatenate(values, axis=2), w, g, which, repeats)

    def result(self, draw_weights: Array) -> tuple[Component, "pd.Index"]:
        """The law of the sums, and their labels, in the labels' order."""
        assert self._labels is not None
        order = np.argsort(self._labels.factorize(sort=True, use_na_sentinel=False)[0])
        sums = {name: np.moveaxis(values[order], 0, -2) for name, values in self._sums.items()}
        with np.errstate(invalid="ignore"):
            gap = sums["exact"] - np.tensordot(draw_weights, sums["mean"], 1)
        mean = sums["mean"] + np.where(np.isfinite(gap), gap, 0)
        if "samples" in sums:
            return Simulated(sums["samples"], mean, sums["noise"]), self._labels[order]
        # Weights of zero leave a sum that is known exactly.
        return Normal(mean, np.sqrt(sums["noise"]).clip(1e-300)), self._labels[order]

    def _groups(self, by: ArrayLike | None, rows: int) -> Array:
        import pandas as pd

        if by is not None and np.shape(by) != (rows,):
            raise PosterityError(
                f"by has shape {np.shape(by)}. Give one label for each of the {rows} rows, such "
                "as a column of the table that was predicted."
            )
        labels = pd.Index(["total"]).repeat(rows) if by is None else pd.Index(by)
        known = labels[:0] if self._labels is None else self._labels
        codes, found = known.append(labels).factorize(use_na_sentinel=False)
        self._labels = found.rename(labels.name)
        return codes[len(known) :]

    def _add(
        self,
        name: str,
        values: Array,
        weights: Array,
        groups: Array,
        which: slice = slice(None),
        of: int | None = None,
    ) -> None:
        """Rows come first in ``values``. Its next axis may be only ``which`` ``of`` so many."""
        assert self._labels is not None
        shape = (of or values.shape[1], *values.shape[2:])
        sums = self._sums.get(name, np.zeros((0, *shape)))
        if new := len(self._labels) - len(sums):
            sums = self._sums[name] = np.concatenate([sums, np.zeros((new, *shape))])
        add_by_group(sums[:, which], values, weights, groups)


def _weights(weights: ArrayLike | None, rows: int) -> Array:
    try:
        array = np.ones(rows) if weights is None else np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise PosterityError(f"weights must be numbers, with none missing: {error}") from error
    if array.shape != (rows,) or not np.isfinite(array).all():
        raise PosterityError(
            f"weights must hold one finite number for each of the {rows} rows; got shape "
            f"{array.shape}, with {(~np.isfinite(array)).sum()} missing or infinite."
        )
    return array


def _noise(part: Component) -> Array:
    within, noise = part.variances()
    return np.maximum(within, 0) + noise


def _simulated(part: Component, repeats: int, rng: np.random.Generator) -> Array:
    """``(rows, repeats, draws, targets)``"""
    draws, rows, _ = part.shape
    return part.sample(rng, np.tile(np.arange(draws), repeats)).reshape(rows, repeats, draws, -1)


def _class_counts(
    parts: list[Component], weights: Array, groups: Array, repeats: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The groups that are present, and their counts, ``(groups, repeats, draws, classes)``."""
    present, places = np.unique(groups, return_inverse=True)
    labels = np.concatenate([_simulated(part, repeats, rng)[..., 0] for part in parts], axis=2)
    shape = (len(present), *labels.shape[1:], parts[0].shape[2])
    cells = np.ravel_multi_index((places[:, None, None], *np.indices(shape[1:3]), labels), shape)
    each = np.repeat(weights, labels[0].size)
    return present, np.bincount(cells.ravel(), each, int(np.prod(shape))).reshape(shape)
