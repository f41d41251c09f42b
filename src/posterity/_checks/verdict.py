"""From a belief, its run and the data to findings, and so to a verdict."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from posterity._beliefs.base import Belief
from posterity._beliefs.draws import Draws
from posterity._checks import calibration, chains, measurements, segments, signal
from posterity._checks.diagnosis import Diagnosis, Table, judged
from posterity._checks.measurements import Measurements
from posterity._checks.run import Run
from posterity._checks.seen import SeenRows, overlap, row_hashes, with_targets
from posterity._checks.unknowns import what_diverges
from posterity._encoding.rows import Dataset, Rows
from posterity._errors import PosterityError, warn
from posterity._families import LocationScale
from posterity._findings import Finding, Interface, Reader, Severity
from posterity._findings.chains import (
    AgreeAtInputs,
    Approximation,
    ChainsAgree,
    ChainsClose,
    ChainsDiffer,
    DifferAtInputs,
    Divergences,
    DivergentQuantity,
    ModesUntested,
    NotFinite,
    OneChain,
    Stuck,
    TooFewDraws,
    UnclearAtInputs,
)
from posterity._findings.rows import BrokenNetwork, BrokenPrediction, Memorised, TrainingRows
from posterity._findings.tables import WeightScale
from posterity._predictive import Predictive

_CHECKED_DRAWS = 64
_LEAST_DRAWS_A_CHAIN = 10
_CHECKED_OUTPUTS = 4_000_000
_ROWS_WITHOUT_DRAWS = 500
_MOST_GIVEN_INPUTS = 1000
_MOST_MEAN_WEIGHT = 2.0
_LEAST_DIVERGENT = 10


@dataclass(frozen=True, eq=False)
class Given:
    """What a table tells of some tested rows besides their inputs and targets."""

    on: str = "held_out"
    levels: Sequence[int] = ()
    """For each feature, the levels that it numbers; 0 if it is a quantity."""
    columns: segments.Columns | None = None
    cluster: np.ndarray | None = None
    by: str | None = None
    """The column whose groups were held out."""


_UNKNOWN = Given()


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
    for finding, reason in zip(diagnosis.findings, diagnosis.reasons, strict=True):
        if finding.announced and finding.severity is Severity.WARNING:
            warn(reason)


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
    findings = list(run.findings)
    draws = belief if isinstance(belief, Draws) else None
    trace = trace or draws
    mixed, divergent = chains.Agreement(), {}
    with np.errstate(all="ignore"):  # What is not finite becomes a finding.
        if run.markov and trace is not None:
            mixed = _check_chains(trace, rows, findings)
        scores = _check_training_rows(belief, run, rows, dataset.rows, findings, pred)
        if draws is not None and "diverging" in run.by_draw:
            divergent = dict(what_diverges(draws, run.by_draw["diverging"]))
    divergences = int(np.sum(run.by_chain.get("divergences", 0)))
    findings += _of_divergences(run, divergences, divergent)
    if not 1 / _MOST_MEAN_WEIGHT <= (mean := float(rows.weight.mean())) <= _MOST_MEAN_WEIGHT:
        mean = float(dataset.whole().weight.mean(dtype=float))
        findings.append(WeightScale(mean=mean, rows=dataset.rows))
    findings += calibration.unseen_tail(rows.y, rows.censoring)
    if _is_modes(belief, run):
        findings.append(ModesUntested())
    findings.append(_basis(mixed, run, 0 if trace is None else len(trace.positions)))
    diagnosis = Diagnosis(
        "approximate",
        (),
        mixed.rhat,
        mixed.ess,
        divergences,
        dict(run.figures),
        backend=run.backend,
        _by_chain={**scores, **run.by_chain},
        _mixing=mixed.table,
        _divergent=divergent,
        _seen=SeenRows.of_training(dataset.pieces()),
    )
    return judged(diagnosis, findings)


def on_held_out(
    diagnosis: Diagnosis, belief: Belief, run: Run, rows: Rows, pred: Predictive | None = None
) -> Diagnosis:
    """The diagnosis, sharpened by rows that the fit has not seen, with scores by chain."""
    result = assess_held_out(
        diagnosis,
        pred or belief.predict_rows(rows),
        rows.X,
        rows.y,
        weight=rows.weight,
        censoring=rows.censoring,
        given=Given(columns=segments.numbered(rows.X)),
        fitted_units=True,
    )
    if any(finding.code == "training_rows" for finding in result.findings):
        return result
    found = [_unless_broken(pred or part.predict_rows(rows), rows) for part in belief.parts()]
    scores = measurements.score_columns(found, "held_out")
    return replace(result, _by_chain={**result._by_chain, **scores})


def assess_held_out(
    diagnosis: Diagnosis,
    pred: Predictive,
    X: np.ndarray,
    y: Any,
    *,
    weight: np.ndarray | None = None,
    censoring: np.ndarray | None = None,
    given: Given = _UNKNOWN,
    fitted_units: bool = False,
) -> Diagnosis:
    """The diagnosis, sharpened by the prediction of held-out rows.

    X is as the network takes it; y is in the units, or holds the labels, of `pred`.
    """
    try:
        found = measurements.gather_held_out(pred, y, weight, censoring)
    except PosterityError:
        if (cause := measurements.breakdown(pred)) is None:
            raise
        return with_findings(diagnosis, [BrokenPrediction(cause=cause)])
    found = replace(found, cluster=given.cluster)
    return with_findings(
        diagnosis, of_given(diagnosis, found, X, given, y if fitted_units else None)
    )


def of_given(
    diagnosis: Diagnosis,
    found: Measurements,
    X: np.ndarray,
    given: Given,
    y: np.ndarray | None = None,
) -> list[Finding]:
    """`of_test` for a user's rows, which may be training rows. Without y, inputs alone tell."""
    seen, hashes = diagnosis._seen, row_hashes(np.asarray(X))
    if y is not None:
        hashes = with_targets(hashes, y)
    seen.refuse_stacking_rows(hashes)
    if share := overlap(seen.training_inputs if y is None else seen.training, hashes):
        return [TrainingRows(share=share), *calibration.check(found, "training")]
    return of_test(found, X, given)


