import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from predictive.mixture_cases import CONTINUOUS, COUNTS, FAMILIES, average, case, predictive
from scipy import special, stats

from posterity._errors import PosterityError, PosterityWarning
from posterity._predictive import (
    Categorical,
    Custom,
    LogNormal,
    NegativeBinomial,
    Normal,
    Poisson,
    Predictive,
    StudentT,
    draw_means,
    log_prob_by_draw,
    mix,
    pit,
    transform,
)

seeds = st.integers(0, 10**6)
probabilities = st.floats(1e-6, 1 - 1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_moments_cdf_and_density_match_scipy(family):
    component, w, ref = case(family)
    pred, y = predictive(component, weights=w), np.arange(1.0, 13).reshape(6, 2) % 5 + 1
    mean = average(w, ref.mean())
    assert_allclose(pred.mean, mean)
    assert_allclose(pred.std**2, average(w, ref.var() + (ref.mean() - mean) ** 2))
    assert_allclose(pred.cdf(y), average(w, ref.cdf(y)))
    joint = (ref.logpmf(y) if family in COUNTS else ref.logpdf(y)).sum(axis=-1)
    assert_allclose(log_prob_by_draw(pred, y), joint)
    assert_allclose(pred.log_prob(y), np.log(average(w, np.exp(joint))))
    assert_allclose(draw_means(pred), ref.mean())


@given(st.sampled_from(CONTINUOUS), seeds, probabilities, st.sampled_from([0.01, 1, 20]))
def test_the_cdf_inverts_the_quantile(family, seed, q, spread):
    component, w, ref = case(family, seed, spread=spread)
    x = predictive(component, weights=w).quantile(q)
    assert_allclose(average(w, ref.cdf(x)), q, rtol=1e-7)
    assert_allclose(average(w, ref.sf(x)), 1 - q, rtol=1e-7)


@given(st.sampled_from(COUNTS), seeds, probabilities, st.sampled_from([0.01, 1, 4]))
def test_count_quantiles_are_the_least_integer_that_reaches_q(family, seed, q, spread):
    component, w, ref = case(family, seed, spread=spread)
    k = predictive(component, weights=w).quantile(q)
    assert_array_equal(k, np.round(k))
    assert (average(w, ref.cdf(k)) >= q).all()
    assert (average(w, ref.cdf(k - 1)) < q).all()


@pytest.mark.parametrize(
    "component",
    [
        Normal(
            np.reshape([0, 1e-150, 5], (3, 1, 1)), np.reshape([1e-152, 1e-150, 1e100], (3, 1, 1))
        ),
        Normal(np.reshape([-1e6, 0, 1e6], (3, 1, 1)), 1.0),
        StudentT(np.reshape([0, 1, 2], (3, 1, 1)), 1.0, np.reshape([0.2, 1, 50], (3, 1, 1))),
        LogNormal(np.reshape([-100, 0, 100], (3, 1, 1)), 30.0),
    ],
)
def test_quantiles_survive_extreme_scales_and_tails(component):
    pred = predictive(component)
    for q in (1e-9, 0.05, 0.4, 0.6, 0.999):
        assert_allclose(pred.cdf(pred.quantile(q)), q, rtol=1e-6)


def test_a_scale_below_float_resolution_gives_the_nearest_float():
    pred = predictive(Normal(np.reshape([1e6, 2e6, 3e6], (3, 1, 1)), 1e-30))
    assert_allclose(pred.quantile([0.1, 0.45, 0.9])[:, 0], [1e6, 2e6, 3e6], rtol=1e-15)


def test_the_line_has_its_closed_form_intervals():
    x = np.reshape([0.0, 2.0], (1, 2, 1))
    pred = predictive(Normal(44 / 57 * x, 0.5, x / np.sqrt(57)))
    assert_allclose(pred.epistemic_std**2, [0, 4 / 57])
    assert_allclose(pred.aleatoric_std, 0.5)
    for of, variance in [("function", [0, 4 / 57]), ("observation", [0.25, 4 / 57 + 0.25])]:
        half = stats.norm.ppf(0.9) * np.sqrt(variance)
        assert_allclose(pred.interval(0.8, of=of), [pred.mean - half, pred.mean + half], atol=1e-12)


def test_the_function_of_a_log_normal_is_its_conditional_mean():
    pred = predictive(LogNormal(np.ones((1, 1, 1)), 0.6, 0.3))
    ref = stats.lognorm(0.3, scale=np.exp(1 + 0.18))
    assert_allclose(np.ravel(pred.interval(of="function")), ref.interval(0.9))
    assert_allclose(pred.epistemic_std, ref.std())


def test_function_intervals_of_draws_are_their_weighted_quantiles():
    component, w, ref = case("poisson", draws=40)
    expected = np.quantile(ref.mean(), [0.1, 0.9], axis=0, weights=w, method="inverted_cdf")
    assert_allclose(predictive(component, weights=w).interval(0.8, of="function"), expected)


def test_function_intervals_mix_point_draws_with_a_gaussian():
    point, wide = Normal(np.full((1, 1, 1), 9.0), 1.0), Normal(np.zeros((1, 1, 1)), 1.0, 1.0)
    ends = predictive(point, wide).interval(0.8, of="function")
    assert_allclose(np.ravel(ends), [stats.norm.ppf(0.2), 9])


def test_families_mix_with_their_weights():
    (a, wa, ra), (b, wb, rb) = case("normal"), case("student_t", seed=1, draws=3)
    pred = mix([predictive(a, weights=wa), predictive(b, weights=wb)], [0.3, 0.7])
    x = pred.quantile(0.8)
    assert_allclose(0.3 * average(wa, ra.cdf(x)) + 0.7 * average(wb, rb.cdf(x)), 0.8)
    only_a = mix([predictive(a, weights=wa), predictive(b, weights=wb)], [1, 0])
    assert_allclose(only_a.to_frame(), predictive(a, weights=wa).to_frame())


@given(st.sampled_from(CONTINUOUS), seeds, st.floats(-1e3, 1e3), st.floats(1e-2, 1e3))
def test_a_change_of_units_carries_through(family, seed, shift, factor):
    shift, factor = (
        np.array([shift, 1]) * (family in ("normal", "student_t")),
        np.array([factor, 2]),
    )
    component, w, _ = case(family, seed)
    pred = predictive(component, weights=w)
    moved = transform(pred, lambda parts, rows: [p.affine(shift, factor) for p in parts])
    y = pred.quantile(0.3)
    assert_allclose((moved.quantile(0.3) - shift) / factor, y, atol=1e-6)
    assert_allclose(moved.epistemic_std, factor * pred.epistemic_std)
    assert_allclose(moved.aleatoric_std, factor * pred.aleatoric_std)
    expected = pred.log_prob(y) - np.log(factor).sum()
    assert_allclose(moved.log_prob(shift + factor * y), expected, atol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_shifts_act_on_the_link_scale(family):
    component, _, ref = case(family)
    expected = ref.mean() + 0.5 if family in ("normal", "student_t") else ref.mean() * np.exp(0.5)
    assert_allclose(component.shifted(np.full((5, 6, 2), 0.5)).expectation(), expected)


def test_counts_take_no_change_of_units_but_the_identity():
    component = case("poisson")[0]
    assert component.affine([0, 0], [1, 1]) is component
    with pytest.raises(PosterityError, match="own units"):
        component.affine([0, 0], [1, 2])


@pytest.mark.parametrize("family", FAMILIES)
def test_samples_follow_the_cdf_and_have_a_uniform_pit(family):
    component, w, _ = case(family, rows=1, targets=1)
    y = predictive(component, weights=w).sample(3000, seed=1)
    repeated = component.map(lambda a: np.repeat(a, 3000, axis=1))
    assert stats.kstest(pit(predictive(repeated, weights=w), y, 2), "uniform").pvalue > 1e-3


def test_a_negative_binomial_tends_to_the_poisson():
    pred = predictive(NegativeBinomial(np.full((1, 1, 1), 3.0), 1e12))
    assert_allclose(pred.log_prob([5]), stats.poisson(3).logpmf(5), rtol=1e-8)


def test_impossible_observations_have_no_probability():
    ones = np.ones((1, 2, 1))
    assert_array_equal(predictive(Poisson(ones)).log_prob([-1, 0.5]), -np.inf)
    assert_array_equal(predictive(LogNormal(ones, 1)).log_prob([-1, 0]), -np.inf)
    assert_array_equal(predictive(LogNormal(ones, 1)).cdf([-1, 0]), 0)


def test_an_infinite_sd_is_reported_unless_its_draw_has_no_weight():
    component = StudentT(np.zeros((2, 1, 1)), 1.0, np.reshape([1.5, 4], (2, 1, 1)))
    with pytest.warns(PosterityWarning, match="infinite"):
        assert np.isinf(predictive(component).std).all()
    assert_allclose(predictive(component, weights=[0, 1]).std, np.sqrt(2))


def test_class_probabilities_and_information_match_their_definitions():
    rng = np.random.default_rng(0)
    p, w = rng.dirichlet(np.ones(3), size=(4, 2)), rng.dirichlet(np.ones(4))
    pred, probs = predictive(Categorical(np.log(p)), weights=w, classes=[9, 2, 5]), average(w, p)
    assert_allclose(pred.probs, probs)
    assert_allclose(pred.entropy, stats.entropy(probs, axis=1))
    assert_allclose(pred.mutual_information, average(w, special.rel_entr(p, probs).sum(axis=2)))
    assert_allclose(pred.log_prob([5, 9]), np.log([probs[0, 2], probs[1, 0]]))
    shares = (pred.sample(4000, 0)[..., None] == [9, 2, 5]).mean(axis=0)
    assert_allclose(shares, probs, atol=4 * 0.5 / np.sqrt(4000))
    doubled = Categorical(np.log(p)).shifted(np.log([2, 1, 1])).expectation()
    assert_allclose(doubled, p * [2, 1, 1] / (1 + p[..., :1]))


def test_a_custom_likelihood_separates_simulation_noise_from_uncertainty():
    rng = np.random.default_rng(0)
    loc = 0.5 * rng.normal(size=(20000, 1, 1))
    custom = Custom(
        lambda y: stats.norm(loc).logpdf(y)[..., 0], rng.normal(loc, 1, (4, *loc.shape))
    )
    pred = Predictive(lambda rows: [custom.affine([3.0], [2.0])], 1, np.ones(20000))
    exact = predictive(Normal(3 + 2 * loc, 2.0))
    assert_allclose(pred.log_prob([4]), exact.log_prob([4]))
    assert_allclose(pred.to_frame(), exact.to_frame(), atol=0.08)
    assert_allclose(pred.interval(of="function"), exact.interval(of="function"), atol=0.08)
    assert_allclose(pred.cdf([4]), exact.cdf([4]), atol=0.01)
    assert np.isin(pred.sample(5, 0), 3 + 2 * custom.samples).all()


def test_a_custom_likelihood_without_samples_gives_only_densities():
    pred = Predictive(lambda rows: [Custom(lambda y: -np.tile(y.T, (3, 1)), None)], 2, np.ones(3))
    assert_allclose(pred.log_prob([1, 2]), [-1, -2])
    for ask in (lambda: pred.mean, pred.interval, lambda: pred.sample(1, 0)):
        with pytest.raises(PosterityError, match="cannot simulate"):
            ask()
