"""What a run's chains say about the inference, as findings."""

from collections.abc import Iterator

import numpy as np

from posterity._beliefs.draws import Draws
from posterity._checks import chains
from posterity._checks.diagnosis import Table
from posterity._checks.run import Run
from posterity._encoding.rows import Rows
from posterity._errors import PosterityError
from posterity._findings import Finding
from posterity._findings.chains import (
    AgreeAtInputs,
    Approximation,
    ChainsAgree,
    ChainsClose,
    ChainsDiffer,
    DifferAtInputs,
    Divergences,
    DivergentQuantity,
    NotFinite,
    OneChain,
    Stuck,
    TooFewDraws,
    UnclearAtInputs,
)
from posterity._findings.rows import BrokenNetwork

_MOST_GIVEN_INPUTS = 1000
_LEAST_DIVERGENT = 10


def at_rows(trace: Draws, rows: Rows) -> tuple[chains.Agreement, list[Finding]]:
    """How far the chains agree on some training rows, unless a fault leaves that unknown."""
    try:
        function, beside = chains.probe(trace, rows)
    except PosterityError as error:
        return chains.Agreement(), [BrokenNetwork(cause=str(error))]
    faults = _stuck_or_broken(trace, function)
    return chains.Agreement() if faults else chains.agreement(function, beside), faults


def at_inputs(draws: Draws, X: np.ndarray) -> tuple[chains.Agreement, list[Finding]]:
    """The same at a user's inputs."""
    if len(X) > _MOST_GIVEN_INPUTS:
        X = X[np.random.default_rng(0).choice(len(X), _MOST_GIVEN_INPUTS, replace=False)]
    series = chains.function_series(draws, X)
    if faults := _stuck_or_broken(draws, series):
        return chains.Agreement(), faults
    mixed = chains.agreement(series)
    kind = AgreeAtInputs if mixed.converged else DifferAtInputs if mixed.apart else UnclearAtInputs
    return mixed, [kind(**mixed.figures, inputs=len(X), draws=len(draws.flat))]


def _stuck_or_broken(trace: Draws, series: dict[str, np.ndarray]) -> list[Finding]:
    broken = ~np.all([np.isfinite(one).all(axis=(0, 2)) for one in series.values()], axis=0)
    stuck = chains.stuck_chains(trace.positions) & ~broken
    return [
        kind(unit="chain", chains=np.flatnonzero(bad).tolist())
        for kind, bad in ((NotFinite, broken), (Stuck, stuck))
        if bad.any()
    ]


def basis(mixed: chains.Agreement, run: Run, count: int) -> Finding:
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


def of_divergences(run: Run, divergences: int, divergent: Table) -> Iterator[Finding]:
    if divergences and not any("divergences" in finding.values for finding in run.findings):
        yield Divergences(divergences=divergences)
    # A few draws differ from the rest by chance alone, and an exploring chain expects some.
    count = np.sum(run.by_draw.get("diverging", 0))
    if not divergent or count < _LEAST_DIVERGENT or run.explores:
        return
    if abs(difference := divergent["difference"][0]) > max(0.5, 3.5 / np.sqrt(count)):
        direction = "larger" if difference > 0 else "smaller"
        yield DivergentQuantity(quantity=divergent["quantity"][0], direction=direction)
