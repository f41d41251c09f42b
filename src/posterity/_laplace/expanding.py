"""From the training rows to an `Expansion`: the passes over the data that Laplace needs."""

from dataclasses import dataclass, replace

import numpy as np

from posterity._encoding.rows import Dataset, Rows
from posterity._laplace import memory, registry
from posterity._laplace.evidence import DECADES, Array, Expansion, Whitened
from posterity._laplace.linearisation import Linearisation
from posterity._laplace.operator import KINDS, Operator, tiles
from posterity._laplace.structure import check_finite, orthonormal
from posterity._laplace.terms import Observation
from posterity._specs import check_count, check_positive, choose

_MODES_A_DECADE = 6
_NEWTON_STEPS = 8


@dataclass(frozen=True)
class Recipe:
    """How the curvature is computed and held."""

    curvature: str = "auto"
    rank: int | None = None
    operator: str = "ggn"
    memory_gb: float = memory.DEFAULT_GB
    seed: int = 0

    def __post_init__(self) -> None:
        choose("operator", self.operator, KINDS)
        check_positive("memory_gb", self.memory_gb)
        check_count("seed", self.seed, least=0)

    def operator_on(self, point: Linearisation, seen: Observation, dataset: Dataset) -> Operator:
        alternative = 'Use subset="last_layer"'
        memory.check("One row's Jacobian", 3 * point.numbers_a_row, self.memory_gb, alternative)
        return Operator(self.operator, point, seen, dataset, self.memory_gb, self.seed)


def expand(
    recipe: Recipe, operator: Operator, offset: Array, scale: Array | None, precision: float | None
) -> tuple[Whitened, str]:
    """The expansion, and a description of its curvature. Give the `precision` if it is known."""
    structure, exact, description = registry.decompose(operator, recipe.curvature, recipe.rank)
    seen, log_likelihood, squares, count = operator._observation, 0.0, 0.0, 0.0
    gradient = np.zeros(operator.size)
    for rows, outputs, jacobian in tiles(operator._point, operator._dataset):
        terms, weight = seen.terms(outputs, rows.y), rows.weight.astype(float)
        log_likelihood += float(weight @ terms.log_prob)
        gradient += jacobian.pull(terms.score * weight[:, None])
        if seen.quadratic:
            squares += float(weight @ ((terms.score * seen.noise_sd) ** 2).sum(axis=1))
            count += float(weight.sum() * rows.y.shape[1])
    check_finite(np.append(gradient, log_likelihood))
    power = KINDS[operator.kind]
    expansion = Expansion(structure, offset, log_likelihood, gradient, squares, count, power)
    whitened = Whitened(expansion, scale)
    if exact and seen.quadratic and operator.kind == "ggn":
        return whitened, description
    # A Newton step with approximate curvature can promise any gain, and one on a classifier's
    # quadratic expansion shrinks the weights to zero for free. So the mode is sought with the true
    # likelihood, in a subspace: the evidence found is then never above the true linearised one.
    exact_operator = replace(operator, kind="ggn")
    basis = _directions(whitened, exact_operator, exact)
    if seen.quadratic:
        expansion = replace(expansion, basis=basis, restricted=exact_operator._restricted(basis))
    else:
        moves, gains = _modes(whitened, exact_operator, basis, precision)
        expansion = replace(expansion, basis=basis, moves=moves, gains=gains)
    return Whitened(expansion, scale), description


def _directions(whitened: Whitened, operator: Operator, exact: bool) -> Array:
    """Newton directions at several precisions, then Krylov ones; fewer where they are dear."""
    size, rows, width = operator.size, operator._dataset.rows, operator._point.width
    most = 64 if operator._observation.quadratic else 32
    affordable = min(2**34 // (rows * size), 2**24 // size, 2**25 // (rows * width))
    count = int(np.clip(affordable, 6, most))
    if size <= count:
        return np.eye(size)
    pulls = np.stack([whitened.expansion.gradient * whitened.unit, whitened.offset])
    levels = min(count // 2 - 1, 15 if exact else 7)
    found = [pulls]
    for precision in whitened.typical_precision * np.logspace(-2, 3, levels + 2)[1:-1]:
        found.append(
            whitened.apply(pulls, 1 / (whitened.eigenvalues(1) + precision), 1 / precision)
        )
    basis = orthonormal(np.concatenate(found) * whitened.unit)
    newest = orthonormal(pulls * whitened.unit)
    for _ in range(0 if exact else 2**28 // (rows * size)):  # each is a pass over the rows
        if not 0 < len(newest) <= count - len(basis):
            break
        newest = operator._times(newest) * whitened.unit**2
        for _ in range(2):
            newest = orthonormal(newest - (newest @ basis.T) @ basis)
        basis = np.concatenate([basis, newest])
    return basis if len(basis) else np.eye(1, size)


def _modes(
    whitened: Whitened, operator: Operator, basis: Array, in_use: float | None
) -> tuple[Array, Array]:
    """The linearised model's mode within the basis, by damped Newton steps, at many precisions."""
    parts = [
        (Rows(outputs, rows.y, rows.weight), jacobian.push(basis))
        for rows, outputs, jacobian in tiles(operator._point, operator._dataset)
    ]
    outputs, y, weight = Rows.join(part for part, _ in parts).arrays().values()
    slopes, weight = np.concatenate([part for _, part in parts]), weight.astype(float)
    flat, scaled = slopes.reshape(-1, len(basis)), basis / whitened.unit
    offset, metric = scaled @ whitened.offset, scaled @ scaled.T

    def objective(move: Array, log_prob: Array, precision: float) -> float:
        return float(weight @ log_prob - precision * (move @ offset + move @ metric @ move / 2))

    powers = np.linspace(-DECADES, DECADES, 2 * DECADES * _MODES_A_DECADE + 1)
    precisions = np.append(whitened.typical_precision * 10**powers, [in_use] if in_use else [])
    move, terms = np.zeros(len(basis)), operator._observation.terms(outputs, y)
    moves, heights = [move], [weight @ terms.log_prob]
    for precision in np.sort(precisions)[::-1]:
        for _ in range(_NEWTON_STEPS):
            roots = (terms.root * np.sqrt(weight)[:, None, None]).swapaxes(1, 2) @ slopes
            roots = roots.reshape(-1, len(basis))
            slope = (terms.score * weight[:, None]).ravel() @ flat
            slope -= precision * (offset + metric @ move)
            step = np.linalg.lstsq(roots.T @ roots + precision * metric, slope, rcond=1e-13)[0]
            if step @ slope < 1e-4:
                break
            for length in 0.25 ** np.arange(6):
                tried = move + length * step
                moved = outputs + (flat @ tried).reshape(outputs.shape)
                new = operator._observation.terms(moved, y)
                if all(np.isfinite(part).all() for part in new) and objective(
                    tried, new.log_prob, precision
                ) > objective(move, terms.log_prob, precision):
                    move, terms = tried, new
                    break
            else:
                break
        moves.append(move)
        heights.append(weight @ terms.log_prob)
    return np.array(moves), np.array(heights) - heights[0]
