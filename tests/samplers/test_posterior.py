import pickle

import jax
import numpy as np
import pytest
from compilations import compilations

import posterity as po
from posterity.methods import MCLMC

RNG = np.random.default_rng(0)
X = RNG.uniform(-3, 3, size=(300, 1))
Y = np.sin(X[:, 0]) + 0.05 * RNG.normal(size=300)
MODEL = po.Model(po.MLP((8,)))
SHORT = MCLMC(steps=2000, draws=40)


@pytest.fixture(scope="module")
def posterior():
    return po.fit(MODEL, X, Y, method=SHORT)


def test_the_defaults_recover_the_noise_of_a_sine():
    pred = po.fit(MODEL, X, Y).predict(X)
    assert pred.aleatoric_std.mean() == pytest.approx(0.05, rel=4 / np.sqrt(2 * 300))


def test_a_column_target_and_one_worker_give_the_same_draws(posterior):
    again = po.fit(MODEL, X, Y[:, None], method=SHORT, workers=1)
    np.testing.assert_array_equal(again.predict(X).mean, posterior.predict(X).mean)
    other = po.fit(MODEL, X, Y, method=SHORT, seed=1)
    assert not np.array_equal(other.predict(X).mean, posterior.predict(X).mean)


def test_refits_folds_and_new_prediction_sizes_compile_nothing(posterior):
    posterior.predict(X).to_frame()
    with compilations() as seen:
        longer = MCLMC(steps=3000, draws=60, chains=3, energy_error=1e-3, warm_start=500)
        fold = po.fit(po.Model(po.MLP((8,))), X[:291], Y[:291], method=longer, seed=5)
        for rows in (1, 17, 300):
            fold.predict(X[:rows]).to_frame()
    assert seen == []
    with compilations() as seen:
        jax.jit(lambda x: x + 1)(1.0)
    assert len(seen) == 1


def test_a_row_predicts_the_same_alone_and_in_a_batch(posterior):
    alone = posterior.predict(X[270:271]).mean
    np.testing.assert_allclose(alone, posterior.predict(X).mean[270:271], rtol=1e-6)


def test_a_function_draw_is_one_of_the_draws_and_has_a_gradient(posterior):
    function, draws = posterior.function(3), posterior.draws()
    hidden = np.tanh(draws["hidden.0.weight"][..., 0] * 0.5 + draws["hidden.0.bias"])
    values = (draws["mean.weight"][:, :, 0] * hidden).sum(-1) + draws["mean.bias"][..., 0]
    assert np.abs(values - float(function(0.5))).min() < 1e-6
    assert float(jax.grad(function)(0.5)) == pytest.approx(np.cos(0.5), abs=0.1)
    assert function(X).shape == (300,)


def test_saving_and_pickling_keep_predictions_and_the_diagnosis(posterior, tmp_path):
    posterior.save(tmp_path / "m.posterity")
    for copy in (po.load(tmp_path / "m.posterity"), pickle.loads(pickle.dumps(posterior))):
        assert copy.predict(X).to_frame().equals(posterior.predict(X).to_frame())
        assert str(copy.diagnose()) == str(posterior.diagnose())


def test_inputs_of_another_shape_are_refused(posterior):
    with pytest.raises(po.PosterityError, match=r"\(300, 2\).*\(rows, 1\)"):
        posterior.predict(np.hstack([X, X]))


def test_float64_is_followed_onto_every_thread():
    with jax.enable_x64(True):
        posterior = po.fit(po.Model(po.Linear()), X, X[:, 0] + Y, method=SHORT)
        assert posterior.draws()["mean.weight"].dtype == np.float64
