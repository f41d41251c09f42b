import numpy as np
import pandas as pd
import pytest
from interpret.known_posteriors import linear, posterior_of
from scipy.special import expit

import posterity as po
from posterity import interpret
from posterity._beliefs.draws import Draws
from posterity._beliefs.stacked import Stacked
from posterity._model.model import BoundModel
from posterity.likelihoods import Bernoulli, Gaussian
from posterity.priors import HalfNormal, Normal

X = np.random.default_rng(0).normal(size=(300, 3))
X = (X - X.mean(axis=0)) / X.std(axis=0)
SLOPES = np.linspace(1, 3, 81)
WEIGHTS = np.stack([np.full(81, -0.5), SLOPES, np.zeros(81)], axis=1)
# A root mean square over 1,000 pairs, within four standard errors.
PAIRS = 4 / 2000**0.5


def test_a_linear_terms_importance_is_its_weight_times_the_columns_sd():
    table = interpret.importance(linear(WEIGHTS), X * [10, 1, 1])
    assert list(table.index) == [0, 1, 2]
    expected = [[5, 5, 5], [2, 1.1, 2.9], [0, 0, 0]]
    np.testing.assert_allclose(table, expected, rtol=PAIRS)


def test_importance_counts_an_interaction_that_the_average_effect_misses():
    posterior = linear([[0, 0, 0, 1]] * 2, terms=[(0, 2)])
    table = interpret.importance(posterior, pd.DataFrame(X, columns=list("abc")))
    np.testing.assert_allclose(table.importance[["a", "b", "c"]], [1, 0, 1], atol=0.15)
    curve = interpret.effect(posterior, X, 0, grid=[1.0], rows=300)
    assert curve["mean"].item() == pytest.approx(0, abs=1e-6)


def test_shuffling_raises_the_error_by_what_the_column_explained():
    table = interpret.importance(linear([[0, 2, 0]] * 2), X, 2 * X[:, 1])
    np.testing.assert_allclose(table.error_increase, [2 * 2**0.5, 0, 0], rtol=PAIRS, atol=1e-5)


def test_an_effect_band_is_the_interval_of_the_slope():
    curve = interpret.effect(linear(WEIGHTS), X, 1, grid=[0.0, 2.0], level=0.5, rows=300)
    assert list(curve.index) == [0, 2]
    np.testing.assert_allclose(curve, [[0, 0, 0], [4, 3, 5]], atol=1e-5)


def test_individual_curves_keep_each_rows_other_columns_and_label():
    rows = pd.DataFrame([[2, 9, 9], [-4, 9, 9]], columns=list("abc"), index=["p", "q"])
    curves = interpret.effect(linear(WEIGHTS), rows, "b", grid=[0.5, 1.0], average=False)
    assert list(curves.row) == ["p", "p", "q", "q"]
    np.testing.assert_allclose(curves["mean"], [0, 1, 3, 4], atol=1e-5)


def test_classes_are_described_in_probability():
    posterior = linear([[0, 2, 0]] * 2, Bernoulli())
    curves = interpret.effect(posterior, X, 1, grid=[-1.0, 0.5])
    assert list(curves.target) == [0, 0, 1, 1]
    np.testing.assert_allclose(curves["mean"], expit([2, -1, -2, 1]), rtol=1e-5)
    top = interpret.importance(posterior, X, X[:, 1] > 0).iloc[0]
    assert top.importance == pytest.approx(expit(2 * X[:, 1]).std(), rel=PAIRS)
    assert top.error_increase > 0.3


def test_several_targets_are_taken_one_at_a_time():
    posterior = linear([[[1, 0, 0], [0, 0, 1]]] * 2)
    assert interpret.importance(posterior, X, target=1).index[0] == 2
    with pytest.raises(po.PosterityError, match="target="):
        interpret.importance(posterior, X)


def test_thinning_respects_the_weights_of_chains_and_of_stacked_models():
    chains = linear([[0, 0, 0], [0, 1, 0]], chains=2)._belief.reweighted([0.2, 0.8])
    stacked = Stacked((chains, linear([[0, 10, 0]])._belief), np.array([0.5, 0.5]))
    curve = interpret.effect(posterior_of(stacked), X, 1, grid=[1.0])
    assert curve["mean"].item() == pytest.approx(5.4)


def test_a_point_estimate_claims_no_interval():
    table = interpret.importance(linear(WEIGHTS[:1]), X)
    assert table.importance.notna().all()
    assert table[["lower", "upper"]].isna().all(axis=None)


def mlp(inputs, **values):
    prior = {"hidden.0.weight": Normal(sd=HalfNormal(1, name="s"), per="input"), "*": Normal()}
    bound = BoundModel(po.Model(po.MLP((2,)), Gaussian(1.0), prior), (inputs,), 1)
    position = np.zeros((1, 2, bound.density.size), np.float32)
    for name, value in values.items():
        position[..., bound.density.layout.slices[name]] = value
    return posterior_of(Draws.of(bound, position))


def test_nonlinearity_is_each_inputs_learned_scale():
    table = interpret.nonlinearity(mlp(2, s=np.log([[0.1, 2], [0.3, 4]])))
    assert list(table.index) == [1, 0]
    np.testing.assert_allclose(table, [[3, 2, 4], [0.2, 0.1, 0.3]], rtol=1e-5)


def test_steep_units_bend_where_their_input_is_zero():
    table = interpret.bends(mlp(1, **{"hidden.0.weight": [1, -4], "hidden.0.bias": [5, 2]}))
    assert table.to_numpy().tolist() == [[0, 0, 1, 0.5, -4], [0, 1, 1, 0.5, -4]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: interpret.effect(linear(WEIGHTS), X, "age"), "Choose from: 0, 1, 2"),
        (lambda: interpret.effect(linear(WEIGHTS), X, 0, grid=[]), "flat list"),
        (lambda: interpret.importance(linear(WEIGHTS), X, X[:5, 0]), "one target a row"),
        (lambda: interpret.importance(linear(WEIGHTS), X[:1]), "at least two"),
        (lambda: interpret.importance(po.MLP(), X), "Fit it first"),
        (lambda: interpret.nonlinearity(linear(WEIGHTS)), "MLP"),
        (lambda: interpret.bends(mlp(2)), "one input"),
    ],
)
def test_a_question_that_a_fit_cannot_answer_is_refused(call, message):
    with pytest.raises(po.PosterityError, match=message):
        call()
