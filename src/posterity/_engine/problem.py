"""A bound model, its rows and a seed."""

from dataclasses import dataclass
from functools import cached_property

from posterity._encoding.rows import Dataset, padded_size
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
