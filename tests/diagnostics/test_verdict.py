import pickle
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest
from diagnostics.exact import codes, exact, exact_positions, first, line, linear, near, posterior
from scipy import special, stats

import posterity as po
from posterity import likelihoods, scores
from posterity._beliefs.draws import Draws
from posterity._checks import measurements, neighbours, verdict
from posterity._checks.seen import RowSet, row_hashes
from posterity._checks.unknowns import weights_and_scales
from posterity._encoding.rows import Dataset
from posterity._model.model import BoundModel
from posterity._predictive import Normal, Predictive, transform
from posterity.priors import GammaPrecision, HalfNormal
from posterity.priors import Normal as NormalPrior

quick = partial(exact, shape=(1, 200), markov=False)


def example(name, target):
    frame = pd.read_csv(Path(__file__).parents[2] / "examples" / f"{name}.csv")
    if "age" in frame:
        frame["age"] = np.log(frame["age"])
    frame = (frame - frame.mean()) / frame.std()
    return frame.drop(columns=target).to_numpy(), frame[target].to_numpy()


def test_a_line_on_the_motorcycle_curve_fails_although_its_coverage_is_fine():
    found = exact(*example("mcycle", "accel"), sd=0.96).diagnose()
    assert found.verdict == "failed"
    assert first(found) == "ignores_signal"
    assert "chains_agree" not in codes(found)
    assert found.chains.train_coverage.min() > 0.85


def test_a_glm_on_concrete_does_not_fail():
    assert quick(*example("concrete", "strength"), sd=0.44).diagnose().verdict == "approximate"


def test_a_model_that_underfits_a_little_does_not_fail():
    X, y = line(500, sd=0.05)
    assert quick(X, y + 0.3 * np.sin(3 * X[:, 0]), sd=0.22).diagnose().verdict == "approximate"


def test_a_curve_in_one_of_many_columns_is_not_missed():
    X, y = line(300, slope=0.0, sd=0.3, columns=30)
    assert "ignores_signal" in codes(quick(X, y + np.cos(3 * X[:, 4]), sd=0.75).diagnose())


@pytest.mark.parametrize(("rows", "columns"), [(10, 1), (40, 8), (300, 1), (300, 30)])
def test_pure_noise_is_said_to_be_so_and_never_fails(rows, columns):
    found = [quick(*line(rows, s, 0.0, 0.5, columns)).diagnose() for s in range(20)]
    assert all(one.verdict == "approximate" for one in found)
    assert sum("no_better_than_constant" in codes(one) for one in found) >= 15


def test_a_fit_with_signal_is_not_called_constant():
    assert "no_better_than_constant" not in codes(quick(*line(300, slope=0.2)).diagnose())


def test_duplicates_do_not_flatter_the_reference():
    X, y = line(40, slope=0.0)
    repeated = np.repeat(X, 10, axis=0), np.repeat(y, 10)
    once = neighbours.references(X, y[:, None], np.ones(40))
    often = neighbours.references(repeated[0], repeated[1][:, None], np.ones(400))
    np.testing.assert_allclose(np.array(often)[:, ::10], once)
    assert "ignores_signal" not in codes(quick(*repeated).diagnose())


def test_rows_count_by_their_weight():
    X, y = line(300)
    y[:150] = 3 * np.cos(3 * X[:150, 0])
    fit = partial(posterior, linear(), X, y, near([1.0, 0.0]))
    assert fit().diagnose().verdict == "failed"
    assert fit(weight=np.repeat([1e-4, 1], 150)).diagnose().verdict == "converged"


def test_one_chain_that_ignores_the_data_fails_the_ensemble():
    X, y = line(200)
    positions = exact_positions(X, y, shape=(8, 100))
    positions[5, :, 0] -= 1
    found = posterior(linear(), X, y, positions).diagnose()
    assert found.verdict == "failed"
    assert codes(found)["chain_did_not_fit"]["chains"] == [5]
    assert found.chains.train_log_density.idxmin() == 5


def test_a_chain_far_worse_than_the_others_is_reported():
    X, y = line(200, sd=0.1)
    positions = exact_positions(X, y, 0.1, (8, 100))
    positions[3, :, 1] += 0.2
    found = posterior(linear(0.1), X, y, positions).diagnose()
    assert found.verdict == "ensemble"
    assert codes(found)["chain_far_worse"]["chains"] == [3]


