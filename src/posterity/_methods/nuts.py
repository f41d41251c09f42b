"""The No-U-Turn sampler: BlackJAX's transition, in a lean adaptation loop."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc import nuts

from posterity._beliefs.draws import Draws
from posterity._checks.run import Run
from posterity._engine.runner import Execution, Kernel, Record, State, run_chains
from posterity._engine.sampling import Sampler, loop
from posterity._errors import PosterityError
from posterity._methods.base import Fitted, Method, Problem
from posterity._model.density import Data, Density
from posterity._specs import check_count

_MOST_DIVERGING = 0.1


def _transition(
    density: Density, depth: int, state: State, move: Any, data: Data
) -> tuple[jax.Array, jax.Array, Record]:
    def log_density(position: jax.Array) -> jax.Array:
        return density.log_density(position, data)

    step = jnp.exp(jnp.where(move["sampling"], state["log_step_mean"], state["log_step"]))
    key = jax.random.wrap_key_data(move["key"], impl="threefry2x32")
    start = nuts.init(state["position"], log_density)
    end, info = nuts.build_kernel()(key, start, log_density, step, state["variance"], depth)
    record = {
        "lp": end.logdensity,
        "diverging": info.is_divergent,
        "tree_depth": info.num_trajectory_expansions,
        "n_steps": info.num_integration_steps,
        "acceptance_rate": info.acceptance_rate,
        "energy": info.energy,
    }
    return end.position, end.logdensity_grad, record


def _adapt(state: State, move: Any, gradient: jax.Array, acceptance: jax.Array) -> State:
    """Tune the step size by stochastic approximation, and the mass matrix from running moments."""
    log_step = state["log_step"] + move["step_rate"] * (acceptance - state["target"])
    both = jnp.stack([state["position"], gradient])
    rate, offset = move["moment_rate"], both - state["means"]
    variances = (1 - rate) * (state["variances"] + rate * offset**2)
    # sd(position) / sd(gradient) is exact for a Gaussian after very few draws.
    estimate = jnp.sqrt((variances[0] + 1e-30) / (variances[1] + 1e-30))
    usable = move["update_mass"] & jnp.isfinite(estimate) & (variances[0] > 0)
    return {
        **state,
        "log_step": log_step,
        "log_step_mean": state["log_step_mean"]
        + move["average_rate"] * (log_step - state["log_step_mean"]),
        "means": state["means"] + rate * offset,
        "variances": variances,
        "variance": jnp.where(usable, estimate, state["variance"]),
    }


def _kernel(
    static: tuple[Density, int], state: State, inputs: Any, data: Data
) -> tuple[State, Record]:
    def draw(state: State, move: Any) -> tuple[State, Record]:
        position, gradient, record = _transition(*static, state, move, data)
        state = _adapt({**state, "position": position}, move, gradient, record["acceptance_rate"])
        return state, {"position": position, **record}

    return loop(draw, state, inputs)


class _Chains(Sampler):
    label = "Sampling (NUTS)"

    def __init__(self, options: "NUTS", problem: Problem) -> None:
        super().__init__(
            problem,
            warm_start=options.warm_start,
            warmup=options.warmup,
            sampling=options.draws,
            recorded=options.draws,
            gradients_a_move=2**options.max_depth,
            dimension=problem.density.size,
        )
        self.options = options

    def kernel(self) -> tuple[Kernel, Any]:
        return _kernel, (self.density, self.options.max_depth)

    def initial(self, rng: np.random.Generator) -> State:
        return {
            "log_step": np.log(0.01),
            "log_step_mean": np.log(0.01),
            "variance": np.ones(self.dimension),
            "means": np.zeros((2, self.dimension)),
            "variances": np.zeros((2, self.dimension)),
            "target": self.options.target_accept,
        }

    def moves(self, numbers: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        warming, settle = numbers < self.warmup, int(0.75 * self.warmup)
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

    def _run(self, problem: Problem, execution: Execution) -> Fitted:
        state, records = run_chains(_Chains(self, problem), self.chains, problem.seed, execution)
        draws = Draws.of(problem.bound, records.pop("position"))
        diverging = records["diverging"]
        notes: list[str] = []
        faults: list[str] = []
        if diverging.any():
            (faults if diverging.mean() > _MOST_DIVERGING else notes).append(
                f"{diverging.sum():,} of {diverging.size:,} draws diverged, so the sampler may "
                "miss part of the posterior. Raise target_accept, or use non-centred priors."
            )
        if (full := np.mean(records["n_steps"] >= 2**self.max_depth - 1)) > 0.1:
            notes.append(
                f"{full:.0%} of draws stopped at max_depth. That costs efficiency, not "
                "correctness; MCLMC is usually faster on such models."
            )
        by_chain = {
            "divergences": diverging.sum(axis=1),
            "step_size": np.exp(state["log_step_mean"]),
            "steps_per_draw": records["n_steps"].mean(axis=1),
            "tree_depth": records["tree_depth"].mean(axis=1),
        }
        run = Run(self._name, True, tuple(notes), tuple(faults), records, by_chain)
        return Fitted(draws, run, draws)
