"""What an inference method reports about its own work."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from posterity._codec import saved_as
from posterity._findings import Finding


@saved_as("Run")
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
