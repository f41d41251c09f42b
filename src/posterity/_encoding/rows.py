"""Training data, checked: arrays, or batches from a loader."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from posterity._errors import PosterityError
from posterity._jax import uses_float64
from posterity._pairing import warn_if_reordered
from posterity._predictive import censoring_of


def float_dtype() -> np.dtype:
    """float32, or float64 where the user enabled it in JAX."""
    return np.dtype(np.float64 if uses_float64() else np.float32)


def padded_size(rows: int) -> int:
    """One of eight sizes per doubling, so that folds and refits reuse one compiled program."""
    step = max(16, 2 ** (max(rows - 1, 1).bit_length() - 4))
    return -(-rows // step) * step


def pad_rows(array: np.ndarray, size: int) -> np.ndarray:
    """Repeat the last row, which keeps the padding inside every function's domain."""
    return np.concatenate([array, np.repeat(array[-1:], size - len(array), axis=0)])


def numeric(name: str, values: Any, dtype: Any = None) -> np.ndarray:
    """A finite array with at least one row."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        with np.errstate(over="ignore"):
            array = array.astype(dtype or float_dtype(), copy=False)
    except (TypeError, ValueError) as error:
        raise PosterityError(
            f"{name} must be an array of real numbers ({error}). For text, dates or missing "
            "cells, use BayesianRegressor or BayesianClassifier."
        ) from None
    if array.ndim == 0 or array.size == 0:
        raise PosterityError(f"{name} has shape {array.shape}; give at least one row of values.")
    bad = ~np.isfinite(array).reshape(len(array), -1).all(axis=1)
    if bad.any():
        raise PosterityError(
            f"{name} has NaN or infinite values (as {array.dtype}) in {bad.sum()} row(s), first "
            f"in row {bad.argmax()}. Drop or fill those rows, or rescale huge values."
        )
    return array


def inputs(X: Any, input_shape: tuple[int, ...]) -> np.ndarray:
    """New inputs, checked against the shape of a training example."""
    array = numeric("X", X)
    if array.shape[1:] in ((), (1,)) and input_shape in ((), (1,)):
        return array.reshape(len(array), *input_shape)
    if array.shape[1:] != input_shape:
        wanted = ", ".join(["rows", *map(str, input_shape)])
        raise PosterityError(
            f"X has shape {array.shape}, but the model was fitted on ({wanted}). "
            "Pass the same columns, one example a row."
        )
    return array


@dataclass(frozen=True, eq=False)
class Rows:
    """What every model, method and score is handed."""

    X: np.ndarray
    """(rows, *input_shape). For the table network, a category's column holds its level's number."""
    y: np.ndarray
    """(rows, targets), in float64"""
    weight: np.ndarray
    """(rows,); each row's log likelihood is multiplied by it"""
    offset: np.ndarray | None = None
    """(rows,); the logarithm of the exposure"""
    censoring: np.ndarray | None = None
    """(rows, targets) of int8: 1 where the true value is above y, -1 where below, else 0"""

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        right_censored: Any = None,
        left_censored: Any = None,
    ) -> "Rows":
        """A user's arrays, checked. `Family.check_rows` says whether a family takes them."""
        X, y = numeric("X", X), numeric("y", y, np.float64)
        if len(X) != len(y):
            raise PosterityError(f"X has {len(X)} rows but y has {len(y)}. Give one target a row.")
        if y.ndim > 2:
            raise PosterityError(
                f"y has shape {y.shape}; reshape it to (rows,) or (rows, targets)."
            )
        numeric("y", y)
        y = y.reshape(len(y), -1)
        weight, offset = row_weights(sample_weight, len(y)), log_exposure(exposure, len(y))
        return cls(X, y, weight, offset, censoring_of(right_censored, left_censored, y.shape))

    def __len__(self) -> int:
        return len(self.y)

    def arrays(self) -> dict[str, np.ndarray]:
        """The fields that are present."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Rows":
        return Rows(**{name: change(array) for name, array in self.arrays().items()})

    def take(self, rows: Any) -> "Rows":
        return self.map(lambda array: array[rows])

    def padded(self, size: int) -> "Rows":
        """Filled up to `size` with rows of weight zero."""
        arrays = {name: pad_rows(array, size) for name, array in self.arrays().items()}
        return Rows(**arrays | {"weight": np.pad(self.weight, (0, size - len(self)))})

    @staticmethod
    def join(pieces: Iterable["Rows"]) -> "Rows":
        parts = [piece.arrays() for piece in pieces]
        return Rows(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def row_weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows, float_dtype())
    weight = numeric("sample_weight", sample_weight)
    if weight.shape != (rows,):
        raise PosterityError(
            f"sample_weight has shape {weight.shape}; give one weight for each of the {rows} rows."
        )
    if weight.min() < 0 or weight.max() == 0:
        raise PosterityError("sample_weight must not be negative, nor all zero.")
    return weight


def log_exposure(exposure: Any, rows: int) -> np.ndarray | None:
    """`Rows.offset`, from one exposure for each row or one for all."""
    if exposure is None:
        return None
    values = numeric(
        "exposure", np.full(rows, exposure) if np.ndim(exposure) == 0 else exposure, float
    )
    if values.shape not in ((rows,), (rows, 1)):
        raise PosterityError(
            f"exposure has shape {values.shape}; give one number for each of the {rows} rows."
        )
    if (bad := values.ravel() <= 0).any():
        raise PosterityError(
            f"exposure must be above zero, but {bad.sum()} row(s) are not: row {bad.argmax()} "
            f"holds {values.ravel()[bad][0]:g}. Correct or drop them."
        )
    return np.log(values.ravel())


def _from_loader(item: Any) -> Rows:
    if isinstance(item, Mapping) and {"input", "target"} <= set(item):
        return Rows.of(item["input"], item["target"])
    if isinstance(item, tuple | list) and len(item) == 2:
        return Rows.of(*item)
    raise PosterityError(
        'Without y, X must yield batches: (X, y) pairs or {"input": X, "target": y}. '
        f"It gave a {type(item).__name__}. For arrays, pass both X and y."
    )


@dataclass(frozen=True)
class Dataset:
    """Rows in memory, or a loader that is read again on every pass."""

    source: Any
    rows: int
    input_shape: tuple[int, ...]
    targets: int

    @classmethod
    def of(cls, X: Any, y: Any = None, sample_weight: Any = None, **by_row: Any) -> "Dataset":
        """Arrays as in `Rows.of`, less the rows of weight zero; or, without y, a loader."""
        if y is not None:
            warn_if_reordered(X, y=y, sample_weight=sample_weight, **by_row)
            given = Rows.of(X, y, sample_weight, **by_row)
            return cls.holding(given if given.weight.all() else given.take(given.weight > 0))
        for name, values in {"sample_weight": sample_weight, **by_row}.items():
            if values is not None:
                raise PosterityError(f"{name} needs arrays: pass X and y rather than batches.")
        if not isinstance(X, Iterable) or hasattr(X, "shape"):
            raise PosterityError("y is missing. Pass X and y, or an iterable of (X, y) batches.")
        if isinstance(X, Mapping):
            X = [X]
        if isinstance(X, Iterator):  # A generator can be read only once, so it is buffered.
            X = list(X)
        shapes, rows = set(), 0
        for batch in map(_from_loader, X):
            shapes.add((batch.X.shape[1:], batch.y.shape[1]))
            rows += len(batch.y)
        if len(shapes) != 1:
            raise PosterityError(
                f"The batches differ in (input shape, targets): {sorted(shapes)}. Make them alike."
                if shapes
                else "The loader gave no batches. If it was read before, create it again."
            )
        return cls(X, rows, *shapes.pop())

    @classmethod
    def holding(cls, batch: Rows) -> "Dataset":
        return cls(batch, len(batch.y), batch.X.shape[1:], batch.y.shape[1])

    @property
    def in_memory(self) -> bool:
        return isinstance(self.source, Rows)

    def pieces(self) -> Iterator[Rows]:
        """One pass over the rows, in the pieces that they come in."""
        if self.in_memory:
            yield self.source
            return
        seen = 0
        for batch in map(_from_loader, self.source):
            seen += len(batch.y)
            yield batch
        if seen != self.rows:
            raise PosterityError(
                f"The loader gave {self.rows} rows on its first pass and {seen} on a later one. "
                "Use a loader that starts again on each pass, or pass list(loader)."
            )

    def batches(self, size: int) -> Iterator[Rows]:
        """One pass in batches of exactly `size` rows; the last is padded with weight zero."""
        pending: list[Rows] = []
        count = 0
        for piece in self.pieces():
            pending.append(piece)
            count += len(piece.y)
            if count >= size:
                joined = piece if len(pending) == 1 else Rows.join(pending)
                whole = count - count % size
                for start in range(0, whole, size):
                    yield joined.take(slice(start, start + size))
                pending, count = [joined.take(slice(whole, None))], count % size
        if count:
            yield Rows.join(pending).padded(size)

    def whole(self) -> Rows:
        return self.source if self.in_memory else Rows.join(self.pieces())

    def sample(self, most: int) -> Rows:
        """At most `most` rows: always the same positions, in order."""
        if self.rows <= most:
            return self.whole()
        chosen = np.sort(np.random.default_rng(0).choice(self.rows, most, replace=False))
        parts, start = [], 0
        for piece in self.pieces():
            low, high = np.searchsorted(chosen, [start, start + len(piece.y)])
            parts.append(piece.take(chosen[low:high] - start))
            start += len(piece.y)
        return Rows.join(parts)
