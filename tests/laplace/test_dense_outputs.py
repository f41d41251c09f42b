"""Images, soft labels, masks and the self-check, on JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from laplace import laplace_cases as cases
from laplace.laplace_cases import GGN, NOISE, X_NEW, X, Y, classifier, on_net
from numpy.testing import assert_allclose
from scipy import special

import posterity as po

pytestmark = pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
rng = np.random.default_rng(0)
IMAGES = rng.normal(size=(10, 3, 8, 8))
PARAMS = {"bias": rng.normal(size=2), "kernel": rng.normal(size=(2, 3, 1, 1))}
MEANS = (
    np.einsum("oi,nihw->nohw", PARAMS["kernel"][..., 0, 0], IMAGES) + PARAMS["bias"][:, None, None]
)


def channels_first(image, p):
    return jax.lax.conv(image[None], p["kernel"], (1, 1), "SAME")[0] + p["bias"][:, None, None]


def channels_last(image, p):
    return jnp.moveaxis(channels_first(image, p), 0, -1)


@pytest.mark.parametrize(
    ("network", "axis", "given"),
    [(channels_first, 1, None), (channels_last, 3, None), (channels_last, 3, -1)],
)
def test_each_channel_is_its_own_linear_regression(network, axis, given):
    y = MEANS + np.array([0.05, 0.5])[:, None, None] * np.random.default_rng(1).normal(
        size=MEANS.shape
    )
    options = {"params": PARAMS, "prior_precision": 2.0, "channel_axis": given}
    post = po.laplace(network, IMAGES, np.moveaxis(y, 1, axis), **options)
    assert_allclose(post.noise_sd, [0.05, 0.5], rtol=0.1)
    design = np.c_[np.moveaxis(IMAGES, 1, -1).reshape(-1, 3), np.ones(640)]
    pred = post.predict(IMAGES)
    for sd, found in zip(post.noise_sd, pred.epistemic_std.T, strict=True):
        covariance = np.linalg.inv(design.T @ design / sd**2 + 2 * np.eye(4))
        assert_allclose(found**2, (design @ covariance * design).sum(axis=1), rtol=0.03)
    assert_allclose(pred.unflatten(pred.mean), np.moveaxis(MEANS, 1, axis), atol=1e-5)
    assert pred.unflatten(pred.sample(3)).shape == (3, *np.moveaxis(MEANS, 1, axis).shape)
    with pytest.raises(po.PosterityError, match="640 rows"):
        pred.unflatten(np.ones(10))


def test_soft_labels_weigh_each_class_s_log_probability():
    soft = np.random.default_rng(1).dirichlet(np.ones(3), len(X))
    log_probs = special.log_softmax(cases.outputs(X), axis=1)
    gain = (soft * log_probs).sum() - log_probs[np.arange(len(X)), cases.LABELS].sum()
    assert classifier(soft).log_evidence == pytest.approx(
        classifier().log_evidence + gain, abs=1e-3
    )


def test_soft_yes_or_no_labels_do_too():
    soft, weights = np.linspace(0, 1, len(X)), np.array([1.0, -2.0])
    options = {"params": weights, "likelihood": "bernoulli", "prior_precision": 1.0}
    posts = [po.laplace(cases.linear, X, y, **options) for y in (soft, soft > 0.5)]
    gain = (soft - (soft > 0.5)) @ X @ weights
    assert posts[0].log_evidence == pytest.approx(posts[1].log_evidence + gain, abs=1e-3)


@pytest.mark.parametrize("likelihood", ["gaussian", po.likelihoods.StudentT(df=1e6)])
def test_a_missing_target_leaves_the_rest_of_its_row(likelihood):
    y = Y.copy()
    y[:30, 0] = np.nan
    lost = cases.jacobian(X)[:30, 0] / NOISE[0]
    expected = cases.kernel(GGN - lost.T @ lost + 2 * np.eye(27))
    assert_allclose(on_net(y=y, likelihood=likelihood).kernel(X_NEW), expected, atol=1e-4)


def test_a_real_target_of_minus_one_hundred_can_be_kept():
    options = {"params": -100.0, "noise_sd": 1.0, "prior_precision": 1.0}
    with pytest.warns(po.PosterityWarning, match="ignore_index=None"):
        po.laplace(cases.line, [1, 2], [-100, -200], **options)
    post = po.laplace(cases.line, [1, 2], [-100, -200], ignore_index=None, **options)
    assert post.kernel([1.0]) == pytest.approx(1 / 6)


def test_a_gradient_that_is_not_the_functions_own_is_refused():
    def halved(x, p):
        return (x @ p["a"] + jax.lax.stop_gradient(x @ p["a"])) / 2 + p["b"]

    with pytest.raises(po.PosterityError, match="When a are moved"):
        po.laplace(halved, X, Y[:, 0], params={"a": np.ones(2), "b": 1.0})
