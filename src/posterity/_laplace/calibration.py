"""Choose a Gaussian's prior precision and noise."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from posterity._errors import PosterityError
from posterity._families import LocationScale
from posterity._findings import Finding
from posterity._findings.laplace import (
    AtEdge,
    CurvatureUnresolved,
    FarFromMode,
    FittedWeightsOvercounted,
    NoiseRescaled,
    Validation,
)
from posterity._laplace import classes
from posterity._laplace.evidence import DECADES, Array
from posterity._laplace.gaussian import LaplaceBelief
from posterity._laplace.held_out import Loss, Scored, anchor, loss_of, predictive
from posterity._laplace.structure import RESOLUTION
from posterity._laplace.subset import Subset
from posterity._laplace.sweep import Sweep
from posterity._laplace.training import TrainingRows
from posterity._model.patterns import first_matches
from posterity._specs import check_positive

_SPAN = DECADES * np.log(10)
_NOISE_SPAN = np.log(1e-3), np.log(1e6)
_NOISE_POINTS = np.log([1e-3, 1e-2, 0.1, 0.3, 0.6, 1, 1.6, 3, 10, 1e2, 1e3, 1e4, 1e5, 1e6])
_STEP = 1e-5
_NOISE_ROUNDS = 10
# The sds of the logarithms of factors on the noise. A tuned noise is nearly right already.
_NARROW_FACTORS, _WIDE_FACTORS = 0.25, 2.0
_MOST_MISFIT = 1.25
_MOST_FITTED = 0.25


def _numbers(value: Any) -> Array:
    """NaN for anything else, which the caller then refuses in its own words."""
    try:
        return np.asarray(value, float)
    except (TypeError, ValueError):
        return np.array(np.nan)


def fixed_prior(prior_precision: Any, subset: Subset) -> tuple[float, Array | None] | None:
    """(precision, scale) from a number or from patterns; None for a prior that is to be tuned."""
    if prior_precision is None or (isinstance(prior_precision, str) and prior_precision == "layer"):
        return None
    if not isinstance(prior_precision, Mapping):
        number = np.asarray(prior_precision).tolist()
        check_positive('prior_precision, unless None, "layer" or a mapping of patterns,', number)
        return float(number), None
    patterns, by_path = first_matches(list(prior_precision), subset.shapes), {}
    for path, shape in subset.shapes.items():
        value = _numbers(prior_precision.get(patterns.get(path), np.nan))
        if value.shape not in ((), shape) or not (np.isfinite(value) & (value > 0)).all():
            raise PosterityError(
                f"prior_precision needs a positive number for {path}. Add a pattern for it, or a "
                'last one, "*".'
            )
        by_path[path] = value**-0.5
    return 1.0, subset.flatten(by_path)


def checked_grid(grid: Any) -> Array | None:
    if grid is None:
        return None
    values = np.unique(_numbers(grid))
    if len(values) < 2 or not (np.isfinite(values) & (values > 0)).all():
        raise PosterityError("grid must hold positive precisions, such as np.logspace(-3, 3, 50).")
    return values


def with_known_noise(
    belief: LaplaceBelief, noise_sd: Array, training: TrainingRows | None
) -> LaplaceBelief:
    factors = np.hypot(noise_sd, belief.base.floor) / belief.base.noise_sd
    if np.allclose(factors, factors[0], rtol=1e-9, atol=0):
        return replace(belief, noise=float(factors[0]), noise_known=True)
    if training is None:
        raise PosterityError(
            "Noise sds in new proportions need the training rows, which a saved posterior does "
            "not hold. Scale all of them by one factor, or call laplace again."
        )
    return replace(
        belief.at_noise(factors * belief.base.noise_sd, training.sweep), noise_known=True
    )


Tuned = tuple[LaplaceBelief, list[Finding]]


def by_default(
    belief: LaplaceBelief,
    prior_precision: Any,
    training: TrainingRows | None,
    held_out: Scored | None,
) -> Tuned:
    """By the evidence, as far as is safe for classes; and then on any held-out rows."""
    held = fixed_prior(prior_precision, belief.point.subset) is not None
    if not belief.base.classifies:
        start, found = by_evidence(belief, prior_precision, None, training)
        if held_out is None:
            return start, found
        grid = np.array([start.precision]) if held else None

        def tuned(first: LaplaceBelief) -> Tuned:
            nll, rows = loss_of("nll", first, held_out, first.link()), len(held_out.rows)
            belief, found = _search(first, lambda one: nll(one) + anchor(first, one, rows), grid)
            return belief, [*found, *_unless_evidence(belief)]

        return with_sd_factors(start, held_out, tuned)
    if prior_precision is None:  # The guard mostly decides, so the mode is not worth a search.
        belief, found = minimised(belief, lambda trial: -trial.log_evidence, None, None)
    else:
        belief, found = by_evidence(belief, prior_precision, None, training)
    if not held:
        belief, reasons = classes.guarded(
            replace(belief, temperature=1.0), training.sample if training else None
        )
        found = [*reasons, *cautions(belief)] if reasons else found
    if held_out is None:
        return belief, found
    belief = classes.tempered(belief, held_out, hold_precision=held)
    scores = classes.beside_baselines(belief, held_out)
    return belief, [Validation(rows=len(held_out.rows), **scores), *cautions(belief)]


def with_sd_factors(
    belief: LaplaceBelief, held_out: Scored, tune: Callable[[LaplaceBelief], Tuned]
) -> Tuned:
    """`tune`, and a factor on each target's noise sd where one for all targets is not enough."""
    seen = belief.base
    from_network = isinstance(seen.likelihood, LocationScale) and seen.likelihood.noise_varies
    if from_network:  # It comes first too, or the precision would be bent to make up for the sd.
        belief = _with_best_factors(belief, held_out, _WIDE_FACTORS)
    belief, found = tune(belief)
    if from_network or (_tunes_noise(belief) and seen.targets > 1):
        prior_sd = _WIDE_FACTORS if from_network else _NARROW_FACTORS
        belief = _with_best_factors(belief, held_out, prior_sd)
        found = [*found, NoiseRescaled(factors=np.asarray(belief.sd_factors).tolist())]
    return belief, found


