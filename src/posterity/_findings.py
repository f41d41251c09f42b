"""A caution about a fit, as data. `_checks.sentences` turns it into words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Severity(StrEnum):
    NOTE = "note"
    """Worth knowing; it changes nothing about what may be trusted."""
    WARNING = "warning"
    """Some use of the fit does not hold. The headline says so."""
    FAULT = "fault"
    """The verdict is `failed`."""


@dataclass(frozen=True)
class Finding:
    """One thing that was found about a fit.

    Attributes:
        code: A stable name for what was found, such as `"overconfident"`.
        severity: `"note"`, `"warning"` or `"fault"`.
        values: Its figures by name: plain numbers, text, and lists of them.
    """

    code: str
    severity: Severity
    values: Mapping[str, Any] = field(default_factory=dict)

    def to_state(self) -> dict[str, Any]:
        return {"code": self.code, "severity": self.severity.value, "values": dict(self.values)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Finding":
        return cls(state["code"], Severity(state["severity"]), state["values"])


def note(code: str, **values: Any) -> Finding:
    return Finding(code, Severity.NOTE, values)


def warning(code: str, **values: Any) -> Finding:
    return Finding(code, Severity.WARNING, values)


def fault(code: str, **values: Any) -> Finding:
    return Finding(code, Severity.FAULT, values)


def saved(text: str, severity: Severity = Severity.NOTE, code: str = "saved") -> Finding:
    """A sentence from a format-1 file, which holds words and no findings."""
    return Finding(code, severity, {"saved_text": text})
