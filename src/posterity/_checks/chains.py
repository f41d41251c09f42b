"""Do the chains agree on predictions?"""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from posterity._beliefs.draws import Draws
from posterity._checks.diagnosis import Table
from posterity._checks.mixing import mixing
from posterity._checks.unknowns import Named, weights_and_scales
from posterity._encoding.rows import Rows

PROBE_ROWS = 200
MOST_RHAT = 1.01
LEAST_ESS = 400
LEAST_DRAWS = 8
_MOST_SERIES = 400
_MOST_WEIGHTS = 48
_MOST_OF_A_SCALE = 16
_NOISE = ("log_sd", "noise_sd", "concentration", "df_minus_2")


@dataclass(frozen=True)
class Agreement:
    """The worst over the probe rows. NaN where it cannot be judged."""

    rhat: float = np.nan
    ess: float = np.nan
    disagree: bool = False
    """Whether the chains differ by more than their Monte Carlo errors explain."""
    table: Table = field(default_factory=dict)

    @property
    def converged(self) -> bool:
        return self.rhat <= MOST_RHAT and self.ess >= LEAST_ESS

    @property
    def apart(self) -> bool:
        return self.disagree and self.rhat > MOST_RHAT

    @property
    def figures(self) -> dict[str, float]:
        return {"rhat": self.rhat, "ess": self.ess}


def _spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, max(1, most))).round().astype(int)


def _as_series(trace: Draws, values: np.ndarray) -> np.ndarray:
    """(draws, ...) as (series, chains, draws a chain)."""
    return values.reshape(len(values), -1).T.reshape(-1, *trace.positions.shape[:2])


def _function(trace: Draws, outputs: np.ndarray, params: Named) -> Named:
    likelihood = trace.bound.model.likelihood
    if likelihood._classifies and outputs.shape[2] > 1:
        outputs = special.log_softmax(outputs, axis=-1)  # A shift of all logits means nothing.
    heads = trace.bound.density.heads
    parts = dict(
        zip(heads, np.split(outputs, np.cumsum(list(heads.values()))[:-1], 2), strict=True)
    )
    grouped: dict[str, list[np.ndarray]] = {}
    for name, values in (parts | {name: params[name] for name in likelihood._learned()}).items():
        label = "noise" if name in _NOISE else "mean" if name == "log_mean" else name
        grouped.setdefault(label, []).append(_as_series(trace, values))
    return {label: np.concatenate(series) for label, series in grouped.items()}


def function_series(trace: Draws, X: np.ndarray) -> Named:
    """What predictions at X depend on, by name, each shaped (series, chains, draws)."""
    return _function(trace, *trace.outputs(X))


def probe(trace: Draws, rows: Rows) -> tuple[Named, Named]:
    """The function's series at some of these rows, and those that are only shown beside them."""
    heads = sum(trace.bound.density.heads.values())
    rows = rows.take(_spaced(len(rows.y), min(PROBE_ROWS, _MOST_SERIES // heads)))
    outputs, params = trace.outputs(rows.X)
    beside, likelihood = {}, trace.bound.model.likelihood
    if np.isfinite(outputs).all():
        total = likelihood._component(outputs, params).log_density(rows.y) @ rows.weight
        beside["log_likelihood"] = total
    weights, scales = weights_and_scales(trace)
    if weights:
        share = max(1, _MOST_WEIGHTS // len(weights))
        chosen = [values[:, _spaced(values.shape[1], share)] for values in weights.values()]
        beside["weights"] = np.concatenate(chosen, axis=1)
    for name, values in scales.items():
        if name not in likelihood._learned():
            beside[name] = values[:, _spaced(values.shape[1], _MOST_OF_A_SCALE)]
    return _function(trace, outputs, params), {k: _as_series(trace, v) for k, v in beside.items()}


def stuck_chains(positions: np.ndarray) -> np.ndarray:
    """Chains in which most moves are lost in rounding; positions are (chains, draws, unknowns)."""
    positions = positions[..., _spaced(positions.shape[2], 256)]
    rounding = 4 * np.finfo(np.float32).eps * np.abs(positions[:, 1:]) + 1e-20
    moved = (np.abs(np.diff(positions, axis=1)) > rounding).any(axis=2)
    return moved.mean(axis=1) < 0.1 if moved.size else np.zeros(len(positions), bool)


def agreement(function: Named, beside: Named | None = None) -> Agreement:
    """Judged on the function's series alone."""
    _, chains, draws = next(iter(function.values())).shape
    if draws < LEAST_DRAWS:
        return Agreement()
    results = {name: mixing(series) for name, series in ((beside or {}) | function).items()}
    names = list(function | (beside or {}))
    table = {
        "quantity": names,
        "rhat": np.array([np.fmax.reduce(results[name].rhat) for name in names]),
        "ess": np.array([np.fmin.reduce(results[name].ess) for name in names]),
    }
    rhat, ess, ratio = map(np.concatenate, zip(*(results[name] for name in function), strict=True))
    varying = ~np.isnan(ess)
    if not varying.any():
        return Agreement(table=table)
    disagree = False
    if chains > 1:
        # Under agreement the ratio is near χ²/df. The errors are estimates too, hence the margin.
        limit = 1.5 * special.chdtri(chains - 1, 0.05 / varying.sum()) / (chains - 1)
        disagree = bool(ratio[varying].max() > limit)
    return Agreement(float(rhat[varying].max()), float(ess[varying].min()), disagree, table)
