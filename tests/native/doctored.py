"""A saved regressor with one value of its network changed, and a checksum to match."""

import copy
import warnings
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import posterity as po
from posterity._codec import Tagged, to_tree
from posterity._io import storage
from posterity._io.storage import container

SAVED = Path(__file__).parents[1] / "release" / "format-2" / "regressor.posterity"
ROWS = pd.DataFrame(
    {"size": [0.1, 50], "colour": ["red", "new"], "member": [True, False], "day": "2024-01-05"}
)
VALUES = (-1, 0, 2, 32, 2**31, 0.5, 1e300, float("nan"), None, "noise", [], [[0.0, 1.0]])


def saved_tree(version=storage.FORMAT_VERSION):
    return storage.read(SAVED) if version == 2 else to_tree(po.load(SAVED)._record)


def inside(node):
    return node.fields if isinstance(node, Tagged) else node


def at(node, path):
    for step in path:
        node = inside(node)[step]
    return node


def changed(node, path, value):
    if not path:
        return value
    node, (step, *rest) = copy.copy(node), path
    if isinstance(node, Tagged):
        return Tagged(node.tag, **changed(node.fields, path, value))
    if isinstance(node, tuple):
        return tuple(changed(list(node), path, value))
    node[step] = changed(node[step], rest, value)
    return node


def places(node, path=()):
    """The path to each part of a tree. Three columns are visited, and one item of other lists."""
    yield path
    node, visited = inside(node), 3 if path[-1:] in [("columns",), ("weights",)] else 1
    if isinstance(node, dict | list | tuple):
        is_record = isinstance(node, dict) and path[-1:] != ("weights",)
        keys = list(node if isinstance(node, dict) else range(len(node)))
        for key in keys if is_record else keys[:visited]:
            yield from places(node[key], (*path, key))


def changes(value):
    if isinstance(value, np.ndarray):
        shapes = [value[..., :-1], value[:0], value[None], np.concatenate([value, value], -1), None]
        return [*shapes, -value, value * 2**20, value + 0.5]
    if isinstance(value, list | tuple):
        return [value[:-1], value[1:], value[::-1], value * 2, [], None]
    return VALUES


def doctored_trees(version=storage.FORMAT_VERSION):
    tree, belief = saved_tree(version), ("posterior", "belief")
    for path in list(places(at(tree, belief)))[1:]:
        for value in changes(at(tree, belief + path)):
            yield (*path, value), changed(tree, belief + path, value)


def write(tree, path):
    with patch.object(container, "FORMAT_VERSION", 2 if isinstance(tree, dict) else 3):
        storage.write(path, tree)
    return path


def predicts(tree, path):
    """Whether the file gives predictions. Anything else but a `PosterityError` is raised."""
    write(tree, path)
    with suppress(po.PosterityError), warnings.catch_warnings(action="ignore"):
        return len(po.load(path).predict(ROWS)) == len(ROWS)
    return False
