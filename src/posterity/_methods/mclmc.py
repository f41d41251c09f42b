"""Microcanonical Langevin Monte Carlo (Robnik et al. 2023), in blocks of leapfrog steps.

The velocity has unit length, and a gradient turns it rather than speeding it up. There is no
accept step: the step size is tuned so that the energy error, and with it the bias, is small.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._beliefs.draws import Draws
from posterity._beliefs.thinning import thin
from posterity._checks.run import Run
from posterity._engine import adam
from posterity._engine.jax_backend import Now, loop, select
from posterity._engine.minibatch import Feeder
from posterity._engine.problem import Problem
from posterity._engine.program import Inputs, Record, Stage
from posterity._engine.runner import Execution, run_chains
from posterity._findings import fault, note
from posterity._methods.base import Inference, Method, Traits
from posterity._methods.preconditioner import Curvature
from posterity._methods.thermometer import drift_from_prior
from posterity._model.density import Data, Density
from posterity._specs import check_count, check_positive

BLOCK = 20
# The dynamics divide by d − 1 and mix badly in few dimensions, so small models get extra
# standard normal coordinates.
_LEAST_DIMENSION = 16
_DIVERGENCE_FACTOR = 1000.0
_SLACK = 10.0
_RANK = 16
# Directions that kept up with the chain after warm-up would bias it, even learned from differences.
_DIRECTION_RATE, _LATE_DIRECTION_RATE = 0.1, 0.02
_MOST_UNDONE = 0.1
_MOST_UNDONE_EXPLORING = 0.25
_MOST_RECORDED_VALUES = 2**24
_MOST_BLOCKS_A_SEGMENT = 250


class _Dynamics(NamedTuple):
    velocity: Any
    gradient: Any
    lp: Any
    curvature: Curvature
    step_size: Any = 0.01
    caution: Any = 1.0
    """The share of the step size that is in use, below one after a block was undone."""
    undone: Any = np.int32(0)
    """Blocks after warm-up."""


_State = adam.State[_Dynamics]


def _turn(velocity: Array, force: Array, time: Array, split: Array) -> tuple[Array, Array, Array]:
    """The velocity after `time`, and the kinetic energy gained before and after `split`."""
    spare = velocity.size - 1
    strength = jnp.sqrt(jnp.sum(force**2)) + 1e-30
    along = jnp.sum(velocity * force) / strength

    def gained(time: Array) -> Array:
        angle = time * strength / spare
        return spare * (angle + jnp.log1p((1 - along) / 2 * jnp.expm1(-2 * angle)))

    turned = -jnp.expm1(-time * strength / spare)
    norm = 2 - (1 - along) * turned * (2 - turned)
    toward = turned * (2 - turned + along * turned) / strength
    before = gained(split)
    return (toward * force + 2 * (1 - turned) * velocity) / norm, before, gained(time) - before


def _kernel(density: Density, state: _State, inputs: Inputs, data: Data) -> tuple[_State, Record]:
    size, dimension = density.size, state.position.size

    def log_density(position: Array) -> Array:
        if size == dimension:
            return density.log_density(position, data)
        return density.log_density(position[:size], data) - jnp.sum(position[size:] ** 2) / 2

    def block(state: _State, now: Now, _: Data) -> tuple[_State, Record]:
        own = state.own
        metric = own.curvature.preconditioner()
        step = own.step_size * own.caution * now["jitter"]
        velocity = now["memory"] * own.velocity + now["noise"]
        velocity = velocity * jax.lax.rsqrt(jnp.sum(velocity**2))

        def leapfrog(carry: Any, kick: Any) -> tuple[Any, Any]:
            position, velocity, energy = carry
            position = position + step * metric.move(velocity)
            lp, gradient = jax.value_and_grad(log_density)(position)
            # One turn closes this step and opens the next; the energy is read between the two.
            velocity, before, after = _turn(velocity, metric.force(gradient), kick * step, step / 2)
            return (position, velocity, lp + after), (
                jnp.stack([energy + before - lp, lp]),
                gradient,
            )

        turned, opened, _ = _turn(velocity, metric.force(own.gradient), step / 2, step / 2)
        carry = (state.position, turned, own.lp + opened)
        kicks = np.append(np.ones(BLOCK - 1), 0.5).astype(step.dtype)
        (position, turned, _), (trail, gradients) = jax.lax.scan(leapfrog, carry, kicks)
        errors, lp = trail[:, 0], trail[-1, 1]

        # The first block has a step of zero, and serves only to evaluate the starting point.
        error = jnp.where(now["jitter"] == 0, 0.0, jnp.mean(errors**2))
        # Below this the measured error is the rounding of the log density, not the integrator's.
        rounding = (8 * jnp.finfo(lp.dtype).eps * lp) ** 2
        ratio = error / (now["target"] * dimension + rounding)
        curvature = own.curvature.learn(gradients, now["scale_rate"], now["direction_rate"])
        moved = own._replace(velocity=turned, gradient=gradients[-1], lp=lp, curvature=curvature)
        finite = jnp.isfinite(sum(jnp.sum(leaf) for leaf in jax.tree.leaves((position, moved))))
        sound = finite & (ratio < now["tolerance"])
        undone = (state.position, own._replace(velocity=-velocity))
        position, own = select(sound, (position, moved), undone)
        # Far from the target its logarithm leads there fastest; near it, the ratio itself makes
        # the mean error, rare spikes included, meet the target.
        miss = jnp.where(now["searching"], jnp.log(ratio).clip(-4, 4), jnp.minimum(ratio - 1, 10))
        miss = jnp.where(sound, miss * (own.caution == 1), 10.0)
        own = own._replace(
            step_size=own.step_size * jnp.exp(-now["step_rate"] * miss / 6),
            # A chain in a stiff corner would fail for ever at the tuned step, so it edges out.
            caution=jnp.clip(own.caution * jnp.where(sound, 1.25, 0.5), 1e-3, 1),
            undone=own.undone + (~sound & now["sampling"]),
        )
        record = {"position": position[:size], "lp": own.lp, "diverging": ~sound}
        return state._replace(position=position, own=own), record

    return loop(block, density, state, inputs, data)


class _Chains(adam.GradientProgram):
    label = "Sampling (MCLMC)"

    def __init__(self, options: "MCLMC", problem: Problem) -> None:
        size, feeder = problem.density.size, Feeder.of_all_rows(problem)
        self.options, self.dimension = options, max(size, _LEAST_DIMENSION)
        steps = options.steps or int(np.clip(3e10 / problem.cost, 10_000, 100_000))
        blocks = -(-steps // BLOCK)
        self.warmup = min(blocks // 2, max(250, blocks // 5))
        self.sampling = blocks - self.warmup
        wanted = max(options.draws, min(1000, _MOST_RECORDED_VALUES // (options.chains * size)))
        spare = self.dimension - size
        stages = [
            adam.warm_start(problem, feeder, options.warm_start, anchored=True, spare=spare),
            Stage(
                _kernel,
                problem.density,
                blocks,
                capacity=int(np.clip(feeder.capacity // BLOCK, 1, _MOST_BLOCKS_A_SEGMENT)),
                settings={"memory": np.exp(-BLOCK / options.decoherence)},
                schedule=self._schedule,
                recorded=self.warmup + thin(self.sampling, wanted),
            ),
        ]
        super().__init__(problem, feeder, stages)
        self.origin = np.pad(self.origin, (0, spare))

    def start(self, rng: np.random.Generator) -> _State:
        size = self.dimension
        curvature = Curvature.unknown(size, min(_RANK, size // 4) * self.options.explore, rng)
        own = _Dynamics(rng.normal(size=size) / np.sqrt(size), np.zeros(size), -np.inf, curvature)
        return self.state(1.0, rng, own)

    def _schedule(self, numbers: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        fraction, explore = numbers / self.warmup, self.options.explore
        # Warm-up needs no accuracy, so it takes longer steps and tightens toward its end.
        if explore:
            slack = _SLACK ** np.clip((1 - fraction) / 0.3, 0, 1)
            step_rate = np.select([fraction < 0.5, fraction < 1], [0.5, 0.1], 0.01)
        else:
            slack = _SLACK ** np.clip((0.5 - fraction) / 0.1, 0, 1)
            settling = np.maximum(0.01, 3 / np.maximum(3 + numbers - 0.5 * self.warmup, 30))
            step_rate = np.select([fraction < 0.5, fraction < 1], [0.5, settling], 0.0)
        forgotten = -np.expm1(-2 * BLOCK / self.options.decoherence)
        noise = rng.standard_normal((len(numbers), self.dimension), self.backend.dtype)
        return {
            "noise": noise * float(np.sqrt(forgotten / self.dimension)),
            # Blocks of one fixed length would resonate with some directions.
            "jitter": np.where(numbers == 0, 0.0, rng.uniform(0.9, 1.1, len(numbers))),
            "target": self.options.energy_error * slack,
            "tolerance": _DIVERGENCE_FACTOR * (_SLACK / slack if explore else np.ones(len(slack))),
            "searching": fraction < 0.5,
            "step_rate": step_rate * (numbers > 0),
            "scale_rate": (numbers > 0) * (fraction < 0.9) * np.minimum(4 / (numbers + 1), 0.2),
            "direction_rate": np.where(fraction < 1, _DIRECTION_RATE, _LATE_DIRECTION_RATE),
            "sampling": fraction >= 1,
        }


@dataclass(frozen=True, kw_only=True)
class MCLMC(Method):
    """Microcanonical Langevin Monte Carlo: the fastest sampler here, with a small stated bias.

    Args:
        chains: Independent chains, each from its own random start.
        steps: Gradient steps a chain, warm-up included. By default 100,000, falling to 10,000 as
            rows × weights grows.
        draws: Draws kept a chain. R-hat and ESS are taken before this thinning.
        energy_error: The energy error's variance a step and dimension, to which the step size is
            tuned. Posterior variances are biased by up to about its cube root.
        decoherence: The steps over which the velocity forgets its direction.
        warm_start: Adam steps before sampling.
        explore: Go on adapting the step size and the preconditioner after warm-up. A deep
            network's chains then cover far more ground, at the price of a bias that
            `energy_error` does not bound. The estimators use it.
    """

    _name: ClassVar[str] = "mclmc"
    _traits: ClassVar[Traits] = Traits(
        {"chains": (4, 8, 16), "steps": (3000, 8000, 30_000), "warm_start": (1000, 3000, 3000)}
    )

    chains: int = 4
    steps: int | None = None
    draws: int = 250
    energy_error: float = 5e-4
    decoherence: float = 200.0
    warm_start: int = 1000
    explore: bool = False

    def __post_init__(self) -> None:
        check_count("chains", self.chains)
        check_count("draws", self.draws)
        check_count("warm_start", self.warm_start, least=0)
        check_positive("energy_error", self.energy_error)
        check_positive("decoherence", self.decoherence)
        if self.steps is not None:
            check_count("steps", self.steps, least=10 * BLOCK)

    def _run(self, problem: Problem, execution: Execution) -> Inference:
        program = _Chains(self, problem)
        state, records = run_chains(program, self.chains, problem.seed, execution)
        positions = records.pop("position")
        kept = thin(positions.shape[1], self.draws)
        blocks, undone = program.sampling, state.own.undone.astype(int)
        findings = [*drift_from_prior(problem, positions[:, kept])]
        if undone.any():
            # An exploring chain claims no exact posterior, so undoing matters only if it traps it.
            most = blocks * (_MOST_UNDONE_EXPLORING if self.explore else _MOST_UNDONE)
            counts = {"divergences": int(undone.sum()), "blocks": blocks * self.chains}
            trapped = max(undone.mean(), undone.max() / 3) > most
            findings.append(
                fault("sampler_broke_down", **counts) if trapped else note("steps_undone", **counts)
            )
        run = Run(
            self._name,
            markov=True,
            findings=tuple(findings),
            by_draw={name: values[:, kept] for name, values in records.items()},
            by_chain={
                "divergences": undone,
                "step_size": state.own.step_size,
                "steps_per_draw": np.full(self.chains, blocks * BLOCK / len(kept)),
            },
        )
        trace = Draws.of(problem.bound, positions)
        return Inference(Draws.of(problem.bound, positions[:, kept]), run, trace)
