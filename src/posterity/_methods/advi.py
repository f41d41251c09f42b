"""Automatic differentiation variational inference (Kucukelbir et al. 2017).

q is the law of mean + L z, with z standard normal and L = diag(sd) (I + T / √d). T is strictly
lower triangular, and absent in the mean-field form. The ELBO's gradient is the path derivative of
Roeder et al. (2017), which has no noise where q is exact. Each step takes z and −z on one batch, so
that the batch's own error cancels in the gradient for L.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from posterity._beliefs.draws import Draws
from posterity._checks.run import Run
from posterity._engine import stages
from posterity._engine.minibatch import Feeder, log_posterior
from posterity._engine.runner import Execution, Record, State, run_chains
from posterity._engine.stages import Stage, Staged
from posterity._methods.base import Fitted, Method, Problem
from posterity._methods.starts import check_start, start_position
from posterity._model.density import Data, Density
from posterity._specs import check_count, check_positive

_MOST_NOISE_VALUES = 2**22
_MOST_SKIPPED = 0.1
_MOST_ELBO_COST = 1e10
# T, Adam's two means and the gradient, on the host and on the device.
_SQUARE_MATRICES = 10


def _kernel(density: Density, state: State, inputs: Any, data: Data) -> tuple[State, Record]:
    size = density.size
    names = [name for name in ("position", "log_sd", "lower") if f"{name}.first" in state]

    def step(state: State, number: Array, rows: Data) -> State:
        z, sd = inputs["noise"][number - inputs["first"]], jnp.exp(state["log_sd"])
        offset, score = sd * z, z / sd
        if "lower" in state:
            lower = state["lower"] / math.sqrt(size)
            offset += sd * jnp.sum(lower * z[None], axis=1)
            score = solve_triangular(lower.T, z, lower=False, unit_diagonal=True) / sd
        values, (up, down) = jax.lax.map(
            lambda position: jax.value_and_grad(density.log_density)(position, rows),
            jnp.stack([state["position"] + offset, state["position"] - offset]),
        )
        sound, pull = stages.finite_or_zero(jnp.sum(values), (up + down) / 2)
        widening = jnp.where(sound, (up - down) / 2 + score, 0)
        # Where q reaches values that are not finite, it narrows.
        gradients = {"position": pull, "log_sd": jnp.where(sound, widening * offset, -1)}
        if "lower" in state:
            gradients["lower"] = jnp.tril(jnp.outer(widening * sd, z), -1)
        rate = inputs["rate"] * (1 - number / inputs["total"]) ** 2
        new = stages.watch(state, pull, sound, number, inputs["total"])
        for name in names:
            move, new[f"{name}.first"], new[f"{name}.second"] = stages.adam_move(
                gradients[name], state[f"{name}.first"], state[f"{name}.second"], number
            )
            new[name] = state[name] + rate * move
        return state | new

    return stages.steps(step, density, state, inputs, data), {}


class _Ascent(Staged):
    label = "Fitting (ADVI)"

    def __init__(self, options: "ADVI", problem: Problem) -> None:
        size = problem.density.size
        given = None if options.start is None else start_position(options.start, problem)
        self.spread = stages.start_spread(problem) if given is None else 0.0
        warmup = stages.warm_start_steps(options.warm_start, given=self.spread == 0)
        feeder = Feeder(problem, options.batch_size, 2 * options.steps, _MOST_NOISE_VALUES // size)
        ascent = Stage(_kernel, problem.density, options.steps, {"rate": options.learning_rate})
        first = stages.warm_start(problem, warmup, jacobian=True)
        super().__init__(problem, feeder, [*first, ascent])
        self.origin = self.origin if given is None else given
        self.start_sd, self.full_rank = options.start_sd, options._full_rank

    def start(self, rng: np.random.Generator) -> State:
        position = self.scattered(rng, self.spread)
        q = {"position": position, "log_sd": np.full(len(position), np.log(self.start_sd))}
        if self.full_rank:
            q["lower"] = np.zeros((len(position), len(position)), self.dtype)
        means = {
            f"{k}.{mean}": np.zeros_like(v) for k, v in q.items() for mean in ("first", "second")
        }
        return self.typed(self.adam_state(position) | q | means)

    def random_inputs(self, stage: Stage, first: int, rng: np.random.Generator) -> dict[str, Any]:
        if stage.kernel is not _kernel:
            return {}
        return {"noise": rng.standard_normal((self.feeder.capacity, len(self.origin)), self.dtype)}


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
        stages.check_optional("batch_size", self.batch_size)
        stages.check_optional("warm_start", self.warm_start, least=0)

    def _run(self, problem: Problem, execution: Execution) -> Fitted:
        size = problem.density.size
        if self._full_rank:
            what = f"Full-rank ADVI on {size:,} unknowns"
            stages.check_memory(what, _SQUARE_MATRICES * size**2, 'Use "advi" or "laplace".')
        what = f"{self.draws:,} draws of {size:,} unknowns"
        stages.check_memory(what, 2 * self.draws * size, 'Lower draws, or use "laplace".')

        program = _Ascent(self, problem)
        state = run_chains(program, 1, problem.seed, execution).state
        positions, log_q = _draw({k: v[0] for k, v in state.items()}, self.draws, problem.seed)
        checked = max(8, int(_MOST_ELBO_COST / problem.cost))
        ratios = log_posterior(problem, positions[:checked]) - log_q[:checked]

        notes, faults = list(program.feeder.notes), []
        if broken := int(np.sum(~np.isfinite(ratios))):
            faults.append(
                f"The log posterior is NaN or infinite at {broken:,} of {len(ratios):,} draws. "
                f"{stages.NON_FINITE_REMEDY}"
            )
        if skipped := int(state["skipped"][0]):
            (faults if skipped > _MOST_SKIPPED * self.steps else notes).append(
                f"{skipped:,} of {self.steps:,} steps met NaN or infinite values, and each "
                f"narrowed the approximation. {stages.NON_FINITE_REMEDY}"
            )
        if stages.still_drifting(state, self.steps, np.exp(state["log_sd"]))[0]:
            faults.append(
                f"The approximation was still moving after {self.steps:,} steps. Raise steps, "
                'standardise X and y, or pass start=fit(model, X, y, method="map").'
            )
        ignored = "" if self._full_rank else " and ignores correlations between the weights"
        notes.append(
            f"ADVI fits one normal distribution{ignored}. On a network it tends to underfit and to "
            'understate the uncertainty; check it against "mclmc" or on held-out rows.'
        )
        figures = {} if broken else {"elbo": float(ratios.mean())}
        run = Run(self._name, notes=tuple(notes), faults=tuple(faults), figures=figures)
        return Fitted(Draws.of(problem.bound, positions[None]), run)


@dataclass(frozen=True, kw_only=True)
class FullRankADVI(ADVI):
    """`ADVI` with a full covariance matrix: time and memory grow as the unknowns squared."""

    _name: ClassVar[str] = "fullrank_advi"
    _full_rank: ClassVar[bool] = True


def _draw(q: State, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Draws (count, unknowns), and log q at each."""
    size = len(q["position"])
    z = np.random.default_rng(seed).standard_normal((count, size), q["position"].dtype)
    squares = np.einsum("ij,ij->i", z, z, dtype=float)
    log_q = -(squares + size * math.log(2 * math.pi)) / 2 - q["log_sd"].sum(dtype=float)
    if "lower" in q:
        z += z @ q["lower"].T / math.sqrt(size)
    z *= np.exp(q["log_sd"])
    z += q["position"]
    return z, log_q
