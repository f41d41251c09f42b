"""Hold our reading of a network against the network itself, once in each fit."""

import numpy as np
from scipy import special

from posterity._errors import PosterityError
from posterity._families import Family, Link
from posterity._families.gaussian import GaussianFamily
from posterity._findings import Finding
from posterity._findings.laplace import LabelsShifted, LossDiffers
from posterity._laplace import sketch
from posterity._laplace.batches import GivenData
from posterity._laplace.inputs import leaves, take
from posterity._laplace.linearised import Linearised
from posterity._laplace.sweep import Sweep

Array = np.ndarray

_EXAMPLES = 3
_STEP = 1e-3
"""A share of the size of each array's weights."""
_ALL_TOGETHER, _ONE_ALONE = 0.02, 0.1
"""The share by which the outputs' move may differ from the Jacobian's."""


def check_jacobian(sweep: Sweep) -> None:
    """Move the weights a little, and refuse unless the outputs move as the Jacobian says."""
    point, tile = sweep.point, sweep.first
    batch, subset = tile.batch.take(slice(_EXAMPLES)), point.subset
    trained = tile.outputs[: len(batch.rows)]
    rows, seeds, blur = slice(len(trained)), None, 1.0
    if point.sketched:  # A sketch tells of the moves along its seeds alone.
        seeds = np.concatenate(list(sketch.seeds(batch, trained, sweep.seed)), axis=1)
        rows, blur = slice(len(batch) * sketch.PASSES), np.linalg.norm(seeds) / trained.size**0.5

    def as_seen(move: Array) -> Array:
        if seeds is None:
            return move
        return (seeds @ move.reshape(len(seeds), -1, 1).astype(seeds.dtype)).reshape(-1, 1)

    direction = _STEP * np.random.default_rng(0).standard_normal(subset.size)
    moves, free = {}, {path: np.ones(shape) for path, shape in subset.shapes.items()}
    for path in free.keys() & point.fixed_rows.keys():
        free[path][point.fixed_rows[path]] = 0
    direction *= subset.flatten(free)
    for (path, at), block in zip(subset.slices.items(), tile.jacobian.blocks, strict=True):
        direction[at] *= np.sqrt(np.mean(np.square(point.weights[path], dtype=float))) or 0.1
        moves[path] = block.take(rows).push(direction[None, at])[..., 0]

    def disagree(shares: dict[str, float], tolerance: float) -> bool:
        shift = np.zeros(subset.size)
        for path, share in shares.items():
            shift[subset.slices[path]] = share * direction[subset.slices[path]]
        expected = sum(share * moves[path] for path, share in shares.items())
        ahead, behind = point.outputs(batch.inputs, np.stack([shift, -shift]))
        # The second difference shows what a bend or a kink adds, which no Jacobian can tell.
        moved, bend = as_seen((ahead - behind) / 2), as_seen((ahead + behind) / 2 - trained)
        rounding = 8 * np.finfo(np.float32).eps * np.linalg.norm(ahead) * blur
        allowed = tolerance * np.linalg.norm(moved) + 3 * np.linalg.norm(bend) + rounding
        return bool(np.linalg.norm(moved - expected) > allowed)

    # Arrays with a large effect move less, so that they cannot hide an error in another.
    sizes = {path: float(np.linalg.norm(move)) for path, move in moves.items()}
    usual = float(np.median(list(sizes.values())))
    shares = {path: usual / size if size > usual else 1.0 for path, size in sizes.items()}
    if not disagree(shares, _ALL_TOGETHER):
        return
    if wrong := [path for path in moves if disagree({path: 1.0}, _ONE_ALONE)]:
        raise PosterityError(
            f"When {', '.join(wrong[:6])}{', ...' * (len(wrong) > 6)} are moved, the network's "
            "outputs do not move as their gradients say, so the error bars would be wrong. Look "
            "for detach, no_grad, stop_gradient or a custom gradient; or leave those weights out, "
            "with subset= or requires_grad_(False)."
        )


def against_own_loss(
    point: Linearised, likelihood: Family, given: GivenData, ignore_index: int | None
) -> tuple[bool, list[Finding]]:
    """Whether the network shifts its labels; and whether any loss that it returns is ours."""
    inputs, y = take(given.first.inputs, slice(_EXAMPLES)), given.first.y[:_EXAMPLES]
    softmax = likelihood.link is Link.SOFTMAX
    squares = isinstance(likelihood, GaussianFamily) and not likelihood.noise_varies
    if not (softmax or squares or likelihood.link is Link.LOGIT) or (softmax and (y % 1).any()):
        return False, []
    if point.form.takes_labels:
        inputs = {"labels": y} | inputs
    inputs = point.form.conform(inputs)
    own = point.own_loss(inputs, y.astype(np.int64) if softmax else y)
    if own is None or not np.isfinite(own):
        return False, []
    outputs = point.outputs(inputs, np.zeros((1, point.subset.size)))[0]
    if y.size != (len(outputs) if softmax else outputs.size):
        return False, []

    def losses(outputs: Array, y: Array) -> Array:
        known = y != ignore_index
        outputs, y = outputs[known], y[known]
        if softmax:
            return special.logsumexp(outputs, axis=1) - outputs[np.arange(len(y)), y.astype(int)]
        return (outputs - y) ** 2 if squares else np.logaddexp(0, outputs) - y * outputs

    def is_own(found: Array) -> bool:
        return bool(found.size and np.isclose([found.mean(), found.sum()], own, 1e-4, 1e-6).any())

    outputs = outputs.reshape(*y.shape, -1) if softmax else outputs.reshape(y.shape)
    if is_own(ours := losses(outputs, y)):
        return False, []
    if softmax and y.ndim == 2 and is_own(losses(outputs[:, :-1], y[:, 1:])):
        # Labels that are passed apart, and are no copy of the inputs, were shifted by the user.
        alike = (leaf for leaf in leaves(inputs) if leaf.shape == y.shape)
        if given.from_loader or any(((y == leaf) | (y == ignore_index)).all() for leaf in alike):
            return True, [LabelsShifted(loss=own)]
        return False, []
    return False, [LossDiffers(ours=float(ours.mean()), own=own)]
