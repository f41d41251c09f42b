"""A Gaussian over some of the weights, centred on trained values: the Laplace approximation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from posterity._beliefs.base import Belief
from posterity._compile import compiled
from posterity._encoding.rows import Dataset, float_dtype, pad_rows
from posterity._errors import warn
from posterity._laplace import memory
from posterity._laplace.evidence import Array, Expansion, Whitened
from posterity._laplace.expanding import Recipe, expand
from posterity._laplace.jacobian import Jacobian
from posterity._laplace.linearisation import Linearisation, forward
from posterity._laplace.links import Link
from posterity._laplace.terms import Observation
from posterity._model.density import Density
from posterity._model.model import BoundModel, OwnCode
from posterity._model.networks import Weights
from posterity._predictive import Component, Predictive

_PROBE_ROWS = 256
_MOST_STRAY = 2.0


_ROWS_A_TILE = 256


def _tile(density: Density, weights: Weights, moves: Weights, X: Array) -> tuple[Array, Array]:
    chosen = {path: weights[path] for path in moves}
    value, change = jax.linearize(lambda w: forward(density, {**weights, **w}, X), chosen)
    return value, jax.lax.map(change, moves)


@dataclass(frozen=True, eq=False)
class _Linearised(Belief):
    """Function draws of a Gaussian belief, whose own predictions hold only each row's marginal."""

    source: "Gaussian"
    moves: Weights
    """Draws of the weights less their trained values, each shaped (draws, ...)."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.source.input_shape

    def predict(self, X: np.ndarray) -> Predictive:
        self.source.bound.model.network._check_inputs(X)
        count = len(next(iter(self.moves.values())))
        return Predictive(partial(self._components, X), len(X), np.full(count, 1 / count))

    def _components(self, X: np.ndarray, rows: slice) -> list[Component]:
        density, weights = self.source.bound.density, self.source.point.on_device()
        X, tiles = X[rows].astype(float_dtype()), []
        for start in range(0, len(X), _ROWS_A_TILE):
            arguments = weights, self.moves, pad_rows(X[start : start + _ROWS_A_TILE], _ROWS_A_TILE)
            value, changes = map(np.array, compiled(_tile, density, *arguments)(*arguments))
            if "log_sd" in density.heads:  # As in its predictions, the noise stays as trained.
                changes[..., density.heads["mean"] :] = 0
            tiles.append(value + changes)
        outputs = np.concatenate(tiles, axis=1, dtype=float)[:, : len(X)]
        return [Link(self.source.observation).given(outputs)]


class Rotated(NamedTuple):
    """Some rows, ready for any precision and noise."""

    outputs: Array
    coordinates: Jacobian
    """Their Jacobian in the curvature's basis."""
    rest: Array | float
    """(rows, outputs, outputs): J Jᵀ off the basis."""


