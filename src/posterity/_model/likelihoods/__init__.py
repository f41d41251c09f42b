"""How targets arise from a network's outputs."""

from collections.abc import Callable

from posterity._model.likelihoods.base import Likelihood
from posterity._model.likelihoods.classes import Bernoulli, Categorical
from posterity._model.likelihoods.continuous import Gaussian, LocationScale, LogNormal, StudentT
from posterity._model.likelihoods.counts import Counts, NegativeBinomial, Poisson
from posterity._model.likelihoods.custom import Custom
from posterity._model.specs import choose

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
