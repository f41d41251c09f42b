"""A weighted mixture of beliefs, which may come from different models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from jax import Array

from posterity._beliefs.base import Belief
from posterity._model.model import OwnCode
from posterity._predictive import Predictive, mix


@dataclass(frozen=True, eq=False)
class Mixture(Belief):
    kind: ClassVar[str] = "mixture"

    members: tuple[Belief, ...]
    weights: np.ndarray

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.members[0].input_shape

    def predict(self, X: np.ndarray) -> Predictive:
        parts = [member.predict(X.reshape(-1, *member.input_shape)) for member in self.members]
        return mix(parts, self.weights)

    def function(self, seed: int) -> Callable[[Array], Array]:
        rng = np.random.default_rng(seed)
        member = self.members[rng.choice(len(self.members), p=self.weights)]
        drawn = member.function(int(rng.integers(2**31)))
        return lambda X: drawn(X.reshape(-1, *member.input_shape))

    def to_state(self) -> dict[str, Any]:
        return {
            "members": [member.tagged_state() for member in self.members],
            "weights": self.weights,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], own: OwnCode) -> "Mixture":
        members = tuple(Belief.from_tagged_state(member, own) for member in state["members"])
        return cls(members, state["weights"])
