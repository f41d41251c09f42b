"""Likelihoods for classes, numbered from zero. The network gives logits."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import log_expit, log_softmax

from posterity import _predictive
from posterity._encoding.rows import Dataset
from posterity._errors import PosterityError
from posterity._families.base import Likelihood, Params, refuse_rows
from posterity._specs import check_count, saved_as


def _check_labels(y: np.ndarray, classes: int | None) -> None:
    if y.shape[1] != 1:
        raise PosterityError(
            f"y has {y.shape[1]} columns, but classes need one label a row. "
            "For one-hot rows, pass y.argmax(axis=1)."
        )
    bad = (y < 0) | (y != np.round(y)) | (y >= (classes or np.inf))
    need = "Labels must be whole numbers from 0" + (f" to {classes - 1}" if classes else "")
    refuse_rows(bad, y, need, "Number the classes from 0, or use BayesianClassifier.")


@saved_as("likelihood.Bernoulli")
@dataclass(frozen=True)
class Bernoulli(Likelihood):
    """y is 0 or 1, with P(1) = sigmoid(logits) from one output."""

    _classifies: ClassVar[bool] = True

    def _heads(self, targets: int) -> dict[str, int]:
        return {"logits": 1}

    def _check(self, y: np.ndarray) -> None:
        _check_labels(y, 2)

    def _log_prob(self, outputs: Array, y: Array, params: Params) -> Array:
        return jax.nn.log_sigmoid((2 * y - 1) * outputs)[0]

    def _mean(self, outputs: Array, params: Params) -> Array:
        return jax.nn.sigmoid(jnp.concatenate([-outputs, outputs]))

    def _fisher_root(self, outputs: Array, params: Params) -> Array:
        return jnp.diag(jnp.sqrt(jax.nn.sigmoid(outputs) * jax.nn.sigmoid(-outputs)))

    def _component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.Categorical(log_expit(np.concatenate([-outputs, outputs], axis=-1)))


@saved_as("likelihood.Categorical")
@dataclass(frozen=True)
class Categorical(Likelihood):
    """y is one of 0, ..., classes − 1, with probabilities softmax(logits).

    Args:
        classes: Their number. By default, the largest training label plus one.
    """

    classes: int | None = None
    _classifies: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.classes is not None:
            check_count("classes", self.classes, least=2)

    def _heads(self, targets: int) -> dict[str, int]:
        if self.classes is None:
            raise PosterityError("The number of classes is unknown. Pass Categorical(classes=...).")
        return {"logits": self.classes}

    def _check(self, y: np.ndarray) -> None:
        _check_labels(y, self.classes)

    def _fitted_to(self, dataset: Dataset) -> Likelihood:
        super()._fitted_to(dataset)
        if self.classes is not None:
            return self
        return Categorical(max(2, 1 + int(max(piece.y.max() for piece in dataset.pieces()))))

    def _log_prob(self, outputs: Array, y: Array, params: Params) -> Array:
        chosen = jnp.arange(len(outputs))[:, None] == y
        return jnp.where(chosen, outputs, 0).sum(0) - jax.nn.logsumexp(outputs, axis=0)

    def _mean(self, outputs: Array, params: Params) -> Array:
        return jax.nn.softmax(outputs, axis=0)

    def _fisher_root(self, outputs: Array, params: Params) -> Array:
        root = jnp.exp(jax.nn.log_softmax(outputs) / 2)
        return jnp.diag(root) - jnp.outer(root**2, root)

    def _component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.Categorical(log_softmax(outputs, axis=-1))
