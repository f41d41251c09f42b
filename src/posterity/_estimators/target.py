"""A target on its way to the model's units, and its predictions on their way back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from posterity import _families as likelihoods
from posterity import _predictive
from posterity._encoding.rows import Rows
from posterity._encoding.targets import point_mass
from posterity._encoding.targets import resolution as recorded_step
from posterity._errors import PosterityError
from posterity._estimators.labelled import Labelled
from posterity._families import Likelihood, LocationScale
from posterity._findings import Finding, warning
from posterity._io.tables.names import listed, shown
from posterity._predictive import Component


@dataclass(frozen=True, eq=False)
class Scaling:
    """The model sees (y − shift) / factor, or the same of log y."""

    shift: np.ndarray
    factor: np.ndarray
    log: bool = False

    def forward(self, rows: Rows) -> Rows:
        return replace(
            rows, y=((np.log(rows.y) if self.log else rows.y) - self.shift) / self.factor
        )

    def back(self, parts: list[Component]) -> list[Component]:
        restored: list[Any] = [part.affine(self.shift, self.factor) for part in parts]
        if self.log:
            return [_predictive.LogNormal(p.loc, p.scale, p.loc_sd) for p in restored]
        return restored


def standardised(likelihood: Likelihood, rows: Rows) -> tuple[Likelihood, Scaling]:
    """The likelihood in the model's units, and the scaling that leads there."""
    y, weight, targets = rows.y, rows.weight, rows.y.shape[1]
    if not isinstance(likelihood, LocationScale):
        return likelihood, Scaling(np.zeros(targets), np.ones(targets))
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
    return likelihood, Scaling(shift, factor, log)


def point_masses(likelihood: Likelihood, y: np.ndarray) -> list[Finding]:
    masses = map(point_mass, y.T) if isinstance(likelihood, LocationScale) else ()
    return [warning("point_mass", value=mass[0], share=mass[1]) for mass in masses if mass]


def classes_of(table: Labelled, order: Sequence[Any] | None) -> np.ndarray:
    """The labels in the order of the probabilities: as given, or else sorted."""
    labels = np.asarray(table.target)
    if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
        raise PosterityError("The labels mix text and numbers. Make them all text.")
    if len(used := pd.unique(labels[table.weights > 0])) == 1:
        raise PosterityError(
            f"The target has only one class, {shown(used[0])}, so there is nothing to tell apart. "
            "Check that it is the right column."
        )
    found = np.unique(np.array(labels.tolist()) if labels.dtype == object else labels)
    if order is None:
        return found
    if np.ndim(order) != 1 or len(set(order)) < len(order):
        raise PosterityError(f"order lists each class once, from lowest to highest; got {order!r}.")
    classes = np.array(list(order))
    if lacking := [label for label in found.tolist() if label not in classes.tolist()]:
        raise PosterityError(
            f"The target holds {listed(lacking)}, which the order ({listed(list(order), 20)}) "
            "lacks. List every class, spelt and typed as in the target."
        )
    return classes


def codes(table: Labelled, classes: np.ndarray) -> np.ndarray:
    """(rows, 1): each label's place among the classes."""
    return pd.Index(classes).get_indexer(table.target)[:, None].astype(float)
