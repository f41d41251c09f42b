"""Amounts that are often exactly zero, such as claims."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from posterity import _predictive
from posterity._encoding.rows import Rows
from posterity._errors import PosterityError
from posterity._families.base import (
    Likelihood,
    Params,
    Prepared,
    Setting,
    Support,
    column,
    register,
)
from posterity._families.blended import Named, Ties, tied_form
from posterity._families.heads import Head, Heads
from posterity._families.positive_mixture import BEND_PRIOR, PositiveMixture
from posterity._jax import Array, jax, jnp


@dataclass(frozen=True)
class Hurdle(Likelihood):
    """Zero with a probability that depends on the input, and otherwise a mixture of three
    log-normals whose mean is a head, so that totals do not hang on the shape of a tail.

    With an exposure, the chance of zero is exp(−rate × exposure), and the amounts grow by as much
    as then keeps the mean in proportion. So rare claims come more often, and everyday costs get
    larger.

    Args:
        resolution: The step in which y is recorded, as a share of a typical y.
        spread: About how far log y varies, which is the unit of the network's outputs.
        bend: How effects combine: near zero they multiply the mean, and when large they add to it.
        typical_exposure: The exposure that the heads describe. The estimators set it.
    """

    resolution: float | Sequence[float] = field(default=0.0, kw_only=True)
    spread: float | Sequence[float] = field(default=1.0, kw_only=True)
    bend: Setting = field(default=BEND_PRIOR, kw_only=True)
    typical_exposure: float | Sequence[float] = field(default=1.0, kw_only=True)


@register("hurdle", "likelihood.Hurdle")
@dataclass(frozen=True)
class HurdleFamily(PositiveMixture, Hurdle):
    quantities = (*PositiveMixture.quantities, "typical_exposure")
    _law = _predictive.ZeroInflated
    support = Support.NON_NEGATIVE
    remedy = 'With negative values, use likelihood="mixture".'

    def heads(self, targets: int) -> Heads:
        mean, noise, *shape = super().heads(targets).each
        zero = Head("zero_logit", targets, sd=3.0, weight_sd=1.5, lowers_mean=True)
        return Heads(mean, noise, zero, *shape)

    def scaled(self, rows: Rows) -> Prepared:
        if any(len(np.unique(y[y > 0])) < 2 for y in rows.y.T):
            raise PosterityError(
                "The hurdle likelihood needs at least two different amounts above zero. To predict "
                "whether the target is zero, use BayesianClassifier."
            )
        typical = 1.0 if rows.offset is None else float(np.exp(rows.offset).mean())
        prepared = PositiveMixture.scaled(replace(self, typical_exposure=typical), rows)
        at_zero = [f for f in prepared.findings if f.code == "point_mass" and not f.values["value"]]
        return prepared._replace(findings=[f for f in prepared.findings if f not in at_zero])

    def _typical_stretch(self, rows: Rows) -> np.ndarray | float:
        times = super()._typical_stretch(rows) / np.array(self.typical_exposure)
        zero = (rows.y == 0).mean(axis=0)
        return times * (1 - zero) / (1 - zero**times)

    def _at_exposure(
        self, outputs: Array, params: Params, offset: Array | None
    ) -> tuple[Array, Array]:
        logit = self._zero_logit(outputs, params)
        more = (0 if offset is None else offset[None]) - jnp.log(column(params, "typical_exposure"))
        moved = jnp.asarray(outputs).at[self.heads(len(logit)).slices["zero_logit"]]
        logit, log_stretch = self._more_exposed(logit, more)
        return moved.set(logit), log_stretch

    def _more_exposed(self, logit: Array, more: Array) -> tuple[Array, Array]:
        """As the component's `exposed`: the new logit of a zero, and the log of a factor on y."""
        rate = jax.nn.softplus(-logit) * jnp.exp(more)
        log_some = jnp.log(-jnp.expm1(-rate))
        return -rate - log_some, more - jax.nn.softplus(logit) - log_some

    def _zero_logit(self, outputs: Array, params: Params) -> Array:
        return jnp.asarray(self._named(outputs, params)["zero_logit"])

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        logit = self._zero_logit(outputs, params)
        positive = super().log_density(outputs, jnp.where(y > 0, y, 1), params)
        return jnp.where(y > 0, positive, logit) - jax.nn.softplus(logit)

    def log_tail(self, outputs: Array, y: Array, params: Params, upper: Array) -> Array:
        logit = self._zero_logit(outputs, params)
        tail = super().log_tail(outputs, jnp.where(y > 0, y, 1), params, upper)
        below = jnp.where(y > 0, jnp.logaddexp(logit, tail), logit)
        return jnp.where(upper, jnp.where(y > 0, tail, 0), below) - jax.nn.softplus(logit)

    def mean(self, outputs: Array, params: Params) -> Array:
        chance = jax.nn.sigmoid(-self._zero_logit(outputs, params))
        return chance * super().mean(outputs, params) / column(params, "typical_exposure")

    def _outcomes(self, named: Named) -> tuple[Array, Array]:
        (y, weight), zero = super()._outcomes(named), jax.nn.sigmoid(named["zero_logit"])
        return jnp.hstack([y, 0 * zero]), jnp.hstack([(1 - zero) * weight, zero])

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        logit = self._named_by_draw(outputs, params)["zero_logit"]
        typical = self._law(logit, super().component(outputs, params))
        return typical.exposed(-np.log(params["typical_exposure"]))


@tied_form("TiedHurdle")
@dataclass(frozen=True)
class TiedHurdle(HurdleFamily):
    ties: Ties = field(default=Ties(), kw_only=True)
