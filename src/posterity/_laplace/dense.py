"""Jacobians of networks with many positions, at a cost that grows only with their number.

A backward pass for each output would cost the square of an image's pixels. Each weight takes the
cheapest of three routes instead:

- *Pointwise.* Where a layer's result at a position affects the outputs at that position alone, one
  backward pass serves a channel at all positions. Where its result is the outputs, none is needed.
- *Forward.* One pass for each weight gives that weight's column for all outputs.
- *Backward.* One pass for each output, where those are the fewer.
"""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from posterity._laplace.inputs import Tree, count
from posterity._laplace.jacobian import Factors, JacobianBlock
from posterity._laplace.subset import Subset

if TYPE_CHECKING:
    from posterity._laplace.linearised import Linearised

Array = np.ndarray
Blocks = dict[str, JacobianBlock]

# Up to this many passes go backward in any case, since only that route gives KFAC its factors.
_FEW_PASSES = 1024
_ROUNDING = 1e-4


class Routes(NamedTuple):
    positions: int
    pointwise: tuple[str, ...]
    direct: bool
    """Whether the results of all those layers are the outputs themselves."""


def plan(point: "Linearised", example: Tree, positions: int) -> tuple[Routes, int]:
    """The routes that one example suggests, and the numbers that an example then needs."""
    width, paths = point.heads.width, list(point.subset.shapes)
    point.check_memory(point.footprint(example, paths, 2))
    probes = _probes(positions, width)
    found = point.factors(example, paths, probes.reshape(2, -1), 1)[1]
    pointwise = tuple(path for path in paths if _is_pointwise(found[path], positions))
    direct = all(_is_direct(found[path], probes[0]) for path in pointwise)
    numbers = point.footprint(example, pointwise, 1 if direct else width + 2)
    numbers += positions * width**2 * (not direct)
    numbers += sum(np.asarray(found[path].inputs).size for path in pointwise)
    rest = [path for path in paths if path not in pointwise]
    routes = Routes(positions, pointwise, direct)
    return routes, numbers + _numbers(point, example, rest, positions * width)


def blocks(point: "Linearised", inputs: Tree, routes: Routes, tile: int) -> tuple[Array, Blocks]:
    """The outputs, and the Jacobian's block for each weight."""
    found: Blocks = {}
    if routes.pointwise:
        values, found = _pointwise(point, inputs, routes, tile)
    if rest := [path for path in point.subset.shapes if path not in found]:
        outputs = routes.positions * point.heads.width
        if len(found) < len(routes.pointwise):  # These inputs contradict the plan.
            point.check_memory(count(inputs) * _numbers(point, inputs, rest, outputs))
        if _goes_forward(point, rest, outputs):
            values, others = _forward(point, inputs, point.subset.only(rest), tile)
        else:
            values, others = point.backward(inputs, rest, outputs, tile)
        found |= others
    return values, found


def _goes_forward(point: "Linearised", paths: list[str], outputs: int) -> bool:
    subset = point.subset.only(paths)
    vectors = all(len(shape) < 2 for shape in subset.shapes.values())
    return outputs > max(subset.size, 0 if vectors else _FEW_PASSES)


def _numbers(point: "Linearised", inputs: Tree, paths: list[str], outputs: int) -> int:
    if not paths:
        return 0
    if not _goes_forward(point, paths, outputs):
        return point.footprint(inputs, paths, outputs) + outputs**2 // 2
    subset = point.subset.only(paths)
    moved = sum(map(math.prod, subset.shapes.values()))
    return point.footprint(inputs, paths, 1) + subset.size * (outputs + moved)


@lru_cache(maxsize=4)
def _probes(positions: int, width: int) -> Array:
    """Random seeds (positions, width); and the same times a random factor for each position."""
    rng = np.random.default_rng(0)
    seeds = rng.standard_normal((positions, width), np.float32)
    return np.stack([seeds, seeds * _factors(positions)])


@lru_cache(maxsize=4)
def _factors(positions: int) -> Array:
    return np.random.default_rng(1).standard_normal((positions, 1), np.float32)


def _agree(found: Array, expected: Array) -> bool:
    return bool(np.abs(found - expected).max() <= _ROUNDING * np.abs(expected).max())


def _is_direct(found: Factors, seed: Array) -> bool:
    return found.gradients.shape[2:] == seed.shape and _agree(found.gradients[:, 0], seed)


def _is_pointwise(found: Factors, positions: int) -> bool:
    """Scaling the seed at each position then scales the gradient there by the same factor."""
    if found.gradients.shape[2] != positions:
        return False
    return _agree(found.gradients[:, 1], found.gradients[:, 0] * _factors(positions))


def _pointwise(
    point: "Linearised", inputs: Tree, routes: Routes, tile: int
) -> tuple[Array, Blocks]:
    """The blocks of those weights that prove pointwise on these inputs too."""
    positions, width = routes.positions, point.heads.width
    probes, unit = _probes(positions, width), np.eye(width, dtype=np.float32)
    seeds = probes[0].reshape(1, -1)
    if not routes.direct:
        seeds = np.concatenate([probes.reshape(2, -1), np.tile(unit, positions)])
    outputs, found = point.factors(inputs, routes.pointwise, seeds, tile)
    result, rows = {}, len(outputs)
    for path, one in found.items():
        if _is_direct(one, probes[0]):
            gradients = np.broadcast_to(unit, (rows, width, width))
        elif not routes.direct and _is_pointwise(one, positions):
            gradients = one.gradients[:, 2:].swapaxes(1, 2).reshape(rows, width, -1)
        else:
            continue
        given = one.inputs
        given = given if given is None else given.reshape(rows, 1, *given.shape[2:])
        by_row = one._replace(gradients=gradients[:, :, None], inputs=given)
        result[path] = point.block(path, by_row)
    return outputs, result


def _forward(point: "Linearised", inputs: Tree, subset: Subset, tile: int) -> tuple[Array, Blocks]:
    moves = subset.unflatten(np.eye(subset.size, dtype=np.float32))
    outputs, tangents = point.tangents(inputs, moves, tile)
    columns = {path: np.moveaxis(tangents[at], 0, -1) for path, at in subset.slices.items()}
    return outputs, {path: JacobianBlock.holding(found) for path, found in columns.items()}
