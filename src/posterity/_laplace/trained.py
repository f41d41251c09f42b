"""From a trained network and its rows to the point and the likelihood at which to expand."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

from posterity._encoding.rows import Rows, float_dtype
from posterity._errors import PosterityError
from posterity._families import Family, Likelihood, LocationScale, as_family
from posterity._families.categorical import CategoricalFamily
from posterity._laplace.batches import IGNORED, Batches, GivenData, Labelling
from posterity._laplace.linearised import Linearised, positions
from posterity._laplace.memory import DEFAULT_GB
from posterity._laplace.on_jax.linearised import OnJax
from posterity._laplace.operator import KINDS, Operator
from posterity._laplace.sweep import Sweep
from posterity._laplace.terms import Observation
from posterity._model.frameworks import is_torch
from posterity._specs import check_count, check_positive, choose


def bind(
    network: Any,
    params: Any,
    given: GivenData,
    likelihood: Likelihood | str,
    noise_sd: Any,
    subset: Any,
    memory_gb: float,
    ignore_index: int,
) -> tuple[Sweep, Observation]:
    """The network on its rows, and the likelihood with each unknown at its typical value."""
    likelihood = as_family(likelihood)
    if noise_sd is not None:
        if not isinstance(likelihood, LocationScale) or "noise_sd" not in likelihood.learned():
            raise PosterityError(
                f"noise_sd is given, but {likelihood.options!r} has no unknown noise sd. "
                "Leave it out."
            )
        likelihood = replace(likelihood, noise_sd=noise_sd)
    backend: Any = OnJax
    if is_torch(network):
        from posterity._laplace.on_torch.linearised import OnTorch as backend
    point: Linearised = backend.of(network, params, given.first.inputs, given.ragged_inputs)
    shape = point.output_shape(point.form.conform(given.first.inputs))
    targets, channels_first, labels = 1, False, given.first.y.shape[1:]
    if not likelihood.classifies:
        by_position = len(labels) > 1 or given.ragged_targets
        targets = math.prod(labels[1:][-1:] if by_position else labels)
    elif shape is not None and isinstance(likelihood, CategoricalFamily):
        classes, channels_first = _classes(shape, labels)
        likelihood = replace(likelihood, classes=likelihood.classes or classes)
    width = 1 if shape is None else likelihood.heads(targets).width
    if shape and len(labels) < 2 - likelihood.classifies and not given.ragged_targets:
        _check_width(math.prod(shape), likelihood, targets)
    how = partial(positions, point, width), targets, likelihood.classifies, ignore_index
    batches = Batches.labelled(given, Labelling(point.form, *how))
    likelihood = likelihood.fitted_to(batches)
    point = point.reading(likelihood.heads(targets), channels_first, subset, batches)
    if bad := [path for path, value in point.weights.items() if not np.isfinite(value).all()]:
        raise PosterityError(f"The weights {', '.join(bad)} are NaN or infinite. Train them again.")
    known = likelihood.constants(targets) | likelihood.typical(targets)
    return Sweep(point, batches, memory_gb), Observation(likelihood, known, targets)


def _classes(outputs: tuple[int, ...], labels: tuple[int, ...]) -> tuple[int, bool]:
    """Their number, and whether they come before the positions, as PyTorch's losses have them."""
    first = len(outputs) > 1 and labels == outputs[1:] and labels not in (outputs[:-1], (1,))
    classes = math.prod(outputs) if math.prod(labels) == 1 else outputs[0 if first else -1]
    if classes == 1:
        raise PosterityError('The network gives one logit. Use likelihood="bernoulli".')
    return classes, first


def _check_width(size: int, likelihood: Family, targets: int) -> None:
    if size != (heads := likelihood.heads(targets)).width:
        raise PosterityError(
            f"The network gives {size} output(s) for one example, but the likelihood needs "
            f"{heads.width}: {dict(heads)}. Change the last layer or the likelihood."
        )


