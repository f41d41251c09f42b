"""The posterior's mode, and ensembles of modes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity._beliefs.draws import Draws
from posterity._checks.run import Run
from posterity._engine import adam
from posterity._engine.jax_backend import Now, loop, select
from posterity._engine.minibatch import Feeder, log_posterior
from posterity._engine.problem import Problem
from posterity._engine.program import Inputs, Record, Stage
from posterity._engine.runner import Execution, run_chains
from posterity._errors import PosterityError
from posterity._findings.methods import (
    EndNotFinite,
    MembersLeftOut,
    ModesNotDraws,
    NotSettled,
    SinglePoint,
    StepsNotFinite,
)
from posterity._methods import lbfgs
from posterity._methods.base import Inference, Method, Traits, check_optional
from posterity._model.density import Data, Density
from posterity._specs import check_count, check_positive

if TYPE_CHECKING:
    import optax

_LBFGS_STEPS = 2000
_FIRST_ORDER_STEPS = 5000
_MOST_MINIBATCH_STEPS = 100_000
_PASSES = 100
# A log posterior that rose by less than this over the last steps has settled, for any purpose.
_SETTLED_GAIN = 0.5
_LEAST_WATCHED = 20


class _Descent(NamedTuple):
    memory: Any
    """L-BFGS's search, an Optax optimiser's state, or None for Adam."""
    loss: Any = np.inf
    earlier_loss: Any = np.inf
    """The loss before the last steps, over which the gain is judged."""


_State = adam.State[_Descent]


def _early(number: Array, total: Array) -> Array:
    return number <= total - jnp.maximum(adam.WATCHED * total, _LEAST_WATCHED)


def _lbfgs(
    static: tuple[Density, bool], state: _State, inputs: Inputs, data: Data
) -> tuple[_State, Record]:
    density, jacobian = static

    def loss(position: Array) -> Array:
        return -density.log_density(position, data, jacobian=jacobian)

    def step(search: lbfgs.Search, earlier: Array, number: Array) -> tuple[lbfgs.Search, Array]:
        earlier = jnp.where(_early(number, inputs.total), search.point.loss, earlier)
        return lbfgs.step(loss, search)[0], earlier

    search = state.own.memory.aimed(inputs.first == 0, state.position, state.last_sound)
    search, earlier = lbfgs.until_stopped(step, search, state.own.earlier_loss, inputs)
    own = _Descent(search, search.point.loss, earlier)
    return state._replace(position=search.point.position, own=own), {}


def _optax(
    static: tuple[Density, bool, "optax.GradientTransformation"],
    state: _State,
    inputs: Inputs,
    data: Data,
) -> tuple[_State, Record]:
    import optax

    density, jacobian, optimizer = static
    update = optax.with_extra_args_support(optimizer).update

    def step(state: _State, now: Now, rows: Data) -> tuple[_State, Record]:
        def loss(position: Array) -> Array:
            return -density.log_density(position, rows, jacobian=jacobian)

        position, (memory, _, earlier) = state.position, state.own
        value, slope = jax.value_and_grad(loss)(position)
        sound, slope = adam.finite_or_zero(value, slope)
        move, moved = update(slope, memory, position, value=value, grad=slope, value_fn=loss)
        earlier = jnp.where(_early(now["number"], now["total"]), value, earlier)
        own = _Descent(select(sound, moved, memory), value, earlier)
        return state.moved(move, slope, sound, now)._replace(own=own), {}

    memory = select(inputs.first == 0, optimizer.init(state.position), state.own.memory)
    return loop(step, density, state._replace(own=state.own._replace(memory=memory)), inputs, data)


class _Members(adam.GradientProgram):
    label = "Optimising"

    def __init__(self, options: "_Optimised", problem: Problem, spread: float) -> None:
        warmup = adam.warm_start_steps(options.warm_start, given=spread == 0)
        feeder = Feeder(problem, options.batch_size, warmup + (options.steps or _LBFGS_STEPS))
        self.optimizer, self.spread = options.optimizer, spread
        self.quasi_newton = self.optimizer is None and feeder.whole
        passes = np.clip(_PASSES * feeder.steps_a_pass, _FIRST_ORDER_STEPS, _MOST_MINIBATCH_STEPS)
        self.steps = options.steps or (_LBFGS_STEPS if self.quasi_newton else int(passes))
        density, jacobian = problem.density, options.jacobian
        if self.quasi_newton:
            last = Stage(_lbfgs, (density, jacobian), self.steps, feeder.capacity)
        elif self.optimizer is None:
            last = adam.ascent(density, feeder, self.steps, jacobian=jacobian)
        else:
            last = Stage(_optax, (density, jacobian, self.optimizer), self.steps, feeder.capacity)
        first = adam.warm_start(problem, feeder, warmup, jacobian=jacobian)
        super().__init__(problem, feeder, [first, last])

    def start(self, rng: np.random.Generator) -> _State:
        memory = lbfgs.Search.blank(len(self.origin)) if self.quasi_newton else None
        state = self.state(self.spread, rng, _Descent(memory))
        if self.optimizer is None:
            return state
        shapes = jax.eval_shape(self.optimizer.init, state.position)
        memory = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return state._replace(own=state.own._replace(memory=memory))

    def unsettled(self, state: _State) -> np.ndarray:
        if not self.feeder.whole:
            return state.watch.drifting(self.steps)
        with np.errstate(invalid="ignore"):
            moving = ~(np.abs(state.own.earlier_loss - state.own.loss) < _SETTLED_GAIN)
        return moving & ~state.own.memory.stopped if self.quasi_newton else moving


@dataclass(frozen=True, kw_only=True)
class _Optimised(Method):
    _traits: ClassVar[Traits] = Traits(one_optimum=True)

    optimizer: Any = None
    steps: int | None = None
    batch_size: int | None = None
    warm_start: int | None = None
    jacobian: bool = False

    def __post_init__(self) -> None:
        check_optional("batch_size", self.batch_size)
        check_optional("steps", self.steps)
        check_optional("warm_start", self.warm_start, least=0)
        if self.optimizer is None:
            return
        import optax  # Slow to import.

        if not isinstance(self.optimizer, optax.GradientTransformation):
            raise PosterityError(
                "optimizer must be an Optax optimiser such as optax.adam(1e-2), or None for "
                f"L-BFGS; got {self.optimizer!r}."
            )

    def _optimise(
        self, problem: Problem, execution: Execution, count: int, spread: float
    ) -> Inference:
        program = _Members(self, problem, spread)
        state = run_chains(program, count, problem.seed, execution).state
        positions, unsettled = state.position, program.unsettled(state)
        heights = log_posterior(problem, positions, jacobian=self.jacobian)
        finite = np.isfinite(heights) & np.isfinite(positions).all(axis=1)
        findings = list(program.feeder.findings)
        if not finite.any():
            findings.append(EndNotFinite())
        elif not finite.all():
            findings.append(MembersLeftOut(count=int(np.sum(~finite)), members=count))
            positions, heights, unsettled = positions[finite], heights[finite], unsettled[finite]
        if skipped := int(state.watch.skipped.sum()):
            findings.append(StepsNotFinite(divergences=skipped))
        if unsettled.any() and finite.any():
            counts: dict[str, Any] = {"count": int(unsettled.sum()), "members": len(heights)}
            findings.append(NotSettled(steps=program.steps, **counts))
        findings.append(SinglePoint() if count == 1 else ModesNotDraws())
        by_chain = {"log_posterior": heights, "settled": ~unsettled}
        run = Run(self._name, findings=tuple(findings), by_chain=by_chain)
        return Inference(Draws.of(problem.bound, positions[:, None]), run)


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

    def _run(self, problem: Problem, execution: Execution) -> Inference:
        return self._optimise(problem, execution, 1, adam.start_spread(problem))


@dataclass(frozen=True, kw_only=True)
class MAPEnsemble(_Optimised):
    """Modes from random starts, pooled with equal weight. Other options are those of `MAP`.

    Args:
        members: The number of modes.
        start_sd: Each member starts at the default point, or at your network's own weights, plus
            normal noise of this sd.
    """

    _name: ClassVar[str] = "map_ensemble"
    _traits: ClassVar[Traits] = Traits({"members": (5, 10, 20)}, one_optimum=True)

    members: int = 10
    start_sd: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("members", self.members)
        check_positive("start_sd", self.start_sd)

    def _run(self, problem: Problem, execution: Execution) -> Inference:
        return self._optimise(problem, execution, self.members, self.start_sd)
