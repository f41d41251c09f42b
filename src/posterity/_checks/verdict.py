"""From a belief, its run and the data to a verdict."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from posterity._beliefs.base import Belief
from posterity._beliefs.draws import Draws
from posterity._beliefs.mixture import Mixture
from posterity._checks import chains, checks, evidence, signal
from posterity._checks.checks import RESCALE, Findings
from posterity._checks.diagnosis import Diagnosis, Table, Verdict
from posterity._checks.evidence import Evidence
from posterity._checks.fingerprint import SeenRows, overlap, row_hashes, with_targets
from posterity._checks.run import Run
from posterity._checks.sentences import sentence
from posterity._checks.unknowns import what_diverges
from posterity._encoding.rows import Dataset, Rows
from posterity._errors import PosterityError, warn
from posterity._families import LocationScale
from posterity._laplace.gaussian import Gaussian
from posterity._predictive import Predictive

_CHECKED_DRAWS = 200
_LEAST_DRAWS_A_CHAIN = 10
_CHECKED_OUTPUTS = 4_000_000
_ROWS_WITHOUT_DRAWS = 500
_MOST_GIVEN_INPUTS = 1000


def at_fit(belief: Belief, run: Run, dataset: Dataset, trace: Draws | None = None) -> Diagnosis:
    """The diagnosis that is saved with a posterior. `trace` holds the draws before thinning."""
    rows, found = dataset.sample(signal.MOST_ROWS), Findings(list(run.faults))
    for finding in run.findings:
        (found.faults if finding.severity == "fault" else found.notes).append(sentence(finding))
    if trace is None and isinstance(belief, Draws):
        trace = belief
    mixed, divergent = chains.Agreement(), {}
    with np.errstate(all="ignore"):  # What is not finite is reported below, in words.
        if run.markov and trace is not None:
            mixed = _check_chains(trace, rows, found)
        scores = _check_training_rows(belief, run, rows, dataset.rows, found)
        if isinstance(belief, Draws) and "diverging" in run.by_draw:
            divergent = dict(what_diverges(belief, run.by_draw["diverging"]))
    divergences = int(np.sum(run.by_chain.get("divergences", 0)))
    several = run.markov and trace is not None and len(trace.positions) > 1
    verdict, headline = _mixing_verdict(mixed, run, several)
    notes = (*run.notes, *_limits(belief, run, divergences, divergent))
    diagnosis = Diagnosis(
        verdict,
        (headline,),
        mixed.rhat,
        mixed.ess,
        divergences,
        dict(run.figures),
        _by_chain={**scores, **run.by_chain},
        _mixing=mixed.table,
        _divergent=divergent,
        _seen=SeenRows.of_training(dataset.pieces()),
    )
    return with_reasons(with_findings(diagnosis, found), notes)


def on_held_out(diagnosis: Diagnosis, belief: Belief, run: Run, rows: Rows) -> Diagnosis:
    """The diagnosis, sharpened by rows that the fit has not seen, with scores by chain."""
    result = assess_held_out(diagnosis, belief.predict(rows.X), rows.X, rows.y, fitted_units=True)
    members: list[Belief] = list(belief.members) if isinstance(belief, Mixture) else [belief]
    if isinstance(belief, Draws):
        members = [belief.chain(index) for index in range(len(belief.positions))]
    if result._trained_on:
        return result
    found = [_unless_broken(member.predict(rows.X), rows) for member in members]
    return replace(
        result, _by_chain={**result._by_chain, **evidence.score_columns(found, "held_out")}
    )


def assess_held_out(
    diagnosis: Diagnosis, pred: Predictive, X: Any, y: Any, *, fitted_units: bool = False
) -> Diagnosis:
    """The diagnosis, sharpened by the prediction of held-out rows.

    X is as the network takes it; y is in the units, or holds the labels, of `pred`. Unless those
    are the `fitted_units`, training rows are recognised by their inputs alone.
    """
    X, seen = np.asarray(X), diagnosis._seen
    hashes, known = row_hashes(X), seen.training_inputs
    if fitted_units:
        hashes, known = with_targets(hashes, y), seen.training
        refuse_stacking_rows(seen, hashes)
    trained_on = overlap(known, hashes)
    diagnosis = replace(diagnosis, _trained_on=trained_on)
    try:
        found = evidence.gather_held_out(pred, y)
    except PosterityError:
        if (cause := evidence.breakdown(pred)) is None:
            raise
        remedy = "Look for extreme inputs in those rows, and scale them as the training rows were."
        return with_findings(diagnosis, Findings([f"{cause}. {remedy}"]))
    findings = checks.calibration(found, training=trained_on > 0)
    if trained_on:
        findings.notes = [
            f"{trained_on:.0%} of the rows given are training rows, on which a fit looks better "
            "than it is. Pass rows that it has not seen."
        ]
    else:
        some = np.random.default_rng(0).permutation(len(X))[: signal.MOST_ROWS]
        found = found.take(some)
        findings += checks.signal(signal.Yardstick(X[some], found), found, training=False)
    return with_findings(diagnosis, findings)


def at_inputs(diagnosis: Diagnosis, belief: Belief, run: Run, X: np.ndarray) -> Diagnosis:
    """The diagnosis with the R-hat and ESS of the kept draws' predictions at X."""
    if not (run.markov and isinstance(belief, Draws)):
        raise PosterityError(
            f"y is missing. X alone gives R-hat at those inputs, but a posterior by {run.method} "
            "has no chains. Pass held-out X and y together, or neither."
        )
    where = f"the {len(X):,} inputs given"
    if len(X) > _MOST_GIVEN_INPUTS:
        where = f"{_MOST_GIVEN_INPUTS:,} of {where}"
        X = X[np.random.default_rng(0).choice(len(X), _MOST_GIVEN_INPUTS, replace=False)]
    found = Findings()
    with np.errstate(all="ignore"):
        series = chains.function_series(belief, X)
        mixed = chains.agreement(series) if _moving(belief, series, found) else chains.Agreement()
    result = replace(diagnosis, rhat=mixed.rhat, ess=mixed.ess, _mixing=mixed.table)
    figures = f"{where} ({mixed}, from the {len(belief.flat):,} draws kept)"
    if mixed.apart and diagnosis.verdict == "converged":
        headline = (
            f"The chains agree on the training rows, but differ at {figures}. Treat predictions "
            "there as a mixture of local posteriors, or add training rows like these."
        )
        return replace(result, verdict="ensemble", reasons=(headline, *diagnosis.reasons[1:]))
    if mixed.converged:
        found.notes.append(f"The chains agree at {figures}.")
    elif mixed.apart:
        found.notes.append(f"The chains differ at {figures}; predictions average over them.")
    elif not found.faults:
        found.notes.append(f"Too few draws to tell whether chains agree at {figures}. Keep more.")
    return with_findings(result, found)


