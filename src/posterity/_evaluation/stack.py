"""Weight whole fits, or the chains of one, by how well they predict together."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from posterity._beliefs.draws import Draws
from posterity._beliefs.stacked import Stacked
from posterity._checks import measurements, stacks, verdict
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.run import Run
from posterity._checks.seen import labelled_hashes, overlap, row_hashes
from posterity._encoding.rows import Rows
from posterity._errors import PosterityError, warn
from posterity._estimators.fitted import Fitted, record_of
from posterity._estimators.labelled import Labelled
from posterity._estimators.single import SingleFit
from posterity._estimators.stacked import StackFit
from posterity._posterior.posterior import Posterior
from posterity._predictive import Predictive, first_components, log_prob, mix, stacking_weights


@dataclass(frozen=True, eq=False)
class _Member:
    """A posterior with the validation rows."""

    posterior: Posterior
    rows: Rows

    def predict(self) -> Predictive:
        return self.posterior._belief.predict_rows(self.rows)

    def chains(self) -> list[Predictive]:
        belief = self.posterior._belief
        parts = belief.parts() if isinstance(belief, Draws) else ()
        return [chain.predict_rows(self.rows) for chain in parts]

    def diagnosis(self) -> Diagnosis:
        return self.posterior.diagnose()

    def labels(self) -> tuple[Any, np.ndarray | None]:
        return self.rows.y, self.rows.censoring

    def hashes(self) -> tuple[np.ndarray, float]:
        """Of the rows; and the share of them that it was trained on."""
        hashes = labelled_hashes(self.rows)
        return hashes, overlap(self.diagnosis()._seen.training, hashes)


@dataclass(frozen=True, eq=False)
class _Estimator:
    """The same for an estimator, which knows rows by their inputs alone."""

    posterior: Posterior
    record: Fitted
    table: Labelled

    def predict(self) -> Predictive:
        return self.record.predict(self.table.X)

    def chains(self) -> list[Predictive]:
        parts = self.record.chains() if isinstance(self.record, SingleFit) else ()
        return [chain.predict(self.table.X) for chain in parts]

    def diagnosis(self) -> Diagnosis:
        return self.record.diagnose()

    def labels(self) -> tuple[Any, np.ndarray | None]:
        return self.table.target, self.table.censoring

    def hashes(self) -> tuple[np.ndarray, float]:
        hashes = row_hashes(self.record.features(self.table.X))
        return hashes, overlap(self.diagnosis()._seen.training_inputs, hashes)


def stack(
    posteriors: Any,
    X: Any,
    y: Any = None,
    *,
    exposure: Any = None,
    right_censored: Any = None,
    left_censored: Any = None,
) -> Any:
    """The mixture with the highest log density on validation rows.

    Posteriors give a `Posterior`, and fitted estimators a fitted estimator. Its weights are in
    `diagnose().chains`. It remembers hashes of these rows, and `diagnose` and `compare` refuse to
    score it on them.

    Args:
        posteriors: A list or a dict of posteriors, or of fitted estimators, of the same target; or
            just one, whose chains or ensemble members are then weighted.
        X: Inputs that none of them was trained on.
        y: Their targets.
        exposure: As in `fit`. An estimator reads its own from X.
        right_censored: As in `fit`.
        left_censored: As in `fit`.
    """
    started, named = time.perf_counter(), _named(posteriors)
    members = {
        name: _member(model, X, y, exposure, right_censored, left_censored)
        for name, model in named.items()
    }
    for name, member in members.items():
        hashes, share = member.hashes()
        member.diagnosis()._seen.refuse_stacking_rows(hashes)
        if share:
            raise PosterityError(
                f"{share:.0%} of these rows are training rows of {name!r}, so stacking would "
                "favour whatever overfits most. Pass validation rows that no member has seen."
            )
    first, of_chains = next(iter(members.values())), len(members) == 1
    predictions = first.chains() if of_chains else [one.predict() for one in members.values()]
    if len(predictions) < 2:
        raise PosterityError(
            f"This posterior by {first.posterior.method} has no chains or members to weight. "
            "Pass a list of two or more."
        )
    if len({part.steps for pred in predictions for part in first_components(pred)}) > 1:
        warn(
            "Some members give probabilities to single values, and others densities. The two do "
            "not compare, so the weights depend on the target's units. Stack members of one kind."
        )
    target, censoring = first.labels()
    weights = stacking_weights([log_prob(pred, target, censoring) for pred in predictions])

    diagnoses = {name: member.diagnosis() for name, member in members.items()}
    if not of_chains:
        run, diagnosis = Run("stack"), stacks.of_members(diagnoses, weights)
    else:
        run = replace(first.posterior._run, method="stack")
        diagnosis = stacks.of_chains(first.diagnosis(), weights, len(target))
    found = measurements.gather(mix(predictions, weights), target, censoring=censoring)
    diagnosis = stacks.validated(diagnosis, list(diagnoses.values()), found, first.hashes()[0])
    verdict.announce(diagnosis)
    seconds = sum(member.posterior.seconds for member in members.values())
    run = replace(run, seconds=seconds + time.perf_counter() - started)

    records = [record for model in named.values() if (record := record_of(model))]
    if any(record.conformal_scores is not None for record in records):
        warn("A stack does not keep its members' conformal guarantee.")
    if of_chains:
        posterior = Posterior(
            cast(Draws, first.posterior._belief).reweighted(weights), run, diagnosis
        )
        if not records:
            return posterior
        result = replace(records[0], posterior=posterior, findings=(), conformal_scores=None)
    elif records:
        result = StackFit.of(records, weights, run, diagnosis)
    else:
        beliefs = tuple(member.posterior._belief for member in members.values())
        return Posterior(Stacked(beliefs, weights), run, diagnosis)
    return next(iter(named.values()))._around(result)


def _member(
    model: Any, X: Any, y: Any, exposure: Any, right: Any, left: Any
) -> _Member | _Estimator:
    if (record := record_of(model)) is None:
        rows = model._rows(X, y, exposure=exposure, right_censored=right, left_censored=left)
        return _Member(model, rows)
    if exposure is not None:
        raise PosterityError("An estimator reads its exposure from X. Leave exposure= out.")
    return _Estimator(record.posterior, record, model._labelled(X, y, None, right, left))


def _named(models: Any) -> dict[str, Any]:
    members = list(models.values()) if isinstance(models, Mapping) else models
    members = members if isinstance(members, list | tuple) else [members]
    records = [record_of(member) for member in members]
    if not members or not (all(records) or all(isinstance(m, Posterior) for m in members)):
        given = ", ".join(dict.fromkeys(type(member).__name__ for member in members)) or "none"
        raise PosterityError(
            "stack takes posteriors from fit or laplace, or else fitted estimators, in a list or "
            f"a dict; got {given}."
        )
    names = [(r.posterior if r else m).method for r, m in zip(records, members, strict=True)]
    names = list(map(str, models)) if isinstance(models, Mapping) else names
    if len(set(names)) < len(names):
        names = [f"{index}: {name}" for index, name in enumerate(names)]
    return dict(zip(names, members, strict=True))
