import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity._encoding.grids import point_mass, resolution
from posterity._encoding.targets import target_kind
from posterity._errors import PosterityError

NORMAL = np.random.default_rng(0).normal(size=200)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["a", "b", "c"], "classification"),
        ([True, False], "classification"),
        ([1, 2, 2, np.nan], "classification"),
        (pd.Categorical([2, 5, 9]), "classification"),
        ([3, 4, 5, 6, 7, 8], "regression"),
        (["1.5", "2", "3"], "regression"),
        (["$56.7M", "$537K", "$1M"], "regression"),
        ([f"w{i}" for i in range(30)] * 2, "classification"),
        ([7, 7], "regression"),
    ],
)
def test_the_kind_of_target_follows_its_values(values, kind):
    found, reason = target_kind(pd.Series(values, name="y"))
    assert found == kind
    assert reason.startswith("'y'")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.5, 2, "oops", 4], "row 2"),
        ([np.nan], "no values"),
        (["2024-01-31"], "dates"),
        ([f"w{i}" for i in range(1001)] * 3, "limit"),
        ([f"w{i % 90}" for i in range(100)], "90 different labels in 100 rows"),
    ],
)
def test_an_unusable_target_is_refused(values, message):
    with pytest.raises(PosterityError, match=message):
        target_kind(values)


@pytest.mark.parametrize("step", [1, 0.01, 0.5, 1000, 0.25, 1e-12])
@pytest.mark.parametrize("spread", [3, 3000])
def test_resolution_finds_the_grid_after_rescaling_or_float32(step, spread):
    y = np.round(NORMAL * spread) * step
    assert resolution(y) == pytest.approx(step, rel=1e-9, abs=0)
    assert resolution(y.astype(np.float32)) == pytest.approx(step, rel=1e-6, abs=0)
    if step > 1e-6:
        assert resolution(1000 * y + 1e6) == pytest.approx(1000 * step)


def test_resolution_finds_a_grid_that_is_not_decimal():
    assert resolution(np.round(NORMAL * 10) / 3) == pytest.approx(1 / 3)


def test_continuous_and_constant_values_have_no_resolution():
    for y in (NORMAL, 1000 * NORMAL + 1e6, NORMAL.astype(np.float32), NORMAL[:4], [2.5] * 9, []):
        assert resolution(y) == 0


def test_a_few_repeated_values_have_their_smallest_gap():
    assert resolution([0, 1.37, 5.912] * 10) == pytest.approx(1.37)
    assert resolution([0, np.e, np.pi] * 10) == pytest.approx(np.pi - np.e)


def test_many_exact_zeros_are_a_point_mass_and_integer_scores_are_not():
    assert point_mass(np.append(NORMAL, np.zeros(50))) == (0, 0.2)
    for y in (NORMAL, np.round(NORMAL), NORMAL[:3]):
        assert point_mass(y) is None


def test_the_classifier_refuses_a_class_a_row_and_points_out_near_copies():
    X = np.random.default_rng(0).normal(size=(60, 1))
    classifier = po.BayesianClassifier(effort="quick")
    with pytest.raises(PosterityError, match="60 different labels"):
        classifier.fit(X, [f"${i}.5M" for i in range(60)])
    notes = classifier.fit(X, np.repeat(["North", "north", "South"], 20)).notes_
    assert sum("'North', 'north'" in note for note in notes) == 1