def _with_best_factors(belief: LaplaceBelief, held_out: Scored, prior_sd: float) -> LaplaceBelief:
    """By the held-out log loss, under a normal prior on the factors' logarithms."""
    link, rows = belief.link(), len(held_out.rows)
    mean, spread = link.summary(*held_out.moments(belief))

    def loss(logs: Array) -> float:
        seen = replace(belief, sd_factors=np.exp(logs)).observation
        pred = predictive(replace(link, observation=seen), mean, spread)
        return float(logs @ logs / (2 * prior_sd**2 * rows) - pred.log_prob(held_out.rows.y).mean())

    start = np.zeros(belief.base.targets)
    best = optimize.minimize(loss, start, method="L-BFGS-B", bounds=[(-10, 10)] * len(start))
    return replace(belief, sd_factors=np.exp(best.x))


def by_evidence(
    belief: LaplaceBelief, prior_precision: Any, grid: Array | None, training: TrainingRows | None
) -> Tuned:
    """By the linearised evidence alone."""
    belief, precisions = _under(belief, prior_precision, grid)
    if precisions is not None and len(precisions) == 1 and not _tunes_noise(belief):
        return belief, list(cautions(belief))
    sweep = training.sweep if training else None
    belief, edges = _search(belief.with_modes(sweep), _minus_evidence, precisions)
    if sweep and _tunes_noise(belief) and belief.base.targets > 1:
        for _ in range(_NOISE_ROUNDS):
            noise_sd = _noise_by_target(belief, sweep)
            if np.ptp(np.log(noise_sd / belief.base.noise_sd)) < 0.01:
                break
            belief = belief.at_noise(noise_sd, sweep).with_modes(sweep)
            belief, edges = _search(belief, _minus_evidence, precisions)
    if isinstance(prior_precision, str):
        belief, edges = _search_layers(belief, _minus_evidence)
    return belief, [*edges, *cautions(belief)]


def minimised(belief: LaplaceBelief, loss: Loss, prior_precision: Any, grid: Array | None) -> Tuned:
    """The belief that minimises the loss. Known noise is left alone."""
    belief, precisions = _under(belief, prior_precision, grid)
    belief, edges = _search(belief, loss, precisions)
    if isinstance(prior_precision, str):
        belief, edges = _search_layers(belief, loss)
    return belief, [*edges, *_unless_evidence(belief)]


