"""Do intervals and probabilities hold on observed rows?

A fault must be both beyond chance and large: on many rows, every model is measurably wrong.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy import special

from posterity._checks import totals
from posterity._checks.measurements import LEVEL, Measurements
from posterity._findings import Finding, Severity, fault_if
from posterity._findings.rows import (
    Coverage,
    CoverageLow,
    ErrorRate,
    FewGroups,
    FewRows,
    ImpossibleValues,
    OnRows,
    OtherLevels,
    Overconfident,
    OverconfidentClasses,
    OverconfidentDensity,
    TailMissed,
    TailUnseen,
    TooWide,
    Underconfident,
    WildRows,
    ZerosMissed,
)

CHANCE = 0.002
PLAIN_COVERAGE = 0.8
_NOTABLE_COVERAGE = 0.86
_NOTABLE_TAIL, _NOTABLE_ZEROS = 0.1, 0.05
_PLAIN_SURPRISE = 0.5
_LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
_ROUGH_BELOW_ROWS = 50
# One new group in ten is meant to be missed, so fewer cannot show whether that holds.
_LEAST_GROUPS = 10
# A Gaussian's log density falls this far at ten sds.
_RULED_OUT = 50.0
# In coverage, beyond the whole width of the range of chance.
_NOTABLE_GAP = 0.05


def too_many(
    share: np.ndarray | float, rows: np.ndarray | float, expected: np.ndarray | float
) -> np.ndarray:
    """Whether a share of rows is above what is expected, beyond binomial error."""
    count = np.clip(share * rows, 1e-9, rows)
    return special.betainc(count, rows - count + 1, expected) < CHANCE / np.size(share)


def check(found: Measurements) -> list[OnRows]:
    training = found.on == "training"
    findings = list((_of_classes if found.pit is None else _of_intervals)(found, training))
    if not any(finding.severity == "fault" for finding in findings):
        findings += _of_density(found)
    if len(ruled_out := np.flatnonzero(np.isneginf(found.log_density))):
        first = ruled_out[0]
        row = str(first if found.index is None else found.index[first])
        value = None if found.pit is None else found.y[first].tolist()
        findings.append(ImpossibleValues(count=len(ruled_out), row=row, value=value))
    findings += _of_zeros(found)
    findings += totals.overall(found)
    if not training:
        findings += _cautions(found, doubted=any(one.severity != "note" for one in findings))
    return [replace(one, **found.place) for one in findings]


def _of_zeros(found: Measurements) -> Iterator[OnRows]:
    if found.zero is None or found.censored is not None:
        return
    zero = found.y == 0
    actual, predicted = found.average(zero), found.average(found.zero)
    at, rows = int(np.argmax(np.abs(actual - predicted))), found.independent_rows(zero)
    sure = too_many(actual, rows, predicted) | too_many(1 - actual, rows, 1 - predicted)
    if sure[at] and abs(actual - predicted)[at] > _NOTABLE_ZEROS:
        shares = {"actual": float(actual[at]), "predicted": float(predicted[at])}
        yield ZerosMissed(target=found.named(at), **cast(Any, shares))


def _of_intervals(found: Measurements, training: bool) -> Iterator[OnRows]:
    assert found.covered is not None
    assert found.pit is not None
    coverage = found.average(found.covered)
    worst = int(coverage.argmin())
    values: dict[str, Any] = {
        "target": found.named(worst),
        "level": LEVEL,
        "coverage": float(coverage[worst]),
    }
    low = too_many(1 - coverage, found.independent_rows(found.covered), 1 - LEVEL)[worst]
    if low and coverage[worst] < _NOTABLE_COVERAGE:
        yield Overconfident(
            severity=fault_if(coverage[worst] < PLAIN_COVERAGE, Severity.WARNING), **values
        )
        return
    if not training:
        unclear = coverage[worst] < PLAIN_COVERAGE
        ties = found.steps and found.inside is None
        yield (CoverageLow(**values) if unclear else Coverage(ties=ties, **values))
    if found.inside is not None:  # Conformal intervals are not the ones that the CDF gives.
        return
    tail = (1 - LEVEL) / 2
    for side, beyond in (("below", found.pit < tail), ("above", found.pit > 1 - tail)):
        share = found.average(beyond)
        heavy = too_many(share, found.independent_rows(beyond), tail) & (share > _NOTABLE_TAIL)
        if heavy.any():
            at = share.argmax()
            values = {"target": found.named(at), "share": float(share[at]), "expected": tail}
            yield TailMissed(side=side, **values)
    # Training residuals are smaller than new ones, so they must be more extreme to count.
    near = np.abs(found.pit - 0.5) <= 0.25
    central = found.average(near)
    wide = too_many(central, found.independent_rows(near), 0.5)
    if (wide & (central > (0.95 if training else 0.8))).any():
        yield TooWide(target=found.named(central.argmax()), share=float(central.max()))


def _of_classes(found: Measurements, training: bool) -> Iterator[OnRows]:
    expected = float(np.clip(1 - found.average(found.mean.max(axis=1)), 1e-9, 1))
    wrong = float(1 - found.average(found.correct))
    rows = found.independent_rows(found.correct)
    values: dict[str, Any] = {"wrong": wrong, "expected": expected}
    # The floor keeps a confident classifier from failing on one or two mistakes.
    if wrong > expected + 0.03 and too_many(wrong, rows, max(expected, 0.01)):
        plain = wrong > max(min(2 * expected, expected + 0.15), expected + 0.05)
        yield OverconfidentClasses(severity=fault_if(plain, Severity.WARNING), **values)
    elif not training:
        unsure = expected > wrong + 0.05 and too_many(1 - wrong, rows, 1 - expected)
        yield Underconfident(**values) if unsure else ErrorRate(**values)


def _of_density(found: Measurements) -> Iterator[OnRows]:
    if found.surprise is None:
        return
    surprise = float(found.average(found.surprise[:, 0]))
    error = max(found.surprise[:, 1].std(), np.sqrt(found.targets)) / np.sqrt(found.effective_rows)
    if found.cluster is not None:
        error = np.fmax(error, found.error(found.surprise[:, 0]))
    if surprise > max(_PLAIN_SURPRISE * found.targets, 4 * error):
        yield OverconfidentDensity(shortfall=surprise)


def unseen_tail(y: np.ndarray, censoring: np.ndarray | None) -> Iterator[Finding]:
    """Where most of the largest values are only lower bounds, no row shows what the mean is."""
    if censoring is not None:
        largest = y >= np.quantile(y, 0.9, axis=0)
        if (np.sum(largest & (censoring > 0), axis=0) > largest.sum(axis=0) / 2).any():
            yield TailUnseen()


def _cautions(found: Measurements, *, doubted: bool) -> Iterator[OnRows]:
    if found.on == "groups" and found.units < _LEAST_GROUPS:
        yield FewGroups(groups=found.units)
    if len(found) < _ROUGH_BELOW_ROWS:
        yield FewRows()
    wild = int(np.sum(found.log_density < np.median(found.log_density) - _RULED_OUT))
    if 0 < wild <= 0.1 * len(found):  # More are no outliers, and show in the coverage.
        yield WildRows(count=wild)
    if found.pit is not None and found.inside is None and not doubted:
        stated, observed, lower, upper = map(np.array, curve(found).values())
        excess = np.abs(observed - stated) - (upper - lower)
        if excess[at := excess.argmax()] > _NOTABLE_GAP:
            yield OtherLevels(stated=float(stated[at]), observed=float(observed[at]))


def curve(found: Measurements) -> dict[str, list[float]]:
    """Stated against observed probabilities, with the range that chance explains 9 times in 10.

    For numbers, central intervals' levels and coverage. For classes, the predicted class's
    probability and the share that was right, in bins of equally many rows.
    """
    if found.pit is None:
        order = np.argsort(found.mean.max(axis=1), kind="stable")
        bins = list(map(found.take, np.array_split(order, np.clip(len(order) // 20, 1, 10))))
        stated = np.array([part.average(part.mean.max(axis=1)) for part in bins])
        observed = np.array([part.average(part.correct) for part in bins])
        rows = found.effective_rows / len(bins)
    else:
        stated, hits = _LEVELS, np.abs(found.pit[..., None] - 0.5) <= _LEVELS / 2
        observed = found.average(hits).mean(axis=0)
        rows = float(np.median(found.independent_rows(hits)))
    trials = max(1, round(rows))
    below = special.bdtr(np.arange(trials)[:, None], trials, stated.clip(0, 1))
    lower, upper = (np.sum(below < tail, axis=0) / trials for tail in (0.05, 0.95))
    lines = {"stated": stated, "observed": observed, "lower": lower, "upper": upper}
    return {name: values.tolist() for name, values in lines.items()}
