"""Classes, numbered from zero. The network gives a logit for each."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from posterity import _predictive
from posterity._encoding.rows import Dataset
from posterity._errors import PosterityError
from posterity._families.base import (
    Family,
    Likelihood,
    Link,
    Params,
    Support,
    refuse_rows,
    register,
)
from posterity._families.heads import Head, Heads
from posterity._jax import Array, jax, jnp
from posterity._specs import check_count


def check_labels(y: np.ndarray, classes: int | None) -> None:
    if y.shape[1] != 1:
        raise PosterityError(
            f"y has {y.shape[1]} columns, but classes need one label a row. "
            "For one-hot rows, pass y.argmax(axis=1)."
        )
    bad = ~Support.CLASSES.holds(y) | (y >= (classes or np.inf))
    need = "Labels must be whole numbers from 0" + (f" to {classes - 1}" if classes else "")
    refuse_rows(bad, y, need, "Number the classes from 0, or use BayesianClassifier.")


@dataclass(frozen=True)
class Classes(Family):
    classes: int | None = None

    support = Support.CLASSES

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.classes is not None:
            check_count("classes", self.classes, least=2)

    @property
    def _count(self) -> int:
        if self.classes is None:
            raise PosterityError(
                f"The number of classes is unknown. Pass {self.public.__name__}(classes=...)."
            )
        return self.classes

    def check(self, y: np.ndarray) -> None:
        check_labels(y, self.classes)

    def fitted_to(self, dataset: Dataset) -> Family:
        super().fitted_to(dataset)
        if self.classes is not None:
            return self
        largest = int(max(piece.y.max() for piece in dataset.pieces()))
        return replace(self, classes=max(2, largest + 1))


@dataclass(frozen=True)
class Categorical(Likelihood):
    """y is one of 0, ..., classes − 1, with probabilities softmax(logits).

    Args:
        classes: Their number. By default, the largest training label plus one.
    """

    classes: int | None = None


@register("categorical", "likelihood.Categorical")
@dataclass(frozen=True)
class CategoricalFamily(Classes, Categorical):
    link = Link.SOFTMAX

    def heads(self, targets: int) -> Heads:
        return Heads(Head("logits", self._count, sd=3.0, weight_sd=2.0))

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        chosen = jnp.arange(len(outputs))[:, None] == y
        return (jnp.where(chosen, outputs, 0).sum(0) - jax.nn.logsumexp(outputs, axis=0))[None]

    def mean(self, outputs: Array, params: Params) -> Array:
        return jax.nn.softmax(outputs, axis=0)

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        root = jnp.exp(jax.nn.log_softmax(outputs) / 2)
        return jnp.diag(root) - jnp.outer(root**2, root)

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.Categorical(log_softmax(outputs, axis=-1))