def _minus_evidence(belief: LaplaceBelief) -> float:
    return -belief.linearized_log_evidence


def _under(
    belief: LaplaceBelief, prior_precision: Any, grid: Array | None
) -> tuple[LaplaceBelief, Array | None]:
    """The belief under a prior that is held, and the precisions that are left to try."""
    if (fixed := fixed_prior(prior_precision, belief.point.subset)) is None:
        return belief if prior_precision is None else belief.with_scale(None), grid
    if grid is not None:
        raise PosterityError("Pass prior_precision or a grid of precisions to try, not both.")
    return replace(belief.with_scale(fixed[1]), precision=fixed[0]), np.array([fixed[0]])


def _tunes_noise(belief: LaplaceBelief) -> bool:
    return belief.base.quadratic and not belief.noise_known


def _noise_bounds(belief: LaplaceBelief) -> tuple[float, float]:
    """Of the logarithm of the noise factor."""
    if not _tunes_noise(belief):
        return np.log(belief.noise), np.log(belief.noise)
    floor = max(np.max(belief.base.floor / belief.base.noise_sd), 1e-300)
    return max(_NOISE_SPAN[0], np.log(floor)), _NOISE_SPAN[1]


def _search(belief: LaplaceBelief, loss: Loss, grid: Array | None) -> Tuned:
    """Over the grid; without one, by L-BFGS from the best point of a coarse grid."""

    def at(logs: Any) -> LaplaceBelief:
        return replace(belief, precision=float(np.exp(logs[0])), noise=float(np.exp(logs[1])))

    def value(logs: Any) -> float:
        found = loss(at(logs))
        return found if np.isfinite(found) else np.inf

    coarse = np.log(belief.whitened.typical_precision) + np.linspace(-_SPAN, _SPAN, 25)
    precisions = coarse if grid is None else np.log(grid)
    noises = np.unique(np.clip(_NOISE_POINTS, *_noise_bounds(belief)))
    tried = [_best_noise(value, precision, noises) for precision in precisions]
    lowest, *best = min(tried)
    if lowest == np.inf:
        raise PosterityError(
            "The calibration objective is NaN or infinite for every precision tried. Check the "
            "objective, and the rows that it scores."
        )
    if grid is None:
        bounds = [(precisions[0], precisions[-1]), (noises[0], noises[-1])]
        polished = optimize.minimize(
            value, best, method="L-BFGS-B", bounds=bounds, options={"eps": _STEP, "maxiter": 50}
        )
        best = list(polished.x) if polished.fun < lowest else best
    found = at(best)
    if grid is not None:
        found = replace(found, precision=float(grid[np.abs(precisions - best[0]).argmin()]))
    edges = _edge("prior_precision", best[0], precisions[0], precisions[-1], found.precision)
    return found, edges + _noise_edge(found)


def _best_noise(
    value: Callable[[Any], float], precision: float, noises: Array
) -> tuple[float, float, float]:
    """(loss, log precision, log noise factor)"""
    values = [value((precision, noise)) for noise in noises]
    best = int(np.argmin(values))
    found = values[best], precision, noises[best]
    if len(noises) == 1 or values[best] == np.inf:
        return found
    between = noises[max(best - 1, 0)], noises[min(best + 1, len(noises) - 1)]
    refined = optimize.minimize_scalar(
        lambda noise: value((precision, noise)), bounds=between, options={"xatol": 1e-3}
    )
    return min(found, (refined.fun, precision, refined.x))


def _edge(what: str, best: float, low: float, high: float, shown: Any) -> list[Finding]:
    if low == high or low + 0.01 < best < high - 0.01:
        return []
    side = "lower" if best < (low + high) / 2 else "upper"
    return [AtEdge(what=what, value=float(shown), side=side)]


def _noise_edge(belief: LaplaceBelief) -> list[Finding]:
    if not _tunes_noise(belief):
        return []
    shown = belief.observation.noise_sd[0]
    return _edge("noise_sd", np.log(belief.noise), *_NOISE_SPAN, shown)


