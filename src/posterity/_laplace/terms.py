"""A likelihood to second order in the network's outputs, row by row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from posterity._codec import saved_as
from posterity._compile import compiled
from posterity._encoding.rows import Rows, float_dtype, pad_rows
from posterity._families import Family, Heads, Link, LocationScale, Role
from posterity._families.bernoulli import BernoulliFamily
from posterity._laplace.roots import Root, SoftmaxRoot
from posterity._predictive import Component
from posterity._priors import LOG_ROOT_2PI

_ROWS = 1024


class Terms(NamedTuple):
    log_prob: np.ndarray
    """(rows,)"""
    score: np.ndarray
    """(rows, outputs): its gradient"""
    root: Root
    """Of the Fisher information"""


def _log_prob(likelihood: Family, params: Any) -> Callable[..., Array]:
    def one(outputs: Array, y: Array, censoring: Array | None, offset: Array | None) -> Array:
        if censoring is None and isinstance(likelihood, LocationScale):  # NaN marks no target.
            known = ~jnp.isnan(y)
            terms = likelihood.log_density(
                outputs[:, None], jnp.where(known, y, 1)[:, None], params
            )
            return jnp.where(known, terms[:, 0], 0).sum()
        sides = None if censoring is None else censoring[:, None]
        size = None if offset is None else offset[None]
        return likelihood.log_prob(outputs[:, None], y[:, None], params, size, sides)[0]

    return one


def _terms(likelihood: Family, rows: Any, params: Any) -> tuple[Array, ...]:
    if rows[3] is None:
        roots = jax.vmap(lambda one: likelihood.fisher_root(one, params))(rows[0])
    else:
        roots = jax.vmap(lambda one, at: likelihood.fisher_root_at(one, params, at))(*rows[::3])
    return *jax.vmap(jax.value_and_grad(_log_prob(likelihood, params)))(*rows), roots


def _hessians(likelihood: Family, rows: Any, params: Any) -> tuple[Array, ...]:
    return (-jax.vmap(jax.hessian(_log_prob(likelihood, params)))(*rows),)


def is_quadratic(likelihood: Family) -> bool:
    """Whether y, or its logarithm, is Gaussian with one noise level for each target."""
    return likelihood.normal and not likelihood.noise_varies


@saved_as("laplace.Observation")
@dataclass(frozen=True, eq=False)
class Observation:
    """A likelihood with a value for each of its quantities. Outputs include any exposure."""

    likelihood: Family
    params: Mapping[str, np.ndarray]
    targets: int
    censored: bool = False
    """Whether any training row was."""
    sd_factors: np.ndarray | None = None
    """For each target, a factor on the noise sd that the network gives. Only `law` applies it."""

    @property
    def heads(self) -> Heads:
        return self.likelihood.heads(self.targets)

    @property
    def quadratic(self) -> bool:
        return is_quadratic(self.likelihood) and not self.censored

    @property
    def classifies(self) -> bool:
        return self.likelihood.classifies

    @property
    def uncertain(self) -> np.ndarray:
        """Marks the outputs that vary in predictions. Those for the noise keep their trained
        values: far from the data they are so wide that one draw's exponential would swamp all."""
        return self.heads.of(Role.LOCATION) | (self.likelihood.link is Link.UNKNOWN)

    @property
    def floor(self) -> np.ndarray:
        return self.params["resolution"] / np.sqrt(12)

    @property
    def noise_sd(self) -> np.ndarray:
        """For each target, the floor included."""
        return np.hypot(self.params["noise_sd"], self.floor)

    def with_params(self, **params: np.ndarray) -> "Observation":
        return replace(self, params={**self.params, **params})

    def with_noise(self, noise_sd: np.ndarray) -> "Observation":
        return self.with_params(noise_sd=np.sqrt(np.maximum(noise_sd**2 - self.floor**2, 0)))

    def on_output_scale(self, y: np.ndarray) -> np.ndarray:
        return np.log(y) if self.likelihood.link is Link.LOG else y

    def narrowed(self) -> dict[str, np.ndarray]:
        return {name: value.astype(float_dtype()) for name, value in self.params.items()}

    def law(self, outputs: np.ndarray) -> Component:
        """Of y, from draws of the outputs shaped (draws, rows, outputs)."""
        params = {name: value[None, None] for name, value in self.params.items()}
        return self.likelihood.component(self.rescaled(outputs), params)

    def rescaled(self, outputs: Any) -> Any:
        """The outputs (..., width) with `sd_factors` applied."""
        if self.sd_factors is None:
            return outputs
        shift = np.zeros(self.heads.width)
        shift[self.heads.of(Role.NOISE)] = np.log(self.sd_factors)
        return outputs + shift

    def alike(self, parts: list[Rows]) -> list[Rows]:
        """Ready to be joined: if some hold soft labels, the others' become one-hot."""
        if (width := max(part.y.shape[1] for part in parts)) == self.targets:
            return parts
        return [p if p.y.shape[1] > 1 else replace(p, y=1.0 * (p.y == range(width))) for p in parts]

    def masked(self, root: Root, y: np.ndarray) -> Root:
        """Without the outputs whose own target is missing."""
        if not (missing := np.isnan(y)).any():
            return root
        return Root(root.array * np.tile(~missing, self.heads.width // self.targets)[..., None])

    def terms(self, outputs: np.ndarray, rows: Rows) -> Terms:
        if self.quadratic:
            return self._gaussian_terms(outputs, rows.y)
        if self.likelihood.link is Link.SOFTMAX:
            at = rows.y if rows.y.shape[1] > 1 else rows.y == range(outputs.shape[1])
            probs = np.exp(log_probs := special.log_softmax(outputs, axis=1))
            return Terms((at * log_probs).sum(axis=1), at - probs, SoftmaxRoot(probs, probs))
        if type(self.likelihood) is BernoulliFamily:  # Written out, to take soft labels.
            yes, no = special.log_expit(outputs), special.log_expit(-outputs)
            log_prob = (rows.y * yes + (1 - rows.y) * no)[:, 0]
            return Terms(log_prob, rows.y - np.exp(yes), Root(np.exp((yes + no) / 2)[..., None]))
        log_prob, score, root = self._by_jax(_terms, outputs, rows)
        if rows.censoring is not None and (censored := rows.censoring.any(axis=1)).any():
            # A bound tells less than a value would, so these rows bring their own curvature.
            values, vectors = np.linalg.eigh(self.hessian(outputs[censored], rows.take(censored)))
            root = np.pad(root, ((0, 0), (0, 0), (0, root.shape[1] - root.shape[2])))
            root[censored] = vectors * np.sqrt(np.maximum(values, 0))[:, None]
        return Terms(log_prob, score, self.masked(Root(root), rows.y))

    def hessian(self, outputs: np.ndarray, rows: Rows) -> np.ndarray:
        """Of minus each row's log likelihood: (rows, outputs, outputs)."""
        canonical = self.likelihood.link is Link.SOFTMAX or type(self.likelihood) is BernoulliFamily
        if self.quadratic or canonical:
            return self.terms(outputs, rows).root.squared()
        return self._by_jax(_hessians, outputs, rows)[0]

    def _by_jax(self, function: Any, outputs: np.ndarray, rows: Rows) -> list[np.ndarray]:
        # Where a head takes the exposure, the outputs hold it already.
        offset = None if self.heads.exposed.any() else rows.offset
        dtype = float_dtype()
        offset = None if offset is None else offset.astype(dtype)
        whole = outputs.astype(dtype), rows.y.astype(dtype), rows.censoring, offset
        parts, params = [], self.narrowed()
        for start in range(0, len(rows), _ROWS):
            tile = [a if a is None else pad_rows(a[start : start + _ROWS], _ROWS) for a in whole]
            found = compiled(function, self.likelihood.structure(), tile, params)(tile, params)
            parts.append([np.asarray(array)[: len(rows) - start] for array in found])
        return [np.concatenate(part, dtype=float) for part in zip(*parts, strict=True)]

    def _gaussian_terms(self, outputs: np.ndarray, y: np.ndarray) -> Terms:
        """In float64, because the evidence takes differences of sums of squares."""
        sd, target = self.noise_sd, self.on_output_scale(y)
        z = (target - outputs) / sd
        stretch = target if self.likelihood.link is Link.LOG else 0
        terms = z**2 / 2 + np.log(sd) + LOG_ROOT_2PI + stretch
        root = np.broadcast_to(np.diag(1 / sd), (len(y), len(sd), len(sd)))
        if (missing := np.isnan(y)).any():
            terms[missing] = z[missing] = 0
        return Terms(-terms.sum(axis=1), z / sd, self.masked(Root(root), y))

    def simulated_root(self, outputs: np.ndarray, rng: np.random.Generator, samples: int) -> Root:
        """Of the mean outer product of scores at simulated targets."""
        y = self.law(outputs[None]).sample(rng, np.zeros(samples, int))
        outputs, y = np.repeat(outputs, samples, axis=0), y.reshape(-1, y.shape[-1]).astype(float)
        scores = self.terms(outputs, Rows(outputs, y, np.ones(len(y)))).score
        scores = scores.reshape(-1, samples, scores.shape[1]) / np.sqrt(samples)
        return Root(np.asarray(np.linalg.qr(scores, mode="r")).swapaxes(1, 2))
