"""Findings become words here, and nowhere else.

Each file maps codes to a format string, or to a function, of the finding's values.
"""

from posterity._checks.sentences import laplace, methods, tables
from posterity._findings import Finding

_SENTENCES = laplace.SENTENCES | methods.SENTENCES | tables.SENTENCES


def sentence(finding: Finding) -> str:
    wording = _SENTENCES[finding.code]
    return (wording.format if isinstance(wording, str) else wording)(**finding.values)
