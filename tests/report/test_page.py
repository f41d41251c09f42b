"""The page, from summaries in which every piece of the user's text is hostile."""

import base64
import os
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import pandas as pd
import pytest

from posterity import _report
from posterity._migrations.format_1 import with_findings
from posterity._report import figures, wording
from posterity._report.levels import natural_order

HOSTILE = [
    "<script>document.title='pwned'</script>",
    '"><img src=x onerror="document.title=\'pwned\'">',
    "</title></style><b>bold</b>",
    "{{ 7 * 7 }} &amp; =1+1 [red]",
]
MATHS, LEVEL = r"$x^2$ $\frac{$", "<b>日本\x1b\ufffe"
CURVE = {"stated": [0.5, 0.9], "observed": [0.4, 0.9], "lower": [0.4, 0.8], "upper": [0.6, 1.0]}
BAND = {"class": None, "mean": [1.0, 2.0], "lower": [0.5, 1.5], "upper": [1.5, 2.5]}
SCORES = {"rmse": 1234.5, "mae": 987.6, "coverage": 0.88, "width": 4000.0, "log_density": -8.5}
SEGMENT = {"rows": 25, "coverage": 0.6, "expected": 0.9, "low": True}
TOTAL = {"of": MATHS, "rows": 25, "actual": 3e6, "predicted": 2e6, "error": 1e5, "off": True}
TESTED = pd.DataFrame(
    {"actual": [1.5, 9, -4], "censored": [0, 1, 0], "surprise": [0.5, 8, 5], "target": MATHS}
).assign(predicted=1.0, lower=0.0, upper=2.0)
GRIDS = {
    "number": [0.0, 1.0],
    "category": [MATHS, LEVEL],
    "date": ["2024-01-01 00:00:00", "2024-06-01 12:00:00"],
    "boolean": ["False", "True"],
}
COMMON = {"task": "regression", "rows": 500, "columns": HOSTILE[1], "notes": HOSTILE}
HELD_OUT = {"how": HOSTILE[0], "rows": 100, "level": 0.9, "notes": HOSTILE}


def fit_summary(**changes):
    explanation = {
        "target": MATHS,
        "importance": [{"column": c, "importance": 2, "lower": 1, "upper": 3} for c in HOSTILE],
        "effects": [
            {"column": column, "kind": kind, "grid": grid, "curves": [BAND]}
            for column, (kind, grid) in zip(HOSTILE, GRIDS.items(), strict=True)
        ],
    }
    held_out = HELD_OUT | {
        "cautions": ["These figures are rough."],
        "scores": [{"model": "network", "target": name, **SCORES} for name in HOSTILE[2:]],
        "gain": {"linear": {"difference": -0.5, "difference_se": 0.1, "standing": "worse"}},
        "calibration": {"network": CURVE},
        "totals": [{"column": HOSTILE[0], "segment": text, **TOTAL} for text in HOSTILE],
        "binned": [{"target": MATHS, "predicted": [1, 2], "actual": [1, 2], **BAND}],
        "segments": [{"column": HOSTILE[0], "segment": text, **SEGMENT} for text in HOSTILE],
    }
    findings = [
        {"severity": "warning", "text": HOSTILE[1]},
        {"severity": "note", "text": HOSTILE[0]},
    ]
    trust = [{"use": "rows", "status": "doubtful", "text": HOSTILE[1]}]
    return (
        COMMON
        | {"targets": HOSTILE[2:], "method": "mclmc", "seconds": 1.0, "held_out": held_out}
        | {"verdict": "ensemble", "reasons": HOSTILE, "chains": [], "explanations": [explanation]}
        | {"findings": findings, "trust": trust}
        | changes
    )


def compare_summary():
    entry = SCORES | {"difference": 0.0, "difference_se": 0.0, "standing": "level", "seconds": 1.0}
    entry |= {"verdict": "failed", "reasons": HOSTILE, "warnings": HOSTILE, "calibration": CURVE}
    return COMMON | {
        "targets": HOSTILE[2:],
        "held_out": HELD_OUT,
        "candidates": [entry | {"name": "GP"}, entry | {"name": "GLM"}],
        "not_run": [{"name": "network, map", "reason": HOSTILE[1]}],
    }


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]


def texts_in(image):
    svg = ElementTree.fromstring(base64.b64decode(image.partition(",")[2]))
    return [node.text for node in svg.iterfind(".//{*}text")]


@pytest.fixture(scope="module")
def pages():
    before = dict(matplotlib.rcParams.copy())
    made = {
        "fit": _report.fit_page(fit_summary(), TESTED),
        "compare": _report.compare_page(compare_summary()),
    }
    assert dict(matplotlib.rcParams.copy()) == before
    return made


def test_the_verdict_comes_first_and_the_data_last(pages):
    first = ["verdict", "predicted", "misses", "segments", "totals", "accuracy", "calibration"]
    last = ["importance", "effects", "appendix", "diagnostics", "data"]
    assert Page(pages["fit"]).values("id") == first + last
    top = Page(pages["fit"].partition('id="predicted"')[0]).text
    assert "worse than a linear model" in top
    assert HOSTILE[1] in top  # The warning, which the note must not crowd.
    assert HOSTILE[0] not in top


