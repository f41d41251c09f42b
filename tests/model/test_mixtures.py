"""The mixtures and the hurdle, against laws put together from SciPy's, and on data from them."""

from typing import NamedTuple

import jax
import numpy as np
import pytest
from scipy import special, stats

import posterity as po
from posterity._encoding.rows import Rows
from posterity._families import PositiveMixture
from posterity._families.hurdle import HurdleFamily as Hurdle
from posterity._families.mixture import MixtureFamily as Mixture
from posterity._predictive import Predictive
from posterity.priors import Normal

SHAPE = {"shift_1": 1.5, "shift_2": -2.0, "log_ratio_1": -0.4, "log_ratio_2": 1.6}
SHAPE |= {"log_odds_1": -0.3, "log_odds_2": -1.5}
HEADS = {"mean": 0.4, "log_mean": 0.4, "log_sd": -0.3, "zero_logit": -1.0} | SHAPE
SHARES = special.softmax([0, -0.3, -1.5])
STEP, SPREAD, BEND, DF = 0.3, 0.8, 2.0, 5.0


class Law(NamedTuple):
    parts: list
    zero: float = 0.0

    def blend(self, what, *at):
        values = [getattr(part, what)(*at) for part in self.parts]
        return (1 - self.zero) * np.tensordot(SHARES, values, 1)

    def density(self, y):
        return np.where((y == 0) & (self.zero > 0), self.zero, self.blend("pdf", y))

    def cdf(self, y):
        return self.zero + self.blend("cdf", y)

    def exposed(self, times):
        """The rate of amounts grows so many times, and so does the mean."""
        zero = self.zero**times
        stretch = times * (1 - self.zero) / (1 - zero)
        return Law([stats.lognorm(*p.args, scale=stretch * p.median()) for p in self.parts], zero)


def softened(x, reach):
    return np.divide(x, 1 + np.abs(x) / reach)


def student_mixture():
    sd, shifts = np.exp(-0.3), softened([0, 1.5, -2], 4)
    scales = np.exp([-0.3, -0.7, 1 + softened(0.3, 1)])
    centres = 0.4 + sd * (shifts - SHARES @ shifts)
    scales = np.hypot(scales, STEP / np.sqrt(12))
    return Law([stats.t(DF, centre, scale) for centre, scale in zip(centres, scales, strict=True)])


def lognormal_mixture(zero):
    logs = np.log(SPREAD) - 0.3 + np.array([0, -0.4, 1.6])
    sds = np.exp(np.where(logs > 0, softened(logs, 0.8), logs))
    medians = np.exp(softened(sds[0] * np.array([0, 1.5, -2]), 3))
    sds = np.hypot(sds, STEP / np.sqrt(12))
    unit = np.log1p(BEND)
    mean = np.log1p(BEND * np.exp(0.4 * SPREAD * unit * (1 + 1 / BEND))) / unit
    medians *= mean / (SHARES @ stats.lognorm(sds, scale=medians).mean())
    return Law([stats.lognorm(sd, scale=m) for sd, m in zip(sds, medians, strict=True)], zero)


POSITIVE = {"resolution": STEP, "spread": SPREAD, "bend": BEND}
ZEROS = lognormal_mixture(special.expit(-1))
CASES = {
    "mixture": (Mixture(resolution=STEP), student_mixture(), [-9, -1, 0.3, 2, 40]),
    "positive": (PositiveMixture(**POSITIVE), lognormal_mixture(0), [0.01, 0.5, 1, 3, 90]),
    "hurdle": (Hurdle(**POSITIVE), ZEROS, [0, 0.01, 1, 3, 90]),
    "by the year": (
        Hurdle(**POSITIVE, typical_exposure=365),
        ZEROS.exposed(1 / 365),
        [0, 1, 3, 9, 90],
    ),
}


