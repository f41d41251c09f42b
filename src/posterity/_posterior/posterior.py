"""The posterior that `fit` returns."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from posterity._beliefs.base import Belief, at_exposure, on_rows_or_one
from posterity._beliefs.draws import Draws
from posterity._checks import verdict
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.run import Run
from posterity._codec import Tagged, to_tree
from posterity._encoding.rows import Dataset, Rows, inputs, log_exposure
from posterity._errors import PosterityError, warn
from posterity._io import storage
from posterity._jax import Array
from posterity._posterior.arviz import data_tree
from posterity._predictive import Predictive


class Posterior:
    """What a fit learned. Immutable; made by `fit`, `laplace`, `stack` or `load`."""

    def __init__(
        self, belief: Belief, run: Run, diagnosis: Diagnosis, training: Dataset | None = None
    ) -> None:
        # The training rows serve `to_arviz` and `calibrate`. A model file never holds them.
        self._training = training
        self._belief, self._run, self._diagnosis = belief, run, diagnosis

    def __repr__(self) -> str:
        return f"<{type(self).__name__} by {self.method}: {self._diagnosis.verdict}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_training": None}

    @property
    def method(self) -> str:
        """The name of the method that ran; never `"auto"`."""
        return self._run.method

    @property
    def seconds(self) -> float:
        """The wall-clock time of the fit, compilation included."""
        return self._run.seconds

    def predict(self, X: Any, *, exposure: Any = None) -> Predictive:
        """The distribution of a new observation at each row of X, at its exposure or else at 1."""
        # Predictions are lazy, so they must not see later changes to the caller's array.
        pred = self._belief.predict(inputs(X, self._belief.input_shape).copy())
        return self._exposed(pred, exposure)

    def diagnose(
        self,
        X: Any = None,
        y: Any = None,
        *,
        exposure: Any = None,
        right_censored: Any = None,
        left_censored: Any = None,
    ) -> Diagnosis:
        """Whether to trust this fit. Sharper when given rows that it was not trained on.

        With X alone, `rhat`, `ess` and `mixing` are those of the predictions at X. The keywords
        describe the rows, as in `fit`.
        """
        if X is None and y is None:
            return self._diagnosis
        if y is None and is_array(X):
            X = inputs(X, self._belief.input_shape)
            return verdict.at_inputs(self._diagnosis, self._belief, self._run, X)
        rows = self._rows(
            X, y, exposure=exposure, right_censored=right_censored, left_censored=left_censored
        )
        return verdict.on_held_out(self._diagnosis, self._belief, self._run, rows)

    def function(self, seed: int = 0) -> Callable[[Any], Array]:
        """One draw of the mean of y (for classes, their probabilities) as a JAX function.

        It takes rows, or a single example, and works under `jax.grad`, `jit` and `vmap`.
        """
        return on_rows_or_one(self._belief.function(seed), self._belief.input_shape)

    def draws(self) -> dict[str, np.ndarray]:
        """Weights, learned scales and noise by name, each shaped (chains, draws, ...)."""
        if not isinstance(belief := self._belief, Draws):
            raise PosterityError(
                f"A posterior by {self.method} holds no draws of one model's weights. "
                "Use predict(X).sample(n) or function(seed)."
            )
        if np.ptp(belief.chain_weights) > 0:
            warn(
                "These chains have unequal weights, which the draws do not show. Weight any "
                'summary by diagnose().chains["weight"].'
            )
        return belief.values()

    def to_arviz(
        self,
        X: Any = None,
        y: Any = None,
        *,
        exposure: Any = None,
        right_censored: Any = None,
        left_censored: Any = None,
    ) -> Any:
        """An `xarray.DataTree` for ArviZ, with `posterior` and the sampler's `sample_stats`.

        `log_likelihood` and `observed_data` are of X and y, by default the training rows. A loaded
        posterior has no rows, and leaves those groups out unless it is given them. Where the
        installed ArviZ is older than 1.0, the same groups come as its own `InferenceData`.
        """
        if not isinstance(belief := self._belief, Draws):
            raise PosterityError(
                f"A posterior by {self.method} holds no draws of one model's weights, which is "
                "what ArviZ reads. Fit with a sampler, or export the members of a stack one by one."
            )
        if np.ptp(belief.chain_weights) > 0:
            raise PosterityError(
                "These chains have unequal weights, and ArviZ would count them equally. "
                "Export the posterior that was stacked."
            )
        if X is not None or y is not None:
            rows = self._rows(
                X, y, exposure=exposure, right_censored=right_censored, left_censored=left_censored
            )
            return data_tree(belief, self._run, rows)
        return data_tree(belief, self._run, self._training.whole() if self._training else None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically, for `posterity.load`."""
        storage.write(path, to_tree(self))

    def _exposed(self, pred: Predictive, exposure: Any) -> Predictive:
        if exposure is not None:
            self._belief.check_takes(exposure=True)
        return at_exposure(pred, log_exposure(exposure, len(pred)))

    def _rows(self, X: Any, y: Any, **by_row: Any) -> Rows:
        if X is None:
            raise PosterityError("X is missing. Pass X and y together.")
        rows = Dataset.of(X, y, **by_row).whole()
        if rows.offset is not None or rows.censoring is not None:
            exposure, censoring = rows.offset is not None, rows.censoring is not None
            self._belief.check_takes(exposure=exposure, censoring=censoring)
        return replace(rows, X=inputs(rows.X, self._belief.input_shape))

    def _saved_form(self) -> Tagged:
        return Tagged("Posterior", belief=self._belief, run=self._run, diagnosis=self._diagnosis)


def is_array(X: Any) -> bool:
    """Whether X holds inputs, rather than batches of inputs and targets."""
    if not isinstance(X, list | tuple) or not X:
        return hasattr(X, "shape")
    first = X[0]
    pair = isinstance(first, list | tuple) and len(first) == 2 and np.ndim(first[0]) > 0
    return not (pair or isinstance(first, Mapping))