def test_a_wrong_noise_sd_shows_without_a_test_set():
    X, y = line(200)
    narrow, wide = quick(X, y, sd=0.2).diagnose(), quick(X, y, sd=3.0).diagnose()
    assert narrow.verdict == "failed"
    assert first(narrow) == "overconfident"
    assert wide.verdict == "approximate"
    assert "too_wide" in codes(wide)
    assert "too_wide" in codes(quick(X, y, sd=1.2).diagnose(*line(200, seed=1)))


@pytest.mark.parametrize("rows", [5, 33, 300])
def test_a_right_fit_seldom_fails_on_held_out_rows(rows):
    post = quick(*line(300))
    found = [post.diagnose(*line(rows, seed)).verdict for seed in range(1, 101)]
    assert found.count("failed") <= 1


def test_an_ensemble_that_covers_only_19_of_33_rows_is_overconfident():
    post = posterior(linear(), *line(100), near([1.0, 0.0], shape=(10, 1)), markov=False)
    assert "modes_untested" in codes(post.diagnose())
    X, _ = line(33, seed=1)
    found = post.diagnose(X, X[:, 0] + stats.norm(scale=0.98).ppf(np.arange(0.5, 33) / 33))
    assert found.verdict == "failed"
    assert first(found) == "overconfident"
    assert codes(found)["overconfident"]["coverage"] == pytest.approx(19 / 33)
    assert "approximation" not in codes(found)
    assert post.diagnose().verdict == "approximate"


def test_low_coverage_that_chance_can_explain_is_pointed_out_but_does_not_fail():
    X, _ = line(33, seed=1)
    y = X[:, 0] + np.where(np.arange(33) < 8, 1.0, 0.3)
    found = posterior(linear(), *line(100), near([1.0, 0.0])).diagnose(X, y)
    assert found.verdict == "converged"
    assert codes(found)["coverage_low"]["coverage"] == pytest.approx(25 / 33)


def test_wild_misses_fail_by_log_density_when_coverage_is_fine_but_one_does_not():
    post, (X, y) = quick(*line(200)), line(200, seed=1, sd=0.35)
    y[0] += 100
    assert post.diagnose(X, y).verdict == "approximate"
    y[:20] += 100
    assert first(post.diagnose(X, y)) == "overconfident_density"


def test_counts_are_judged_without_blaming_their_steps():
    rng, (X, _) = np.random.default_rng(1), line(800)
    rate = np.exp(X[:, 0] - 1)
    fit = partial(posterior, linear(likelihoods.Poisson()), X[:400])
    y = rng.poisson(rate)
    found = fit(y[:400], near([1.0, -1.0])).diagnose(X[400:], y[400:])
    assert found.verdict == "converged"
    assert "too_wide" not in codes(found)
    assert "ignores_signal" in codes(fit(y[:400], near([0.0, -0.5])).diagnose())
    spread = rng.poisson(20 * rate * rng.gamma(2, 0.5, 800))
    assert "overconfident" in codes(fit(spread[:400], near([1.0, 2.0])).diagnose())


def test_classes_fail_for_ignoring_signal_and_for_overconfidence():
    X, _ = line(800)
    y = np.random.default_rng(1).random(800) < special.expit(1.5 * X[:, 0])
    fit = partial(posterior, linear(likelihoods.Bernoulli()), X[:400])
    found = fit(y[:400], near([1.5, 0.0])).diagnose(X[400:], y[400:])
    assert found.verdict == "converged"
    assert found.chains.held_out_accuracy.min() > 0.65
    assert "overconfident_classes" in codes(fit(y[:400], near([12.0, 0.0])).diagnose())
    assert "ignores_signal" in codes(fit(np.abs(X[:400, 0]) > 0.67, near([0.0, 0.0])).diagnose())


def test_the_one_target_that_is_ignored_is_named():
    X, y = line(200)
    both = np.column_stack([y, np.cos(3 * X[:, 0])])
    found = posterior(linear(0.6), X, both, near([1.0, 0.0, 0.0, 0.0])).diagnose()
    assert found.verdict == "failed"
    assert codes(found)["ignores_signal"]["target"] == 1


