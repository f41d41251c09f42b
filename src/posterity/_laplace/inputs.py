"""A network's inputs as they are: an array of any type, or tuples and dicts of arrays."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from posterity._codec import saved_as
from posterity._encoding.rows import inputs, numeric
from posterity._errors import PosterityError

Tree = Any
"""An array with one example a row, or tuples and dicts of such arrays."""

_LABEL_KEYS = ("labels", "label", "target")


def each(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    if isinstance(tree, dict):
        return {key: each(function, tree[key], *(o[key] for o in others)) for key in tree}
    if isinstance(tree, tuple):
        return tuple(each(function, *items) for items in zip(tree, *others, strict=True))
    return function(tree, *others)


def leaves(tree: Tree) -> list[Any]:
    found: list[Any] = []
    each(found.append, tree)
    return found


def count(tree: Tree) -> int:
    return len(leaves(tree)[0])


def take(tree: Tree, examples: slice | np.ndarray | int) -> Tree:
    return each(lambda leaf: leaf[examples], tree)


def signature(tree: Tree) -> tuple[tuple[tuple[int, ...], np.dtype], ...]:
    """Examples with the same signature can share a batch."""
    return tuple((leaf.shape[1:], leaf.dtype) for leaf in leaves(tree))


def to_numpy(values: Any) -> Any:
    """A PyTorch tensor as an array; anything else as it is."""
    if not hasattr(values, "detach"):
        return values
    tensor = values.detach().cpu()
    return (
        tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor
    ).numpy()


def _is_group(X: Any, in_batch: bool) -> bool:
    """A list holds rows, except in a DataLoader's batch, where it was a tuple of tensors."""
    if not (isinstance(X, tuple | list if in_batch else tuple) and X):
        return False
    mark = "shape" if isinstance(X, tuple) else "detach"
    return all(
        item.ndim if hasattr(item, mark) else isinstance(item, Mapping) or _is_group(item, in_batch)
        for item in X
    )


def as_tree(X: Any, *, in_batch: bool = False, name: str = "X") -> Tree:
    """Checked arrays, of the same number of rows. Integers and booleans keep their types."""
    tree: Tree
    if isinstance(X, Mapping) and X:
        tree = {k: as_tree(v, in_batch=in_batch, name=f"{name}[{k!r}]") for k, v in X.items()}
    elif _is_group(X, in_batch):
        tree = tuple(as_tree(v, in_batch=in_batch, name=f"{name}[{i}]") for i, v in enumerate(X))
    else:
        X = to_numpy(X)
        try:
            X = np.asarray(X)
        except ValueError:
            raise PosterityError(
                f"The rows of {name} differ in length. Pad them, or pass a list of batches, each "
                "with a length of its own."
            ) from None
        return numeric(name, X, X.dtype if X.dtype.kind in "biu" or X.dtype == "f4" else float)
    if len(rows := {len(leaf) for leaf in leaves(tree)}) > 1:
        raise PosterityError(
            f"The arrays in {name} have {sorted(rows)} rows. Give each one example a row."
        )
    return tree


def split_labels(batch: Any) -> tuple[Any, Any] | None:
    """The inputs and the labels of a loader's batch; None if it holds no labels."""
    if isinstance(batch, Mapping):
        if {"input", "target"} <= set(batch):
            return batch["input"], batch["target"]
        if key := next((key for key in _LABEL_KEYS if key in batch), None):
            return {k: v for k, v in batch.items() if k != key}, batch[key]
    elif isinstance(batch, tuple | list) and len(batch) > 1:
        return batch[0] if len(batch) == 2 else tuple(batch[:-1]), batch[-1]
    return None


def _outline(tree: Tree) -> Tree:
    return each(lambda leaf: "array", tree)


