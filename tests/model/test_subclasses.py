"""Likelihoods that users wrote against the first releases, with underscores."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import posterity as po
from posterity import _predictive, likelihoods
from posterity._families import LIKELIHOODS, Head, Heads, Likelihood, Link, Support, as_family
from posterity._families.base import register
from posterity._native.families import native_form


@dataclass(frozen=True)
class Exponential(Likelihood):
    _link, _support = Link.LOG, Support.POSITIVE

    def _heads(self, targets):
        return Heads(Head("log_mean", targets, exposed=True))

    def _log_density(self, outputs, y, params):
        return -outputs - y * jnp.exp(-outputs)

    def _mean(self, outputs, params):
        return jnp.exp(outputs)

    def _fisher_root(self, outputs, params):
        return jnp.eye(len(outputs))

    def _component(self, outputs, params):
        return _predictive.Gamma(np.exp(outputs), 1.0)


@dataclass(frozen=True)
class Tempered(likelihoods.Gaussian):
    power: float = 0.5

    def _log_density(self, outputs, y, params):
        return self.power * super()._log_density(outputs, y, params)


def test_a_likelihood_with_underscores_is_fitted_by_its_name(monkeypatch):
    monkeypatch.setitem(LIKELIHOODS, "waiting", None)
    assert register("waiting", "likelihood.Waiting")(Exponential) is Exponential
    model = po.Model(po.Linear(), "waiting")
    assert model.likelihood == Exponential()
    waits = np.random.default_rng(0).exponential(3, 400)
    posterior = po.fit(model, np.zeros(400), waits, method="map")
    assert posterior.predict([0.0]).mean == pytest.approx(waits.mean(), rel=0.02)
    with pytest.raises(po.PosterityError, match="waiting likelihood must be above zero"):
        po.fit(model, [1, 2], [1, -1])


def test_a_subclass_keeps_its_own_density_and_can_call_its_parents():
    family = as_family(Tempered(2.0, power=0.25))
    found = family.log_prob(np.zeros((1, 1)), np.ones((1, 1)), family.constants(1))
    np.testing.assert_allclose(found, stats.norm(0, 2).logpdf(1) / 4, rtol=1e-6)
    assert family.options == Tempered(2.0, power=0.25)
    assert not family.takes_exposure
    assert native_form(family) is None
    assert native_form(as_family(likelihoods.Gaussian())) is not None


@pytest.mark.parametrize("name", sorted(set(likelihoods.__all__) - {"Custom"}))
def test_a_public_likelihood_shows_only_its_options(name):
    likelihood = getattr(likelihoods, name)()
    assert {member for member in dir(likelihood) if member[0] != "_"} == set(vars(likelihood))
