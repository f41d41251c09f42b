"""Benchmarks write their tables into the manual's pages."""

import runpy
from pathlib import Path

import pytest

HARNESS = Path(__file__).parents[2] / "benchmarks" / "harness.py"
write_results = runpy.run_path(str(HARNESS))["write_results"]

PAGE = """Before.
<!-- results: open -->
Prose.
<!-- results: speed -->
old
<!-- end -->
After.
"""


@pytest.fixture
def page(tmp_path):
    (tmp_path / "README.md").write_text("Nothing here.")
    (tmp_path / "docs" / "studies").mkdir(parents=True)
    (page := tmp_path / "docs" / "studies" / "page.md").write_text(PAGE)
    return page


def test_results_replace_only_what_lies_between_their_markers(page, tmp_path):
    write_results("speed", "first", root=tmp_path)
    write_results("speed", r"second \1", root=tmp_path)
    write_results("speed", "a trial", root=tmp_path, publish=False)
    assert page.read_text() == PAGE.replace("old", "\nsecond \\1\n")


@pytest.mark.parametrize("name", ["absent", "open"])
def test_results_with_no_place_are_printed_before_the_error(page, tmp_path, capsys, name):
    with pytest.raises(SystemExit, match=name):
        write_results(name, "figures", root=tmp_path)
    assert "figures" in capsys.readouterr().out
    assert page.read_text() == PAGE
