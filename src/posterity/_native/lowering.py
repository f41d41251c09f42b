"""A bound table network and its rows, as the arrays that the kernel reads."""

import math
from typing import Any

import numpy as np

from posterity._encoding.rows import Rows, pad_rows
from posterity._model.model import BoundModel
from posterity._model.table.plan import SCALE, Plan
from posterity._native import library
from posterity._native.families import FAMILIES, Argument, native_form
from posterity._native.library import LANES, TILE
from posterity._priors import GammaPrecision, HalfNormal, InverseGamma, LogNormal, Positive

Fields = dict[str, Any]
"""The members of a C struct by name: arrays, numbers, and None for a null pointer."""

_ROWS_A_SHARD = 4096


def model_fields(bound: BoundModel, plan: Plan) -> Fields:
    """Without a native form of the likelihood, the kernel can still give the outputs."""
    layout, width, outputs = bound.density.layout, plan.width, bound.density.heads.width
    size, output_bias = -(-layout.size // LANES) * LANES, plan.rows * width
    native = native_form(bound.family)
    argument, constants, learned = _arguments(bound, native.arguments if native else ())

    slot, multiplier = np.zeros(size, np.int32), np.zeros(size, np.float32)
    scale, used = np.full(size, -1), np.zeros(size, bool)
    centre = np.zeros(output_bias + outputs + len(constants), np.float32)
    for path, placed in plan.placed.items():
        place = layout.slices[path]
        slot[place], multiplier[place], scale[place] = (array.ravel() for array in placed[:3])
        centre[placed.slot], used[place] = placed.centre, True
    centre[output_bias + outputs :] = constants
    for entry, output, power in learned:
        slot[entry], multiplier[entry], used[entry] = output_bias + output, power, True
    starts = np.flatnonzero(np.r_[True, (scale[1:] != scale[:-1]) | (used[1:] != used[:-1])])
    lengths = np.diff(starts, append=size)
    runs = [(i, n, scale[i]) for i, n in zip(starts, lengths, strict=True) if used[i]]

    own = layout.slices[SCALE].start if plan.scales else 0
    scales = [
        (own + i, -1 if s.parent < 0 else own + len(plan.scales) + s.parent, s.spread, s.floor)
        for i, s in enumerate(plan.scales)
    ]
    priors = [
        (entry, *_log_prior(prior))
        for name, prior in bound.family.learned().items()
        for entry in range(size)[layout.slices[name]]
    ]
    bases = [curve.basis for curve in plan.curves.values()]
    ends = np.cumsum([basis.size for basis in bases], dtype=int)
    curves = [
        (
            plan.knot_row[i] * width,
            len(basis),
            plan.term_row[i] * width,
            basis.shape[1],
            end - basis.size,
        )
        for i, basis, end in zip(plan.curves, bases, ends, strict=True)
    ]
    return {
        "size": size,
        "weights": len(centre),
        "width": width,
        "direct": len(plan.direct),
        "layers": plan.layers,
        "outputs": outputs,
        "constants": len(constants),
        "first_bias": plan.bias_row * width,
        "dense": plan.dense_row * width,
        "output_weights": plan.output_row * width,
        "output_bias": output_bias,
        "family": FAMILIES.index(native.family) if native else 0,
        "targets": len(argument),
        "arguments": argument.shape[1],
        "scale_count": len(scales),
        "run_count": len(runs),
        "prior_count": len(priors),
        "curve_count": len(curves),
        "scales": np.array(scales, library.SCALE),
        "runs": np.array(runs, library.RUN),
        "priors": np.array(priors, library.PRIOR),
        "curves": np.array(curves, library.CURVE),
        "bases": np.concatenate([[], *(basis.ravel() for basis in bases)]).astype(np.float32),
        "slot": slot,
        "multiplier": multiplier,
        "centre": centre,
        "ceiling": plan.ceilings.astype(np.float32),
        "argument": argument,
    }


def _arguments(
    bound: BoundModel, arguments: tuple[Argument, ...]
) -> tuple[np.ndarray, list[float], list[tuple[int, int, float]]]:
    """The output behind each argument; the constant outputs; and for each of those that is learned,
    its entry in the position, its output and its power."""
    heads, places, targets = bound.density.heads, bound.density.layout.slices, bound.targets
    typical = bound.family.typical(targets)
    outputs, learned = [np.zeros((targets, 0), int)], []
    constants: list[float] = []
    for head, quantity, power, absent in arguments:
        if head in heads:
            outputs.append(np.arange(heads.width)[heads.slices[head]].reshape(targets, -1))
            continue
        values = (typical | bound.constants).get(quantity, np.repeat(absent, targets))
        own = heads.width + len(constants) + np.arange(len(values))
        constants += (values if power is None else power * np.log(values)).tolist()
        outputs.append(own.reshape(targets, len(own) // targets))
        if quantity in typical and power is not None:
            learned += [(places[quantity].start + k, int(o), power) for k, o in enumerate(own)]
    return np.hstack(outputs).astype(np.int32), constants, learned


def _log_prior(prior: Positive) -> tuple[float, float, float, float]:
    """Of u = log(value / typical value), as the kernel's `Prior`, up to a constant."""
    match prior:
        case LogNormal():
            return 0, 0, 0, prior.sd**-2
        case HalfNormal():
            return 1, -0.5, 2, 0
        case InverseGamma():
            return -prior.shape, -prior.shape, -1, 0
        case GammaPrecision():
            return -2 * prior.shape, -prior.shape, -2, 0
    raise TypeError(f"The kernel has no form of {prior!r}.")


def input_fields(plan: Plan, X: np.ndarray) -> Fields:
    """Look-ups for rows that are padded to whole tiles. Any X gives places inside the buffer."""
    X = pad_rows(np.asarray(X, np.float32), math.ceil(len(X) / TILE) * TILE)
    level, left, share = [], [], []
    for index, column in plan.levels.items():
        known = (X[:, index] >= 0) & (X[:, index] < column.count)
        codes = np.where(known, X[:, index], column.count).astype(np.int32)
        level.append(plan.term_row[index] + codes.clip(0, column.count))
    for index, curve in plan.curves.items():
        knots, x = curve.knots, X[:, index]
        before = (np.searchsorted(knots, x, "right") - 1).clip(0, len(knots) - 2).astype(np.int32)
        part = ((x - knots[before]) / np.diff(knots)[before]).clip(0, 1).astype(np.float32)
        if part.any():
            left.append(plan.knot_row[index] + before)
            share.append(part)
        else:  # Every row lies on a knot, which halves the work.
            level.append(plan.knot_row[index] + before)

    def by_row(columns: list[np.ndarray], dtype: type) -> np.ndarray:
        return (
            np.stack(columns, axis=1).astype(dtype, copy=False) if columns else np.zeros(0, dtype)
        )

    return {
        "tiles": len(X) // TILE,
        "shards": 1,
        "levels": len(level),
        "bends": len(left),
        "level": by_row(level, np.int32) * plan.width,
        "left": by_row(left, np.int32) * plan.width,
        "share": by_row(share, np.float32),
    }


def row_fields(plan: Plan, rows: Rows) -> Fields:
    """The shards depend on the rows alone, so that no sum depends on the number of threads."""
    shards = min(2 ** int(math.log2(max(1, len(rows) / _ROWS_A_SHARD))), library.MOST_SHARDS)
    rows = rows.padded(math.ceil(len(rows) / TILE) * TILE)
    given = {"y": rows.y.T, "weight": rows.weight, "offset": rows.offset}
    given["side"] = None if rows.censoring is None else rows.censoring.T
    arrays = {k: np.ascontiguousarray(v, np.float32) for k, v in given.items() if v is not None}
    total = float(arrays["weight"].sum(dtype=float))
    return input_fields(plan, rows.X) | arrays | {"shards": shards, "total_weight": total}
