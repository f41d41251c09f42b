import pytest

from posterity._io.tables import ReadOptions, read_table


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    """Write text or bytes to a file, and give its path."""
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="module")
def read(save):
    """Read text or bytes as a table, with ReadOptions as keywords."""
    return lambda content, **options: read_table(save(content), ReadOptions(**options))
