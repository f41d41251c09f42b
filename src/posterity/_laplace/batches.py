"""Labelled examples. An example may have a label at each of several positions."""

import hashlib
import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from posterity._encoding.rows import Dataset, Rows, numeric, row_weights
from posterity._errors import PosterityError
from posterity._families import Family, LocationScale
from posterity._families.bernoulli import BernoulliFamily
from posterity._families.categorical import CategoricalFamily
from posterity._laplace.inputs import (
    Form,
    Tree,
    as_tree,
    count,
    each,
    leaves,
    signature,
    split_labels,
    take,
    to_numpy,
)
from posterity._laplace.layout import Layout

IGNORED = -100
"""The label that PyTorch and Hugging Face give a position that has none."""
_MOST_KEPT_BYTES = 2**27
# This many pixels or tokens measure a 90% interval's coverage to a third of a point.
_MOST_POSITIONS = 8192
_LEAST_EXAMPLES, _LEAST_COSTLY_EXAMPLES = 32, 8


class Pair(NamedTuple):
    """Inputs and targets as the user gave them, checked."""

    inputs: Tree
    y: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any = None, *, in_batch: bool = False) -> "Pair":
        X, y = as_tree(X, in_batch=in_batch), _targets(to_numpy(y))
        if count(X) != len(y):
            raise PosterityError(
                f"X has {count(X)} rows but y has {len(y)}. Give one target a row."
            )
        return cls(X, y, row_weights(to_numpy(sample_weight), len(y)))


def _targets(y: Any) -> np.ndarray:
    """In float64. They may be NaN, where there is none."""
    try:
        missing = np.isnan(array := np.asarray(y))
    except (TypeError, ValueError):
        return numeric("y", y, float)
    checked = numeric("y", np.where(missing, 0, array) if missing.any() else array, float)
    numeric("y", checked)  # They must be finite in the working precision too.
    return np.where(missing, np.nan, checked) if missing.any() else checked


def _from_loader(batch: Any) -> Pair:
    if (pair := split_labels(batch)) is None:
        raise PosterityError(
            'Without y, X must yield batches: (X, y) pairs, {"input": X, "target": y}, or dicts '
            f'with "labels". It gave a {type(batch).__name__}. For arrays, pass both X and y.'
        )
    return Pair.of(*pair, in_batch=True)


@dataclass(frozen=True)
class _Mapped:
    """`map`, begun again on each pass."""

    function: Callable[[Any], Any]
    source: Iterable[Any]

    def __iter__(self) -> Iterator[Any]:
        return map(self.function, self.source)


class GivenData(NamedTuple):
    """Arrays, or what one pass over a loader found."""

    pairs: Iterable[Pair]
    """A list, unless the loader is too large to keep and is read again on each pass."""
    first: Pair
    examples: int
    ragged_inputs: bool = False
    ragged_targets: bool = False
    from_loader: bool = False

    @classmethod
    def of(cls, X: Any, y: Any = None, sample_weight: Any = None) -> "GivenData":
        if y is not None:
            pair = Pair.of(X, y, sample_weight)
            return cls([pair], pair, len(pair.y))
        if sample_weight is not None:
            raise PosterityError("sample_weight needs arrays: pass X and y rather than batches.")
        if not isinstance(X, Iterable) or hasattr(X, "shape"):
            raise PosterityError("y is missing. Pass X and y, or an iterable of (X, y) batches.")
        loader = _Mapped(_from_loader, [X] if isinstance(X, Mapping) else X)
        room = math.inf if isinstance(X, Iterator) else _MOST_KEPT_BYTES  # it can be read but once
        kept, shapes, examples = list[Pair](), set(), 0
        for pair in loader:
            examples += len(pair.y)
            shapes.add((tuple(shape for shape, _ in signature(pair.inputs)), pair.y.shape[1:]))
            room -= sum(leaf.nbytes for leaf in leaves(pair.inputs))
            if room > 0 or not kept:  # A copy, because a loader may reuse its arrays.
                kept.append(Pair(*each(np.copy, tuple(pair))))
        if not kept:
            raise PosterityError(
                "The loader gave no batches. If it was read before, create it again."
            )
        inputs, targets = (len(set(side)) > 1 for side in zip(*shapes, strict=True))
        return cls(kept if room > 0 else loader, kept[0], examples, inputs, targets, True)


