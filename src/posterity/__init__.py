"""Give a neural network a posterior, fast, and say whether to trust it.

Names are imported on first use, so that `import posterity` and `posterity --help` load neither
JAX, scikit-learn nor Matplotlib.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

__version__ = "0.1.0"

_HOMES = {
    "BayesianClassifier": "_estimators.classifier",
    "BayesianRegressor": "_estimators.regressor",
    "Diagnosis": "_diagnostics.diagnosis",
    "HSGP": "_model.hsgp",
    "LaplacePosterior": "_posterior.laplace",
    "Linear": "_model.networks",
    "MLP": "_model.networks",
    "Model": "_model.model",
    "Posterior": "_posterior.posterior",
    "PosterityError": "_errors",
    "PosterityWarning": "_errors",
    "Predictive": "_predictive",
    "compare": "_workflow.compare",
    "fit": "_workflow.fit",
    "laplace": "_workflow.laplace",
    "load": "_loading",
    "prior_check": "_workflow.prior_check",
    "stack": "_workflow.stack",
}
_NAMESPACES = ("curvature", "interpret", "likelihoods", "methods", "plots", "priors", "scores")

__all__ = [*_HOMES, *_NAMESPACES]

if not _TYPE_CHECKING:

    def __getattr__(name):
        if name in _NAMESPACES:
            return _import_module(f"posterity.{name}")
        if name in _HOMES:
            return getattr(_import_module(f"posterity.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'posterity' has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
