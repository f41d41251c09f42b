"""The estimators on awkward tables. Most share one shape, and so one compiled program."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import posterity as po

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.uniform(-3, 3, 300), "idle": RNG.normal(size=300)})
Y = np.sin(X.x.to_numpy()) + 0.05 * RNG.normal(size=300)
NEW = pd.DataFrame({"x": RNG.uniform(-3, 3, 400), "idle": RNG.uniform(-2, 2, 400)})
NEW_Y = np.sin(NEW.x.to_numpy()) + 0.05 * RNG.normal(size=400)


def quick(**options):
    return po.BayesianRegressor(effort="quick", **options)


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(X, Y)


def test_the_defaults_recover_the_noise_and_cover():
    pred = po.BayesianRegressor().fit(X, Y).predict_dist(NEW)
    assert pred.aleatoric_std.mean() == pytest.approx(0.05, rel=4 / np.sqrt(2 * 300))
    assert po.scores.coverage(pred, NEW_Y) == pytest.approx(0.9, abs=0.07)


def test_a_dozen_rows_are_not_forgotten_for_the_prior():
    line = X.x + 0.1 * np.random.default_rng(1).normal(size=300)
    pred = quick().fit(X[:12], line[:12]).predict_dist(X[12:])
    constant = stats.norm.logpdf(line[12:], line.mean(), line.std()).mean()
    # Knowing the line would gain log(1.7 / 0.1), or 2.8 a row.
    assert po.scores.log_density(pred, line[12:]) > constant + 2.8 / 2


def test_results_follow_a_change_of_units(fitted):
    before, after = fitted.predict_dist(NEW), quick().fit(X, 1000 * Y + 1e6).predict_dist(NEW)
    np.testing.assert_allclose(after.mean, 1000 * before.mean + 1e6, rtol=1e-9)
    np.testing.assert_allclose(after.std, 1000 * before.std, rtol=1e-5)
    expected = before.log_prob(NEW_Y) - np.log(1000)
    np.testing.assert_allclose(after.log_prob(1000 * NEW_Y + 1e6), expected, atol=1e-4)


def test_constant_columns_polars_and_a_column_target_change_nothing(fitted):
    other = quick().fit(pl.from_pandas(X.assign(a=0.1, year=2024)), Y[:, None])
    np.testing.assert_array_equal(other.predict(NEW), fitted.predict(NEW))


def test_a_tiny_column_is_used():
    tiny = quick().fit(X.assign(x=X.x * 1e-12), Y)
    assert tiny.score(NEW.assign(x=NEW.x * 1e-12), NEW_Y) > 0.98


def test_columns_are_matched_by_name(fitted):
    np.testing.assert_array_equal(fitted.predict(NEW[["idle", "x"]]), fitted.predict(NEW))
    with pytest.raises(po.PosterityError, match="'idle'"):
        fitted.predict(NEW[["x"]])


def test_pure_noise_is_as_good_as_a_constant_and_said_so():
    noise = np.random.default_rng(1).normal(size=700)
    regressor = quick().fit(X, noise[:300])
    constant = -0.5 * np.mean(noise[300:] ** 2) - 0.5 * np.log(2 * np.pi)
    assert po.scores.log_density(regressor.predict_dist(NEW), noise[300:]) > constant - 0.05
    diagnosis = regressor.diagnose(NEW, noise[300:])
    assert diagnosis.verdict != "failed"
    assert "constant" in str(diagnosis)


def test_the_noise_does_not_collapse_on_integer_scores():
    pred = quick().fit(X, np.round(2 * Y)).predict_dist(NEW)
    assert pred.aleatoric_std.min() >= 1 / np.sqrt(12)


def test_many_exact_zeros_are_named():
    with pytest.warns(po.PosterityWarning) as caught:
        quick(likelihood="gaussian").fit(X, np.maximum(Y, 0))
    assert any("exactly 0 in" in str(warning.message) for warning in caught)


def test_five_rows_and_more_columns_than_rows_give_finite_results():
    wide = np.random.default_rng(2).normal(size=(10, 12))
    frame = quick().fit(wide[:5], wide[:5, 0]).predict_dist(wide[5:]).to_frame()
    assert np.isfinite(frame.to_numpy(float)).all()


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, np.full(300, 3.0), "target is 3 in every row"),
        ({}, np.where(np.arange(300) < 7, np.nan, Y), "in 7 of 300 rows"),
        ({}, Y[:10], "300 rows but y has shape"),
        ({}, np.array(["a", "b"] * 150), "BayesianClassifier"),
        ({"effort": "max"}, Y, "Unknown effort"),
        ({"method": "hmc"}, Y, "Unknown method"),
        ({"likelihood": "lognormal"}, Y, "above zero"),
        ({"conformal": 20}, Y, "share of rows"),
    ],
)
def test_what_cannot_be_fitted_is_named(options, y, message):
    with pytest.raises(po.PosterityError, match=message):
        po.BayesianRegressor(**options).fit(X, y)


def test_rows_in_a_gap_or_beyond_the_range_are_flagged_and_widened():
    shift = np.where(X.x > 0, 2, 0)
    regressor = quick().fit(X.assign(x=X.x + shift), Y)
    pred = regressor.predict_dist(pd.DataFrame({"x": [-1.0, 1.0, 3.0, 8.0], "idle": 0.0}))
    assert pred.outside.tolist() == [False, True, False, True]
    assert pred.epistemic_std[[1, 3]].min() > 5 * pred.epistemic_std[[0, 2]].max()


def test_rows_like_the_training_rows_are_rarely_flagged(fitted):
    assert fitted.predict_dist(NEW).outside.mean() < 0.05


def test_an_unusual_combination_of_usual_values_is_flagged():
    regressor = quick().fit(X.assign(idle=X.x + 0.1 * X.idle), Y)
    pred = regressor.predict_dist(pd.DataFrame({"x": [2.0, 2.0], "idle": [2.0, -2.0]}))
    assert pred.outside.tolist() == [False, True]


def test_mixed_columns_are_used_and_an_unseen_category_is_flagged():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        {
            "colour": rng.choice(["red", "green", "blue"], 200),
            "member": rng.random(200) < 0.5,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10, 200), "D"),
            "size": np.where(rng.random(200) < 0.3, np.nan, rng.normal(size=200)),
        }
    )
    y = 1.0 * (frame.colour == "red") + frame.member + frame.day.dt.day / 5 + frame["size"].isna()
    regressor = quick().fit(frame[:150], y[:150] + 0.05 * rng.normal(size=150))
    assert regressor.score(frame[150:], y[150:]) > 0.98
    assert regressor.diagnose().verdict != "failed"
    with pytest.warns(po.PosterityWarning, match="'pink'"):
        assert regressor.predict_dist(frame[:3].assign(colour="pink")).outside.all()


def test_conformal_intervals_mend_a_model_that_is_too_sure():
    options = {"likelihood": po.likelihoods.Gaussian(0.01), "network": po.Linear()}
    with pytest.warns(po.PosterityWarning, match="failed"):
        regressor = quick(conformal=0.5, **options).fit(X, Y)
    pred = regressor.predict_dist(NEW)
    np.testing.assert_allclose(pred.aleatoric_std, 0.01, rtol=1e-3)
    error = np.sqrt(0.09 / 150 + 0.09 / 400)
    assert po.scores.coverage(pred, NEW_Y) == pytest.approx(0.9, abs=3 * error)


@pytest.mark.parametrize(
    "labels", [[-1, 1], [False, True], ["no", "yes"], [2, 5, 9], ["a", "b", "c"]], ids=str
)
def test_labels_round_trip(labels, tmp_path):
    edges = np.linspace(-3, 3, len(labels) + 1)[1:-1]
    y, truth = (np.array(labels)[np.digitize(frame.x, edges)] for frame in (X, NEW))
    po.BayesianClassifier(effort="quick").fit(X, pd.Series(y)).save(tmp_path / "m")
    classifier = po.load(tmp_path / "m")
    assert classifier.classes_.tolist() == labels
    assert classifier.predict(NEW).dtype.kind == y.dtype.kind
    assert np.mean(classifier.classes_[classifier.predict_proba(NEW).argmax(1)] == truth) > 0.95


def test_a_class_with_one_row_keeps_its_column():
    y = np.where(np.arange(300) == 0, "rare", np.where(X.x > 0, "high", "low"))
    assert po.BayesianClassifier(effort="quick").fit(X, y).predict_proba(NEW).shape == (400, 3)


def test_pipelines_grid_search_and_clone_work(fitted):
    pipeline = make_pipeline(StandardScaler(), clone(fitted))
    grid = {"bayesianregressor__random_state": [0, 1]}
    rows = np.arange(300)
    search = GridSearchCV(pipeline, grid, cv=[(rows[:290], rows[290:])]).fit(X, Y)
    assert search.score(NEW, NEW_Y) > 0.98


def test_cross_validation_in_two_processes_finishes_after_a_jax_call(fitted):
    line = quick(network=po.Linear())
    assert (cross_val_score(line, X, X.x + Y / 10, cv=2, n_jobs=2) > 0.99).all()


def test_saved_and_pickled_models_predict_identically_in_a_new_process(fitted, tmp_path):
    expected = fitted.predict_dist(NEW).to_frame()
    fitted.save(tmp_path / "model")
    (tmp_path / "pickle").write_bytes(pickle.dumps((fitted, NEW, expected)))
    script = """
import pickle, posterity
pickled, new, expected = pickle.load(open("pickle", "rb"))
for model in (pickled, posterity.load("model")):
    assert model.predict_dist(new).to_frame().equals(expected)
    assert model.get_params() == pickled.get_params()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_an_ordered_categorical_target_gets_a_note_and_keeps_sorted_classes():
    x, order = np.linspace(0, 1, 60), ["low", "mid", "high"]
    y = pd.Series(pd.cut(x + np.sin(70 * x) / 4, 3, labels=order))
    fitted = po.BayesianClassifier(effort="quick").fit(x[:, None], y)
    assert fitted.classes_.tolist() == sorted(order)
    assert "order=" in fitted.notes_[-1]
