"""Shapley values against their definition, and closed forms."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from interpret.known_posteriors import linear
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import posterity as po
from posterity._decisions.reasons import Reason, largest_reasons
from posterity._decisions.shapley import Background, Functions, shapley_values
from posterity.interpret import explain
from posterity.likelihoods import Bernoulli


def by_definition(function, row, background):
    """From the average of `function` over the background, with each subset of cells replaced."""
    names = list(row.index)
    subsets = list(product([False, True], repeat=len(names)))
    mixed = [background.assign(**row[list(subset)]) for subset in subsets]
    averages = np.reshape(function(pd.concat(mixed)), (len(subsets), -1)).mean(axis=1)
    worth, values = dict(zip(subsets, averages, strict=True)), np.zeros(len(names))
    for subset, column in product(subsets, range(len(names))):
        if not subset[column]:
            orders = math.factorial(sum(subset)) * math.factorial(len(names) - sum(subset) - 1)
            gain = worth[(*subset[:column], True, *subset[column + 1 :])] - worth[subset]
            values[column] += gain * orders / math.factorial(len(names))
    return values


def test_six_raw_columns_get_the_values_of_the_definition(priced):
    regressor, X = priced
    why, used = explain(regressor, X[:2], X[100:120]), X.columns.drop("policy_id")
    for label, row in X[:2].iterrows():
        exact = by_definition(regressor.predict, row[used], X[100:120])
        assert_allclose(why.values.loc[label, used], exact, atol=1e-5 * why.base)
    assert why.base == pytest.approx(regressor.predict(X[100:120]).mean())
    assert not why.values["policy_id"].any()
    assert (why.lower[used] < why.upper[used]).all(axis=None)


def test_the_default_background_is_each_columns_own_distribution(priced, tmp_path):
    regressor, X = priced
    rng, rows = np.random.default_rng(1), X.iloc[[5, 3], ::-1]
    why = explain(regressor, rows)
    assert why.values.index.equals(rows.index)
    assert why.values.columns.equals(rows.columns)
    assert_allclose(why.base + why.values.sum(axis=1), regressor.predict(rows))
    shuffled = pd.concat([X] * 4).apply(lambda column: rng.permutation(column))
    given = explain(regressor, rows, shuffled)
    assert why.base == pytest.approx(given.base, rel=0.01)
    assert (abs(why.values - given.values) <= (given.upper - given.lower) / 2).all(axis=None)


def test_a_row_is_explained_alike_in_any_company_and_any_spelling(priced):
    regressor, X = priced
    alone, text = explain(regressor, X[2:3]), explain(regressor, X[:3].astype(str))
    assert_allclose(text.values[2:], alone.values, atol=1e-5 * alone.base)


def test_warnings_are_about_the_users_rows_alone(priced):
    regressor, X = priced
    with pytest.warns(po.PosterityWarning, match="Atlantis") as caught:
        why = explain(regressor, X[:1].assign(town="Atlantis"))
    assert len(caught) == 1
    assert why.lower.town[0] < 0 < why.upper.town[0]


@pytest.mark.parametrize("background_rows", [1, 30, 3000])
def test_a_line_has_its_closed_form_in_every_draw(background_rows):
    rng = np.random.default_rng(0)
    slopes = rng.normal(1, 0.2, (200, 20))
    X, background = rng.normal(size=(2, 20)), rng.normal(size=(background_rows, 20))
    why = explain(linear(slopes), X, background, level=0.8)
    exact = slopes[:, None] * (X - background.mean(axis=0))
    ends = np.quantile(exact, [0.1, 0.9], axis=0, method="inverted_cdf")
    assert_allclose(why.values, exact.mean(axis=0), atol=1e-3)
    # Rounding in the weights may move a quantile to the next of the 200 draws.
    assert_allclose([why.lower, why.upper], ends, atol=0.03)


def test_sampled_paths_are_unbiased_and_state_their_error():
    cells = np.random.default_rng(0).normal(1, 1, 2001)
    codes = np.random.default_rng(1).integers(len(cells), size=(2001, 8))
    row, background = codes[:1], codes[1:]

    def function(x):
        return x[:, 0] * x[:, 1] * np.tanh(x[:, 2]) + np.abs(x[:, 3:].sum(axis=1) - 5)

    functions = Functions(lambda at: function(cells[at])[None], np.ones(1))
    own, others = (
        pd.DataFrame(cells[row]).add_prefix("x"),
        pd.DataFrame(cells[background]).add_prefix("x"),
    )
    exact = by_definition(lambda frame: function(frame.to_numpy()), own.iloc[0], others)
    errors = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        some = rng.permutation(background)
        starts = Background.of(some, functions, 256)
        [found] = shapley_values(functions, functions, row, starts, rng)
        errors.append((found.values[0, 0] - exact) / found.error[0])
    assert 0.6 < np.sqrt(np.mean(np.square(errors))) < 1.3


def test_intervals_cover_where_the_posterior_is_exact():
    rng, covered = np.random.default_rng(0), []
    X = rng.normal(size=(30, 10))
    covariance = np.linalg.inv(X.T @ X / 0.25 + np.eye(10))
    for _ in range(30):
        truth = rng.normal(size=10)
        mean = covariance @ X.T @ rng.normal(X @ truth, 0.5) / 0.25
        why = explain(linear(rng.multivariate_normal(mean, covariance, 100)), X[:1], X[:4])
        true = truth * (X[0] - X[:4].mean(axis=0))
        covered.append((why.lower <= true) & (true <= why.upper))
    assert np.mean(covered) == pytest.approx(0.9, abs=3 * math.sqrt(0.09 / 300))


def test_a_laplace_posterior_adds_up_though_its_draws_are_a_sample():
    def line(x, params):
        return x @ params["w"]

    X = np.random.default_rng(0).normal(size=(20, 2))
    options = {"params": {"w": np.array([1.0, -2.0])}, "prior_precision": 1.0, "noise_sd": 0.5}
    posterior = po.laplace(line, X, X @ [1, -2], **options)
    why, gaps = explain(posterior, X[:1]), X[0] - X.mean(axis=0)
    sds = np.abs(gaps) * np.sqrt(np.diag(np.linalg.inv(X.T @ X / 0.25 + np.eye(2))))
    assert_allclose(why.values.iloc[0], gaps * [1, -2], atol=1e-5)
    # Three standard errors of the 95% quantile of 250 mirrored pairs.
    assert_allclose((why.upper - why.values).iloc[0] / sds, stats.norm.ppf(0.95), atol=0.3)


def test_classes_are_explained_by_their_probability():
    X = np.random.default_rng(0).normal(size=(10, 2))
    two = linear([[1, 2], [1.5, 2]], Bernoulli())
    why = explain(two, X[:3], X)
    assert why.prediction.name == "probability of 1"
    assert_allclose(why.base + why.values.sum(axis=1), two.predict(X[:3]).probs[:, 1])
    assert_allclose(explain(two, X[:3], X, target=0).values, -why.values, atol=1e-6)


def test_a_point_estimate_has_values_and_no_interval():
    why = explain(linear([[1, 2]]), [[1, 1]], [[0, 0]])
    assert why.values.to_numpy().tolist() == [[1, 2]]
    assert why.lower.isna().all(axis=None)
    assert largest_reasons(why, 0, 1)[0].sentence() == "column 1 = 1 adds 2.00"


def test_what_cannot_be_explained_is_refused(priced):
    regressor, X = priced
    with pytest.raises(po.PosterityError, match="background="):
        explain(replace(regressor._record, profile=None), X[:1])
    with pytest.raises(po.PosterityError, match="background="):
        explain(linear([[1, 2]]), [[1, 1]])
    with pytest.raises(po.PosterityError, match="'age'"):
        explain(regressor, X[:1], X.drop(columns="age"))
    with pytest.raises(po.PosterityError, match="target="):
        explain(linear([[[1, 0], [0, 1]]] * 2), [[1, 1]], [[0, 0]])


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        (("age", "61", 5812.0, 5391.0, 6270.0), "age = 61 adds 5,810 (5,390 to 6,270)"),
        (("town", "", -0.04, -0.1234, 0.02), "town (empty) takes off 0.040 (-0.020 to 0.123)"),
    ],
)
def test_a_reason_reads_as_a_sentence(reason, words):
    assert Reason(*reason).sentence() == words


def test_a_waterfall_runs_from_the_base_to_the_prediction():
    X = pd.DataFrame([[0, 0, 0], [3, -1, 0.5]], ["first", "second"], ["$a$", "b", "c"])
    why = explain(linear([[1, 2, 1], [1.2, 2, 1]]), X, [[1, 0, 0]])
    ax = po.plots.waterfall(why, "second", top=2, ax=Figure().subplots())
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == ["average", r"\$a\$ = 3", "b = -1", "1 other column", "prediction"]
    bars = [(bar.get_x(), bar.get_width()) for bar in ax.patches]
    assert_allclose(bars, [(1.1, 2.2), (3.3, -2), (1.3, 0.5)], atol=1e-6)
    with pytest.raises(po.PosterityError, match="'third'"):
        po.plots.waterfall(why, "third")
