import numpy as np
import pytest

import posterity as po
from posterity.likelihoods import Bernoulli, Gaussian
from posterity.priors import HalfNormal, Normal

DRAWS = 4000
X = np.array([0.0, 1.0, 2.0])


def test_a_linear_prior_has_its_closed_form_moments():
    prior = {"mean.weight": Normal(sd=HalfNormal(2)), "mean.bias": Normal(3, 0.01)}
    check = po.prior_check(po.Model(po.Linear(), Gaussian(HalfNormal(5)), prior), X, draws=DRAWS)
    assert check.functions.shape == check.noise_sd.shape == (DRAWS, 3)
    # A product of two normals has excess kurtosis 6, so its sd is known to √(2 / draws).
    np.testing.assert_allclose(check.sd, [0.01, 2, 4], rtol=4 * (2 / DRAWS) ** 0.5)
    assert abs(check.kurtosis[0]) < 4 * (24 / DRAWS) ** 0.5
    assert check.kurtosis[2] > 3
    assert np.median(check.noise_sd) == pytest.approx(5 * 0.6745, rel=0.08)
    np.testing.assert_allclose(check.predictive.epistemic_std, check.sd)


def test_unscaled_output_weights_make_the_sd_grow_as_the_root_of_the_width():
    def by_width(fan_in):
        prior = {"mean.weight": Normal(fan_in=fan_in), "mean.bias": Normal(sd=1e-6), "*": Normal()}
        model = po.Model(po.MLP((1,), "relu"), Gaussian(1.0), prior)
        return po.prior_check(model, X[:1], draws=DRAWS, widths=[1, 64]).by_width

    # One unit gives v relu(b): variance ½ and kurtosis 18. A sum of H divides the excess by H.
    unscaled, scaled = by_width(False), by_width(True)
    np.testing.assert_allclose(unscaled.sd, np.sqrt([0.5, 32]), rtol=4 * (17 / 4 / DRAWS) ** 0.5)
    np.testing.assert_allclose(scaled.sd, unscaled.sd / [1, 8], rtol=1e-4)
    assert scaled["kurtosis"][1] > 8
    assert scaled["kurtosis"][64] == pytest.approx(15 / 64, abs=0.45)


def test_a_gp_prior_is_level_across_its_domain_and_seeded():
    model = po.Model(po.HSGP(amplitude=HalfNormal(3), bias=False), Gaussian("input"))
    check = po.prior_check(model, X, draws=500)
    np.testing.assert_allclose(check.sd, 3, rtol=4 * (2 / 500) ** 0.5)
    assert np.ptp(check.noise_sd, axis=1).min() > 0
    np.testing.assert_array_equal(
        check.functions[:41], po.prior_check(model, X, draws=41).functions
    )


def test_classes_give_probabilities_and_no_noise():
    check = po.prior_check(po.Model(po.Linear(), Bernoulli()), X, draws=40)
    np.testing.assert_allclose(check.functions.sum(axis=2), 1)
    with pytest.raises(po.PosterityError, match="numeric target"):
        _ = check.noise_sd


def test_widths_need_an_mlp():
    with pytest.raises(po.PosterityError, match="MLP"):
        po.prior_check(po.Model(po.Linear(), Bernoulli()), X, draws=40, widths=[4])