@dataclass(frozen=True, eq=False)
class Batch:
    inputs: Tree
    rows: Rows
    """One for each position of each example, with weight zero where it has no label. Its y is NaN
    where only some targets are missing, and has a column for each class if labels are soft."""

    def __len__(self) -> int:
        return count(self.inputs)

    @property
    def positions(self) -> int:
        return len(self.rows) // len(self)

    @property
    def complete(self) -> np.ndarray:
        """Marks the rows that have all their targets, and so can be scored."""
        return (self.rows.weight > 0) & ~np.isnan(self.rows.y).any(axis=1)

    def take(self, examples: slice | np.ndarray) -> "Batch":
        rows = np.arange(len(self))[examples, None] * self.positions + np.arange(self.positions)
        return Batch(take(self.inputs, examples), self.rows.take(rows.ravel()))

    @staticmethod
    def join(parts: list["Batch"]) -> "Batch":
        if len(parts) == 1:
            return parts[0]
        inputs = each(lambda *leaves: np.concatenate(leaves), *(part.inputs for part in parts))
        return Batch(inputs, Rows.join(part.rows for part in parts))


@dataclass(frozen=True)
class Labelling:
    """How to read a `Pair` for one network and likelihood."""

    form: Form
    positions: Callable[[Tree], int]
    targets: int
    likelihood: Family
    ignore_index: int | None
    layout: Layout
    most_scored: int | None = None
    """A limit on the rows that are scored together, where each takes much memory."""

    def batch(self, pair: Pair) -> Batch:
        inputs, y, classifies = pair.inputs, pair.y, self.likelihood.classifies
        if self.form.takes_labels and isinstance(inputs, dict):
            inputs = {"labels": y} | inputs
        inputs = self.form.conform(inputs)
        positions = self.positions(inputs)
        if y[0].size % positions or not (classifies or y[0].size == positions * self.targets):
            raise PosterityError(
                f"y has shape {y.shape}, but the network's outputs are for {positions} "
                f"position(s) of {self.targets} target(s) in each example. Give a value for each."
            )
        axis = self.layout.target_axis
        if axis is not None and axis < y.ndim and y.shape[axis] * positions == y[0].size:
            y = np.moveaxis(y, axis, -1)
        weight = np.repeat(pair.weight, positions)
        y = y.reshape(len(weight), -1)
        if self.layout.shifted:  # The last position has nothing left to predict.
            y, weight = np.roll(y, -1, axis=0), weight * (np.arange(1, len(y) + 1) % positions > 0)
        y, known = self._classes(y) if classifies else self._numbers(y)
        weight = weight * known
        batch = Batch(inputs, Rows(np.empty((len(y), 0)), y, weight))
        counted = weight.reshape(-1, positions).any(axis=1)
        return batch if counted.all() else batch.take(np.flatnonzero(counted))

    def _classes(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels, and which rows have one."""
        known = (numeric("y", y, float) != self.ignore_index).any(axis=1)
        if y.shape[1] == 1:
            return y * known[:, None], known
        y = np.where(known[:, None], y, np.eye(1, y.shape[1]))
        if (y < 0).any() or not np.allclose(y.sum(axis=1), 1, atol=0.01):
            raise PosterityError(
                f"y has {y.shape[1]} columns, but its rows are not one-hot, nor probabilities "
                "that sum to 1. Pass one label for each set of logits; for several yes/no labels, "
                'likelihood="bernoulli".'
            )
        y = y / y.sum(axis=1, keepdims=True)
        if isinstance(self.likelihood, CategoricalFamily) and y.shape[1] == self.likelihood.classes:
            return y, known
        if isinstance(self.likelihood, BernoulliFamily) and y.shape[1] == 2:
            return y[:, 1:], known
        if not np.isin(y, (0, 1)).all():
            raise PosterityError("Soft labels need a probability for each of the network's logits.")
        return y.argmax(axis=1)[:, None].astype(float), known

    def _numbers(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The targets, and which rows have any."""
        missing = np.isnan(y) | (y == self.ignore_index)
        known = ~missing.all(axis=1)
        if not (missing.any() and known.any()):
            return y, known
        if missing[known].any() and not isinstance(self.likelihood, LocationScale):
            raise PosterityError(
                f"Some positions lack only part of their targets, which the {self.likelihood.name} "
                "likelihood cannot take. Mask all targets there, or none."
            )
        # Rows without weight get a value that was seen, which keeps their terms finite.
        return np.where(known[:, None], np.where(missing, np.nan, y), y[~missing][0]), known

    def hard(self, rows: Rows) -> Rows:
        """With a label drawn from each soft one, so that scores are right on average."""
        y = rows.y
        if isinstance(self.likelihood, BernoulliFamily) and ((y >= 0) & (y <= 1)).all():
            y = np.hstack([1 - y, y])
        if not self.likelihood.classifies or y.shape[1] == 1:
            return rows
        labels, soft = y.argmax(axis=1), np.flatnonzero(y.max(axis=1, initial=0) < 1)
        # The draw depends on the row alone, so that a row is recognised when it is seen again.
        uniform = np.array([zlib.crc32(rows.X[row].tobytes()) for row in soft]) / 2**32
        labels[soft] = (y[soft, :-1].cumsum(axis=1) <= uniform[:, None]).sum(axis=1)
        return replace(rows, y=labels[:, None].astype(float))


@dataclass(frozen=True)
class Batches(Dataset):
    """Its `source` yields `Batch`es. As a `Dataset`, it has one row for each label."""

    examples: int = 0
    plain: bool = True
    """Whether the inputs are an array of one shape, with one row of targets for each."""
    labelling: Labelling | None = None

    @classmethod
    def labelled(cls, given: GivenData, labelling: Labelling) -> "Batches":
        source: Iterable[Batch] = _Mapped(labelling.batch, given.pairs)
        source = list(source) if isinstance(given.pairs, list) else source
        rows, examples, complete, like = 0, 0, False, labelling.form.example
        plain = isinstance(like, np.ndarray) and not labelling.form.ragged
        for batch in filter(len, source):
            rows, examples = rows + int(np.count_nonzero(batch.rows.weight)), examples + len(batch)
            complete = complete or bool(batch.complete.any())
            plain = plain and batch.positions == 1 and batch.inputs.shape[1:] == like.shape[1:]
        if not rows:
            raise PosterityError(
                f"Every label is {labelling.ignore_index} or NaN, and so is ignored."
            )
        if not complete:
            raise PosterityError(
                "No position has all of its targets, so the fit could not be checked. Fit each "
                "target on its own."
            )
        shape = leaves(like)[0].shape[1:]
        return cls(source, int(rows), shape, labelling.targets, examples, plain, labelling)

    @classmethod
    def viewing(cls, dataset: Dataset) -> "Batches":
        if isinstance(dataset, Batches):
            return dataset
        source: Iterable[Batch] = _Mapped(_from_rows, _Pieces(dataset))
        source = list(source) if dataset.in_memory else source
        return cls(source, dataset.rows, dataset.input_shape, dataset.targets, dataset.rows)

    @property
    def streamed(self) -> bool:
        return not isinstance(self.source, list)

    def __iter__(self) -> Iterator[Batch]:
        seen = 0
        for batch in filter(len, self.source):
            seen += len(batch)
            yield batch
        if seen != self.examples:
            raise PosterityError(
                f"The loader gave {self.examples} rows on its first pass and {seen} on a later "
                "one. Use a loader that starts again on each pass, or pass list(loader)."
            )

    def regrouped(self, size_for: Callable[[Tree], int]) -> Iterator[Batch]:
        """One pass, in batches as near to the size asked for as their shapes allow."""
        for _, run in groupby(self, lambda batch: (signature(batch.inputs), batch.rows.y.shape[1])):
            pending: list[Batch] = []
            for batch in run:
                pending.append(batch)
                if (total := sum(map(len, pending))) >= (size := size_for(batch.inputs)):
                    joined, whole = Batch.join(pending), total - total % size
                    yield from (joined.take(slice(i, i + size)) for i in range(0, whole, size))
                    pending = [joined.take(slice(whole, None))] if whole < total else []
            if pending:
                yield Batch.join(pending)

    def largest(self) -> Tree:
        """The inputs of an example with the most positions."""
        return take(max(self, key=lambda batch: batch.positions).inputs, slice(1))

    def some(self, most: int) -> "Batches":
        """About `most` labels, from enough examples to be typical, and always the same ones."""
        return self._of_examples(most, _LEAST_EXAMPLES).thinned()

    def thinned(self) -> "Batches":
        """Every example, but only a random share of the positions if those are very many."""
        if most := self.labelling and self.labelling.most_scored:
            return self._of_examples(most, _LEAST_COSTLY_EXAMPLES)._of_positions(most)
        return self if self.rows <= self.examples else self._of_positions(_MOST_POSITIONS)

    def _of_examples(self, rows: int, least: int) -> "Batches":
        wanted = max(least, rows * self.examples // self.rows)
        if self.examples <= wanted:
            return self
        chosen = np.zeros(self.examples, bool)
        chosen[np.random.default_rng(0).choice(self.examples, wanted, replace=False)] = True
        parts, start = [], 0
        for batch in self:
            parts.append(batch.take(chosen[start : (start := start + len(batch))]))
        return self._holding(parts)

    def _of_positions(self, rows: int) -> "Batches":
        if self.rows <= rows:
            return self
        rng, parts = np.random.default_rng(0), []
        for batch in self:
            weight = batch.rows.weight * (rng.random(len(batch.rows)) < rows / self.rows)
            parts.append(Batch(batch.inputs, replace(batch.rows, weight=weight)))
        return self._holding(parts)

    def followed_by(self, other: "Batches") -> "Batches":
        source: Iterable[Batch] = _Chained((self, other))
        return replace(
            other,
            source=source if self.streamed or other.streamed else list(source),
            rows=self.rows + other.rows,
            examples=self.examples + other.examples,
            plain=self.plain and other.plain,
        )

    def _holding(self, parts: list[Batch]) -> "Batches":
        rows = sum(int(np.count_nonzero(part.rows.weight)) for part in parts)
        return replace(self, source=parts, rows=rows, examples=sum(map(len, parts)))

    def keyed(self, batch: Batch) -> Rows:
        """The rows that can be scored. Their X is the input, or else a hash that stands for it."""
        X = batch.inputs if self.plain else _digests(batch)
        rows, complete = replace(batch.rows, X=X), batch.complete
        rows = rows if complete.all() else rows.take(complete)
        return self.labelling.hard(rows) if self.labelling else rows

    def pieces(self) -> Iterator[Rows]:
        return filter(len, map(self.keyed, self))


@dataclass(frozen=True)
class _Chained:
    sources: tuple[Iterable[Batch], ...]

    def __iter__(self) -> Iterator[Batch]:
        return chain(*self.sources)


@dataclass(frozen=True)
class _Pieces:
    dataset: Dataset

    def __iter__(self) -> Iterator[Rows]:
        return self.dataset.pieces()


def _from_rows(rows: Rows) -> Batch:
    return Batch(rows.X, replace(rows, X=np.empty((len(rows), 0))))


def _digests(batch: Batch) -> np.ndarray:
    """(rows, 5) small integers, which survive float32. Padding with zeros changes nothing."""

    def digest(example: int) -> bytes:
        parts = (np.trim_zeros(leaf[example].ravel(), "b") for leaf in leaves(batch.inputs))
        return hashlib.blake2b(b"|".join(part.tobytes() for part in parts), digest_size=8).digest()

    words = np.frombuffer(b"".join(map(digest, range(len(batch)))), np.uint16).reshape(-1, 4)
    positions = np.tile(np.arange(batch.positions), len(batch))
    return np.column_stack([np.repeat(words, batch.positions, axis=0), positions])
