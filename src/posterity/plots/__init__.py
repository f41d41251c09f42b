"""Figures. Each function draws on `ax`, or on a new pyplot figure, and returns the axes."""

from posterity.plots._calibration import coverage, pit
from posterity.plots._curves import bands, noise, prior_draws, widths
from posterity.plots._effects import effect, importance
from posterity.plots._fits import chains, curvature, scoreboard

__all__ = [
    "bands",
    "chains",
    "coverage",
    "curvature",
    "effect",
    "importance",
    "noise",
    "pit",
    "prior_draws",
    "scoreboard",
    "widths",
]
