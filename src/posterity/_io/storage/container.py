"""A tree of plain values and arrays in one safetensors file. CONTRIBUTING.md has its layout."""

import hashlib
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from posterity._codec import Tagged
from posterity._errors import PosterityError
from posterity._io.storage.outputs import PathLike, atomic_output

FORMAT_VERSION = 3
MAX_HEADER_BYTES = 64 * 2**20


def write(path: PathLike, tree: Any) -> None:
    """Save plain values and arrays, nested in lists, tuples, dicts and `Tagged`, atomically."""
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_pack(tree, arrays, "tree"), separators=(",", ":"), allow_nan=False)
    metadata = {"format": "posterity", "version": str(FORMAT_VERSION), "tree": text}
    metadata["sha256"] = _checksum(metadata, arrays)
    content = safetensors.numpy.save(arrays, metadata) if len(text) <= MAX_HEADER_BYTES else None
    if content is None or int.from_bytes(content[:8], "little") > MAX_HEADER_BYTES:
        raise PosterityError(
            f"Cannot save {os.fspath(path)}: its header would exceed {MAX_HEADER_BYTES // 2**20} "
            "MiB. Use fewer or shorter column names and category levels."
        )
    with atomic_output(path) as temporary:
        temporary.write_bytes(content)


def read(path: PathLike) -> Any:
    """Load a tree saved by `write`. Nothing in the file is executed."""
    return read_with_version(path)[0]


def read_with_version(path: PathLike) -> tuple[Any, int]:
    """The tree, and the number of the format that it was written in."""
    name = os.fspath(path)
    try:
        # Python's own open() gives the better account of a wrong path.
        with open(path, "rb"), safetensors.safe_open(name, "numpy") as file:
            metadata = file.metadata() or {}
            _check_format(name, metadata)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if metadata["sha256"] != _checksum(metadata, arrays):
            raise ValueError("the checksum does not match")
        return _unpack(json.loads(metadata["tree"]), arrays), int(metadata["version"])
    except OSError as error:
        raise PosterityError(
            f"Cannot read {name}: {error.strerror or error}. Check the path."
        ) from error
    except PosterityError:
        raise
    except safetensors.SafetensorError as error:
        raise PosterityError(
            f"{name} is not a posterity file, or is damaged ({error}). Give a whole file written "
            "by `posterity fit` or by save()."
        ) from error
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise PosterityError(
            f"{name} is damaged or was altered: its content is not valid ({error}). Restore it "
            "from a copy, or fit the model again."
        ) from error


def _check_format(name: str, metadata: Mapping[str, str]) -> None:
    if metadata.get("format") != "posterity":
        raise PosterityError(
            f"{name} is not a posterity file. Give a file written by `posterity fit` or by save()."
        )
    if int(metadata["version"]) > FORMAT_VERSION:
        raise PosterityError(
            f"{name} has format {metadata['version']}, written by a newer posterity; this one "
            f"reads formats up to {FORMAT_VERSION}. Upgrade posterity."
        )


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
    if isinstance(node, Tagged):
        return {"object": [node.tag, _pack(node.fields, arrays, where)["dict"]]}
    if isinstance(node, tuple):
        return {"tuple": _pack(list(node), arrays, where)}
    if isinstance(node, list):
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
    if tag == "object":
        return Tagged(value[0], **_unpack({"dict": value[1]}, arrays))
    if tag == "tuple":
        return tuple(_unpack(value, arrays))
    if tag == "array":
        return arrays[value]
    if tag == "float":
        return float(value)
    if tag == "strings":
        return np.array(value[1], dtype=str).reshape(value[0])
    raise ValueError(f"unknown tag {tag!r}")