def test_noise_that_collapses_on_exact_zeros_is_reported():
    X = np.repeat([[0.0], [1.0]], 100, axis=0)
    y = X[:, 0] * (3 + line(200, sd=1.0, slope=0.0)[1])
    fit = partial(posterior, linear(likelihoods.Gaussian(noise_sd="input")), X, y)
    found = fit(near([3.0, 0.0, 8.0, -8.0], 1e-4)).diagnose()
    assert codes(found)["noise_collapsed"]["share"] == 0.5
    with pytest.warns(po.PosterityWarning):
        verdict.announce(found)
    assert "noise_collapsed" not in codes(fit(near([3.0, 0.0, 1.0, -1.0])).diagnose())


def test_a_non_finite_prediction_fails_without_raising():
    X, y = line(60)
    found = posterior(linear(), X, y, [[[1.0, 0.0]], [[np.inf, 0.0]]], markov=False).diagnose()
    assert found.verdict == "failed"
    assert codes(found)["not_finite"] == {"unit": "member", "chains": [1]}
    post = posterior(linear(), X, 3 * X[:, 0] + y, near([4.0, 0.0]))
    assert post.diagnose().verdict == "converged"
    assert first(post.diagnose([[3e38], [0.0]], [0.0, 0.0])) == "broken_prediction"


def test_scores_by_chain_are_those_of_each_chain_alone():
    X, y = line(60)
    positions = exact_positions(X, y) + np.linspace(-0.1, 0.1, 4)[:, None, None]
    new = line(80, seed=1)
    table = posterior(linear(), X, y, positions).diagnose(*new).chains
    alone = posterior(linear(), X, y, positions[3:]).predict(new[0])
    for name in ("log_density", "rmse", "coverage"):
        assert table[f"held_out_{name}"][3] == pytest.approx(getattr(scores, name)(alone, new[1]))


def test_training_rows_are_recognised_but_new_targets_at_the_same_inputs_are_not():
    X, y = line(100)
    post = quick(X, y)
    assert codes(post.diagnose(X[::-3], y[::-3]))["training_rows"]["share"] == 1
    assert "training_rows" not in codes(post.diagnose(X, X[:, 0] + line(100, 1, 0.0)[1]))
    assert codes(post.diagnose([line(50, 1), (X[:50], y[:50])]))["training_rows"]["share"] == 0.5


def test_sets_of_rows_allow_for_chance_twins_and_stay_small():
    rng = np.random.default_rng(0)
    old, new = (row_hashes(rng.integers(3, size=(200, 5))) for _ in range(2))
    assert RowSet.of(old).overlap(new) == 0
    assert RowSet.of(old).overlap(old[::-1]) == 1
    many = row_hashes(np.arange(200_000))
    known = RowSet.of(many[:100_000])
    assert known.smallest.nbytes <= 80_000
    assert known.overlap(many[75_000:175_000]) == pytest.approx(0.25, abs=0.02)
    assert known.overlap(many[100_000:]) == 0


def assessed(diagnosis, pred, X, y):
    found = replace(measurements.gather_held_out(pred, y), X=X)
    return verdict.with_findings(diagnosis, verdict.of_given(diagnosis, found))


def test_a_prediction_in_other_units_or_with_labels_is_assessed_as_it_is():
    post, (X, y) = quick(*line(200)), line(200, seed=1)
    pred = transform(post.predict(X), lambda parts, _: [p.affine(1e6, 1000) for p in parts])
    scaled = assessed(post.diagnose(), pred, X, 1e6 + 1000 * y)
    assert codes(scaled)["coverage"] == codes(post.diagnose(X, y))["coverage"]
    narrow = Predictive(lambda rows: [Normal(X[None, rows], 0.1)], 200, [1.0])
    assert assessed(post.diagnose(), narrow, X, y).verdict == "failed"
    with pytest.raises(ValueError, match="y has shape"):
        assessed(post.diagnose(), narrow, X, y[1:])

    signs = posterior(linear(likelihoods.Bernoulli()), X, y > 0, near([3.4, 0.0]))
    X, y = line(200, seed=2)
    named = transform(signs.predict(X), lambda parts, _: parts, classes=["no", "yes"])
    assess = partial(assessed, signs.diagnose(), named, X)
    assert assess(np.where(y > 0, "yes", "no")).verdict == "converged"
    assert assess(np.where(y > 0, "no", "yes")).verdict == "failed"


