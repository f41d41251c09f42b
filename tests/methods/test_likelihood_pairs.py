"""Every method with every kind of likelihood, on a GLM whose answer is nearly its maximum
likelihood fit; then through a model file."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import posterity as po
from posterity import methods

pytestmark = pytest.mark.sweep

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 1))
ETA = 0.8 * X[:, 0] + 0.3
CUSTOM = po.likelihoods.Custom(
    lambda out, y: jax.scipy.stats.logistic.logpdf(y - out[0]),
    lambda key, out: out[0] + jax.random.logistic(key, dtype=jnp.float32),
)
LAWS = {
    "student_t": stats.t(4, ETA, 0.5),
    "lognormal": stats.lognorm(0.5, scale=np.exp(ETA)),
    "poisson": stats.poisson(np.exp(ETA)),
    "negative_binomial": stats.nbinom(3, 3 / (3 + np.exp(ETA))),
    "bernoulli": stats.bernoulli(special.expit(ETA)),
    "categorical": stats.binom(2, special.expit(ETA)),
    CUSTOM: stats.logistic(ETA),
}
METHODS = [
    methods.MCLMC(steps=4000),
    methods.NUTS(draws=100, warmup=100),
    methods.SGMCMC(steps=4000, chains=2),
    methods.ADVI(steps=3000, draws=200),
    methods.FullRankADVI(steps=3000, draws=200),
    methods.Pathfinder(draws=200),
    methods.MAP(),
    methods.MAPEnsemble(members=2),
    methods.Laplace(),
]
# Methods see only a log density, so each pair tests little that the others do not, and each costs
# a compilation. Every method meets one likelihood; Laplace, which needs more of them, meets all.
PAIRS = [(method, list(LAWS)[index % len(LAWS)]) for index, method in enumerate(METHODS[:-1])]
PAIRS += [(METHODS[-1], likelihood) for likelihood in LAWS]


@pytest.mark.parametrize(("method", "likelihood"), PAIRS, ids=lambda value: str(value)[:12])
def test_a_method_predicts_nearly_as_well_as_the_true_law(method, likelihood, tmp_path):
    law = LAWS[likelihood]
    y = law.rvs(random_state=1)
    posterior = po.fit(po.Model(po.Linear(), likelihood), X[:300], y[:300], method=method)
    scores = posterior.predict(X[300:]).log_prob(y[300:])
    best = law.logpdf(y) if hasattr(law.dist, "logpdf") else law.logpmf(y)
    loss = best[300:] - scores
    assert loss.mean() < 4 / 600 + 3 * stats.sem(loss)
    assert posterior.diagnose().verdict != "failed"
    posterior.save(tmp_path / "m")
    loaded = po.load(tmp_path / "m", likelihood=CUSTOM)
    np.testing.assert_array_equal(loaded.predict(X[300:]).log_prob(y[300:]), scores)