def of_test(
    found: Measurements, X: np.ndarray | None = None, given: Given = _UNKNOWN
) -> list[Finding]:
    """Every check that the prediction of unseen rows allows."""
    findings = calibration.check(found, given.on)
    if given.columns and not any(one.code.startswith("overconfident") for one in findings):
        findings += segments.check(found, given.columns, given.on)
    if given.on == "held_out" and X is not None and _has_neighbours(X, found):
        some = np.random.default_rng(0).permutation(len(found))[: signal.MOST_ROWS]
        found = found.take(some)
        findings += signal.of_fit(signal.References(X[some], found, given.levels), found, given.on)
    return [replace(one, by=given.by) for one in findings]


def at_inputs(diagnosis: Diagnosis, belief: Belief, run: Run, X: np.ndarray) -> Diagnosis:
    """The diagnosis with the R-hat and ESS of the kept draws' predictions at X."""
    if not (isinstance(belief, Draws) and run.markov):
        raise PosterityError(
            f"y is missing. X alone gives R-hat at those inputs, but a posterior by {run.method} "
            "has no chains. Pass held-out X and y together, or neither."
        )
    if len(X) > _MOST_GIVEN_INPUTS:
        X = X[np.random.default_rng(0).choice(len(X), _MOST_GIVEN_INPUTS, replace=False)]
    with np.errstate(all="ignore"):
        series = chains.function_series(belief, X)
        findings = _stuck_or_broken(belief, series)
        mixed = chains.Agreement() if findings else chains.agreement(series)
    if not findings:
        kind = (
            AgreeAtInputs if mixed.converged else DifferAtInputs if mixed.apart else UnclearAtInputs
        )
        findings.append(kind(**mixed.figures, inputs=len(X), draws=len(belief.flat)))
    if mixed.apart and diagnosis.verdict == "converged":
        findings.append(ChainsDiffer(**mixed.figures))
    result = replace(diagnosis, rhat=mixed.rhat, ess=mixed.ess, _mixing=mixed.table)
    return with_findings(result, findings)


def _stuck_or_broken(trace: Draws, series: dict[str, np.ndarray]) -> list[Finding]:
    broken = ~np.all([np.isfinite(one).all(axis=(0, 2)) for one in series.values()], axis=0)
    stuck = chains.stuck_chains(trace.positions) & ~broken
    return [
        kind(unit="chain", chains=np.flatnonzero(bad).tolist())
        for kind, bad in ((NotFinite, broken), (Stuck, stuck))
        if bad.any()
    ]


