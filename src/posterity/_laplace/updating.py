"""Add new rows to a posterior: their curvature, at the same weights."""

from dataclasses import replace

import numpy as np

from posterity._findings import Finding
from posterity._findings.laplace import LaplaceUsed, ModeWouldMove
from posterity._laplace import kfac, memory, registry
from posterity._laplace.evidence import Expansion, Whitened
from posterity._laplace.expanding import expand, score_sum
from posterity._laplace.gaussian import LaplaceBelief
from posterity._laplace.structure import Diagonal, LowRank, Structure, eigh, of_root, resolved
from posterity._laplace.sweep import Sweep

_SIMULATIONS = 16


def updated(belief: LaplaceBelief, sweep: Sweep) -> LaplaceBelief:
    """The prior, the noise and the temperature stay as they are."""
    old, recipe = belief.whitened.expansion, belief.recipe
    used = next(found for found in belief.findings if isinstance(found, LaplaceUsed))
    name = used.curvature if recipe.curvature == "auto" and recipe.rank is None else None
    # The seed changes, or simulated targets would repeat those of the earlier rows.
    same = replace(recipe, curvature=name or recipe.curvature, seed=recipe.seed + int(old.rows))
    operator = same.operator_on(sweep, belief.base)
    new = expand(same, operator, old.offset)
    structure = _sum(old, new, recipe.memory_gb)
    exact, rank = old.exact and new.exact, registry.most_kept(same.curvature, same.rank)
    if rank is not None and isinstance(structure, LowRank) and rank < len(structure.eigenvalues):
        structure, exact = (
            LowRank(structure.eigenvalues[-rank:], structure.eigenvectors[:, -rank:]),
            False,
        )
        used = replace(used, curvature=same.curvature.replace("auto", "lanczos"), rank=rank)
    both = Expansion(
        structure,
        old.offset,
        old.log_likelihood + new.log_likelihood,
        squares=old.squares + new.squares,
        count=old.count + new.count,
        power=old.power,
        exact=exact,
        rows=old.rows + new.rows,
    )
    if exact and old.gradient is not None and old.basis is None:  # The modes follow from it alone.
        both = replace(both, gradient=old.gradient + score_sum(operator))
    findings = [used, *(f for f in belief.findings if f.code not in ("laplace", "mode_would_move"))]
    findings += [f for f in operator._findings if f.code != "laplace" and f not in findings]
    whitened = Whitened(both, belief.whitened.scale)
    belief = replace(belief, whitened=whitened, least_precision=None)
    return replace(belief, findings=(*findings, *_pull_on_mode(belief, sweep)))


def _sum(old: Expansion, new: Expansion, memory_gb: float) -> Structure:
    first, second = old.structure, new.structure
    if isinstance(first, Diagonal) and isinstance(second, Diagonal):
        return Diagonal(first.eigenvalues + second.eigenvalues)
    if isinstance(first, kfac.Blocks) and isinstance(second, kfac.Blocks):
        return kfac.summed(first, second, new.rows / (new.rows + (old.rows or new.rows)))
    rank, size = len(first.eigenvalues) + len(second.eigenvalues), first.size
    numbers = 2 * rank * size + 4 * min(rank, size) ** 2
    what = f"Adding curvatures of rank {rank:,} in {size:,} weights"
    memory.check(what, numbers, memory_gb, 'Call laplace with curvature="kfac" or "lanczos"')
    parts = first._low_rank(), second._low_rank()
    root = np.concatenate([(part.eigenvectors * np.sqrt(part.eigenvalues)).T for part in parts])
    return of_root(root) if rank < size else LowRank(*resolved(*eigh(root.T @ root)))


def _pull_on_mode(belief: LaplaceBelief, sweep: Sweep) -> list[Finding]:
    """Whether the new rows pull on the weights harder than their noise explains.

    With g the gradient of their log likelihood, a Newton step is Σ g, and its squared length in
    posterior sds is gᵀ Σ g. It is held against the same for gradients of pure noise, Jᵀ R z.
    """
    seen, rng = belief.observation, np.random.default_rng(0)
    gradients = np.zeros((1 + _SIMULATIONS, sweep.point.subset.size))
    for tile in sweep.tiles():
        terms, root = seen.terms(seen.rescaled(tile.outputs), tile.rows), tile.jacobian
        gradients[0] += sweep.pulled(tile, terms.score)
        if not sweep.point.sketched:
            root = root.mixed(terms.root.weighted(tile.rows.weight))
        for gradient in gradients[1:]:
            gradient += root.pull(rng.standard_normal(root.shape[:2]))
    found, *noise = (gradients * belief.covariance.times(gradients)).sum(axis=1)
    # On a few rows the length is skewed, and the margin of nine is then three sds in one direction.
    if found <= max(np.mean(noise) + 5 * np.std(noise), 2 * np.mean(noise), 9):
        return []
    return [ModeWouldMove(distance=float(np.sqrt(found)), usual=float(np.sqrt(np.mean(noise))))]
