"""The posterior's mode, and ensembles of modes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from posterity._beliefs.draws import Draws
from posterity._checks.run import Run
from posterity._engine import stages
from posterity._engine.minibatch import Feeder, log_posterior
from posterity._engine.runner import Execution, Record, State, run_chains
from posterity._engine.stages import Stage, Staged
from posterity._errors import PosterityError
from posterity._methods import lbfgs
from posterity._methods.base import Fitted, Method, Problem
from posterity._model.density import Data, Density
from posterity._specs import check_count, check_positive

_LBFGS_STEPS = 2000
_FIRST_ORDER_STEPS = 5000
_MOST_MINIBATCH_STEPS = 100_000
_PASSES = 100
# A log posterior that rose by less than this over the last steps has settled, for any purpose.
_SETTLED_GAIN = 0.5
_LEAST_WATCHED = 20


def _early(number: Array, total: Array) -> Array:
    """Whether a step comes before those over which the gain is judged."""
    return number <= total - jnp.maximum(stages.WATCHED * total, _LEAST_WATCHED)


def _lbfgs(
    static: tuple[Density, bool], state: State, inputs: Any, data: Data
) -> tuple[State, Record]:
    density, jacobian = static

    def loss(position: Array) -> Array:
        return -density.log_density(position, data, jacobian=jacobian)

    def step(state: State, number: Array) -> State:
        before = jnp.where(_early(number, inputs["total"]), state["loss"], state["earlier_loss"])
        return {**lbfgs.step(loss, state)[0], "earlier_loss": before}

    state = lbfgs.aimed(state, inputs["first"] == 0, state["position"])
    return lbfgs.until_stopped(step, state, inputs), {}


def _packed(memory: Any) -> State:
    """An optimiser's state as flat entries of a chain's."""
    return {f"optimizer.{i}": leaf for i, leaf in enumerate(jax.tree.leaves(memory))}


def _unpacked(optimizer: Any, state: State) -> Any:
    structure: Any = jax.tree.structure(jax.eval_shape(optimizer.init, state["position"]))
    return structure.unflatten(state[f"optimizer.{i}"] for i in range(structure.num_leaves))


def _optax(
    static: tuple[Density, bool, Any], state: State, inputs: Any, data: Data
) -> tuple[State, Record]:
    density, jacobian, optimizer = static
    optimizer = optax.with_extra_args_support(optimizer)

    def step(state: State, number: Array, rows: Data) -> State:
        def loss(position: Array) -> Array:
            return -density.log_density(position, rows, jacobian=jacobian)

        position, memory = state["position"], _unpacked(optimizer, state)
        value, slope = jax.value_and_grad(loss)(position)
        sound, slope = stages.finite_or_zero(value, slope)
        move, moved = optimizer.update(
            slope, memory, position, value=value, grad=slope, value_fn=loss
        )
        early = _early(number, inputs["total"])
        return {
            **state,
            **_packed(lbfgs.select(sound, moved, memory)),
            **stages.watch(state, slope, sound, number, inputs["total"]),
            "position": jnp.where(sound, position + move, (state["last_sound"] + position) / 2),
            "last_sound": jnp.where(sound, position, state["last_sound"]),
            "earlier_loss": jnp.where(early, value, state["earlier_loss"]),
            "loss": value,
        }

    fresh = optimizer.init(state["position"])
    memory = lbfgs.select(inputs["first"] == 0, fresh, _unpacked(optimizer, state))
    return stages.steps(step, density, state | _packed(memory), inputs, data), {}


class _Members(Staged):
    label = "Optimising"

    def __init__(self, options: "_Optimised", problem: Problem, spread: float) -> None:
        warmup = stages.warm_start_steps(options.warm_start, given=spread == 0)
        feeder = Feeder(problem, options.batch_size, warmup + (options.steps or _LBFGS_STEPS))
        self.optimizer, self.spread = options.optimizer, spread
        self.quasi_newton = self.optimizer is None and feeder.whole
        passes = np.clip(_PASSES * feeder.steps_a_pass, _FIRST_ORDER_STEPS, _MOST_MINIBATCH_STEPS)
        self.steps = options.steps or (_LBFGS_STEPS if self.quasi_newton else int(passes))
        density, jacobian = problem.density, options.jacobian
        if self.quasi_newton:
            last = Stage(_lbfgs, (density, jacobian), self.steps, {})
        elif self.optimizer is None:
            last = stages.adam(density, self.steps, jacobian=jacobian)
        else:
            last = Stage(_optax, (density, jacobian, self.optimizer), self.steps, {})
        first = stages.warm_start(problem, warmup, jacobian=jacobian)
        super().__init__(problem, feeder, [*first, last])

    def start(self, rng: np.random.Generator) -> State:
        position = self.scattered(rng, self.spread).astype(self.dtype)
        state = self.typed(self.adam_state(position) | {"loss": np.inf, "earlier_loss": np.inf})
        if self.quasi_newton:
            state |= self.typed(lbfgs.initial(len(position)))
        if self.optimizer is not None:
            shapes = _packed(jax.eval_shape(self.optimizer.init, position))
            state |= {name: np.zeros(leaf.shape, leaf.dtype) for name, leaf in shapes.items()}
        return state

    def unsettled(self, state: State) -> np.ndarray:
        if not self.feeder.whole:
            return stages.still_drifting(state, self.steps)
        with np.errstate(invalid="ignore"):
            moving = ~(np.abs(state["earlier_loss"] - state["loss"]) < _SETTLED_GAIN)
        return moving & ~lbfgs.stopped(state) if self.quasi_newton else moving


@dataclass(frozen=True, kw_only=True)
class _Optimised(Method):
    optimizer: Any = None
    steps: int | None = None
    batch_size: int | None = None
    warm_start: int | None = None
    jacobian: bool = False

    def __post_init__(self) -> None:
        stages.check_optional("batch_size", self.batch_size)
        stages.check_optional("steps", self.steps)
        stages.check_optional("warm_start", self.warm_start, least=0)
        if not (self.optimizer is None or isinstance(self.optimizer, optax.GradientTransformation)):
            raise PosterityError(
                "optimizer must be an Optax optimiser such as optax.adam(1e-2), or None for "
                f"L-BFGS; got {self.optimizer!r}."
            )

    def _optimise(
        self, problem: Problem, execution: Execution, count: int, spread: float
    ) -> Fitted:
        program = _Members(self, problem, spread)
        state = run_chains(program, count, problem.seed, execution).state
        positions, unsettled = state["position"], program.unsettled(state)
        heights = log_posterior(problem, positions, jacobian=self.jacobian)
        finite = np.isfinite(heights) & np.isfinite(positions).all(axis=1)
        notes, faults = list(program.feeder.notes), []
        remedy = stages.NON_FINITE_REMEDY
        if not finite.any():
            faults.append(f"The log posterior is NaN or infinite where the fit ended. {remedy}")
        elif not finite.all():
            notes.append(
                f"{np.sum(~finite)} of {count} members ended where the log posterior is NaN or "
                f"infinite, and were left out. {remedy}"
            )
            positions, heights, unsettled = positions[finite], heights[finite], unsettled[finite]
        if skipped := int(state["skipped"].sum()):
            notes.append(f"{skipped:,} steps met NaN or infinite values and were undone. {remedy}")
        if unsettled.any() and finite.any():
            who = "The optimiser" if count == 1 else f"{unsettled.sum()} of {len(heights)} members"
            notes.append(
                f"{who} had not settled after {program.steps:,} steps. To get closer to a mode, "
                "raise steps, and standardise X and y."
            )
        notes.append(
            "A single point has no uncertainty about the weights, so its intervals hold noise "
            'alone and are too narrow away from the data. Method "laplace" or "mclmc" adds it.'
            if count == 1
            else "The members are modes, not draws from the posterior: their spread can understate "
            "the uncertainty. Judge the intervals on held-out rows."
        )
        by_chain = {"log_posterior": heights, "settled": ~unsettled}
        run = Run(self._name, notes=tuple(notes), faults=tuple(faults), by_chain=by_chain)
        return Fitted(Draws.of(problem.bound, positions[:, None]), run)


@dataclass(frozen=True, kw_only=True)
class MAP(_Optimised):
    """One mode of the posterior. It starts from your network's own weights, if it has any.

    Args:
        optimizer: Any Optax optimiser; it minimises minus the log posterior, summed over rows. By
            default L-BFGS, or on minibatches Adam at a rate that falls to zero.
        steps: By default at most 2,000 for L-BFGS, and otherwise 100 passes over the rows, but
            from 5,000 to 100,000 steps.
        batch_size: Rows a step. By default all of them, or 256 where that would be slow.
        warm_start: Adam steps to take first, with the noise head held at zero. By default 1,000,
            or none from your own weights.
        jacobian: Whether to find the mode in the logarithms of positive quantities, rather than in
            the quantities themselves.
    """

    _name: ClassVar[str] = "map"

    def _run(self, problem: Problem, execution: Execution) -> Fitted:
        return self._optimise(problem, execution, 1, stages.start_spread(problem))


@dataclass(frozen=True, kw_only=True)
class MAPEnsemble(_Optimised):
    """Modes from random starts, pooled with equal weight. Other options are those of `MAP`.

    Args:
        members: The number of modes.
        start_sd: Each member starts at the default point, or at your network's own weights, plus
            normal noise of this sd.
    """

    _name: ClassVar[str] = "map_ensemble"

    members: int = 10
    start_sd: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("members", self.members)
        check_positive("start_sd", self.start_sd)

    def _run(self, problem: Problem, execution: Execution) -> Fitted:
        return self._optimise(problem, execution, self.members, self.start_sd)
