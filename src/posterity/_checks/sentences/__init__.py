"""Findings become words here, and nowhere else. Each file maps codes to their `Wording`."""

from posterity._checks.sentences import chains, laplace, methods, predictions, tables
from posterity._checks.sentences.remedies import ByReader, Reader, Wording
from posterity._findings import Finding

_SENTENCES: dict[str, Wording] = {
    code: wording
    for area in (chains, predictions, laplace, methods, tables)
    for code, wording in area.SENTENCES.items()
}


def sentence(finding: Finding, reader: Reader = "model", *, remedy: bool = True) -> str:
    if "saved_text" in finding.values:
        return finding.values["saved_text"]
    wording = _SENTENCES[finding.code]
    parts = wording if isinstance(wording, tuple) else (wording,)
    said = []
    for part in parts if remedy else parts[:1]:
        words = getattr(part, reader) if isinstance(part, ByReader) else part
        said.append((words.format if isinstance(words, str) else words)(**finding.values))
    return " ".join(filter(None, said))
