"""Small networks, and their Jacobians written out in float64."""

import jax.numpy as jnp
import numpy as np
from scipy import special

import posterity as po

LINE_X, LINE_Y = np.array([1.0, 2, 3]), np.array([1.0, 2, 2])


def line(x, w):
    return w * x


def on_line(X=LINE_X, y=LINE_Y, **options):
    settings = {"params": 44 / 57, "noise_sd": 0.5, "prior_precision": 1.0} | options
    return po.laplace(line, X, y, **settings)


def linear(x, w):
    return x @ w


def net(x, p):
    """The two layers multiply from opposite sides."""
    return jnp.tanh(p["a"]["w"] @ x + p["a"]["b"]) @ p["z"]["w"] + p["z"]["b"]


rng = np.random.default_rng(0)
PARAMS = {
    "a": {"b": rng.normal(size=4), "w": rng.normal(size=(4, 2))},
    "z": {"b": rng.normal(size=3), "w": rng.normal(size=(4, 3))},
}
THETA = np.concatenate([PARAMS[layer][part].ravel() for layer in "az" for part in "bw"])
BLOCKS = [slice(0, 4), slice(4, 12), slice(12, 15), slice(15, 27)]
X, X_NEW = rng.normal(size=(40, 2)), 2 * rng.normal(size=(6, 2))


def outputs(X, theta=THETA):
    b, w, c, v = (theta[part] for part in BLOCKS)
    return np.tanh(X @ w.reshape(4, 2).T + b) @ v.reshape(4, 3) + c


def jacobian(X, theta=THETA):
    """(rows, 3, 27), by complex steps."""
    return np.stack([outputs(X, theta + 1e-30j * e).imag * 1e30 for e in np.eye(27)], axis=-1)


NOISE = np.array([0.2, 0.5, 1.0])
Y = outputs(X) + NOISE * rng.normal(size=(40, 3))
LABELS = (outputs(X) + rng.gumbel(size=(40, 3))).argmax(axis=1)
ROOT = (jacobian(X) / NOISE[:, None]).reshape(-1, 27)
GGN = ROOT.T @ ROOT


def on_net(X=X, y=Y, **options):
    return po.laplace(
        net, X, y, **{"params": PARAMS, "noise_sd": NOISE, "prior_precision": 2.0} | options
    )


def classifier(y=LABELS, **options):
    return on_net(y=y, **{"likelihood": "categorical", "noise_sd": None} | options)


def kernel_of(J, precision):
    return np.tensordot(J @ np.linalg.inv(precision), J, (2, 2))


def kernel(precision, X=X_NEW):
    return kernel_of(jacobian(X), precision)


def softmax_ggn(logits, J):
    p = special.softmax(logits, axis=1)
    middle = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None])
    return np.tensordot(J, middle @ J, [(0, 1), (0, 1)])


def marginal_log_density(y, covariance):
    return -(y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def exact_evidence(precision, noise):
    """Of the linearised network, as a Gaussian process."""
    J = jacobian(X).reshape(-1, 27)
    covariance = (J / precision) @ J.T + np.diag(np.tile(noise, 40) ** 2)
    return marginal_log_density((Y - outputs(X)).ravel() + J @ THETA, covariance)


def codes(post, *rows):
    return {finding.code for finding in post.diagnose(*rows).findings}
