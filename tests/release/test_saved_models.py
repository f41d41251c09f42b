"""Model files of every released format open with the predictions that they were saved with.

`written-by/NAME` holds the files that a release wrote itself, through `write_models.py`.
`format-1` and `format-2` hold further kinds. Never write any of them again.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from release.write_models import NEW_FRAME, opened, record

from posterity._io import storage

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("**/*.posterity"))
WITHOUT_TORCH = [path for path in FILES if not path.stem.startswith("torch")]


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def approximately(values):
    """Processors round float32 arithmetic differently."""
    return pytest.approx(values, rel=1e-3, abs=1e-5) if isinstance(values[0], float) else values


def assert_opens_as_recorded(path, folder):
    """And again once it has been saved in the current format, in `folder`."""
    expected = json.loads(path.with_suffix(".json").read_text())
    rows = len(next(iter(expected["columns"].values())))
    model = opened(path, path.stem)
    model.save(folder / "again")
    for each in (model, opened(folder / "again", path.stem)):
        found = record(each, NEW_FRAME[:rows], totals="total" in expected)
        assert found["verdict"] == expected["verdict"]
        for name, values in expected["columns"].items():
            assert found["columns"][name] == approximately(values), name
        if "findings" in expected:
            assert sorted(found["findings"]) == sorted(expected["findings"])
        elif "reasons" in expected:  # Format 1 holds sentences, and no findings to word anew.
            assert found["reasons"] == expected["reasons"]
        if "sets" in expected:
            assert found["sets"] == expected["sets"]
        if "total" in expected:  # Its mean and sd. The ends of its interval are simulated.
            moments = [np.ravel(one["total"][:2]).tolist() for one in (found, expected)]
            assert moments[0] == approximately(moments[1])


@pytest.mark.parametrize("path", WITHOUT_TORCH, ids=name_of)
def test_a_released_file_predicts_as_it_did(path, tmp_path):
    assert_opens_as_recorded(path, tmp_path)


def test_loading_alone_imports_every_class_that_a_file_may_name():
    script = "import sys, posterity; [posterity.load(path) for path in sys.argv[1:]]"
    paths = [HERE / "format-1" / f"{name}.posterity" for name in ("stack", "regressor")]
    paths.append(HERE / "format-2" / "hurdle.posterity")
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


def test_each_released_format_has_its_files():
    versions = Counter(storage.read_with_version(path)[1] for path in FILES)
    assert versions[1] >= 23
    assert versions[2] >= 48
    assert versions[3] >= 30
