"""The diagnosis of a stack, from those of its members."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from posterity._checks import calibration, verdict
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.measurements import Measurements
from posterity._checks.seen import SeenRows
from posterity._findings import Finding, Severity, fault_if
from posterity._findings.chains import ChainsWeighted, MemberFailed, NeedlessStack, Stack

_NOTABLE_WEIGHT = 0.01


def of_chains(diagnosis: Diagnosis, weights: np.ndarray, rows: int) -> Diagnosis:
    findings: list[Finding] = [ChainsWeighted(rows=rows)]
    if diagnosis.verdict == "converged":
        findings.append(NeedlessStack())
    diagnosis = replace(diagnosis, _by_chain={**diagnosis._by_chain, "weight": weights})
    return verdict.with_findings(diagnosis, findings)


def of_members(named: Mapping[str, Diagnosis], weights: np.ndarray) -> Diagnosis:
    verdicts = [one.verdict for one in named.values()]
    shares = dict(zip(named, weights.tolist(), strict=True))
    notable = {name: one for name, one in named.items() if shares[name] >= _NOTABLE_WEIGHT}
    failed = [name for name, one in notable.items() if one.verdict == "failed"]
    severity = fault_if(sum(shares[name] for name in failed) > 0.5, Severity.WARNING)
    findings: list[Finding] = [Stack(members=len(named))]
    for name, one in notable.items():
        if name in failed:
            values = {"name": name, "weight": shares[name], "reason": one.reasons[0]}
            findings.append(MemberFailed(severity=severity, **values))
        # A member's predictions are not the stack's, but what is wrong with its data remains.
        findings += [f for f in one.findings if f.severity == "warning" and "on" not in f.values]
    blank = Diagnosis(
        "approximate",
        (),
        divergences=sum(one.divergences for one in named.values()),
        backend=" and ".join(dict.fromkeys(one.backend for one in named.values())),
        _reader=next(iter(named.values()))._reader,
        _by_chain={"member": list(named), "weight": weights, "verdict": verdicts},
    )
    return verdict.with_findings(blank, findings)


def validated(
    diagnosis: Diagnosis, members: Sequence[Diagnosis], found: Measurements, hashes: np.ndarray
) -> Diagnosis:
    """After the rows that chose the weights. They flatter it, so only a fault on them counts."""
    faults = [one for one in calibration.check(found) if one.severity == "fault"]
    seen = SeenRows.of_stack([member._seen for member in members], hashes)
    return verdict.with_findings(replace(diagnosis, _seen=seen), faults)
