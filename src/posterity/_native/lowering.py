"""A bound table network and its rows, as the arrays that the kernel reads."""

import heapq
import math

import numpy as np

from posterity._encoding.rows import Rows, pad_rows
from posterity._model.model import BoundModel
from posterity._model.table.plan import SCALE, Plan
from posterity._native import structures
from posterity._native.families import FAMILIES, Argument, native_form
from posterity._native.structures import LANES, TILE, Members
from posterity._priors import GammaPrecision, HalfNormal, InverseGamma, LogNormal, Positive

_ROWS_A_SHARD = 4096
_SORTED_COLUMNS = 16
_TILES_AT_ONCE = 256  # It bounds the memory that sorting takes.
# A pair's sum is made once a gradient, and costs as much as looking up a few rows. Its table must
# also stay in the cache.
_LEAST_ROWS_A_PAIR, _MOST_PAIRS_A_COLUMN = 12, 128


def model_members(bound: BoundModel, plan: Plan) -> Members:
    """Without a native form of the likelihood, the kernel can still give the outputs."""
    layout, width, outputs = bound.density.layout, plan.width, bound.density.heads.width
    size, output_bias = -(-layout.size // LANES) * LANES, plan.rows * width
    native = native_form(bound.family)
    argument, constants, learned = _arguments(bound, native.arguments if native else ())

    slot, multiplier = np.zeros(size, np.int32), np.zeros(size, np.float32)
    scale, used = np.full(size, -1), np.zeros(size, bool)
    sign = np.zeros(size, np.float32)
    centre = np.zeros(output_bias + outputs + len(constants), np.float32)
    for path, placed in plan.placed.items():
        place = layout.slices[path]
        slot[place], multiplier[place], scale[place], sign[place] = map(np.ravel, placed[:4])
        centre[placed.slot], used[place] = placed.centre, True
    centre[output_bias + outputs :] = constants
    for entry, output, power in learned:
        slot[entry], multiplier[entry], used[entry] = output_bias + output, power, True
    scale[scale < 0] = len(plan.scales)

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
        "width": width,
        "direct": len(plan.direct),
        "layers": plan.layers,
        "constants": len(constants),
        "first_bias": plan.bias_row * width,
        "dense": plan.dense_row * width,
        "output_weights": plan.output_row * width,
        "output_bias": output_bias,
        "family": FAMILIES.index(native.family) if native else 0,
        "scales": np.array(scales, structures.SCALE),
        "stretches": _stretches(slot, scale, used, width),
        "priors": np.array(priors, structures.PRIOR),
        "curves": np.array(curves, structures.CURVE),
        "bases": np.concatenate([[], *(basis.ravel() for basis in bases)]).astype(np.float32),
        "multiplier": multiplier,
        "sign": sign if sign.any() else None,
        "centre": centre,
        "knee": plan.knees.astype(np.float32),
        "ceiling": plan.ceilings.astype(np.float32),
        "argument": argument,
    }


def _stretches(slot: np.ndarray, scale: np.ndarray, used: np.ndarray, width: int) -> np.ndarray:
    """The position's entries as rectangles of the buffer, each with one scale."""
    same_kind = (np.diff(scale) == 0) & used[1:] & used[:-1]
    start = np.flatnonzero(np.r_[True, ~(same_kind & (np.diff(slot) == 1))])
    length = np.diff(start, append=len(slot))
    below = same_kind[start[1:] - 1] & (np.diff(length) == 0) & (np.diff(slot[start]) == width)
    first = np.flatnonzero(np.r_[True, ~below])
    rows, start, length = np.diff(first, append=len(start)), start[first], length[first]
    members = [start, slot[start], rows, length, scale[start]]
    return np.array(np.rec.fromarrays(members, structures.STRETCH)[used[start]], structures.STRETCH)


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


