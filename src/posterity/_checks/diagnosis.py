"""The public result of `diagnose`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from posterity._checks.seen import SeenRows
from posterity._checks.trust import Status, headline, trust
from posterity._codec import saved_as
from posterity._findings import Finding, Interface, Reader, Severity, Use, Verdict
from posterity._findings.rows import OnRows

if TYPE_CHECKING:
    import pandas as pd

Table = Mapping[str, Any]
"""Columns by name: arrays of numbers, or lists of text."""


@saved_as("Diagnosis")
@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Whether to trust a fit, and why.

    Attributes:
        verdict: `converged`, `inconclusive`, `ensemble`, `approximate` or `failed`.
        reasons: A sentence for each finding, with its remedy. What is usual is left to `details`.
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
    _reader: Interface = field(default="model", repr=False)
    _taken: tuple[str, ...] = field(default=(), repr=False, kw_only=True)
    _by_chain: Table = field(default_factory=dict, repr=False)
    _mixing: Table = field(default_factory=dict, repr=False)
    _divergent: Table = field(default_factory=dict, repr=False)
    _seen: SeenRows = field(default_factory=SeenRows, repr=False)

    @property
    def headline(self) -> str:
        """What may be trusted, in a line or two that hold every fault and warning."""
        return headline(self.findings)

    @property
    def details(self) -> tuple[str, ...]:
        """The sampler's figures that are usual in a sound fit, such as R-hat, in sentences."""
        return tuple(
            one.sentence(Reader(self._reader, self._taken)) for one in self.findings if one.routine
        )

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
            backend = f"Backend: {self.backend}."
            lines = [self.headline, *lines, " ".join(["Details:", *self.details, backend])]
        return "\n".join([f"Verdict: {self.verdict}", *lines])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython's hook: a notebook shows the sentences rather than the fields."""
        printer.text(str(self))


def judged(diagnosis: Diagnosis, findings: Iterable[Finding]) -> Diagnosis:
    """The diagnosis with these findings and no others, and the verdict and words that follow."""
    findings = list(findings)
    tested = {finding.values.get("on") for finding in findings}
    findings = [finding for finding in findings if tested.isdisjoint(finding.answered_by)]
    failed = any(finding.severity is Severity.FAULT for finding in findings)
    kept = [] if failed else [finding for finding in findings if finding.verdict][-1:]
    verdict = "failed" if failed else (kept and kept[0].verdict) or "approximate"
    for finding in findings:
        if finding.verdict is None and finding not in kept:
            kept.append(finding)

    def rank(finding: Finding) -> tuple[int, bool, bool, bool]:
        # What was measured on rows comes before what the method says of itself.
        of_method = finding.severity is Severity.NOTE and not isinstance(finding, OnRows)
        return -list(Severity).index(finding.severity), of_method, finding.routine, not finding.gist

    kept.sort(key=rank)
    reader = Reader(diagnosis._reader, diagnosis._taken)
    reasons = tuple(filter(None, (f.gist if f.routine else f.sentence(reader) for f in kept)))
    return replace(diagnosis, verdict=verdict, reasons=reasons, findings=tuple(kept))


def _by_quantity(table: Table, columns: tuple[str, ...]) -> "pd.DataFrame":
    import pandas as pd

    index = pd.Index(table.get("quantity", []), name="quantity")
    return pd.DataFrame({name: table.get(name, []) for name in columns}, index=index, dtype=float)
