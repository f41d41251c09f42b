"""The kernel's log density, gradient and outputs are JAX's, on every instruction set here."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from native.kernel_cases import (
    CASES,
    FAMILIES,
    MOST_ROWS,
    bound_model,
    check_log_density,
    definition,
    draw_position,
    draw_rows,
)

from posterity._beliefs.draws import _tiled
from posterity._native import families, library
from posterity._native.families import native_form
from posterity._native.kernel import Kernel, predictor
from posterity._native.structures import TILE


def test_every_family_of_the_kernel_has_a_case():
    tested = {native_form(CASES[name].likelihood).family for name in FAMILIES}
    assert tested == set(families.FAMILIES)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=12)
@example(seed=0, count=TILE, spread=0.5, extras=(True, True, True))
@example(seed=1, count=TILE + 1, spread=0.5, extras=(False, False, False))
@given(
    seed=st.integers(0, 2**32),
    count=st.integers(1, MOST_ROWS),
    spread=st.sampled_from([0.1, 0.5, 1.0]),
    extras=st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_value_gradient_and_outputs_match_float64(name, seed, count, spread, extras):
    rng = np.random.default_rng(seed)
    position, rows = draw_position(name, rng, spread), draw_rows(name, count, rng, *extras)
    outputs = definition(name, position, rows)[2]
    assume(abs(outputs).max() < 30)  # Beyond it, exponentials soon leave the range of float32.
    for instructions in library.installed():
        check_log_density(name, position, rows, instructions)
        own = replace(predictor(bound_model(name)), instructions=instructions)
        found = own.outputs(position[None], rows.X)[0]
        np.testing.assert_allclose(found, outputs, atol=5e-5 * (1 + abs(outputs).max()))


@pytest.mark.parametrize("name", ["student_t", "mixture"])
@pytest.mark.parametrize("log_df", [10, 18, 30])
def test_a_student_t_that_is_all_but_normal_still_sees_its_errors(name, log_df):
    rng = np.random.default_rng(0)
    position, rows = draw_position(name, rng), draw_rows(name, 100, rng)
    position[bound_model(name).density.layout.slices["df_minus_2"]] = log_df
    for instructions in library.installed():
        check_log_density(name, position, rows, instructions)


def test_shards_of_many_rows_add_up_and_threads_change_no_bit():
    rng, name = np.random.default_rng(0), "mixture"
    position, rows = draw_position(name, rng), draw_rows(name, 17_000, rng)
    kernel = Kernel.of(bound_model(name), rows)
    assert kernel.rows["shards"] == 4
    value, gradient = kernel.log_density(position)
    whole = replace(kernel, rows=kernel.rows | {"shards": 1}).log_density(position)
    np.testing.assert_allclose(value, whole[0], rtol=1e-9)
    np.testing.assert_allclose(gradient, whole[1], atol=1e-5 * abs(gradient).max())
    for threads in (2, 3, 64):
        again = replace(kernel, threads=threads).log_density(position)
        assert again[0] == value
        np.testing.assert_array_equal(again[1], gradient)


def test_any_input_looks_up_a_place_within_the_weights():
    rng, name = np.random.default_rng(0), "gaussian"
    X = np.float32([[-1], [-7], [1e9], [-3e38], [3e38]]) + 0 * draw_rows(name, 5, rng).X
    X[3, [1, 4]] = -2  # Codes of unseen levels are small.
    for instructions in library.installed():
        own = replace(predictor(bound_model(name)), instructions=instructions)
        assert np.isfinite(own.outputs(draw_position(name, rng)[None], X)).all()


def test_unseen_levels_get_the_same_fresh_effects_as_in_jax():
    rng, name = np.random.default_rng(0), "gaussian"
    positions = np.stack([draw_position(name, rng) for _ in range(3)])
    X = draw_rows(name, 2100, rng).X
    X[::3, 1], X[::5, 4] = -1, -rng.integers(1, 4, len(X[::5]))
    expected = _tiled(bound_model(name).density, positions, X)
    found = predictor(bound_model(name)).outputs(positions, X)
    np.testing.assert_allclose(found, expected, atol=5e-5 * abs(expected).max())


@pytest.mark.parametrize("name", FAMILIES)
def test_a_nan_weight_of_the_network_is_never_hidden(name):
    rng = np.random.default_rng(0)
    position, rows = draw_position(name, rng), draw_rows(name, 20, rng, weighted=False)
    bound = bound_model(name)
    position[bound.density.layout.slices[f"{next(iter(bound.density.heads))}.bias"]] = np.nan
    for instructions in library.installed():
        own = replace(predictor(bound), instructions=instructions)
        assert np.isnan(own.outputs(position[None], rows.X)[0, 0]).all()
        kernel = replace(Kernel.of(bound, rows), instructions=instructions)
        assert np.isnan(kernel.log_density(position)[0])
