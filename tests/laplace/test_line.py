"""f = w x on x = 1, 2, 3 and y = 1, 2, 2, with noise sd 0.5: every answer has a closed form."""

import jax
import numpy as np
import pytest
from laplace.laplace_cases import LINE_X, LINE_Y, line, linear, marginal_log_density, on_line
from numpy.testing import assert_allclose

import posterity as po

CURVATURES = ["full", "diagonal", "kfac", "lanczos", "lobpcg"]


def precision(post):
    return post.predict([1.0]).epistemic_std[0] ** -2


@pytest.mark.parametrize(
    ("X", "y"), [(LINE_X, LINE_Y), (LINE_X[:, None], LINE_Y[:, None]), ([1, 2, 3], [1, 2, 2])]
)
def test_shapes_lists_and_integers_give_the_exact_posterior(X, y):
    post = on_line(X, y)
    pred = post.predict([2])
    assert_allclose([pred.mean, pred.epistemic_std**2], [[88 / 57], [4 / 57]], rtol=1e-6)
    assert_allclose(pred.std**2, 4 / 57 + 0.25, rtol=1e-6)
    assert_allclose([post.log_evidence, post.linearized_log_evidence], -3.7164436, atol=1e-6)
    assert post.diagnose().verdict == "approximate"


class Loader:
    def __init__(self, batches):
        self.batches = list(batches)

    def __iter__(self):
        return ({"input": X, "target": y} for X, y in self.batches)


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("wrap", [list, iter, Loader])
def test_batches_are_summed_and_not_averaged(size, wrap):
    batches = [(LINE_X[i : i + size], LINE_Y[i : i + size]) for i in range(0, 3, size)]
    assert precision(on_line(wrap(batches), None)) == pytest.approx(57)


def test_a_row_of_weight_two_counts_twice():
    weighted, repeated = on_line(sample_weight=[2, 1, 1]), on_line([1, 1, 2, 3], [1, 1, 2, 2])
    assert precision(weighted) == pytest.approx(61)
    assert weighted.linearized_log_evidence == pytest.approx(repeated.linearized_log_evidence)


@pytest.mark.parametrize("curvature", CURVATURES)
def test_a_new_precision_reaches_draws_variances_and_evidence_of_a_new_posterior(curvature):
    before = on_line(curvature=curvature)
    after = before.calibrate(prior_precision=10)
    assert precision(after) == pytest.approx(66)
    assert 1 / after.draws(40_000)["params"].var() == pytest.approx(66, rel=0.03)
    assert after.log_evidence == pytest.approx(-5.3198932, abs=1e-6)
    assert after.linearized_log_evidence == pytest.approx(-4.9542422, abs=1e-6)
    assert (before.prior_precision, precision(before)) == (1, pytest.approx(57))


def test_each_output_has_its_own_noise():
    post = on_line(y=np.c_[LINE_Y, LINE_Y], params=np.ones(2), noise_sd=[0.5, 5])
    assert_allclose(post.predict([1, 1, 1]).epistemic_std ** -2, [[57, 1.56]] * 3)


def test_one_logit_at_zero_has_a_quarter_of_the_squares():
    labels = [0, 1, 1]
    operator = po.curvature.operator(line, LINE_X, labels, params=0.0, likelihood="bernoulli")
    assert_allclose(operator.dense(), [[3.5]], rtol=1e-6)
    post = on_line(y=labels, params=0.0, likelihood="bernoulli", noise_sd=None)
    assert_allclose(post.kernel([1.0]), [[1 / 4.5]], rtol=1e-6)


def with_bias(x, p):
    return p["w"] * x + p["b"]


