"""The log evidence in plain JAX, for `jax.grad`. Arguments may be traced, so nothing is cached."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from posterity._encoding.rows import Dataset, float_dtype
from posterity._errors import PosterityError
from posterity._families import Categorical, Family, Likelihood, as_family
from posterity._laplace import memory
from posterity._laplace.terms import is_quadratic
from posterity._model.adapters import UserNetwork, adapt, example_of
from posterity._model.patterns import first_matches


def log_evidence(
    network: Any,
    X: Any,
    y: Any,
    *,
    prior_precision: Any,
    noise_sd: Any = None,
    params: Any = None,
    likelihood: Likelihood | str = "gaussian",
    linearized: bool = False,
    memory_gb: float = memory.DEFAULT_GB,
) -> Array:
    """The Laplace log evidence with exact GGN curvature over all weights, as a JAX scalar.

    `jax.grad` differentiates it in `prior_precision`, `noise_sd`, `params`, `X`, and anything that
    a function `network` closes over. Each call builds the Jacobian, so wrap it in `jax.jit`.

    Args:
        network: Your own module or function, as in `laplace`.
        y: Targets or labels, as a concrete array.
        prior_precision: A number, or a mapping from patterns over weight paths to numbers.
        noise_sd: A number, or one for each target, unless the likelihood holds it.
        linearized: Take it at the linearised model's mode instead of at the given weights. This
            needs Gaussian noise that does not depend on the input.
    """
    network, X = adapt(network, params), jnp.asarray(X, float_dtype())
    if not isinstance(network, UserNetwork):
        raise PosterityError("log_evidence takes your own module, or a function with params=.")
    rows = Dataset.of(range(len(X)), y)
    likelihood = as_family(likelihood)
    width = math.prod(network.convention(example_of(X)).output_shape)
    if likelihood.options == Categorical():
        likelihood = as_family(Categorical(width))
    likelihood = likelihood.fitted_to(rows)
    network._specs(X.shape[1:], likelihood.heads(rows.targets))
    if linearized and not is_quadratic(likelihood):
        raise PosterityError(
            "linearized=True needs constant Gaussian noise here. Use laplace(...), whose "
            "linearized_log_evidence serves every likelihood."
        )
    known = _quantities(likelihood, rows.targets, noise_sd)
    weights, size = dict(network.given), sum(w.size for w in network.given.values())
    what = f"The Jacobian of {len(X):,} rows in {size:,} weights"
    memory.check(what, 4 * len(X) * width * size, memory_gb, "Use fewer rows or laplace(...)")
    precision = _by_path(prior_precision, weights)
    targets = jnp.asarray(rows.whole().y, float_dtype())

    def log_likelihood(outputs: Array) -> Array:
        return likelihood.log_prob(outputs.T, targets.T, known).sum()

    def whitened_row(x: Array) -> tuple[Array, Array]:
        gradients = jax.jacrev(network.one)(weights, x)
        parts = [gradients[k].reshape(width, -1) / jnp.sqrt(precision[k]) for k in weights]
        return network.one(weights, x), jnp.concatenate(parts, axis=1)

    with jax.default_matmul_precision("highest"):
        outputs, jacobian = jax.vmap(whitened_row)(X)
        roots = jax.vmap(lambda one: likelihood.fisher_root(one, known))(outputs)
        root = jnp.einsum("roc,row->rcw", roots, jacobian).reshape(-1, size)
        offset = jnp.concatenate([(w * jnp.sqrt(precision[k])).ravel() for k, w in weights.items()])
        # The QR of [B; I] gives I + BᵀB a triangular root without squaring B in float32.
        tall = root if len(root) >= size else root.T
        basis, triangle = jnp.linalg.qr(jnp.concatenate([tall, jnp.eye(tall.shape[1])]))
        volume = jnp.log(jnp.abs(jnp.diag(triangle))).sum()
        if linearized:
            score = jax.grad(log_likelihood)(outputs)
            target = (score / jnp.diagonal(roots, axis1=1, axis2=2)).ravel() + root @ offset
            first, second = basis[: len(tall)], basis[len(tall) :]
            # Ridge regression of the target on B; the second block of Q is the inverse of R.
            mode = second @ (target @ first) if tall is root else first @ (target @ second)
            outputs, offset = outputs + jacobian @ (mode - offset), mode
        return log_likelihood(outputs) - offset @ offset / 2 - volume


def _quantities(likelihood: Family, targets: int, noise_sd: Any) -> dict[str, Array]:
    known = {k: jnp.asarray(v, float_dtype()) for k, v in likelihood.constants(targets).items()}
    if noise_sd is not None:
        if "noise_sd" not in likelihood.learned():
            raise PosterityError(
                f"{likelihood.options!r} has no unknown noise sd. Leave noise_sd out."
            )
        known["noise_sd"] = jnp.broadcast_to(jnp.asarray(noise_sd, float_dtype()), (targets,))
    if missing := [name for name in likelihood.learned() if name not in known]:
        raise PosterityError(f"log_evidence tunes nothing. Give a value for {', '.join(missing)}.")
    return known


def _by_path(prior_precision: Any, weights: Mapping[str, Array]) -> dict[str, Array]:
    rules = prior_precision if isinstance(prior_precision, Mapping) else {"*": prior_precision}
    # JAX sorts a dict's keys when it traces one, so the catch-all is put last here.
    specific = [first_matches([pattern], weights) for pattern in rules if pattern != "*"]
    if twice := [path for path in weights if sum(path in found for found in specific) > 1]:
        raise PosterityError(
            f"Several patterns of prior_precision match {twice[0]}, and their order is lost under "
            'jax.grad. Use patterns that do not overlap, apart from "*".'
        )
    patterns = first_matches(sorted(rules, key=lambda pattern: pattern == "*"), weights)
    if missing := [path for path in weights if path not in patterns]:
        raise PosterityError(f'prior_precision has no rule for {", ".join(missing)}. Add "*".')
    return {path: jnp.asarray(rules[patterns[path]], float_dtype()) for path in weights}
