"""Extra uncertainty away from the training values.

A network interpolates across a gap smoothly and confidently, whatever really happens there. So
each posterior draw is moved by its own multiple of

    sd(x) = sqrt(Σ_j (slope_j × gap_j(x))²),

where gap_j is the distance to the nearest training value of feature j, beyond their usual spacing,
and slope_j is the typical slope of the fitted mean along it. Among the training values nothing
changes; far from them, sd(x) levels off at twice the target's own.
"""

import numpy as np
from scipy import special

from posterity._beliefs.base import Belief
from posterity._checks.support import Support
from posterity._estimators.target import Scaling
from posterity._predictive import Component, Normal

# Most gaps hide nothing and a few hide a jump, so the multiples have heavy tails.
_TAIL_DF = 1.5
_MOST_SD = 2.0
_MOST_LOG_SD = 0.7
_LEAST_DRAWS = 32  # that can carry a spread
_MOST_PROBES = 4096
_MOST_PROBE_ROWS = 64
_STEP = 0.5


def slopes(belief: Belief, features: np.ndarray) -> np.ndarray:
    """(features, targets): root mean square slopes, by finite differences over training rows."""
    count = features.shape[1]
    rows = int(np.clip(_MOST_PROBES // count, 4, _MOST_PROBE_ROWS))
    base = features[np.random.default_rng(0).permutation(len(features))[:rows]]
    # Steps go toward the middle of the data.
    steps = np.where(base > 0, -_STEP, _STEP) * np.eye(count + 1, count)[:, None, :]
    probes = (base + steps).astype(features.dtype).reshape(-1, count)
    means = belief.predict(probes).mean.reshape(count + 1, len(base), -1)
    return np.sqrt(np.mean((means[:-1] - means[-1]) ** 2, axis=1)) / _STEP


def widened(
    support: Support,
    slopes: np.ndarray,
    scaling: Scaling,
    features: np.ndarray,
    parts: list[Component],
    rows: slice,
) -> list[Component]:
    gaps = np.maximum(support.gaps(features[rows]) - support.spacings[None], 0)
    # The exponential of a wide or heavy-tailed spread would swamp a log-normal's mean.
    most = np.minimum(_MOST_SD, _MOST_LOG_SD / scaling.factor) if scaling.log else _MOST_SD
    sd = most * np.tanh(np.sqrt(gaps**2 @ slopes**2) / most)
    return [_widened(part, sd, heavy=not scaling.log) for part in parts] if sd.any() else parts


def _widened(part: Component, sd: np.ndarray, *, heavy: bool) -> Component:
    draws = part.shape[0]
    if isinstance(part, Normal) and (draws < _LEAST_DRAWS or not heavy):
        return Normal(part.loc, part.scale, np.hypot(part.loc_sd, sd[None]))
    multiples = special.stdtrit(_TAIL_DF, (np.arange(draws) + 0.5) / draws)
    multiples /= multiples.std() or 1
    return part.shifted(np.random.default_rng(0).permutation(multiples)[:, None, None] * sd[None])
