"""The findings of format 1, which holds words and no figures."""

from collections.abc import Mapping
from typing import Any

from posterity._codec import saved_as
from posterity._findings.base import KINDS, Finding, Severity, Verdict


@saved_as("Sentence")
class Sentence(Finding):
    saved_text: str
    stands_for: str
    """The code of a finding with the same verdict."""
    fact = "{saved_text}"

    def __post_init__(self) -> None:
        object.__setattr__(self, "severity", Severity(self.severity))

    @property
    def code(self) -> str:
        return self.stands_for

    @property
    def values(self) -> Mapping[str, Any]:
        return {"saved_text": self.saved_text}

    @property
    def verdict(self) -> Verdict | None:
        return vars(KINDS[self.code])["verdict"] if self.code in KINDS else None

    def _saved_form(self) -> Any:
        return self
