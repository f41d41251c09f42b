"""What the regressor and the classifier share: scikit-learn's conventions round a `Fitted`."""

import inspect
import os
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from posterity._checks import verdict
from posterity._checks.diagnosis import Diagnosis
from posterity._encoding.rows import row_weights
from posterity._encoding.targets import read_limits
from posterity._engine.checkpoint import kept_to_the_end
from posterity._errors import PosterityError
from posterity._estimators import checking, trial
from posterity._estimators.drift import drift_of
from posterity._estimators.fitted import Fitted
from posterity._estimators.fitting import fit_table
from posterity._estimators.labelled import Labelled, target_frame
from posterity._estimators.settings import Settings
from posterity._io import tables
from posterity._pairing import warn_if_reordered
from posterity._posterior.posterior import Posterior
from posterity._predictive import Predictive, censoring_of


class TableEstimator(BaseEstimator):
    _record: Fitted

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_record")

    @property
    def posterior_(self) -> Posterior:
        check_is_fitted(self)
        return self._record.posterior

    @posterior_.setter
    def posterior_(self, posterior: Posterior) -> None:
        self._record = replace(self._record, posterior=posterior)

    def predict_dist(self, X: Any) -> Predictive:
        """The whole predictive distribution of each row, in the target's own units."""
        frame = self._new_rows(X)
        return self._record.predict(frame)

    def diagnose(self, X: Any = None, y: Any = None) -> Diagnosis:
        """Whether to trust the fit. Sharper when given rows that it was not trained on."""
        return self._diagnose(X, y)

    def drift(self, X: Any) -> pd.DataFrame:
        """Which columns of new rows have moved from the training rows. It needs no target.

        The result has a row for each column that the model uses, the most changed first:

        - `drifted`: the change is both too large for chance and large enough to matter. Later
          dates and new groups do not count.
        - `changed`: the share of the values that would have to move to restore the training mix.
        - `shift`: the move of the mean, in training sds.
        - `new`: the share of rows with a new level, or a value beyond the training range.
        - `empty`, `empty_before`: the share of empty cells, here and in training.

        `attrs["outside"]` is the share of the rows that lie outside the training data.
        `attrs["predictions"]` gives, for each target or class, the average prediction here
        (`mean`) and in training (`mean_before`), and their gap in training sds (`shift`).
        """
        frame = self._new_rows(X)
        return drift_of(self._record, frame)

    def to_onnx(
        self, path: str | os.PathLike[str], level: float | None = 0.9, *, levels_from: Any = None
    ) -> None:
        """Write the whole model as an ONNX file, which needs only an ONNX runtime to predict.

        It has one input for each column that the model uses, and the outputs `mean`, `lower` and
        `upper`, or `probs`. Numbers and booleans are doubles, with NaN for an empty cell. Dates
        are doubles too: days since 1970-01-01. Categories are text, with "" for an empty cell.

        Args:
            path: Where to write it.
            level: The mass of the interval. With None the file gives the mean alone, far faster.
            levels_from: For a loaded model, a table that has its rare levels, whose text a model
                file does not keep.
        """
        check_is_fitted(self)
        rows = None if levels_from is None else as_table(levels_from)
        self._record.to_onnx(path, level, rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically, for `posterity.load` and the command line."""
        check_is_fitted(self)
        self._record.save(path)

    @classmethod
    def _around(cls, record: Fitted) -> Self:
        arguments = record.settings.arguments()
        return cls(**{n: arguments[n] for n in inspect.signature(cls).parameters})._adopt(record)

    def _adopt(self, record: Fitted) -> Self:
        self._record, self.notes_ = record, list(record.notes)
        self.n_features_in_ = len(record.encoder.inputs)
        if record.encoder.named:
            self.feature_names_in_ = np.array(record.encoder.inputs, dtype=object)
        if record.classes is not None:
            self.classes_ = record.classes
        return self

    def _settings(self) -> Settings:
        arguments = self.get_params(deep=False)
        seed = arguments.pop("random_state")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return Settings(seed=int(seed), **arguments)

    def _diagnose(self, X: Any, y: Any, right: Any = None, left: Any = None) -> Diagnosis:
        check_is_fitted(self)
        if all(given is None for given in (X, y, right, left)):
            return self._record.diagnose()
        if X is None or y is None:
            raise PosterityError("Pass held-out X and y together, or neither.")
        return checking.diagnose(
            self._record, self._labelled(self._new_rows(X), y, None, right, left)
        )

    def _labelled(
        self, X: Any, y: Any, sample_weight: Any = None, right: Any = None, left: Any = None
    ) -> Labelled:
        if y is None:
            raise PosterityError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        frame = as_table(X)
        warn_if_reordered(
            X, y=y, sample_weight=sample_weight, right_censored=right, left_censored=left
        )
        weight = None if sample_weight is None else row_weights(sample_weight, len(frame))
        targets = target_frame(y, frame.index, censored=right is not None or left is not None)
        censoring = censoring_of(right, left, targets.shape)
        if not is_classifier(self):
            targets, censoring = read_limits(targets, censoring)
        return Labelled(frame, targets, is_classifier(self), weight, censoring)

    def _fit(
        self, table: Labelled, checkpoint: str | os.PathLike[str] | None, executor: Executor | None
    ) -> Self:
        for name in [name for name in vars(self) if name.endswith("_") or name == "_record"]:
            delattr(self, name)
        with kept_to_the_end():
            record = fit_table(self._settings(), table, checkpoint=checkpoint, executor=executor)
            record = trial.with_tests(record, table, executor=executor)
        record.encoder.warn_of_unused_text()
        verdict.announce(record.diagnose())
        return self._adopt(record)

    def _new_rows(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        frame = as_table(X)
        unnamed = not hasattr(X, "columns") and isinstance(frame.columns, pd.RangeIndex)
        if unnamed and frame.shape[1] != self.n_features_in_:
            raise PosterityError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the training columns, in order."
            )
        return frame


def as_table(X: Any) -> pd.DataFrame:
    """A frame with rows and columns. Plain arrays get scikit-learn's usual checks."""
    if isinstance(X, np.ndarray):
        X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    frame = tables.as_frame(X)
    if frame.empty:
        raise PosterityError(f"X has shape {frame.shape}. Pass at least one row and one column.")
    return frame
