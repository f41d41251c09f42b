"""The public posterior that suits a belief."""

from collections.abc import Mapping
from typing import Any

from posterity._beliefs.base import Belief
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.run import Run
from posterity._encoding.rows import Dataset
from posterity._model.model import OwnCode
from posterity._posterior.posterior import Posterior


def posterior_of(
    belief: Belief, run: Run, diagnosis: Diagnosis, training: Dataset | None = None
) -> Posterior:
    if belief.kind == "gaussian":
        from posterity._posterior.laplace import LaplacePosterior  # slow to import

        return LaplacePosterior(belief, run, diagnosis, training)
    return Posterior(belief, run, diagnosis, training)


def posterior_from_state(state: Mapping[str, Any], own: OwnCode) -> Posterior:
    return posterior_of(
        Belief.from_tagged_state(state["belief"], own),
        Run.from_state(state["run"]),
        Diagnosis._from_state(state["diagnosis"]),
    )