@pytest.mark.parametrize("subset", ["w", ["w"], {"w": True, "b": False}, lambda path: path == "w"])
def test_a_frozen_bias_stays_put_and_leaves_the_evidence_alone(subset):
    settings = {"params": {"w": 44 / 57, "b": 0}, "noise_sd": 0.5, "prior_precision": 1}
    post = po.laplace(with_bias, LINE_X, LINE_Y, subset=subset, **settings)
    assert not post.draws()["b"].any()
    assert post.draws()["w"].std() > 0.1
    assert post.log_evidence == pytest.approx(-3.7164436, abs=1e-6)


def test_function_draws_are_coherent_across_calls_and_differentiable():
    post = on_line()
    slopes = [float(post.function(seed)(1.0)) for seed in range(3)]
    assert_allclose([post.function(seed)(2.0) for seed in range(3)], 2 * np.array(slopes), 1e-6)
    assert jax.grad(post.function(0))(5.0) == pytest.approx(slopes[0])
    assert len(set(slopes)) == 3


def test_sampled_networks_are_the_same_in_every_chunk_of_rows():
    pred = on_line().predict(np.repeat([1.0, 2.0], 600), linearized=False, draws=16)
    means = po._predictive.draw_means(pred)
    assert_allclose(means[:, -1], 2 * means[:, 0], rtol=1e-6)
    assert means[:, 0].std() > 0.05


@pytest.mark.parametrize("curvature", ["lanczos", "lobpcg"])
def test_a_rank_beyond_that_of_the_matrix_equals_full_curvature(curvature):
    assert precision(on_line(curvature=curvature, rank=10)) == pytest.approx(57)
    X, new = np.random.default_rng(0).normal(size=(2, 3, 50))
    settings = {"params": np.ones(50), "noise_sd": 1, "prior_precision": 1}
    post = po.laplace(linear, X, X.sum(axis=1), curvature=curvature, rank=10, **settings)
    assert_allclose(post.kernel(new), new @ np.linalg.inv(X.T @ X + np.eye(50)) @ new.T, 1e-4)


def two_columns(X, **options):
    settings = {"params": np.zeros(2), "noise_sd": 1, "prior_precision": 1} | options
    return po.laplace(linear, X, np.resize([0.5, -0.5, 0], len(X)), **settings)


def test_draws_have_the_inverse_of_the_precision_as_covariance():
    post = two_columns(np.array([[1.0, 0], [1, 1]]), prior_precision=1e-9)
    assert_allclose(np.cov(post.draws(100_000)["params"][0].T), [[1, -1], [-1, 2]], atol=0.03)


@pytest.mark.parametrize(
    "options", [{}, {"curvature": "lanczos", "rank": 1}, {"curvature": "kfac"}]
)
def test_huge_identical_columns_keep_the_prior_along_their_difference(options):
    post = two_columns(np.full((3, 2), 1e4, np.float32), **options)
    pred = post.predict([[0.5**0.5, -(0.5**0.5)], [1e4, 1e4]])
    assert_allclose(pred.epistemic_std**2, [1, 1 / 3], rtol=1e-4)


def test_curvature_too_steep_to_resolve_is_reported():
    with pytest.warns(po.PosterityWarning, match="more than can be resolved"):
        two_columns(np.array([[1e9, 0], [0, 1], [0, 1]]))


def test_fit_finds_the_mode_and_the_same_posterior():
    prior = {"*": po.priors.Normal(mean=1.0, sd=0.5)}
    model = po.Model(po.Linear(bias=False), po.likelihoods.Gaussian(0.5), prior)
    post = po.fit(model, LINE_X, LINE_Y, method="laplace")
    assert post.predict([1.0]).mean == pytest.approx(48 / 60, abs=1e-3)
    assert precision(post) == pytest.approx(60)
    assert post.prior_precision == {"mean.weight": pytest.approx(4)}
    covariance = 0.25 * (np.outer(LINE_X, LINE_X) + np.eye(3))
    exact = marginal_log_density(LINE_Y - LINE_X, covariance)
    assert post.linearized_log_evidence == pytest.approx(exact, abs=1e-5)
