"""A likelihood that the library has never seen works through an estimator."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import posterity as po
from posterity import _predictive
from posterity._families.base import LIKELIHOODS, Likelihood, Link, Prepared, Support, register
from posterity._families.heads import Head, Heads
from posterity._families.scaling import Scaling

X = np.linspace(-1, 1, 200)[:, None]
QUICK = po.methods.MCLMC(chains=2, steps=1000, warm_start=1000, explore=True, draws=40)


@pytest.fixture
def exponential():
    @register("exponential", "likelihood.Exponential")
    @dataclass(frozen=True)
    class Exponential(Likelihood):
        """Waiting times with mean exp(log_mean)."""

        _link, _support = Link.LOG, Support.POSITIVE

        def _heads(self, targets):
            return Heads(Head("log_mean", targets))

        def _scaled(self, rows):
            return Prepared(self, Scaling.by(rows.y.mean(axis=0)), [])

        def _log_density(self, outputs, y, params):
            return -outputs - y * jnp.exp(-outputs)

        def _mean(self, outputs, params):
            return jnp.exp(outputs)

        def _fisher_root(self, outputs, params):
            return jnp.eye(len(outputs))

        def _component(self, outputs, params):
            return _predictive.Gamma(np.exp(outputs), 1.0)

    yield "exponential"
    del LIKELIHOODS["exponential"]


def test_one_class_and_one_registration_fit_save_and_load(exponential, tmp_path):
    mean = 5000 * np.exp(X[:, 0])
    y = np.random.default_rng(0).exponential(mean)
    po.BayesianRegressor(QUICK, likelihood=exponential).fit(X, y).save(tmp_path / "model")
    pred = po.load(tmp_path / "model").predict_dist(X)
    # A few effective parameters, from 200 rows that each carry one unit of information.
    assert np.mean(np.log(pred.mean / mean) ** 2) < 12 / 200
    np.testing.assert_allclose(pred.aleatoric_std, pred.mean, rtol=0.1)


def test_a_custom_likelihoods_heads_go_by_name_and_are_not_capped():
    def log_prob(outputs, y):
        log_sd, _, mean = outputs
        return jax.scipy.stats.norm.logpdf(y, mean, jnp.exp(log_sd))

    def sample(key, outputs):
        log_sd, _, mean = outputs
        return mean + jnp.exp(log_sd) * jax.random.normal(key)

    mean = 10 + 3 * X[:, 0]
    y = mean + 0.5 * np.random.default_rng(0).normal(size=200)
    custom = po.likelihoods.Custom(log_prob, sample, heads=("log_sd", "unused", "mean"))
    regressor = po.BayesianRegressor(QUICK, likelihood=custom).fit(X, y)
    assert np.mean((regressor.predict(X) - mean) ** 2) < 12 * 0.5**2 / 200
