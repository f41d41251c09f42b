"""Do the chains agree on predictions?"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from posterity._beliefs.draws import Draws
from posterity._diagnostics.mixing import mixing

PROBE_ROWS = 200
MOST_RHAT = 1.01
LEAST_ESS = 400
_MOST_SERIES = 400
_LEAST_DRAWS = 8


@dataclass(frozen=True)
class Agreement:
    """The worst over the probe rows. NaN where it cannot be judged."""

    rhat: float = np.nan
    ess: float = np.nan
    disagree: bool = False
    """Whether the chains differ by more than their Monte Carlo errors explain."""


def function_series(trace: Draws, X: np.ndarray) -> np.ndarray:
    """What predictions depend on, shaped (series, chains, draws)."""
    heads = sum(trace.bound.density.heads.values())
    outputs, params = trace.outputs(X[:: -(-len(X) * heads // _MOST_SERIES)])
    if trace.bound.model.likelihood._classifies and heads > 1:
        outputs = special.log_softmax(outputs, axis=-1)  # A shift of all logits means nothing.
    learned = [params[name] for name in trace.bound.model.likelihood._learned()]
    columns = [part.reshape(len(outputs), -1).T for part in (outputs, *learned)]
    return np.concatenate(columns).reshape(-1, *trace.positions.shape[:2])


def stuck_chains(positions: np.ndarray) -> np.ndarray:
    """Chains in which most moves are lost in rounding; positions are (chains, draws, unknowns)."""
    rounding = 4 * np.finfo(np.float32).eps * np.abs(positions[:, 1:]) + 1e-20
    moved = (np.abs(np.diff(positions, axis=1)) > rounding).any(axis=2)
    return moved.mean(axis=1) < 0.1 if moved.size else np.zeros(len(positions), bool)


def agreement(series: np.ndarray) -> Agreement:
    _, chains, draws = series.shape
    if draws < _LEAST_DRAWS:
        return Agreement()
    result = mixing(series)
    varying = ~np.isnan(result.ess)
    if not varying.any():
        return Agreement()
    disagree = False
    if chains > 1:
        # Under agreement the ratio is near χ²/df. The errors are estimates too, hence the margin.
        limit = 1.5 * special.chdtri(chains - 1, 0.05 / varying.sum()) / (chains - 1)
        disagree = bool(result.disagreement[varying].max() > limit)
    return Agreement(float(result.rhat[varying].max()), float(result.ess[varying].min()), disagree)
