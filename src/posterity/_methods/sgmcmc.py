"""Stochastic-gradient Hamiltonian Monte Carlo (Chen et al. 2014), in cycles (Zhang et al. 2020).

Each unknown is scaled by its root mean square gradient. In those units let Λ be the largest
eigenvalue of the gradients' second moment, tracked by Oja's rule. With step h and friction a,
independent batches would add at most h²Λ / 2a to the temperature in any direction: the heat. A
cycle explores with a large step, lowers it until the heat is small, and only then takes draws.
Batches come in shuffled passes, whose errors cancel, so the true excess is far below that bound.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from posterity._beliefs.draws import Draws
from posterity._beliefs.thinning import thin
from posterity._checks.run import Run
from posterity._engine import adam
from posterity._engine.jax_backend import Now, loop
from posterity._engine.minibatch import BATCH_SIZE, Feeder
from posterity._engine.problem import Problem
from posterity._engine.program import Inputs, Record, Stage
from posterity._engine.runner import Execution, run_chains
from posterity._findings import Finding, fault_if
from posterity._findings.methods import ChainsNotArrived, FewPasses, MinibatchDraws, StepsNotFinite
from posterity._jax import jax, jnp
from posterity._methods.base import Inference, Method, Traits, check_memory, check_optional
from posterity._methods.thermometer import drift_from_prior
from posterity._model.density import Data, Density
from posterity._specs import check_count

_FRICTION = 0.03
# While exploring: h² times the largest curvature, and the heat averaged over directions.
_STABILITY, _EXPLORING_HEAT = 0.3, 1.2
_DRAWING_HEAT = 0.5
_BURN_IN = 0.4
# How far through a cycle the step starts to fall, and draws start to be taken.
_COOLING, _DRAWING = 0.5, 0.8
_PASSES_A_CYCLE, _LEAST_CYCLE = 100, 1000
_LEAST_PASSES_A_CYCLE = 10
_RAMP = 300

_PASSES, _USUAL_STEPS, _LEAST_STEPS = 300, 30_000, 2000
# In units of `Problem.cost`: all chains together take a few CPU minutes at most.
_MOST_COST, _STEP_OVERHEAD = 4.5e11, 100_000
_MOST_RECORDED_VALUES = 2**24
_MOST_SKIPPED = 0.01
_MOST_DRIFT = 0.5


class _Dynamics(NamedTuple):
    momentum: Any
    squares: Any
    """A running mean of the squared gradient."""
    stiffest: Any
    """The direction of Λ."""
    top: Any = 1.0
    """Λ"""
    step_size: Any = 0.0


_State = adam.State[_Dynamics]


def _kernel(
    static: tuple[Density, int], state: _State, inputs: Inputs, data: Data
) -> tuple[_State, Record]:
    density, slots = static

    def step(state: _State, now: Now, rows: Data) -> tuple[_State, Record]:
        own, learning = state.own, now["learning"]
        value, gradient = jax.value_and_grad(density.log_density)(state.position, rows)
        sound, gradient = adam.finite_or_zero(value, gradient)

        squares = own.squares + learning * (gradient**2 - own.squares)
        # The 1 stands for the prior, without which a unit that no row uses would fly off.
        scale = jax.lax.rsqrt(squares + 1)
        force = jnp.clip(scale * gradient, -now["most_force"], now["most_force"])
        along = jnp.sum(force * own.stiffest)
        top = jnp.maximum(1, own.top + learning * (along**2 - own.top))
        stiffest = own.stiffest + 4 * learning * along / top * force
        stiffest *= jax.lax.rsqrt(jnp.sum(stiffest**2))
        size = jnp.sqrt(jnp.minimum(now["reach"] / top, 2 * _FRICTION * _EXPLORING_HEAT))

        # From a point where the model is not finite, the chain bounces back.
        position = jnp.where(sound, state.position, state.last_sound)
        key = jax.random.wrap_key_data(now["key"], impl="threefry2x32")
        noise = math.sqrt(2 * _FRICTION) * jax.random.normal(key, force.shape, force.dtype)
        momentum = (1 - _FRICTION) * jnp.where(sound, 1, -1) * own.momentum + size * force + noise
        sampling, (pull, _, skipped) = now["number"] >= now["burn_in"], state.watch
        state = state._replace(
            # Moving with the new momentum, not the old, keeps the step symplectic.
            position=position + size * scale * momentum,
            last_sound=position,
            watch=state.watch._replace(
                pull=sampling * (pull + force), skipped=sampling * (skipped + ~sound)
            ),
            own=_Dynamics(momentum, squares, stiffest, top, size),
        )
        return state, {"position": position}

    return loop(step, density, state, inputs, data, slots)


def _default_steps(feeder: Feeder, chains: int) -> int:
    affordable = _MOST_COST / (chains * (feeder.cost + _STEP_OVERHEAD))
    wanted = max(_USUAL_STEPS, _PASSES * feeder.steps_a_pass)
    return int(max(_LEAST_STEPS, min(wanted, affordable)))


class _Chains(adam.GradientProgram):
    label = "Sampling (SG-MCMC)"

    def __init__(self, options: "SGMCMC", problem: Problem) -> None:
        feeder = Feeder(problem, options.batch_size or BATCH_SIZE)
        self.steps = options.steps or _default_steps(feeder, options.chains)
        self.burn_in = int(_BURN_IN * self.steps)
        self.sampling = self.steps - self.burn_in
        cycle = max(_LEAST_CYCLE, _PASSES_A_CYCLE * feeder.steps_a_pass)
        self.cycles = max(1, int(self.sampling / cycle))
        # Values of h²Λ. A batch's noise makes Λ that many times the largest curvature.
        self.exploring = _STABILITY * (1 + feeder.steps_a_pass)
        self.drawing = 2 * _FRICTION * _DRAWING_HEAT
        # The scales must remember a gradient that only one row in the table gives.
        self.memory = max(_RAMP, 2 * feeder.steps_a_pass)

        cold = np.flatnonzero(self._phase(np.arange(self.steps)) >= _DRAWING)
        affordable = _MOST_RECORDED_VALUES // (options.chains * problem.density.size)
        recorded = cold[thin(len(cold), max(options.draws, min(250, affordable)))]
        sampling = Stage(
            _kernel,
            (problem.density, int(np.bincount(recorded // feeder.capacity).max())),
            self.steps,
            feeder.capacity,
            {"burn_in": np.int32(self.burn_in), "most_force": 2 * math.sqrt(self.memory)},
            self._schedule,
            recorded,
        )
        first = adam.warm_start(problem, feeder, options.warm_start)
        super().__init__(problem, feeder, [first, sampling])

    def _phase(self, numbers: np.ndarray) -> np.ndarray:
        """How far through its cycle each step is; zero during burn-in."""
        return (np.maximum(0, numbers - self.burn_in) * self.cycles / self.sampling) % 1

    def start(self, rng: np.random.Generator) -> _State:
        size = len(self.origin)
        own = _Dynamics(np.zeros(size), np.ones(size), rng.normal(size=size) / math.sqrt(size))
        return self.state(adam.START_SPREAD, rng, own)

    def _schedule(self, numbers: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        phase = self._phase(numbers)
        # Heat leaves more slowly the smaller the step is, so the fall slows down too.
        cooled = np.clip((phase - _COOLING) / (_DRAWING - _COOLING), 0, 1)
        reach = ((1 - cooled) * self.exploring**-0.25 + cooled * self.drawing**-0.25) ** -4
        return {
            "key": rng.integers(2**32, size=(len(numbers), 2), dtype=np.uint32),
            "reach": reach * np.minimum(1, (numbers + 1) / _RAMP) ** 2,
            # Scales that followed the position would bias the draws, so they rest after exploring.
            "learning": np.where(phase < _COOLING, 1 / np.minimum(numbers + 1, self.memory), 0.0),
        }


@dataclass(frozen=True, kw_only=True)
class SGMCMC(Method):
    """Stochastic-gradient Hamiltonian Monte Carlo, for many rows. It chooses its own step size.

    Args:
        chains: Independent chains, each from its own random start.
        steps: Steps a chain, burn-in included. By default 300 passes over the rows and at least
            30,000 steps, but no more than a few CPU minutes' worth for all chains together.
        draws: Draws kept a chain. R-hat and ESS are taken before this thinning.
        batch_size: Rows a step; 256 by default.
        warm_start: Adam steps before sampling, with the noise head held at zero.
    """

    _name: ClassVar[str] = "sgmcmc"
    _traits: ClassVar[Traits] = Traits({"chains": (2, 4, 12)})

    chains: int = 4
    steps: int | None = None
    draws: int = 50
    batch_size: int | None = None
    warm_start: int = 1000

    def __post_init__(self) -> None:
        check_count("chains", self.chains)
        check_count("draws", self.draws)
        check_count("warm_start", self.warm_start, least=0)
        check_optional("steps", self.steps, least=_RAMP)
        check_optional("batch_size", self.batch_size)

    def _run(self, problem: Problem, execution: Execution) -> Inference:
        size, draws = problem.density.size, self.chains * self.draws
        what = f"{draws:,} draws of {size:,} unknowns"
        check_memory(what, 2 * draws * size, 'Lower draws or chains, or use "laplace".')
        program = _Chains(self, problem)
        state, records = run_chains(program, self.chains, problem.seed, execution)
        positions = records["position"]
        kept = thin(positions.shape[1], self.draws)
        run = Run(
            self._name,
            markov=True,
            findings=(*_findings(program, state.watch), *drift_from_prior(problem, positions)),
            by_chain={
                "divergences": state.watch.skipped.astype(int),
                "step_size": state.own.step_size,
                "steps_per_draw": np.full(self.chains, program.sampling / len(kept)),
            },
            figures={"passes": program.steps / program.feeder.steps_a_pass},
        )
        trace = Draws.of(problem.bound, positions)
        return Inference(Draws.of(problem.bound, positions[:, kept]), run, trace)


def _findings(program: _Chains, watch: adam.Watch) -> Iterator[Finding]:
    feeder, sampling = program.feeder, program.sampling
    yield MinibatchDraws(steps=program.steps, batch_size=feeder.size, rows=feeder.rows)
    yield from feeder.findings
    if sampling < (least := _LEAST_PASSES_A_CYCLE * feeder.steps_a_pass):
        yield FewPasses(enough=math.ceil(least / (1 - _BURN_IN)))
    if watch.skipped.any():
        severity = fault_if(watch.skipped.max() > _MOST_SKIPPED * sampling)
        yield StepsNotFinite(severity=severity, divergences=int(watch.skipped.sum()))
    # Forces have unit size, and at equilibrium they cancel over some tens of steps.
    chance = 10 / math.sqrt(sampling)
    drifting = np.abs(watch.pull).max(axis=1) / sampling > min(0.9, _MOST_DRIFT + chance)
    if drifting.any():
        yield ChainsNotArrived(chains=np.flatnonzero(drifting).tolist())
