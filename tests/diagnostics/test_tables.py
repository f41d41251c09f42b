"""The verdict of an estimator on tables that would mislead it."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from compilations import compilations
from diagnostics.exact import codes

import posterity as po
from posterity._estimators.settings import Straight


def plane(rows=100, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    return X, X.a + X.b + noise * rng.normal(size=rows)


def regressor(**options):
    return po.BayesianRegressor(**{"effort": "quick", "random_state": 0} | options)


def warned_fit(estimator, *data):
    with pytest.warns(po.PosterityWarning):
        return estimator.fit(*data)


def dated(days, seed=0):
    X, y = plane(days, seed, noise=0.5)
    return X.assign(date=pd.date_range("2020-01-01", periods=days)), y


def test_a_sound_default_fit_raises_no_doubt_and_compiles_nothing():
    with compilations() as compiled, warnings.catch_warnings():
        warnings.simplefilter("error", po.PosterityWarning)
        fitted = regressor().fit(*plane(200))
        tested = fitted.diagnose(*plane(300, seed=1))
    assert (tested.backend, compiled) == ("native", [])
    assert fitted.diagnose().trust == {"rows": "untested", "totals": "untested"}
    assert tested.trust == {"rows": "holds", "totals": "holds"}


@pytest.mark.parametrize("weight", [2000, 1 / 100])
def test_weights_far_from_one_are_said_to_count_as_rows(weight):
    found = warned_fit(regressor(), *plane(), np.full(100, weight)).diagnose()
    assert codes(found)["weight_scale"] == {"mean": pytest.approx(weight), "rows": 100}
    assert found.trust["rows"] in ("doubtful", "fails")


def test_a_copy_of_the_target_is_named_as_a_leak():
    X, y = plane()
    assert (
        codes(warned_fit(regressor(), X.assign(copy=y), y).diagnose())["leak"]["column"] == "copy"
    )


def test_a_nameless_counter_in_a_table_sorted_by_class_is_named():
    X = np.column_stack([np.arange(1, 91), plane(90)[0]])
    fitted = warned_fit(po.BayesianClassifier(effort="quick"), X, np.repeat(list("abc"), 30))
    assert "row_counter" in codes(fitted.diagnose())


@pytest.mark.parametrize("offset", [0, 10])
def test_one_mistyped_target_is_named(offset):
    X, y = plane()
    y += offset
    y[7] = 99999
    assert codes(warned_fit(regressor(), X, y).diagnose())["far_targets"]["examples"] == [99999]


def test_a_mistyped_input_is_named_and_vouches_for_nothing():
    X, _ = plane(300)
    y = 2 * X.a + 0.3 * X.b
    X.loc[7, "a"] = 30
    fitted = regressor().fit(X[["a"]], y)
    assert "but for 30 in row 7" in fitted.diagnose().headline
    assert fitted.predict_dist(pd.DataFrame({"a": [1, 8, 20, 30]})).outside.tolist() == [0, 1, 1, 1]


def test_usual_figures_of_the_sampler_are_details_and_not_reasons():
    found = po.BayesianRegressor().fit(*plane(200, noise=0.5)).diagnose()
    assert found.reasons
    assert "R-hat" in " ".join(found.details)
    assert "R-hat" not in " ".join(found.reasons)
    assert "undone" not in " ".join(found.reasons)


def test_a_total_that_is_far_off_fails_though_it_is_a_small_share_of_the_sd():
    X, _ = plane(2000)
    y = np.random.default_rng(1).lognormal(0, 1.5, 2000)
    fitted = warned_fit(regressor(likelihood="student_t"), X, y)
    [found] = [one for one in fitted.diagnose().findings if "bias" in one.values]
    assert (found.code, found.severity) == ("biased", "fault")
    assert found.values["bias"] == pytest.approx(fitted.predict(X).sum() / y.sum() - 1, abs=1e-6)


def test_a_segment_that_the_model_cannot_cover_shows_on_its_training_rows():
    X, y = plane(600, noise=1.0)
    X["plant"] = np.where(np.arange(600) < 90, "old", "new")
    y = X.a + (y - X.a - X.b) * np.where(X.plant == "old", 3, 1)
    fitted = regressor(network=Straight(), likelihood=po.likelihoods.Gaussian()).fit(X, y)
    assert codes(fitted.diagnose())["segment_missed"]["segment"] == "old"


def test_a_date_is_doubted_until_later_rows_are_given_and_only_far_dates_are_outside():
    X, y = dated(600)
    fitted = regressor().fit(X[:230], y[:230])
    assert codes(fitted.diagnose())["date_without_role"] == {"column": "date"}
    assert fitted.diagnose().trust["future"] == "untested"
    assert fitted.diagnose(X[230:330], y[230:330]).trust["future"] == "holds"
    outside = fitted.predict_dist(X).outside
    assert outside[230:275].mean() < 0.1
    assert outside[400:].all()


def test_a_future_unlike_the_past_fails_the_test_on_later_rows():
    X, y = dated(200)
    y *= 4.0 ** (np.arange(200) >= [[110], [140], [170]]).sum(axis=0)
    assert warned_fit(regressor(time="date"), X, y).diagnose().trust["future"] == "fails"


def test_each_grouping_column_is_tested_on_whole_groups():
    X, y = plane(300, noise=0.5)
    X = X.assign(site=np.arange(300) // 2, lab=np.arange(300) % 150)
    found = regressor(groups=["site", "lab"]).fit(X, y).diagnose()
    tests = [one.values for one in found.findings if one.code == "coverage"]
    assert [(one["on"], one["by"]) for one in tests] == [("groups", "site"), ("groups", "lab")]
    assert found.trust["groups"] == "holds"


def test_grouped_fits_on_several_threads_leave_the_warning_filters_alone():
    X, y = plane(45, noise=0.5)
    X, filters = X.assign(site=np.arange(45) // 15), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: regressor(groups="site").fit(X, y), range(4)))
    assert warnings.filters == filters


def test_a_grouped_table_with_one_censored_row_is_tested():
    X, y = plane(150, noise=0.5)
    X = X.assign(site=np.arange(150) // 10)
    found = regressor(groups="site").fit(X, y, right_censored=np.arange(150) == 17).diagnose()
    assert codes(found)["coverage"]["rows"] == 150


def test_an_estimator_is_not_told_to_standardise():
    X, _ = plane()
    failed = warned_fit(
        regressor(network=Straight(), likelihood=po.likelihoods.Gaussian()), X, np.cos(3 * X.a)
    ).diagnose()
    assert failed.verdict == "failed"
    assert "tandardise" not in str(failed)
