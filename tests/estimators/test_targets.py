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


@pytest.mark.sweep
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


def test_the_default_survives_outliers():
    rng = np.random.default_rng(1)
    outlier = rng.random(900) < 0.15
    y = SIGNAL + 0.02 * rng.normal(size=900) + outlier * rng.uniform(2, 4, 900)
    regressor = po.BayesianRegressor(effort="quick").fit(X[:300], y[:300])
    best_gaussian = stats.norm.logpdf(y - SIGNAL, 0.45, np.std(y - SIGNAL)).mean()
    assert po.scores.log_density(regressor.predict_dist(X[300:]), y[300:]) > best_gaussian


def test_a_mode_that_passes_through_its_rows_fails_without_a_test_set():
    rng = np.random.default_rng(1)
    wide = rng.normal(size=(30, 60))
    y = wide[:, 0] + rng.normal(size=30)
    with pytest.warns(po.PosterityWarning, match="passes through its training rows"):
        mode = po.BayesianRegressor("map").fit(wide, y).posterior_
    model, rows = mode._belief.bound.model, mode._training.whole()
    with pytest.warns(po.PosterityWarning, match="passes through its training rows"):
        po.fit(model, rows.X, rows.y, method=po.methods.Laplace(start=mode))


def test_a_lognormal_mean_stays_sane_far_from_the_data():
    y = LAWS["lognormal"].rvs(random_state=1)
    regressor = po.BayesianRegressor(effort="quick", likelihood="lognormal").fit(X[:300], y[:300])
    near, far = (regressor.predict_dist([[x]]) for x in (1.0, 5.0))
    assert far.quantile(0.5) < far.mean < far.quantile(0.95)
    assert far.epistemic_std > 3 * near.epistemic_std


def test_weights_choose_between_conflicting_rows():
    rng = np.random.default_rng(1)
    high = np.arange(300) % 2 == 0
    y = high + 0.3 * rng.normal(size=300)
    weight = np.where(high, 3.0, 1.0)
    line = po.BayesianRegressor(effort="quick", likelihood="gaussian", network=po.Linear())
    mean = line.fit(X[:300], y, weight).predict(X[:300]).mean()
    assert mean == pytest.approx(np.average(y, weights=weight), abs=0.5 / np.sqrt(600))
