"""Table networks and rows for the kernel, and what JAX makes of them in float64."""

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import jax
import numpy as np

from posterity import _families as families
from posterity._encoding.rows import Dataset, Rows
from posterity._engine.problem import Problem
from posterity._engine.program import advance, new_chain
from posterity._families import Support
from posterity._families.blended import Ties
from posterity._families.lognormal import LogNormalByMean
from posterity._methods.mclmc import MCLMC, _Chains
from posterity._model.model import BoundModel, Model
from posterity._model.table.columns import Curve, Levels
from posterity._model.table.network import TableNetwork
from posterity._native.families import native_form
from posterity._native.kernel import Kernel
from posterity.priors import GammaPrecision, HalfNormal

MOST_ROWS = 200
_BELL = np.random.default_rng(0).normal(size=300)
COLUMNS = (
    Curve.of(_BELL, 5, 2),
    Levels(5),
    Curve.of(np.array([0.0, 1.0]), 5, 2),
    Curve.of(np.r_[_BELL, 20 + _BELL], 3, 3, "time"),
    Levels(40, "group"),
    Curve.of(_BELL, 4, 2, squash=(0.7, 0.2)),
)


class Case(NamedTuple):
    likelihood: families.Likelihood
    targets: int = 1
    columns: tuple = COLUMNS
    width: int = 16
    layers: int = 1
    learns_scales: bool = True


_TIES = Ties(0.1, 2.0, -0.5)
FAMILIES = {
    "gaussian": Case(families.Gaussian("input", resolution=0.1), 2),
    "gaussian, one learned sd": Case(families.Gaussian(HalfNormal(2)), layers=0),
    "student_t": Case(families.StudentT("input", resolution=0.1), 2),
    "student_t, known df": Case(families.StudentT(GammaPrecision(2, 1), df=4), layers=0),
    "lognormal": Case(LogNormalByMean("input", resolution=0.1)),
    "mixture": Case(families.as_family(families.Mixture(resolution=0.1)).tied(_TIES), 2),
    "positive_mixture": Case(
        families.as_family(families.PositiveMixture(resolution=0.1, spread=0.7)).tied(_TIES)
    ),
    "hurdle": Case(
        families.as_family(
            families.Hurdle(resolution=0.1, spread=(0.7, 1.5), typical_exposure=2)
        ).tied(_TIES),
        2,
    ),
    "gamma": Case(families.Gamma("input", resolution=0.05)),
    "beta": Case(families.Beta("input", resolution=0.02)),
    "beta, one concentration": Case(families.Beta(resolution=0.02), layers=0),
    "poisson": Case(families.Poisson(baseline=(3, 1e4)), 2),
    "negative_binomial": Case(families.NegativeBinomial(baseline=(3, 1e6)), 2),
    "zero_inflated": Case(families.ZeroInflated(baseline=(3, 1e3)), 2),
    "binomial": Case(families.Binomial(), 2),
    "bernoulli": Case(families.Bernoulli()),
    "categorical": Case(families.Categorical(5)),
    "ordinal": Case(families.Ordinal(5)),
}
_MONOTONE = (Curve.of(_BELL, 5, 2, direction=1), Levels(5), Curve.of(_BELL**3, 4, 2, direction=-1))
_NOISY = families.Gaussian("input")
SHAPES = {
    "wide and deep": Case(_NOISY, width=48, layers=3),
    "more classes than a vector holds": Case(families.Categorical(21), width=32),
    "no lane to spare": Case(families.Categorical(16), layers=0),
    "one category": Case(_NOISY, columns=(Levels(1),), learns_scales=False),
    "monotone": Case(families.Hurdle(resolution=0.1), columns=_MONOTONE, layers=2),
    "one number": Case(_NOISY, columns=COLUMNS[:1], layers=2),
}
CASES = {
    name: case._replace(likelihood=families.as_family(case.likelihood))
    for name, case in (FAMILIES | SHAPES).items()
}


@cache
def bound_model(name, precision=32):
    """One for each precision, since JAX remembers the type that it gave to each array of a plan."""
    likelihood, targets, columns, *sizes = CASES[name]
    heads = likelihood.heads(targets).each
    heads = [replace(h, knee=0.5, ceiling=2.5) if h.exposed else h for h in heads]
    network = TableNetwork(columns, tuple(heads), *sizes)
    return BoundModel(Model(network, likelihood), (len(columns),), targets)


def draw_inputs(columns, count, rng):
    """On knots, between them and far beyond them."""

    def cells(column):
        if isinstance(column, Levels):
            return rng.integers(column.count, size=count)
        knots = column.knots[5:-5]  # Those within the training values.
        if len(knots) == 2:
            return rng.choice(knots, count)
        spread = np.ptp(knots) * rng.choice([0, 0.1, 3], count, p=[0.2, 0.7, 0.1])
        return rng.choice(knots, count) + spread * rng.normal(size=count)

    return np.column_stack([cells(column) for column in columns]).astype(np.float32)


