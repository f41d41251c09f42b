"""The regressor."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from posterity._encoding.rows import numeric
from posterity._errors import PosterityError, warn
from posterity._estimators import recipe, target, widening
from posterity._estimators.base import TableEstimator
from posterity._families import Likelihood, LocationScale, StudentT
from posterity._methods.base import Method
from posterity._predictive import Predictive, conformal_scores, transform, with_conformal

_CHECKED_ROWS = 1000


class BayesianRegressor(RegressorMixin, TableEstimator):
    """A Bayesian neural network for a numeric target, with scikit-learn's conventions.

    X is a pandas or Polars frame or an array, and may hold text, dates and empty cells.

    Args:
        method: The name of an inference method, or an object from `posterity.methods`.
        effort: `"quick"`, `"default"` or `"thorough"`: how long a method given by name runs.
        random_state: The seed.
        likelihood: `"gaussian"`, `"student_t"`, `"lognormal"`, `"poisson"`,
            `"negative_binomial"`, or an object from `posterity.likelihoods`. In an object,
            numbers are in the target's units, and priors refer to the standardised target.
            `"auto"` is a Student-t that learns its tails and whose scale depends on the input; for
            a coarse score or over 20,000 rows, a Gaussian.
        network: An `MLP`, `Linear` or `HSGP` in place of the default network.
        categorical: Numeric columns to treat as categories.
        conformal: The share of rows to hold back for split-conformal intervals, which have a
            coverage guarantee. By default none.
        workers: Chains that run at once. By default, one for each core.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.

    Attributes:
        posterior_: The `Posterior`, over encoded columns and the standardised target.
        notes_: Sentences on what was done to the data.
    """

    _scaling: target.Scaling
    _slopes: np.ndarray | None
    _conformal_scores: np.ndarray | None
    _target_names: list[str] | None

    def __init__(
        self,
        method: Method | str = "auto",
        effort: str = "default",
        random_state: Any = 0,
        *,
        likelihood: Likelihood | str = "auto",
        network: Any = None,
        categorical: Sequence[Any] | None = None,
        conformal: float | None = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.method = method
        self.effort = effort
        self.random_state = random_state
        self.likelihood = likelihood
        self.network = network
        self.categorical = categorical
        self.conformal = conformal
        self.workers = workers
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        executor: Any = None,
    ) -> Self:
        """Fit one target, or several as the columns of y. The options are `posterity.fit`'s."""
        frame, weight = self._begin(X, y, sample_weight)
        values = numeric("y", y, np.float64).reshape(len(frame), -1)
        seed = self._seed()
        held = self._calibration_rows(weight, seed)
        used = (weight > 0) & ~held
        rows = self._sized_for or int(used.sum())
        likelihood = recipe.default_likelihood(
            self.likelihood, values[used], rows, self.method, self.network
        )
        likelihood, self._scaling, cautions = target.prepare(values[used], weight[used], likelihood)
        features = self._learn_columns(frame if used.all() else frame[used])
        posterior = self._infer(
            likelihood,
            features,
            self._scaling.forward(values[used]),
            seed,
            sample_weight=weight[used],
            checkpoint=checkpoint,
            executor=executor,
        )
        widens = self.network is None and isinstance(likelihood, LocationScale)
        self._slopes = widening.slopes(posterior._belief, features) if widens else None
        self._target_names = [str(name) for name in y.columns] if hasattr(y, "columns") else None
        self._conformal_scores = None
        if isinstance(likelihood, StudentT):
            some = np.random.default_rng(0).permutation(len(features))[:_CHECKED_ROWS]
            pred = transform(posterior._belief.predict(features[some]), self._scaling.back)
            cautions += target.lopsided(pred, values[used][some], weight[used][some])
        for message in cautions:
            warn(message)
        self.notes_ += cautions
        self.posterior_ = posterior
        if held.any():
            self._conformal_scores = conformal_scores(self.predict_dist(frame[held]), values[held])
            self.notes_.append(f"{held.sum():,} rows were held back to calibrate the intervals.")
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean and, if asked, the standard deviation of a new observation."""
        pred = self.predict_dist(X)
        return (pred.mean, pred.std) if return_std else pred.mean

    def _calibration_rows(self, weight: np.ndarray, seed: int) -> np.ndarray:
        held = np.zeros(len(weight), bool)
        if self.conformal is None:
            return held
        share = self.conformal
        if not isinstance(share, float) or not 1 <= share * len(held) <= len(held) - 2:
            raise PosterityError(
                f"conformal is the share of rows to hold back, such as 0.2; got {share!r}, for "
                f"{len(held):,} rows."
            )
        if np.ptp(weight) > 0:
            raise PosterityError(
                "The conformal guarantee needs rows that count alike. Drop sample_weight or "
                "conformal."
            )
        held[np.random.default_rng(seed).permutation(len(held))[: int(share * len(held))]] = True
        return held

    def _in_target_units(self, pred: Predictive, features: np.ndarray) -> Predictive:
        if self._slopes is not None:
            widen = partial(widening.widened, self._support, self._slopes, self._scaling, features)
            pred = transform(pred, widen)
        pred = transform(pred, self._scaling.back, target_names=self._target_names)
        scores = self._conformal_scores
        return pred if scores is None else with_conformal(pred, scores)