def with_reasons(diagnosis: Diagnosis, sentences: Iterable[str]) -> Diagnosis:
    """The same verdict, with more notes."""
    return replace(diagnosis, reasons=tuple(dict.fromkeys([*diagnosis.reasons, *sentences])))


def with_findings(diagnosis: Diagnosis, found: Findings) -> Diagnosis:
    if found.faults:
        # The first reason of a sound fit says that it is sound, so it goes.
        failed = diagnosis.verdict == "failed"
        reasons = (*found.faults, *diagnosis.reasons[0 if failed else 1 :])
        diagnosis = replace(diagnosis, verdict="failed", reasons=reasons)
    return with_reasons(diagnosis, found.notes)


def refuse_stacking_rows(seen: SeenRows, hashes: np.ndarray) -> None:
    if share := overlap(seen.stacking, hashes):
        raise PosterityError(
            f"{share:.0%} of these rows chose this posterior's stacking weights, so its scores on "
            "them would be too good. Score it on other held-out rows."
        )


def _moving(trace: Draws, series: dict[str, np.ndarray], found: Findings) -> bool:
    """Whether every chain is finite and moves. Faults are added to `found`."""
    broken = ~np.all([np.isfinite(one).all(axis=(0, 2)) for one in series.values()], axis=0)
    stuck = chains.stuck_chains(trace.positions) & ~broken
    for bad, what in ((broken, "gave NaN or infinite predictions"), (stuck, "did not move")):
        if bad.any():
            found.faults.append(f"Chain(s) {np.flatnonzero(bad).tolist()} {what}. {RESCALE}")
    return not (broken.any() or stuck.any())


def _check_chains(trace: Draws, rows: Rows, found: Findings) -> chains.Agreement:
    try:
        function, beside = chains.probe(trace, rows)
    except PosterityError as error:
        found.faults.append(str(error))
        return chains.Agreement()
    return (
        chains.agreement(function, beside)
        if _moving(trace, function, found)
        else chains.Agreement()
    )


def _unless_broken(pred: Predictive, rows: Rows) -> Evidence | None:
    """For rows that are known to be valid, so that any refusal is the prediction's fault."""
    try:
        return evidence.gather(pred, rows.y, rows.weight)
    except PosterityError:
        return None


