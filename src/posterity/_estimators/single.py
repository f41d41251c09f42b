"""A model fitted once, to one encoding of a table."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from posterity._beliefs.base import Belief, at_exposure
from posterity._beliefs.draws import Draws
from posterity._checks.extent import Extent
from posterity._codec import saved_as
from posterity._estimators.fitted import Fitted
from posterity._families import Scaling
from posterity._posterior.posterior import Posterior
from posterity._predictive import Component, Predictive, mix, transform, with_conformal
from posterity._process.process import Process


@saved_as("table.SingleFit")
@dataclass(frozen=True, eq=False, kw_only=True)
class SingleFit(Fitted):
    """Its posterior is over encoded columns and the scaled target, at an exposure of one."""

    scaling: Scaling | None = None
    process: Process | None = None
    """A second member, in the same units as the network."""
    process_weight: float = 0.0

    @property
    def members(self) -> list[tuple[Any, float]]:
        """The network's belief, and the process, each with its weight, if it has any."""
        both = (
            (self.posterior._belief, 1 - self.process_weight),
            (self.process, self.process_weight),
        )
        return [(member, weight) for member, weight in both if weight > 0]

    def predict_encoded(self, frame: pd.DataFrame, features: np.ndarray) -> Predictive:
        pred = transform(
            at_exposure(self.predict_scaled(features), self.offset(frame)),
            _unchanged if self.scaling is None else self.scaling.back,
            classes=self.classes,
            target_names=self.target_names if self.classes is None else None,
            index=frame.index,
            outside=partial(_outside, self.support, features, self.encoder.unseen(features)),
        )
        scores = self.conformal_scores
        return pred if scores is None else with_conformal(pred, scores)

    def predict_scaled(self, features: np.ndarray) -> Predictive:
        """In the model's units, at an exposure of one."""
        beliefs, weights = zip(*self.members, strict=True)
        preds = [belief.predict(features) for belief in beliefs]
        return preds[0] if len(preds) == 1 else mix(preds, weights)

    def with_belief(self, belief: Belief) -> Self:
        posterior = Posterior(belief, self.posterior._run, self.posterior.diagnose())
        return replace(self, posterior=posterior)

    def chains(self) -> list[Self]:
        """The model with each of the network's chains, or ensemble members, alone."""
        belief = self.posterior._belief
        return list(map(self.with_belief, belief.parts())) if isinstance(belief, Draws) else []

    def thinned(self, count: int, rng: np.random.Generator) -> Self:
        if self.process is None:
            return self.with_belief(self.posterior._belief.thinned(count, rng))
        drawn = int(count * self.process_weight + rng.random())
        process = self.process.thinned(drawn, rng) if drawn else None
        network = self.posterior._belief.thinned(max(1, count - drawn), rng)
        return replace(self.with_belief(network), process=process, process_weight=drawn / count)

    def at_most(self, count: int, rng: np.random.Generator) -> Self:
        if self.process_weight:
            return self.thinned(count, rng)
        return self.with_belief(self.posterior._belief.at_most(count, rng))

    def for_a_search(self) -> Self:
        if self.process is None or self.plan is None or self.plan.process is None:
            return self
        # Error bars that were widened to cover the rare large miss would scatter the search.
        process = self.process.widened(1 / self.plan.process.widening)
        weight = max(self.process_weight, self.plan.weight_in_a_search)
        return replace(self, process=process, process_weight=weight)

    @property
    def holds_draws(self) -> bool:
        return self.posterior._belief.holds_draws

    @property
    def targets(self) -> int:
        return 1 if self.scaling is None else len(self.scaling.factor)


def _unchanged(parts: list[Component], rows: slice) -> list[Component]:
    return parts


def _outside(support: Extent, features: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    return support.outside(features) | unseen
