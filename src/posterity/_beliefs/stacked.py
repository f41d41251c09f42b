"""A weighted mixture of beliefs, which may come from different models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self, TypeVar

import numpy as np

from posterity._beliefs.base import Belief
from posterity._codec import saved_as
from posterity._jax import Array
from posterity._predictive import Predictive, chosen_draws, mix


class _Thinnable(Protocol):
    def thinned(self, count: int, rng: np.random.Generator) -> Self: ...


Member = TypeVar("Member", bound=_Thinnable)


def thinned_members(
    members: Sequence[Member], weights: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[tuple[Member, ...], np.ndarray]:
    """A mixture as `count` equally weighted draws: the members that get any, and their shares."""
    used, counts = np.unique(chosen_draws(weights, count, rng), return_counts=True)
    kept = (members[i].thinned(int(n), rng) for i, n in zip(used, counts, strict=True))
    return tuple(kept), counts / count


@saved_as("belief.Stacked")
@dataclass(frozen=True, eq=False)
class Stacked(Belief):
    kind: ClassVar[str] = "mixture"

    members: tuple[Belief, ...]
    weights: np.ndarray

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.members[0].input_shape

    def predict(self, X: np.ndarray) -> Predictive:
        parts = [member.predict(X.reshape(-1, *member.input_shape)) for member in self.members]
        return mix(parts, self.weights)

    def check_takes(self, *, exposure: bool = False, censoring: bool = False) -> None:
        for member in self.members:
            member.check_takes(exposure=exposure, censoring=censoring)

    @property
    def holds_draws(self) -> bool:
        return all(member.holds_draws for member in self.members)

    def parts(self) -> tuple[Belief, ...]:
        return self.members

    def thinned(self, count: int, rng: np.random.Generator) -> "Stacked":
        return Stacked(*thinned_members(self.members, self.weights, count, rng))

    def function(self, seed: int) -> Callable[[Array], Array]:
        rng = np.random.default_rng(seed)
        member = self.members[rng.choice(len(self.members), p=self.weights)]
        drawn = member.function(int(rng.integers(2**31)))
        return lambda X: drawn(X.reshape(-1, *member.input_shape))
