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
from posterity._errors import PosterityError, warn
from posterity._families import Family, Likelihood, Link, LocationScale, as_family
from posterity._families.categorical import CategoricalFamily
from posterity._findings import Finding, Reader
from posterity._findings.laplace import Sketched, TargetsMasked
from posterity._laplace import layout, self_check, sketch
from posterity._laplace.batches import IGNORED, Batches, GivenData, Labelling
from posterity._laplace.layout import Layout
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
    given: GivenData,
    *,
    params: Any,
    likelihood: Likelihood | str,
    noise_sd: Any,
    subset: Any,
    memory_gb: float,
    ignore_index: int | None,
    channel_axis: int | None,
    seed: int,
) -> tuple[Sweep, Observation, list[Finding]]:
    """The network on its rows, the likelihood with each unknown at its typical value, and what the
    user should know of how they were read."""
    likelihood = as_family(likelihood)
    if noise_sd is not None:
        if not isinstance(likelihood, LocationScale) or "noise_sd" not in likelihood.learned():
            raise PosterityError(
                f"noise_sd is given, but {likelihood.options!r} has no unknown noise sd. "
                "Leave it out."
            )
        likelihood = replace(likelihood, noise_sd=noise_sd)
    first = given.first
    point: Linearised
    if is_torch(network):
        from posterity._laplace.on_torch.linearised import OnTorch

        point = OnTorch.of(network, params, first.inputs, given.ragged_inputs, first.y)
    else:
        point = OnJax.of(network, params, first.inputs, given.ragged_inputs)
    inputs = {"labels": first.y} | first.inputs if point.form.takes_labels else first.inputs
    inputs = point.form.conform(inputs)
    (how, targets), findings = _read(point, inputs, given, likelihood, channel_axis)
    shape = point.output_shape(inputs)
    if likelihood.classifies:
        if shape is not None and isinstance(likelihood, CategoricalFamily):
            likelihood = replace(likelihood, classes=likelihood.classes or targets)
        targets = 1
    width = 1 if shape is None else likelihood.heads(targets).width
    flat = first.y.ndim < 3 - likelihood.classifies and not given.ragged_targets
    if shape and flat and not how.axes:
        _check_width(math.prod(shape), likelihood, targets)
    each = partial(positions, point, width)
    labelling = Labelling(point.form, each, targets, likelihood, ignore_index, how)
    batches = Batches.labelled(given, labelling)
    likelihood = likelihood.fitted_to(batches)
    point = replace(point, memory_gb=memory_gb).reading(
        likelihood.heads(targets), how, subset, batches
    )
    if bad := [path for path, value in point.weights.items() if not np.isfinite(value).all()]:
        raise PosterityError(f"The weights {', '.join(bad)} are NaN or infinite. Train them again.")
    shifted, of_loss = self_check.against_own_loss(point, likelihood, given, ignore_index)
    sketched = likelihood.link is Link.SOFTMAX and point.needs_sketch(batches.largest())
    if shifted or sketched:
        point = replace(point, layout=replace(how, shifted=shifted), sketched=sketched)
        labelling = replace(labelling, layout=point.layout, most_scored=sketch.most_scored(point))
        batches = Batches.labelled(given, labelling)
    if sketched:
        findings.append(Sketched(classes=width, vectors=sketch.PASSES, draws=sketch.MOST_DRAWS))
    if not likelihood.classifies:
        findings += _masked(given, ignore_index)
    known = likelihood.constants(targets) | likelihood.typical(targets)
    seen = Observation(likelihood, known, targets)
    return Sweep(point, batches, memory_gb, seed), seen, [*findings, *of_loss]


