"""The lines that a reader must not miss."""

from collections.abc import Sequence

from posterity._checks.sentences import sentence
from posterity._checks.sentences.remedies import Reader
from posterity._checks.trust import trust
from posterity._findings import Finding

USES = {
    "rows": "single rows",
    "totals": "totals",
    "groups": "new groups",
    "future": "the future",
}
_OPENINGS = {
    "fault": "Do not rely on this fit.",
    "warning": "Use this fit with care.",
    "note": "No fault was found.",
}
_STATUSES = {
    "fails": "fails",
    "doubtful": "is in doubt",
    "holds": "held in a test",
    "untested": "is untested",
}


def headline(findings: Sequence[Finding], reader: Reader) -> str:
    """What holds and what does not, and then why. `findings` has the gravest first."""
    grave = [finding for finding in findings if finding.severity != "note"]
    statuses = trust(findings)
    clauses = []
    for status, words in _STATUSES.items():
        if uses := [USES[use] for use, (own, _) in statuses.items() if own == status]:
            listed = " and ".join(filter(None, [", ".join(uses[:-1]), uses[-1]]))
            clauses.append(f"{words} for {listed}")
    uses_said = f"It {'; it '.join(clauses)}."
    if list(statuses.values()) == [("untested", None)] * 2:
        uses_said = "It has not been tested on new rows."
    opening = _OPENINGS[grave[0].severity if grave else "note"]
    facts = (sentence(finding, reader, remedy=False) for finding in grave)
    return " ".join([opening, uses_said, *facts])
