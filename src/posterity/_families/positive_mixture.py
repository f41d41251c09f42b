"""Amounts above zero, such as prices and costs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import ClassVar

import numpy as np

from posterity import _predictive
from posterity._encoding.rows import Rows
from posterity._families.base import (
    Link,
    Params,
    Prepared,
    Setting,
    Support,
    column,
    register,
)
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
    Scaling,
    check_continuous,
    far_targets,
    name_far_targets,
    steps,
)
from posterity._families.special import normal_log_density, normal_log_tail
from posterity._jax import Array, jax, jnp
from posterity._priors import LogNormal

BEND_PRIOR = LogNormal(0.0, 2.0)
_ROOM_ABOVE_THE_KNEE = 0.8


@register("positive_mixture", "likelihood.PositiveMixture")
@dataclass(frozen=True)
class PositiveMixture(Blended):
    """A mixture of three log-normals whose shifts, scales and shares depend on the input.

    The network gives the mean of the whole mixture, so totals do not hang on the shape of a tail.

    Args:
        resolution: The step in which y is recorded, as a share of a typical y.
        spread: About how far log y varies, which is the unit of the network's outputs.
        bend: How effects combine: near zero they multiply the mean, and when large they add to it.
    """

    spread: float | Sequence[float] = field(default=1.0, kw_only=True)
    bend: Setting = field(default=BEND_PRIOR, kw_only=True)

    link, support = Link.LOG, Support.POSITIVE
    quantities: ClassVar[tuple[str, ...]] = ("resolution", "spread", "bend")
    remedy = 'With zeros, use likelihood="hurdle"; with negative values, "mixture".'

    def heads(self, targets: int) -> Heads:
        noise = Head("log_sd", targets, Role.NOISE, -1.0, 2.0, 0.5)
        return Heads(Head("log_mean", targets), noise, *shape_heads(targets))

    def scaled(self, rows: Rows) -> Prepared:
        findings = check_continuous(rows) + name_far_targets(rows.y)
        positive = np.where(rows.y > 0, rows.y, np.nan)
        rates = positive / self._typical_stretch(rows)
        for own in rates.T:
            above = np.flatnonzero(own > 0)
            own[above[far_targets(own[above, None])[:, 0]]] = np.nan
        factor = np.nanmean(rates, axis=0)
        spread = np.minimum(np.nanstd(np.log(rates), axis=0), np.nanstd(rates, axis=0) / factor)
        spread = np.maximum(spread, LEAST_RESOLUTION)  # y may be an exact multiple of the exposure.
        step = self.constants(rows.y.shape[1])["resolution"]
        step = step if step.any() else steps(rows.y) / np.nanmedian(positive, axis=0)
        resolution = np.maximum(step, LEAST_RESOLUTION * spread).tolist()
        logs = np.log(positive / self._typical_stretch(rows))
        extent = max(np.nanmax(logs - np.nanmedian(logs, axis=0)), spread.max())
        # A chain can leave a few hard rows at the widest noise allowed, where they would rule the
        # variance. From this knee, that is one and a half times the sd of all the logs.
        knee = np.clip(np.nanstd(logs, axis=0).max() / 1.5, extent / 4, None).clip(max=1)
        # The rows of a long tail mostly understate its mean and variance, so the tie to them
        # weakens as the kurtosis passes a Gaussian's.
        centred = rates - np.nanmean(rates, axis=0)
        kurtosis = np.nanmean(centred**4, axis=0) / (np.nanmean(centred**2, axis=0) ** 2 + 1e-300)
        ties = Ties(
            tie_for(rows) * 3 / float(max(3, *kurtosis)), 1.5 * float(extent), float(np.log(knee))
        )
        scaled = replace(self, resolution=resolution, spread=spread.tolist()).tied(ties)
        return Prepared(scaled, Scaling.by(factor), findings)

    @property
    def takes_exposure(self) -> bool:
        return True

    def log_prob(
        self,
        outputs: Array,
        y: Array,
        params: Params,
        offset: Array | None = None,
        censoring: Array | None = None,
    ) -> Array:
        outputs, log_stretch = self._at_exposure(outputs, params, offset)
        if log_stretch is None:
            return super().log_prob(outputs, y, params, None, censoring)
        stretched = y > 0 if censoring is None else (y > 0) & (censoring == 0)
        shrunk = super().log_prob(outputs, y * jnp.exp(-log_stretch), params, None, censoring)
        # The moment score is a log density too, so the stretch also thins that.
        return shrunk - (stretched * (1 + column(params, "tie")) * log_stretch).sum(0)

    def _at_exposure(
        self, outputs: Array, params: Params, offset: Array | None
    ) -> tuple[Array, Array | None]:
        """The outputs there, and the log of a factor on y itself, which passes through no link."""
        return outputs, None if offset is None else offset[None]

    def _typical_stretch(self, rows: Rows) -> np.ndarray | float:
        """About that factor, from the rows alone."""
        return 1.0 if rows.offset is None else np.exp(rows.offset)[:, None]

    def _log_mean(self, xp: ModuleType, named: Named) -> Values:
        bend = named["bend"]
        base = xp.log1p(bend)
        along = named["spread"] * base * (1 + 1 / bend) * named["log_mean"]
        return xp.log(xp.logaddexp(0, xp.maximum(xp.log(bend) + along, -60)) / base)

    def _parts(self, xp: ModuleType, named: Named) -> list[Part]:
        log_sd, shares = named["log_sd"] + xp.log(named["spread"]), log_shares(xp, named)
        logs = [log_sd, log_sd + named["log_ratio_1"], log_sd + named["log_ratio_2"]]
        sds = [xp.exp(levelled(xp, log, named["knee"], _ROOM_ABOVE_THE_KNEE)) for log in logs]
        variances = [sd**2 + named["resolution"] ** 2 / 12 for sd in sds]
        most = named["most_shift"]
        shifts = [0.0, *(bounded(sds[0] * named[f"shift_{k}"], most) for k in (1, 2))]
        each = list(zip(shares, shifts, variances, strict=True))
        whole = sum(xp.exp(share + shift + variance / 2) for share, shift, variance in each)
        centre = self._log_mean(xp, named) - xp.log(whole)
        return [Part(share, centre + shift, xp.sqrt(variance)) for share, shift, variance in each]

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        named = self._named(outputs, params)
        parts, log_mean = self._parts(jnp, named), self._log_mean(jnp, named)
        terms = [
            share + normal_log_density((jnp.log(y) - centre) / scale) - jnp.log(scale)
            for share, centre, scale in parts
        ]
        # The moment score is of y / mean, and these are the parts' own means on that scale.
        sizes = [jnp.exp(centre + scale**2 / 2 - log_mean) for _, centre, scale in parts]
        seconds = [
            jnp.exp(share) * (size**2 * jnp.expm1(scale**2) + (size - 1) ** 2)
            for (share, _, scale), size in zip(parts, sizes, strict=True)
        ]
        score = moment_score(y * jnp.exp(-log_mean) - 1, sum(seconds[1:], seconds[0])) - log_mean
        return jax.nn.logsumexp(jnp.stack(terms), axis=0) - jnp.log(y) + named["tie"] * score

    def log_tail(self, outputs: Array, y: Array, params: Params, upper: Array) -> Array:
        terms = [
            share + normal_log_tail((jnp.log(y) - centre) / scale, upper)
            for share, centre, scale in self._parts(jnp, self._named(outputs, params))
        ]
        return jax.nn.logsumexp(jnp.stack(terms), axis=0)

    def mean(self, outputs: Array, params: Params) -> Array:
        return jnp.exp(self._log_mean(jnp, self._named(outputs, params)))

    def _nodes(self, part: Part, z: np.ndarray, named: Named) -> tuple[Values, Values]:
        return jnp.exp(part.centre + part.scale * z), np.ones_like(z)

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        parts = self._parts(np, self._named_by_draw(outputs, params))
        laws = tuple(_predictive.LogNormal(part.centre, part.scale) for part in parts)
        return _predictive.Blend(tuple(part.log_share for part in parts), laws)


@tied_form("TiedPositiveMixture")
@dataclass(frozen=True)
class TiedPositiveMixture(PositiveMixture):
    ties: Ties = field(default=Ties(), kw_only=True)
