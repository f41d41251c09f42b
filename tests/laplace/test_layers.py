"""KFAC for convolutions, sequences and embeddings, and gradients in the inputs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from laplace import laplace_cases as cases
from numpy.testing import assert_allclose

import posterity as po

rng = np.random.default_rng(0)
IMAGES, SERIES = rng.normal(size=(12, 5, 5, 2)), rng.normal(size=(12, 5, 4))


def convolve(image, kernel):
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(image[None], kernel, (1, 2), "SAME", None, (2, 1), layout)[
        0
    ]


def channels_first(image, kernel):
    return jax.lax.conv(image.T[None], kernel, (1, 1), "VALID")[0].T


LINEAR = {
    "convolution": (convolve, IMAGES, (3, 2, 2, 3)),
    "channels first": (channels_first, IMAGES, (3, 2, 2, 3)),
    "along a sequence": (lambda x, w: x @ w, SERIES, (4, 3)),
    "from the left": (lambda x, w: (w @ x.T).T, SERIES, (3, 4)),
    "embedding": (lambda ids, w: w[ids], rng.integers(0, 7, (12, 5)), (7, 3)),
}


@pytest.mark.parametrize("name", LINEAR)
def test_kfac_is_exact_for_a_linear_layer_whose_outputs_are_mixed_alike_at_every_place(name):
    layer, X, shape = LINEAR[name]
    mixing = rng.normal(size=(3, 2))

    def network(x, w):
        return layer(x, w).reshape(-1, 3) @ mixing

    # It is linear, so its outputs at unit weights are the columns of its Jacobian.
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    J = np.asarray(jax.jit(jax.vmap(jax.vmap(network, (None, 0), -1), (0, None)))(X, units), float)
    options = {"curvature": "kfac", "noise_sd": 0.5, "prior_precision": 2.0}
    post = po.laplace(network, X, np.zeros(J.shape[:3]), params=rng.normal(size=shape), **options)
    precision = 4 * np.einsum("rpow,rpov->wv", J, J) + 2 * np.eye(len(units))
    expected = cases.kernel_of(J[0], precision)
    assert "kfac_diagonal" not in cases.codes(post)
    assert_allclose(post.kernel(X[:1]), expected, atol=1e-4 * expected.max())
    assert_allclose(post.predict(X[:1]).epistemic_std ** 2, np.einsum("aoao->ao", expected), 1e-4)


@pytest.mark.parametrize("curvature", ["full", "kfac"])
def test_the_mean_and_the_variance_differentiate_in_the_inputs(curvature):
    post, x = cases.on_net(curvature=curvature), cases.X_NEW[0]
    covariance = np.linalg.inv(cases.GGN + 2 * np.eye(27))
    if curvature == "kfac":  # Its own covariance, which the kernel of enough rows determines.
        inverse = np.linalg.pinv(cases.jacobian(4 * cases.X).reshape(120, 27))
        covariance = inverse @ post.kernel(4 * cases.X).reshape(120, 120) @ inverse.T

    def exact(x):
        J = cases.jacobian(x[None])[0]
        return np.stack([cases.outputs(x[None])[0], np.diag(J @ covariance @ J.T)])

    def both(x):
        return jnp.stack(post.mean_and_variance(x))

    slopes = np.stack([(exact(x + h) - exact(x - h)) / 2e-6 for h in 1e-6 * np.eye(2)], -1)
    assert_allclose(jax.jit(both)(x), exact(x), 1e-3)
    assert_allclose(jax.jit(jax.jacrev(both))(x), slopes, 1e-3, 1e-4)
