"""The one line that a reader must not miss."""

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


def headline(findings: Sequence[Finding], reader: Reader) -> str:
    """`findings` has the gravest first."""
    grave = [finding for finding in findings if finding.severity != "note"]
    facts = " ".join(sentence(finding, reader, remedy=False) for finding in grave)
    if grave and grave[0].severity == "fault":
        return f"Do not rely on this fit. {facts}"
    held = [USES[use] for use, (status, _) in trust(findings).items() if status == "holds"]
    listed = " and ".join(filter(None, [", ".join(held[:-1]), *held[-1:]]))
    passed = f"It held in a test for {listed}." if held else ""
    if grave:
        return f"Use this fit with care. {facts} {passed}".strip()
    return f"No fault was found. {passed or 'It has not been tested on new rows.'}"
