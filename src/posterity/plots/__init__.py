"""Figures. Each function draws on `ax`, or on a new pyplot figure, and returns the axes."""

from posterity.plots._calibration import coverage, pit
from posterity.plots._curves import bands, noise, prior_draws, widths
from posterity.plots._effects import contrast, effect, importance
from posterity.plots._fits import chains, curvature, scoreboard
from posterity.plots._survival import survival
from posterity.plots._waterfall import waterfall

__all__ = [
    "bands",
    "chains",
    "contrast",
    "coverage",
    "curvature",
    "effect",
    "importance",
    "noise",
    "pit",
    "prior_draws",
    "scoreboard",
    "survival",
    "waterfall",
    "widths",
]
