"""An earlier posterior as the starting point of another method."""

from typing import Any

import numpy as np

from posterity._beliefs.draws import Draws
from posterity._beliefs.thinning import thin
from posterity._encoding.rows import float_dtype
from posterity._engine.minibatch import log_posterior
from posterity._engine.problem import Problem
from posterity._errors import PosterityError

_MOST_CANDIDATES = 200


def check_start(start: Any) -> None:
    """Refuse anything but a posterior that holds weights of one model."""
    if not isinstance(getattr(start, "_belief", None), Draws):
        raise PosterityError(
            "start must be a posterior that holds draws of the weights, such as "
            f'fit(model, X, y, method="map"); got {start!r}.'
        )


def start_position(start: Any, problem: Problem) -> np.ndarray:
    """The position of `start`'s member, or draw, with the highest log posterior."""
    check_start(start)
    belief: Draws = start._belief
    if belief.bound != problem.bound:
        raise PosterityError(
            "start was fitted with another model, or on data of another shape. Fit it with the "
            "same network, likelihood, prior and columns."
        )
    candidates, heights = belief.flat, start._run.by_chain.get("log_posterior")
    if heights is None or len(heights) != len(candidates):
        candidates = candidates[thin(len(candidates), _MOST_CANDIDATES)]
        heights = log_posterior(problem, candidates)
    usable = np.isfinite(heights) & np.isfinite(candidates).all(axis=1)
    if not usable.any():
        raise PosterityError("start holds no finite fit. See its diagnose(), and fit it again.")
    return candidates[np.argmax(np.where(usable, heights, -np.inf))].astype(float_dtype())
