"""Multi-path Pathfinder (Zhang et al. 2022).

At each point of an L-BFGS path, the optimiser's history gives a normal approximation. A path keeps
the one with the highest ELBO, and the paths' draws are pooled by importance resampling.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._beliefs.draws import Draws
from posterity._checks import psis
from posterity._checks.run import Run
from posterity._engine import stages
from posterity._engine.minibatch import Feeder, log_posterior
from posterity._engine.runner import Execution, Record, State, run_chains
from posterity._engine.stages import Stage, Staged
from posterity._methods import lbfgs
from posterity._methods.base import Fitted, Method, Problem
from posterity._model.density import Data, Density
from posterity._specs import check_count, check_positive

_LEAST_EFFECTIVE = 10
_ELBO_PAIRS = 8
# A path that begins at the mode, where a warm start may leave it, would learn no curvature.
_NUDGE = 0.05


class Approximation(NamedTuple):
    """N(mean, C Cᵀ), with C = diag(scale) (I + u₁w₁ᵀ) ⋯ (I + uₘwₘᵀ): never a square matrix."""

    mean: Array
    scale: Array
    u: Array
    w: Array
    log_determinant: Array
    """Of the covariance."""

    def offsets(self, z: Array) -> Array:
        """C z for each row of z."""

        def apply(z: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
            return z + jnp.outer(_dots(z, pair[1]), pair[0]), None

        return self.scale[None] * jax.lax.scan(apply, z, (self.u, self.w), reverse=True)[0]


def _dots(rows: Array, vector: Array) -> Array:
    return jnp.sum(rows * vector[None], axis=1)


def approximation(
    position: Array, slope: Array, diagonal: Array, moves: Array, changes: Array
) -> Approximation:
    """The normal whose covariance is L-BFGS's inverse Hessian, a Newton step from `position`.

    `slope` and `changes` are of minus the log density. BFGS is applied to the covariance's square
    root (Brodlie et al. 1973), which stays positive definite in single precision.
    """
    scale = jnp.sqrt(diagonal)

    def update(carry: tuple[Array, Array], index: Array) -> tuple[Any, Any]:
        # In the coordinates where the covariance so far is the identity.
        moves, covectors = carry
        u, change = moves[index], covectors[index]
        product, square = jnp.sum(u * change), jnp.sum(u**2)
        used = product > 0
        stretch = jnp.where(used, jnp.sqrt(square / product), 1)
        w = jnp.where(used, (u / stretch - change) / product, 0)
        moves = moves - jnp.outer(_dots(moves, w) / stretch, u)
        return (moves, covectors + jnp.outer(_dots(covectors, u), w)), (u, w, stretch)

    carry = (moves / scale[None], jnp.concatenate([changes, slope[None]]) * scale[None])
    (_, covectors), (u, w, stretches) = jax.lax.scan(update, carry, jnp.arange(len(moves)))
    log_determinant = jnp.sum(jnp.log(diagonal)) + 2 * jnp.sum(jnp.log(stretches))
    found = Approximation(position, scale, u, w, log_determinant)
    return found._replace(mean=position - found.offsets(covectors[-1:])[0])


def updated_diagonal(diagonal: Array, move: Array, change: Array) -> Array:
    """The inverse Hessian's diagonal after one more pair (Gilbert and Lemaréchal 1989)."""
    product = jnp.sum(move * change)
    along = move**2 / diagonal
    unexplored = 1 - along / jnp.sum(along)
    new = product / (jnp.sum(diagonal * change**2) * unexplored / diagonal + change**2)
    return jnp.where(jnp.isfinite(new) & (new > 0), new, diagonal)


def _kernel(density: Density, state: State, inputs: Any, data: Data) -> tuple[State, Record]:
    def log_density(position: Array) -> Array:
        return density.log_density(position, data)

    def consider(state: State) -> State:
        moves, changes = state["moves"], state["slope_changes"]
        diagonal = updated_diagonal(state["diagonal"], moves[-1], changes[-1])
        found = approximation(state["position"], state["slope"], diagonal, moves, changes)
        # Every point of a path is judged on the same z, so that luck does not pick the best.
        offsets = found.offsets(state["z"])
        heights = jax.lax.map(log_density, found.mean[None] + jnp.concatenate([offsets, -offsets]))
        entropy = (found.log_determinant + density.size * math.log(2 * math.pi * math.e)) / 2
        new = {f"best.{name}": value for name, value in found._asdict().items()}
        new["elbo"] = jnp.mean(heights) + entropy
        best = lbfgs.select(new["elbo"] > state["elbo"], new, {name: state[name] for name in new})
        return {**state, **best, "diagonal": diagonal}

    def step(state: State, number: Array) -> State:
        state, learned = lbfgs.step(lambda position: -log_density(position), state)
        return jax.lax.cond(learned, consider, lambda state: state, state)

    state = lbfgs.aimed(state, inputs["first"] == 0, state["position"] + state["nudge"])
    return lbfgs.until_stopped(step, state, inputs), {}


