"""How a target arises from a network's outputs. Every method takes every likelihood."""

from posterity._families import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Custom,
    Gamma,
    Gaussian,
    Hurdle,
    LogNormal,
    Mixture,
    NegativeBinomial,
    Ordinal,
    Poisson,
    StudentT,
    ZeroInflated,
)

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Custom",
    "Gamma",
    "Gaussian",
    "Hurdle",
    "LogNormal",
    "Mixture",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "StudentT",
    "ZeroInflated",
]
