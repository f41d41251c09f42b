"""From a belief, its run and the data to findings, and so to a verdict."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from posterity._beliefs.base import Belief
from posterity._beliefs.draws import Draws
from posterity._checks import (
    calibration,
    chains,
    convergence,
    measurements,
    segments,
    signal,
    totals,
)
from posterity._checks.diagnosis import Diagnosis, judged
from posterity._checks.measurements import Breakdown, Measurements
from posterity._checks.run import Run
from posterity._checks.seen import SeenRows, overlap, row_hashes, with_targets
from posterity._checks.unknowns import what_diverges
from posterity._encoding.rows import Dataset, Rows
from posterity._errors import PosterityError, warn
from posterity._families import LocationScale
from posterity._findings import Finding, Interface, Reader, Severity
from posterity._findings.chains import ChainsDiffer, ModesUntested, NotFinite
from posterity._findings.rows import (
    Biased,
    Memorised,
    NoiseCollapsed,
    OnRows,
    TotalInDoubt,
    TrainingRows,
)
from posterity._findings.tables import WeightScale
from posterity._predictive import Predictive

_CHECKED_DRAWS = 64
_LEAST_DRAWS_A_CHAIN = 10
_CHECKED_OUTPUTS = 4_000_000
_ROWS_WITHOUT_DRAWS = 500
_MOST_MEAN_WEIGHT = 2.0


def with_findings(diagnosis: Diagnosis, findings: Iterable[Finding]) -> Diagnosis:
    return judged(diagnosis, [*diagnosis.findings, *findings])


def without(diagnosis: Diagnosis, stale: Sequence[Finding]) -> Diagnosis:
    return judged(diagnosis, [one for one in diagnosis.findings if one not in stale])


def for_reader(diagnosis: Diagnosis, reader: Interface) -> Diagnosis:
    """The same findings, with remedies that this reader can apply."""
    return judged(replace(diagnosis, _reader=reader), diagnosis.findings)


def announce(diagnosis: Diagnosis) -> None:
    """Warn of a failed fit, and of data that will mislead any fit."""
    if diagnosis.verdict == "failed":
        warn(f"This fit failed its checks. {diagnosis.reasons[0]}")
    for finding in diagnosis.findings:
        if finding.announced and finding.severity is Severity.WARNING:
            warn(finding.sentence(Reader(diagnosis._reader, diagnosis._taken)))


def announce_cautions(findings: Iterable[Finding]) -> None:
    """Warn of what a Laplace approximation left out or could not settle."""
    for finding in findings:
        if finding.severity is Severity.WARNING or finding.announced:
            warn(finding.sentence(Reader("network")))


def at_fit(
    belief: Belief,
    run: Run,
    dataset: Dataset,
    trace: Draws | None = None,
    predicted: tuple[Rows, Predictive] | None = None,
) -> Diagnosis:
    """The diagnosis that is saved with a posterior. `trace` holds the draws before thinning, and
    `predicted` some training rows that the caller has predicted already."""
    rows, pred = predicted or (dataset.sample(signal.MOST_ROWS), None)
    parts, most = [belief], _ROWS_WITHOUT_DRAWS
    levels: Sequence[int] = ()
    if isinstance(belief, Draws):
        rng = np.random.default_rng(0)
        each = max(_LEAST_DRAWS_A_CHAIN, -(-_CHECKED_DRAWS // len(belief.positions)))
        # Thinning must not hide a draw that is not finite.
        parts = [c.at_most(each, rng) if np.isfinite(c.flat).all() else c for c in belief.parts()]
        most = max(100, _CHECKED_OUTPUTS // (len(parts) * each * belief.bound.density.heads.width))
        levels = belief.levels
    diagnosis = of_inference(belief, run, dataset, trace, rows)
    if len(rows) > most and pred is None:
        rows = Dataset.holding(rows).sample(most)
    with np.errstate(all="ignore"):  # What is not finite becomes a finding.
        members = [measurements.unless_broken(pred or p.predict_rows(rows), rows) for p in parts]
    # The fit knows classes by their places, which need not be the user's labels.
    members = [one and replace(one, X=rows.X, levels=levels, classes=()) for one in members]
    return with_training(diagnosis, belief, run, members, dataset.rows)


def of_inference(
    belief: Belief, run: Run, dataset: Dataset, trace: Draws | None = None, rows: Rows | None = None
) -> Diagnosis:
    """The part of `at_fit` that needs no prediction of y. `rows` are a sample of the dataset."""
    rows, findings = rows or dataset.sample(signal.MOST_ROWS), list(run.findings)
    draws = belief if isinstance(belief, Draws) else None
    trace = trace or draws
    mixed, divergent = chains.Agreement(), {}
    with np.errstate(all="ignore"):
        if run.markov and trace is not None:
            mixed, faults = convergence.at_rows(trace, rows)
            findings += faults
        if draws is not None and "diverging" in run.by_draw:
            divergent = dict(what_diverges(draws, run.by_draw["diverging"]))
    divergences = int(np.sum(run.by_chain.get("divergences", 0)))
    findings += convergence.of_divergences(run, divergences, divergent)
    if not 1 / _MOST_MEAN_WEIGHT <= (mean := float(rows.weight.mean())) <= _MOST_MEAN_WEIGHT:
        mean = float(dataset.whole().weight.mean(dtype=float))
        findings.append(WeightScale(mean=mean, rows=dataset.rows))
    findings += calibration.unseen_tail(rows.y, rows.censoring)
    if _is_modes(belief, run):
        findings.append(ModesUntested())
    findings.append(convergence.basis(mixed, run, 0 if trace is None else len(trace.positions)))
    diagnosis = Diagnosis(
        "approximate",
        (),
        mixed.rhat,
        mixed.ess,
        divergences,
        dict(run.figures),
        backend=run.backend,
        _by_chain=dict(run.by_chain),
        _mixing=mixed.table,
        _divergent=divergent,
        _seen=SeenRows.of_training(dataset.pieces()),
    )
    return judged(diagnosis, findings)


def with_training(
    diagnosis: Diagnosis,
    belief: Belief,
    run: Run,
    members: Sequence[Measurements | None],
    total: int,
) -> Diagnosis:
    """With what a sample of the `total` training rows shows, in place of any earlier sample.

    `members` holds the measurements of each chain, or None where its prediction broke down.
    """
    weights = belief.chain_weights if isinstance(belief, Draws) else np.ones(1)
    scores = {"weight": weights, **measurements.score_columns(members, "train")}
    diagnosis = replace(diagnosis, _by_chain=scores | dict(run.by_chain))
    findings = [one for one in diagnosis.findings if not isinstance(one, OnRows | NoiseCollapsed)]
    sound = [replace(member, on="training") for member in members if member is not None]
    if len(sound) < len(members):
        bad = [i for i, member in enumerate(members) if member is None and len(members) > 1]
        if not any(isinstance(finding, NotFinite) for finding in findings):
            findings.append(NotFinite(unit="chain" if run.markov else "member", chains=bad))
        return judged(diagnosis, findings)
    with np.errstate(all="ignore"):
        whole = measurements.pooled(sound, weights)
        if (rows := signal.sample(whole)) is not None:
            references = signal.References(some := whole.take(rows))
            findings += (of_signal := signal.of_fit(references, some))
            if len(sound) > 1 and not any(one.severity == "fault" for one in of_signal):
                findings += signal.of_chains(references, [m.take(rows) for m in sound], run.markov)
            # A mode learns its noise from the very rows that it may have freedom enough to trace.
            unknowns = _unknowns_beside_fitted_noise(belief, run)
            if 2 * unknowns >= total and references.passes_through(some):
                findings.append(Memorised(unknowns=unknowns, rows=total))
        return judged(diagnosis, [*findings, *signal.point_mass(whole), *of_rows(whole)])


def of_rows(found: Measurements) -> list[Finding]:
    """What holds of intervals, probabilities and totals: on all these rows, and by segment."""
    findings: list[Finding] = list(calibration.check(found))
    if not any(one.code.startswith("overconfident") for one in findings):
        findings += segments.check(found)
    if not any(isinstance(one, Biased | TotalInDoubt) for one in findings):
        findings += totals.check_segments(found)
    if found.on == "held_out" and (rows := signal.sample(found)) is not None:
        findings += signal.of_fit(signal.References(some := found.take(rows)), some)
    return findings


def of_given(
    diagnosis: Diagnosis, found: Measurements, y: np.ndarray | None = None
) -> list[Finding]:
    """`of_rows` for a user's rows, which may be training rows. Without y, inputs alone tell."""
    seen, hashes = diagnosis._seen, row_hashes(np.asarray(found.X))
    if y is not None:
        hashes = with_targets(hashes, y)
    seen.refuse_stacking_rows(hashes)
    if share := overlap(seen.training_inputs if y is None else seen.training, hashes):
        found = replace(found, on="training", by=None)
        return [TrainingRows(share=share), *calibration.check(found)]
    return of_rows(found)