def input_members(plan: Plan, X: np.ndarray, most_pairs: int = 0) -> Members:
    """Look-ups for rows that are padded to whole tiles. Any X gives places inside the buffer."""
    X = pad_rows(np.asarray(X, np.float32), math.ceil(len(X) / TILE) * TILE)
    level, left, share = [], [], []
    for index, column in plan.levels.items():
        known = (X[:, index] >= 0) & (X[:, index] < column.count)
        codes = np.where(known, X[:, index], column.count).astype(np.int32)
        level.append(plan.term_row[index] + np.minimum(codes, column.count))
    for index, curve in plan.curves.items():
        knots, x = curve.raw(np, curve.knots), curve.raw(np, X[:, index].astype(float))
        place = np.interp(x, knots, np.arange(len(knots)))
        # fmin also keeps a NaN from becoming a place outside the buffer.
        before = np.fmin(place, len(knots) - 2).astype(np.int32)
        part = (place - before).astype(np.float32)
        if part.any():
            left.append(plan.knot_row[index] + before)
            share.append(part)
        else:  # Every row lies on a knot, which halves the work.
            level.append(plan.knot_row[index] + before)

    def by_tile(columns: list[np.ndarray], dtype: type) -> np.ndarray:
        tiled: np.ndarray = np.array(columns, dtype).reshape(len(columns), len(X) // TILE, TILE)
        return np.ascontiguousarray(tiled.swapaxes(0, 1))

    level, pairs = _paired(level, most_pairs) if most_pairs else (level, [])
    return {
        "shards": 1,
        "pairs": np.array(pairs, np.int32).reshape(-1, 2) * plan.width,
        "level": by_tile(level, np.int32) * plan.width,
        "left": by_tile(left, np.int32) * plan.width,
        "share": by_tile(share, np.float32),
        "total_weight": 0.0,
    }


def _paired(columns: list[np.ndarray], most: int) -> tuple[list[np.ndarray], list[list[int]]]:
    """Fewer columns of look-ups with the same sums, and the pairs of buffer rows that they need.

    Two columns with at most `most` combinations become one, which looks up the sum of each
    combination. The kernel keeps the sum of pair k in the row -(k + 1) of its buffer.
    """
    pairs: list[list[int]] = []
    done = []
    waiting: list[tuple[int, int, np.ndarray, np.ndarray]] = []
    for number, column in enumerate(columns):
        seen, codes = _distinct(column)
        heapq.heappush(waiting, (len(seen), number, seen, codes))
    while len(waiting) > 1 and waiting[0][0] <= most:
        fewest, (count, number, seen, codes) = heapq.heappop(waiting), heapq.heappop(waiting)
        joint, joint_codes = _distinct(fewest[3] * count + codes)
        if len(joint) > most:
            done.append(seen[codes])
            heapq.heappush(waiting, fewest)
            continue
        sums = -1 - len(pairs) - np.arange(len(joint), dtype=np.int32)
        pairs += np.column_stack([fewest[2][joint // count], seen[joint % count]]).tolist()
        heapq.heappush(waiting, (len(joint), number, sums, joint_codes))
    return done + [seen[codes] for _, _, seen, codes in waiting], pairs


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with the inverse, for small whole numbers, without sorting them."""
    present = np.bincount(values) > 0
    return np.flatnonzero(present).astype(np.int32), (np.cumsum(present, dtype=np.int32) - 1)[
        values
    ]


def row_members(plan: Plan, rows: Rows) -> Members:
    """The shards depend on the rows alone, so that no sum depends on the number of threads."""
    shards = min(2 ** int(math.log2(max(1, len(rows) / _ROWS_A_SHARD))), structures.MOST_SHARDS)
    rows = rows.padded(math.ceil(len(rows) / TILE) * TILE)
    given = {"y": rows.y, "weight": rows.weight, "offset": rows.offset, "side": rows.censoring}
    arrays = {
        name: np.ascontiguousarray(array.T, np.float32).reshape(*array.shape[1:], -1, TILE)
        for name, array in given.items()
        if array is not None
    }
    inputs = input_members(plan, rows.X, min(len(rows) // _LEAST_ROWS_A_PAIR, _MOST_PAIRS_A_COLUMN))
    total = float(arrays["weight"].sum(dtype=float))
    levels, level_spans = _readers(inputs["level"])
    bends, bend_spans = _readers(inputs["left"], inputs["share"])
    spans = np.stack([level_spans, bend_spans], axis=1)
    readers = {"level_readers": levels, "bend_readers": bends, "reader_spans": spans}
    return inputs | arrays | readers | {"shards": shards, "total_weight": total}


def alike_together(plan: Plan, rows: Rows) -> Rows:
    """The rows of a tile then look up fewer places, which stay in the cache."""
    places = {i: c.count for i, c in plan.levels.items()}
    places |= {i: len(c.knots) for i, c in plan.curves.items()}
    coarsest = sorted(places, key=places.__getitem__)[:_SORTED_COLUMNS]
    order = np.lexsort(rows.X.T[coarsest[::-1]])
    return rows.map(lambda array: array[order])


def _readers(places: np.ndarray, shares: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The rows that look up each place of a tile, four at a time, and each tile's span of them."""
    kind = structures.LEVEL_READERS if shares is None else structures.BEND_READERS
    parts, counts = [], []
    for first in range(0, len(places), _TILES_AT_ONCE):
        some = slice(first, first + _TILES_AT_ONCE)
        order = np.argsort(places[some], kind="stable")
        place, number = np.take_along_axis(places[some], order, -1), np.arange(TILE)
        changes = np.diff(place, prepend=place[..., :1]) != 0
        slot = (number - np.maximum.accumulate(changes * number, axis=-1)) % 4
        at = np.cumsum(slot == 0) - 1, slot.ravel()
        part = np.zeros(np.count_nonzero(slot == 0), kind)
        part["place"], part["row"] = place[slot == 0], TILE
        part["row"][at] = order.ravel()
        if shares is not None:
            part["share"][at] = np.take_along_axis(shares[some], order, -1).ravel()
        # Columns take turns, so that no reader waits for the one before it to write the same place.
        tile, turn = np.nonzero(slot == 0)[0], np.cumsum(slot == 0, axis=-1)[slot == 0]
        parts.append(part[np.argsort(tile * (TILE + 1) + turn, kind="stable")])
        counts.append(np.count_nonzero(slot == 0, axis=(1, 2)))
    edges = np.cumsum(np.concatenate([[0], *counts]), dtype=np.int64)
    return np.concatenate(parts), np.column_stack([edges[:-1], edges[1:]])
