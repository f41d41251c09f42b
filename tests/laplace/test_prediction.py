"""Links, other likelihoods, sampled networks and modules."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from laplace import laplace_cases as cases
from laplace.laplace_cases import LINE_X, X_NEW, X, Y, classifier, on_line, on_net
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import posterity as po
from posterity._methods.laplace import Laplace


@pytest.fixture(scope="module")
def logits():
    post = classifier()
    return post, cases.outputs(X_NEW), np.einsum("aoap->aop", post.kernel(X_NEW))


def test_monte_carlo_matches_plain_sampling_and_ignores_the_other_rows(logits):
    post, mean, covariance = logits
    rng, pred = np.random.default_rng(0), post.predict(X_NEW)
    drawn = [rng.multivariate_normal(*row, 100_000) for row in zip(mean, covariance, strict=True)]
    assert_allclose(pred.probs, special.softmax(drawn, axis=2).mean(axis=1), atol=0.01)
    assert_allclose(post.predict(X_NEW[3:4]).probs, pred.probs[3:4], atol=1e-6)
    assert (pred.mutual_information > 0).all()


def closed_form(link, m, S):
    v = np.diag(S)
    if link == "probit":
        return np.exp(m / np.sqrt(1 + np.pi / 8 * v))
    if link == "bridge":
        centred = [S[k, k] - 2 * S[k].mean() + S.mean() for k in range(3)]
        return (1 - 2 / 3 + np.exp(m) * np.exp(-m).sum() / 9) / centred
    S = S if link == "pairwise" else np.diag(v)
    gaps = [(m - m[k]) / np.sqrt(1 + np.pi / 8 * (v + v[k] - 2 * S[k])) for k in range(3)]
    return 1 / np.exp(gaps).sum(axis=1)


@pytest.mark.parametrize("link", ["probit", "bridge", "pairwise", "pairwise_diagonal"])
def test_closed_form_links_follow_their_equations(logits, link):
    post, mean, covariance = logits
    expected = np.array([closed_form(link, *row) for row in zip(mean, covariance, strict=True)])
    assert_allclose(post.predict(X_NEW, link=link).probs, expected / expected.sum(1)[:, None], 1e-4)


@pytest.mark.parametrize("link", ["mc", "probit", "pairwise"])
def test_one_logit_is_averaged_over_its_gaussian(link):
    post = on_line(y=[0, 1, 1], params=0.8, likelihood="bernoulli", noise_sd=None)
    exact = stats.norm(2.4, post.kernel([3.0])[0, 0] ** 0.5).expect(special.expit)
    assert post.predict([3.0], link=link).probs[0, 1] == pytest.approx(exact, abs=0.01)


def test_one_hot_batches_equal_labels():
    one_hot = np.eye(3)[cases.LABELS]
    streamed = classifier(X=[(X[:9], one_hot[:9]), (X[9:], one_hot[9:])], y=None)
    assert streamed.log_evidence == pytest.approx(classifier().log_evidence)


def custom():
    return po.likelihoods.Custom(
        lambda f, y: jax.scipy.stats.norm.logpdf(y, f[0], 0.5),
        lambda key, f: f[0] + 0.5 * jax.random.normal(key),
    )


RATES = np.exp(0.3 * LINE_X)


@pytest.mark.parametrize(
    ("likelihood", "information", "tolerance"),
    [
        (po.likelihoods.StudentT(0.5, df=5), 4 * 6 / 8, 1e-5),
        (po.likelihoods.LogNormal(0.5), 4, 1e-5),
        (po.likelihoods.Poisson(), RATES, 1e-5),
        (po.likelihoods.NegativeBinomial(3.0), 1 / (1 / RATES + 1 / 3), 1e-5),
        (custom(), 4, 0.3),  # from 256 simulations
    ],
)
def test_every_likelihood_brings_its_fisher_information(likelihood, information, tolerance):
    post = on_line(params=0.3, likelihood=likelihood, noise_sd=None)
    variance = post.kernel([1.0])[0, 0]
    assert 1 / variance - 1 == pytest.approx(np.sum(information * LINE_X**2), rel=tolerance)
    name, mean = type(likelihood).__name__, np.exp(0.3 + variance / 2)
    expected = {"StudentT": 0.3, "Custom": 0.3, "LogNormal": mean * np.exp(0.125)}.get(name, mean)
    assert post.predict([1.0]).mean[0] == pytest.approx(expected, abs=0.03)


def test_unknown_student_t_noise_comes_from_the_errors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = x + 0.3 * rng.standard_t(4, 1000)
    post = on_line(x, y, params=1.0, likelihood="student_t", noise_sd=None)
    assert post.noise_sd == pytest.approx(0.3, rel=0.1)
    assert "came from the training errors" in str(post.diagnose())


def test_kfac_factors_both_heads_of_an_mlp_with_input_dependent_noise():
    rng, shapes = np.random.default_rng(0), {"hidden.0": (4, 2), "mean": (1, 4), "log_sd": (1, 4)}
    params = {f"{name}.weight": 0.3 * rng.normal(size=shape) for name, shape in shapes.items()}
    params |= {f"{name}.bias": np.zeros(shape[0]) for name, shape in shapes.items()}
    hidden = np.tanh(X @ params["hidden.0.weight"].T)
    mean, sd = hidden @ params["mean.weight"][0], np.exp(hidden @ params["log_sd.weight"][0])
    post = po.laplace(
        po.MLP((4,)),
        X,
        mean + sd * rng.normal(size=40),
        params=params,
        likelihood=po.likelihoods.Gaussian("input"),
        curvature="kfac",
        subset="*[nd].weight",
        prior_precision=1,
    )
    covariances = [np.linalg.inv(g * hidden.T @ hidden + np.eye(4)) for g in (np.mean(sd**-2), 2)]
    expected = np.einsum("rw,owv,rv->ro", hidden, covariances, hidden)
    assert_allclose(np.einsum("roro->ro", post.kernel(X)), expected, rtol=1e-4)
    pred = post.predict(X)
    assert_allclose(pred.std**2, expected[:, 0] + sd**2, rtol=1e-4)
    assert post.noise_sd is None


def test_sampled_networks_agree_under_a_tight_prior_and_warn_under_a_loose_one(recwarn):
    tight = on_net(prior_precision=1e4)
    sampled = tight.predict(X_NEW, linearized=False).epistemic_std
    assert_allclose(sampled, tight.predict(X_NEW).epistemic_std, rtol=0.15)
    assert not [w for w in recwarn if "stray" in str(w.message)]
    with pytest.warns(po.PosterityWarning, match="stray"):
        on_net(X[:5], Y[:5], prior_precision=0.01).predict(X[:5], linearized=False)


def test_a_pickle_predicts_the_same_and_drops_the_training_rows():
    post = classifier(curvature="kfac")
    copy = pickle.loads(pickle.dumps(post))
    assert_array_equal(copy.predict(X_NEW).probs, post.predict(X_NEW).probs)
    assert copy.calibrate().prior_precision == post.calibrate().prior_precision
    assert X[0].astype(np.float32).tobytes() not in pickle.dumps(post)


class ConvNet(nnx.Module):
    def __init__(self, seed):
        rngs = nnx.Rngs(seed)
        self.conv, self.norm = nnx.Conv(1, 2, (2,), rngs=rngs), nnx.BatchNorm(2, rngs=rngs)
        self.drop, self.head = nnx.Dropout(0.5, rngs=rngs), nnx.Linear(4, 3, rngs=rngs)

    def __call__(self, x):
        x = self.drop(nnx.relu(self.norm(self.conv(x))))
        return self.head(x.reshape(len(x), -1))


def test_dropout_and_batch_norm_are_in_inference_mode_and_the_module_is_untouched(tmp_path):
    module, images = ConvNet(0), X[..., None].astype(np.float32)
    nnx.jit(ConvNet.__call__)(module, images)
    before = np.array(module.norm.mean[...]), int(module.drop.rngs.count[...])
    settings = {"likelihood": "categorical", "curvature": "kfac", "prior_precision": 1}
    reference = nnx.clone(module)
    reference.eval()
    logits = np.asarray(nnx.jit(ConvNet.__call__)(reference, images))
    labels = (logits + np.random.default_rng(0).gumbel(size=logits.shape)).argmax(axis=1)
    post = po.laplace(module, images, labels, **settings)
    probs, tight = post.predict(images).probs, post.calibrate(prior_precision=1e12)
    assert_allclose(tight.predict(images).probs, special.softmax(logits, axis=1), atol=1e-5)
    assert_allclose(post.predict(images[4:5]).probs, probs[4:5], atol=1e-6)
    assert_array_equal(module.norm.mean[...], before[0])
    assert (int(module.drop.rngs.count[...]), module.drop.deterministic) == (before[1], False)
    post.save(tmp_path / "m")
    assert_array_equal(po.load(tmp_path / "m", network=ConvNet(1)).predict(images).probs, probs)


def shared(x, w):
    return jnp.tanh(x @ w) @ w


def test_a_matrix_that_is_used_twice_gets_both_of_its_gradients():
    w = np.array([[0.5, -1.0], [0.3, 0.8]])
    steps = 1e-30j * np.eye(4).reshape(4, 2, 2)
    J = np.stack([(np.tanh(X @ (w + e)) @ (w + e)).imag.ravel() * 1e30 for e in steps], axis=1)
    assert_allclose(po.curvature.operator(shared, X, Y[:, :2], params=w).dense(), J.T @ J, 1e-4)


def test_last_layer_laplace_on_a_map_conditions_on_its_scales_and_noise(tmp_path):
    x = np.random.default_rng(0).uniform(-2, 2, 300)
    y = np.sin(2 * x) + 0.05 * np.random.default_rng(1).normal(size=300)
    model = po.Model(po.MLP((8,)))
    mode = po.fit(model, x, y, method="map")
    post = po.fit(model, x, y, method=Laplace(subset="last_layer", start=mode))
    values = {name: value[0, 0] for name, value in mode.draws().items()}
    hidden = np.tanh(x[:, None] * values["hidden.0.weight"].T + values["hidden.0.bias"])
    features, tau = np.c_[hidden, np.ones(300)], post.prior_precision
    prior = np.diag([tau["mean.weight"]] * 8 + [tau["mean.bias"]])
    covariance = np.linalg.inv(features.T @ features / values["noise_sd"] ** 2 + prior)
    pred = post.predict(x)
    assert_allclose(pred.epistemic_std**2, np.sum(features @ covariance * features, axis=1), 1e-3)
    assert_allclose(pred.mean, mode.predict(x).mean, atol=1e-5)
    assert post.noise_sd == pytest.approx(0.05, rel=0.2)
    post.save(tmp_path / "m")
    assert_array_equal(po.load(tmp_path / "m").predict(x).std, pred.std)
