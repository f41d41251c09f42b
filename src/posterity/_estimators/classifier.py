"""The classifier."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from posterity._estimators.base import TableEstimator
from posterity._estimators.settings import Column
from posterity._findings import Reader
from posterity._findings.tables import OrderUnused
from posterity._methods.base import Method


class BayesianClassifier(ClassifierMixin, TableEstimator):
    """A Bayesian neural network for class labels, with scikit-learn's conventions.

    The arguments and attributes are those of `BayesianRegressor`, without `likelihood`, `exposure`
    and `trials`. Here `conformal` gives `prediction_set` its guarantee. `monotonic_cst` is about
    the chance of the later classes: it serves two classes, or ordered ones.

    Args:
        order: Every class, from lowest to highest, if they are ordered.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns: `order`, or else sorted.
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
        order: Sequence[Any] | None = None,
        conformal: float | None = None,
        groups: Column | Sequence[Column] | None = None,
        time: Column | None = None,
        monotonic_cst: Mapping[Any, int] | Sequence[int] | None = None,
    ) -> None:
        self.method = method
        self.effort = effort
        self.random_state = random_state
        self.network = network
        self.categorical = categorical
        self.workers = workers
        self.progress = progress
        self.order = order
        self.conformal = conformal
        self.groups = groups
        self.time = time
        self.monotonic_cst = monotonic_cst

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
        table = self._labelled(X, y, sample_weight)
        labels = column_or_1d(np.asarray(y), warn=True)
        check_classification_targets(
            np.array(labels.tolist()) if labels.dtype == object else labels
        )
        self._fit(table, checkpoint, executor)
        if self.order is not None or len(self.classes_) < 3 or not (order := _declared_order(y)):
            return self
        record, unused = self._record, OrderUnused(order=order)
        note = unused.sentence(Reader("estimator"))
        return self._adopt(
            replace(record, findings=(*record.findings, unused), notes=(*record.notes, note))
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior probability of each class, shaped (rows, classes)."""
        return self.predict_dist(X).probs

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def _declared_order(y: Any) -> list[str]:
    """The classes of an ordered pandas `Categorical`; none for any other target."""
    dtype = y.dtypes.iloc[0] if isinstance(y, pd.DataFrame) else getattr(y, "dtype", None)
    ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    return list(map(str, dtype.categories)) if ordered else []  # type: ignore[union-attr]
