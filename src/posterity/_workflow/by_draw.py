"""Predictions draw by draw, from any posterior or fitted estimator, at a bounded cost."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from posterity._errors import PosterityError
from posterity._posterior.posterior import Posterior
from posterity._predictive import Predictive, draw_noise  # noqa: F401
from posterity._specs import check_count


def posterior_in(fitted: Any) -> Posterior:
    posterior = getattr(fitted, "posterior_", fitted)
    if not isinstance(posterior, Posterior):
        raise PosterityError(
            f"Expected a Posterior or a fitted estimator; got a {type(fitted).__name__} that is "
            "neither. Fit it first."
        )
    return posterior


def predictor(fitted: Any, draws: int, rng: np.random.Generator) -> Callable[[Any], Predictive]:
    """Predicts with the same equally weighted draws on every call, at most `draws` of them."""
    check_count("draws", draws, least=2)
    posterior = posterior_in(fitted)
    belief = posterior._belief.at_most(draws, rng)
    lighter = Posterior(belief, posterior._run, posterior._diagnosis)
    if fitted is posterior:
        return lighter.predict
    estimator = copy.copy(fitted)
    estimator.posterior_ = lighter
    return estimator.predict_dist


def summarised(values: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and interval over the first axis. A point estimate has no interval: NaN."""
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
    if len(values) == 1:
        lower = upper = np.full_like(lower, np.nan)
    return values.mean(axis=0), lower, upper
