"""Automatic differentiation variational inference (Kucukelbir et al. 2017).

q is the law of mean + L z, with z standard normal and L = diag(sd) (I + T / √d). T is strictly
lower triangular, and absent in the mean-field form. The ELBO's gradient is the path derivative of
Roeder et al. (2017), which has no noise where q is exact. Each step takes z and −z on one batch, so
that the batch's own error cancels in the gradient for L.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from posterity._beliefs.draws import Draws
from posterity._checks.run import Run
from posterity._engine import adam
from posterity._engine.jax_backend import Now, loop
from posterity._engine.minibatch import Feeder, log_posterior
from posterity._engine.problem import Problem
from posterity._engine.program import Inputs, Record, Stage
from posterity._engine.runner import Execution, run_chains
from posterity._findings import Finding, fault_if
from posterity._findings.methods import (
    ApproximationMoving,
    ApproximationNarrowed,
    DrawsNotFinite,
    OneNormal,
)
from posterity._methods.base import Inference, Method, Traits, check_memory, check_optional
from posterity._methods.starts import check_start, start_position
from posterity._model.density import Data, Density
from posterity._specs import check_count, check_positive

_MOST_NOISE_VALUES = 2**22
_MOST_SKIPPED = 0.1
_MOST_ELBO_COST = 1e10
# T, Adam's two means and the gradient, on the host and on the device.
_SQUARE_MATRICES = 10


class _Learned(NamedTuple):
    value: Any
    moments: adam.Moments

    @classmethod
    def at(cls, value: np.ndarray) -> "_Learned":
        return cls(value, adam.Moments(np.zeros_like(value), np.zeros_like(value)))

    def after(self, gradient: jax.Array, now: Now) -> "_Learned":
        move, moments = self.moments.move(gradient, now["number"])
        rate = now["rate"] * (1 - now["number"] / now["total"]) ** 2
        return _Learned(self.value + rate * move, moments)


class _Spread(NamedTuple):
    """q's mean is the position."""

    log_sd: _Learned
    lower: _Learned | None
    """T, (size, size)"""


_State = adam.State[_Spread]


def _kernel(density: Density, state: _State, inputs: Inputs, data: Data) -> tuple[_State, Record]:
    def step(state: _State, now: Now, rows: Data) -> tuple[_State, Record]:
        log_sd, lower = state.own
        z, sd = now["noise"], jnp.exp(log_sd.value)
        offset, score = sd * z, z / sd
        if lower is not None:
            mixing = lower.value / math.sqrt(density.size)
            offset += sd * jnp.sum(mixing * z[None], axis=1)
            score = solve_triangular(mixing.T, z, lower=False, unit_diagonal=True) / sd
        values, (up, down) = jax.lax.map(
            lambda position: jax.value_and_grad(density.log_density)(position, rows),
            jnp.stack([state.position + offset, state.position - offset]),
        )
        sound, pull = adam.finite_or_zero(jnp.sum(values), (up + down) / 2)
        widening = jnp.where(sound, (up - down) / 2 + score, 0)
        # Where q reaches values that are not finite, it narrows.
        log_sd = log_sd.after(jnp.where(sound, widening * offset, -1), now)
        if lower is not None:
            lower = lower.after(jnp.tril(jnp.outer(widening * sd, z), -1), now)
        mean, moments = _Learned(state.position, state.moments).after(pull, now)
        watch, own = state.watch.after(pull, sound, now), _Spread(log_sd, lower)
        return state._replace(position=mean, moments=moments, watch=watch, own=own), {}

    return loop(step, density, state, inputs, data)


