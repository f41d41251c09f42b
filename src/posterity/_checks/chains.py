"""Do the chains agree on predictions?"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from posterity._beliefs.base import at_exposure
from posterity._beliefs.draws import Draws
from posterity._beliefs.thinning import thin
from posterity._checks import measurements
from posterity._checks.diagnosis import Table
from posterity._checks.mixing import mixing
from posterity._checks.unknowns import Named, weights_and_scales
from posterity._encoding.rows import Rows
from posterity._families import Link
from posterity._families.heads import Role
from posterity._predictive import Component, Predictive, log_prob_by_draw

_PROBE_ROWS = 200
MOST_RHAT = 1.01
LEAST_ESS = 400
# An error of a sixth of an sd costs a 90% interval under half a point of coverage.
_LEAST_TYPICAL_ESS = 36
LEAST_DRAWS = 8
_MOST_SERIES = 400
_MOST_WEIGHTS = 48
_MOST_OF_A_SCALE = 16


@dataclass(frozen=True)
class Agreement:
    """The worst over the probe rows. NaN where it cannot be judged."""

    rhat: float = np.nan
    ess: float = np.nan
    disagree: bool = False
    """Whether the chains differ by more than their Monte Carlo errors explain."""
    table: Table = field(default_factory=dict)
    typical_ess: float = np.nan
    """The median, where `ess` is the least of hundreds of noisy estimates."""

    @property
    def converged(self) -> bool:
        return self.rhat <= MOST_RHAT and self.ess >= LEAST_ESS

    @property
    def apart(self) -> bool:
        return self.disagree and self.rhat > MOST_RHAT

    @property
    def precise(self) -> bool:
        """Whether more draws would move a typical prediction by little of its own uncertainty."""
        return self.typical_ess >= _LEAST_TYPICAL_ESS

    @property
    def figures(self) -> dict[str, Any]:
        return {"rhat": self.rhat, "ess": self.ess}


def _as_series(trace: Draws, values: np.ndarray) -> np.ndarray:
    """(draws, ...) as (series, chains, draws a chain)."""
    return values.reshape(len(values), -1).T.reshape(-1, *trace.positions.shape[:2])


def _function(trace: Draws, outputs: np.ndarray, params: Named) -> Named:
    likelihood, heads = trace.bound.family, trace.bound.density.heads
    if likelihood.link is Link.SOFTMAX:
        outputs = special.log_softmax(outputs, axis=-1)  # A shift of all logits means nothing.
    grouped: dict[str, list[np.ndarray]] = {}
    for head, own in zip(heads.each, heads.slices.values(), strict=True):
        label = head.name.replace("log_mean", "mean") if head.role == Role.LOCATION else "noise"
        grouped.setdefault(label, []).append(_as_series(trace, outputs[..., own]))
    for name in likelihood.learned():
        grouped.setdefault("noise", []).append(_as_series(trace, params[name]))
    if heads.of(Role.SHAPE).any():  # Chains may number a mixture's parts differently.
        noise = likelihood.component(outputs, params).variances()[1]
        grouped["noise"] = [_as_series(trace, np.minimum(noise, np.finfo(float).max))]
    return {label: np.concatenate(series) for label, series in grouped.items()}


def function_series(trace: Draws, X: np.ndarray) -> Named:
    """What predictions at X depend on, by name, each shaped (series, chains, draws)."""
    return _function(trace, *trace.outputs(X))


def probe(trace: Draws, rows: Rows) -> tuple[Named, Named]:
    """The function's series at some of these rows, and those that are only shown beside them."""
    heads = sum(trace.bound.density.heads.values())
    rows = rows.take(thin(len(rows.y), min(_PROBE_ROWS, max(1, _MOST_SERIES // heads))))
    outputs, params = trace.outputs(rows.X)
    beside, likelihood = {}, trace.bound.family
    if np.isfinite(outputs).all():
        beside["log_likelihood"] = _log_likelihood(trace, outputs, params, rows)
    weights, scales = weights_and_scales(trace)
    if weights:
        share = max(1, _MOST_WEIGHTS // len(weights))
        chosen = [values[:, thin(values.shape[1], share)] for values in weights.values()]
        beside["weights"] = np.concatenate(chosen, axis=1)
    for name, values in scales.items():
        if name not in likelihood.learned():
            beside[name] = values[:, thin(values.shape[1], _MOST_OF_A_SCALE)]
    return _function(trace, outputs, params), {k: _as_series(trace, v) for k, v in beside.items()}


def _log_likelihood(trace: Draws, outputs: np.ndarray, params: Named, rows: Rows) -> np.ndarray:
    def source(part: slice) -> list[Component]:
        return [trace.bound.family.component(outputs[:, part], params)]

    pred = at_exposure(Predictive(source, len(rows), trace.weights), rows.offset)
    if measurements.breakdown(pred):  # That is reported from the predictions themselves.
        return np.zeros(len(outputs))
    return log_prob_by_draw(pred, rows.y, rows.censoring) @ rows.weight


def stuck_chains(positions: np.ndarray) -> np.ndarray:
    """Chains in which most moves are lost in rounding; positions are (chains, draws, unknowns)."""
    positions = positions[..., thin(positions.shape[2], 256)]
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
    worst = float(rhat[varying].max()), float(ess[varying].min())
    return Agreement(*worst, disagree, table, float(np.median(ess[varying])))
