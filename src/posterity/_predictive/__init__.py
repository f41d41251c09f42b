"""Predictive distributions: lazy mixtures over posterior draws, and their scores."""

from posterity._predictive.component import Component
from posterity._predictive.conformal import conformal_scores, with_conformal
from posterity._predictive.continuous import LogNormal, Normal, StudentT
from posterity._predictive.discrete import Categorical, NegativeBinomial, Poisson
from posterity._predictive.operations import (
    draw_means,
    draw_weights,
    is_classification,
    log_prob_by_draw,
    mix,
    pit,
    transform,
)
from posterity._predictive.predictive import Predictive
from posterity._predictive.sampled import Custom
from posterity._predictive.stacking import stacking_weights

__all__ = [
    "Categorical",
    "Component",
    "Custom",
    "LogNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Predictive",
    "StudentT",
    "conformal_scores",
    "draw_means",
    "draw_weights",
    "is_classification",
    "log_prob_by_draw",
    "mix",
    "pit",
    "stacking_weights",
    "transform",
    "with_conformal",
]
