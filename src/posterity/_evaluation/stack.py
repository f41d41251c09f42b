"""Weight whole posteriors, or the chains of one, by how well they predict together."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from posterity._beliefs.base import Belief
from posterity._beliefs.draws import Draws
from posterity._beliefs.stacked import Stacked
from posterity._checks import checks, evidence, verdict
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.fingerprint import SeenRows, overlap, row_hashes, with_targets
from posterity._checks.run import Run
from posterity._errors import PosterityError, warn
from posterity._posterior.posterior import Posterior
from posterity._predictive import stacking_weights

_NOTABLE_WEIGHT = 0.01


def stack(
    posteriors: Posterior | Sequence[Posterior] | Mapping[Any, Posterior], X: Any, y: Any = None
) -> Posterior:
    """The mixture with the highest log density on validation rows.

    Its weights are in `diagnose().chains`. It remembers hashes of these rows, and `diagnose` and
    `compare` refuse to score it on them.

    Args:
        posteriors: A list or a dict of posteriors of the same target; or one posterior, whose
            chains or ensemble members are then weighted.
        X: Inputs that none of them was trained on.
        y: Their targets.
    """
    started = time.perf_counter()
    named = _named(posteriors)
    first = next(iter(named.values()))
    rows = first._rows(X, y)
    hashes = with_targets(row_hashes(rows.X), rows.y)
    for name, posterior in named.items():
        verdict.refuse_stacking_rows(posterior._diagnosis._seen, hashes)
        if share := overlap(posterior._diagnosis._seen.training, hashes):
            raise PosterityError(
                f"{share:.0%} of these rows are training rows of {name!r}, so stacking would "
                "favour whatever overfits most. Pass validation rows that no member has seen."
            )
    if len(named) > 1:
        predictions = [posterior.predict(rows.X) for posterior in named.values()]
    else:
        chains = _chains_of(first)
        predictions = [chains.chain(i).predict(rows.X) for i in range(len(chains.positions))]
    weights = stacking_weights([pred.log_prob(rows.y) for pred in predictions])

    belief: Belief
    if len(named) > 1:
        belief = Stacked(tuple(posterior._belief for posterior in named.values()), weights)
        run, diagnosis = Run("stack"), _of_members(named, weights)
    else:
        belief, run = chains.reweighted(weights), replace(first._run, method="stack")
        diagnosis = _of_chains(first._diagnosis, weights, len(rows.y))
    # These rows flatter the stack, so only a fault on them means anything.
    found = checks.calibration(evidence.gather(belief.predict(rows.X), rows.y), training=False)
    diagnosis = verdict.with_findings(diagnosis, checks.Findings(found.faults))
    seen = SeenRows.of_stack([posterior._diagnosis._seen for posterior in named.values()], hashes)
    if diagnosis.verdict == "failed":
        warn(f"This stack failed its checks. {diagnosis.reasons[0]}")
    seconds = sum(p.seconds for p in named.values()) + time.perf_counter() - started
    return Posterior(belief, replace(run, seconds=seconds), replace(diagnosis, _seen=seen))


def _named(posteriors: Any) -> dict[str, Posterior]:
    if isinstance(posteriors, Mapping):
        names, members = list(map(str, posteriors)), list(posteriors.values())
    else:
        members = list(posteriors) if isinstance(posteriors, list | tuple) else [posteriors]
        names = [getattr(member, "method", "") for member in members]
    wrong = [type(member).__name__ for member in members if not isinstance(member, Posterior)]
    if wrong or not members:
        raise PosterityError(
            "stack takes a posterior, or a list or dict of them, from fit or laplace; got "
            f"{wrong[0] if wrong else 'none'}."
        )
    if len(set(names)) < len(names):
        names = [f"{index}: {name}" for index, name in enumerate(names)]
    return dict(zip(names, members, strict=True))


def _chains_of(posterior: Posterior) -> Draws:
    belief = posterior._belief
    if not isinstance(belief, Draws) or len(belief.positions) < 2:
        raise PosterityError(
            f"This posterior by {posterior.method} has no chains or members to weight. "
            "Pass a list of two or more posteriors."
        )
    return belief


def _of_chains(diagnosis: Diagnosis, weights: np.ndarray, rows: int) -> Diagnosis:
    note = (
        f"The chains are weighted by stacking on {rows:,} rows; R-hat and the effective sample "
        "size are those before weighting. Score it on other held-out rows."
    )
    if diagnosis.verdict == "converged":
        headline = (
            "The chains agreed already, so unequal weights only waste draws. "
            "Prefer the posterior that was stacked."
        )
        reasons = (headline, *diagnosis.reasons[1:])
        diagnosis = replace(diagnosis, verdict="approximate", reasons=reasons)
    diagnosis = replace(diagnosis, _by_chain={**diagnosis._by_chain, "weight": weights})
    return verdict.with_reasons(diagnosis, [note])


def _of_members(named: Mapping[str, Posterior], weights: np.ndarray) -> Diagnosis:
    diagnoses = [posterior._diagnosis for posterior in named.values()]
    table = {"member": list(named), "weight": weights, "verdict": [d.verdict for d in diagnoses]}
    headline = (
        f"A stack of {len(named)} posteriors, with no fault found. Score it on held-out rows "
        "other than those that chose its weights."
    )
    failed = [
        (weight, f"{name!r}, with {weight:.0%} of the weight, failed its checks. {one.reasons[0]}")
        for name, weight, one in zip(named, weights, diagnoses, strict=True)
        if one.verdict == "failed" and weight >= _NOTABLE_WEIGHT
    ]
    sentences = [sentence for _, sentence in failed]
    mostly = sum(weight for weight, _ in failed) > 0.5
    found = checks.Findings(sentences) if mostly else checks.Findings([], sentences)
    divergences = sum(one.divergences for one in diagnoses)
    base = Diagnosis("approximate", (headline,), divergences=divergences, _by_chain=table)
    return verdict.with_findings(base, found)
