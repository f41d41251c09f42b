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
from posterity._engine import adam
from posterity._engine.jax_backend import select
from posterity._engine.minibatch import Feeder, log_posterior
from posterity._engine.problem import Problem
from posterity._engine.program import Inputs, Record, Stage
from posterity._engine.runner import Execution, run_chains
from posterity._findings import Finding, Severity, fault_if
from posterity._findings.methods import (
    EndNotFinite,
    PathsLeftOut,
    ResamplingReliable,
    ResamplingUnreliable,
)
from posterity._methods import lbfgs
from posterity._methods.base import Inference, Method, Traits, check_memory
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


class _Path(NamedTuple):
    z: Any
    """(pairs, size). Every point is judged on the same z, so that luck does not pick the best."""
    nudge: Any
    diagonal: Any
    best: Approximation
    elbo: Any = -np.inf


_State = adam.State[tuple[lbfgs.Search, _Path]]


def _kernel(density: Density, state: _State, inputs: Inputs, data: Data) -> tuple[_State, Record]:
    def log_density(position: Array) -> Array:
        return density.log_density(position, data)

    def consider(search: lbfgs.Search, path: _Path) -> _Path:
        point, moves, changes, _ = search
        diagonal = updated_diagonal(path.diagonal, moves[-1], changes[-1])
        found = approximation(point.position, point.slope, diagonal, moves, changes)
        offsets = found.offsets(path.z)
        heights = jax.lax.map(log_density, found.mean[None] + jnp.concatenate([offsets, -offsets]))
        entropy = (found.log_determinant + density.size * math.log(2 * math.pi * math.e)) / 2
        elbo = jnp.mean(heights) + entropy
        best, elbo = select(elbo > path.elbo, (found, elbo), (path.best, path.elbo))
        return path._replace(diagonal=diagonal, best=best, elbo=elbo)

    def step(search: lbfgs.Search, path: _Path, _: Array) -> tuple[lbfgs.Search, _Path]:
        search, learned = lbfgs.step(lambda position: -log_density(position), search)
        return search, jax.lax.cond(learned, consider, lambda _, path: path, search, path)

    search, path = state.own
    search = search.aimed(inputs.first == 0, state.position + path.nudge, state.last_sound)
    search, path = lbfgs.until_stopped(step, search, path, inputs)
    return state._replace(position=search.point.position, own=(search, path)), {}


class _Paths(adam.GradientProgram):
    label = "Fitting (Pathfinder)"

    def __init__(self, options: "Pathfinder", problem: Problem) -> None:
        feeder, self.spread = Feeder.of_all_rows(problem), options.start_sd
        # An ELBO costs several gradients, so segments are that much shorter.
        path = Stage(_kernel, problem.density, options.steps, -(-feeder.capacity // _ELBO_PAIRS))
        first = adam.warm_start(problem, feeder, options.warm_start)
        super().__init__(problem, feeder, [first, path])

    def start(self, rng: np.random.Generator) -> _State:
        size = len(self.origin)
        search = lbfgs.Search.blank(size)
        zeros: Any = np.zeros(size)
        # Orthogonal z have the right covariance exactly in few dimensions, and on average in many.
        left, _, right = np.linalg.svd(rng.normal(size=(_ELBO_PAIRS, size)), full_matrices=False)
        z = left @ right * math.sqrt(max(_ELBO_PAIRS, size))
        best = Approximation(zeros, zeros, search.moves, search.moves, zeros[0])
        path = _Path(z, _NUDGE * rng.normal(size=size), np.ones(size), best)
        return self.state(self.spread, rng, (search, path))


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
    _traits: ClassVar[Traits] = Traits({"paths": (4, 8, 16)}, one_optimum=True)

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

    def _run(self, problem: Problem, execution: Execution) -> Inference:
        size, proposed = problem.density.size, -(-self.draws // 2)
        check_memory(
            f"Pathfinder on {size:,} unknowns",
            size * (self.paths * (2 * proposed + 12 * lbfgs.MEMORY) + self.draws),
            'Lower draws or paths, or use "advi" or "laplace".',
        )
        state = run_chains(_Paths(self, problem), self.paths, problem.seed, execution).state
        paths: _Path = state.own[1]
        usable = np.flatnonzero(np.isfinite(paths.elbo))
        if len(usable) == 0:
            ends = Draws.of(problem.bound, state.position[None])
            return Inference(ends, Run(self._name, findings=(EndNotFinite(),)))

        rng = np.random.default_rng(problem.seed)
        bests = (Approximation(*(part[path] for part in paths.best)) for path in usable)
        proposals = [_propose(best, proposed, rng) for best in bests]
        positions, log_q = map(np.concatenate, zip(*proposals, strict=True))
        ratios = log_posterior(problem, positions) - log_q
        log_weights, k = psis.smooth(ratios)
        weights = np.exp(log_weights)
        kept = rng.choice(len(weights), self.draws, p=weights / weights.sum())
        effective = float(1 / np.sum(weights**2))

        findings: list[Finding] = []
        broken, lost = int(np.sum(~np.isfinite(ratios))), self.paths - len(usable)
        if broken or lost:
            findings.append(PathsLeftOut(count=lost, paths=self.paths, draws=broken))
        figures: dict[str, Any] = {"pareto_k": float(k), "effective_draws": effective}
        if k <= psis.MOST_PARETO_K:
            findings.append(ResamplingReliable(**figures))
        else:  # So few distinct draws leave next to no uncertainty about the weights.
            severity = fault_if(effective < _LEAST_EFFECTIVE, Severity.WARNING)
            findings.append(
                ResamplingUnreliable(severity=severity, most=psis.MOST_PARETO_K, **figures)
            )
        figures["elbo"] = float(paths.elbo[usable].max())
        run = Run(self._name, findings=tuple(findings), figures=figures)
        return Inference(Draws.of(problem.bound, positions[kept][None]), run)


def _propose(
    found: Approximation, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of an approximation, and its log density at each."""
    size = len(found.mean)
    z = rng.standard_normal((count, size), found.mean.dtype)
    squares = np.einsum("ij,ij->i", z, z, dtype=float)
    log_q = -(squares + float(found.log_determinant) + size * math.log(2 * math.pi)) / 2
    return np.asarray(_points(found, z)), log_q
