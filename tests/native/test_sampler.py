"""The kernel's Adam and its block of leapfrog steps go where JAX's do in float64."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from native.kernel_cases import bound_model, chain_after, hasty_jit, sampler

from posterity._engine import adam
from posterity._engine.program import segment_of
from posterity._methods import leapfrog
from posterity._native import library
from posterity._native.structures import TILE

NAME, ROWS = "gaussian, one learned sd", 100
DEEP = "one number"
_ascent, _block = hasty_jit(adam._kernel), hasty_jit(leapfrog.kernel)


def doubled(tree):
    return jax.tree.map(lambda a: np.float64(a) if np.asarray(a).dtype.kind == "f" else a, tree)


def data_of(name, rows):
    bound, rows = bound_model(name, 64), rows.map(np.float64)
    return bound.density.data(rows.X, rows.y, rows.weight, bound.constants, None, rows.censoring)


def assert_near(found, expected, share):
    assert np.linalg.norm(np.ravel(found - expected)) <= share * np.linalg.norm(np.ravel(expected))


@pytest.mark.parametrize("instructions", library.installed())
def test_adam_takes_the_same_steps_in_two_segments(instructions):
    program, rows = sampler(DEEP, ROWS, instructions)
    start, segment = chain_after(program, 0).state, segment_of(program, 0, 0, 0)
    start = start._replace(anchor=start.anchor + np.float32(0.1))
    found = start
    for first, steps in ((0, 4), (4, 6)):
        part = segment._replace(inputs=segment.inputs._replace(first=first, steps=steps))
        found = program.backend.advance(part, found, program.data)[0]
    settings = segment.inputs.settings | {"data_weight": 1.0, "decay": 1.0}
    inputs = segment.inputs._replace(steps=np.int32(10), settings=settings)
    objective = adam._Objective(bound_model(DEEP, 64).density, True, True)
    with jax.enable_x64():
        expected = _ascent(objective, *doubled((start, inputs)), data_of(DEEP, rows))[0]
        expected = jax.device_get(expected)
    assert_near(found.position - start.position, expected.position - start.position, 1e-3)
    for ours, theirs in zip(found.moments, expected.moments, strict=True):
        assert_near(ours, theirs, 1e-3)


def ascended(kernel, position, **job):
    zeros = np.zeros(kernel.size, np.float32)
    arrays = {"position": position.copy(), "mean": zeros.copy(), "square": zeros.copy()}
    kernel.call("ascend", {"anchor": zeros, "free": zeros + 1, "total": 2**40} | arrays | job)
    return arrays


@pytest.mark.parametrize("instructions", library.installed())
def test_the_batches_of_one_pass_average_to_the_whole_gradient(instructions):
    program, _ = sampler(DEEP, 6 * TILE - 9, instructions)
    kernel, position = program.data, chain_after(program, 0).state.position
    whole = ascended(kernel, position, first=0, count=1, batch=6)["mean"]
    steps = [ascended(kernel.for_batches(), position, first=i, count=1, batch=4) for i in range(3)]
    assert_near(np.mean([step["mean"] for step in steps], axis=0), whole, 1e-4)
    assert np.linalg.norm(steps[0]["mean"] - whole) > 1e-2 * np.linalg.norm(whole)


@pytest.mark.parametrize("instructions", library.installed())
def test_noisy_steps_spread_over_the_prior_where_rows_have_no_weight(instructions):
    kernel = sampler("bernoulli", TILE, instructions)[0].data
    kernel = replace(
        kernel, rows=kernel.rows | {"weight": 0 * kernel.rows["weight"], "total_weight": 0}
    )
    seeds = np.random.default_rng(0).integers(2**32, size=3000, dtype=np.uint32)
    start = np.zeros(kernel.size, np.float32)
    end = ascended(kernel, start, first=0, batch=1, rate=0.002, seeds=seeds)["position"]
    # The stride shrinks far out, where the slope is steep, so the steps linger there a little.
    assert end.var() == pytest.approx(1.15, abs=0.15 + 4 * np.sqrt(2 / kernel.size))
    assert abs(end.mean()) < 4 / np.sqrt(kernel.size)


@pytest.mark.parametrize("instructions", library.installed())
@pytest.mark.parametrize(("name", "explore"), [(DEEP, True), (NAME, False)])
def test_a_block_ends_in_the_same_state_with_the_same_energy_error(name, explore, instructions):
    program, rows = sampler(name, ROWS, instructions, explore)
    start, segment = chain_after(program, 40).state, segment_of(program, 0, 0, 40)
    still = segment.inputs.schedule | {"jitter": np.zeros(1)}
    # At a rate of 6, a block divides the step size by its energy error over the target.
    target = np.float32(
        [100 * (8 * np.finfo(np.float32).eps * start.own.lp) ** 2 / program.dimension]
    )
    schedule = segment.inputs.schedule | {"step_rate": np.float32([6]), "target": target}
    inputs = segment.inputs._replace(schedule=schedule | {"searching": np.ones(1, bool)})
    with jax.enable_x64():
        density, data, state = bound_model(name, 64).density, data_of(name, rows), doubled(start)
        # The kernel leaves out the prior's constant.
        lp = _block(density, state, doubled(inputs._replace(schedule=still)), data)[0].own.lp
        # The reference alone picks the step: the shortest whose error is well above the rounding
        # of single precision, which a long step would magnify. The kernel then gets one try.
        for step in np.geomspace(0.01, 10, 200):
            tuning = {"step_size": np.asarray(step), "caution": np.asarray(1.0)}
            state = state._replace(own=state.own._replace(lp=np.asarray(lp), **tuning))
            expected = jax.device_get(_block(density, state, doubled(inputs), data)[0])
            if (ratio := step / expected.own.step_size) > 1:
                break
    start = start._replace(own=start.own._replace(**tuning))
    found = program.backend.advance(segment._replace(inputs=inputs), start, program.data)[0]
    assert_near(found.position - start.position, expected.position - start.position, 1e-3)
    assert np.any(found.position != start.position)
    ours, theirs = found.own, expected.own
    assert ours.lp - start.own.lp == pytest.approx(theirs.lp - float(lp), abs=0.01)
    assert 1 < ratio < 50  # Not clipped.
    assert ours.step_size == pytest.approx(theirs.step_size, rel=0.05)
    for part in ("velocity", "gradient", "curvature"):
        pair = (jax.tree.leaves(getattr(own, part)) for own in (ours, theirs))
        for one, other in zip(*pair, strict=True):
            assert_near(one, other, 3e-3)
