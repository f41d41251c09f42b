"""Predictive distributions: lazy mixtures over posterior draws, and their scores."""

from posterity._predictive.checks import censoring_of
from posterity._predictive.chunks import chosen_draws
from posterity._predictive.component import Component
from posterity._predictive.compound import Blend, ZeroInflated
from posterity._predictive.conformal import conformal_scores, with_conformal
from posterity._predictive.continuous import Beta, Gamma, LogNormal, Normal, StudentT
from posterity._predictive.discrete import (
    Binomial,
    Categorical,
    ExtraZeros,
    NegativeBinomial,
    Poisson,
)
from posterity._predictive.marginals import Marginals
from posterity._predictive.operations import (
    by_chunk,
    covered,
    draw_means,
    draw_noise,
    draw_sums,
    draw_weights,
    first_components,
    is_classification,
    jointly,
    log_prob,
    log_prob_by_draw,
    mix,
    observed,
    pit,
    row_labels,
    target_names,
    transform,
)
from posterity._predictive.predictive import Predictive, total_of
from posterity._predictive.sampled import Custom
from posterity._predictive.scores import calibration_error
from posterity._predictive.stacking import stacking_weights

__all__ = [
    "Beta",
    "Binomial",
    "Blend",
    "Categorical",
    "Component",
    "Custom",
    "ExtraZeros",
    "Gamma",
    "LogNormal",
    "Marginals",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Predictive",
    "StudentT",
    "ZeroInflated",
    "by_chunk",
    "calibration_error",
    "censoring_of",
    "chosen_draws",
    "conformal_scores",
    "covered",
    "draw_means",
    "draw_noise",
    "draw_sums",
    "draw_weights",
    "first_components",
    "is_classification",
    "jointly",
    "log_prob",
    "log_prob_by_draw",
    "mix",
    "observed",
    "pit",
    "row_labels",
    "stacking_weights",
    "target_names",
    "total_of",
    "transform",
    "with_conformal",
]
