"""Rank-normalised split R-hat and bulk ESS (Vehtari et al. 2021), for many series at once.

arviz-stats gives the same numbers, one series at a time; on the hundreds of series of a diagnosis
that takes longer than the sampling.
"""

from typing import NamedTuple

import numpy as np
from scipy import special


class Mixing(NamedTuple):
    """One entry a series. A series that never varies has NaN in each."""

    rhat: np.ndarray
    ess: np.ndarray
    disagreement: np.ndarray
    """Variance of the chains' means over what their own Monte Carlo errors explain; about 1 when
    they sample one distribution, and NaN for one chain."""


def mixing(series: np.ndarray) -> Mixing:
    """For series shaped (series, chains, draws), with four draws or more."""
    step = max(1, 500_000 // series[0].size)
    parts = [_mixing(series[i : i + step]) for i in range(0, len(series), step)]
    return Mixing(*map(np.concatenate, zip(*parts, strict=True)))


def _mixing(series: np.ndarray) -> Mixing:
    chains, half = series.shape[1], series.shape[2] // 2
    split = np.concatenate([series[..., :half], series[..., -half:]], axis=1)
    scores, median = _normal_scores(split)
    folded, _ = _normal_scores(np.abs(split - median))
    with np.errstate(divide="ignore", invalid="ignore"):
        autocovariance = _autocovariance(scores)
        within = autocovariance[:, :1] * half / (half - 1)
        means = scores.mean(axis=2, dtype=float)
        total = autocovariance[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
        ess = split[0].size / _time(1 - (within - autocovariance) / total, split[0].size)

        # Each chain's error is judged without the gaps between chains, but with its own drift.
        drift = np.mean((means[:, :chains] - means[:, chains:]) ** 2, axis=1, keepdims=True) / 2
        own = autocovariance[:, :1] + drift
        error = own[:, 0] * _time(1 - (within - autocovariance) / own, split[0].size) / (2 * half)
        centres = (means[:, :chains] + means[:, chains:]) / 2
        spread = centres.var(axis=1, ddof=1) if chains > 1 else np.nan
        result = Mixing(np.fmax(_rhat(scores), _rhat(folded)), ess, spread / error)
    constant = np.ptp(split, axis=(1, 2)) == 0
    return Mixing(*(np.where(constant, np.nan, values) for values in result))


def _normal_scores(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ranks over all chains, tied ones averaged, through the normal quantile; and the median."""
    flat = series.reshape(len(series), -1)
    size = flat.shape[1]
    table = special.ndtri((np.arange(2, 2 * size + 1) / 2 - 0.375) / (size + 0.25))
    untied = table[::2]
    scores, median = np.empty(flat.shape), np.empty((len(flat), 1, 1))
    for index, row in enumerate(flat):
        order = np.argsort(row)
        ordered = row[order]
        median[index] = (ordered[size // 2] + ordered[(size - 1) // 2]) / 2
        changes = ordered[1:] != ordered[:-1]
        if changes.all():
            scores[index, order] = untied
        else:
            edges = np.concatenate([[0], np.flatnonzero(changes) + 1, [size]])
            scores[index, order] = np.repeat(table[edges[:-1] + edges[1:] - 1], np.diff(edges))
    return scores.reshape(series.shape), median


def _rhat(scores: np.ndarray) -> np.ndarray:
    draws = scores.shape[2]
    within = scores.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(scores.mean(axis=2).var(axis=1, ddof=1) / within + (draws - 1) / draws)


def _autocovariance(scores: np.ndarray) -> np.ndarray:
    """(series, lags), averaged over chains."""
    draws = scores.shape[2]
    length = 1 << (2 * draws - 1).bit_length()
    spectrum = np.fft.rfft(scores - scores.mean(axis=2, keepdims=True), length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    return np.fft.irfft(power, length)[:, :draws] / draws


def _time(correlation: np.ndarray, size: int) -> np.ndarray:
    """Integrated autocorrelation time by Geyer's initial monotone sequence."""
    correlation[:, 0] = 1
    count = max(1, (correlation.shape[1] - 1) // 2)
    pairs = correlation[:, 0 : 2 * count : 2] + correlation[:, 1 : 2 * count : 2]
    used = np.logical_and.accumulate(pairs > 0, axis=1)
    used[:, -1] = False
    last = np.take_along_axis(correlation, 2 * used.sum(axis=1, keepdims=True), axis=1)[:, 0]
    time = -1 + 2 * np.sum(np.minimum.accumulate(pairs, axis=1) * used, axis=1) + last.clip(0)
    return np.maximum(time, 1 / np.log10(size))
