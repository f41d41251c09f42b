"""Which uses of a fit its findings support."""

from collections.abc import Sequence
from typing import Literal

from posterity._findings import Finding

Use = Literal["rows", "totals", "groups", "future"]
Status = Literal["holds", "doubtful", "fails", "untested"]

_PASSED = {"coverage", "error_rate", "total"}
_TOTALS = {"total", "total_unclear", "total_in_doubt", "biased", "far_targets", "tail_unseen"}
_ROWS = {
    *("coverage", "coverage_low", "overconfident", "tail_missed", "segment_missed", "too_wide"),
    *("other_levels", "point_mass"),
    *("error_rate", "overconfident_classes", "underconfident", "overconfident_density"),
}
WITHOUT_ROLE: dict[str, Use] = {"id_without_role": "groups", "date_without_role": "future"}


def trust(findings: Sequence[Finding]) -> dict[Use, tuple[Status, Finding | None]]:
    """Each use's status and the finding that decides it. `findings` has the gravest first."""
    bearing: dict[Use, list[Finding]] = {"rows": [], "totals": []}
    for finding in findings:
        for use in _uses(finding):
            bearing.setdefault(use, []).append(finding)
    return {use: _status(found) for use, found in bearing.items()}


def _uses(finding: Finding) -> list[Use]:
    if finding.code in WITHOUT_ROLE:
        return [WITHOUT_ROLE[finding.code]]
    if finding.code in ("untested", "training_rows"):
        return []
    on = finding.values.get("on")
    tested: list[Use] = [on] if on in ("groups", "future") else []
    if finding.code in _ROWS | _TOTALS:
        return ["rows" if finding.code in _ROWS else "totals", *tested]
    return [] if finding.severity == "note" else ["rows", "totals", *tested]


def _status(findings: list[Finding]) -> tuple[Status, Finding | None]:
    for finding in findings:
        if finding.severity != "note" and finding.code not in WITHOUT_ROLE:
            return "fails" if finding.severity == "fault" else "doubtful", finding
    if passed := [finding for finding in findings if finding.code in _PASSED]:
        return "holds", passed[0]
    return "untested", next(iter(findings), None)
