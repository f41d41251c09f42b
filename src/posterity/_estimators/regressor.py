"""The regressor."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.base import RegressorMixin

from posterity._checks.diagnosis import Diagnosis
from posterity._estimators.base import TableEstimator
from posterity._estimators.settings import Column
from posterity._families import Likelihood
from posterity._methods.base import Method


class BayesianRegressor(RegressorMixin, TableEstimator):
    """A Bayesian neural network for a numeric target, with scikit-learn's conventions.

    X is a pandas or Polars frame or an array, and may hold text, dates and empty cells.

    Args:
        method: The name of an inference method, or an object from `posterity.methods`.
        effort: `"quick"`, `"default"` or `"thorough"`: how long a method given by name runs.
        random_state: The seed.
        likelihood: `"mixture"`, `"gaussian"`, `"student_t"`, `"positive_mixture"`, `"lognormal"`,
            `"gamma"`, `"hurdle"`, `"beta"`, `"poisson"`, `"negative_binomial"`,
            `"zero_inflated"`, `"binomial"`, or an object from `posterity.likelihoods`. In an
            object, numbers are in the target's units, and priors refer to the standardised target.
            `"auto"` chooses from the target's values.
        network: An `MLP`, `Linear` or `HSGP` in place of the default network.
        categorical: Numeric columns to treat as categories.
        conformal: The share of rows to hold back for split-conformal intervals, which have a
            coverage guarantee. By default none.
        workers: Chains that run at once. By default, one for each core.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.
        exposure: The column of X to which a count or a cost is proportional, such as years at
            risk. It is not an input.
        groups: The column or columns of X that name groups, such as schools. An unseen group
            gets an effect drawn from the spread of the others.
        time: The column of X that holds the date or time. Uncertainty grows beyond its last value.
        trials: The column of X that holds each row's number of trials, if y counts the successes.
        monotonic_cst: The columns with which the mean may only rise (1) or only fall (-1), such as
            `{"age": 1, "discount": -1}`. It holds in every draw, at any input.

    Attributes:
        posterior_: The `Posterior`, over encoded columns and the standardised target.
        notes_: Sentences on what was done to the data.
    """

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
        exposure: Column | None = None,
        groups: Column | Sequence[Column] | None = None,
        time: Column | None = None,
        trials: Column | None = None,
        monotonic_cst: Mapping[Any, int] | Sequence[int] | None = None,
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
        self.exposure = exposure
        self.groups = groups
        self.time = time
        self.trials = trials
        self.monotonic_cst = monotonic_cst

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
        right_censored: Any = None,
        left_censored: Any = None,
    ) -> Self:
        """Fit one target, or several as the columns of y. The options are `posterity.fit`'s.

        `right_censored` and `left_censored` are true for the rows whose real value is only known
        to be above, or below, y.
        """
        table = self._labelled(X, y, sample_weight, right_censored, left_censored)
        return self._fit(table, checkpoint, executor)

    def diagnose(
        self, X: Any = None, y: Any = None, *, right_censored: Any = None, left_censored: Any = None
    ) -> Diagnosis:
        """Whether to trust the fit. Sharper when given rows that it was not trained on."""
        return self._diagnose(X, y, right_censored, left_censored)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean and, if asked, the standard deviation of a new observation."""
        pred = self.predict_dist(X)
        return (pred.mean, pred.std) if return_std else pred.mean
