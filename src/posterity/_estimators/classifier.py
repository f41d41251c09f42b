"""The classifier."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from posterity._errors import PosterityError
from posterity._estimators.base import TableEstimator, unchanged
from posterity._families import Bernoulli, Categorical
from posterity._methods.base import Method
from posterity._predictive import Predictive, transform


class BayesianClassifier(ClassifierMixin, TableEstimator):
    """A Bayesian neural network for class labels, with scikit-learn's conventions.

    The arguments and attributes are those of `BayesianRegressor`, without `likelihood` and
    `conformal`.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
    """

    classes_: np.ndarray

    def __init__(
        self,
        method: Method | str = "auto",
        effort: str = "default",
        random_state: Any = 0,
        *,
        network: Any = None,
        categorical: Sequence[Any] | None = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.method = method
        self.effort = effort
        self.random_state = random_state
        self.network = network
        self.categorical = categorical
        self.workers = workers
        self.progress = progress

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        executor: Any = None,
    ) -> Self:
        """Fit labels of any type. The options are `posterity.fit`'s."""
        frame, weight = self._begin(X, y, sample_weight)
        labels = column_or_1d(np.asarray(y), warn=True)
        if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
            raise PosterityError("The labels mix text and numbers. Make them all text.")
        labels = np.array(labels.tolist()) if labels.dtype == object else labels
        check_classification_targets(labels)
        used = weight > 0
        classes, codes = np.unique(labels, return_inverse=True)
        if np.ptp(codes[used]) == 0:
            raise PosterityError(
                f"The target has only one class, {str(labels[used][0])!r}, so there is nothing "
                "to tell apart. Check that it is the right column."
            )
        self.posterior_ = self._infer(
            Bernoulli() if len(classes) == 2 else Categorical(len(classes)),
            self._learn_columns(frame if used.all() else frame[used]),
            codes[used, None],
            self._seed(),
            sample_weight=weight[used],
            checkpoint=checkpoint,
            executor=executor,
        )
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior probability of each class, shaped (rows, classes)."""
        return self.predict_dist(X).probs

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _in_target_units(self, pred: Predictive, features: np.ndarray) -> Predictive:
        return transform(pred, unchanged, classes=self.classes_)