def test_numpy_weights_and_scales_equal_the_models_own():
    prior = {
        "hidden.0.weight": NormalPrior(sd=HalfNormal(2), per="input"),
        "hidden.1.weight": NormalPrior(sd=GammaPrecision(), per="input", centered=True),
        "mean.weight": NormalPrior(sd=HalfNormal(1), fan_in=True, centered=True),
        "*": NormalPrior(mean=1, sd=3),
    }
    bound = BoundModel.to(po.Model(po.MLP((3, 4)), prior=prior), Dataset.of(*line(5, columns=2)))
    draws = Draws.of(bound, near(np.zeros(bound.density.size), 1.0, (1, 2)))
    weights, scales = weights_and_scales(draws)
    expected = bound.density.layout.values_with_scales(draws.flat[1])
    assert set(weights | scales) == set(expected)
    for name, values in (weights | scales).items():
        np.testing.assert_allclose(values[1], np.ravel(expected[name]), rtol=1e-5, atol=1e-6)


def test_what_sets_divergent_draws_apart_is_found_and_everything_survives_a_file(tmp_path):
    X, y = line(60)
    positions = near([1.0, 0.0, np.log(0.5)])
    diverging = positions[..., 2] < np.quantile(positions[..., 2], 0.02)
    stats = {"by_draw": {"diverging": diverging}, "by_chain": {"divergences": diverging.sum(1)}}
    post = posterior(linear(likelihoods.Gaussian()), X, y, positions, **stats)
    found = post.diagnose()
    assert found.divergences == 40
    assert codes(found)["divergences"] == {"divergences": 40}
    assert codes(found)["divergent_quantity"] == {"quantity": "noise_sd", "direction": "smaller"}
    assert found.divergent.difference["noise_sd"] < -2
    assert exact(X, y).diagnose().divergent.empty

    post.save(tmp_path / "m.posterity")
    for copy in (po.load(tmp_path / "m.posterity"), pickle.loads(pickle.dumps(post))):
        assert str(copy.diagnose()) == str(found)
        for table in ("chains", "mixing", "divergent"):
            pd.testing.assert_frame_equal(getattr(copy.diagnose(), table), getattr(found, table))
        assert "training_rows" in codes(copy.diagnose(X, y))


def test_the_diagnosis_of_a_fit_imports_nothing_slow():
    code = (
        "import sys; from diagnostics.exact import codes, exact, first, line; exact(*line(60)); "
        "assert not {'pandas', 'scipy.stats', 'sklearn', 'xarray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[1])


def test_a_chain_is_not_blamed_for_declining_to_memorise_noise():
    X, y = line(80, slope=0.0, columns=60)
    positions = exact_positions(X, y, shape=(4, 100))
    positions[0] = near(np.zeros(61), 0.001, (100,))
    assert posterior(linear(), X, y, positions).diagnose().verdict == "ensemble"


OWN = likelihoods.Custom(
    lambda outputs, y: -2 * (y - outputs[0]) ** 2 - np.log(0.5 * np.sqrt(2 * np.pi)),
    lambda key, outputs: outputs[0] + 0.5 * jax.random.normal(key),
)


@pytest.mark.parametrize(
    ("likelihood", "position"),
    [
        (likelihoods.StudentT(noise_sd=0.5, df=4), [1.0, 0.0]),
        (likelihoods.LogNormal(noise_sd=0.3), [1.0, 0.0]),
        (likelihoods.NegativeBinomial(), [1.0, 1.0, 0.0]),
        (likelihoods.Categorical(3), [2.0, 0.0, -2.0, 0.0, 0.5, 0.0]),
        (OWN, [1.0, 0.0]),
    ],
)
def test_each_likelihood_passes_on_its_own_data_and_fails_when_flat(likelihood, position):
    X, model = line(512)[0], linear(likelihood)
    bound = BoundModel.to(model, Dataset.of(X, np.ones(512)))
    y = Draws.of(bound, [[position] * 40]).predict(X).sample(1, seed=5)[0]
    fit = partial(posterior, model, X[:256], y[:256], markov=False)
    right = fit(near(position, shape=(1, 40)))
    assert right.diagnose(X[256:], y[256:]).verdict == "approximate"
    flat = fit(near(np.zeros(len(position)), shape=(1, 40)))
    assert first(flat.diagnose()) == "ignores_signal"


def test_a_notebook_shows_the_verdict_in_sentences():
    shown = []
    po.Diagnosis("failed", ("Why.",))._repr_pretty_(SimpleNamespace(text=shown.append), False)
    assert shown == ["Verdict: failed\n- Why."]
