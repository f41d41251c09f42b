"""What an MLP's first layer says about the shape of the function."""

from typing import Any

import numpy as np
import pandas as pd

from posterity._beliefs.base import Belief
from posterity._beliefs.draws import Draws
from posterity._beliefs.stacked import Stacked
from posterity._decisions.subject import posterior_in, summarised
from posterity._errors import PosterityError
from posterity._estimators.fitted import record_of
from posterity._model.networks import MLP
from posterity._posterior.posterior import Posterior
from posterity._predictive import checks
from posterity._specs import check_positive

_WEIGHT, _BIAS = "hidden.0.weight", "hidden.0.bias"
_DRAWS = 1000


def nonlinearity(fitted: Any, *, level: float = 0.9) -> pd.DataFrame:
    """Each input's learned scale in the first layer (ARD), with `lower` and `upper`.

    A large scale means that the function bends quickly along that input. It is not importance: a
    strong, nearly straight effect needs only a small scale. See `importance`.

    Args:
        fitted: A `Posterior` or a fitted estimator with draws of an `MLP` whose first layer has
            one scale an input, as the default prior does. An estimator's rows are its encoded
            features.
        level: The mass of the intervals.
    """
    level, posterior = checks.probability(level, "level"), posterior_in(fitted)
    belief = posterior._belief
    if not isinstance(belief, Draws) or len(belief.flat) > 1:
        belief = belief.thinned(_DRAWS, np.random.default_rng(0))
    columns = zip(
        ("nonlinearity", "lower", "upper"), summarised(_scales(belief), level), strict=True
    )
    names = record.encoder.feature_names if (record := record_of(fitted)) else None
    frame = pd.DataFrame(dict(columns), index=names).rename_axis("column")
    return frame.sort_values("nonlinearity", ascending=False, kind="stable")


def _scales(belief: Belief) -> np.ndarray:
    """(draws, inputs)"""
    if isinstance(belief, Stacked):
        return np.concatenate([_scales(member) for member in belief.parts()])
    draws = _mlp_draws(belief, "nonlinearity")
    for site in draws.bound.density.layout.normals:
        if site.name == _WEIGHT and site.prior.per and site.scale:
            return draws.values()[site.scale].reshape(len(draws.flat), -1).astype(float)
    raise PosterityError(
        f'This prior has no scale for each input. Give "{_WEIGHT}" a rule such as '
        'Normal(sd=HalfNormal(1), per="input").'
    )


def bends(posterior: Posterior, /, *, steepness: float = 2.0) -> pd.DataFrame:
    """Where the steep units of a one-input MLP turn: one row for each such unit of each draw.

    A unit activation(w x + b) turns at `location` = −b / w; its `slope` is w. A histogram of the
    locations shows where the function changes course.

    Args:
        posterior: Draws of an `MLP` with one input.
        steepness: Units with |w| at or below this are left out.
    """
    check_positive("steepness", steepness, or_zero=True)
    if not isinstance(posterior, Posterior):
        raise PosterityError(f"bends takes a Posterior, not a {type(posterior).__name__}.")
    values = _mlp_draws(posterior._belief, "bends").values()
    if (inputs := values[_WEIGHT].shape[-1]) != 1:
        raise PosterityError(
            f"bends needs a network of one input, and this has {inputs}. Use effect instead."
        )
    slopes = values[_WEIGHT][..., 0].astype(float)
    steep = np.abs(slopes) > steepness
    where = dict(zip(("chain", "draw", "unit"), np.nonzero(steep), strict=True))
    locations = -values[_BIAS][steep] / slopes[steep]
    return pd.DataFrame({**where, "location": locations, "slope": slopes[steep]})


def _mlp_draws(belief: Belief, what: str) -> Draws:
    if isinstance(belief, Draws):
        network = belief.bound.model.network
        if isinstance(network, MLP) and network.hidden:
            return belief
    raise PosterityError(
        f"{what} reads draws of an MLP's first layer, and this fit has none. Fit an MLP with a "
        "sampler, or use importance and effect, which serve every fit."
    )