def estimated(sweep: Sweep, seen: Observation) -> Observation:
    """The likelihood, with its unknown quantities fitted to the trained network's outputs."""
    if not (learned := seen.likelihood.learned()):
        return seen
    if seen.quadratic:
        return seen.with_noise(np.maximum(_residual_sd(sweep, seen), seen.floor))
    rows = Rows.join(replace(batch.rows, X=outputs) for batch, outputs in sweep.outputs())
    arrays = [array.astype(float_dtype()) for array in (rows.X, rows.y, rows.weight)]
    start = {name: seen.params[name] for name in learned}
    if "noise_sd" in start:
        start["noise_sd"] = _residual_sd(sweep, seen)
    ends = np.cumsum([value.size for value in start.values()])[:-1]

    def loss(flat: jax.Array, outputs: jax.Array, y: jax.Array, weight: jax.Array) -> jax.Array:
        logs = dict(zip(learned, jnp.split(flat, ends), strict=True))
        params = {**seen.narrowed(), **{name: jnp.exp(value) for name, value in logs.items()}}
        fit = seen.likelihood.log_prob(outputs.T, y.T, params)
        prior = sum(jnp.sum(learned[name]._log_prob(log) + log) for name, log in logs.items())
        return -(jnp.sum(fit * weight) + prior) / weight.sum()

    value_and_slope = jax.jit(jax.value_and_grad(loss))
    best = optimize.minimize(
        lambda flat: tuple(np.asarray(part, float) for part in value_and_slope(flat, *arrays)),
        np.log(np.concatenate(list(start.values()))),
        jac=True,
        method="L-BFGS-B",
    ).x
    return seen.with_params(**dict(zip(learned, np.split(np.exp(best), ends), strict=True)))


def _residual_sd(sweep: Sweep, seen: Observation) -> np.ndarray:
    """Never below the outputs' rounding error, so that a perfect fit has a finite likelihood."""
    sums, count = np.zeros((2, seen.targets)), 0.0
    for batch, outputs in sweep.outputs():
        y, weight = seen.on_output_scale(batch.rows.y), batch.rows.weight
        sums += (
            weight
            @ np.stack([y - outputs[:, : seen.targets], np.finfo(float_dtype()).eps * y]) ** 2
        )
        count += weight.sum(dtype=float)
    sd = np.sqrt(sums.max(axis=0) / count)
    return np.where(sd > 0, sd, 1.0)


def operator(
    network: Any,
    X: Any,
    y: Any = None,
    *,
    kind: str = "ggn",
    params: Any = None,
    likelihood: Likelihood | str = "gaussian",
    subset: Any = None,
    noise_sd: Any = None,
    sample_weight: Any = None,
    memory_gb: float = DEFAULT_GB,
    seed: int = 0,
    ignore_index: int = IGNORED,
) -> Operator:
    """The curvature of a trained network, as a matrix-free operator. Arguments are as in `laplace`.

    Args:
        kind: `"ggn"`, Σ JᵀΛJ with Λ the likelihood's Fisher information in the outputs;
            `"hessian"`; `"empirical_fisher"`, from gradients at the observed y; or `"mc_fisher"`,
            from gradients at 16 simulated y for each row.
        noise_sd: A Gaussian's noise. Here it is 1 unless it is given.
    """
    choose("kind", kind, KINDS)
    check_positive("memory_gb", memory_gb)
    check_count("seed", seed, least=0)
    given = GivenData.of(X, y, sample_weight)
    sweep, seen = bind(
        network, params, given, likelihood, noise_sd, subset, memory_gb, ignore_index
    )
    if not seen.quadratic:
        seen = estimated(sweep, seen)
    elif "noise_sd" in seen.likelihood.learned():
        seen = seen.with_params(noise_sd=np.ones(seen.targets))
    return Operator(kind, sweep, seen, seed)
