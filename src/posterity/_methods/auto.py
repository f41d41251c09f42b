"""The method that is used when none is named."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

from posterity._engine.minibatch import too_big_to_buffer
from posterity._engine.problem import Problem
from posterity._engine.runner import Execution
from posterity._findings.methods import ChoseMinibatches
from posterity._methods.base import Inference, Method
from posterity._methods.mclmc import MCLMC
from posterity._methods.sgmcmc import SGMCMC

# Both must be passed: minibatches save little on few rows, and little is to save on few weights.
_MOST_ROWS = 5000
_MOST_ROWS_TIMES_UNKNOWNS = 1e7


@dataclass(frozen=True)
class Auto(Method):
    """A warm start and MCLMC while a pass over all rows is cheap; beyond that, SG-MCMC."""

    _name: ClassVar[str] = "auto"

    full_batch: MCLMC = field(default_factory=MCLMC)
    minibatch_chains: int = 4

    def _run(self, problem: Problem, execution: Execution) -> Inference:
        rows, unknowns = problem.dataset.rows, problem.density.size
        large = rows > _MOST_ROWS and rows * unknowns > _MOST_ROWS_TIMES_UNKNOWNS
        if not (large or too_big_to_buffer(problem)):
            return self.full_batch._run(problem, execution)
        found = SGMCMC(chains=self.minibatch_chains)._run(problem, execution)
        chosen = ChoseMinibatches(rows=rows, unknowns=unknowns)
        return found._replace(run=replace(found.run, findings=(chosen, *found.run.findings)))
