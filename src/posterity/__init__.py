"""Give a neural network a posterior, fast, and say whether to trust it.

Names are imported on first use, so that `import posterity` and `posterity --help` load neither
JAX, scikit-learn nor Matplotlib.
"""

import typing as _typing
from importlib import import_module as _import_module

from posterity._version import __version__ as __version__

_HOMES = {
    "BayesianClassifier": "_estimators.classifier",
    "BayesianRegressor": "_estimators.regressor",
    "Diagnosis": "_checks.diagnosis",
    "HSGP": "_model.hsgp",
    "LaplacePosterior": "_posterior.laplace",
    "Linear": "_model.networks",
    "MLP": "_model.networks",
    "Model": "_model.model",
    "Posterior": "_posterior.posterior",
    "PosterityError": "_errors",
    "PosterityWarning": "_errors",
    "Predictive": "_predictive",
    "PriorCheck": "_workflow.prior_check",
    "compare": "_evaluation.compare",
    "fit": "_workflow.fit",
    "laplace": "_workflow.laplace",
    "load": "_loading",
    "prior_check": "_workflow.prior_check",
    "stack": "_evaluation.stack",
    "suggest": "_decisions.suggest",
}
_NAMESPACES = ("curvature", "interpret", "likelihoods", "methods", "plots", "priors", "scores")

__all__ = [
    "HSGP",
    "MLP",
    "BayesianClassifier",
    "BayesianRegressor",
    "Diagnosis",
    "LaplacePosterior",
    "Linear",
    "Model",
    "Posterior",
    "PosterityError",
    "PosterityWarning",
    "Predictive",
    "PriorCheck",
    "compare",
    "curvature",
    "fit",
    "interpret",
    "laplace",
    "likelihoods",
    "load",
    "methods",
    "plots",
    "prior_check",
    "priors",
    "scores",
    "stack",
    "suggest",
]

if _typing.TYPE_CHECKING:
    from posterity import curvature, interpret, likelihoods, methods, plots, priors, scores
    from posterity._checks.diagnosis import Diagnosis
    from posterity._decisions.suggest import suggest
    from posterity._errors import PosterityError, PosterityWarning
    from posterity._estimators.classifier import BayesianClassifier
    from posterity._estimators.regressor import BayesianRegressor
    from posterity._evaluation.compare import compare
    from posterity._evaluation.stack import stack
    from posterity._loading import load
    from posterity._model.hsgp import HSGP
    from posterity._model.model import Model
    from posterity._model.networks import MLP, Linear
    from posterity._posterior.laplace import LaplacePosterior
    from posterity._posterior.posterior import Posterior
    from posterity._predictive import Predictive
    from posterity._workflow.fit import fit
    from posterity._workflow.laplace import laplace
    from posterity._workflow.prior_check import PriorCheck, prior_check
else:

    def __getattr__(name):
        if name in _NAMESPACES:
            return _import_module(f"posterity.{name}")
        if name in _HOMES:
            return getattr(_import_module(f"posterity.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'posterity' has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
