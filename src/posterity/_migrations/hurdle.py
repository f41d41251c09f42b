"""The hurdle of format 2, in which an exposure multiplies the odds of an amount."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from posterity._codec import saved_as
from posterity._families.hurdle import HurdleFamily
from posterity._jax import Array, jax, jnp
from posterity._predictive import ZeroInflated


class _ByOdds(ZeroInflated):
    def exposed(self, log_size: ArrayLike) -> "_ByOdds":
        odds = self.log_odds_of_zero
        stretch = np.logaddexp(odds, log_size) - np.logaddexp(odds, 0)
        return _ByOdds(odds - np.asarray(log_size), self.positive.shifted(stretch))


@saved_as("likelihood.HurdleByOdds")
@dataclass(frozen=True)
class HurdleByOdds(HurdleFamily):
    _law = _ByOdds

    def _more_exposed(self, logit: Array, more: Array) -> tuple[Array, Array]:
        return logit - more, jnp.logaddexp(logit, more) - jax.nn.softplus(logit)
