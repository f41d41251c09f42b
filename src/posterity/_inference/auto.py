"""The method that is used when none is named."""

from dataclasses import dataclass
from typing import ClassVar

from posterity._inference.base import Fitted, Method, Problem
from posterity._inference.mclmc import MCLMC
from posterity._inference.runner import Execution


@dataclass(frozen=True)
class Auto(Method):
    """A warm start, then MCLMC aimed at the exact posterior."""

    _name: ClassVar[str] = "auto"

    def _run(self, problem: Problem, execution: Execution) -> Fitted:
        return MCLMC()._run(problem, execution)