def on_held_out(
    diagnosis: Diagnosis, belief: Belief, run: Run, rows: Rows, pred: Predictive | None = None
) -> Diagnosis:
    """The diagnosis, sharpened by rows that the fit has not seen, with scores by chain."""
    try:
        whole = pred or belief.predict_rows(rows)
        found = measurements.gather_held_out(whole, rows.y, rows.weight, rows.censoring)
    except Breakdown as error:
        findings: list[Finding] = [error.finding]
    else:
        found = replace(found, X=rows.X, columns=segments.numbered(rows.X))
        findings = of_given(diagnosis, found, rows.y)
    if not any(isinstance(finding, TrainingRows) for finding in findings):
        parts = (pred or part.predict_rows(rows) for part in belief.parts())
        members = [measurements.unless_broken(part, rows) for part in parts]
        scores = measurements.score_columns(members, "held_out")
        diagnosis = replace(diagnosis, _by_chain={**diagnosis._by_chain, **scores})
    return with_findings(diagnosis, findings)


def at_inputs(diagnosis: Diagnosis, belief: Belief, run: Run, X: np.ndarray) -> Diagnosis:
    """The diagnosis with the R-hat and ESS of the kept draws' predictions at X."""
    if not (isinstance(belief, Draws) and run.markov):
        raise PosterityError(
            f"y is missing. X alone gives R-hat at those inputs, but a posterior by {run.method} "
            "has no chains. Pass held-out X and y together, or neither."
        )
    with np.errstate(all="ignore"):
        mixed, findings = convergence.at_inputs(belief, X)
    if mixed.apart and diagnosis.verdict == "converged":
        findings.append(ChainsDiffer(**mixed.figures))
    result = replace(diagnosis, rhat=mixed.rhat, ess=mixed.ess, _mixing=mixed.table)
    return with_findings(result, findings)


def _unknowns_beside_fitted_noise(belief: Belief, run: Run) -> int:
    """The weights of a fit whose noise comes from its own training errors at a mode; else 0."""
    if not (isinstance(belief, Draws) and _is_modes(belief, run)):
        return belief.unknowns_beside_fitted_noise
    density = belief.bound.density
    if "noise_sd" in belief.bound.constants or not isinstance(density.likelihood, LocationScale):
        return 0
    return sum(math.prod(spec.shape) for spec in density.specs.values())


def _is_modes(belief: Belief, run: Run) -> bool:
    return isinstance(belief, Draws) and belief.positions.shape[1] == 1 and not run.markov
