"""Which uses of a fit its findings support, and the headline that says so."""

from collections.abc import Sequence
from typing import Literal

from posterity._findings import Finding, Severity, Use
from posterity._findings.base import joined
from posterity._findings.tables import WithoutRole

Status = Literal["holds", "doubtful", "fails", "untested"]

_USES = {"rows": "single rows", "totals": "totals", "groups": "new groups", "future": "the future"}
_OPENINGS = {
    Severity.FAULT: "Do not rely on this fit.",
    Severity.WARNING: "Use this fit with care.",
    Severity.NOTE: "No fault was found.",
}
_STATUSES = {
    "fails": "fails",
    "doubtful": "is in doubt",
    "holds": "held in a test",
    "untested": "is untested",
}


def trust(findings: Sequence[Finding]) -> dict[Use, tuple[Status, Finding | None]]:
    """Each use's status and the finding that decides it. `findings` has the gravest first."""
    bearing: dict[Use, list[Finding]] = {"rows": [], "totals": []}
    for finding in findings:
        for use in finding.uses:
            bearing.setdefault(use, []).append(finding)
    return {use: _status(found) for use, found in bearing.items()}


def _status(findings: list[Finding]) -> tuple[Status, Finding | None]:
    for finding in findings:
        if finding.severity is not Severity.NOTE and not isinstance(finding, WithoutRole):
            return "fails" if finding.severity is Severity.FAULT else "doubtful", finding
    if weak := [finding for finding in findings if finding.inconclusive]:
        return "untested", weak[0]
    if passed := [finding for finding in findings if finding.passes]:
        return "holds", passed[0]
    return "untested", next(iter(findings), None)


def headline(findings: Sequence[Finding]) -> str:
    """What holds and what does not, and then why. `findings` has the gravest first."""
    grave = [finding for finding in findings if finding.severity is not Severity.NOTE]
    statuses = trust(findings)
    clauses = []
    for status, words in _STATUSES.items():
        if uses := [_USES[use] for use, (own, _) in statuses.items() if own == status]:
            clauses.append(f"{words} for {joined(uses)}")
    uses_said = f"It {'; it '.join(clauses)}."
    if list(statuses.values()) == [("untested", None)] * 2:
        uses_said = "It has not been tested on new rows."
    opening = _OPENINGS[grave[0].severity if grave else Severity.NOTE]
    weak = [why for _, why in statuses.values() if why is not None and why.inconclusive]
    return " ".join([opening, uses_said, *(finding.sentence() for finding in (*grave, *weak))])
