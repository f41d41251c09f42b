"""Measurements whose noise may be skewed, heavy-tailed or in several clumps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType

import numpy as np

from posterity import _predictive
from posterity._encoding.rows import Rows
from posterity._families.base import Likelihood, Params, Prepared, Setting, register
from posterity._families.blended import (
    Blended,
    Named,
    Part,
    Ties,
    Values,
    bounded,
    levelled,
    log_shares,
    moment_score,
    shape_heads,
    tie_for,
    tied_form,
)
from posterity._families.heads import Head, Heads, Role
from posterity._families.scaling import (
    LEAST_RESOLUTION,
    check_continuous,
    name_far_targets,
    standardising,
    steps,
)
from posterity._families.special import student_log_density, student_log_tail
from posterity._jax import Array, jax, jnp
from posterity._priors import LogNormal

# In noise scales. Without a bound, one stray draw would ruin the spread.
_MOST_SHIFT = 4.0
_LOG_DF = 3.5


@dataclass(frozen=True)
class Mixture(Likelihood):
    """Noise that is a mixture of three Student-t's, whose shifts, scales and shares depend on the
    input. The `mean` head is the mean of the whole mixture.

    Args:
        resolution: The step in which y is recorded, as in `Gaussian`.
    """

    resolution: float | Sequence[float] = field(default=0.0, kw_only=True)


@register("mixture", "likelihood.Mixture")
@dataclass(frozen=True)
class MixtureFamily(Blended, Mixture):
    quantities = ("resolution",)

    def settings(self) -> dict[str, Setting]:
        return {"resolution": self.resolution, "df_minus_2": LogNormal(_LOG_DF, 1.0)}

    def heads(self, targets: int) -> Heads:
        noise = Head("log_sd", targets, Role.NOISE, -1.0, 2.0, 0.5, ceiling=2.0)
        return Heads(Head("mean", targets), noise, *shape_heads(targets))

    def scaled(self, rows: Rows) -> Prepared:
        findings = check_continuous(rows) + name_far_targets(rows.y)
        scaling = standardising(rows.y, rows.weight)
        step = self.constants(rows.y.shape[1])["resolution"]
        step = (step if step.any() else steps(rows.y)) / scaling.factor
        resolution = np.maximum(step, LEAST_RESOLUTION).tolist()
        scaled = replace(self, resolution=resolution).tied(Ties(tie_for(rows)))
        return Prepared(scaled, scaling, findings)

    def _parts(self, xp: ModuleType, named: Named) -> list[Part]:
        log_sd, shares = named["log_sd"], log_shares(xp, named)
        shifts = [0.0, *(bounded(named[f"shift_{k}"], _MOST_SHIFT) for k in (1, 2))]
        logs = [log_sd, *(levelled(xp, log_sd + named[f"log_ratio_{k}"], 1, 1) for k in (1, 2))]
        middle = xp.exp(shares[1]) * shifts[1] + xp.exp(shares[2]) * shifts[2]
        sd, floor = xp.exp(log_sd), named["resolution"] ** 2 / 12
        return [
            Part(share, named["mean"] + sd * (shift - middle), xp.sqrt(xp.exp(2 * log) + floor))
            for share, shift, log in zip(shares, shifts, logs, strict=True)
        ]

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        named = self._named(outputs, params)
        df = jnp.asarray(named["df_minus_2"]) + 2
        parts, mean = self._parts(jnp, named), named["mean"]
        terms = [
            share + student_log_density((y - centre) / scale, df) - jnp.log(scale)
            for share, centre, scale in parts
        ]
        seconds = [
            jnp.exp(share) * (scale**2 * df / named["df_minus_2"] + (centre - mean) ** 2)
            for share, centre, scale in parts
        ]
        score = moment_score(y - mean, sum(seconds[1:], seconds[0]))
        return jax.nn.logsumexp(jnp.stack(terms), axis=0) + named["tie"] * score

    def log_tail(self, outputs: Array, y: Array, params: Params, upper: Array) -> Array:
        named = self._named(outputs, params)
        df = jnp.asarray(named["df_minus_2"]) + 2
        terms = [
            share + student_log_tail((y - centre) / scale, df, upper)
            for share, centre, scale in self._parts(jnp, named)
        ]
        return jax.nn.logsumexp(jnp.stack(terms), axis=0)

    def mean(self, outputs: Array, params: Params) -> Array:
        return jnp.asarray(self._named(outputs, params)["mean"])

    def _nodes(self, part: Part, z: np.ndarray, named: Named) -> tuple[Values, Values]:
        log_ratio = student_log_density(jnp.asarray(z), jnp.asarray(named["df_minus_2"]) + 2)
        return part.centre + part.scale * z, jnp.exp(log_ratio + z**2 / 2)

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        parts, df = self._parts(np, self._named_by_draw(outputs, params)), params["df_minus_2"] + 2
        laws = tuple(_predictive.StudentT(part.centre, part.scale, df) for part in parts)
        return _predictive.Blend(tuple(part.log_share for part in parts), laws)


@tied_form("TiedMixture")
@dataclass(frozen=True)
class TiedMixture(MixtureFamily):
    ties: Ties = field(default=Ties(), kw_only=True)
