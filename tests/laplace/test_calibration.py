"""The evidence, and tuning by it and by held-out rows."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from laplace import laplace_cases as cases
from laplace.laplace_cases import NOISE, PARAMS, THETA, X, Y, classifier, net, on_line, on_net
from numpy.testing import assert_allclose
from scipy import optimize, special

import posterity as po

rng = np.random.default_rng(1)
X_VAL = 2 * rng.normal(size=(200, 2))
Y_VAL = cases.outputs(X_VAL, THETA + 0.2 * rng.normal(size=27)) + NOISE * rng.normal(size=(200, 3))


def test_the_evidence_tunes_the_precision_and_each_noise_to_the_exact_optimum():
    post = on_net(prior_precision=None, noise_sd=None)
    best = optimize.minimize(lambda v: -cases.exact_evidence(np.exp(v[0]), np.exp(v[1:])), [0] * 4)
    assert_allclose([post.prior_precision, *post.noise_sd], np.exp(best.x), rtol=0.02)
    assert post.linearized_log_evidence == pytest.approx(-best.fun, abs=0.01)


def test_one_precision_a_layer_reaches_the_exact_optimum():
    found = on_net(prior_precision="layer").prior_precision

    def loss(logs):
        return -cases.exact_evidence(np.repeat(np.exp(logs), [12, 15]), NOISE)

    assert_allclose([found["a.w"], found["z.b"]], np.exp(optimize.minimize(loss, [0, 0]).x), 0.02)
    assert found["a.w"] == found["a.b"]


def test_a_classifier_is_judged_at_the_mode_of_its_true_linearised_likelihood():
    post, J, f = classifier(prior_precision=None), cases.jacobian(X), cases.outputs(X)

    def loss(theta):
        log_probs = special.log_softmax(f + J @ (theta - THETA), axis=1)
        return post.prior_precision * theta @ theta / 2 - log_probs[range(40), cases.LABELS].sum()

    rise = loss(THETA) - optimize.minimize(loss, THETA).fun
    assert rise - 0.05 < post.linearized_log_evidence - post.log_evidence < rise + 1e-3
    assert 0.1 < post.prior_precision < 10


def on_sine(**options):
    x = np.random.default_rng(0).uniform(-3, 3, 300)
    y = np.sin(x) + 0.05 * np.random.default_rng(1).normal(size=300)
    bends = np.linspace(-3, 3, 40)
    hidden = np.tanh(x[:, None] - bends)
    out = np.linalg.solve(hidden.T @ hidden + 0.01 * np.eye(40), hidden.T @ y)
    params = {"w": np.ones(40), "b": -bends, "out": out}
    return po.laplace(sine_net, x, y, params=params, **options)


@pytest.mark.parametrize("options", [{}, {"curvature": "kfac"}, {"rank": 30}])
def test_a_sine_with_little_noise_gives_that_noise(options):
    assert on_sine(**options).noise_sd == pytest.approx(0.05, rel=0.2)


def test_diagonal_curvature_overstates_the_noise_and_says_so():
    with pytest.warns(po.PosterityWarning, match="overstates that count"):
        post = on_sine(curvature="diagonal")
    assert post.noise_sd > 1.2 * on_sine().noise_sd


def sine_net(x, p):
    return jnp.tanh(p["w"] * x + p["b"]) @ p["out"]


def test_the_differentiable_evidence_agrees_in_value_and_slope():
    def evidence(logs, rows, linearized):
        settings = {"prior_precision": jnp.exp(logs[0]), "noise_sd": jnp.exp(logs[1]) * NOISE}
        return po.curvature.log_evidence(
            net, X[:rows], Y[:rows], params=PARAMS, linearized=linearized, **settings
        )

    def exact(logs):
        return cases.exact_evidence(np.exp(logs[0]), np.exp(logs[1]) * NOISE)

    logs = np.log([2.0, 1.0])
    value, slope = jax.jit(jax.value_and_grad(lambda v: evidence(v, 40, True)))(logs)
    assert value == pytest.approx(exact(logs), abs=1e-3)
    assert_allclose(slope, optimize.approx_fprime(logs, exact, 1e-6), atol=2e-3)
    few = on_net(X[:4], Y[:4])
    both = jax.jit(lambda v: (evidence(v, 4, False), evidence(v, 4, True)))(logs)
    assert_allclose(both, [few.log_evidence, few.linearized_log_evidence], atol=1e-3)


def test_the_evidence_differentiates_in_a_parameter_of_the_model():
    def evidence(power):
        settings = {"params": 0.3, "prior_precision": 1, "noise_sd": 0.5, "linearized": True}
        return po.curvature.log_evidence(
            lambda x, w: w * x**power, [1, 2, 3], [1, 2, 2], **settings
        )

    def exact(power):
        feature = cases.LINE_X**power
        return cases.marginal_log_density(cases.LINE_Y, np.outer(feature, feature) + np.eye(3) / 4)

    assert jax.jit(jax.grad(evidence))(1.0) == pytest.approx(
        (exact(1 + 1e-6) - exact(1)) / 1e-6, 1e-3
    )


def nll(post):
    return -po.scores.log_density(post.predict(X_VAL), Y_VAL)


def test_nll_by_grid_and_by_gradient_find_the_minimum():
    post, grid = on_net(), np.logspace(-3, 3, 13)
    scanned = [nll(post.calibrate(prior_precision=tau)) for tau in grid]
    by_grid, by_gradient = post.calibrate(X_VAL, Y_VAL, grid=grid), post.calibrate(X_VAL, Y_VAL)
    assert by_grid.prior_precision == grid[np.argmin(scanned)]
    assert_allclose(by_gradient.noise_sd, NOISE)
    with_noise = post.calibrate(X_VAL, Y_VAL, noise_sd="auto")
    assert nll(with_noise) < nll(by_gradient) <= min(scanned)
    assert nll(post.calibrate(X_VAL, Y_VAL, prior_precision="layer")) < nll(by_gradient)


def test_chi2_is_brought_to_one():
    post = on_net().calibrate(X_VAL, Y_VAL, objective="chi2", noise_sd="auto")
    assert po.scores.chi2(post.predict(X_VAL), Y_VAL) == pytest.approx(1, abs=0.01)


def test_ece_falls_for_an_overconfident_classifier():
    labels = (0.4 * cases.outputs(X_VAL) + np.random.default_rng(2).gumbel(size=(200, 3))).argmax(1)
    before = classifier(prior_precision=1e4)
    after = before.calibrate(X_VAL, np.eye(3)[labels], objective="ece", link="probit")
    errors = [po.scores.ece(p.predict(X_VAL, link="probit"), labels) for p in (before, after)]
    assert errors[1] < 0.7 * errors[0]


def test_an_own_objective_is_minimised_and_its_errors_reach_the_user():
    post = on_line()
    tuned = post.calibrate(
        [1], [0], objective=lambda pred, y: (pred.epistemic_std[0] ** -2 - 90) ** 2
    )
    assert tuned.prior_precision == pytest.approx(34, rel=1e-3)
    with pytest.raises(ZeroDivisionError):
        post.calibrate([1], [0], objective=lambda pred, y: 1 / 0)
    with pytest.raises(po.PosterityError, match="NaN or infinite for every precision"):
        post.calibrate([1], [0], objective=lambda pred, y: np.nan)


def test_an_optimum_on_the_edge_is_reported_until_it_is_left():
    with pytest.warns(po.PosterityWarning, match="lower edge"):
        post = on_line().calibrate(grid=[100, 1000, 10_000])
    assert "lower edge" in str(post.diagnose())
    assert "edge" not in str(post.calibrate().diagnose())


def test_weights_far_from_the_mode_are_reported():
    with pytest.warns(po.PosterityWarning, match="far from a mode"):
        on_line(params=0.4, noise_sd=None, prior_precision=None)


def test_noise_in_new_proportions_is_decomposed_again():
    moved = on_net(noise_sd=1.0).calibrate(noise_sd=NOISE, prior_precision=2)
    assert moved.log_evidence == pytest.approx(on_net().log_evidence)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"curvature": "kron"}, "Choose from: auto"),
        ({"curvature": "full", "rank": 3}, "has no rank"),
        ({"curvature": "kfac", "operator": "hessian"}, "no Kronecker factors"),
        ({"prior_precision": -1}, "positive number"),
        ({"prior_precision": {"a.*": 1}}, r"number for z\.b"),
        ({"subset": "last"}, r"paths are: a\.b"),
        ({"subset": {"a.w": np.ones(3, bool)}}, "fits no weight"),
        ({"likelihood": "poisson"}, "no unknown noise"),
        ({"likelihood": "categorical", "noise_sd": None}, "not one-hot"),
        ({"params": jax.tree.map(lambda a: a * np.nan, PARAMS)}, "NaN or infinite"),
    ],
)
def test_mistakes_are_refused_by_name(options, message):
    with pytest.raises(po.PosterityError, match=message):
        on_net(**options)


def test_a_classifier_that_separates_its_rows_is_not_left_guessing():
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    rows = 3 * np.eye(3, 20)[labels] + 0.3 * rng.normal(size=(90, 20))
    post = po.laplace(
        cases.linear, rows, labels, params=4 * np.eye(20, 3), likelihood="categorical"
    )
    assert "narrowed" in cases.codes(post)
    assert po.scores.log_density(post.predict(rows), labels) > -0.05
    assert post.diagnose().verdict == "approximate"
    by_evidence = post.calibrate(grid=np.logspace(-4, 4, 33))
    assert "less_sure_than_network" in cases.codes(by_evidence)
    assert po.scores.log_density(by_evidence.predict(rows), labels) < -0.2
