"""How targets arise from a network's outputs."""

from collections.abc import Callable

from posterity._families.base import Likelihood
from posterity._families.classes import Bernoulli, Categorical
from posterity._families.continuous import Gaussian, LocationScale, LogNormal, StudentT
from posterity._families.counts import Counts, NegativeBinomial, Poisson
from posterity._families.custom import Custom
from posterity._specs import choose

__all__ = [
    "LIKELIHOODS",
    "Bernoulli",
    "Categorical",
    "Counts",
    "Custom",
    "Gaussian",
    "Likelihood",
    "LocationScale",
    "LogNormal",
    "NegativeBinomial",
    "Poisson",
    "StudentT",
    "as_likelihood",
]

LIKELIHOODS: dict[str, Callable[[], Likelihood]] = {
    "gaussian": Gaussian,
    "student_t": StudentT,
    "lognormal": LogNormal,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "bernoulli": Bernoulli,
    "categorical": Categorical,
}


def as_likelihood(likelihood: Likelihood | str) -> Likelihood:
    if isinstance(likelihood, Likelihood):
        return likelihood
    return choose("likelihood", likelihood, LIKELIHOODS)()
