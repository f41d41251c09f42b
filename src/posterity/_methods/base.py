"""What every inference method takes and gives."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from posterity._beliefs.base import Belief
from posterity._beliefs.draws import Draws
from posterity._checks.run import Run
from posterity._engine.problem import Problem
from posterity._engine.runner import Execution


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
