"""Fitted estimators to and from the tree that a model file holds."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from posterity import _specs as specs
from posterity._checks.support import Support
from posterity._encoding.encoder import Encoder
from posterity._errors import warn
from posterity._estimators.base import TableEstimator
from posterity._estimators.classifier import BayesianClassifier
from posterity._estimators.regressor import BayesianRegressor
from posterity._estimators.target import Scaling
from posterity._methods.base import Method
from posterity._methods.registry import as_method
from posterity._model.model import OwnCode
from posterity._posterior.posterior import posterior_from_state

_KINDS = {"regressor": BayesianRegressor, "classifier": BayesianClassifier}


def estimator_state(estimator: TableEstimator) -> dict[str, Any]:
    state = {
        "settings": {k: _setting(k, v) for k, v in estimator.get_params(deep=False).items()},
        "posterior": estimator.posterior_._to_state(),
        "encoder": estimator._encoder.to_state(),
        "support": estimator._support.to_state(),
        "notes": estimator.notes_,
        "summary": estimator._summary,
    }
    if isinstance(estimator, BayesianRegressor):
        return state | {
            "object": "regressor",
            "scaling": estimator._scaling.to_state(),
            "slopes": estimator._slopes,
            "conformal_scores": estimator._conformal_scores,
            "target_names": estimator._target_names,
        }
    return state | {"object": "classifier", "classes": estimator.classes_}


def estimator_from_state(state: Mapping[str, Any], own: OwnCode) -> TableEstimator:
    settings = {name: _restored(name, tree, own) for name, tree in state["settings"].items()}
    estimator = specs.choose("kind of model", state["object"], _KINDS)(**settings)
    estimator.posterior_ = posterior_from_state(state["posterior"], own)
    estimator._encoder = Encoder.from_state(state["encoder"])
    estimator._support = Support.from_state(state["support"])
    estimator.notes_, estimator._summary = state["notes"], state["summary"]
    estimator._set_input_attributes()
    if isinstance(estimator, BayesianRegressor):
        estimator._scaling = Scaling.from_state(state["scaling"])
        estimator._slopes = state["slopes"]
        estimator._conformal_scores = state["conformal_scores"]
        estimator._target_names = state["target_names"]
    else:
        estimator.classes_ = state["classes"]
    return estimator


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float | np.generic)


def _setting(name: str, value: Any) -> Any:
    """A constructor argument as a tree. These matter only when a loaded estimator is refitted."""
    if _is_plain(value) or specs.is_registered(value):
        return specs.to_tree(value)
    if isinstance(value, Method) and dataclasses.is_dataclass(value):
        options = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if lost := [key for key, option in options.items() if not _is_plain(option)]:
            warn(
                f"The method's option(s) {', '.join(lost)} cannot be saved. Predictions are "
                "unaffected; set them again before refitting the loaded estimator."
            )
        return {"name": value._name, "options": {k: v for k, v in options.items() if k not in lost}}
    if name == "categorical":
        return list(value)
    return None if name == "random_state" else "own"


def _restored(name: str, tree: Any, own: OwnCode) -> Any:
    if name == "method" and isinstance(tree, Mapping):
        return type(as_method(tree["name"]))(**tree["options"])
    if name == "categorical":
        return tree
    return own.need(name) if tree == "own" else specs.from_tree(tree)
