"""What every finding has: its figures, how grave it is, what it means, and its words."""

import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any, ClassVar, Literal, dataclass_transform

from posterity._codec import OwnCode, Tagged, loads
from posterity._findings.advice import Reader, Remedy

Verdict = Literal["converged", "inconclusive", "ensemble", "approximate", "failed"]
Use = Literal["rows", "totals", "groups", "future"]

KINDS: dict[str, type["Finding"]] = {}
"""Every class of finding, by its code."""


class Severity(StrEnum):
    NOTE = "note"
    """Worth knowing; it changes nothing about what may be trusted."""
    WARNING = "warning"
    """Some use of the fit does not hold. The headline says so."""
    FAULT = "fault"
    """The verdict is `failed`."""


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _Record:
    """Makes each subclass a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class Finding(_Record):
    """One thing that was found about a fit.

    Attributes:
        code: A stable name for what was found, such as `"overconfident"`.
        severity: `"note"`, `"warning"` or `"fault"`.
        values: Its figures by name: plain numbers, text, and lists of them.
    """

    severity: Severity = Severity.NOTE

    _code: ClassVar[str]
    passes: ClassVar[bool] = False
    """Whether it reports a test that its uses have passed."""
    inconclusive: ClassVar[bool] = False
    """Whether it says that a test which its uses passed was too weak to count."""
    announced: ClassVar[bool] = False
    """Whether `fit` interrupts with a warning, as it does for a failed fit."""
    routine: ClassVar[bool] = False
    """Whether it is usual in a sound fit, and so is shown under details."""
    gist: ClassVar[str] = ""
    """For a routine finding that gives the verdict: the reason, without the figures."""
    answered_by: ClassVar[tuple[str, ...]] = ()
    """It is dropped once the fit has been tested on rows of any of these kinds."""

    def __init_subclass__(cls, code: str | None = None) -> None:
        super().__init_subclass__()
        if code is not None:
            cls._code, KINDS[code] = code, cls

    @property
    def code(self) -> str:
        return self._code

    @property
    def values(self) -> Mapping[str, Any]:
        # A field ends in an underscore where its name would clash with a member's.
        names = (field.name for field in fields(self) if field.name != "severity")
        return {name.rstrip("_"): getattr(self, name) for name in names}

    @property
    def fact(self) -> str:
        """What was found. Like the remedy, it is a template that names fields and properties.

        The format `n` writes a number as people do, `r` rounds it to four figures first, and `q`
        quotes and joins a list of names.
        """
        raise NotImplementedError

    @property
    def remedy(self) -> Remedy:
        return ()

    @property
    def verdict(self) -> Verdict | None:
        """The last finding that has one gives the verdict, unless there is a fault."""
        return None

    @property
    def uses(self) -> Sequence[Use]:
        """The uses of the fit that it bears on."""
        return () if self.severity is Severity.NOTE else ("rows", "totals")

    def sentence(self, reader: Reader | None = None) -> str:
        """The fact, followed by whatever this reader can do about it."""
        parts = [self.fact]
        if reader is not None:
            remedies = self.remedy if isinstance(self.remedy, tuple) else [self.remedy]
            parts += [one if isinstance(one, str) else one.for_reader(reader) for one in remedies]
        return " ".join(_Words().format(part, self) for part in parts if part)

    def as_dict(self) -> dict[str, Any]:
        return {"code": self.code, "severity": self.severity.value, "values": dict(self.values)}

    def _saved_form(self) -> Tagged:
        return Tagged("Finding", **self.as_dict())


@loads("Finding")
def _load(own: OwnCode, code: str, severity: str, values: Mapping[str, Any]) -> Finding:
    names = {field.name.rstrip("_"): field.name for field in fields(KINDS[code])}
    return KINDS[code](severity=Severity(severity), **{names[key]: v for key, v in values.items()})


class Caution(Finding):
    severity: Severity = Severity.WARNING


class Fault(Finding):
    severity: Severity = Severity.FAULT


def fault_if(grave: object, otherwise: Severity = Severity.NOTE) -> Severity:
    return Severity.FAULT if grave else otherwise


def readable(number: float) -> str:
    """Six figures or all those before the point: 2,323,381, and not 2.32338e+06."""
    if 1e5 <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{number:,.6g}" if abs(number) >= 1e4 else f"{number:.6g}"  # Years have no comma.


class _Words(string.Formatter):
    def get_value(self, key: int | str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return getattr(args[0], str(key))

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "r":
            return readable(float(f"{value:.4g}"))
        if format_spec == "n":
            return ", ".join(map(readable, value if isinstance(value, list) else [value]))
        return ", ".join(map(repr, value)) if format_spec == "q" else format(value, format_spec)


def joined(words: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