@dataclass(frozen=True, eq=False)
class Gaussian(Belief):
    kind: ClassVar[str] = "gaussian"

    point: Linearisation
    base: Observation
    """The likelihood at which the curvature was taken."""
    whitened: Whitened
    recipe: Recipe
    precision: float = 1.0
    noise: float = 1.0
    """A factor on the noise sd of `base`."""
    noise_known: bool = False
    notes: tuple[str, ...] = ()
    """What the user should know, whatever the precision and the noise."""

    @classmethod
    def of(
        cls,
        point: Linearisation,
        seen: Observation,
        dataset: Dataset,
        recipe: Recipe,
        *,
        prior_mean: Array | float = 0.0,
        scale: Array | None = None,
        precision: float | None = None,
    ) -> "Gaussian":
        """Under the prior N(prior_mean, scale² / precision). Nothing is tuned."""
        operator = recipe.operator_on(point, seen, dataset)
        offset = point.subset.flatten(point.weights) - prior_mean
        whitened, description = expand(recipe, operator, offset, scale, precision)
        for note in operator._notes:
            warn(note)
        total, paths = sum(w.size for w in point.weights.values()), list(point.subset.shapes)
        named = ", ".join(paths[:6]) + (", ..." if len(paths) > 6 else "")
        which = "all" if operator.size == total else f"{operator.size:,} ({named}) of"
        notes = (f"Laplace on {which} {total:,} weights, with {description}.", *operator._notes)
        return cls(point, seen, whitened, recipe, precision or 1.0, notes=notes)

    def at_noise(self, noise_sd: Array, dataset: Dataset) -> "Gaussian":
        """Decomposed again, as it must be when the targets' noise changes out of proportion."""
        seen, whitened = self.base.with_noise(noise_sd), self.whitened
        operator = self.recipe.operator_on(self.point, seen, dataset)
        whitened, _ = expand(self.recipe, operator, whitened.expansion.offset, whitened.scale, None)
        return replace(self, base=seen, whitened=whitened, noise=1.0)

    def with_scale(self, scale: Array | None) -> "Gaussian":
        return replace(self, whitened=Whitened(self.whitened.expansion, scale))

    @property
    def linearized_log_evidence(self) -> float:
        return self.whitened.linearized_log_evidence(self.precision, self.noise)

    @property
    def bound(self) -> BoundModel:
        return self.point.bound

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.bound.input_shape

    @property
    def observation(self) -> Observation:
        return (
            self.base if self.noise == 1 else self.base.with_noise(self.base.noise_sd * self.noise)
        )

    @property
    def variances(self) -> Array:
        """Along the basis, in whitened coordinates. Off it the variance is 1 / precision."""
        return 1 / (self.whitened.eigenvalues(self.noise) + self.precision)

    def rotated(self, X: Array) -> Iterator[Rotated]:
        return (self.rotate(*tile) for tile in self.point.jacobians(X))

    def rotate(self, outputs: Array, jacobian: Jacobian) -> Rotated:
        whitened = self.whitened
        if whitened.scale is not None:
            jacobian = jacobian.scaled(whitened.scale)
        coordinates = whitened.structure._rotate(jacobian)
        if whitened.complete:
            return Rotated(outputs, coordinates, 0.0)
        whole, seen = (j.covariance(np.ones(j.shape[2])) for j in (jacobian, coordinates))
        # Rounding can leave the difference slightly negative, and a tiny precision magnifies it.
        values, vectors = np.linalg.eigh(np.nan_to_num(whole - seen))
        rest = (vectors * np.maximum(values, 0)[:, None]) @ vectors.swapaxes(1, 2)
        return Rotated(outputs, coordinates, rest)

    def moments(self, tiles: Iterator[Rotated]) -> tuple[Array, Array]:
        """The outputs (rows, outputs) and their covariance (rows, outputs, outputs)."""
        variances, means, covariances = self.variances, [], []
        for outputs, coordinates, rest in tiles:
            means.append(outputs)
            covariances.append(coordinates.covariance(variances) + rest / self.precision)
        return np.concatenate(means), np.concatenate(covariances)

    def predict(self, X: Array, link: Link | None = None) -> Predictive:
        self.bound.model.network._check_inputs(X)
        link = link or Link(self.observation)
        return Predictive(
            partial(self._linearised, X, link),
            len(X),
            link.weights,
            joint=partial(self.predict_jointly, X),
        )

    def _linearised(self, X: Array, link: Link, rows: slice) -> list[Component]:
        X, step = X[rows], max(1, memory.WORKING_NUMBERS // self.point.width**2)
        parts = [
            link.component(*self.moments(self.rotated(X[start : start + step])))
            for start in range(0, len(X), step)
        ]
        return parts if len(parts) == 1 else [_joined(parts)]

    def check_takes(self, *, exposure: bool = False, censoring: bool = False) -> None:
        self.base.likelihood._check_takes(exposure=exposure, censoring=censoring)

    def thinned(self, count: int, rng: np.random.Generator) -> Belief:
        half = self.shifts(-(-count // 2), rng).astype(float_dtype())
        shifts = np.concatenate([half, -half])[:count]
        return _Linearised(self, jax.device_put(self.point.subset.unflatten(shifts)))

    def shifts(self, count: int, rng: np.random.Generator) -> Array:
        """(count, size): draws of the weights, less their trained values."""
        normal = rng.normal(size=(count, self.point.subset.size))
        shaped = self.whitened.apply(normal, np.sqrt(self.variances), self.precision**-0.5)
        return shaped * self.whitened.unit

    def predict_sampled(self, X: Array, link: Link) -> Predictive:
        """Through the network itself, at draws of the weights."""
        self.bound.model.network._check_inputs(X)
        probe = X[:_PROBE_ROWS]
        mean, covariance = self.moments(self.rotated(probe))
        drawn = self._sampled_outputs(probe, min(link.draws, 32), link.seed)
        ratio = np.sqrt(np.mean((drawn - mean) ** 2) * mean.size / np.einsum("roo->", covariance))
        if not ratio <= _MOST_STRAY:
            warn(
                f"Networks with sampled weights stray {ratio:.3g} times as far from the trained "
                "one as the linearised posterior says, because the draws leave the region where "
                "the curvature holds. Use linearized=True, or a larger prior_precision."
            )
        weights = np.full(link.draws, 1 / link.draws)
        return Predictive(partial(self._sampled, X, link), len(X), weights)

    def _sampled(self, X: Array, link: Link, rows: slice) -> list[Component]:
        return [link.given(self._sampled_outputs(X[rows], link.draws, link.seed))]

    def _sampled_outputs(self, X: Array, draws: int, seed: int) -> Array:
        point, rng = self.point, np.random.default_rng(seed)
        step = max(1, memory.WORKING_NUMBERS // point.subset.size)
        groups = (self.shifts(min(step, draws - start), rng) for start in range(0, draws, step))
        return np.stack([point.outputs(X, point.on_device(s)) for group in groups for s in group])

    def function(self, seed: int) -> Callable[[jax.Array], jax.Array]:
        density, weights = self.bound.density, self.point.on_device()
        shift = self.shifts(1, np.random.default_rng(seed))[0].astype(float_dtype())
        moves, params = self.point.subset.unflatten(shift), self.observation.narrowed()
        chosen = {path: weights[path] for path in moves}

        def mean(X: jax.Array) -> jax.Array:
            value, change = jax.jvp(lambda w: forward(density, weights | w, X), (chosen,), (moves,))
            return density.likelihood._mean((value + change).T, params).T

        return mean

    def _covariance_times(self, vectors: Array) -> Array:
        unit = self.whitened.unit
        return self.whitened.apply(vectors * unit, self.variances, 1 / self.precision) * unit

    def kernel(self, X_a: Array, X_b: Array) -> Array:
        """J_a Σ J_bᵀ, shaped (rows of a, outputs, rows of b, outputs)."""
        point, width = self.point, self.point.width
        what = f"The kernel of {len(X_a):,} by {len(X_b):,} rows"
        numbers = 2 * len(X_a) * len(X_b) * width**2
        memory.check(what, numbers, self.recipe.memory_gb, "Use kernel_product or fewer rows")
        parts = []
        for _, left in point.jacobians(X_a):
            for rows in left.matrices():
                moved = self._covariance_times(rows)
                parts.append(np.concatenate([j.push(moved) for _, j in point.jacobians(X_b)]))
        by_a = np.moveaxis(np.concatenate(parts, axis=-1), -1, 0)
        return by_a.reshape(len(X_a), width, len(X_b), width)

    def kernel_product(self, X_a: Array, X_b: Array, vector: Array) -> Array:
        """From (rows of b, outputs) to (rows of a, outputs)."""
        pulled, start = np.zeros(self.point.subset.size), 0
        for outputs, jacobian in self.point.jacobians(X_b):
            pulled += jacobian.pull(vector[start : start + len(outputs)])
            start += len(outputs)
        moved = self._covariance_times(pulled[None])
        return np.concatenate([j.push(moved)[..., 0] for _, j in self.point.jacobians(X_a)])

    def to_state(self) -> dict[str, Any]:
        return {
            **self.point.to_state(),
            "params": dict(self.base.params),
            "expansion": self.whitened.expansion.to_state(),
            "scale": self.whitened.scale,
            "recipe": asdict(self.recipe),
            "precision": self.precision,
            "noise": self.noise,
            "noise_known": self.noise_known,
            "notes": self.notes,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], own: OwnCode) -> "Gaussian":
        point = Linearisation.from_state(state, own)
        return cls(
            point,
            Observation(point.bound.density.likelihood, state["params"]),
            Whitened(Expansion.from_state(state["expansion"]), state["scale"]),
            Recipe(**state["recipe"]),
            state["precision"],
            state["noise"],
            state["noise_known"],
            tuple(state["notes"]),
        )


def _joined(parts: list[Component]) -> Component:
    """Components of consecutive rows as one."""
    joined = {
        name: np.concatenate([np.broadcast_to(getattr(p, name), p.shape) for p in parts], axis=1)
        for name in parts[0].parameters()
    }
    return replace(parts[0], **joined)
