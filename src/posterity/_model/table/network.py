"""The table network in JAX, which defines what the native kernel must compute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from posterity._codec import Tagged, fields_of, saved_as
from posterity._errors import PosterityError
from posterity._families import Head, Heads, Role
from posterity._jax import Array, jax, jnp
from posterity._model.networks import Network, Weights, WeightSpec, dense
from posterity._model.table.columns import Column, Curve
from posterity._model.table.plan import SCALE, Plan
from posterity._model.table.prior import FIRST, Sizes, TablePrior, table_prior
from posterity._priors import LogNormal, Normal, Prior
from posterity._specs import check_count

_MOST_WEIGHTS, _MOST_LAYERS = 2**28, 64


class Features(NamedTuple):
    terms: Array
    """(terms of all curves, rows)"""
    levels: Array
    """(categories, rows): rows of the buffer"""
    unseen: Array | None = None
    """(width, rows), from `_unseen_effects`"""


@saved_as("network.Table", without=["sizes"])
@dataclass(frozen=True)
class TableNetwork(Network):
    """A first layer that sums a curve of each number and a look-up of each category, then dense
    tanh layers. The first layer's first lanes skip the tanh and add straight to the location and
    the log scale, so the whole is an additive mixed model plus a network.

    With no layers and straight curves it is a generalised linear model.
    """

    _whitened: ClassVar[bool] = True

    columns: Sequence[Column]
    heads: Sequence[Head]
    width: int = 16
    layers: int = 1
    learns_scales: bool = True
    sizes: Sizes = field(default_factory=Sizes)
    prior: TablePrior | None = None
    """The one that a model file holds, in place of the one that `sizes` would give."""

    def __post_init__(self) -> None:
        check_count("The table network's width", self.width)
        check_count("The table network's layers", self.layers, least=0)
        # Before the plan is laid out, since a damaged file may ask for any amount of memory.
        outputs, terms = sum(h.size for h in self.heads), sum(c.terms for c in self.columns)
        weights = (terms + self.layers * self.width + outputs) * self.width
        if weights > _MOST_WEIGHTS or self.layers > _MOST_LAYERS:
            raise PosterityError(
                f"A table network of {weights:,} weights in {self.layers:,} layers is too large. "
                "Pool the rarest levels or classes; or, if this is a model file, it is damaged."
            )
        if not self.columns or len(self.plan.direct) > self.width:
            raise PosterityError("The table network needs a column, and a lane for each output.")

    @cached_property
    def plan(self) -> Plan:
        form = self.columns, Heads(*self.heads), self.width, self.layers
        return Plan(*form, self.prior or table_prior(*form, self.learns_scales, self.sizes))

    def _saved_form(self) -> Tagged:
        return fields_of(self, prior=self.plan.prior)

    def _specs(self, input_shape: tuple[int, ...], heads: Heads) -> dict[str, WeightSpec]:
        if input_shape != (len(self.columns),) or _outline(heads.each) != _outline(self.heads):
            raise PosterityError("This table network was made for other columns or outputs.")
        specs = {path: WeightSpec(placed.slot.shape) for path, placed in self.plan.placed.items()}
        scales = {SCALE: WeightSpec((self.plan.hypers,), positive=True)}
        return specs | scales if self.plan.scales else specs

    def _default_prior(self, specs: Mapping[str, WeightSpec], heads: Heads) -> dict[str, Prior]:
        placed = self.plan.placed
        return {
            path: LogNormal() if path == SCALE else Normal(placed[path].centre) for path in specs
        }

    def _prior_scale(self, path: str, positives: Weights) -> Array:
        placed = self.plan.placed[path]
        if not self.plan.scales:
            return jnp.asarray(placed.multiplier)
        scales = self.plan.scale_values(jnp, jnp.log(positives[SCALE]))
        return placed.multiplier * scales[placed.scale]

    def _levels(self, columns: int) -> tuple[int, ...]:
        return tuple(0 if isinstance(column, Curve) else column.count for column in self.columns)

    def _held(self, path: str, heads: Heads) -> bool | np.ndarray:
        if path == FIRST:
            noise_lanes = np.flatnonzero(heads.of(Role.NOISE)[self.plan.direct])
            return np.isin(self.plan.placed[FIRST].slot % self.width, noise_lanes)
        head = heads.owner(path)
        return path == SCALE or (head is not None and head.role is not Role.LOCATION)

    def _scattered(self, path: str, heads: Heads) -> bool | np.ndarray:
        """Only the hidden units have a symmetry to break. With their outputs at zero, a chain
        starts from an additive model, and has no random function to unlearn."""
        if path == FIRST:
            return self.plan.placed[FIRST].slot % self.width >= len(self.plan.direct)
        return heads.owner(path) is None

    def _features(self, X: Array) -> Features:  # type: ignore[override]
        plan, X = self.plan, jnp.asarray(X).T
        counts = np.array([column.count for column in plan.levels.values()], int)[:, None]
        first = np.array([plan.term_row[i] for i in plan.levels], int)[:, None]
        codes = X[np.array(list(plan.levels), int)]
        levels = first + jnp.where((codes >= 0) & (codes < counts), codes, counts).astype(int)
        if not plan.curves:
            return Features(X[:0], levels)
        curves = list(plan.curves.values())
        sizes = np.array([len(curve.knots) for curve in curves])
        knots = np.array(
            [
                np.pad(c.raw(np, c.knots), (0, sizes.max() - n), "edge")
                for c, n in zip(curves, sizes, strict=True)
            ]
        )
        x = X[np.array(list(plan.curves))]
        for row in (row for row, curve in enumerate(curves) if curve.squash):
            x = x.at[row].set(curves[row].raw(jnp, x[row]))
        left = (jnp.sum(x[:, None] >= knots[..., None], axis=1) - 1).clip(0, sizes[:, None] - 2)
        low, high = (jnp.take_along_axis(jnp.asarray(knots), left + i, axis=1) for i in (0, 1))
        share = jnp.clip((x - low) / (high - low), 0, 1)
        # Every term's values at its knots, end to end.
        values = jnp.asarray(np.concatenate([curve.basis.T.ravel() for curve in curves]))
        owner = np.repeat(np.arange(len(curves)), [curve.terms for curve in curves])
        at = (np.cumsum(sizes[owner]) - sizes[owner])[:, None] + left[owner]
        return Features(values[at] + share[owner] * (values[at + 1] - values[at]), levels)

    def _forward(self, weights: Weights, features: Features, heads: Heads) -> Array:  # type: ignore[override]
        plan, direct, weights = self.plan, len(self.plan.direct), self.signed(weights)
        table = jnp.zeros(plan.bias_row * self.width, weights[FIRST].dtype)
        table = table.at[plan.placed[FIRST].slot].set(weights[FIRST], unique_indices=True)
        table = table.reshape(-1, self.width)
        sums = table[features.levels].sum(axis=0).T
        if plan.curves:
            sums += dense(table[: len(features.terms)].T, None, features.terms)
        if features.unseen is not None:
            sums += features.unseen
        outputs = jnp.concatenate([weights[f"{head}.bias"] for head in heads])[:, None]
        outputs += jnp.zeros((heads.width, sums.shape[1])).at[plan.direct].set(sums[:direct])
        if self.layers:
            bent = jnp.tanh(sums[direct:] + weights["first.bias"][:, None])
            units = jnp.concatenate([sums[:direct], bent])
            for layer in range(self.layers):
                matrix, bias = weights[f"hidden.{layer}.weight"], weights[f"hidden.{layer}.bias"]
                units = jnp.tanh(dense(matrix.T, bias, units))
            outputs += dense(jnp.concatenate([weights[f"{h}.weight"] for h in heads]), None, units)
        if not plan.ceilings.any():
            return outputs
        ceilings = np.where(plan.ceilings > 0, plan.ceilings, 1)[:, None]
        past = outputs - (knees := plan.knees[:, None])
        above = (past > 0) & (plan.ceilings[:, None] > 0)
        return jnp.where(above, knees + past * ceilings / (ceilings + abs(past)), outputs)

    def signed(self, weights: Weights) -> Weights:
        """The weights as they are used. One that keeps a sign is a softplus of its normal."""
        result = dict(weights)
        for path, placed in self.plan.placed.items():
            if placed.sign.any():
                size = jnp.where(placed.sign != 0, self._prior_scale(path, weights), 1)
                bent = placed.sign * size * jax.nn.softplus(3 * weights[path] / size) / 3
                result[path] = jnp.where(placed.sign != 0, bent, weights[path])
        return result

    def _with_effects(self, features: Features, effects: Array) -> Features:  # type: ignore[override]
        return features._replace(unseen=effects.T)

    def _unseen_effects(
        self, positions: np.ndarray, places: Mapping[str, slice], X: np.ndarray
    ) -> np.ndarray | None:
        """What to add to the first layer, (draws, rows, width), so that each unseen level has an
        effect of its own from the learned spread, in place of the one row that stands for all.

        The effect depends on the level's code alone, so its rows share it in any call.
        """
        plan, first, draws = self.plan, self.plan.placed[FIRST], len(positions)
        unseen = {index: X[:, index] < 0 for index in plan.levels if (X[:, index] < 0).any()}
        if not unseen:
            return None
        scales = np.ones((1, draws))
        if plan.scales:
            scales = plan.scale_values(np, positions[:, places[SCALE]].T)
        # Evenly spaced quantiles in a random order have less Monte Carlo error than draws.
        quantiles = special.ndtri((np.arange(draws) + 0.5) / draws)[:, None]
        effects = np.zeros((draws, len(X), self.width), np.float32)
        for index, marked in unseen.items():
            spare = plan.term_row[index] + plan.levels[index].count
            entries = np.flatnonzero(first.slot // self.width == spare)
            sds = first.multiplier[entries] * scales[first.scale[entries]].T
            stand_in = positions[:, places[FIRST].start + entries]
            codes, which = np.unique(X[marked, index], return_inverse=True)
            fresh = np.zeros((draws, len(codes), self.width), np.float32)
            for i, code in enumerate(codes):
                rng = np.random.default_rng([index, int(-code)])
                normals = rng.permuted(np.repeat(quantiles, len(entries), axis=1), axis=0)
                fresh[:, i, first.slot[entries] % self.width] = sds * (normals - stand_in)
            effects[:, marked] += fresh[:, which]
        return effects


def _outline(heads: Sequence[Head]) -> list[tuple[str, int, Role]]:
    """Without their priors, of which a saved network keeps its own."""
    return [(head.name, head.size, head.role) for head in heads]
