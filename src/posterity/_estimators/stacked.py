"""A weighted mixture of fitted table models, each with its own encoding and units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from posterity._beliefs.base import Belief
from posterity._beliefs.stacked import thinned_members
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.run import Run
from posterity._codec import OwnCode, Tagged, loads, saved_as
from posterity._encoding.encoder import Encoder
from posterity._encoding.profile import Profile
from posterity._errors import PosterityError
from posterity._estimators.fitted import Fitted
from posterity._posterior.posterior import Posterior
from posterity._predictive import Predictive, mix


@saved_as("table.StackFit")
@dataclass(frozen=True, eq=False, kw_only=True)
class StackFit(Fitted):
    """The first member's encoder and support serve to recognise and describe rows."""

    members: tuple[Fitted, ...]
    weights: np.ndarray

    @classmethod
    def of(
        cls, members: Sequence[Fitted], weights: np.ndarray, run: Run, diagnosis: Diagnosis
    ) -> Self:
        first = members[0]
        return cls(
            settings=first.settings,
            roles=first.roles,
            encoder=first.encoder,
            support=first.support,
            posterior=_StackPosterior(run, diagnosis),
            classes=first.classes,
            target_names=first.target_names,
            notes=first.notes,
            profile=Profile.mixed([member.profile for member in members], weights),
            members=tuple(replace(one, conformal_scores=None, summary=None) for one in members),
            weights=weights,
        )

    def predict_encoded(self, frame: pd.DataFrame, features: np.ndarray) -> Predictive:
        return mix([member.predict(frame) for member in self.members], self.weights)

    def thinned(self, count: int, rng: np.random.Generator) -> Self:
        members, weights = thinned_members(self.members, self.weights, count, rng)
        return replace(self, members=members, weights=weights)

    @property
    def holds_draws(self) -> bool:
        return all(member.holds_draws for member in self.members)

    @property
    def targets(self) -> int:
        return self.members[0].targets

    @property
    def encoders(self) -> list[Encoder]:
        return [self.encoder, *(encoder for one in self.members for encoder in one.encoders)]

    @property
    def kinds(self) -> dict[str, str]:
        return {k: v for member in self.members[::-1] for k, v in member.kinds.items()}


class _StackPosterior(Posterior):
    """What a stacked estimator offers as `posterior_`: its method, time and diagnosis."""

    def __init__(self, run: Run, diagnosis: Diagnosis) -> None:
        self._run, self._diagnosis, self._training = run, diagnosis, None

    @property
    def _belief(self) -> Belief:  # type: ignore[override]
        raise PosterityError(
            "Each estimator of a stack encodes the columns in its own way, so the stack has no "
            "posterior over one encoding. Use the estimator's predict_dist."
        )

    def _saved_form(self) -> Tagged:
        return Tagged("table.StackPosterior", run=self._run, diagnosis=self._diagnosis)


@loads("table.StackPosterior")
def _load(own: OwnCode, run: Run, diagnosis: Diagnosis) -> Posterior:
    return _StackPosterior(run, diagnosis)
