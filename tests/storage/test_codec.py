import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import posterity as po
from posterity._codec import OwnCode, Tagged, from_tree, saved_as, to_tree
from posterity._io import storage


@saved_as("test.Pair")
class Pair(NamedTuple):
    first: int
    second: str


@saved_as("test.Record", without=["cache"])
@dataclass
class Record:
    content: object
    later: int = 7
    cache: object = None
    derived: int = field(init=False, default=3)


def test_objects_come_back_from_a_file_with_their_types(tmp_path):
    content = {"tag": (Pair(1, "a"), [2.5]), "object": {0: -1, "age": Record(None)}}
    storage.write(tmp_path / "m", to_tree(Record(content, 1, cache=print)))
    found = from_tree(storage.read(tmp_path / "m"), OwnCode())
    assert found == Record(content, 1)
    assert type(found.content["tag"][0]) is Pair


def test_a_field_that_a_file_lacks_takes_its_default():
    assert from_tree(Tagged("test.Record", content=1), OwnCode()).later == 7


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (Tagged("os.system", command="true"), "does not know"),
        (Tagged("Own", name="__class__"), "does not hold a model"),
        (Tagged("test.Record", content=1), "does not hold a model"),
        (Tagged("Run", method="mclmc", newer=1), "Upgrade posterity"),
        ({"object": "checkpoint"}, "does not hold a model"),
        (np.ones(2), "does not hold a model"),
    ],
)
def test_a_file_gives_a_model_or_is_refused(tmp_path, tree, message):
    storage.write(tmp_path / "m", tree)
    with pytest.raises(po.PosterityError, match=message):
        po.load(tmp_path / "m")


def test_loading_imports_the_class_behind_every_tag():
    sources = Path(po.__file__).parent.glob("**/*.py")
    pattern = re.compile(r'^@(?:saved_as|loads)\("([^"]+)"', re.MULTILINE)
    tags = {tag for path in sources for tag in pattern.findall(path.read_text(encoding="utf-8"))}
    script = """
import importlib, posterity._codec, posterity._loading
for word, modules in posterity._loading.HOMES.items():
    [importlib.import_module(f"posterity.{name}") for name in modules if word != "torch"]
print(*posterity._codec._LOADERS)
"""
    known = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    assert len(tags) > 40
    assert {tag for tag in tags if not tag.startswith("torch.")} <= set(known.decode().split())
