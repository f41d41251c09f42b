"""A tree of plain values and arrays in one safetensors file. See docs/file-format.md."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from posterity._errors import PosterityError
from posterity._io.storage.outputs import PathLike, atomic_output

FORMAT_VERSION = 1
MAX_HEADER_BYTES = 64 * 2**20

# MIGRATIONS[n] turns the tree of a format n file into that of format n + 1. Whoever raises
# FORMAT_VERSION adds the step here, so that every older file still opens.
MIGRATIONS: dict[int, Callable[[Any], Any]] = {}

_DAMAGED = "is damaged or was altered ({}). Restore it from a copy, or fit the model again."
_FOREIGN = "is not a posterity file. Give a file written by `posterity fit` or by save()."


def write(path: PathLike, tree: Any) -> None:
    """Save nested dicts (str keys), lists, None, bool, int, float, str and arrays, atomically."""
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_pack(tree, arrays, "tree"), separators=(",", ":"), allow_nan=False)
    metadata = {"format": "posterity", "version": str(FORMAT_VERSION), "tree": text}
    metadata["sha256"] = _checksum(metadata, arrays)
    too_large = PosterityError(
        f"Cannot save {os.fspath(path)}: its header would exceed {MAX_HEADER_BYTES // 2**20} MiB. "
        "Use fewer or shorter column names and category levels."
    )
    if len(text) > MAX_HEADER_BYTES:
        raise too_large
    content = safetensors.numpy.save(arrays, metadata=metadata)
    if int.from_bytes(content[:8], "little") > MAX_HEADER_BYTES:
        raise too_large
    with atomic_output(path) as temporary:
        temporary.write_bytes(content)


def read(path: PathLike) -> Any:
    """Load a tree saved by `write`. Tuples come back as lists. Nothing in the file is executed."""
    name = os.fspath(path)
    try:
        with open(path, "rb") as file:
            start = file.read(9)
            header = _read_header(name, start, file.read)
            metadata, version = _identify(name, header)
            content = b"".join([start[:8], header, file.read()])
    except OSError as error:
        raise PosterityError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
    try:
        arrays = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError) as error:
        raise _damaged(name, "its arrays are cut short or do not match its header") from error
    try:
        intact = metadata["sha256"] == _checksum(metadata, arrays)
        tree = _unpack(json.loads(metadata["tree"]), arrays) if intact else None
    except (KeyError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(name, "its description of the content is not valid") from error
    if not intact:
        raise _damaged(name, "the checksum does not match")
    for step in range(version, FORMAT_VERSION):
        tree = MIGRATIONS[step](tree)
    return tree


def _read_header(name: str, start: bytes, read_bytes: Callable[[int], bytes]) -> bytes:
    size = int.from_bytes(start[:8], "little")
    if not start:
        raise _damaged(name, "it is empty")
    if start[8:] != b"{" or not 0 < size < 2**40:
        raise PosterityError(f"{name} {_FOREIGN}")
    if size > MAX_HEADER_BYTES:
        raise _damaged(name, f"its header is over the limit of {MAX_HEADER_BYTES // 2**20} MiB")
    header = b"{" + read_bytes(size - 1)
    if len(header) < size:
        raise _damaged(name, "it is cut short")
    return header


def _identify(name: str, header: bytes) -> tuple[dict[str, str], int]:
    try:
        metadata = json.loads(header).get("__metadata__")
    except (ValueError, RecursionError) as error:
        raise _damaged(name, "its header is not valid JSON") from error
    if not isinstance(metadata, dict) or metadata.get("format") != "posterity":
        raise PosterityError(f"{name} {_FOREIGN}")
    text = str(metadata.get("version"))
    if not (text.isdecimal() and len(text) < 10 and int(text) > 0):
        raise _damaged(name, "it has no format version")
    if int(text) > FORMAT_VERSION:
        raise PosterityError(
            f"{name} has format {text}, written by a newer posterity; this one reads formats up "
            f"to {FORMAT_VERSION}. Upgrade posterity."
        )
    return metadata, int(text)


def _damaged(name: str, why: str) -> PosterityError:
    return PosterityError(f"{name} {_DAMAGED.format(why)}")


def _checksum(metadata: Mapping[str, str], arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(f"{metadata['version']}\n{metadata['tree']}\n".encode())
    for key, array in sorted(arrays.items()):
        shape = ",".join(map(str, array.shape))
        digest.update(f"{key} {array.dtype.name} {shape}\n".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _pack(node: Any, arrays: dict[str, np.ndarray], where: str) -> Any:
    """To JSON in which every object is a tag of one key, so no user's dict can pose as one."""
    if isinstance(node, np.generic):
        node = node.item()
    if isinstance(node, float) and not math.isfinite(node):
        return {"float": repr(node)}
    if node is None or isinstance(node, bool | int | float | str):
        return node
    if isinstance(node, list | tuple):
        return [_pack(item, arrays, f"{where}[{i}]") for i, item in enumerate(node)]
    if isinstance(node, Mapping):
        if not all(isinstance(key, str) for key in node):
            raise PosterityError(f"Cannot save {where}: make all of its keys strings.")
        return {"dict": {k: _pack(item, arrays, f"{where}.{k}") for k, item in node.items()}}
    if hasattr(node, "__array__"):
        return _pack_array(np.asarray(node), arrays, where)
    raise PosterityError(
        f"Cannot save {where}, a {type(node).__name__}. Use numbers, strings, arrays, lists "
        "and dicts."
    )


def _pack_array(array: np.ndarray, arrays: dict[str, np.ndarray], where: str) -> Any:
    if array.dtype.kind == "U":
        return {"strings": [list(array.shape), array.ravel().tolist()]}
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise PosterityError(
            f"Cannot save {where}, an array of {array.dtype}. Convert it to float32, float64, "
            "integers, booleans or strings."
        )
    key = str(len(arrays))
    # safetensors writes the raw buffer, whatever the strides.
    arrays[key] = np.asarray(array, dtype=array.dtype.newbyteorder("<"), order="C")
    return {"array": key}


def _unpack(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(node, list):
        return [_unpack(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    [(tag, value)] = node.items()
    if tag == "dict":
        return {key: _unpack(item, arrays) for key, item in value.items()}
    if tag == "array":
        return arrays[value]
    if tag == "float":
        return float(value)
    if tag == "strings":
        return np.array(value[1], dtype=str).reshape(value[0])
    raise ValueError(f"unknown tag {tag!r}")
