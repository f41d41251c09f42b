"""E[min(y, cap)] under each draw: for a time to an event, the restricted mean.

It is E[y; y ≤ cap] + cap × P(y > cap). For most families y × density(y) is the mean times the
density of a neighbour in the same family, so the first term is the mean times that one's CDF.
"""

from functools import singledispatch

import numpy as np
from scipy import special

from posterity._errors import PosterityError
from posterity._predictive.component import Array, Component, three_axes
from posterity._predictive.continuous import Beta, Gamma, LogNormal, Normal, StudentT
from posterity._predictive.discrete import Binomial, ExtraZeros, NegativeBinomial, Poisson
from posterity._predictive.sampled import Atoms


def capped_mean(part: Component, cap: float) -> Array:
    at = three_axes(cap)
    below = sum(share * _mean_below(piece, at) for share, piece in part.pieces())
    return below + cap * part.tail(at, True)


@singledispatch
def _mean_below(part: Component, cap: Array) -> Array:
    """E[y; y ≤ cap]"""
    raise PosterityError(f"A {type(part).__name__} target has no capped mean. Leave cap out.")


@_mean_below.register
def _(part: Normal, cap: Array) -> Array:
    below, density = part.tail_and_density(cap, False)
    return part.loc * below - part.sd**2 * density


@_mean_below.register
def _(part: StudentT, cap: Array) -> Array:
    if (part.df <= 1).any():
        raise PosterityError(
            "Student-t noise with df ≤ 1 has no mean, capped or not. Use above= in place of cap=."
        )
    below, density = part.tail_and_density(cap, False)
    spread = (part.df * part.scale**2 + (cap - part.loc) ** 2) / (part.df - 1)
    return part.loc * below - spread * density


@_mean_below.register
def _(part: LogNormal, cap: Array) -> Array:
    # In logarithms, since the whole mean may overflow where the capped one is small.
    with np.errstate(divide="ignore"):
        z = (np.log(cap.clip(0)) - part.loc) / part.sd - part.sd
    return np.exp(part.loc + part.sd**2 / 2 + special.log_ndtr(z))


@_mean_below.register
def _(part: Gamma, cap: Array) -> Array:
    shape = part.concentration
    return part.mean * special.gammainc(shape + 1, cap.clip(0) * shape / part.mean)


@_mean_below.register
def _(part: Beta, cap: Array) -> Array:
    a, b = part.mean * part.concentration, (1 - part.mean) * part.concentration
    return part.mean * Beta((a + 1) / (a + b + 1), a + b + 1).tail(cap, False)


@_mean_below.register
def _(part: Poisson, cap: Array) -> Array:
    return part.rate * part.tail(cap - 1, False)


@_mean_below.register
def _(part: NegativeBinomial, cap: Array) -> Array:
    shape = part.concentration
    return part.mean * NegativeBinomial(part.mean * (1 + 1 / shape), shape + 1).tail(cap - 1, False)


@_mean_below.register
def _(part: ExtraZeros, cap: Array) -> Array:
    return (1 - part.extra) * _mean_below(part.rest, cap)


@_mean_below.register
def _(part: Binomial, cap: Array) -> Array:
    return part.expectation() * Binomial(part.logit, part.trials - 1).tail(cap - 1, False)


@_mean_below.register
def _(part: Atoms, cap: Array) -> Array:
    return np.where(part.values <= cap, part.values, 0).mean(axis=0)
