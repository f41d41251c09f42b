"""A weighted mixture of fitted table models, each with its own encoding and units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from posterity._beliefs.base import Belief
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.run import Run
from posterity._encoding.encoder import Encoder
from posterity._errors import PosterityError
from posterity._estimators.fitted import Fitted
from posterity._model.model import OwnCode
from posterity._posterior.posterior import Posterior
from posterity._predictive import Predictive, chosen_draws, mix

_NO_ONE_ENCODING = (
    "Each estimator of a stack encodes the columns in its own way, so the stack has no posterior "
    "over one encoding. Use the estimator's predict_dist."
)


@dataclass(frozen=True, eq=False)
class _Members(Belief):
    records: tuple[Fitted, ...]
    weights: np.ndarray

    @property
    def input_shape(self) -> tuple[int, ...]:
        raise PosterityError(_NO_ONE_ENCODING)

    def predict(self, X: np.ndarray) -> Predictive:
        raise PosterityError(_NO_ONE_ENCODING)

    def thinned(self, count: int, rng: np.random.Generator) -> "_Members":
        used, counts = np.unique(chosen_draws(self.weights, count, rng), return_counts=True)
        records = (
            self.records[i].with_belief(self.records[i].posterior._belief.thinned(int(n), rng))
            for i, n in zip(used, counts, strict=True)
        )
        return _Members(tuple(records), counts / count)


@dataclass(frozen=True, eq=False)
class StackedFitted(Fitted):
    """Its own fields are the first member's, which serve to recognise and describe rows."""

    @classmethod
    def of(
        cls, records: Sequence[Fitted], weights: np.ndarray, run: Run, diagnosis: Diagnosis
    ) -> "StackedFitted":
        plain = tuple(replace(record, conformal_scores=None, summary=None) for record in records)
        posterior = Posterior(_Members(plain, weights), run, diagnosis)
        return cls(**vars(replace(plain[0], posterior=posterior, findings=(), choices=None)))

    @property
    def _members(self) -> _Members:
        assert isinstance(self.posterior._belief, _Members)
        return self.posterior._belief

    @property
    def encoders(self) -> list[Encoder]:
        return [self.encoder, *(e for record in self._members.records for e in record.encoders)]

    @property
    def kinds(self) -> dict[str, str]:
        return {k: v for record in self._members.records[::-1] for k, v in record.kinds.items()}

    def predict_encoded(self, frame: pd.DataFrame, features: np.ndarray) -> Predictive:
        members = self._members
        return mix([record.predict(frame) for record in members.records], members.weights)

    def to_state(self) -> dict[str, Any]:
        members = [record.to_state() for record in self._members.records]
        return {
            "object": members[0]["object"],
            "members": members,
            "weights": self._members.weights,
            "run": self.posterior._run.to_state(),
            "diagnosis": self.posterior.diagnose()._to_state(),
        }


def record_from_state(state: Mapping[str, Any], own: OwnCode) -> Fitted:
    if "members" not in state:
        return Fitted.from_state(state, own)
    return StackedFitted.of(
        [record_from_state(member, own) for member in state["members"]],
        state["weights"],
        Run.from_state(state["run"]),
        Diagnosis._from_state(state["diagnosis"]),
    )
