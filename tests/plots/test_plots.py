import io
import subprocess
import sys
from types import SimpleNamespace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from interpret.known_posteriors import linear
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

import posterity as po
from posterity import interpret, plots
from posterity.likelihoods import Bernoulli

GRID = np.array([2.0, -1.0, 0.0, 1.0])
LINE = linear(np.linspace(1, 3, 40)[:, None], chains=2)
# Broken mathematics, which Matplotlib would refuse to draw if it parsed it.
HOSTILE = ["$x^$", "_<b>", r"\$a^$ $b^$"]


@pytest.fixture
def ax():
    """Axes that must render at the end, and leave the global settings as they were."""
    before, axes = mpl.rcParams.copy(), Figure().subplots()
    yield axes
    axes.figure.savefig(io.BytesIO(), dpi=20)
    assert dict.items(mpl.rcParams) == dict.items(before)


def ends(band, x):
    vertices = band.get_paths()[0].vertices
    heights = vertices[np.isclose(vertices[:, 0], x), 1]
    return heights.min(), heights.max()


def test_bands_show_both_intervals_in_raw_units_and_shade_beyond_the_data(ax):
    units = {"x_units": (10, 2), "y_units": (5, 100)}
    assert plots.bands(LINE, GRID, data=([0, 1], [0, 2]), level=0.8, ax=ax, **units) is ax
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[8, -195], [10, 5], [12, 205], [14, 405]])
    for band, of in zip(ax.collections[:2], ["observation", "function"], strict=True):
        expected = 5 + 100 * np.ravel(LINE.predict([2.0]).interval(0.8, of))
        np.testing.assert_allclose(ends(band, 14), expected)
    assert ax.collections[2].get_offsets().tolist() == [[10, 5], [12, 205]]
    assert [(p.get_x(), p.get_width()) for p in ax.patches] == [(8, 2), (12, 2)]


def test_noise_is_scaled_but_never_shifted(ax):
    plots.noise(LINE.predict(GRID), GRID, y_units=(5, 100), ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), 50)


def test_widths_draw_one_line_a_fit_under_its_literal_name(ax):
    plots.widths(dict.fromkeys(HOSTILE, LINE), GRID, of="observation", ax=ax)
    assert ax.lines[2].get_ydata()[1] == pytest.approx(stats.norm.ppf(0.95))
    assert [text.get_text() for text in ax.get_legend().texts][:2] == [r"\$x^\$", "_<b>"]


def test_prior_draws_are_the_checks_own_functions(ax):
    check = po.prior_check(LINE._belief.bound.model, GRID[:, None], draws=40)
    plots.prior_draws(check, draws=3, ax=ax)
    drawn = [line.get_ydata() for line in ax.lines]
    np.testing.assert_array_equal(drawn, check.functions[:3, np.argsort(GRID)])


def test_pit_is_flat_for_the_predictions_own_quantiles(ax):
    y = stats.norm.ppf((np.arange(20) + 0.5) / 20, scale=0.5)
    plots.pit(LINE.predict(np.zeros(20)), y, bins=5, ax=ax)
    assert [bar.get_height() for bar in ax.containers[0]] == [4] * 5


def test_coverage_falls_below_the_diagonal_when_the_noise_is_understated(ax):
    y = stats.norm.ppf((np.arange(200) + 0.5) / 200)
    plots.coverage(LINE.predict(np.zeros(200)), y, ax=ax)
    levels, covered = ax.lines[0].get_data()
    expected = 2 * stats.norm.cdf(stats.norm.ppf((1 + levels) / 2) / 2) - 1
    np.testing.assert_allclose(covered, expected, atol=0.01)


def test_coverage_of_classes_is_their_reliability(ax):
    pred = linear([[1.0]], Bernoulli()).predict(np.repeat(np.log([1.5, 9]), 20))
    plots.coverage(pred, [1, 0] * 10 + [1] * 20, ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.6, 0.5], [0.9, 1]], rtol=1e-6)


def test_the_scoreboard_puts_the_best_on_top_with_its_verdict(ax):
    columns = {
        "difference": [-2, 0, -1],
        "difference_se": [1, 0, np.nan],
        "seconds": [1, 2, np.nan],
    }
    table = pd.DataFrame({**columns, "verdict": ["failed", "converged", "ensemble"]}, HOSTILE)
    plots.scoreboard(table, ax=ax)
    assert ax.collections[1].get_offsets()[:, 0].tolist() == [0, -1, -2]
    assert ax.yaxis_inverted()
    notes = [label.get_text() for label in ax.child_axes[0].get_yticklabels()]
    assert notes == ["converged, 2.0 s", "ensemble", "failed, 1.0 s"]


def test_chains_are_traced_where_they_disagree(ax):
    plots.chains(LINE, [0.0, 2.0], ax=ax)
    traces = [line.get_ydata() for line in ax.lines]
    np.testing.assert_allclose(np.ravel(traces), np.linspace(2, 6, 40), rtol=1e-6)


@pytest.mark.parametrize(
    "grid", [[1, 2, 3], HOSTILE, [False, True], pd.date_range("2024-01-01", periods=3)]
)
def test_effects_of_every_kind_of_column_are_drawn(ax, grid):
    mean = np.arange(len(grid), dtype=float)
    curve = pd.DataFrame({"mean": mean, "lower": mean - 1, "upper": mean + 1}, grid)
    curves = pd.concat([curve.assign(target=name) for name in HOSTILE]).rename_axis(HOSTILE[0])
    plots.effect(curves, ax=ax)
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], [mean] * 3)


def test_importance_says_when_it_leaves_columns_out(ax):
    X = pd.DataFrame(np.eye(3), columns=HOSTILE)
    plots.importance(interpret.importance(linear([[1, 3, 9]] * 2), X), top=2, ax=ax)
    assert ax.get_yticklabels()[1].get_text() == "_<b>"
    assert any("top 2 of 3" in text.get_text() for text in ax.findobj(Text))


@pytest.mark.parametrize("matrix", [np.array([[4.0, -1], [-1, 1e-3]]), np.zeros((2, 2))])
def test_curvature_is_white_at_zero(ax, matrix):
    plots.curvature(SimpleNamespace(dense=lambda: matrix), ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array(), matrix)
    assert ax.images[0].norm(0.0) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ax: plots.bands(LINE, np.eye(3), ax=ax), "one input"),
        (lambda ax: plots.bands(LINE.predict(GRID), GRID[:2], ax=ax), "4 rows"),
        (lambda ax: plots.pit(LINE, GRID, ax=ax), "Expected a Predictive"),
        (lambda ax: plots.scoreboard(pd.DataFrame(), ax=ax), "posterity.compare"),
        (lambda ax: plots.curvature(GRID, ax=ax), "square"),
    ],
)
def test_the_wrong_kind_of_input_is_named(ax, call, message):
    with pytest.raises(po.PosterityError, match=message):
        call(ax)


def test_pyplot_is_imported_only_to_make_a_new_figure():
    script = """
import sys, matplotlib
from matplotlib.figure import Figure
from posterity import plots
plots.curvature([[1.0]], ax=Figure().subplots())
assert "matplotlib.pyplot" not in sys.modules
matplotlib.use("agg")
assert plots.curvature([[1.0]]).figure is sys.modules["matplotlib.pyplot"].gcf()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
