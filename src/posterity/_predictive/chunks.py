"""Reading a source of components in chunks of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from posterity._errors import PosterityError
from posterity._predictive.component import Array, Component
from posterity._predictive.discrete import Categorical
from posterity._predictive.marginals import Marginals
from posterity._predictive.sampled import Custom

Source = Callable[[slice], Sequence[Component]]

ELEMENTS = 2**20
# The size of a row is unknown until the first chunk arrives, so that one leaves room for this
# many targets or classes. It is short even with few draws, which may each have many simulations.
_ASSUMED_WIDTH = 8
_FIRST_ROWS = 512


def chosen_draws(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """``count`` draws in random order, one from each equal stretch of the weights."""
    ends = np.cumsum(weights)
    places = (rng.permutation(count) + rng.random(count)) / count
    return np.searchsorted(ends / ends[-1], places, side="right").clip(max=len(ends) - 1)


class Chunks:
    """Checked components by chunk. The first chunk is kept, and all of them if they fit."""

    def __init__(self, source: Source, rows: int, weights: Array, width: int = 1) -> None:
        """`width` is the number of targets or classes, where the caller knows it."""
        self.source, self.rows, self.weights = source, rows, weights
        self._kept: dict[int, list[Component]] = {}
        room = max(1, ELEMENTS // (max(width, _ASSUMED_WIDTH) * len(weights)))
        self._first_rows = min(rows, room, _FIRST_ROWS)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": {}}

    @property
    def first(self) -> list[Component]:
        if 0 not in self._kept:
            self._kept[0] = self._read(slice(0, self._first_rows))
        return self._kept[0]

    @property
    def width(self) -> int | None:
        """The number of targets or classes; None if no part can tell."""
        return next((part.shape[2] for part in self.first if _has_shape(part)), None)

    def components(self) -> Iterator[tuple[slice, list[Component]]]:
        yield slice(0, self._first_rows), self.first
        size = sum(part.size for part in self.first if _has_shape(part))
        step = max(1, ELEMENTS // max(size // self._first_rows, len(self.weights)))
        for start in range(self._first_rows, self.rows, step):
            rows = slice(start, min(start + step, self.rows))
            parts = self._kept.get(start) or self._read(rows)
            if self.rows <= step:
                self._kept[start] = parts
            yield rows, parts

    def marginals(self) -> Iterator[tuple[slice, Marginals]]:
        for rows, parts in self.components():
            ends = np.cumsum([part.shape[0] for part in parts])
            weights = np.split(self.weights, ends[:-1])
            used = [i for i, w in enumerate(weights) if w.any()]
            yield rows, Marginals([parts[i] for i in used], [weights[i] for i in used])

    def collect(self, fn: Callable[[Marginals, slice], Array]) -> Array:
        """Join ``fn``'s results along the rows."""
        return np.concatenate([fn(mixture, rows) for rows, mixture in self.marginals()])

    def _read(self, rows: slice) -> list[Component]:
        parts = list(self.source(rows))
        for part in parts:
            for fault, mask in part.faults().items():
                if mask.any():
                    raise PosterityError(
                        f"The {type(part).__name__} prediction has {fault} in {mask.sum()} of "
                        f"{mask.size} values for rows {rows.start} to {rows.stop - 1}. Look for "
                        "extreme inputs in those rows, and check the fit with diagnose()."
                    )
        shapes = [part.shape for part in parts if _has_shape(part)]
        if len({isinstance(part, Categorical) for part in parts}) > 1:
            raise PosterityError("Classes and numbers cannot be mixed. Use models of one target.")
        fits = all(shape[1:] == (rows.stop - rows.start, shapes[0][-1]) for shape in shapes)
        if len(shapes) == len(parts):
            fits = fits and sum(shape[0] for shape in shapes) == len(self.weights)
        if not fits:
            raise PosterityError(
                f"Expected predictions for {len(self.weights)} draws in all and "
                f"{rows.stop - rows.start} rows, with the same targets, but got (draws, rows, "
                f"targets) = {shapes}."
            )
        return parts


def _has_shape(part: Component) -> bool:
    return not (isinstance(part, Custom) and part.samples is None)
