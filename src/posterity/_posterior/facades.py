"""The public posterior that suits a belief."""

from posterity._beliefs.base import Belief
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.run import Run
from posterity._codec import OwnCode, loads
from posterity._encoding.rows import Dataset
from posterity._posterior.posterior import Posterior


def posterior_of(
    belief: Belief, run: Run, diagnosis: Diagnosis, training: Dataset | None = None
) -> Posterior:
    if belief.kind == "gaussian":
        from posterity._posterior.laplace import LaplacePosterior  # slow to import

        return LaplacePosterior(belief, run, diagnosis, training)
    return Posterior(belief, run, diagnosis, training)


@loads("Posterior")
def _load(own: OwnCode, belief: Belief, run: Run, diagnosis: Diagnosis) -> Posterior:
    return posterior_of(belief, run, diagnosis)
