"""Scores of a `Predictive` against observations, each called as ``score(pred, y)``."""

from posterity._predictive.scores import (
    accuracy,
    brier,
    chi2,
    coverage,
    crps,
    ece,
    log_density,
    mae,
    rmse,
    summary,
    width,
)

__all__ = [
    "accuracy",
    "brier",
    "chi2",
    "coverage",
    "crps",
    "ece",
    "log_density",
    "mae",
    "rmse",
    "summary",
    "width",
]
