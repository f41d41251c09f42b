"""The training rows, as tuning reads them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posterity._laplace.classes import least_precision
from posterity._laplace.gaussian import LaplaceBelief
from posterity._laplace.held_out import Scored
from posterity._laplace.sweep import Sweep

_ROWS = 128, 500
_OUTPUTS = 2560


@dataclass(frozen=True, eq=False)
class TrainingRows:
    sweep: Sweep

    @cached_property
    def sample(self) -> Scored:
        """The rows that are predicted, to check the posterior."""
        point = self.sweep.point
        rows = int(np.clip(_OUTPUTS // point.heads.width, *_ROWS))
        return Scored(point, self.sweep.batches.some(rows))

    def completed(self, belief: LaplaceBelief) -> LaplaceBelief:
        if belief.base.classifies and belief.least_precision is None:
            belief = replace(belief, least_precision=least_precision(belief, self.sample))
        return belief if belief.point.sketched else belief.with_modes(self.sweep)