def point(likelihood):
    outputs = np.array([HEADS[name] for name in likelihood.heads(1)])
    learned = {name: np.array([DF - 2]) for name in likelihood.learned()}
    return outputs, likelihood.constants(1) | learned


@pytest.mark.parametrize("name", CASES)
def test_fitting_uses_the_density_and_both_tails_of_the_law(name):
    likelihood, law, y = CASES[name]
    (outputs, params), y = point(likelihood), np.array(y, float)
    law = law.exposed(3) if likelihood.takes_exposure else law
    sides, cells = np.repeat(np.int8([0, 1, -1]), len(y))[None], np.tile(y, 3)[None]
    expected = np.log([law.density(y), 1 - law.cdf(y), law.cdf(y)])
    fitting = jax.jit(type(likelihood).log_prob, static_argnums=0)
    tiled = np.tile(outputs[:, None], cells.size)
    offset = np.full(cells.size, np.log(3)) if likelihood.takes_exposure else None
    found = fitting(likelihood.structure(), tiled, cells, params, offset, sides)
    np.testing.assert_allclose(found, expected.ravel(), rtol=2e-4, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_predicting_uses_the_same_law_and_its_mean(name):
    likelihood, law, y = CASES[name]
    (outputs, params), y = point(likelihood), np.array(y, float)
    by_draw = {k: v[None, None] for k, v in params.items()}
    component = likelihood.component(np.tile(outputs, (1, len(y), 1)), by_draw)
    pred = Predictive(lambda rows: [component], len(y), [1.0])
    np.testing.assert_allclose(pred.log_prob(y), np.log(law.density(y)), rtol=1e-6)
    np.testing.assert_allclose(pred.cdf(y), law.cdf(y), rtol=1e-6)
    np.testing.assert_allclose(law.cdf(pred.quantile(0.999)), 0.999, rtol=1e-6)
    mean = law.blend("mean")
    np.testing.assert_allclose(pred.mean, mean, rtol=1e-6)
    np.testing.assert_allclose(pred.std**2, law.blend("moment", 2) - mean**2, rtol=1e-6)
    np.testing.assert_allclose(likelihood.mean(outputs[:, None], params), mean, rtol=1e-5)


@pytest.mark.parametrize("name", ["mixture", "hurdle"])
def test_fisher_information_is_near_the_variance_of_the_score(name):
    likelihood, law, _ = CASES[name]
    outputs, params = point(likelihood)
    z = np.linspace(-4.5, 4.5, 1000)
    y = np.r_[np.concatenate([part.ppf(special.ndtr(z)) for part in law.parts]), 0]
    weights = np.r_[
        (1 - law.zero) * np.outer(SHARES, special.softmax(-(z**2) / 2)).ravel(), law.zero
    ]

    @jax.jit
    def both(outputs):
        scores = jax.jacfwd(lambda at: likelihood.log_prob(at[:, None], y[None], params))(outputs)
        return scores, likelihood.fisher_root(outputs, params)

    scores, root = map(np.asarray, both(outputs))
    exact = scores.T * weights @ scores
    sizes = np.sqrt(np.outer(np.diag(exact), np.diag(exact)))
    # It is a 16-point quadrature over each part, and serves only as Laplace's curvature.
    np.testing.assert_allclose(root @ root.T / sizes, exact / sizes, atol=0.1)


@pytest.mark.parametrize("name", ["mixture", "hurdle"])
def test_a_model_recovers_the_mean_and_the_quantiles_of_a_law_outside_the_family(name):
    rows, rng = 1024, np.random.default_rng(0)
    X, at = rng.uniform(-1, 1, rows), np.array([-0.7, 0.0, 0.7])

    def zero(x):
        return special.expit(x - 1) * (name == "hurdle")

    def law(x):
        return stats.gamma(3, scale=np.exp(0.5 * x) / 3) if name == "hurdle" else stats.gumbel_r(x)

    y = law(X).rvs(random_state=rng) * (rng.random(rows) >= zero(X))
    model = po.Model(po.Linear(), name, {"*": Normal()})
    method = po.methods.MCLMC(chains=1, steps=1600, warm_start=300, explore=True, draws=40)
    pred = po.fit(model, X, y, method=method).predict(at)
    assert (pred.epistemic_std < 0.1).all()
    assert (abs(pred.mean - (1 - zero(at)) * law(at).mean()) < 4 * pred.epistemic_std).all()
    for level in (0.0, 0.1, 0.5, 0.95):
        truth = zero(at) + (1 - zero(at)) * level
        found = pred.cdf(np.maximum(law(at).ppf(level), -1e3))
        # About a third of the rows speak for each of the three places.
        assert (abs(found - truth) < 4 * np.sqrt(truth * (1 - truth) * 3 / rows) + 1e-6).all()


@pytest.mark.parametrize("likelihood", [Mixture(), PositiveMixture(), Hurdle()])
def test_a_far_target_is_named_and_does_not_set_the_scale(likelihood):
    y = np.random.default_rng(0).uniform(1, 2, 100)
    y[0] = 99999
    prepared = likelihood.prepared(Rows.of(y, y))
    assert [finding.code for finding in prepared.findings] == ["far_targets"]
    assert prepared.scaling.factor < 2


@pytest.mark.parametrize(
    ("likelihood", "y", "message"),
    [
        (Hurdle(), [0, 1, -2], "zero or more.*row 2"),
        (Hurdle(), [0, 3, 3], "two different amounts"),
        (PositiveMixture(), [3, 3, 3], "3 in every row"),
        (Mixture(), [3, 3, 3], "3 in every row"),
    ],
)
def test_an_unusable_target_is_refused(likelihood, y, message):
    with pytest.raises(po.PosterityError, match=message):
        likelihood.prepared(Rows.of([1, 2, 3], y))


def test_rare_claims_come_more_often_with_exposure_and_are_no_larger():
    rng, rows = np.random.default_rng(0), 4000
    days, x = rng.uniform(10, 365, rows), rng.uniform(-1, 1, rows)
    claims = rng.poisson(0.2 * np.exp(0.5 * x) * days / 365)
    X, y = np.c_[x, days], rng.gamma(4 * claims, 250)
    regressor = po.BayesianRegressor(effort="quick", likelihood="hurdle", exposure=1).fit(X, y)
    pred = regressor.predict_dist(np.array([[0.0, 30], [0.0, 360]]))
    expected = 0.2 * np.array([30, 360]) / 365
    # Three standard errors, with about half of the claims speaking for x = 0.
    error = 3 / np.sqrt(claims.sum() / 2)
    np.testing.assert_allclose(1 - pred.cdf([0, 0]), -np.expm1(-expected), rtol=error)
    np.testing.assert_allclose(pred.mean, 1000 * expected, rtol=error)
    assert pred.mean[1] == pytest.approx(12 * pred.mean[0])


def test_a_ceiling_that_is_marked_as_censoring_is_no_point_mass():
    y = np.random.default_rng(0).normal(size=100).clip(max=0.5)
    assert [f.code for f in Mixture().prepared(Rows.of(y, y)).findings] == ["point_mass"]
    assert not Mixture().prepared(Rows.of(y, y, right_censored=y == 0.5)).findings


def test_the_chance_of_no_claim_falls_exponentially_with_the_exposure():
    rng, rows = np.random.default_rng(0), 2000
    years, x = rng.uniform(0.1, 5, rows), rng.normal(size=rows)
    y = rng.gamma(2 * rng.poisson(years), 100)
    regressor = po.BayesianRegressor(effort="quick", exposure=1).fit(np.c_[x, years], y)
    none = regressor.predict_dist(np.array([[0.0, 0.5], [0.0, 5]])).cdf(0)
    # The rate has a standard error of about 0.04.
    np.testing.assert_allclose(-np.log(none) / [0.5, 5], 1, atol=0.12)
