"""What an inference method reports about its own work."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from posterity._findings import Finding, Saved, Severity


@dataclass(frozen=True, eq=False)
class Run:
    method: str
    markov: bool = False
    """Whether the draws are Markov chains, whose mixing can be judged."""
    by_draw: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(chains, kept draws) each: `diverging`, `tree_depth`, `n_steps`, `lp` and so on."""
    by_chain: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(chains,) each: `divergences`, `step_size`, `steps_per_draw`, `log_posterior` and so on."""
    figures: Mapping[str, float] = field(default_factory=dict)
    """Single numbers, such as `pareto_k` or `elbo`."""
    seconds: float = 0.0
    findings: tuple[Finding, ...] = ()
    backend: str = "jax"
    explores: bool = False
    """Whether the chains are meant to be averaged, with no claim to be one exact posterior."""

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"findings": [finding.to_state() for finding in self.findings]}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Run":
        fields = dict(state)
        findings = (
            *(Saved(saved_text=text, severity=Severity.FAULT) for text in fields.pop("faults", ())),
            *(Saved(saved_text=text) for text in fields.pop("notes", ())),
            *map(Finding.from_state, fields.pop("findings", ())),
        )
        return cls(**fields, findings=findings)
