import os
import shutil

import numpy as np
import pytest

from posterity._native import library


@pytest.fixture(autouse=True, scope="session")
def _needs_the_kernel():
    if not library.installed() and not shutil.which("cc"):
        pytest.skip("posterity was installed without a C compiler")
    assert library.installed(), "There is a C compiler but no kernel. Install posterity again."


@pytest.fixture(autouse=True)
def _watched_kernel(monkeypatch):
    """Scratch space starts as NaN, so that reading it too early shows. `make sanitize` also names
    a build to use in place of the installed one."""
    aligned = library.aligned

    def poisoned(size):
        scratch = aligned(size)
        scratch.fill(np.nan)
        return scratch

    monkeypatch.setattr(library, "aligned", poisoned)
    if path := os.environ.get("SANITIZED_KERNEL"):
        sets = library.load(path)
        monkeypatch.setattr(library, "installed", lambda: sets)
