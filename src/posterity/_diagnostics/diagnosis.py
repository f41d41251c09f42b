"""The public result of `diagnose`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

Verdict = Literal["converged", "inconclusive", "ensemble", "approximate", "failed"]


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Whether to trust a fit, and why.

    Attributes:
        verdict: `converged`, `inconclusive`, `ensemble`, `approximate` or `failed`.
        reasons: Sentences that explain the verdict and name the remedy.
        rhat: The worst R-hat of the predictions; NaN for a method without chains.
        ess: The smallest bulk effective sample size of the predictions; NaN likewise.
        divergences: Sampler moves after warm-up that broke down numerically and were discarded.
    """

    verdict: Verdict
    reasons: tuple[str, ...]
    rhat: float = np.nan
    ess: float = np.nan
    divergences: int = 0
    _by_chain: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def chains(self) -> "pd.DataFrame":
        """One row for each chain or ensemble member."""
        import pandas as pd

        return pd.DataFrame(dict(self._by_chain)).rename_axis("chain")

    def __str__(self) -> str:
        return "\n".join([f"Verdict: {self.verdict}", *(f"- {line}" for line in self.reasons)])

    def _to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> "Diagnosis":
        return cls(**{**state, "reasons": tuple(state["reasons"])})
