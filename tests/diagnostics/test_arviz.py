import matplotlib
import numpy as np
import pytest
from diagnostics.exact import exact_positions, line, linear, posterior
from scipy import stats

import posterity as po

az = pytest.importorskip("arviz")
X, y = line(60, columns=2)
POSITIONS = exact_positions(X, y)


def groups(tree):
    return set(tree.groups() if az.__version__.startswith("0.") else tree.children)


@pytest.fixture(scope="module")
def post():
    return posterior(linear(), X, y, POSITIONS, by_draw={"diverging": np.zeros((4, 500), bool)})


def test_the_tree_holds_the_draws_and_their_log_likelihood(post):
    tree = post.to_arviz()
    assert groups(tree) == {"posterior", "sample_stats", "log_likelihood", "observed_data"}
    expected = stats.norm.logpdf(y, POSITIONS[..., :2] @ X.T + POSITIONS[..., 2:], 0.5)
    np.testing.assert_allclose(tree["log_likelihood"]["y"], expected, atol=1e-4)
    np.testing.assert_array_equal(tree["observed_data"]["y"], y)


def test_arviz_summarises_plots_and_cross_validates_the_tree(post):
    matplotlib.use("Agg")
    import matplotlib.pyplot as plt

    tree = post.to_arviz()
    means = az.summary(tree)["mean"].astype(float)
    np.testing.assert_allclose(np.sort(means), np.sort(POSITIONS.mean(axis=(0, 1))), atol=0.01)
    az.plot_trace(tree)
    assert plt.gcf().axes
    plt.close("all")
    loo = az.loo(tree)
    ours = po.compare({"line": post}, X, y, loo=True).total_log_density["line"]
    assert ours == pytest.approx(loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo, abs=0.02)


def test_a_loaded_posterior_is_given_its_rows_again(post, tmp_path):
    post.save(tmp_path / "m.posterity")
    loaded = po.load(tmp_path / "m.posterity")
    assert "log_likelihood" not in groups(loaded.to_arviz())
    assert loaded.to_arviz(X, y)["log_likelihood"].equals(post.to_arviz()["log_likelihood"])


def test_stacks_are_refused_because_arviz_cannot_weight_draws(post):
    rows = line(50, seed=1, columns=2)
    with pytest.raises(ValueError, match="unequal weights"):
        po.stack(post, *rows).to_arviz()
    with pytest.raises(ValueError, match="members of a stack"):
        po.stack([post, post], *rows).to_arviz()
