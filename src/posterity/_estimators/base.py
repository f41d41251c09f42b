"""What the regressor and the classifier share."""

import os
import warnings
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from posterity._checks import verdict
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.support import Support
from posterity._encoding.encoder import Encoder
from posterity._encoding.rows import float_dtype, row_weights
from posterity._errors import PosterityError, PosterityWarning
from posterity._estimators import recipe
from posterity._families import Likelihood
from posterity._io import storage, tables
from posterity._model.model import Model
from posterity._posterior.posterior import Posterior
from posterity._predictive import Predictive, transform
from posterity._workflow.fit import fit

if TYPE_CHECKING:
    from posterity._posterior.laplace import LaplacePosterior


class TableEstimator(BaseEstimator):
    method: Any
    effort: str
    random_state: Any
    network: Any
    categorical: Any
    workers: int | None
    progress: bool | None

    posterior_: Posterior
    notes_: list[str]
    _encoder: Encoder
    _support: Support
    _summary: dict[str, Any] | None
    """What the command line measured at fit time, for the report; saved with the model."""
    _sized_for: int | None = None
    """The rows that choose the model, where a fit on some rows stands in for one on all."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def predict_dist(self, X: Any) -> Predictive:
        """The whole predictive distribution of each row, in the target's own units."""
        return self._encoded_prediction(X)[1]

    def diagnose(self, X: Any = None, y: Any = None) -> Diagnosis:
        """Whether to trust the fit. Sharper when given rows that it was not trained on."""
        check_is_fitted(self)
        if X is None and y is None:
            return self.posterior_.diagnose()
        if X is None or y is None:
            raise PosterityError("Pass held-out X and y together, or neither.")
        features, pred = self._encoded_prediction(X)
        return verdict.assess_held_out(self.posterior_.diagnose(), pred, features, y)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically, for `posterity.load` and the command line."""
        from posterity._estimators.saving import estimator_state

        check_is_fitted(self)
        storage.write(path, estimator_state(self))

    def _in_target_units(self, pred: Predictive, features: np.ndarray) -> Predictive:
        raise NotImplementedError

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _begin(self, X: Any, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, np.ndarray]:
        """Forget any earlier fit; return the checked table and its row weights."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        if y is None:
            raise PosterityError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        frame, target = as_table(X), np.asarray(y)
        if target.ndim == 0 or len(target) != len(frame):
            raise PosterityError(
                f"X has {len(frame)} rows but y has shape {target.shape}. Give one target a row."
            )
        if empty := int(pd.isna(target).reshape(len(frame), -1).any(axis=1).sum()):
            raise PosterityError(
                f"The target is empty (NaN) in {empty:,} of {len(frame):,} rows. Drop those rows."
            )
        return frame, row_weights(sample_weight, len(frame))

    def _learn_columns(self, frame: pd.DataFrame) -> np.ndarray:
        categorical = () if self.categorical is None else self.categorical
        self._encoder = Encoder.fit(frame, categorical=categorical)
        self._summary = None
        self.notes_ = list(self._encoder.notes)
        self._set_input_attributes()
        features = self._encoder.transform(frame)
        self._support = Support.of(features)
        return features

    def _set_input_attributes(self) -> None:
        self.n_features_in_ = len(self._encoder.inputs)
        if self._encoder.named:
            self.feature_names_in_ = np.array(self._encoder.inputs, dtype=object)

    def _infer(
        self, likelihood: Likelihood, features: np.ndarray, y: np.ndarray, seed: int, **options: Any
    ) -> Posterior:
        outputs = sum(likelihood._heads(y.shape[1]).values())
        rows, width = self._sized_for or len(features), features.shape[1]
        network = self.network or recipe.default_network(rows, width, outputs, self.method)
        model = Model(network, likelihood, recipe.default_prior(self.method, network))
        method = recipe.default_method(self.method, self.effort, len(features))
        options |= {"seed": seed, "workers": self.workers, "progress": self.progress}
        if method._name != "laplace":
            return fit(model, features, y, method=method, **options)
        # At the mode the noise is too small, by as much as the network overfits. The evidence
        # mends that, and the mended fit is judged afresh.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This fit failed", PosterityWarning)
            at_mode = fit(model, features, y, method=method, **options)
        return cast("LaplacePosterior", at_mode).calibrate()

    def _encoded_prediction(self, X: Any) -> tuple[np.ndarray, Predictive]:
        check_is_fitted(self)
        frame = as_table(X)
        if not hasattr(X, "columns") and frame.shape[1] != self.n_features_in_ and _unnamed(frame):
            raise PosterityError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the training columns, in order."
            )
        features = self._encoder.transform(frame).astype(float_dtype(), copy=False)
        pred = self._in_target_units(self.posterior_._belief.predict(features), features)
        outside = partial(_outside, self._support, features, self._encoder.unseen(features))
        return features, transform(pred, unchanged, outside=outside, index=frame.index)


def unchanged(parts: list[Any], rows: slice) -> list[Any]:
    return parts


def _outside(support: Support, features: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    return support.outside(features) | unseen


def _unnamed(frame: pd.DataFrame) -> bool:
    return isinstance(frame.columns, pd.RangeIndex)


def as_table(X: Any) -> pd.DataFrame:
    """A frame with rows and columns. Plain arrays get scikit-learn's usual checks."""
    if isinstance(X, np.ndarray):
        X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    frame = tables.as_frame(X)
    if frame.empty:
        raise PosterityError(f"X has shape {frame.shape}. Pass at least one row and one column.")
    return frame
