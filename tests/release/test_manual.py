"""The code in the manual, the README and the quick example runs."""

import re
import runpy
import shutil
from pathlib import Path

import matplotlib
import pytest

pytestmark = pytest.mark.sweep

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (
        ROOT / "README.md",
        ROOT / "CONTRIBUTING.md",
        *sorted((ROOT / "docs").rglob("*.md")),
    )
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCK.findall(page.read_text(encoding="utf-8"))), encoding="utf-8")
    runpy.run_path(str(script), run_name="page")


def test_bayesian_optimisation_ends_within_the_noise_of_the_minimum():
    example = runpy.run_path(str(ROOT / "examples" / "optimise.py"))
    assert example["main"]() < example["NOISE_SD"]
