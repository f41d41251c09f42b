"""Each family finds the parameters that made its data, within four standard errors."""

import jax
import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit

import posterity as po
from posterity import likelihoods
from posterity._encoding.rows import Dataset
from posterity._families import as_family
from posterity._model.model import BoundModel
from posterity.priors import Normal

ROWS = 2048
X = np.random.default_rng(0).uniform(-1, 1, ROWS)
EXPOSURE = np.random.default_rng(1).uniform(0.2, 5, ROWS)
LINE = 0.3 + 0.8 * X
MEAN, SCALE, SHARE = EXPOSURE * np.exp(LINE), np.exp(0.4 * X - 1), expit(LINE)
NOISE = {"weight": 0.4, "bias": -1}
BELOW = expit(np.array([[-1.5], [0], [1.5]]) - LINE)


class Banded:
    def rvs(self, random_state):
        return (np.random.default_rng(random_state).random(ROWS) > BELOW).sum(axis=0)


CASES = {
    "gaussian": (likelihoods.Gaussian("input"), stats.norm(LINE, SCALE), NOISE),
    "student_t": ("student_t", stats.t(5, LINE, 0.5), {"noise_sd": 0.5, "df_minus_2": 3}),
    "lognormal": ("lognormal", stats.lognorm(0.5, scale=MEAN), {"noise_sd": 0.5}),
    "gamma": (likelihoods.Gamma("input"), stats.gamma(SCALE**-2, scale=MEAN * SCALE**2), NOISE),
    "beta": ("beta", stats.beta(8 * SHARE, 8 * (1 - SHARE)), {"concentration": 8}),
    "poisson": (likelihoods.Poisson(baseline=1e5), stats.poisson(1e5 * MEAN), {}),
    "negative_binomial": (
        likelihoods.NegativeBinomial(baseline=1e6),
        stats.nbinom(4, 4 / (4 + 1e6 * MEAN)),
        {"concentration": 4},
    ),
    "bernoulli": ("bernoulli", stats.bernoulli(SHARE), {}),
    "ordinal": ("ordinal", Banded(), {"gaps": 1.5}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_line_and_its_noise_are_recovered(name):
    likelihood, law, others = CASES[name]
    model, y = po.Model(po.Linear(), likelihood, {"*": Normal(sd=3)}), law.rvs(random_state=2)
    by_row = {"exposure": EXPOSURE} if as_family(likelihood).takes_exposure else {}
    if name in ("gaussian", "lognormal"):
        low, high = np.quantile(y, [0.2, 0.7])
        by_row |= {"left_censored": y < low, "right_censored": y > high}
        y = y.clip(low, high)
    dataset = Dataset.of(X, y, **by_row)
    bound = BoundModel.to(model, dataset)
    density, data = bound.density, bound.data(dataset.whole())
    compiled = jax.jit(jax.grad(density.log_density))

    def slope(position):
        return np.asarray(compiled(position.astype(np.float32), data), float)

    truth, location = np.zeros(density.size), density.heads.each[0].name
    values = others | {f"{location}.weight": 0.8, f"{location}.bias": 0.3}
    for site in density.layout.sites:
        value = values.get(site.name) or values[site.name.partition(".")[2]]
        normal = isinstance(site.prior, Normal)
        stored = value / 3 if normal else np.log(value / site.prior._typical)
        truth[density.layout.slices[site.name]] = stored
    precision = -optimize.approx_fprime(truth, slope, 1e-3)
    mode = truth
    for _ in range(8):
        mode = mode + np.linalg.solve(precision, slope(mode))
    errors = np.sqrt(np.diag(np.linalg.inv(precision)))
    assert (errors < 0.3).all()
    assert (abs(mode - truth) < 4 * errors).all()
