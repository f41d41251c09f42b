"""Pareto-smoothed importance sampling (Vehtari et al. 2024)."""

import numpy as np
from scipy.special import logsumexp

MOST_PARETO_K = 0.7
"""Above this the weights are too heavy-tailed for their averages to be trusted."""

# The tail is a fifth of the draws, and a Pareto fit needs five values.
_LEAST_DRAWS = 25
_ROUNDING = 1e-9


def smooth(log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normalised log weights (..., draws) and Pareto k (...), from log(target / proposal).

    A NaN ratio gets weight zero. Where no tail can be fitted the weights are left unsmoothed, and
    k is -inf if the largest ratios are all equal, and inf if too few draws carry any weight.
    """
    log_ratios = np.asarray(log_ratios, float)
    rows = log_ratios.reshape(-1, log_ratios.shape[-1])
    log_weights, k = np.empty_like(rows), np.empty(len(rows))
    with np.errstate(all="ignore"):  # A failed fit shows in k.
        for index, row in enumerate(rows):
            log_weights[index], k[index] = _smooth_one(row)
    log_weights -= logsumexp(log_weights, axis=1, keepdims=True)
    return log_weights.reshape(log_ratios.shape), k.reshape(log_ratios.shape[:-1])


def _smooth_one(ratios: np.ndarray) -> tuple[np.ndarray, float]:
    from arviz_stats.base import array_stats

    finite = np.isfinite(ratios)
    if np.isposinf(ratios).any():
        return np.where(np.isposinf(ratios), 0.0, -np.inf), np.inf
    if not finite.any():
        return np.zeros_like(ratios), np.inf
    raw = np.where(finite, ratios - ratios[finite].max(), -np.inf)
    if finite.sum() < _LEAST_DRAWS:
        return raw, np.inf
    tail = int(min(finite.sum() / 5, 3 * np.sqrt(finite.sum())))
    if np.sum(raw > -_ROUNDING) >= tail:
        return raw, -np.inf
    try:
        # psislw takes log likelihoods for leave-one-out, and so negates what it is given.
        smoothed, k = array_stats.psislw(-raw[finite])
    except ValueError:
        return raw, np.inf
    if not np.isfinite(k) or np.isnan(smoothed).any():
        return raw, np.inf
    raw[finite] = smoothed
    return raw, float(k)