def _search_layers(belief: LaplaceBelief, loss: Loss) -> Tuned:
    """One precision for each layer, by L-BFGS. Each trial rescales the decomposition."""
    layers = belief.point.subset.layers()

    def at(logs: Array) -> LaplaceBelief:
        scale = np.empty(belief.point.subset.size)
        for positions, log_precision in zip(layers.values(), logs, strict=False):
            scale[positions] = np.exp(-log_precision / 2)
        return replace(belief.with_scale(scale), precision=1.0, noise=float(np.exp(logs[-1])))

    def value_and_slope(logs: Array) -> tuple[float, Array]:
        trial = at(logs)
        value = loss(trial)
        in_noise = (loss(replace(trial, noise=trial.noise * np.exp(_STEP))) - value) / _STEP
        if loss is _minus_evidence:
            # ∂ evidence / ∂ log τ = (weights that the data determine − τ ‖mode‖²) / 2
            whitened = trial.whitened
            determined = whitened.structure._diagonal(1 - trial.covariance.variances)
            excess = whitened.mode(1.0, trial.noise) ** 2 - determined
            slopes = [excess[positions].sum() / 2 for positions in layers.values()]
        else:
            steps = _STEP * np.eye(len(layers), len(logs))
            slopes = [(loss(at(logs + step)) - value) / _STEP for step in steps]
        return value, np.array([*slopes, in_noise])

    middle = np.log(belief.whitened.typical_precision)
    span = middle - _SPAN, middle + _SPAN
    start = np.log([*[belief.precision] * len(layers), belief.noise])
    best = optimize.minimize(
        value_and_slope,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[*[span] * len(layers), _noise_bounds(belief)],
        options={"maxfun": 60, "ftol": 1e-7},
    ).x
    found, edges = at(best), []
    for name, log_precision in zip(layers, best, strict=False):
        edges += _edge(f"prior_precision of {name}", log_precision, *span, np.exp(log_precision))
    return found, edges + _noise_edge(found)


def _noise_by_target(belief: LaplaceBelief, sweep: Sweep) -> Array:
    """MacKay's update: squared residuals at the mode, over the rows that the fit leaves free."""
    whitened, seen = belief.whitened, belief.observation
    move = (whitened.mode(belief.precision, belief.noise) - whitened.offset) * whitened.unit
    squares, used, count = np.zeros((3, belief.base.targets))
    for batch, outputs, jacobian, _ in sweep.tiles():
        covariance = belief.covariance.of(outputs, jacobian)
        y, known = batch.rows.y, batch.rows.weight[:, None] * np.isfinite(batch.rows.y)
        residuals = seen.on_output_scale(y) - outputs - jacobian.push(move[None])[..., 0]
        squares += np.nansum(known * residuals**2, axis=0)
        used += (known * np.diagonal(covariance, axis1=1, axis2=2)).sum(axis=0) / seen.noise_sd**2
        count += known.sum(axis=0, dtype=float)
    # Approximate curvature can count more fitted weights than there are rows.
    updated = np.sqrt(squares / np.maximum(count - used, 0.05 * count))
    return np.maximum(np.maximum(updated, seen.noise_sd / 10), seen.floor)


def cautions(belief: LaplaceBelief) -> Iterator[Finding]:
    whitened, expansion = belief.whitened, belief.whitened.expansion
    largest = whitened.eigenvalues(belief.noise).max(initial=0)
    if not whitened.complete and largest * RESOLUTION > belief.precision:
        yield CurvatureUnresolved(ratio=float(largest / belief.precision))
    if not _tunes_noise(belief):
        return
    fitted = float(np.sum(1 - belief.precision * belief.covariance.variances))
    if (
        whitened.complete
        and expansion.basis is not None
        and fitted > _MOST_FITTED * expansion.count
    ):
        yield FittedWeightsOvercounted(fitted=fitted, values_=expansion.count)
    if (ratio := np.sqrt(expansion.squares / expansion.count) / belief.noise) > _MOST_MISFIT:
        yield FarFromMode(ratio=float(ratio))


def _unless_evidence(belief: LaplaceBelief) -> list[Finding]:
    """Less the caution that holds only for noise that the evidence tuned."""
    return [found for found in cautions(belief) if found.code != "fitted_weights_overcounted"]