def test_the_worst_misses_come_first_and_a_bound_is_shown_as_one(pages):
    misses = Page(pages["fit"].partition('id="misses"')[2].partition("</section>")[0]).text
    assert misses.index("over 9.00") < misses.index("-4.00") < misses.index("1.50")


def test_a_failed_fit_of_format_1_gives_its_reason_at_the_top():
    summary = fit_summary(verdict="failed", reasons=["Chains are stuck."], explanations=[])
    del summary["findings"], summary["trust"]
    del summary["held_out"]["binned"], summary["held_out"]["segments"]
    top = _report.fit_page(with_findings(summary) | {"unexplained": ""}).partition('id="accuracy"')[
        0
    ]
    assert "Do not rely on this fit" in top
    assert "Chains are stuck." in top


@pytest.mark.parametrize("kind", ["fit", "compare"])
def test_the_page_loads_nothing_from_elsewhere(pages, kind):
    page = Page(pages[kind])
    assert page.values("src")
    assert all(source.startswith("data:image/svg+xml") for source in page.values("src"))
    assert not page.values("href")
    assert "url(" not in pages[kind]


def test_figures_are_valid_and_show_names_as_they_are(pages):
    texts = {text for source in Page(pages["fit"]).values("src") for text in texts_in(source)}
    assert {MATHS, "<b>日本"} <= texts


@pytest.mark.parametrize(
    ("record", "ticks"),
    [
        ({"kind": "category", "grid": ["high", "low"]}, ["low", "high"]),
        ({"kind": "category", "grid": ["high", "low"], "ordered": True}, ["high", "low"]),
        ({"kind": "number", "grid": [0.0, 1.0]}, ["0", "1"]),
    ],
)
def test_an_effect_has_levels_in_their_order_and_two_points_for_yes_and_no(record, ticks):
    [figure] = figures.effects([{"column": "c", "curves": [BAND], **record}], "y")
    assert texts_in(figure["image"])[:2] == ticks


@pytest.mark.parametrize(
    "levels",
    [
        ["<25", "25-29", "30-35", ">35"],
        ["<1l", "1-1.5l", "1.5-2l", ">2l"],
        ["under -5", "-5 to 500,000", "500,000 to 1e+06", "1e+06 or over"],
        ["grade 2", "Grade 9", "grade 10"],
        ["Mon", "Wed", "Sun"],
    ],
)
def test_levels_are_put_in_the_order_that_a_reader_expects(levels):
    shuffled = levels[1::2] + levels[::2]
    assert [shuffled[i] for i in natural_order(shuffled)] == levels


@pytest.mark.parametrize("levels", [["6 months", "1 year"], ["north", "low"]])
def test_levels_with_no_plain_order_get_none(levels):
    assert natural_order(levels) is None


@pytest.mark.parametrize(
    ("difference", "error", "text"),
    [(0.51, 0.1, "+0.51 ± 0.10"), (0.0031, 0.0004, "+0.0031 ± 0.0004"), (0, 0, "all but equal")],
)
def test_a_small_difference_is_not_rounded_to_nothing(difference, error, text):
    assert wording.difference({"difference": difference, "difference_se": error}) == text


@pytest.mark.parametrize("kind", ["fit", "compare"])
def test_hostile_names_stay_text_in_a_browser(pages, kind, tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if browser is None:
        assert not os.environ.get("CI"), "CI must have chromium on PATH."
        pytest.skip("chromium is not on PATH")
    path = tmp_path / "page.html"
    _report.write(path, pages[kind])
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = [browser, *flags, "--dump-dom", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    page = Page(dom)
    assert all(text in page.text for text in HOSTILE)
    assert not {tag for tag, _ in page.elements} & {"script", "b"}
    assert not page.values("onerror")
    assert "<title>pwned" not in dom


@pytest.mark.parametrize(
    ("value", "text"),
    [(4998.4, "4,998"), (4.0321, "4.03"), (0.05, "0.0500"), (2e-7, "2e-07"), (float("nan"), "n/a")],
)
def test_numbers_are_readable_at_any_scale(value, text):
    assert wording.number(value) == text


def test_the_network_is_said_to_be_better_in_what_it_is_and_worse_in_the_rest():
    by_score = {"rmse": "worse", "mae": "level", "log_density": "better"}
    gain = {"linear": {"standing": "better", "by_score": by_score}}
    assert wording.against_baselines({"gain": gain}) == [
        "The network is better than a linear model in log density, but worse in RMSE; in MAE "
        "there is no clear difference."
    ]


def test_a_long_tailed_target_gets_logarithmic_axes_with_plain_numbers():
    values = [0, 20, 50, 90, 300, 2_000, 2_323_381]
    rows = pd.DataFrame({"actual": values, "predicted": values, "censored": 0})
    bins = {"target": "cost"} | {
        key: [60, 900] for key in ("actual", "predicted", "lower", "upper")
    }
    texts = texts_in(figures.against_actual(bins, rows))
    assert {"100", "1,000", "1M", "actual cost (logarithmic)"} <= set(texts)
