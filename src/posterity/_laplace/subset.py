"""Which weights get a posterior. The rest stay frozen."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from posterity._codec import saved_as
from posterity._errors import PosterityError
from posterity._laplace.inputs import to_numpy
from posterity._model.adapters import path_name
from posterity._model.patterns import first_matches


@saved_as("laplace.Subset")
@dataclass(frozen=True, eq=False)
class Subset:
    """The layout of a flat vector: each chosen weight array in turn, in row-major order."""

    shapes: Mapping[str, tuple[int, ...]]
    indices: Mapping[str, np.ndarray]
    """The chosen entries of those arrays that are chosen only in part."""

    @cached_property
    def slices(self) -> dict[str, slice]:
        found, start = {}, 0
        for path, shape in self.shapes.items():
            stop = start + (len(self.indices[path]) if path in self.indices else math.prod(shape))
            found[path], start = slice(start, stop), stop
        return found

    @property
    def size(self) -> int:
        return max(part.stop for part in self.slices.values())

    def only(self, paths: list[str]) -> "Subset":
        return Subset({path: self.shapes[path] for path in paths}, self.indices)

    def layers(self) -> dict[str, np.ndarray]:
        """Positions by layer. A layer's arrays have one path, up to the last dot."""
        parts: dict[str, list[np.ndarray]] = {}
        for path, part in self.slices.items():
            parts.setdefault(path.rpartition(".")[0] or path, []).append(np.r_[part])
        return {layer: np.concatenate(found) for layer, found in parts.items()}

    def flatten(self, arrays: Mapping[str, Any]) -> np.ndarray:
        whole = {p: np.broadcast_to(arrays[p], shape).ravel() for p, shape in self.shapes.items()}
        parts = [whole[path][self.indices.get(path, slice(None))] for path in self.shapes]
        return np.concatenate(parts, dtype=float)

    def unflatten(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """(..., size) as arrays (..., *shape), with zeros at frozen entries."""
        arrays, lead = {}, flat.shape[:-1]
        for path, shape in self.shapes.items():
            part = flat[..., self.slices[path]]
            if path in self.indices:
                chosen, part = part, np.zeros((*lead, math.prod(shape)), flat.dtype)
                part[..., self.indices[path]] = chosen
            arrays[path] = part.reshape((*lead, *shape))
        return arrays


def own_path(keys: Any, paths: Mapping[str, Any]) -> str:
    """A leaf's path, without the "params" that Flax Linen puts in front."""
    path = path_name(keys)
    return path if path in paths else path.removeprefix("params.")


def by_path(tree: Any, paths: Mapping[str, Any]) -> dict[str, Any]:
    """The leaves of a tree shaped like the user's weights, or of a mapping from paths."""
    if isinstance(tree, dict) and all(key in paths for key in tree):
        return {path: to_numpy(leaf) for path, leaf in tree.items()}
    return {own_path(k, paths): to_numpy(leaf) for k, leaf in jax.tree.leaves_with_path(tree)}


def choose_subset(
    subset: Any, shapes: Mapping[str, tuple[int, ...]], last_layer: Callable[[], frozenset[str]]
) -> Subset:
    """From None, "last_layer", patterns, a function of the path, or a mask."""
    masks: Mapping[str, Any]
    patterns = [subset] if isinstance(subset, str) else subset
    if subset is None:
        masks = dict.fromkeys(shapes, True)
    elif isinstance(subset, str) and subset == "last_layer":
        masks = dict.fromkeys(last_layer(), True)
    elif isinstance(patterns, list | tuple | set) and all(isinstance(p, str) for p in patterns):
        masks = dict.fromkeys(first_matches(list(patterns), shapes), True)
    elif callable(subset) and jax.tree_util.all_leaves([subset]):
        masks = {path: bool(subset(path)) for path in shapes}
    else:
        masks = _masks(subset, shapes)
    chosen = {path: shape for path, shape in shapes.items() if np.any(masks.get(path, False))}
    if not chosen:
        raise PosterityError(f"subset chooses no weight. The paths are: {', '.join(shapes)}.")
    return Subset(chosen, {p: np.flatnonzero(masks[p]) for p in chosen if not np.all(masks[p])})


def _masks(tree: Any, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    masks = {path: np.asarray(mask) for path, mask in by_path(tree, shapes).items()}
    masks = {path: mask for path, mask in masks.items() if mask.dtype != object and mask.any()}
    for path, mask in masks.items():
        if path not in shapes or mask.shape not in ((), shapes[path]) or (mask != mask**2).any():
            listed = ", ".join(f"{path} {shape}" for path, shape in shapes.items())
            raise PosterityError(
                f"The mask for {path!r}, shaped {mask.shape}, fits no weight. Give booleans: one "
                f"for an array, or one for each entry. The weights are: {listed}."
            )
    return masks
