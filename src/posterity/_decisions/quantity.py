"""What an effect is an effect on: E[y], P(y > above), or E[min(y, cap)]."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

import numpy as np

from posterity._errors import PosterityError
from posterity._findings import Finding
from posterity._findings.effects import BeyondFollowUp
from posterity._predictive import Categorical, Component
from posterity._predictive.capped import capped_mean


@dataclass(frozen=True)
class Quantity:
    above: float | None = None
    cap: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
                raise PosterityError(f"{name} is one number, in the target's units; got {value!r}.")
        if self.above is not None and self.cap is not None:
            raise PosterityError("above and cap ask different questions. Pass one of them.")

    @property
    def is_mean(self) -> bool:
        return self.above is None and self.cap is None

    def __call__(self, part: Component) -> np.ndarray:
        """Its value under each draw, for each row, and for each target or class."""
        if self.is_mean:
            return part.mean_draws()
        if isinstance(part, Categorical):
            raise PosterityError(
                "above and cap need a numeric target, and this one is of classes. Choose a class "
                "with target=."
            )
        if self.cap is not None:
            return capped_mean(part, self.cap)
        return part.tail(np.full((1, 1, 1), self.above, float), True)

    def of_outcomes(self, y: np.ndarray, classes: int | None) -> np.ndarray:
        """(rows, targets or classes): what was seen, whose expectation is this quantity."""
        if classes is not None:
            return 1.0 * (y == np.arange(classes))
        if self.cap is not None:
            return np.minimum(y, self.cap)
        return y if self.above is None else 1.0 * (y > self.above)

    def doubts(self, findings: Iterable[Finding]) -> list[Finding]:
        """Why a fit with these findings cannot vouch for the quantity."""
        unseen = self.is_mean and any(finding.code == "tail_unseen" for finding in findings)
        return [BeyondFollowUp()] if unseen else []
