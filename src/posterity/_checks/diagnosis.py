"""The public result of `diagnose`."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from posterity._checks.seen import SeenRows
from posterity._checks.sentences import sentence
from posterity._checks.sentences.headline import headline
from posterity._checks.sentences.remedies import Reader
from posterity._checks.trust import WITHOUT_ROLE, Status, Use, trust
from posterity._findings import Finding, Severity, saved

if TYPE_CHECKING:
    import pandas as pd

Verdict = Literal["converged", "inconclusive", "ensemble", "approximate", "failed"]

Table = Mapping[str, Any]
"""Columns by name: arrays of numbers, or lists of text."""

# The last of these findings gives the verdict of a fit without faults.
_BASES: dict[str, Verdict] = {
    "chains_agree": "converged",
    "chains_differ": "ensemble",
    "chains_close": "ensemble",
    "too_few_draws": "inconclusive",
    "approximation": "approximate",
    "one_chain": "approximate",
    "stack": "approximate",
    "needless_stack": "approximate",
}


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Whether to trust a fit, and why.

    Attributes:
        verdict: `converged`, `inconclusive`, `ensemble`, `approximate` or `failed`.
        reasons: A sentence for each finding, with its remedy.
        rhat: The worst R-hat of the predictions; NaN for a method without chains.
        ess: The smallest bulk effective sample size of the predictions; NaN likewise.
        divergences: Sampler moves after warm-up that broke down numerically and were discarded.
        figures: The method's own numbers, such as `pareto_k` and `elbo`.
        findings: What was found, as `code`, `severity` and `values`; the gravest first.
        backend: What computed the fit: `"native"` for the compiled kernel, or else the framework.
    """

    verdict: Verdict
    reasons: tuple[str, ...]
    rhat: float = np.nan
    ess: float = np.nan
    divergences: int = 0
    figures: Mapping[str, float] = field(default_factory=dict)
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    backend: str = field(default="jax", repr=False)
    _reader: Reader = field(default="model", repr=False)
    _by_chain: Table = field(default_factory=dict, repr=False)
    _mixing: Table = field(default_factory=dict, repr=False)
    _divergent: Table = field(default_factory=dict, repr=False)
    _seen: SeenRows = field(default_factory=SeenRows, repr=False)

    @property
    def headline(self) -> str:
        """What may be trusted, in a line or two that hold every fault and warning."""
        return headline(self.findings, self._reader)

    @property
    def trust(self) -> dict[Use, Status]:
        """`holds`, `doubtful`, `fails` or `untested`, for each use.

        The uses are `rows` (their intervals or class probabilities) and `totals`; and, where the
        table has them, new `groups` and the `future`.
        """
        return {use: status for use, (status, _) in trust(self.findings).items()}

    @property
    def chains(self) -> "pd.DataFrame":
        """One row for each chain or member: its weight, its scores and its sampler's figures."""
        import pandas as pd

        frame = pd.DataFrame(dict(self._by_chain)).rename_axis("chain")
        return frame.set_index("member") if "member" in frame else frame

    @property
    def mixing(self) -> "pd.DataFrame":
        """The worst `rhat` and smallest `ess` by quantity. Empty for a method without chains.

        The verdict rests on the network's outputs and the noise. Weights need not mix: many
        settings of them give the same function.
        """
        return _by_quantity(self._mixing, ("rhat", "ess"))

    @property
    def divergent(self) -> "pd.DataFrame":
        """What sets divergent draws apart, the largest difference first. Empty if there are none.

        `divergent` and `other` are medians; `difference` is that of the mean logarithms, in sds
        of all draws.
        """
        return _by_quantity(self._divergent, ("divergent", "other", "difference"))

    def __str__(self) -> str:
        lines = [f"- {reason}" for reason in self.reasons]
        if self.findings:
            lines = [self.headline, *lines, f"Backend: {self.backend}"]
        return "\n".join([f"Verdict: {self.verdict}", *lines])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython's hook: a notebook shows the sentences rather than the fields."""
        printer.text(str(self))

    def _to_state(self) -> dict[str, Any]:
        findings = [finding.to_state() for finding in self.findings]
        return vars(self) | {"findings": findings, "_seen": asdict(self._seen)}

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> "Diagnosis":
        fields = {key: value for key, value in state.items() if key != "_trained_on"}
        if "findings" in state:
            findings = tuple(map(Finding.from_state, state["findings"]))
        else:
            findings = findings_of_format_1(state["verdict"], state["reasons"])
        seen = SeenRows.from_state(state["_seen"])
        fields.update(reasons=tuple(state["reasons"]), findings=findings, _seen=seen)
        return cls(**fields)


def findings_of_format_1(verdict: str, reasons: Iterable[str]) -> tuple[Finding, ...]:
    """Its first sentence is the one that decided the verdict."""
    first, *rest = reasons
    if verdict == "failed":
        return saved(first, Severity.FAULT), *map(saved, rest)
    code = next(code for code, basis in _BASES.items() if basis == verdict)
    return saved(first, code=code), *map(saved, rest)


def judged(diagnosis: Diagnosis, findings: Iterable[Finding]) -> Diagnosis:
    """The diagnosis with these findings and no others, and the verdict and words that follow."""
    findings = list(findings)
    if tested := {finding.values.get("on", "training") for finding in findings} - {"training"}:
        answered = {"modes_untested", *(code for code, on in WITHOUT_ROLE.items() if on in tested)}
        findings = [finding for finding in findings if finding.code not in answered]
    basis = [finding for finding in findings if finding.code in _BASES][-1:]
    verdict = _BASES[basis[0].code] if basis else "approximate"
    if any(finding.severity == "fault" for finding in findings):
        verdict, basis = "failed", []

    def rank(finding: Finding) -> tuple[int, bool]:
        # What was measured on rows comes before what the method says of itself.
        of_method = finding.severity == "note" and "on" not in finding.values
        return -list(Severity).index(finding.severity), of_method

    kept = sorted([*basis, *(one for one in findings if one.code not in _BASES)], key=rank)
    said = {sentence(finding, diagnosis._reader): finding for finding in kept}
    return replace(diagnosis, verdict=verdict, reasons=tuple(said), findings=tuple(said.values()))


def _by_quantity(table: Table, columns: tuple[str, ...]) -> "pd.DataFrame":
    import pandas as pd

    index = pd.Index(table.get("quantity", []), name="quantity")
    return pd.DataFrame({name: table.get(name, []) for name in columns}, index=index, dtype=float)
