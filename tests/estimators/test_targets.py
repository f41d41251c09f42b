"""Each kind of target is predicted about as well as by the law that made it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import posterity as po

X = np.random.default_rng(0).uniform(-1, 1, size=(900, 1))
SIGNAL = np.sin(2 * X[:, 0])
LAWS = {
    "student_t": stats.t(3, 100 + 10 * SIGNAL, 2),
    "lognormal": stats.lognorm(0.5, scale=1000 * np.exp(SIGNAL)),
    "poisson": stats.poisson(20 * np.exp(SIGNAL)),
    "negative_binomial": stats.nbinom(3, 3 / (3 + 20 * np.exp(SIGNAL))),
}


@pytest.mark.parametrize("name", LAWS)
def test_the_likelihood_comes_close_to_the_true_law(name, tmp_path):
    law = LAWS[name]
    y = law.rvs(random_state=1)
    regressor = po.BayesianRegressor(effort="quick", likelihood=name).fit(X[:300], y[:300])
    regressor.save(tmp_path / "m")
    pred = po.load(tmp_path / "m").predict_dist(X[300:])
    best = law.logpdf(y) if hasattr(law.dist, "logpdf") else law.logpmf(y)
    # Learning about ten effective parameters from 300 rows costs 10 / 600 a row.
    loss = best[300:] - pred.log_prob(y[300:])
    assert loss.mean() < 10 / 600 + 3 * stats.sem(loss)
    np.testing.assert_allclose(pred.mean, law.mean()[300:], rtol=0.35)


def test_several_targets_keep_their_own_units_and_names():
    noise = np.random.default_rng(1).normal(size=(900, 2))
    y = pd.DataFrame({"a": SIGNAL + 0.1 * noise[:, 0], "b": 500 * X[:, 0] + 200 * noise[:, 1]})
    pred = po.BayesianRegressor(effort="quick").fit(X[:300], y[:300]).predict_dist(X[300:])
    np.testing.assert_allclose(pred.aleatoric_std.mean(0), [0.1, 200], rtol=4 / np.sqrt(600))
    assert {"a_mean", "b_upper"} <= set(pred.to_frame())


def test_rows_of_weight_zero_do_nothing():
    y = SIGNAL + 0.1 * np.random.default_rng(1).normal(size=900)
    weight = np.arange(900) < 300
    weighted = po.BayesianRegressor(effort="quick").fit(X, np.where(weight, y, 1e6), weight)
    plain = po.BayesianRegressor(effort="quick").fit(X[:300], y[:300])
    np.testing.assert_array_equal(weighted.predict(X), plain.predict(X))
