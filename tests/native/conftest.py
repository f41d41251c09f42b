import shutil

import pytest

from posterity._native import library


@pytest.fixture(autouse=True, scope="session")
def _needs_the_kernel():
    if not library.installed() and not shutil.which("cc"):
        pytest.skip("posterity was installed without a C compiler")
    assert library.installed(), "There is a C compiler but no kernel. Install posterity again."
