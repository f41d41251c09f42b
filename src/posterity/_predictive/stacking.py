"""Weights for combining predictive distributions."""

import numpy as np
from numpy.typing import ArrayLike

from posterity._errors import PosterityError, warn
from posterity._predictive.component import Array

_GAP = 1e-6
_MAX_STEPS = 5000


def stacking_weights(log_densities: ArrayLike, *, concentration: float = 1.0) -> Array:
    """Weights on the simplex from held-out log densities ``(members, rows)``.

    They maximise ``Σ_rows log Σ_m w_m p_m + (concentration − 1) Σ_m log w_m``, so a Dirichlet
    ``concentration`` above 1 pulls them towards equality.
    """
    from scipy import optimize  # slow to import, and seldom needed

    density = _relative_densities(log_densities)
    if not 1 <= concentration < np.inf:
        raise PosterityError(f"concentration must be finite and at least 1; got {concentration}.")
    members, rows = density.shape
    prior = (concentration - 1) / rows

    def loss(w: Array) -> tuple[float, Array]:
        # Subtracting Σw puts the optimum on the simplex without a constraint.
        mixed, scale = w @ density, 1 + members * prior
        gain = (np.log(mixed).mean() + prior * np.log(w).sum()) / scale
        return w.sum() - gain, 1 - (density @ (1 / mixed) / rows + prior / w) / scale

    weights = optimize.minimize(
        loss,
        np.full(members, 1 / members),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1e-12, None)] * members,
        options={"ftol": 1e-15, "gtol": 1e-9},
    ).x
    # By concavity the steepest slope bounds the loss still to be gained. EM steps close any gap.
    for _ in range(_MAX_STEPS):
        weights = weights / weights.sum()
        slope = -loss(weights)[1]
        if slope.max() < _GAP:
            return weights
        weights = weights * (1 + slope)
    warn(f"Stacking stopped early; its mean log score is within {slope.max():.1g} of the best.")
    return weights / weights.sum()


def _relative_densities(log_densities: ArrayLike) -> Array:
    values = np.asarray(log_densities, dtype=np.float64)
    if values.ndim != 2 or values.size == 0:
        raise PosterityError(f"Log densities must be shaped (members, rows); got {values.shape}.")
    best = values.max(axis=0)
    if not np.isfinite(best).all():
        raise PosterityError(
            f"In {(~np.isfinite(best)).sum()} of {len(best)} rows a log density is NaN or +inf, "
            "or every member rules the observation out. Check those rows and the fits."
        )
    return np.exp(values - best)
