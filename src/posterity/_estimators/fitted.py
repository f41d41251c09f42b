"""What every fitted table model is: rows in, a `Predictive` out.

Decisions, explanations, evaluation, the command line and the report use only this. `single.py` and
`stacked.py` hold the two kinds.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Self

import numpy as np
import pandas as pd

from posterity._checks import totals, verdict
from posterity._checks.diagnosis import Diagnosis, judged
from posterity._checks.extent import Extent
from posterity._codec import to_tree
from posterity._encoding.encoder import Encoder, column_names
from posterity._encoding.profile import Profile
from posterity._encoding.rows import float_dtype
from posterity._errors import require
from posterity._estimators.plan import FitPlan
from posterity._estimators.roles import Roles, log_exposure, typed
from posterity._estimators.settings import Settings
from posterity._findings import Finding
from posterity._io import storage
from posterity._io.tables.names import find_column
from posterity._posterior.posterior import Posterior
from posterity._predictive import Predictive


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted(ABC):
    settings: Settings
    roles: Roles
    encoder: Encoder
    support: Extent
    posterior: Posterior
    """It names the method and holds the diagnosis of the inference. Predict through `predict`,
    since the network's posterior may be only one member of the model."""
    plan: FitPlan | None = None
    """None for a stack, and for a file of format 1 or 2."""
    classes: np.ndarray | None = None
    target_names: list[str] | None = None
    findings: tuple[Finding, ...] = ()
    """About the table."""
    notes: tuple[str, ...] = ()
    """What was done to the data."""
    conformal_scores: np.ndarray | None = None
    summary: Mapping[str, Any] | None = None
    """What the command line measured at fit time, for the report."""
    profile: Profile | None = None
    """Of the training rows. None in a refit, and for a file of format 1 or 2."""

    def predict(self, frame: pd.DataFrame) -> Predictive:
        """In the target's own units, or with its labels, at each row's exposure."""
        return self.predict_encoded(frame, self.features(frame))

    @abstractmethod
    def predict_encoded(self, frame: pd.DataFrame, features: np.ndarray) -> Predictive:
        """The same, for a caller that has the frame's `features` already."""

    @abstractmethod
    def thinned(self, count: int, rng: np.random.Generator) -> Self:
        """The model as exactly `count` equally weighted draws of the whole function.

        Draw s is the same function in every prediction that the result makes.
        """

    def at_most(self, count: int, rng: np.random.Generator) -> Self:
        """The same without repeats, where the model is that few equally weighted draws already."""
        return self.thinned(count, rng)

    def for_a_search(self) -> Self:
        """With its members weighted to find the best row, and not to predict the typical one."""
        return self

    @property
    @abstractmethod
    def holds_draws(self) -> bool:
        """Whether its draws are stored, and so cheap. A Laplace posterior must make them."""

    @property
    @abstractmethod
    def targets(self) -> int:
        """How many columns it predicts."""

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each column that a prediction needs."""
        return self.encoder.kinds | ({self.roles.exposure: "number"} if self.roles.exposure else {})

    @property
    def encoders(self) -> list[Encoder]:
        """A stack has several."""
        return [self.encoder]

    def features(self, frame: pd.DataFrame) -> np.ndarray:
        return self.encoder.transform(frame).astype(float_dtype(), copy=False)

    def positions(self, frame: pd.DataFrame) -> dict[str, int]:
        """Where each column of `kinds` stands in a frame."""
        found = {name: at for one in self.encoders for name, at in one.positions(frame).items()}
        return found | {
            name: self._position(frame, name) for name in self.kinds if name not in found
        }

    def typed(self, frame: pd.DataFrame) -> dict[str, pd.Series]:
        """Those columns, each read as its kind."""
        return self.encoder.typed(frame, self.positions(frame), self.kinds)

    def _position(self, frame: pd.DataFrame, name: str) -> int:
        """Of a column that has a role, and that the encoder therefore leaves out."""
        (names, named), inputs = column_names(frame), self.encoder.inputs
        by_name = (named and self.encoder.named) or set(inputs) <= set(names)
        names = names if by_name or len(names) != len(inputs) else inputs
        return names.index(find_column(names, name))

    def offset(self, frame: pd.DataFrame) -> np.ndarray | None:
        """The logarithm of each row's exposure."""
        if (name := self.roles.exposure) is None:
            return None
        column = frame.iloc[:, [self._position(frame, name)]].set_axis([name], axis=1)
        return log_exposure(typed(column, name, self.encoder.conventions))

    def diagnose(self) -> Diagnosis:
        diagnosis = self.posterior.diagnose()
        # The table's findings judge the total on more rows, and in the target's own units.
        kept = [f for f in diagnosis.findings if not totals.is_of_training(f)]
        diagnosis = judged(replace(diagnosis, _taken=self._taken), [*kept, *self.findings])
        return verdict.for_reader(diagnosis, "estimator")

    @property
    def _taken(self) -> tuple[str, ...]:
        """The options that this fit has already, and that no remedy should suggest."""
        own = self.settings
        return (
            *(f"{name}={getattr(own, name)}" for name in ("likelihood", "effort")),
            f"method={self.posterior.method}",
            *([f"likelihood={self.plan.family.name}"] if self.plan else []),
            *(["conformal=0.2"] if own.conformal else []),
        )

    def to_onnx(
        self, path: str | os.PathLike[str], level: float | None, levels_from: pd.DataFrame | None
    ) -> None:
        require("onnx", extra="onnx", purpose="An export")
        # By name, since the export builds on every kind of fit and so lies above them.
        import_module("posterity._export.model").export(self, path, level, levels_from)

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.write(path, to_tree(self))


def record_of(model: object) -> Fitted | None:
    """The record itself, or a fitted estimator's."""
    return model if isinstance(model, Fitted) else getattr(model, "_record", None)
