"""A numeric target: which likelihood it gets, and the way to the model's units and back."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from posterity import _families as likelihoods
from posterity import _predictive
from posterity._encoding.targets import point_mass
from posterity._encoding.targets import resolution as recorded_step
from posterity._errors import PosterityError
from posterity._families import Likelihood, LocationScale
from posterity._predictive import Component, Predictive


@dataclass(frozen=True, eq=False)
class Scaling:
    """The model sees (y − shift) / factor, or the same of log y."""

    shift: np.ndarray
    factor: np.ndarray
    log: bool = False

    def forward(self, y: np.ndarray) -> np.ndarray:
        return ((np.log(y) if self.log else y) - self.shift) / self.factor

    def back(self, parts: list[Component], rows: slice) -> list[Component]:
        restored: list[Any] = [part.affine(self.shift, self.factor) for part in parts]
        if self.log:
            return [_predictive.LogNormal(p.loc, p.scale, p.loc_sd) for p in restored]
        return restored

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Scaling":
        return cls(**state)


def prepare(
    y: np.ndarray, weight: np.ndarray, likelihood: Likelihood
) -> tuple[Likelihood, Scaling, list[str]]:
    """For y (rows, targets): the likelihood in the model's units, the scaling, and warnings."""
    targets = y.shape[1]
    if likelihood._classifies:
        raise PosterityError(
            f"{type(likelihood).__name__} is a likelihood for classes. Use BayesianClassifier."
        )
    likelihood._check(y)
    if not isinstance(likelihood, LocationScale):
        return likelihood, Scaling(np.zeros(targets), np.ones(targets)), []
    if (constant := np.ptp(y, axis=0) == 0).any():
        raise PosterityError(
            f"The target is {y[0][constant][0]:g} in every row (n_samples={len(y)}), so there is "
            "nothing to learn and no noise to measure. Check that it is the right column."
        )
    log = isinstance(likelihood, likelihoods.LogNormal)
    values = np.log(y) if log else y
    shift = np.average(values, axis=0, weights=weight)
    factor = np.sqrt(np.average((values - shift) ** 2, axis=0, weights=weight))

    noise_sd: Any = likelihood.noise_sd
    if isinstance(noise_sd, float | tuple):
        noise_sd = likelihood._constants(targets)["noise_sd"] / factor
    resolution = likelihood._constants(targets)["resolution"]
    if not resolution.any():
        resolution = np.array([recorded_step(column) for column in y.T])
        if log:
            resolution /= np.median(y, axis=0)
    # Below this, noise is lost in the rounding of single precision.
    resolution = np.maximum(resolution / factor, 1e-4)
    likelihood = likelihoods.Gaussian() if log else likelihood
    likelihood = replace(likelihood, noise_sd=noise_sd, resolution=resolution)
    return likelihood, Scaling(shift, factor, log), _point_masses(y)


def _point_masses(y: np.ndarray) -> list[str]:
    return [
        f"The target is exactly {mass[0]:g} in {mass[1]:.0%} of the rows. A continuous likelihood "
        "cannot hold such a point mass, so intervals near it are unreliable. Classify "
        f"'is it {mass[0]:g}?' and fit the other rows apart, or use a likelihood for counts."
        for mass in map(point_mass, y.T)
        if mass
    ]


def lopsided(pred: Predictive, y: np.ndarray, weight: np.ndarray) -> list[str]:
    """Warn where outliers on one side part the average of y from the centre of a Student-t."""
    errors = y - pred.mean.reshape(y.shape)
    bias = np.average(errors, axis=0, weights=weight)
    spread = np.sqrt(np.average((errors - bias) ** 2, axis=0, weights=weight))
    rows = weight.sum() ** 2 / np.sum(weight**2)
    return [
        f"The noise has a long tail on one side. Predictions follow the bulk of the rows, so "
        f"`mean` is {abs(offset):.3g} too {'low' if offset > 0 else 'high'} on average, and "
        "`std` understates the outliers. For totals, use the lognormal likelihood, or "
        "likelihoods.Gaussian(), whose noise is constant."
        for offset in bias[np.abs(bias) > spread * max(4 / np.sqrt(rows), 0.1)]
    ]