class _Ascent(adam.GradientProgram):
    label = "Fitting (ADVI)"

    def __init__(self, options: "ADVI", problem: Problem) -> None:
        size = problem.density.size
        given = None if options.start is None else start_position(options.start, problem)
        self.spread = adam.start_spread(problem) if given is None else 0.0
        warmup = adam.warm_start_steps(options.warm_start, given=self.spread == 0)
        feeder = Feeder(problem, options.batch_size, 2 * options.steps, _MOST_NOISE_VALUES // size)
        rate = {"rate": float(options.learning_rate)}
        ascent = Stage(_kernel, problem.density, options.steps, feeder.capacity, rate, self._noise)
        super().__init__(problem, feeder, [adam.warm_start(problem, feeder, warmup), ascent])
        self.origin = self.origin if given is None else given
        self.start_sd, self.full_rank = options.start_sd, options._full_rank

    def start(self, rng: np.random.Generator) -> _State:
        size = len(self.origin)
        lower = _Learned.at(np.zeros((size, size), self.backend.dtype)) if self.full_rank else None
        log_sd = _Learned.at(np.full(size, np.log(self.start_sd)))
        return self.state(self.spread, rng, _Spread(log_sd, lower))

    def _noise(self, numbers: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {"noise": rng.standard_normal((len(numbers), len(self.origin)), self.backend.dtype)}


@dataclass(frozen=True, kw_only=True)
class ADVI(Method):
    """A normal approximation with independent unknowns, fitted by maximising the ELBO.

    Args:
        start: A posterior of the same model, such as a MAP ensemble. q starts at its member with
            the highest log posterior. By default it starts at your network's own weights, or at
            a random point.
        start_sd: The sd that q starts with.
        steps: Adam steps, of two gradients each.
        draws: Independent draws of q to keep.
        learning_rate: Adam's first rate; it falls to zero.
        batch_size: Rows a step. By default all of them, or 256 where that would be slow.
        warm_start: Adam steps on the mean alone to take first, with the noise head held at zero.
            By default 1,000 from a random point, and otherwise none.
    """

    _name: ClassVar[str] = "advi"
    _traits: ClassVar[Traits] = Traits({"steps": (10_000, 30_000, 100_000)})
    _full_rank: ClassVar[bool] = False

    start: Any = None
    start_sd: float = 0.05
    steps: int = 30_000
    draws: int = 1000
    learning_rate: float = 0.01
    batch_size: int | None = None
    warm_start: int | None = None

    def __post_init__(self) -> None:
        if self.start is not None:
            check_start(self.start)
        check_positive("start_sd", self.start_sd)
        check_count("steps", self.steps)
        check_count("draws", self.draws)
        check_positive("learning_rate", self.learning_rate)
        check_optional("batch_size", self.batch_size)
        check_optional("warm_start", self.warm_start, least=0)

    def _run(self, problem: Problem, execution: Execution) -> Inference:
        size = problem.density.size
        if self._full_rank:
            what = f"Full-rank ADVI on {size:,} unknowns"
            check_memory(what, _SQUARE_MATRICES * size**2, 'Use "advi" or "laplace".')
        what = f"{self.draws:,} draws of {size:,} unknowns"
        check_memory(what, 2 * self.draws * size, 'Lower draws, or use "laplace".')

        program = _Ascent(self, problem)
        chains = run_chains(program, 1, problem.seed, execution).state
        state = jax.tree.map(lambda leaf: leaf[0], chains)
        positions, log_q = _draw(state, self.draws, problem.seed)
        checked = max(8, int(_MOST_ELBO_COST / problem.cost))
        ratios = log_posterior(problem, positions[:checked]) - log_q[:checked]

        findings: list[Finding] = list(program.feeder.findings)
        if broken := int(np.sum(~np.isfinite(ratios))):
            findings.append(DrawsNotFinite(count=broken, draws=len(ratios)))
        if skipped := int(state.watch.skipped):
            severity = fault_if(skipped > _MOST_SKIPPED * self.steps)
            findings.append(
                ApproximationNarrowed(severity=severity, count=skipped, steps=self.steps)
            )
        if state.watch.drifting(self.steps, np.exp(state.own.log_sd.value)):
            findings.append(ApproximationMoving(steps=self.steps))
        findings.append(OneNormal(full_rank=self._full_rank))
        figures = {} if broken else {"elbo": float(ratios.mean())}
        run = Run(self._name, findings=tuple(findings), figures=figures)
        return Inference(Draws.of(problem.bound, positions[None]), run)


@dataclass(frozen=True, kw_only=True)
class FullRankADVI(ADVI):
    """`ADVI` with a full covariance matrix: time and memory grow as the unknowns squared."""

    _name: ClassVar[str] = "fullrank_advi"
    _full_rank: ClassVar[bool] = True


def _draw(q: _State, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Draws (count, unknowns), and log q at each."""
    size, (log_sd, lower) = len(q.position), q.own
    z = np.random.default_rng(seed).standard_normal((count, size), q.position.dtype)
    squares = np.einsum("ij,ij->i", z, z, dtype=float)
    log_q = -(squares + size * math.log(2 * math.pi)) / 2 - log_sd.value.sum(dtype=float)
    if lower is not None:
        z += z @ lower.value.T / math.sqrt(size)
    z *= np.exp(log_sd.value)
    z += q.position
    return z, log_q