def _check_chains(trace: Draws, rows: Rows, findings: list[Finding]) -> chains.Agreement:
    try:
        function, beside = chains.probe(trace, rows)
    except PosterityError as error:
        findings.append(BrokenNetwork(cause=str(error)))
        return chains.Agreement()
    findings += (faults := _stuck_or_broken(trace, function))
    return chains.Agreement() if faults else chains.agreement(function, beside)


def _unless_broken(pred: Predictive, rows: Rows) -> Measurements | None:
    """For rows that are known to be valid, so that any refusal is the prediction's fault."""
    try:
        return measurements.gather(pred, rows.y, rows.weight, rows.censoring)
    except PosterityError:
        return None


def _has_neighbours(X: object, found: Measurements) -> bool:
    """Whether distances between inputs, and errors of the mean, have a meaning."""
    return isinstance(X, np.ndarray) and X.dtype.kind == "f" and found.censored is None


def _check_training_rows(
    belief: Belief,
    run: Run,
    rows: Rows,
    total: int,
    findings: list[Finding],
    pred: Predictive | None,
) -> Table:
    """Add to `findings` what a sample of the `total` rows shows; return scores by chain."""
    weights, most, parts = np.ones(1), _ROWS_WITHOUT_DRAWS, [belief]
    levels: tuple[int, ...] = ()
    if isinstance(draws := belief, Draws):
        weights, rng = draws.chain_weights, np.random.default_rng(0)
        each = max(_LEAST_DRAWS_A_CHAIN, -(-_CHECKED_DRAWS // len(weights)))
        # Thinning must not hide a draw that is not finite.
        parts = [c.at_most(each, rng) if np.isfinite(c.flat).all() else c for c in draws.parts()]
        heads = draws.bound.density.heads.width
        levels = draws.levels
        most = max(100, _CHECKED_OUTPUTS // (len(parts) * each * heads))
    if len(rows) > most and pred is None:
        rows = Dataset.holding(rows).sample(most)
    members = [_unless_broken(pred or part.predict_rows(rows), rows) for part in parts]
    table = {"weight": weights, **measurements.score_columns(members, "train")}
    sound = [member for member in members if member is not None]
    if len(sound) < len(members):
        bad = [i for i, member in enumerate(members) if member is None and len(members) > 1]
        if not any(finding.code == "not_finite" for finding in findings):
            findings.append(NotFinite(unit="chain" if run.markov else "member", chains=bad))
        return table
    # The fit knows classes by their places, which need not be the user's labels.
    whole = replace(measurements.pooled(sound, weights), classes=())
    if _has_neighbours(rows.X, whole):
        references = signal.References(rows.X, whole, levels)
        findings += (of_signal := signal.of_fit(references, whole, "training"))
        if len(sound) > 1 and not any(one.severity == "fault" for one in of_signal):
            findings += signal.of_chains(references, sound, run.markov)
        # A mode learns its noise from the very rows that it may have freedom enough to trace.
        unknowns = _unknowns_beside_fitted_noise(belief, run)
        if 2 * unknowns >= total and references.passes_through(whole):
            findings.append(Memorised(unknowns=unknowns, rows=total))
    findings += [*signal.point_mass(whole), *calibration.check(whole, "training")]
    return table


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


def _basis(mixed: chains.Agreement, run: Run, count: int) -> Finding:
    """The finding that gives the verdict, unless there is a fault."""
    if not (run.markov and count):
        return Approximation(method=run.method)
    if count == 1:
        return OneChain(method=run.method, **mixed.figures)
    if mixed.converged or mixed.apart:
        return (ChainsAgree if mixed.converged else ChainsDiffer)(**mixed.figures)
    if run.explores and mixed.precise:
        return ChainsClose(error=mixed.typical_ess**-0.5, **mixed.figures)
    return TooFewDraws(**mixed.figures)


def _of_divergences(run: Run, divergences: int, divergent: Table) -> Iterator[Finding]:
    if divergences and not any("divergences" in finding.values for finding in run.findings):
        yield Divergences(divergences=divergences)
    # A few draws differ from the rest by chance alone, and an exploring chain expects some.
    count = np.sum(run.by_draw.get("diverging", 0))
    if not divergent or count < _LEAST_DIVERGENT or run.explores:
        return
    if abs(difference := divergent["difference"][0]) > max(0.5, 3.5 / np.sqrt(count)):
        direction = "larger" if difference > 0 else "smaller"
        yield DivergentQuantity(quantity=divergent["quantity"][0], direction=direction)
