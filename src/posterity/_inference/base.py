"""What every inference method takes and gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from posterity._beliefs.base import Belief
from posterity._beliefs.draws import Draws
from posterity._diagnostics.run import Run
from posterity._inference.runner import Execution
from posterity._model.data import Dataset, padded_size
from posterity._model.density import Data, Density
from posterity._model.model import BoundModel


@dataclass(frozen=True, eq=False)
class Problem:
    bound: BoundModel
    dataset: Dataset
    seed: int

    @property
    def density(self) -> Density:
        return self.bound.density

    @cached_property
    def data(self) -> Data:
        """All rows at once, padded, on the device."""
        return self.bound.data(self.dataset.whole().padded(padded_size(self.dataset.rows)))

    @property
    def cost(self) -> int:
        """Multiply-adds in one pass over the rows, roughly. It sizes runs without a clock, so
        that a seed gives the same draws on a busy machine."""
        return padded_size(self.dataset.rows) * self.density.size + 30_000


class Fitted(NamedTuple):
    belief: Belief
    run: Run
    trace: Draws | None = None
    """A sampler's draws before thinning, for the diagnosis only."""


class Method(ABC):
    """A frozen dataclass of options. A method never changes the model."""

    _name: ClassVar[str]

    @abstractmethod
    def _run(self, problem: Problem, execution: Execution) -> Fitted: ...
