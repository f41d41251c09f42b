"""Censored rows and exposure in the likelihood, against SciPy in float64."""

from functools import partial

import jax
import numpy as np
import pytest
from scipy import special, stats

import posterity as po
from posterity import likelihoods
from posterity._families import LIKELIHOODS, as_family
from posterity._families.lognormal import LogNormalByMean

exp, expit = np.exp, special.expit
# The family, its law at (location, log scale, df − 2), and log scales from narrow to very wide.
LAWS = {
    "gaussian": (likelihoods.Gaussian("input"), lambda m, s, _: stats.norm(m, exp(s)), [-3, 1]),
    "student_t": (
        likelihoods.StudentT("input"),
        lambda m, s, df: stats.t(df + 2, m, exp(s)),
        [-3, 1],
    ),
    "lognormal": (
        LogNormalByMean("input"),
        lambda m, s, _: stats.lognorm(exp(s), scale=exp(m - exp(2 * s) / 2)),
        [-3, 0.5],
    ),
    "gamma": (
        likelihoods.Gamma("input"),
        lambda m, s, _: stats.gamma(exp(-2 * s), scale=exp(m + 2 * s)),
        [-4, -1, 0, 1],
    ),
    "beta": (
        likelihoods.Beta("input"),
        lambda m, s, _: stats.beta(expit(m) * exp(-2 * s), expit(-m) * exp(-2 * s)),
        [-4, -1.5, -0.5, 0],
    ),
}


@partial(jax.jit, static_argnums=0)
def tails(likelihood, point, y, sides):
    def one(point, y, side):
        params = {"resolution": np.zeros(1), "df_minus_2": point[2:]}
        arguments = point[:2, None], y[None, None], params, None, side[None, None]
        return as_family(likelihood).log_prob(*arguments)[0]

    return jax.vmap(jax.value_and_grad(one), (None, 0, 0))(point, y, sides)


@pytest.mark.parametrize("name", LAWS)
def test_a_censored_row_gives_its_tail_and_the_gradient_of_it(name):
    likelihood, law, log_scales = LAWS[name]
    levels = np.array([1e-3, 0.1, 0.45, 0.5, 0.55, 0.9, 1 - 1e-3, 1 - 1e-12])
    sides = np.repeat(np.int8([1, -1]), len(levels))

    def exact(point, y):
        return np.where(sides > 0, law(*point).logsf(y), law(*point).logcdf(y))

    for log_scale in log_scales:
        for excess in (0.05, 3, 1e4) if name == "student_t" else (1,):
            point = np.array([-0.5, log_scale, excess])
            y = np.tile(law(*point).ppf(levels), 2).astype(np.float32)
            y = np.minimum(y, np.float32(1 - 1e-6)) if name == "beta" else y
            values, gradients = tails(likelihood, point, y, sides)
            y = y.astype(float)
            np.testing.assert_allclose(values, exact(point, y), rtol=1e-4, atol=1e-4)
            steps = 1e-6 * np.diag([1, 1, 10 * excess])
            slopes = [(exact(point + h, y) - exact(point - h, y)) / (2 * h.sum()) for h in steps]
            np.testing.assert_allclose(gradients.T, slopes, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("name", LAWS)
def test_a_tail_beyond_float64_still_pulls_the_fit_toward_it(name):
    far = {"gaussian": (1e4, -1e4), "student_t": (1e8, -1e8), "beta": (1 - 1e-6, 1e-20)}
    y, sides = np.repeat(np.float32(far.get(name, (1e8, 1e-20))), 8), np.repeat(np.int8([1, -1]), 8)
    values, gradients = tails(LAWS[name][0], np.array([0, -3.0, 30]), y, sides)
    assert np.isfinite(gradients).all()
    assert (values < -300).all()
    assert (np.sign(gradients[:, 0]) == sides).all()
    values, gradients = tails(LAWS[name][0], np.array([0, -3.0, 30]), y, -sides)
    np.testing.assert_allclose(np.c_[values, gradients], 0, atol=1e-6)


@pytest.mark.parametrize(
    "name", [name for name in LIKELIHOODS if LIKELIHOODS[name]().takes_exposure]
)
def test_exposure_multiplies_the_mean(name):
    likelihood = LIKELIHOODS[name]().flexible()
    params = likelihood.constants(2) | likelihood.typical(2)
    outputs = np.random.default_rng(0).normal(size=(likelihood.heads(2).width, 3))
    exposure = np.array([1, 2, 0.1])

    law = likelihood.component(outputs.T[None], {k: v[None, None] for k, v in params.items()})
    ratio = law.exposed(np.log(exposure)[None, :, None]).expectation() / law.expectation()
    np.testing.assert_allclose(ratio[0].T, [exposure] * 2)


@pytest.mark.parametrize(
    ("likelihood", "given", "message"),
    [
        ("poisson", {"exposure": [1, -2, 3]}, "above zero.*row 1 holds -2"),
        ("poisson", {"exposure": [1, 2, 0]}, "above zero.*row 2"),
        ("poisson", {"exposure": [1, 2]}, "each of the 3 rows"),
        ("poisson", {"exposure": [1, np.nan, 2]}, "exposure has NaN"),
        ("gaussian", {"exposure": [1, 2, 3]}, "takes no exposure.*gamma.*poisson"),
        ("poisson", {"right_censored": [True, False, False]}, "takes no censoring.*student_t"),
        ("gaussian", {"left_censored": [True, False]}, "left_censored.*3 rows"),
        ("gaussian", {"right_censored": [0, 1, 2]}, "right_censored"),
        ("gaussian", {"right_censored": [0, 1, 0], "left_censored": [0, 1, 0]}, "both"),
        ("gaussian", {"right_censored": [1, 1, 1]}, "Every row is censored"),
    ],
)
def test_unusable_exposure_or_censoring_is_refused(likelihood, given, message):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(po.Model(po.Linear(), likelihood), [1, 2, 3], [1, 2, 3], **given)


def test_a_loader_takes_no_exposure():
    with pytest.raises(po.PosterityError, match="exposure needs arrays"):
        po.fit(po.Model(po.Linear(), "poisson"), [([1, 2], [1, 2])], exposure=[1, 2])
