"""Digests that are equal in any process exactly when a fit is the same fit."""

import dataclasses
import hashlib
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from posterity import _version
from posterity._checks.seen import labelled_hashes
from posterity._encoding.rows import Dataset, float_dtype
from posterity._engine.program import Program, Tree, segment_of
from posterity._jax import jax
from posterity._model.model import BoundModel


def of_fit(bound: BoundModel, dataset: Dataset, method: Any, seed: int) -> dict[str, str]:
    """A digest for each thing that must not change, named as a message would name it."""
    return {
        "another version of posterity or JAX": digest([_version.__version__, jax.__version__]),
        "another floating-point precision": float_dtype().name,
        "other data or row weights": digest(_rows(dataset)),
        "another model": digest([bound.model, bound.constants, bound.origin()]),
        "another method or other options": digest(method),
        "another seed": str(seed),
    }


def of_program(program: Program, seed: int, state: Tree) -> str:
    """What each stage's kernel computes, as its backend describes it."""
    openings = [index for index, (_, first) in enumerate(program.cuts) if first == 0]
    segments = (segment_of(program, seed, 0, index) for index in openings)
    texts = [program.backend.describe(segment, state, program.data) for segment in segments]
    return digest([program.backend.name, program.length, str(seed), texts])


def digest(value: Any) -> str:
    return hashlib.sha256(repr(_plain(value)).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """Our own settings, numbers and arrays by value. Any other object is left to `of_program`."""
    kind = type(value)
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        array = np.ascontiguousarray(value)
        content = hashlib.sha256(array.reshape(-1).view(np.uint8).data)
        return array.dtype.name, array.shape, content.hexdigest()
    if isinstance(value, Mapping):
        return [_plain(item) for item in value.items()]
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value) and kind.__module__.startswith("posterity."):
        return kind.__name__, [_plain(getattr(value, f.name)) for f in dataclasses.fields(value)]
    return "code"


def _rows(dataset: Dataset) -> Any:
    if dataset.in_memory:
        return dataset.source
    # A loader may shuffle, so its rows' hashes are added up: their order does not count. Squaring
    # ties each target to its own inputs.
    total = sum(int(np.sum(labelled_hashes(piece) ** 2)) for piece in dataset.pieces()) % 2**64
    return [dataset.rows, dataset.input_shape, str(total)]
