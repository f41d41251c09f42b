"""Whether a sampler keeps the prior's spread in weights that the rows can barely inform.

A weight that is not centred is a standard normal in the position. To bring n of them to a second
moment of m takes at least n (m − 1 − log m) / 2 nats of information. Where weights outnumber the
observed values, these have little to give, and a large figure means that the chains have drifted.
"""

from collections.abc import Iterator

import numpy as np

from posterity._engine.problem import Problem
from posterity._findings import Finding
from posterity._findings.methods import DriftedFromPrior

_LEAST_WEIGHTS = 100
# Sound chains on 17 to 300 rows stayed within a ratio of 1.3 and 0.2 nats a value. Chains whose
# preconditioner damped the prior's pull reached ratios of 1.9 to 2.4, and 1.2 to 5 nats.
_MOST_RATIO, _MOST_NATS_A_VALUE = 1.5, 0.5


def drift_from_prior(problem: Problem, positions: np.ndarray) -> Iterator[Finding]:
    """A warning about the worst array of weights, if any. `positions`: (chains, draws, size)."""
    layout, values = problem.density.layout, problem.dataset.rows * problem.dataset.targets
    suspects = []
    for site in layout.normals:
        if not site.prior.centered and site.size >= max(_LEAST_WEIGHTS, values):
            z = positions[..., layout.slices[site.name]]
            ratio = float(np.einsum("ijk,ijk->", z, z, dtype=float) / z.size)
            nats = site.size * (ratio - 1 - np.log(ratio)) / 2
            if max(ratio, 1 / ratio) > _MOST_RATIO and nats > _MOST_NATS_A_VALUE * values:
                suspects.append((nats, site.name, ratio))
    if suspects:
        _, weights, ratio = max(suspects)
        yield DriftedFromPrior(weights=weights, ratio=ratio)
