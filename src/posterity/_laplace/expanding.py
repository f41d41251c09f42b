"""From the training rows to an `Expansion`: the passes over the data that Laplace needs."""

from dataclasses import dataclass, replace

import numpy as np

from posterity._codec import saved_as
from posterity._encoding.rows import Rows
from posterity._laplace import memory, registry
from posterity._laplace.evidence import DECADES, Array, Expansion, Whitened
from posterity._laplace.operator import KINDS, Operator
from posterity._laplace.structure import check_finite, orthonormal
from posterity._laplace.sweep import Sweep
from posterity._laplace.terms import Observation
from posterity._specs import check_count, check_positive, choose

_MODES_A_DECADE = 6
_NEWTON_STEPS = 8


@saved_as("laplace.Recipe")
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

    def operator_on(self, sweep: Sweep, seen: Observation) -> Operator:
        return Operator(self.operator, sweep, seen, self.seed)


def expand(recipe: Recipe, operator: Operator, offset: Array) -> Expansion:
    structure, exact = registry.decompose(operator, recipe.curvature, recipe.rank)
    seen, log_likelihood, squares, count, total = operator._observation, 0.0, 0.0, 0.0, 0.0
    for batch, outputs in operator._sweep.outputs():
        terms, weight = seen.terms(outputs, batch.rows), batch.rows.weight.astype(float)
        log_likelihood += float(weight @ terms.log_prob)
        total += float(weight.sum())
        if seen.quadratic:
            squares += float(weight @ ((terms.score * seen.noise_sd) ** 2).sum(axis=1))
            count += float(weight @ np.isfinite(batch.rows.y).sum(axis=1))
    check_finite(np.array(log_likelihood))
    power = KINDS[operator.kind]
    return Expansion(
        structure, offset, log_likelihood, None, squares, count, power, exact=exact, rows=total
    )


def score_sum(operator: Operator) -> Array:
    """The gradient of the rows' log likelihood in the weights."""
    gradient = np.zeros(operator.size)
    for tile in operator._sweep.tiles():
        score = operator._observation.terms(tile.outputs, tile.rows).score
        gradient += operator._sweep.pulled(tile, score)
    check_finite(gradient)
    return gradient


def with_modes(whitened: Whitened, operator: Operator, precision: float) -> Whitened:
    """Able to give the linearised model's mode at any precision, and best at this one."""
    seen, exact = operator._observation, whitened.expansion.exact
    whitened = whitened.expanded(gradient=score_sum(operator))
    if exact and seen.quadratic and operator.kind == "ggn":
        return whitened
    # A Newton step with approximate curvature can promise any gain, and one on a classifier's
    # quadratic expansion shrinks the weights to zero for free. So the mode is sought with the true
    # likelihood, in a subspace: the evidence found is then never above the true linearised one.
    operator = replace(operator, kind="ggn")
    basis = _directions(whitened, operator, exact)
    if seen.quadratic:
        return whitened.expanded(basis=basis, restricted=operator._restricted(basis))
    moves, gains = _modes(whitened, operator, basis, precision)
    return whitened.expanded(basis=basis, moves=moves, gains=gains)


def _directions(whitened: Whitened, operator: Operator, exact: bool) -> Array:
    """Newton directions at several precisions, then Krylov ones; fewer where they are dear."""
    size, rows, width = (
        operator.size,
        operator._sweep.batches.rows,
        operator._observation.heads.width,
    )
    most = 64 if operator._observation.quadratic else 32
    affordable = min(2**34 // (rows * size), 2**24 // size, 2**25 // (rows * width))
    count = int(np.clip(affordable, 6, most))
    if size <= count:
        return np.eye(size)
    pulls = np.stack([whitened.gradient * whitened.unit, whitened.offset])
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
    whitened: Whitened, operator: Operator, basis: Array, in_use: float
) -> tuple[Array, Array]:
    """The linearised model's mode within the basis, by damped Newton steps, at many precisions."""
    parts = [
        (replace(tile.rows, X=tile.outputs), tile.jacobian.push(basis))
        for tile in operator._sweep.tiles()
    ]
    rows = Rows.join(operator._observation.alike([part for part, _ in parts]))
    outputs, weight = rows.X, rows.weight
    slopes, weight = np.concatenate([part for _, part in parts]), weight.astype(float)
    flat, scaled = slopes.reshape(-1, len(basis)), basis / whitened.unit
    offset, metric = scaled @ whitened.offset, scaled @ scaled.T

    def objective(move: Array, log_prob: Array, precision: float) -> float:
        return float(weight @ log_prob - precision * (move @ offset + move @ metric @ move / 2))

    powers = np.linspace(-DECADES, DECADES, 2 * DECADES * _MODES_A_DECADE + 1)
    precisions = np.append(whitened.typical_precision * 10**powers, in_use)
    move, terms = np.zeros(len(basis)), operator._observation.terms(outputs, rows)
    moves, heights = [move], [weight @ terms.log_prob]
    for precision in np.sort(precisions)[::-1]:
        for _ in range(_NEWTON_STEPS):
            roots = terms.root.weighted(weight).mix(slopes).reshape(-1, len(basis))
            slope = (terms.score * weight[:, None]).ravel() @ flat
            slope -= precision * (offset + metric @ move)
            step = np.linalg.lstsq(roots.T @ roots + precision * metric, slope, rcond=1e-13)[0]
            if step @ slope < 1e-4:
                break
            for length in 0.25 ** np.arange(6):
                tried = move + length * step
                moved = outputs + (flat @ tried).reshape(outputs.shape)
                new = operator._observation.terms(moved, rows)
                if np.isfinite(new.root.array).all() and objective(
                    tried, new.log_prob, precision
                ) > objective(move, terms.log_prob, precision):
                    move, terms = tried, new
                    break
            else:
                break
        moves.append(move)
        heights.append(weight @ terms.log_prob)
    return np.array(moves), np.array(heights) - heights[0]