def draw_targets(likelihood, shape, rng):
    amounts = rng.lognormal(size=shape)
    match likelihood.support:
        case Support.REAL:
            return rng.standard_t(3, shape)
        case Support.POSITIVE:
            return amounts
        case Support.NON_NEGATIVE:
            return amounts * (rng.random(shape) < 0.7)
        case Support.UNIT:
            return rng.uniform(-0.1, 1.1, shape).clip(0, 1)
        case Support.COUNTS:
            return rng.poisson(amounts * likelihood.baseline)
    return rng.integers(getattr(likelihood, "classes", 2), size=shape)


def draw_rows(name, count, rng, weighted=True, exposed=True, censored=True):
    """With as much of what is asked for as the family takes."""
    likelihood, targets, columns = CASES[name][:3]
    if likelihood.name == "binomial":
        trials = rng.choice([1, 2, 30, 5000], count) if exposed else np.ones(count, int)
        y = rng.binomial(trials[:, None], rng.random((count, targets))).astype(float)
    else:
        y = draw_targets(likelihood, (count, targets), rng).astype(np.float32).astype(float)
    weight = rng.choice([0, 0.25, 1, 3], count) if weighted else np.ones(count)
    offset = rng.normal(size=count).astype(np.float32)
    if likelihood.name == "binomial":
        offset = np.log(trials).astype(np.float32)
    sides = rng.integers(-1, 2, y.shape).astype(np.int8)
    return Rows(
        draw_inputs(columns, count, rng),
        y,
        weight.astype(np.float32),
        offset if exposed and likelihood.takes_exposure else None,
        sides if censored and native_form(likelihood).censors else None,
    )


def draw_position(name, rng, spread=0.5):
    return (spread * rng.normal(size=bound_model(name).density.size)).astype(np.float32)


# Each program runs a few times, so compiling is all of its cost.
_HASTY = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}
hasty_jit = partial(jax.jit, static_argnums=0, compiler_options=_HASTY)


@hasty_jit
def _definition(density, position, rows, constants):
    data = density.data(**rows, constants=constants)
    value, gradient = jax.value_and_grad(density.log_density)(position, data)
    values = density.layout.evaluate(position)[0]
    value -= density.layout.evaluate(0 * position)[1]
    return value, gradient, density.outputs(values, data.features)


def definition(name, position, rows):
    """The log density less the prior's at zero, its gradient, and the outputs (outputs, rows)."""
    bound, count = bound_model(name, 64), len(rows)
    likelihood = bound.family
    # One shape for all, so that each case compiles once.
    if rows.offset is None and likelihood.takes_exposure:
        rows = replace(rows, offset=np.zeros(count))
    if rows.censoring is None and native_form(likelihood).censors:
        rows = replace(rows, censoring=np.zeros(rows.y.shape, np.int8))
    rows = rows.padded(max(count, MOST_ROWS)).map(np.float64).arrays()
    with jax.enable_x64():
        found = _definition(bound.density, np.float64(position), rows, bound.constants)
        value, gradient, outputs = map(np.asarray, found)
    return value, gradient, outputs[:, :count]


def check_log_density(name, position, rows, instructions):
    expected, slopes, _ = definition(name, position, rows)
    kernel = replace(Kernel.of(bound_model(name), rows, threads=2), instructions=instructions)
    value, gradient = kernel.log_density(position)
    weightless = Kernel.of(bound_model(name), replace(rows, weight=0 * rows.weight))
    value -= replace(weightless, instructions=instructions).log_density(0 * position)[0]
    np.testing.assert_allclose(value, expected, rtol=5e-5, atol=2e-5 * len(rows))
    np.testing.assert_allclose(
        gradient[: len(position)], slopes, rtol=1e-3, atol=1e-4 * abs(slopes).max()
    )
    assert not gradient[len(position) :].any()


def sampler(name, count, instructions=None, explore=True):
    """MCLMC on the kernel, with a segment for each block, and its rows."""
    rows, bound = draw_rows(name, count, np.random.default_rng(0)), bound_model(name)
    kernel = replace(Kernel.of(bound, rows), instructions=instructions)
    options = MCLMC(steps=2000, warm_start=100, explore=explore)
    program = _Chains(options, Problem(bound, Dataset.holding(rows), 0), kernel)
    warm, blocks = program.cuts[0][0], replace(program.cuts[-1][0], capacity=1)
    program.cuts = [(warm, 0), *((blocks, first) for first in range(blocks.steps))]
    return program, rows


def chain_after(program, segments):
    chain = new_chain(program, 0, 0)
    for _ in range(segments):
        chain = advance(program, 0, chain)
    return chain
