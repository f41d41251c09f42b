"""From a trained network and its rows to the point and the likelihood at which to expand."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

from posterity._encoding.rows import Dataset, Rows, float_dtype
from posterity._errors import PosterityError
from posterity._families import Categorical, Likelihood, LocationScale, as_likelihood
from posterity._laplace.labels import with_labels
from posterity._laplace.linearisation import Linearisation
from posterity._laplace.memory import DEFAULT_GB
from posterity._laplace.operator import KINDS, Operator, tiles
from posterity._laplace.terms import Observation, is_quadratic
from posterity._model.adapters import UserNetwork, adapt
from posterity._model.model import BoundModel, Model
from posterity._specs import check_count, check_positive, choose


def bind(
    network: Any, params: Any, likelihood: Likelihood | str, noise_sd: Any, dataset: Dataset
) -> tuple[BoundModel, Mapping[str, Any], Dataset]:
    """The checked model, its trained weights by path, and the rows with labels for one-hot y."""
    network, likelihood = adapt(network, params), as_likelihood(likelihood)
    if noise_sd is not None:
        if not isinstance(likelihood, LocationScale) or "noise_sd" not in likelihood._learned():
            raise PosterityError(
                f"noise_sd is given, but {likelihood!r} has no unknown noise sd. Leave it out."
            )
        likelihood = replace(likelihood, noise_sd=noise_sd)
    if likelihood._classifies:
        dataset = with_labels(dataset)
    if likelihood == Categorical() and isinstance(network, UserNetwork):
        classes = network._convention(dataset.input_shape)[1]
        if classes == 1:
            raise PosterityError('The network gives one logit. Use likelihood="bernoulli".')
        likelihood = Categorical(classes)
    bound = BoundModel.to(Model(network, likelihood), dataset)
    weights = network._given_weights() or params
    for path, spec in bound.density.specs.items():
        if not isinstance(weights, Mapping) or np.shape(weights.get(path, [])) != spec.shape:
            raise PosterityError(
                f"params must map {path} to a trained array of shape {spec.shape}. To train the "
                'network too, use fit(model, X, y, method="laplace").'
            )
    return bound, weights, dataset


def linearised(bound: BoundModel, weights: Mapping[str, Any], subset: Any) -> Linearisation:
    point = Linearisation.at(bound, weights, subset)
    if bad := [path for path, value in point.weights.items() if not np.isfinite(value).all()]:
        raise PosterityError(f"The weights {', '.join(bad)} are NaN or infinite. Train them again.")
    return point


def _typical(bound: BoundModel) -> Observation:
    """With each unknown quantity at its prior's typical value."""
    learned = bound.model.likelihood._learned()
    typical = {name: np.full(bound.targets, prior._typical) for name, prior in learned.items()}
    return Observation(bound.density.likelihood, {**bound.constants, **typical})


def estimated(point: Linearisation, dataset: Dataset) -> Observation:
    """The likelihood, with its unknown quantities fitted to the trained network's outputs."""
    seen, learned = _typical(point.bound), point.bound.model.likelihood._learned()
    if not learned:
        return seen
    if is_quadratic(seen.likelihood):
        return seen.with_noise(np.maximum(_residual_sd(point, seen, dataset), seen.floor))
    rows = Rows.join(replace(rows, X=outputs) for rows, outputs, _ in tiles(point, dataset))
    rows = jax.tree.map(lambda array: array.astype(float_dtype()), rows)

    def loss(flat: jax.Array, rows: Rows) -> jax.Array:
        logs = dict(zip(learned, flat.reshape(len(learned), -1), strict=True))
        params = {**seen.narrowed(), **{name: jnp.exp(value) for name, value in logs.items()}}
        fit = seen.likelihood._log_prob(jnp.asarray(rows.X).T, jnp.asarray(rows.y).T, params)
        prior = sum(jnp.sum(learned[name]._log_prob(log) + log) for name, log in logs.items())
        return -(jnp.sum(fit * rows.weight) + prior) / rows.weight.sum()

    start = {name: seen.params[name] for name in learned}
    if "noise_sd" in start:
        start["noise_sd"] = _residual_sd(point, seen, dataset)
    value_and_slope = jax.jit(jax.value_and_grad(loss))
    best = optimize.minimize(
        lambda flat: tuple(np.asarray(part, float) for part in value_and_slope(flat, rows)),
        np.log(np.concatenate(list(start.values()))),
        jac=True,
        method="L-BFGS-B",
    ).x
    found = dict(zip(learned, np.exp(best).reshape(len(learned), -1), strict=True))
    return Observation(seen.likelihood, {**seen.params, **found})


def _residual_sd(point: Linearisation, seen: Observation, dataset: Dataset) -> np.ndarray:
    """Never below the outputs' rounding error, so that a perfect fit has a finite likelihood."""
    sums, count = np.zeros((2, dataset.targets)), 0.0
    for rows, outputs, _ in tiles(point, dataset):
        y = seen.on_output_scale(rows.y)
        sums += rows.weight @ np.stack([y - outputs, np.finfo(float_dtype()).eps * y]) ** 2
        count += rows.weight.sum(dtype=float)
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
    dataset = Dataset.of(X, y, sample_weight)
    bound, weights, dataset = bind(network, params, likelihood, noise_sd, dataset)
    point, seen = linearised(bound, weights, subset), _typical(bound)
    if not seen.quadratic:
        seen = estimated(point, dataset)
    elif "noise_sd" not in bound.constants:
        seen = Observation(seen.likelihood, {**seen.params, "noise_sd": np.ones(bound.targets)})
    return Operator(kind, point, seen, dataset, memory_gb, seed)
