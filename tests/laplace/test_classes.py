"""A posterior must not spoil a good classifier."""

import jax
import numpy as np
import pytest
from laplace import laplace_cases as cases
from laplace.laplace_cases import LABELS, PARAMS, X, codes
from scipy import optimize, special
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import posterity as po

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def mlp(x, layers):
    (w, v), (b, c) = layers
    return jax.nn.relu(x @ w + b) @ v + c


@pytest.fixture(scope="module", params=[0.0, 0.2], ids=["clean", "random labels"])
def digits(request):
    """A network that fits its rows, its posterior, and rows for tuning and for testing."""
    rng, (X, y) = np.random.default_rng(0), load_digits(n_class=5, return_X_y=True)
    parts = np.split(rng.permutation(len(y)), [300, 550])
    train, held_out, test = ((X[rows] / 16, y[rows]) for rows in parts)
    labels = np.where(rng.random(300) < request.param, rng.integers(5, size=300), train[1])
    network = MLPClassifier([12], solver="lbfgs", alpha=0.01, max_iter=150, random_state=0)
    network.fit(train[0], labels)
    options = {"params": [network.coefs_, network.intercepts_], "likelihood": "categorical"}

    def network_nll(rows, temperature=1.0):
        logits = np.asarray(jax.vmap(mlp, (0, None))(rows[0], options["params"]), float)
        return -special.log_softmax(logits / temperature, 1)[np.arange(len(logits)), rows[1]].mean()

    def fit(**more):
        return po.laplace(mlp, train[0], labels, **options, **more)

    return fit, network_nll, held_out, test


def nll(post, rows):
    return -po.scores.log_density(post.predict(rows[0]), rows[1])


def test_the_default_does_no_harm_and_underconfidence_is_a_finding(digits):
    fit, network_nll, _, test = digits
    post = fit()
    assert nll(post, test) < network_nll(test) + 0.05
    assert "less_sure_than_network" not in codes(post, *test)
    assert "less_sure_than_network" in codes(post.calibrate(prior_precision=1e-3))


def test_validation_matches_temperature_scaling_and_shows_its_scores(digits):
    fit, network_nll, held_out, test = digits
    post = fit(validation=held_out)
    scaled = optimize.minimize_scalar(lambda t: network_nll(held_out, t), bounds=(0.1, 30))
    assert nll(post, test) < network_nll(test, scaled.x) + 0.01
    figures = post.diagnose().figures
    assert figures["network_nll"] == pytest.approx(network_nll(held_out), abs=1e-4)
    assert figures["scaled_nll"] == pytest.approx(scaled.fun, abs=2e-3)
    assert figures["posterior_nll"] == pytest.approx(nll(post, held_out), abs=0.01)


def test_a_network_that_ends_in_softmax_is_told_that_logits_are_needed():
    def probabilities(x, params):
        return jax.nn.softmax(cases.net(x, params))

    with pytest.raises(po.PosterityError, match="needs logits"):
        po.laplace(probabilities, X, LABELS, params=PARAMS, likelihood="categorical")


def test_the_bridge_refuses_two_classes_whose_variance_it_would_ignore():
    options = {"params": np.array([[0.0, 3.0]]), "likelihood": "categorical"}
    post = po.laplace(cases.linear, np.ones((4, 1)), [1, 1, 1, 0], **options)
    with pytest.raises(po.PosterityError, match="whatever the variance"):
        post.predict([[1.0]], link="bridge")
