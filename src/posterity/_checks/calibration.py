"""Do intervals, probabilities and totals hold on observed rows?

A fault must be both beyond chance and large: on many rows, every model is measurably wrong.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from posterity._checks.measurements import LEVEL, Measurements
from posterity._findings import Finding, Severity, fault_if
from posterity._findings.rows import (
    Bias,
    Biased,
    Coverage,
    CoverageLow,
    ErrorRate,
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
    Total,
    TotalInDoubt,
    TotalUnclear,
    Underconfident,
    WildRows,
)

CHANCE = 0.002
PLAIN_COVERAGE = 0.8
_NOTABLE_COVERAGE = 0.86
_NOTABLE_TAIL = 0.1
_PLAIN_SURPRISE = 0.5
_NOTABLE_BIAS = 0.1
_PLAIN_BIAS = 0.2
# One large value alone can put a total a whole standard error off.
_EXCUSED_ERRORS = 1.5
_LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
_ROUGH_BELOW_ROWS = 50
# A Gaussian's log density falls this far at ten sds.
_RULED_OUT = 50.0
# In coverage, beyond the whole width of the range of chance.
_NOTABLE_GAP = 0.05


def too_many(share: np.ndarray | float, rows: np.ndarray | float, expected: float) -> np.ndarray:
    """Whether a share of rows is above what is expected, beyond binomial error."""
    count = np.clip(share * rows, 1e-9, rows)
    return special.betainc(count, rows - count + 1, expected) < CHANCE / np.size(share)


def independent_rows(found: Measurements, hits: np.ndarray) -> np.ndarray:
    """How many independent rows would measure the share of `hits` as well as these do."""
    share, most = found.average(hits), np.full(hits.shape[1:], found.effective_rows)
    if found.cluster is None:
        return most
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = share * (1 - share) / found.error(hits) ** 2
    return np.minimum(most, np.where(np.isnan(rows), found.units, rows))


def check(found: Measurements) -> list[OnRows]:
    training = found.on == "training"
    findings = list((_of_classes if found.pit is None else _of_intervals)(found, training))
    if not any(finding.severity == "fault" for finding in findings):
        findings += _of_density(found)
    if count := int(np.isneginf(found.log_density).sum()):
        findings.append(ImpossibleValues(count=count))
    findings += _of_totals(found, training)
    if not training:
        findings += _cautions(found, doubted=any(one.severity != "note" for one in findings))
    return [replace(one, **found.place) for one in findings]


def is_training_total(finding: Finding) -> bool:
    return isinstance(finding, Bias) and finding.on == "training"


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
    low = too_many(1 - coverage, independent_rows(found, found.covered), 1 - LEVEL)[worst]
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
        heavy = too_many(share, independent_rows(found, beyond), tail) & (share > _NOTABLE_TAIL)
        if heavy.any():
            at = share.argmax()
            values = {"target": found.named(at), "share": float(share[at]), "expected": tail}
            yield TailMissed(side=side, **values)
    # Training residuals are smaller than new ones, so they must be more extreme to count.
    near = np.abs(found.pit - 0.5) <= 0.25
    central = found.average(near)
    wide = too_many(central, independent_rows(found, near), 0.5)
    if (wide & (central > (0.95 if training else 0.8))).any():
        yield TooWide(target=found.named(central.argmax()), share=float(central.max()))


def _of_classes(found: Measurements, training: bool) -> Iterator[OnRows]:
    expected = float(np.clip(1 - found.average(found.mean.max(axis=1)), 1e-9, 1))
    wrong = float(1 - found.average(found.correct))
    rows = independent_rows(found, found.correct)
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


def _of_totals(found: Measurements, training: bool) -> Iterator[OnRows]:
    """The mean's bias: a share of the total of an amount, or of the sd of a signed target."""
    if len(found) < 2 or (found.censored is not None and found.censored.any()):
        return
    actual, predicted = found.average(found.y), found.average(found.mean)
    amount = (found.y >= 0).all(axis=0) & (actual > 0)
    unit = np.where(amount, actual, np.sqrt(found.average((found.y - actual) ** 2)))
    with np.errstate(all="ignore"):
        bias = np.where(unit > 0, (predicted - actual) / unit, 0)
        error = found.error(found.y - found.mean)
        suspect = np.abs(predicted - actual) > (0 if training else _EXCUSED_ERRORS) * error
        # A fit's own noise counts too: few rows often lack the rare large values of a long tail.
        variance = found.mean * (1 - found.mean) if found.pit is None else found.noise
        if variance is not None:
            own = np.sqrt(found.average(variance) / found.effective_rows)
            error = np.where(bias > 0, np.fmax(error, np.fmin(own, 3 * error)), error)
        score = np.nan_to_num(np.abs(predicted - actual) / error)
    sure = score > -special.stdtrit(max(found.units - 1, 1), CHANCE / 2 / len(bias))
    size = np.abs(np.nan_to_num(bias, nan=np.inf)) / np.where(amount, 1, 2)
    if found.pit is None:  # A rare class is easily off by a large share of its own few rows.
        size = np.where(sure & (np.abs(predicted - actual) > 0.02), size, 0)
    at = int(np.argmax(np.where(sure & (size > _NOTABLE_BIAS), np.inf, 0) + size))
    if found.pit is None and not size[at]:
        at = int(np.argmax(np.abs(predicted - actual) - 1e-9 * actual))
    values: dict[str, Any] = {
        "target": found.named(at),
        "classes": found.pit is None,
        "label": found.classes[at] if found.classes else None,
        "amount": bool(amount[at]),
        "bias": float(bias[at]),
        "error": float(error[at] / unit[at]) if unit[at] else 0.0,
    }
    if sure[at] and size[at] > _NOTABLE_BIAS:
        plain = size[at] > _PLAIN_BIAS and amount[at] and found.pit is not None
        yield Biased(severity=fault_if(plain, Severity.WARNING), **values)
    # Less is forgiven on training rows, whose total the fit was shown.
    elif size[at] > (0.15 if training else _PLAIN_BIAS) and suspect[at]:
        yield TotalInDoubt(**values)
    elif not training:
        yield (Total if size[at] <= _NOTABLE_BIAS else TotalUnclear)(**values)


def unseen_tail(y: np.ndarray, censoring: np.ndarray | None) -> Iterator[Finding]:
    """Where most of the largest values are only lower bounds, no row shows what the mean is."""
    if censoring is not None:
        largest = y >= np.quantile(y, 0.9, axis=0)
        if (np.sum(largest & (censoring > 0), axis=0) > largest.sum(axis=0) / 2).any():
            yield TailUnseen()


def _cautions(found: Measurements, *, doubted: bool) -> Iterator[OnRows]:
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
        rows = float(np.median(independent_rows(found, hits)))
    trials = max(1, round(rows))
    below = special.bdtr(np.arange(trials)[:, None], trials, stated.clip(0, 1))
    lower, upper = (np.sum(below < tail, axis=0) / trials for tail in (0.05, 0.95))
    lines = {"stated": stated, "observed": observed, "lower": lower, "upper": upper}
    return {name: values.tolist() for name, values in lines.items()}
