"""Open a model file."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from posterity import _migrations
from posterity._codec import OwnCode, from_tree, tags_in
from posterity._errors import PosterityError
from posterity._io import storage
from posterity._posterior.posterior import Posterior

if TYPE_CHECKING:
    from posterity._estimators.fitted import Fitted

# Importing a class registers its tag. These modules import all whose tags begin with the word, and
# some are slow to import, so each is imported only for a file that needs it.
HOMES = {
    "Posterior": ("_posterior.facades", "_beliefs.draws", "_beliefs.stacked"),
    "Sentence": ("_migrations.sentences",),
    "likelihood": ("_migrations.hurdle",),
    "network": ("_model.hsgp", "_migrations.first_table_network"),
    "table": ("_estimators.single", "_estimators.stacked", "_migrations.widening"),
    "laplace": ("_posterior.laplace", "_laplace.on_jax.linearised"),
    "torch": ("_laplace.on_torch.linearised",),
}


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
    try:
        return _model(_migrations.upgraded(*storage.read_with_version(path)), own or OwnCode())
    except PosterityError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise PosterityError(
            f"{os.fspath(path)} does not hold a model that this version of posterity can open "
            f"({type(error).__name__}: {error}). Upgrade posterity, or fit and save it again."
        ) from error


def _model(tree: Any, own: OwnCode) -> "Fitted | Posterior":
    words = {tag.partition(".")[0] for tag in tags_in(tree)}
    if "torch" in words:
        own.need("network")  # Whoever has that module has PyTorch.
    for module in (module for word in HOMES if word in words for module in HOMES[word]):
        import_module(f"posterity.{module}")
    loaded = from_tree(tree, own)
    if not isinstance(loaded, Posterior):
        from posterity._estimators.fitted import Fitted

        if not isinstance(loaded, Fitted):
            raise TypeError(f"it holds a {type(loaded).__name__}")
    return loaded
