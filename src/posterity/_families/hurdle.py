"""Amounts that are often exactly zero, such as claims."""

from dataclasses import dataclass

import numpy as np

from posterity import _predictive
from posterity._encoding.rows import Rows
from posterity._errors import PosterityError
from posterity._families.base import Params, Prepared, Support, register
from posterity._families.blended import Named
from posterity._families.heads import Head, Heads
from posterity._families.positive_mixture import PositiveMixture
from posterity._jax import Array, jax, jnp


@register("hurdle", "likelihood.Hurdle")
@dataclass(frozen=True)
class Hurdle(PositiveMixture):
    """Zero with a probability that depends on the input, and otherwise a `PositiveMixture`.

    The arguments are those of `PositiveMixture`. An exposure multiplies the positive amounts.
    """

    _support = Support.NON_NEGATIVE
    _remedy = 'With negative values, use likelihood="mixture".'

    def _heads(self, targets: int) -> Heads:
        mean, noise, *shape = super()._heads(targets).each
        return Heads(mean, noise, Head("zero_logit", targets, sd=3.0, weight_sd=1.5), *shape)

    def _scaled(self, rows: Rows) -> Prepared:
        if any(len(np.unique(y[y > 0])) < 2 for y in rows.y.T):
            raise PosterityError(
                "The hurdle likelihood needs at least two different amounts above zero. To predict "
                "whether the target is zero, use BayesianClassifier."
            )
        prepared = super()._scaled(rows)
        at_zero = [f for f in prepared.findings if f.code == "point_mass" and not f.values["value"]]
        return prepared._replace(findings=[f for f in prepared.findings if f not in at_zero])

    def _zero_logit(self, outputs: Array, params: Params) -> Array:
        return jnp.asarray(self._named(outputs, params)["zero_logit"])

    def _log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        logit = self._zero_logit(outputs, params)
        positive = super()._log_density(outputs, jnp.where(y > 0, y, 1), params)
        return jnp.where(y > 0, positive, logit) - jax.nn.softplus(logit)

    def _log_tail(self, outputs: Array, y: Array, params: Params, upper: Array) -> Array:
        logit = self._zero_logit(outputs, params)
        tail = super()._log_tail(outputs, jnp.where(y > 0, y, 1), params, upper)
        below = jnp.where(y > 0, jnp.logaddexp(logit, tail), logit)
        return jnp.where(upper, jnp.where(y > 0, tail, 0), below) - jax.nn.softplus(logit)

    def _mean(self, outputs: Array, params: Params) -> Array:
        return jax.nn.sigmoid(-self._zero_logit(outputs, params)) * super()._mean(outputs, params)

    def _outcomes(self, named: Named) -> tuple[Array, Array]:
        (y, weight), zero = super()._outcomes(named), jax.nn.sigmoid(named["zero_logit"])
        return jnp.hstack([y, 0 * zero]), jnp.hstack([(1 - zero) * weight, zero])

    def _component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        logit = self._named_by_draw(outputs, params)["zero_logit"]
        return _predictive.ZeroInflated(logit, super()._component(outputs, params))
