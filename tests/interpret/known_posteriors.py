"""Posteriors whose draws are set by hand, so that every summary has a closed form."""

import numpy as np

import posterity as po
from posterity._beliefs.draws import Draws
from posterity._checks.run import Run
from posterity._model.model import BoundModel
from posterity.likelihoods import Gaussian
from posterity.priors import Normal


def posterior_of(belief):
    return po.Posterior(belief, Run("given"), po.Diagnosis("approximate", ()))


def linear(weights, likelihood=None, *, terms=(), chains=1):
    """Draws of a linear model without a bias, from weights shaped (draws, [targets,] inputs)."""
    weights = np.asarray(weights, np.float32)
    model = po.Model(po.Linear(terms, bias=False), likelihood or Gaussian(0.5), {"*": Normal()})
    targets = weights.shape[1] if weights.ndim == 3 else 1
    bound = BoundModel(model, (weights.shape[-1] - len(terms),), targets)
    return posterior_of(Draws.of(bound, weights.reshape(chains, len(weights) // chains, -1)))
