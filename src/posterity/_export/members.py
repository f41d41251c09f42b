"""The table network and the Gaussian process as graphs, under every draw at once."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from posterity._beliefs.draws import Draws
from posterity._export.columns import Features
from posterity._export.graph import Tensor, constant, joined
from posterity._model.table.columns import Curve
from posterity._model.table.network import TableNetwork
from posterity._model.table.prior import FIRST
from posterity._process.inputs import MOST_LEVELS
from posterity._process.process import Process


def network_outputs(network: TableNetwork, belief: Draws, features: Features) -> Tensor:
    """(draws, rows, outputs) in double precision, as `TableNetwork` computes them."""
    plan, places = network.plan, belief.bound.density.layout.slices
    weights = plan.weights(belief.flat, places)
    draws, width, direct = len(belief.flat), plan.width, len(plan.direct)
    table = np.zeros((plan.bias_row * width, draws), np.float32)
    table[plan.placed[FIRST].slot] = weights[FIRST].T
    table = table.reshape(-1, width, draws).swapaxes(1, 2).reshape(-1, draws * width)
    for index, levels in plan.levels.items():
        # The row after the last level gets the effect that `predict` gives to one unseen level.
        unseen = np.where(np.arange(len(plan.columns)) == index, -1.0, 0.0)[None]
        effects = network._unseen_effects(belief.flat, places, unseen)
        table[plan.term_row[index] + levels.count] += np.ravel(cast(np.ndarray, effects))

    def rows_of(index: int) -> np.ndarray:
        return table[plan.term_row[index] :][: plan.columns[index].terms]

    terms: list[Any] = [
        constant(rows_of(i), np.float32).take(features.levels[i], 0) for i in plan.levels
    ]
    if plan.curves:
        terms.append(_terms(plan.curves, features) @ np.concatenate([*map(rows_of, plan.curves)]))
    sums = sum(terms[1:], terms[0]).reshape(-1, draws, width).transpose(1, 0, 2)

    biases = np.hstack([weights[f"{head}.bias"] for head in plan.heads])[:, None]
    outputs = sums @ (np.eye(width, direct) @ np.eye(biases.shape[2])[plan.direct]) + biases
    if plan.layers:
        bias = np.pad(weights["first.bias"], ((0, 0), (direct, 0)))[:, None]
        is_direct = constant(np.arange(width) < direct, bool)
        units: Any = np.where(is_direct, sums, np.tanh(sums + bias))
        for name in (f"hidden.{layer}" for layer in range(plan.layers)):
            units = np.tanh(units @ weights[f"{name}.weight"] + weights[f"{name}.bias"][:, None])
        last = np.hstack([weights[f"{head}.weight"] for head in plan.heads])
        outputs = outputs + units @ last.swapaxes(1, 2)
    if plan.ceilings.any():
        past = np.maximum(outputs - plan.knees, 0) * (plan.ceilings > 0)
        outputs = outputs - past + past * plan.ceilings / (plan.ceilings.clip(1e-30) + past)
    outputs = outputs.astype(float)
    outputs.shape = biases.shape
    return outputs


def process_sums(process: Process, features: Features) -> Tensor:
    """(draws, rows, 1) in double precision, as `Process.sums`."""
    columns, waves = dict(enumerate(process.inputs.columns)), process.waves
    curves = {index: one for index, one in columns.items() if isinstance(one, Curve)}
    places, lines, owners = [], [], [*curves]
    if curves:
        assert features.numbers is not None
        places.append(features.numbers.take([features.places[i] for i in curves], 1))
        lines.append(_terms(curves, features).astype(float))
    for index, one in columns.items():
        if not isinstance(one, Curve) and one.count <= MOST_LEVELS:
            places.append(
                constant(np.eye(one.count + 1, one.count)).take(features.levels[index], 0)
            )
            lines.append(places[-1])
            owners += [index] * one.count
    # Here the numbers come first, where the process has its inputs in the table's order.
    order = np.argsort(np.argsort(owners, kind="stable"))
    phases = (joined(places, 1) @ waves.frequencies[order]).astype(np.float32)
    count, weights = len(waves.heights), process.weights.T
    sums = (
        joined([np.cos(phases), np.sin(phases)], 1)
        @ (np.tile(waves.heights, 2)[:, None] * weights[: 2 * count])
    ).astype(float)
    sums = sums + joined(lines, 1) @ (waves.slope * weights[2 * count : -1][order]) + weights[-1]
    return sums.transpose(1, 0).reshape(len(process.weights), -1, 1)


def _terms(curves: Mapping[int, Curve], features: Features) -> Tensor:
    """(rows, terms of all the curves), in single precision."""
    assert features.numbers is not None
    sizes = np.array([len(curve.knots) for curve in curves.values()])
    own = [(features.unsquashed if c.squash else features.places)[i] for i, c in curves.items()]
    # Past its last knot, a curve is padded with knots that no value reaches.
    knots = np.full((len(sizes), sizes.max()), np.inf)
    for row, curve in zip(knots, curves.values(), strict=True):
        row[: len(curve.knots)] = curve.raw(np, curve.knots)
    x = features.numbers.take(own, 1)
    # Each value's place among its knots: the steps that it has passed, and its share of the next.
    with np.errstate(invalid="ignore"):
        steps = np.nan_to_num(np.diff(knots), nan=np.inf, posinf=np.inf)
    starts = np.nan_to_num(knots[:, :-1], posinf=0)
    place = ((x.reshape(0, -1, 1) - starts) / steps).clip(0, 1).sum(2).reshape(0, -1)
    left = np.minimum(np.floor(place), sizes - 2.0)

    owner = np.repeat(np.arange(len(sizes)), [curve.terms for curve in curves.values()])
    values = np.concatenate([curve.basis.T.ravel() for curve in curves.values()])
    at = left.astype(np.int64).take(owner, 1) + (np.cumsum(sizes[owner]) - sizes[owner])
    low, rise = (constant(v, np.float32).take(at, 0) for v in (values, np.diff(values)))
    return low + (place - left).astype(np.float32).take(owner, 1) * rise
