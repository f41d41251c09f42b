"""A saved regressor with one value of its network changed, and a checksum to match."""

import copy
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import posterity as po
from posterity._io import storage

SAVED = Path(__file__).parents[1] / "release" / "format-2" / "regressor.posterity"
ROWS = pd.DataFrame(
    {"size": [0.1, 50], "colour": ["red", "new"], "member": [True, False], "day": "2024-01-05"}
)
VALUES = (-1, 0, 2, 32, 2**31, 0.5, 1e300, float("nan"), None, "noise", [], [[0.0, 1.0]])


def places(node, path=()):
    """The path to each part of a tree. Three columns are visited, and one item of other lists."""
    yield path
    if isinstance(node, dict | list):
        visited = 3 if path[-1:] == ("columns",) else 1
        for key in node if isinstance(node, dict) else range(len(node))[:visited]:
            yield from places(node[key], (*path, key))


def changes(value):
    if isinstance(value, np.ndarray):
        return [value[..., :-1], value[:0], value[None], np.concatenate([value, value], -1), None]
    if isinstance(value, list):
        return [value[:-1], value[1:], value[::-1], value * 2, [], None]
    return VALUES


def doctored_trees():
    tree = storage.read(SAVED)
    for *parents, key in list(places(tree["posterior"]["belief"]))[1:]:

        def holder(whole, parents=parents):
            node = whole["posterior"]["belief"]
            for step in parents:
                node = node[step]
            return node

        for value in changes(holder(tree)[key]):
            changed = copy.deepcopy(tree)
            holder(changed)[key] = value
            yield (*parents, key, value), changed


def predicts(tree, path):
    """Whether the file gives predictions. Anything else but a `PosterityError` is raised."""
    storage.write(path, tree)
    with suppress(po.PosterityError), warnings.catch_warnings(action="ignore"):
        return len(po.load(path).predict(ROWS)) == len(ROWS)
    return False
