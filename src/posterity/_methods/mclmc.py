"""Microcanonical Langevin Monte Carlo (Robnik et al. 2023), in blocks of leapfrog steps.

The velocity has unit length, and a gradient turns it rather than speeding it up. There is no
accept step: the step size is tuned so that the energy error, and with it the bias, is small.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from posterity._beliefs.draws import Draws
from posterity._beliefs.thinning import thin
from posterity._checks.run import Run
from posterity._engine import adam
from posterity._engine.jax_backend import JaxBackend
from posterity._engine.minibatch import Feeder
from posterity._engine.problem import Problem
from posterity._engine.program import Backend, Program, Stage
from posterity._engine.runner import Execution, available_cores, run_chains
from posterity._findings import Finding
from posterity._findings.methods import NoNativeKernel, SamplerBrokeDown, StepsUndone
from posterity._methods import leapfrog, native_steps
from posterity._methods.base import Inference, Method, Traits
from posterity._methods.leapfrog import BLOCK, Dynamics, State
from posterity._methods.preconditioner import Curvature
from posterity._methods.thermometer import drift_from_prior
from posterity._native import library
from posterity._native.kernel import Kernel, can_fit
from posterity._specs import check_count, check_positive

# The dynamics divide by d − 1 and mix badly in few dimensions, so small models get extra
# standard normal coordinates.
_LEAST_DIMENSION = 16
# A block with this many times the target's energy error is undone. An exploring chain's target is
# far higher, and one such block would leave its next few draws with too much noise.
_DIVERGENCE_FACTOR, _DIVERGENCE_FACTOR_EXPLORING = 1000.0, 100.0
_SLACK = 10.0
_RANK = 16
# Directions that kept up with the chain after warm-up would bias it, even learned from differences.
_DIRECTION_RATE, _LATE_DIRECTION_RATE = 0.1, 0.02
_MOST_UNDONE = 0.1
_MOST_UNDONE_EXPLORING = 0.25
_MOST_RECORDED_VALUES = 2**24
_MOST_BLOCKS_A_SEGMENT = 250


class _Chains(Program):
    label = "Sampling (MCLMC)"

    def __init__(self, options: "MCLMC", problem: Problem, kernel: Kernel | None) -> None:
        density, size = problem.density, problem.density.size
        self.options = options
        self.dimension = max(size, _LEAST_DIMENSION) if kernel is None else kernel.size
        steps = options.steps or int(np.clip(3e10 / problem.cost, 10_000, 100_000))
        blocks = -(-steps // BLOCK)
        self.warmup = min(blocks // 2, max(250, blocks // 5))
        self.sampling = blocks - self.warmup
        wanted = max(options.draws, min(1000, _MOST_RECORDED_VALUES // (options.chains * size)))
        spare = self.dimension - size
        # The error arises where the rows pin the weights down, in at most one direction for each
        # of their outputs. A budget for every weight would be spent on those few.
        pinned = max(problem.dataset.rows * density.heads.width, _LEAST_DIMENSION)
        self.error = options.energy_error * min(1, pinned / self.dimension)
        self.origin = np.pad(problem.bound.origin(), (0, spare))
        self.scattered = np.append(density.scattered_at_start(), np.ones(spare))

        backend: Backend
        data: object
        if kernel is None:
            feeder = Feeder.of_all_rows(problem)
            backend, data = JaxBackend(), feeder.data
            warm = [
                adam.warm_start(problem, feeder, options.warm_start, anchored=True, spare=spare)
            ]
            capacity = feeder.capacity
            sample = Stage(leapfrog.kernel, density, blocks, 0)
        else:
            backend, data = native_steps.NativeBackend(), kernel
            warm = native_steps.warm_start(problem, kernel, options.warm_start)
            capacity = native_steps.steps_a_segment(problem.dataset.rows, kernel)
            sample = Stage(native_steps.blocks, size, blocks, 0)
        whitened = density.network._whitened and density.prior is None
        sample = replace(
            sample,
            capacity=int(np.clip(capacity // BLOCK, 1, _MOST_BLOCKS_A_SEGMENT)),
            settings={
                "memory": np.exp(-BLOCK / options.decoherence),
                "least_curvature": 1.0 if whitened else 1e-20,
            },
            schedule=self._schedule,
            recorded=self.warmup + thin(self.sampling, wanted),
        )
        super().__init__(backend, data, [*warm, sample])

    def start(self, rng: np.random.Generator) -> State:
        size = self.dimension
        curvature = Curvature.unknown(size, min(_RANK, size // 4) * self.options.explore, rng)
        own = Dynamics(rng.normal(size=size) / np.sqrt(size), np.zeros(size), -np.inf, curvature)
        position = self.origin + self.scattered * rng.normal(size=size)
        return adam.state_at(self, position, self.origin, own)

    def _schedule(self, numbers: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        fraction, explore = numbers / self.warmup, self.options.explore
        tolerance = _DIVERGENCE_FACTOR_EXPLORING if explore else _DIVERGENCE_FACTOR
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
            "target": self.error * slack,
            "tolerance": np.full(len(numbers), tolerance),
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
        warm_start: Adam steps before sampling. The native kernel takes them on batches of rows.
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
        kernel, findings = _kernel_for(problem, execution, self.chains)
        program = _Chains(self, problem, kernel)
        state, records = run_chains(program, self.chains, problem.seed, execution)
        positions = records.pop("position")
        kept = thin(positions.shape[1], self.draws)
        blocks, undone = program.sampling, state.own.undone.astype(int)
        findings += drift_from_prior(problem, positions[:, kept])
        if undone.any():
            # An exploring chain claims no exact posterior, so undoing matters only if it traps it.
            most = blocks * (_MOST_UNDONE_EXPLORING if self.explore else _MOST_UNDONE)
            counts: dict[str, Any] = {
                "divergences": int(undone.sum()),
                "blocks": blocks * self.chains,
            }
            trapped = max(undone.mean(), undone.max() / 3) > most
            findings.append(SamplerBrokeDown(**counts) if trapped else StepsUndone(**counts))
        run = Run(
            self._name,
            markov=True,
            explores=self.explore,
            backend=program.backend.name,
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


def _kernel_for(
    problem: Problem, execution: Execution, chains: int
) -> tuple[Kernel | None, list[Finding]]:
    """None where JAX must run the chains. Cores that no chain takes share a chain's rows."""
    if not (problem.dataset.in_memory and can_fit(problem.bound, rows := problem.dataset.whole())):
        return None, []
    if not library.installed():
        return None, [NoNativeKernel()]
    cores = 1 if execution.executor is not None else execution.workers or available_cores()
    return Kernel.of(problem.bound, rows, threads=max(1, cores // chains)), []