def _read(
    point: Linearised, inputs: Any, given: GivenData, likelihood: Family, channel_axis: Any
) -> tuple[layout.Reading, list[Finding]]:
    shape, y = point.output_shape(inputs) or (), given.first.y.shape[1:]
    categorical = isinstance(likelihood, CategoricalFamily)
    by_channel = categorical or not likelihood.classifies  # Each yes/no label is a position.
    last = point.last_layer(inputs) if len(shape) > 1 else layout.LastLayer()
    if last.paired and (likelihood.classifies or likelihood.heads(1).width != 2):
        raise PosterityError(
            "The module returns a tuple. If that is (mean, log_sd), pass likelihood="
            'likelihoods.Gaussian(noise_sd="input"). Otherwise wrap it to return one tensor.'
        )
    if last.paired and sum(size > 1 for size in y) < 2 and math.prod(shape) == 2 * math.prod(y):
        y = shape[1:]  # The means may be a column where y is a vector, or the reverse.
    # A vector of targets beside a vector of outputs is one row, whatever axes of length one it has.
    vectors = len(y) == 1 and not given.ragged_targets and max(shape, default=0) == math.prod(shape)
    by_layout = len(shape) > 1 and not (vectors and y == (math.prod(shape),) and not categorical)
    if by_channel and shape and (by_layout or channel_axis is not None):
        found, findings = layout.read(likelihood, shape, y, last, channel_axis)
        if found:
            return found, findings
    if by_channel and channel_axis is not None:
        raise PosterityError("The outputs have no axis for channels. Leave channel_axis out.")
    grids = [[size for size in one if size > 1] for one in (shape, y)]
    if last.paired or (grids[0] != grids[1] and sorted(grids[0]) == sorted(grids[1])):
        raise PosterityError(
            f"An example's outputs are shaped {shape[last.paired :]}, and its targets {y}. Give y "
            "the outputs' order of axes."
        )
    if not categorical:
        by_position = len(y) > 1 or given.ragged_targets
        return layout.Reading(Layout(), math.prod(y[1:][-1:] if by_position else y)), []
    classes = math.prod(shape if math.prod(y) == 1 else shape[-1:])
    if classes == 1 and point.output_shape(inputs) is not None:
        raise PosterityError('The network gives one logit. Use likelihood="bernoulli".')
    return layout.Reading(Layout(), classes), []


def _masked(given: GivenData, ignore_index: int | None) -> list[Finding]:
    missing = ignored = 0
    least = np.inf
    for pair in given.pairs:
        marked = pair.y == ignore_index
        missing, ignored = missing + int(np.isnan(pair.y).sum()), ignored + int(marked.sum())
        least = np.fmin.reduce(pair.y, axis=None, where=~marked, initial=least)
    if not missing + ignored:
        return []
    # Where other targets reach that low, the marker may be a real value.
    doubtful = bool(ignored and ignore_index is not None and least < ignore_index / 2 < 0)
    return [TargetsMasked(missing=missing, ignored=ignored, doubtful=doubtful)]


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
    rows = Rows.join(
        replace(batch.rows, X=outputs).take(batch.complete) for batch, outputs in sweep.outputs()
    )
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
    sums, count = np.zeros((2, seen.targets)), np.zeros(seen.targets)
    for batch, outputs in sweep.outputs():
        y, weight = seen.on_output_scale(batch.rows.y), batch.rows.weight
        errors = np.stack([y - outputs[:, : seen.targets], np.finfo(float_dtype()).eps * y])
        sums += weight @ np.nan_to_num(errors) ** 2
        count += weight.astype(float) @ np.isfinite(y)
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
    ignore_index: int | None = IGNORED,
    channel_axis: int | None = None,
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
    sweep, seen, findings = bind(
        network,
        given,
        params=params,
        likelihood=likelihood,
        noise_sd=noise_sd,
        subset=subset,
        memory_gb=memory_gb,
        ignore_index=ignore_index,
        channel_axis=channel_axis,
        seed=seed,
    )
    for finding in findings:
        if finding.announced or finding.severity == "warning":
            warn(finding.sentence(Reader("network")))
    if not seen.quadratic:
        seen = estimated(sweep, seen)
    elif "noise_sd" in seen.likelihood.learned():
        seen = seen.with_params(noise_sd=np.ones(seen.targets))
    return Operator(kind, sweep, seen, seed)