@saved_as("laplace.Form")
@dataclass(frozen=True, eq=False)
class Form:
    """The structure and the types in which a network takes its inputs."""

    example: Tree
    """Three rows that are valid, and were never seen in training."""
    ragged: bool = False
    """Whether the training batches differed in length."""

    @classmethod
    def like(cls, tree: Tree, ragged: bool = False) -> "Form":
        def made_up(leaf: np.ndarray) -> np.ndarray:
            shape = (3, *leaf.shape[1:])
            if leaf.dtype.kind == "f":
                return np.random.default_rng(0).uniform(-1, 2, shape).astype(leaf.dtype)
            return np.full(shape, min(1, leaf.max()), leaf.dtype)

        return cls(each(made_up, tree), ragged)

    @property
    def input_shape(self) -> tuple[int, ...]:
        if not isinstance(self.example, np.ndarray):
            raise PosterityError(
                f"This takes inputs as one array, but the network takes {_outline(self.example)}. "
                "Use the posterior's own predict and diagnose."
            )
        return self.example.shape[1:]

    @property
    def is_table(self) -> bool:
        """Whether the inputs are a fixed row of floats."""
        one = isinstance(self.example, np.ndarray) and not self.ragged
        return one and self.example.ndim <= 2 and self.example.dtype.kind == "f"

    def conform(self, tree: Tree) -> Tree:
        """A checked copy in the network's types. Lengths are left for the network to judge."""
        self._check_structure(tree)
        if self.is_table:
            inputs(tree, self.input_shape)
        return each(_converted, self.example, tree)

    def _check_structure(self, tree: Tree) -> None:
        if _outline(tree) != _outline(self.example):
            raise PosterityError(
                f"X is {_outline(tree)}, but the network was given {_outline(self.example)}. "
                "Pass inputs of the same structure."
            )

    def pieces(self, X: Any) -> list[Tree]:
        """New inputs, or a loader's batches of them, with or without labels."""
        if isinstance(self.example, tuple) and isinstance(X, list):
            X = tuple(X) if all(hasattr(item, "shape") for item in X) else X
        if not self.is_loader(X):
            if isinstance(X, Mapping) and _outline(dict(X)) != _outline(self.example):
                X = self._unlabelled(X)
            return [self.conform(as_tree(X))]
        if found := [self.conform(self._unlabelled(batch)) for batch in X]:
            return found
        raise PosterityError("The loader gave no batches. If it was read before, create it again.")

    def is_loader(self, X: Any) -> bool:
        if not isinstance(X, list):
            rows = isinstance(X, Mapping | tuple | range | str) or hasattr(X, "shape")
            return isinstance(X, Iterable) and not rows
        first = X[0] if X else None
        while isinstance(first, tuple | list) and first:
            first = first[0]
        # The first array of a batch has an axis for its examples, which that of a row lacks.
        return (
            isinstance(first, Mapping) or getattr(first, "ndim", 0) >= leaves(self.example)[0].ndim
        )

    def _unlabelled(self, batch: Any) -> Tree:
        if isinstance(batch, tuple | list):
            spread = isinstance(self.example, tuple) and hasattr(batch[0], "shape")
            batch = tuple(batch[: len(self.example)]) if spread else batch[0]
        elif not self.takes_labels and (pair := split_labels(batch)):
            batch = pair[0]
        return as_tree(batch, in_batch=True)

    def as_rows(self, X: Any, convert: Callable[[Any, Any], Any]) -> tuple[Tree, bool]:
        """Rows of a framework's own arrays, by `convert(like, leaf)`; and whether X was one."""
        if not isinstance(self.example, np.ndarray):
            self._check_structure(X := dict(X) if isinstance(X, Mapping) else X)
        X = each(convert, self.example, X)
        given, like = leaves(X)[0], leaves(self.example)[0]
        if self.is_table and self.input_shape in ((), (1,)) and given.shape[1:] in ((), (1,)):
            one = tuple(given.shape) in ((), self.input_shape)
            return X.reshape(-1, *self.input_shape), one
        one = given.ndim == like.ndim - 1
        X = each(lambda leaf: leaf[None], X) if one else X
        self.blank(X)
        return X, one

    def blank(self, X: Tree) -> Tree:
        """One checked example of zeros, shaped like those of X, which may be traced."""
        return self.conform(each(lambda leaf: np.zeros((1, *leaf.shape[1:])), X))

    @property
    def takes_labels(self) -> bool:
        """Whether the labels are an input too, as they are for a decoder that is fed them."""
        return isinstance(self.example, dict) and "labels" in self.example


def _converted(like: np.ndarray, leaf: np.ndarray) -> np.ndarray:
    if leaf.shape[1:] in ((), (1,)) and like.shape[1:] in ((), (1,)):
        leaf = leaf.reshape(len(leaf), *like.shape[1:])
    if leaf.ndim != like.ndim:
        wanted = ", ".join(["rows", *map(str, like.shape[1:])])
        raise PosterityError(
            f"X has shape {leaf.shape}, but the model was fitted on ({wanted}). "
            "Pass one example a row."
        )
    if like.dtype.kind == "f":
        return numeric("X", leaf, like.dtype).copy()
    if leaf.dtype == np.float32 and np.abs(leaf).max() >= 2**24:
        raise PosterityError("X holds ids from 2²⁴ up in float32, which rounds them. Use integers.")
    with np.errstate(invalid="ignore"):
        same = leaf.astype(like.dtype)
    return same if np.array_equal(same, leaf) else leaf.copy()
