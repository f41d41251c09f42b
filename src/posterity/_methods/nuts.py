"""The No-U-Turn sampler: BlackJAX's transition, in a lean adaptation loop."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from posterity._beliefs.draws import Draws
from posterity._checks.run import Run
from posterity._engine import adam
from posterity._engine.jax_backend import Now, loop
from posterity._engine.minibatch import SEGMENT_COST, Feeder
from posterity._engine.problem import Problem
from posterity._engine.program import Inputs, Record, Stage
from posterity._engine.runner import Execution, run_chains
from posterity._errors import PosterityError
from posterity._findings import fault_if
from posterity._findings.methods import DrawsDiverged, FullDepth
from posterity._methods.base import Inference, Method, Traits
from posterity._methods.thermometer import drift_from_prior
from posterity._model.density import Data, Density
from posterity._specs import check_count

_MOST_DIVERGING, _MOST_AT_FULL_DEPTH = 0.1, 0.1
_MOST_DRAWS_A_SEGMENT = 250


class _Tuning(NamedTuple):
    inverse_mass: Any
    means: Any
    """(2, size): running means of the position and of the gradient; so are their `variances`"""
    variances: Any
    log_step: Any = np.log(0.01)
    mean_log_step: Any = np.log(0.01)

    def after(self, now: Now, both: jax.Array, acceptance: jax.Array) -> "_Tuning":
        """The step size follows by stochastic approximation, and the mass from running moments."""
        log_step = self.log_step + now["step_rate"] * (acceptance - now["target"])
        rate, offset = now["moment_rate"], both - self.means
        variances = (1 - rate) * (self.variances + rate * offset**2)
        # sd(position) / sd(gradient) is exact for a Gaussian after very few draws.
        estimate = jnp.sqrt((variances[0] + 1e-30) / (variances[1] + 1e-30))
        usable = now["update_mass"] & jnp.isfinite(estimate) & (variances[0] > 0)
        return _Tuning(
            jnp.where(usable, estimate, self.inverse_mass),
            self.means + rate * offset,
            variances,
            log_step,
            self.mean_log_step + now["average_rate"] * (log_step - self.mean_log_step),
        )


_State = adam.State[_Tuning]


def _kernel(
    static: tuple[Density, int], state: _State, inputs: Inputs, data: Data
) -> tuple[_State, Record]:
    from blackjax.mcmc import nuts  # Slow to import.

    density, depth = static

    def log_density(position: jax.Array) -> jax.Array:
        return density.log_density(position, data)

    def draw(state: _State, now: Now, _: Data) -> tuple[_State, Record]:
        own, start = state.own, nuts.init(state.position, log_density)
        step = jnp.exp(jnp.where(now["sampling"], own.mean_log_step, own.log_step))
        key = jax.random.wrap_key_data(now["key"], impl="threefry2x32")
        end, info = nuts.build_kernel()(key, start, log_density, step, own.inverse_mass, depth)
        own = own.after(now, jnp.stack([end.position, end.logdensity_grad]), info.acceptance_rate)
        return state._replace(position=end.position, own=own), {
            "position": end.position,
            "lp": end.logdensity,
            "diverging": info.is_divergent,
            "tree_depth": info.num_trajectory_expansions,
            "n_steps": info.num_integration_steps,
            "acceptance_rate": info.acceptance_rate,
            "energy": info.energy,
        }

    return loop(draw, density, state, inputs, data)


class _Chains(adam.GradientProgram):
    label = "Sampling (NUTS)"

    def __init__(self, options: "NUTS", problem: Problem) -> None:
        self.options, feeder = options, Feeder.of_all_rows(problem)
        affordable = SEGMENT_COST / feeder.cost / 2**options.max_depth
        sampling = Stage(
            _kernel,
            (problem.density, options.max_depth),
            options.warmup + options.draws,
            capacity=int(np.clip(affordable, 1, _MOST_DRAWS_A_SEGMENT)),
            settings={"target": options.target_accept},
            schedule=self._schedule,
            recorded=options.warmup + np.arange(options.draws),
        )
        first = adam.warm_start(problem, feeder, options.warm_start, anchored=True)
        super().__init__(problem, feeder, [first, sampling])

    def start(self, rng: np.random.Generator) -> _State:
        zeros = np.zeros((2, len(self.origin)))
        return self.state(1.0, rng, _Tuning(np.ones(len(self.origin)), zeros, zeros))

    def _schedule(self, numbers: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        warming, settle = numbers < self.options.warmup, int(0.75 * self.options.warmup)
        # A high target leaves little room above it, so it needs a higher gain to climb as fast.
        gain = 0.5 / np.sqrt(1 - self.options.target_accept)
        return {
            "key": rng.integers(2**32, size=(len(numbers), 2), dtype=np.uint32),
            "sampling": ~warming,
            "step_rate": warming * gain / np.sqrt(1 + numbers / 10),
            "average_rate": warming / np.maximum(1, numbers - settle + 1),
            "moment_rate": warming * np.minimum(1, 4 / (numbers + 4)),
            "update_mass": (numbers >= 5) & (numbers < settle),
        }


@dataclass(frozen=True, kw_only=True)
class NUTS(Method):
    """The No-U-Turn sampler, with a diagonal mass matrix. Exact in the limit, and slow.

    Args:
        chains: Independent chains, each from its own random start.
        draws: Draws a chain after warm-up; all are kept.
        warmup: Draws a chain that tune the step size and the mass matrix.
        target_accept: The mean acceptance to tune for. Higher means fewer divergences.
        max_depth: A draw takes fewer than 2**max_depth gradient steps.
        warm_start: Adam steps before warm-up.
    """

    _name: ClassVar[str] = "nuts"
    _traits: ClassVar[Traits] = Traits({"draws": (100, 250, 1000), "warmup": (100, 250, 400)})

    chains: int = 4
    draws: int = 1000
    warmup: int = 400
    target_accept: float = 0.9
    max_depth: int = 10
    warm_start: int = 1000

    def __post_init__(self) -> None:
        for name in ("chains", "draws", "max_depth"):
            check_count(name, getattr(self, name))
        check_count("warmup", self.warmup, least=20)
        check_count("warm_start", self.warm_start, least=0)
        if not 0 < self.target_accept < 1:
            raise PosterityError(
                f"target_accept must be between 0 and 1; got {self.target_accept}."
            )

    def _run(self, problem: Problem, execution: Execution) -> Inference:
        state, records = run_chains(_Chains(self, problem), self.chains, problem.seed, execution)
        positions, diverging = records.pop("position"), records["diverging"]
        draws = Draws.of(problem.bound, positions)
        findings = [*drift_from_prior(problem, positions)]
        if diverging.any():
            severity = fault_if(diverging.mean() > _MOST_DIVERGING)
            findings.append(
                DrawsDiverged(
                    severity=severity, divergences=int(diverging.sum()), draws=diverging.size
                )
            )
        if (full := np.mean(records["n_steps"] >= 2**self.max_depth - 1)) > _MOST_AT_FULL_DEPTH:
            findings.append(FullDepth(share=float(full)))
        by_chain = {
            "divergences": diverging.sum(axis=1),
            "step_size": np.exp(state.own.mean_log_step),
            "steps_per_draw": records["n_steps"].mean(axis=1),
            "tree_depth": records["tree_depth"].mean(axis=1),
        }
        run = Run(self._name, True, findings=tuple(findings), by_draw=records, by_chain=by_chain)
        return Inference(draws, run, draws)