def _check_training_rows(
    belief: Belief, run: Run, rows: Rows, total: int, found: Findings
) -> Table:
    """Add to `found` what a sample of the `total` training rows shows; return scores by chain."""
    weights, most = np.ones(1), _ROWS_WITHOUT_DRAWS
    if isinstance(belief, Draws):
        weights, (count, length, _) = belief.chain_weights, belief.positions.shape
        # Drawn at random, as a fixed stride could fall in step with the order of the draws.
        each = max(_LEAST_DRAWS_A_CHAIN, -(-_CHECKED_DRAWS // count))
        kept = np.random.default_rng(0).permutation(length)[:each]
        finite = np.isfinite(belief.positions).all(axis=2)
        kept[0] = kept[0] if finite.all() else finite.all(axis=0).argmin()
        belief = replace(belief, positions=belief.positions[:, kept])
        most = max(
            100, _CHECKED_OUTPUTS // len(belief.flat) // sum(belief.bound.density.heads.values())
        )
    if len(rows.y) > most:
        rows = Dataset.holding(rows).sample(most)
    members = [_unless_broken(pred, rows) for pred in _predictions(belief, rows.X)]
    table = {"weight": weights, **evidence.score_columns(members, "train")}
    sound = [member for member in members if member is not None]
    if len(sound) < len(members):
        bad = [index for index, member in enumerate(members) if member is None]
        whose = f" of {'chain' if run.markov else 'member'}(s) {bad}" if len(members) > 1 else ""
        if not any("NaN or infinite" in fault for fault in found.faults):
            found.faults.append(
                f"Predictions{whose} are NaN or infinite, or have no spread, on the training "
                f"rows. {RESCALE}"
            )
        return table
    whole = evidence.pooled(sound, weights)
    yardstick = signal.Yardstick(rows.X, whole)
    of_signal = checks.signal(yardstick, whole, training=True)
    found += of_signal
    if len(sound) > 1 and not of_signal.faults:
        found += checks.odd_chains(yardstick, sound, markov=run.markov)
    if unknowns := _unknowns_beside_fitted_noise(belief, run):
        found += checks.memorised(yardstick, whole, unknowns, total)
    if collapse := checks.point_mass(whole):
        warn(collapse)
        found.notes.append(collapse)
    found += checks.calibration(whole, training=True)
    return table


def _unknowns_beside_fitted_noise(belief: Belief, run: Run) -> int:
    """The weights of a fit whose noise comes from its own training errors at a mode; else 0."""
    if isinstance(belief, Gaussian):  # Tuning its noise allows for the overfitting.
        fitted = belief.noise == 1 and not belief.noise_known
    elif _is_modes(belief, run):
        fitted = "noise_sd" not in belief.bound.constants
    else:
        return 0
    density = belief.bound.density
    if not (fitted and isinstance(density.likelihood, LocationScale)):
        return 0
    return sum(math.prod(spec.shape) for spec in density.specs.values())


def _is_modes(belief: Belief, run: Run) -> TypeGuard[Draws]:
    return isinstance(belief, Draws) and belief.positions.shape[1] == 1 and not run.markov


def _predictions(belief: Belief, X: np.ndarray) -> Iterator[Predictive]:
    return evidence.by_chain(belief, X) if isinstance(belief, Draws) else iter([belief.predict(X)])


def _mixing_verdict(found: chains.Agreement, run: Run, several: bool) -> tuple[Verdict, str]:
    if run.markov and not several:
        return "approximate", (
            f"One chain ({run.method}; {found}), with no fault found. Run several to check that "
            "they agree."
        )
    if not several:
        return "approximate", (
            f"An approximation ({run.method}), with no fault found. Its distance from the "
            "posterior is unknown: compare it with mclmc on held-out rows."
        )
    if found.converged:
        return "converged", f"The chains agree on predictions ({found})."
    if found.apart:
        return "ensemble", (
            f"Each chain found its own good explanation of the data ({found}), and predictions "
            "average over them. That is usual for a network on a real table: a useful mixture of "
            "local posteriors. Judge its intervals on held-out rows."
        )
    return "inconclusive", (
        f"Too few effective draws to tell whether the chains agree ({found}). Run longer."
    )


def _limits(belief: Belief, run: Run, divergences: int, divergent: Table) -> Iterator[str]:
    """What the user should know besides, unless the method has said it."""
    said = " ".join([*run.notes, *run.faults])
    if divergences and not any(word in said for word in ("diverge", "undone")):
        yield f"{divergences:,} moves diverged and were discarded. Use a smaller step size."
    # A few draws differ from the rest in something by chance alone.
    least = max(0.5, 3.5 / np.sqrt(max(1, np.sum(run.by_draw.get("diverging", 0)))))
    if divergent and abs(difference := divergent["difference"][0]) > least:
        yield (
            f"Divergent draws stand out most in {divergent['quantity'][0]}, which is "
            f"{'larger' if difference > 0 else 'smaller'} in them; see `divergent`. A prior that "
            "rules out such values may remove them."
        )
    if _is_modes(belief, run):
        yield (
            "Training rows cannot show what it costs that uncertainty about the weights is left "
            "out. Pass held-out rows to diagnose."
        )
