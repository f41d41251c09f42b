"""A model fitted once, to one encoding of a table."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from posterity import _specs as specs
from posterity._beliefs.base import Belief, at_exposure
from posterity._beliefs.draws import Draws
from posterity._checks.support import Support
from posterity._encoding.encoder import Encoder
from posterity._estimators.fitted import Fitted
from posterity._estimators.roles import Roles
from posterity._estimators.settings import Settings
from posterity._estimators.widening import Widening
from posterity._families import Scaling
from posterity._findings import Finding
from posterity._model.model import OwnCode
from posterity._posterior.facades import posterior_from_state
from posterity._posterior.posterior import Posterior
from posterity._predictive import Component, Predictive, transform, with_conformal


@dataclass(frozen=True, eq=False, kw_only=True)
class SingleFit(Fitted):
    """Its posterior is over encoded columns and the scaled target, at an exposure of one."""

    scaling: Scaling | None = None
    widening: Widening | None = None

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

    def with_belief(self, belief: Belief) -> Self:
        posterior = Posterior(belief, self.posterior._run, self.posterior.diagnose())
        return replace(self, posterior=posterior)

    def chains(self) -> list[Self]:
        """The model with each of the network's chains, or ensemble members, alone."""
        belief = self.posterior._belief
        return list(map(self.with_belief, belief.parts())) if isinstance(belief, Draws) else []

    def thinned(self, count: int, rng: np.random.Generator) -> Self:
        return self.with_belief(self.posterior._belief.thinned(count, rng))

    def at_most(self, count: int, rng: np.random.Generator) -> Self:
        return self.with_belief(self.posterior._belief.at_most(count, rng))

    @property
    def holds_draws(self) -> bool:
        return self.posterior._belief.holds_draws

    @property
    def targets(self) -> int:
        return 1 if self.scaling is None else len(self.scaling.factor)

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
    def from_state(cls, state: Mapping[str, Any], own: OwnCode) -> "SingleFit":
        classifies = specs.choose("kind of model", state["object"], _CLASSIFIES)
        return cls(
            settings=Settings.from_state(state["settings"], own),
            roles=Roles.from_state(state.get("roles", {})),
            encoder=Encoder.from_state(state["encoder"]),
            posterior=posterior_from_state(state["posterior"], own),
            support=Support.from_state(state["support"]),
            scaling=None if classifies else Scaling.from_state(state["scaling"]),
            classes=state["classes"] if classifies else None,
            target_names=state.get("target_names"),
            findings=tuple(map(Finding.from_state, state.get("findings", ()))),
            notes=tuple(state["notes"]),
            conformal_scores=state.get("conformal_scores"),
            summary=state["summary"],
            widening=Widening.in_state(state),
        )


_CLASSIFIES = {"regressor": False, "classifier": True}


def _unchanged(parts: list[Component], rows: slice) -> list[Component]:
    return parts


def _outside(support: Support, features: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    return support.outside(features) | unseen
