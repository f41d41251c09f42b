"""Stochastic-gradient Hamiltonian Monte Carlo (Chen et al. 2014), in cycles (Zhang et al. 2020).

Each unknown is scaled by its root mean square gradient. In those units let Λ be the largest
eigenvalue of the gradients' second moment, tracked by Oja's rule. With step h and friction a,
independent batches would add at most h²Λ / 2a to the temperature in any direction: the heat. A
cycle explores with a large step, lowers it until the heat is small, and only then takes draws.
Batches come in shuffled passes, whose errors cancel, so the true excess is far below that bound.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.sgmcmc import diffusions
from jax import Array

from posterity._beliefs.draws import Draws
from posterity._checks.run import Run
from posterity._engine import stages
from posterity._engine.minibatch import BATCH_SIZE, Feeder
from posterity._engine.runner import Execution, Record, State, run_chains
from posterity._engine.sampling import evenly
from posterity._engine.stages import Stage, Staged
from posterity._methods.base import Fitted, Method, Problem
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


def _kernel(
    static: tuple[Density, int], state: State, inputs: Any, data: Data
) -> tuple[State, Record]:
    density, slots = static
    key = jax.random.wrap_key_data(inputs["key"], impl="threefry2x32")

    def step(state: State, number: Array, rows: Data) -> State:
        index = number - inputs["first"]
        position, learning = state["position"], inputs["learning"][index]
        value, gradient = jax.value_and_grad(density.log_density)(position, rows)
        sound, gradient = stages.finite_or_zero(value, gradient)

        squares = state["squares"] + learning * (gradient**2 - state["squares"])
        # The 1 stands for the prior, without which a unit that no row uses would fly off.
        scale = jax.lax.rsqrt(squares + 1)
        force = jnp.clip(scale * gradient, -inputs["most_force"], inputs["most_force"])
        along = jnp.sum(force * state["stiffest"])
        top = jnp.maximum(1, state["top"] + learning * (along**2 - state["top"]))
        stiffest = state["stiffest"] + 4 * learning * along / top * force
        size = jnp.sqrt(jnp.minimum(inputs["reach"][index] / top, 2 * _FRICTION * _EXPLORING_HEAT))

        # From a point where the model is not finite, the chain bounces back.
        position = jnp.where(sound, position, state["last_sound"])
        momentum = jnp.where(sound, state["momentum"], -state["momentum"])
        # BlackJAX moves with the old momentum; moving with the new one keeps the step symplectic.
        diffuse = diffusions.sghmc(alpha=_FRICTION / size)
        _, momentum = diffuse(jax.random.fold_in(key, index), position, momentum, force, size)
        sampling = number >= inputs["burn_in"]
        return {
            **state,
            "position": position + size * scale * momentum,
            "last_sound": position,
            "momentum": momentum,
            "squares": squares,
            "stiffest": stiffest * jax.lax.rsqrt(jnp.sum(stiffest**2)),
            "top": top,
            "step_size": size,
            "pull": sampling * (state["pull"] + force),
            "skipped": sampling * (state["skipped"] + ~sound),
            "recorded": state["recorded"].at[inputs["slot"][index]].set(position),
        }

    # Steps that are not recorded all write to one spare slot.
    recorded = jnp.zeros((slots + 1, density.size), state["position"].dtype)
    state = stages.steps(step, density, {**state, "recorded": recorded}, inputs, data)
    record = {"position": state.pop("recorded")}
    return state, record


def _default_steps(feeder: Feeder, chains: int) -> int:
    affordable = _MOST_COST / (chains * (feeder.cost + _STEP_OVERHEAD))
    wanted = max(_USUAL_STEPS, _PASSES * feeder.steps_a_pass)
    return int(max(_LEAST_STEPS, min(wanted, affordable)))


class _Chains(Staged):
    label = "Sampling (SG-MCMC)"

    def __init__(self, options: "SGMCMC", problem: Problem) -> None:
        feeder = Feeder(problem, options.batch_size or BATCH_SIZE, 0)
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
        self.recorded = cold[evenly(len(cold), max(options.draws, min(250, affordable)))]
        self.slots = int(np.bincount(self.recorded // feeder.capacity).max())
        settings = {"burn_in": np.int32(self.burn_in), "most_force": 2 * math.sqrt(self.memory)}
        sampling = Stage(_kernel, (problem.density, self.slots), self.steps, settings)
        first = stages.warm_start(problem, options.warm_start, jacobian=True)
        super().__init__(problem, feeder, [*first, sampling])

    def _phase(self, numbers: np.ndarray) -> np.ndarray:
        """How far through its cycle each step is; zero during burn-in."""
        return (np.maximum(0, numbers - self.burn_in) * self.cycles / self.sampling) % 1

    def _recorded_from(self, first: int) -> np.ndarray:
        offsets = self.recorded - first
        return offsets[(offsets >= 0) & (offsets < self.feeder.capacity)]

    def start(self, rng: np.random.Generator) -> State:
        size = len(self.origin)
        own = {
            "momentum": np.zeros(size),
            "squares": np.ones(size),
            "stiffest": rng.normal(size=size) / math.sqrt(size),
            "top": 1.0,
            "step_size": 0.0,
        }
        return self.typed(self.adam_state(self.scattered(rng, stages.START_SPREAD)) | own)

    def random_inputs(self, stage: Stage, first: int, rng: np.random.Generator) -> dict[str, Any]:
        if stage.kernel is not _kernel:
            return {}
        numbers = first + np.arange(self.feeder.capacity)
        phase = self._phase(numbers)
        # Heat leaves more slowly the smaller the step is, so the fall slows down too.
        cooled = np.clip((phase - _COOLING) / (_DRAWING - _COOLING), 0, 1)
        reach = ((1 - cooled) * self.exploring**-0.25 + cooled * self.drawing**-0.25) ** -4
        offsets = self._recorded_from(first)
        slot = np.full(len(numbers), self.slots, np.int32)
        slot[offsets] = np.arange(len(offsets))
        return {
            "key": rng.integers(2**32, size=2, dtype=np.uint32),
            "reach": reach * np.minimum(1, (numbers + 1) / _RAMP) ** 2,
            # Scales that followed the position would bias the draws, so they rest after exploring.
            "learning": np.where(phase < _COOLING, 1 / np.minimum(numbers + 1, self.memory), 0.0),
            "slot": slot,
        }

    def keep(self, index: int, record: Record) -> Record:
        count = len(self._recorded_from(self.cuts[index][1]))
        return {name: values[:count].copy() for name, values in record.items() if count}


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

    chains: int = 4
    steps: int | None = None
    draws: int = 50
    batch_size: int | None = None
    warm_start: int = 1000

    def __post_init__(self) -> None:
        check_count("chains", self.chains)
        check_count("draws", self.draws)
        check_count("warm_start", self.warm_start, least=0)
        stages.check_optional("steps", self.steps, least=_RAMP)
        stages.check_optional("batch_size", self.batch_size)

    def _run(self, problem: Problem, execution: Execution) -> Fitted:
        size, draws = problem.density.size, self.chains * self.draws
        what = f"{draws:,} draws of {size:,} unknowns"
        stages.check_memory(what, 2 * draws * size, 'Lower draws or chains, or use "laplace".')
        program = _Chains(self, problem)
        state, records = run_chains(program, self.chains, problem.seed, execution)
        positions = records["position"]
        kept = evenly(positions.shape[1], self.draws)
        skipped = state["skipped"].astype(int)
        notes, faults = _remarks(program, skipped, state["pull"])
        by_chain = {
            "divergences": skipped,
            "step_size": state["step_size"],
            "steps_per_draw": np.full(self.chains, program.sampling / len(kept)),
        }
        figures = {"passes": program.steps / program.feeder.steps_a_pass}
        run = Run(self._name, True, notes, faults, by_chain=by_chain, figures=figures)
        trace = Draws.of(problem.bound, positions)
        return Fitted(Draws.of(problem.bound, positions[:, kept]), run, trace)


def _remarks(
    program: _Chains, skipped: np.ndarray, pull: np.ndarray
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Notes and faults."""
    feeder = program.feeder
    faults: list[str] = []
    notes = [
        f"Each chain took {program.steps:,} steps on batches of {feeder.size:,} of the "
        f"{feeder.rows:,} rows. No step is accepted or rejected, so the draws are approximate: "
        "the batches' noise widens them a little, and directions that the data hardly fix are "
        'explored slowly. Where it is affordable, "mclmc" is more exact.',
        *feeder.notes,
    ]
    if program.sampling < _LEAST_PASSES_A_CYCLE * feeder.steps_a_pass:
        enough = math.ceil(_LEAST_PASSES_A_CYCLE * feeder.steps_a_pass / (1 - _BURN_IN))
        notes.append(
            "The chains saw each row too few times for that noise to average out, so the "
            f"uncertainty about the function is overstated. Raise steps to {enough:,} or more."
        )
    if skipped.any():
        (faults if skipped.max() > _MOST_SKIPPED * program.sampling else notes).append(
            f"{skipped.sum():,} steps after burn-in met NaN or infinite values and were undone. "
            f"{stages.NON_FINITE_REMEDY}"
        )
    # Forces have unit size, and at equilibrium they cancel over some tens of steps.
    chance = 10 / math.sqrt(program.sampling)
    drifting = np.abs(pull).max(axis=1) / program.sampling > min(0.9, _MOST_DRIFT + chance)
    if drifting.any():
        faults.append(
            f"Chain(s) {np.flatnonzero(drifting).tolist()} were pulled one way throughout, so they "
            "had not reached the posterior. Standardise X and y, or raise warm_start and steps."
        )
    return tuple(notes), tuple(faults)
