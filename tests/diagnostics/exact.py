"""Posteriors of linear models from their closed form, so that no test has to sample."""

import numpy as np

import posterity as po
from posterity._beliefs.draws import Draws
from posterity._checks import verdict
from posterity._checks.run import Run
from posterity._encoding.rows import Dataset
from posterity._model.model import BoundModel
from posterity.likelihoods import Gaussian
from posterity.priors import Normal


def line(rows, seed=0, slope=1.0, sd=0.5, columns=1):
    """y = slope × the first column + noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, slope * X[:, 0] + sd * rng.normal(size=rows)


def linear(likelihood=0.5):
    likelihood = Gaussian(noise_sd=likelihood) if isinstance(likelihood, float) else likelihood
    return po.Model(po.Linear(), likelihood, prior={"*": Normal()})


def moments(X, y, sd=0.5):
    """Of the weights, then the bias, under unit priors."""
    design = np.column_stack([X, np.ones(len(X))])
    covariance = np.linalg.inv(design.T @ design / sd**2 + np.eye(design.shape[1]))
    return covariance @ design.T @ y / sd**2, covariance


def exact_positions(X, y, sd=0.5, shape=(4, 500), seed=0):
    return np.random.default_rng([seed, 1]).multivariate_normal(*moments(X, y, sd), size=shape)


def posterior(model, X, y, positions, *, weight=None, **run):
    dataset = Dataset.of(X, y, weight)
    draws = Draws.of(BoundModel.to(model, dataset), np.asarray(positions, np.float32))
    run = Run(**{"method": "exact", "markov": True, "seconds": 1.0} | run)
    return po.Posterior(draws, run, verdict.at_fit(draws, run, dataset, draws), dataset)


def exact(X, y, sd=0.5, shape=(4, 500), seed=0, **options):
    return posterior(linear(sd), X, y, exact_positions(X, y, sd, shape, seed), **options)


def near(centre, spread=0.02, shape=(4, 500)):
    """Independent draws around a given position."""
    return np.add(centre, spread * np.random.default_rng(7).normal(size=(*shape, len(centre))))


def codes(diagnosis):
    """The values of each finding by its code, the gravest first."""
    return {finding.code: finding.values for finding in reversed(diagnosis.findings)}


def first(diagnosis):
    return diagnosis.findings[0].code


def said(diagnosis, words):
    return any(words in reason for reason in diagnosis.reasons)
