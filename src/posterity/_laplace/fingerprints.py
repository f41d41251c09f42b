"""Recognise the frozen weights that a model file leaves out."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from posterity._errors import PosterityError


def split(
    arrays: Mapping[str, Any], kept: Collection[str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The arrays that are kept, and a fingerprint of each of the others."""
    others = {path: _fingerprint(array) for path, array in arrays.items() if path not in kept}
    return {path: array for path, array in arrays.items() if path in kept}, others


def check(left_out: Mapping[str, str], given: Mapping[str, Any]) -> None:
    wrong = [p for p, mark in left_out.items() if p not in given or _fingerprint(given[p]) != mark]
    if wrong:
        raise PosterityError(
            f"This is not the base model that was saved: {len(wrong)} frozen weight(s) differ, "
            f"first {wrong[0]}. The file was saved with frozen=False, so pass the network with "
            "its trained weights loaded."
        )


def _fingerprint(array: np.ndarray) -> str:
    """Of the values in single precision, so that the type they are loaded in does not matter."""
    digest = hashlib.sha256(str(array.shape).encode())
    digest.update(np.ascontiguousarray(array, "<f4").ravel().data)
    return digest.hexdigest()[:32]
