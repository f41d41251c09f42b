"""How a target arises from a network's outputs. Every method takes every likelihood."""

from posterity._families import (
    Bernoulli,
    Beta,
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
)

__all__ = [
    "Bernoulli",
    "Beta",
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
]
