"""The binomial and the zero-inflated counts: against SciPy, and on data from them."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import posterity as po
from posterity._families import as_family
from posterity._predictive import Predictive
from posterity._predictive.capped import capped_mean

COUNTS = np.arange(400.0)
SIZE, EXTRA = 12, special.expit(-0.4)
_REST = stats.nbinom(3, 3 / (3 + 0.3 * SIZE * np.exp(0.2) / (1 - EXTRA)))
CASES = {
    "binomial": (
        po.likelihoods.Binomial(),
        [0.7],
        stats.binom(SIZE, special.expit(0.7)).pmf(COUNTS),
    ),
    "zero_inflated": (
        po.likelihoods.ZeroInflated(3.0, baseline=0.3),
        [0.2, -0.4],
        EXTRA * (COUNTS == 0) + (1 - EXTRA) * _REST.pmf(COUNTS),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_fitting_has_the_law_and_its_fisher_information(name):
    likelihood, outputs, mass = CASES[name]
    family, outputs, y = as_family(likelihood), np.array(outputs), COUNTS[mass > 1e-12]
    params, offset, mass = family.constants(1), np.log(SIZE), mass[mass > 1e-12]

    def log_prob(at):
        tiled = jax.numpy.tile(at[:, None], len(y))
        return family.log_prob(tiled, y[None], params, np.full(len(y), offset))

    np.testing.assert_allclose(log_prob(outputs), np.log(mass), rtol=1e-4, atol=1e-5)
    scores = np.asarray(jax.jacfwd(log_prob)(outputs))
    root = family.fisher_root_at(outputs + offset * family.heads(1).exposed, params, offset)
    np.testing.assert_allclose(root @ root.T, scores.T * mass @ scores, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_predicting_has_the_same_law(name):
    likelihood, outputs, mass = CASES[name]
    family, y = as_family(likelihood), np.array([0.0, 1, 5, 12])
    params = {k: v[None, None] for k, v in family.constants(1).items()}
    part = family.component(np.tile(outputs, (1, len(y), 1)), params).exposed(np.log(SIZE))
    pred, mean = Predictive(lambda rows: [part], len(y), [1.0]), COUNTS @ mass
    np.testing.assert_allclose(pred.log_prob(y), np.log(mass[y.astype(int)]))
    np.testing.assert_allclose(pred.cdf(y), mass.cumsum()[y.astype(int)])
    np.testing.assert_allclose(pred.mean, mean)
    np.testing.assert_allclose(pred.std**2, (COUNTS - mean) ** 2 @ mass)
    np.testing.assert_allclose(capped_mean(part, 6.5), COUNTS.clip(max=6.5) @ mass)
    for level in (0.02, 0.6, 0.9999):
        assert (pred.quantile(level) == np.searchsorted(mass.cumsum(), level)).all()
    drawn = pred.sample(5000, seed=0).ravel().astype(int)
    assert (
        abs(np.bincount(drawn, minlength=400).cumsum() / drawn.size - mass.cumsum()).max() < 0.014
    )


def admissions(rows=200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=rows), "n": rng.integers(1, 900, rows)})
    return X, rng.binomial(X.n, special.expit(1 + X.x))


def test_successes_never_exceed_their_trials(tmp_path):
    X, y = admissions()
    po.BayesianRegressor(trials="n", effort="quick").fit(X, y).save(tmp_path / "m")
    pred = po.load(tmp_path / "m").predict_dist(pd.DataFrame({"x": [0, 2.5], "n": [825, 10]}))
    np.testing.assert_allclose(pred.mean / [825, 10], special.expit([1, 3.5]), atol=0.015)
    assert pred.interval(0.99)[1][1] == 10
    np.testing.assert_allclose(pred.std[0], np.sqrt(825 * 0.731 * 0.269), rtol=0.1)


def test_laplace_counts_every_trial():
    X, y = admissions()
    model = po.Model(po.Linear(), "binomial", {"*": po.priors.Normal(sd=10)})
    pred = po.fit(model, X[["x"]].to_numpy(), y, exposure=X.n, method="laplace").predict([[0.0]])
    chance, design = special.expit(1 + X.x.to_numpy()), np.c_[np.ones(len(X)), X.x]
    covariance = np.linalg.inv(design.T * (X.n.to_numpy() * chance * (1 - chance)) @ design)
    np.testing.assert_allclose(pred.epistemic_std, 0.1966 * covariance[0, 0] ** 0.5, rtol=0.15)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        (
            {"trials": "n"},
            lambda X, y: (X, y + (X.index == 3) * 900),
            "at most their trials.*row 3",
        ),
        ({"trials": "n"}, lambda X, y: (X.assign(n=X.n + 0.5), y), "Trials must be whole"),
        ({"trials": "n"}, lambda X, y: (X, y / X.n), "not their share"),
        ({"trials": "m"}, lambda X, y: (X, y), "'m'"),
        ({"likelihood": "binomial"}, lambda X, y: (X, y), "needs trials"),
        ({"likelihood": "poisson", "trials": "n"}, lambda X, y: (X, y), "not for poisson"),
    ],
)
def test_bad_trials_are_named(options, change, message):
    with pytest.raises(po.PosterityError, match=message):
        po.BayesianRegressor(**options).fit(*change(*admissions()))


def test_extra_zeros_are_found_and_a_likelihood_without_them_is_doubted():
    rng, rows = np.random.default_rng(0), 1500
    X = pd.DataFrame({"x": rng.normal(size=rows), "t": rng.uniform(1, 3, rows)})
    y = rng.poisson(4 * X.t * np.exp(0.3 * X.x)) * (rng.random(rows) > 0.35)
    found = po.BayesianRegressor(exposure="t", effort="quick").fit(X, y)
    pred = found.predict_dist(pd.DataFrame({"x": [0.0], "t": [2.0]}))
    assert pred.cdf(0) == pytest.approx(0.35, abs=0.05)
    assert pred.quantile(0.95) == pytest.approx(stats.poisson(8).ppf(0.6 / 0.65), abs=1)
    assert "zeros_missed" not in {one.code for one in found.diagnose().findings}
    plain = po.BayesianRegressor(exposure="t", effort="quick", likelihood="negative_binomial")
    assert "zeros_missed" in {one.code for one in plain.fit(X, y).diagnose().findings}


@pytest.mark.parametrize("seed", range(4))
def test_a_mean_from_ten_counts_is_not_ruled_by_the_prior(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(10, 3)), np.r_[0, rng.integers(0, 6, 9)]
    fit = po.BayesianRegressor(effort="quick", likelihood="negative_binomial").fit(X, y)
    pred = fit.predict_dist(rng.normal(size=(200, 3)))
    assert (pred.mean < pred.quantile(0.95)).all()
    assert pred.mean.max() < 3 * y.max()
