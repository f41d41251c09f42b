"""Open a model file."""

import os
from typing import TYPE_CHECKING, Any

from posterity._errors import PosterityError
from posterity._io import storage
from posterity._model import first_table_network, hsgp  # noqa: F401  # They register networks.
from posterity._model.model import OwnCode
from posterity._posterior.facades import posterior_from_state
from posterity._posterior.posterior import Posterior

if TYPE_CHECKING:
    from posterity._estimators.fitted import Fitted


def load(path: str | os.PathLike[str], *, network: Any = None, likelihood: Any = None) -> Any:
    """Open a saved posterior or estimator. Nothing in the file is ever run as code.

    Args:
        path: A file that `save` wrote.
        network: Your own module or function, if the model has one. Its weights come from the file.
        likelihood: Your own `Custom` likelihood, if the model has one.
    """
    loaded = load_record(path, OwnCode(network, likelihood))
    if isinstance(loaded, Posterior):
        return loaded
    from posterity._estimators.classifier import BayesianClassifier
    from posterity._estimators.regressor import BayesianRegressor

    return (BayesianRegressor if loaded.classes is None else BayesianClassifier)._around(loaded)


def load_record(path: str | os.PathLike[str], own: OwnCode | None = None) -> "Fitted | Posterior":
    """The same without the estimator round it, and so without importing scikit-learn."""
    state, own = storage.read(path), own or OwnCode(None, None)
    try:
        if state["object"] == "posterior":
            return posterior_from_state(state, own)
        from posterity._estimators.stacked import record_from_state

        return record_from_state(state, own)
    except PosterityError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise PosterityError(
            f"{os.fspath(path)} does not hold a model that this version of posterity can open "
            f"({type(error).__name__}: {error}). Upgrade posterity, or fit and save it again."
        ) from error
