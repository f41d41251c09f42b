"""How a target arises from a network's outputs. Every method takes every likelihood."""

from posterity._families import (
    Bernoulli,
    Categorical,
    Custom,
    Gaussian,
    LogNormal,
    NegativeBinomial,
    Poisson,
    StudentT,
)

__all__ = [
    "Bernoulli",
    "Categorical",
    "Custom",
    "Gaussian",
    "LogNormal",
    "NegativeBinomial",
    "Poisson",
    "StudentT",
]
