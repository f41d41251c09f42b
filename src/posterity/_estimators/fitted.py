"""A fitted table model: all that is needed to predict, judge and save it."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from posterity import _specs as specs
from posterity._beliefs.base import Belief, at_exposure
from posterity._checks import calibration, verdict
from posterity._checks.diagnosis import Diagnosis, judged
from posterity._checks.support import Support
from posterity._encoding.encoder import Encoder, column_names
from posterity._encoding.rows import float_dtype
from posterity._estimators.roles import Roles, log_exposure, typed
from posterity._estimators.settings import Settings
from posterity._estimators.widening import Widening
from posterity._families import Scaling
from posterity._findings import Finding
from posterity._io import storage
from posterity._model.model import OwnCode
from posterity._posterior.facades import posterior_from_state
from posterity._posterior.posterior import Posterior
from posterity._predictive import Component, Predictive, transform, with_conformal

if TYPE_CHECKING:
    from posterity._estimators.recipe import Choices


@dataclass(frozen=True, eq=False)
class Fitted:
    settings: Settings
    roles: Roles
    encoder: Encoder
    posterior: Posterior
    """Over encoded columns and the scaled target, at an exposure of one."""
    support: Support
    scaling: Scaling | None = None
    classes: np.ndarray | None = None
    target_names: list[str] | None = None
    findings: tuple[Finding, ...] = ()
    """About the table. The posterior's diagnosis has those about the inference."""
    notes: tuple[str, ...] = ()
    """What was done to the data."""
    conformal_scores: np.ndarray | None = None
    summary: Mapping[str, Any] | None = None
    """What the command line measured at fit time, for the report."""
    widening: Widening | None = None
    choices: "Choices | None" = None
    """What the recipe settled, for refits. A model file does not hold it."""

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

    def offset(self, frame: pd.DataFrame) -> np.ndarray | None:
        """The logarithm of each row's exposure."""
        if self.roles.exposure is None:
            return None
        (names, named), inputs = column_names(frame), self.encoder.inputs
        by_name = (named and self.encoder.named) or set(inputs) <= set(names)
        if not by_name and len(names) == len(inputs):
            frame = frame.set_axis(inputs, axis=1)
        return log_exposure(typed(frame, self.roles.exposure, self.encoder.conventions))

    def predict(self, frame: pd.DataFrame) -> Predictive:
        """In the target's own units, or with its labels, at each row's exposure."""
        return self.predict_encoded(frame, self.features(frame))

    def predict_encoded(self, frame: pd.DataFrame, features: np.ndarray) -> Predictive:
        pred = at_exposure(self.posterior._belief.predict(features), self.offset(frame))
        if self.widening is not None and self.scaling is not None:
            pred = transform(pred, partial(self.widening.widened, self.scaling, features))
        pred = transform(
            pred,
            _unchanged if self.scaling is None else self.scaling.back,
            classes=self.classes,
            target_names=self.target_names if self.classes is None else None,
            index=frame.index,
            outside=partial(_outside, self.support, features, self.encoder.unseen(features)),
        )
        scores = self.conformal_scores
        return pred if scores is None else with_conformal(pred, scores)

    def with_belief(self, belief: Belief) -> "Fitted":
        posterior = Posterior(belief, self.posterior._run, self.posterior.diagnose())
        return replace(self, posterior=posterior)

    def diagnose(self) -> Diagnosis:
        diagnosis = self.posterior.diagnose()
        # The table's findings judge the total on more rows, and in the target's own units.
        kept = [f for f in diagnosis.findings if not calibration.is_training_total(f)]
        diagnosis = judged(diagnosis, [*kept, *self.findings])
        return verdict.for_reader(diagnosis, "estimator")

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.write(path, self.to_state())

    def to_state(self) -> dict[str, Any]:
        return {
            "object": "regressor" if self.classes is None else "classifier",
            "settings": self.settings.to_state(),
            "roles": self.roles.to_state(),
            "encoder": self.encoder.to_state(),
            "posterior": self.posterior._to_state(),
            "support": self.support.to_state(),
            "scaling": self.scaling and self.scaling.to_state(),
            "classes": self.classes,
            "target_names": self.target_names,
            "findings": [finding.to_state() for finding in self.findings],
            "notes": list(self.notes),
            "conformal_scores": self.conformal_scores,
            "summary": self.summary,
            "widening": self.widening and asdict(self.widening),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], own: OwnCode) -> "Fitted":
        classifies = specs.choose("kind of model", state["object"], _CLASSIFIES)
        return cls(
            Settings.from_state(state["settings"], own),
            Roles.from_state(state.get("roles", {})),
            Encoder.from_state(state["encoder"]),
            posterior_from_state(state["posterior"], own),
            Support.from_state(state["support"]),
            None if classifies else Scaling.from_state(state["scaling"]),
            state["classes"] if classifies else None,
            state.get("target_names"),
            tuple(map(Finding.from_state, state.get("findings", ()))),
            tuple(state["notes"]),
            state.get("conformal_scores"),
            state["summary"],
            Widening.in_state(state),
        )


_CLASSIFIES = {"regressor": False, "classifier": True}


def record_of(model: object) -> Fitted | None:
    """The record itself, or a fitted estimator's."""
    return model if isinstance(model, Fitted) else getattr(model, "_record", None)


def _unchanged(parts: list[Component], rows: slice) -> list[Component]:
    return parts


def _outside(support: Support, features: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    return support.outside(features) | unseen
