"""The public result of `diagnose`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from posterity._checks.fingerprint import SeenRows

if TYPE_CHECKING:
    import pandas as pd

Verdict = Literal["converged", "inconclusive", "ensemble", "approximate", "failed"]

Table = Mapping[str, Any]
"""Columns by name: arrays of numbers, or lists of text."""


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Whether to trust a fit, and why.

    Attributes:
        verdict: `converged`, `inconclusive`, `ensemble`, `approximate` or `failed`.
        reasons: Sentences that explain the verdict and name the remedy; the decisive one first.
        rhat: The worst R-hat of the predictions; NaN for a method without chains.
        ess: The smallest bulk effective sample size of the predictions; NaN likewise.
        divergences: Sampler moves after warm-up that broke down numerically and were discarded.
        figures: The method's own numbers, such as `pareto_k` and `elbo`.
    """

    verdict: Verdict
    reasons: tuple[str, ...]
    rhat: float = np.nan
    ess: float = np.nan
    divergences: int = 0
    figures: Mapping[str, float] = field(default_factory=dict)
    _by_chain: Table = field(default_factory=dict, repr=False)
    _mixing: Table = field(default_factory=dict, repr=False)
    _divergent: Table = field(default_factory=dict, repr=False)
    _seen: SeenRows = field(default_factory=SeenRows, repr=False)
    _trained_on: float = field(default=0.0, repr=False)
    """The share of the rows given as held out that were training rows."""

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
        return "\n".join([f"Verdict: {self.verdict}", *(f"- {line}" for line in self.reasons)])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython's hook: a notebook shows the sentences rather than the fields."""
        printer.text(str(self))

    def _to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> "Diagnosis":
        seen = SeenRows.from_state(state["_seen"])
        return cls(**{**state, "reasons": tuple(state["reasons"]), "_seen": seen})


def _by_quantity(table: Table, columns: tuple[str, ...]) -> "pd.DataFrame":
    import pandas as pd

    index = pd.Index(table.get("quantity", []), name="quantity")
    return pd.DataFrame({name: table.get(name, []) for name in columns}, index=index, dtype=float)