class _Paths(Staged):
    label = "Fitting (Pathfinder)"

    def __init__(self, options: "Pathfinder", problem: Problem) -> None:
        # An ELBO costs several gradients, so segments are that much shorter.
        feeder = Feeder(problem, problem.dataset.rows, 0)
        feeder.capacity = -(-feeder.capacity // _ELBO_PAIRS)
        first = stages.warm_start(problem, options.warm_start, jacobian=True)
        path = Stage(_kernel, problem.density, options.steps, {})
        super().__init__(problem, feeder, [*first, path])
        self.spread = options.start_sd

    def start(self, rng: np.random.Generator) -> State:
        size = len(self.origin)
        zeros, history = np.zeros(size), np.zeros((lbfgs.MEMORY, size))
        # Orthogonal z have the right covariance exactly in few dimensions, and on average in many.
        left, _, right = np.linalg.svd(rng.normal(size=(_ELBO_PAIRS, size)), full_matrices=False)
        best = {"mean": zeros, "scale": zeros, "u": history, "w": history, "log_determinant": 0.0}
        own = {
            "z": left @ right * math.sqrt(max(_ELBO_PAIRS, size)),
            "nudge": _NUDGE * rng.normal(size=size),
            "diagonal": np.ones(size),
            "elbo": -np.inf,
            **{f"best.{name}": value for name, value in best.items()},
        }
        position = self.scattered(rng, self.spread)
        return self.typed(self.adam_state(position) | lbfgs.initial(size) | own)


@jax.jit
def _points(found: Approximation, z: Array) -> Array:
    return found.mean[None] + found.offsets(z)


@dataclass(frozen=True, kw_only=True)
class Pathfinder(Method):
    """Normal approximations along L-BFGS paths, pooled by importance resampling.

    Args:
        paths: Independent paths.
        steps: The most gradients that L-BFGS takes on a path.
        draws: Draws to keep. Each path proposes half as many.
        start_sd: Each path starts at the default point, or at your network's own weights, plus
            normal noise of this sd.
        warm_start: Adam steps before each path, with the noise head held at zero.
    """

    _name: ClassVar[str] = "pathfinder"

    paths: int = 8
    steps: int = 1000
    draws: int = 1000
    start_sd: float = 1.0
    warm_start: int = 1000

    def __post_init__(self) -> None:
        for name in ("paths", "steps", "draws"):
            check_count(name, getattr(self, name))
        check_positive("start_sd", self.start_sd)
        check_count("warm_start", self.warm_start, least=0)

    def _run(self, problem: Problem, execution: Execution) -> Fitted:
        size, proposed = problem.density.size, -(-self.draws // 2)
        stages.check_memory(
            f"Pathfinder on {size:,} unknowns",
            size * (self.paths * (2 * proposed + 12 * lbfgs.MEMORY) + self.draws),
            'Lower draws or paths, or use "advi" or "laplace".',
        )
        state = run_chains(_Paths(self, problem), self.paths, problem.seed, execution).state
        usable = np.flatnonzero(np.isfinite(state["elbo"]))
        if len(usable) == 0:
            fault = f"Every path's ELBO was NaN or infinite. {stages.NON_FINITE_REMEDY}"
            ends = Draws.of(problem.bound, state["position"][None])
            return Fitted(ends, Run(self._name, faults=(fault,)))

        rng = np.random.default_rng(problem.seed)
        proposals = [_propose(state, int(path), proposed, rng) for path in usable]
        positions, log_q = map(np.concatenate, zip(*proposals, strict=True))
        ratios = log_posterior(problem, positions) - log_q
        log_weights, k = psis.smooth(ratios)
        weights = np.exp(log_weights)
        kept = rng.choice(len(weights), self.draws, p=weights / weights.sum())
        effective = float(1 / np.sum(weights**2))

        notes: list[str] = []
        faults: list[str] = []
        broken = int(np.sum(~np.isfinite(ratios)))
        if broken or len(usable) < self.paths:
            notes.append(
                f"{self.paths - len(usable)} of {self.paths} paths and {broken:,} proposed draws "
                f"met NaN or infinite values, and were left out. {stages.NON_FINITE_REMEDY}"
            )
        figures = f"Pareto k is {k:.2f}, and the draws are worth {effective:,.0f} independent ones"
        # So few distinct draws leave next to no uncertainty about the weights.
        (faults if k > psis.MOST_PARETO_K and effective < _LEAST_EFFECTIVE else notes).append(
            f"{figures}: importance resampling is reliable."
            if k <= psis.MOST_PARETO_K
            else f"{figures}. Above {psis.MOST_PARETO_K} the approximation is far from the "
            'posterior, and its uncertainty cannot be trusted. Use "mclmc".'
        )
        summary = {
            "pareto_k": float(k),
            "effective_draws": effective,
            "elbo": float(state["elbo"][usable].max()),
        }
        run = Run(self._name, notes=tuple(notes), faults=tuple(faults), figures=summary)
        return Fitted(Draws.of(problem.bound, positions[kept][None]), run)


def _propose(
    state: State, path: int, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of one path's best approximation, and its log density at each."""
    found = Approximation(*(state[f"best.{name}"][path] for name in Approximation._fields))
    size = len(found.mean)
    z = rng.standard_normal((count, size), state["position"].dtype)
    squares = np.einsum("ij,ij->i", z, z, dtype=float)
    log_q = -(squares + float(found.log_determinant) + size * math.log(2 * math.pi)) / 2
    return np.asarray(_points(found, z)), log_q
