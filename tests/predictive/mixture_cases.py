"""Random mixtures of each family, each beside the same draws as scipy.stats distributions."""

import functools

import numpy as np
from scipy import stats

from posterity._predictive import (
    Gamma,
    LogNormal,
    NegativeBinomial,
    Normal,
    Poisson,
    Predictive,
    StudentT,
)

CONTINUOUS = ["normal", "student_t", "log_normal", "gamma"]
COUNTS = ["poisson", "negative_binomial"]
FAMILIES = CONTINUOUS + COUNTS


def _slice(parts, rows):
    return [p.map(lambda a: a if a.shape[-2] == 1 else a[..., rows, :]) for p in parts]


def predictive(*parts, weights=None, **options):
    weights = np.ones(sum(p.shape[0] for p in parts)) if weights is None else weights
    return Predictive(functools.partial(_slice, parts), parts[0].shape[1], weights, **options)


def case(family, seed=0, draws=5, rows=6, targets=2, spread=1.0):
    """A component, its weights, and the frozen SciPy distribution of its draws."""
    rng = np.random.default_rng(seed)
    loc = spread * rng.normal(size=(draws, rows, targets))
    scale = rng.uniform(0.2, 0.8, size=(draws, 1, targets))
    extra = rng.uniform(0.1, 0.5, size=loc.shape)
    df, rate, r = 3 + 9 * scale, 4 * np.exp(loc), 6 * scale
    component, reference = {
        "normal": lambda: (Normal(loc, scale, extra), stats.norm(loc, np.hypot(scale, extra))),
        "student_t": lambda: (StudentT(loc, scale, df), stats.t(df, loc, scale)),
        "log_normal": lambda: (
            LogNormal(loc, scale, extra),
            stats.lognorm(np.hypot(scale, extra), scale=np.exp(loc)),
        ),
        "gamma": lambda: (Gamma(rate, r), stats.gamma(r, scale=rate / r)),
        "poisson": lambda: (Poisson(rate), stats.poisson(rate)),
        "negative_binomial": lambda: (NegativeBinomial(rate, r), stats.nbinom(r, r / (r + rate))),
    }[family]()
    return component, rng.dirichlet(np.ones(draws)), reference


def average(weights, values):
    return np.tensordot(weights, values, axes=1)
