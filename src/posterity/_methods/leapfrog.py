"""MCLMC's dynamics and the tuning of its step size, in JAX. `_native/c/sampler.h` follows this."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from posterity._engine import adam
from posterity._engine.jax_backend import Now, loop, select
from posterity._engine.program import Inputs, Record
from posterity._jax import Array, jax, jnp
from posterity._methods.preconditioner import Curvature
from posterity._model.density import Data, Density

BLOCK = 20


class Dynamics(NamedTuple):
    velocity: Any
    gradient: Any
    lp: Any
    curvature: Curvature
    step_size: Any = 0.01
    caution: Any = 1.0
    """The share of the step size that is in use, below one after a block was undone."""
    undone: Any = np.int32(0)
    """Blocks after warm-up."""

    def step(self, now: Mapping[str, Any]) -> Any:
        return self.step_size * self.caution * now["jitter"]

    def error_ratio(self, error: Any, now: Mapping[str, Any]) -> Any:
        """The mean square energy error of the block that ended here, over its target."""
        # The first block has a step of zero, and serves only to evaluate the starting point.
        error = jnp.where(now["jitter"] == 0, 0.0, error)
        # Below this the measured error is the rounding of the log density, not the integrator's.
        rounding = (8 * jnp.finfo(self.gradient.dtype).eps * self.lp) ** 2
        return error / (now["target"] * self.gradient.size + rounding)

    def tuned(self, ratio: Any, sound: Any, now: Mapping[str, Any]) -> "Dynamics":
        # Far from the target its logarithm leads there fastest; near it, the ratio itself makes
        # the mean error, rare spikes included, meet the target.
        far = jnp.log(jnp.clip(ratio, np.exp(-4), np.exp(4)))
        miss = jnp.where(now["searching"], far, jnp.minimum(ratio - 1, 10))
        miss = jnp.where(sound, miss * (self.caution == 1), 10.0)
        return self._replace(
            step_size=self.step_size * jnp.exp(-now["step_rate"] * miss / 6),
            # A chain in a stiff corner would fail for ever at the tuned step, so it edges out.
            caution=jnp.clip(self.caution * jnp.where(sound, 1.25, 0.5), 1e-3, 1),
            undone=self.undone + (~sound & now["sampling"]),
        )


State = adam.State[Dynamics]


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


def kernel(density: Density, state: State, inputs: Inputs, data: Data) -> tuple[State, Record]:
    size, dimension = density.size, state.position.size

    def log_density(position: Array) -> Array:
        if size == dimension:
            return density.log_density(position, data)
        return density.log_density(position[:size], data) - jnp.sum(position[size:] ** 2) / 2

    def block(state: State, now: Now, rows: Data) -> tuple[State, Record]:
        own = state.own
        metric = own.curvature.preconditioner(now["least_curvature"])
        step = own.step(now)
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

        rates = now["scale_rate"], now["direction_rate"], now["least_curvature"]
        curvature = own.curvature.learn(gradients, *rates)
        moved = own._replace(velocity=turned, gradient=gradients[-1], lp=lp, curvature=curvature)
        ratio = moved.error_ratio(jnp.mean(errors**2), now)
        finite = jnp.isfinite(sum(jnp.sum(leaf) for leaf in jax.tree.leaves((position, moved))))
        sound = finite & (ratio < now["tolerance"])
        undone = (state.position, own._replace(velocity=-velocity))
        position, own = select(sound, (position, moved), undone)
        own = own.tuned(ratio, sound, now)
        record = {"position": position[:size], "lp": own.lp, "diverging": ~sound}
        return state._replace(position=position, own=own), record

    return loop(block, density, state, inputs, data)
