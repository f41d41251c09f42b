"""How each family brings a target to a model's units."""

import numpy as np
import pytest
from scipy import special

import posterity as po
from posterity import likelihoods
from posterity._encoding.rows import Rows
from posterity._families import as_family

NOISE = np.random.default_rng(0).normal(size=100)


def prepared(likelihood, y, **by_row):
    likelihood = (
        as_family(likelihood).flexible() if isinstance(likelihood, str) else as_family(likelihood)
    )
    return likelihood.prepared(Rows.of(np.zeros(len(y)), y, **by_row))


def law_at(found, outputs):
    params = {name: value[None, None] for name, value in found.likelihood.constants(1).items()}
    component = found.likelihood.component(np.array(outputs, float)[:, None], params)
    return found.scaling.back([component], slice(None))[0]


@pytest.mark.parametrize("likelihood", ["student_t", likelihoods.Gaussian()])
@pytest.mark.parametrize("far", [[99999], [-999, 99999, 99999]])
def test_a_few_far_targets_are_named_and_do_not_crush_the_others(likelihood, far):
    found = prepared(likelihood, np.r_[NOISE, far])
    np.testing.assert_allclose(found.scaling.factor, NOISE.std())
    np.testing.assert_allclose(found.scaling.shift, NOISE.mean())
    (finding,) = found.findings
    assert (finding.code, finding.values["count"]) == ("far_targets", len(far))
    assert finding.values["examples"][0] == 99999


@pytest.mark.parametrize("y", [np.exp(2 * NOISE), NOISE + 1000 * (np.arange(100) < 10), NOISE[:3]])
def test_a_long_tail_or_a_far_group_is_part_of_the_target(y):
    found = prepared("student_t", y)
    np.testing.assert_allclose(found.scaling.factor, y.std())
    assert not found.findings


@pytest.mark.parametrize("likelihood", ["poisson", likelihoods.NegativeBinomial(2), "gamma"])
def test_zero_outputs_give_the_mean_rate(likelihood):
    exposure = np.exp(NOISE)
    y = np.round(1e7 * exposure * np.exp(0.1 * NOISE[::-1]))
    found = prepared(likelihood, y, exposure=exposure)
    law = law_at(found, np.zeros((1, found.likelihood.heads(1).width)))
    assert law.expectation() == pytest.approx(y.sum() / exposure.sum())


def test_a_draw_with_huge_noise_does_not_move_a_lognormal_mean():
    means = law_at(prepared("lognormal", 100 * np.exp(1.5 * NOISE)), [[0, 0], [0, 2]]).expectation()
    assert means[1] == pytest.approx(means[0])
    assert 100 < means[0] < 500


def test_exact_ends_count_as_half_a_step_inside():
    y = np.round(special.expit(3 * NOISE), 2)
    found = prepared("beta", y)
    (finding,) = found.findings
    assert finding.code == "shares_at_ends"
    assert finding.values == {"count": np.isin(y, (0, 1)).sum(), "step": 0.01}
    points, params = np.array([[0, 1, 0.005, 0.995]]), found.likelihood.constants(1)
    fitted = found.likelihood.log_prob(np.zeros((2, 4)), points, params)
    scored = law_at(found, [[0, 0]]).log_density(points.T)[0]
    np.testing.assert_allclose([fitted, scored], [np.tile(scored[2:], 2)] * 2, rtol=1e-5)


@pytest.mark.parametrize(
    ("likelihood", "y", "message"),
    [
        ("gamma", [2, 2, 2], "2 in every row"),
        ("beta", [0, 1, 1], "BayesianClassifier"),
        ("ordinal", [0, 1, 2], "BayesianClassifier"),
    ],
)
def test_a_target_that_cannot_be_scaled_is_refused(likelihood, y, message):
    with pytest.raises(po.PosterityError, match=message):
        prepared(likelihood, y)
