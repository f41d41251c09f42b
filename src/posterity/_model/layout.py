"""The prior as a density over one flat, unconstrained vector: the position.

A positive quantity is stored as log(value / typical value). A weight is stored as z, with
weight = mean + z × sd / √fan-in, or, when centred, weight = mean + z / √fan-in and z ~ N(0, sd²).
The zero vector is therefore the default point of every model.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from posterity._errors import PosterityError
from posterity._jax import Array, jax, jnp
from posterity._model.networks import Network, WeightSpec
from posterity._model.patterns import first_matches
from posterity._priors import LOG_ROOT_2PI, GammaPrecision, Normal, Positive, Prior


@dataclass(frozen=True)
class Site:
    """A named array of unknowns."""

    name: str
    shape: tuple[int, ...]
    prior: Any
    spec: WeightSpec | None = None
    scale: str | None = None
    """The name of a weight's learned scale."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def gain(self) -> float:
        return self.spec.fan_in**-0.5 if self.spec and self.prior.fan_in else 1.0

    def spread(self, scale: Any) -> Any:
        """A scale, or one for each input, shaped to broadcast over the weight."""
        shape = [1] * len(self.shape)
        if self.prior.per and self.spec and self.spec.input_axis is not None:
            shape[self.spec.input_axis] = -1
        return scale.reshape(shape)

    def gather(self, terms: Array) -> Array:
        """Terms summed over the weights that share each scale."""
        keep = self.spec.input_axis if self.spec and self.prior.per else None
        return terms.sum([axis for axis in range(terms.ndim) if axis != keep])


class Layout:
    """Where each unknown lies in the position, and the prior over them."""

    def __init__(
        self,
        network: Network,
        specs: Mapping[str, WeightSpec],
        prior: Mapping[str, Prior],
        likelihood_sites: list[Site],
    ) -> None:
        self.network = network
        weights, scales = _assign(specs, prior)
        self.normals = [site for site in weights if isinstance(site.prior, Normal)]
        self.integrated = [site for site in scales if self._is_conjugate(site)]
        self.positives = [
            *(site for site in weights if isinstance(site.prior, Positive)),
            *(site for site in scales if site not in self.integrated),
            *likelihood_sites,
        ]
        names = [site.name for site in (*weights, *scales, *likelihood_sites)]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise PosterityError(f"The name {twice[0]!r} is already taken. Rename that scale.")
        self.sites = self.normals + self.positives
        ends = np.cumsum([site.size for site in self.sites]).tolist()
        self.slices = {s.name: slice(e - s.size, e) for s, e in zip(self.sites, ends, strict=True)}
        self.size: int = ends[-1]

    def _users(self, scale: Site) -> list[Site]:
        return [site for site in self.normals if site.scale == scale.name]

    def _is_conjugate(self, scale: Site) -> bool:
        centred = all(site.prior.centered for site in self._users(scale))
        return centred and isinstance(scale.prior, GammaPrecision)

    def _split(self, position: Array) -> dict[str, Array]:
        # One split transposes to one concatenation; separate slices would each be padded.
        parts = jax.lax.split(position, [site.size for site in self.sites])
        return {s.name: part.reshape(s.shape) for s, part in zip(self.sites, parts, strict=True)}

    def _join(self, parts: Mapping[str, Any]) -> np.ndarray:
        return np.concatenate([np.ravel(parts[site.name]) for site in self.sites])

    def _sd(self, site: Site, values: Mapping[str, Any]) -> tuple[Any, Any]:
        """The prior sd as two factors: the one that multiplies z, and the sd of z itself."""
        # A scale that is integrated out is absent from `values` until it is asked for.
        own = site.prior.sd if site.scale is None else 1.0
        if site.scale is not None and site.scale in values:
            own = site.spread(values[site.scale])
        factor = self.network._prior_scale(site.name, values)
        if site.prior.centered and site.scale is not None and self._is_integrated(site):
            return site.gain * (1.0 if factor is None else factor), own
        sd = own if factor is None else own * factor
        return (site.gain, sd) if site.prior.centered else (site.gain * sd, 1.0)

    def _is_integrated(self, site: Site) -> bool:
        return any(scale.name == site.scale for scale in self.integrated)

    def _conditional(self, scale: Site, z: Mapping[str, Array]) -> tuple[float, Array]:
        """Shape and rate of an integrated scale's precision, given its weights."""
        users = self._users(scale)
        count = sum(site.size for site in users) / scale.size
        squares = sum(site.gather(z[site.name] ** 2) for site in users)
        return scale.prior.shape + count / 2, scale.prior.rate + jnp.asarray(squares) / 2

    def evaluate(self, position: Array, *, jacobian: bool = True) -> tuple[dict[str, Array], Array]:
        """Every unknown by name, in its own units, and the log prior of the position.

        `jacobian=False` leaves out the Jacobian of the logarithms, as a MAP estimate does.
        """
        z = self._split(position)
        values: dict[str, Array] = {}
        terms = []
        for site in self.positives:
            log_value = z[site.name] + math.log(site.prior._typical)
            values[site.name] = jnp.exp(log_value)
            terms.append(jnp.sum(site.prior._log_prob(log_value) + (log_value if jacobian else 0)))
        for site in self.normals:
            multiplier, sd = self._sd(site, values)
            values[site.name] = site.prior.mean + multiplier * z[site.name]
            if not self._is_integrated(site):
                terms.append(-jnp.sum(0.5 * (z[site.name] / sd) ** 2 + jnp.log(sd)))
        constant = -LOG_ROOT_2PI * sum(site.size for site in self.normals)
        for scale in self.integrated:
            shape, rate = self._conditional(scale, z)
            terms.append(-shape * jnp.sum(jnp.log(rate)))
            before = scale.prior.shape * math.log(scale.prior.rate) - math.lgamma(scale.prior.shape)
            constant += scale.size * (before + math.lgamma(shape))
        return values, jnp.asarray(sum(terms) + constant)

    def values_with_scales(self, position: Array, key: Array | None = None) -> dict[str, Array]:
        """The values, and the integrated scales: drawn with `key`, or at their mean precision."""
        values, z = self.evaluate(position)[0], self._split(position)
        for index, scale in enumerate(self.integrated):
            shape, rate = self._conditional(scale, z)
            gamma: Any = shape
            if key is not None:
                gamma = jax.random.gamma(jax.random.fold_in(key, index), shape, scale.shape)
            values[scale.name] = jnp.sqrt(rate / gamma)
        return values

    def conditional_prior(self, position: Array) -> dict[str, tuple[float, Array]]:
        """Each Normal weight's prior mean and elementwise sd, given the scales at `position`."""
        values = self.values_with_scales(position)
        sds = {site.name: math.prod(self._sd(site, values)) for site in self.normals}
        return {
            s.name: (s.prior.mean, jnp.broadcast_to(sds[s.name], s.shape)) for s in self.normals
        }

    def position_of(self, weights: Mapping[str, Any]) -> np.ndarray:
        """The position with these Normal weights, and everything positive at its typical value."""
        typical = {s.name: np.full(s.shape, s.prior._typical) for s in self.positives}
        parts = {site.name: np.zeros(site.shape) for site in self.positives}
        for site in self.normals:
            offset = np.asarray(weights[site.name]) - site.prior.mean
            parts[site.name] = offset / np.asarray(self._sd(site, typical)[0])
        return self._join(parts)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """One position from the prior."""
        values = {s.name: np.asarray(s.prior._draw(rng, s.shape)) for s in self.positives}
        parts = {s.name: np.log(values[s.name] / s.prior._typical) for s in self.positives}
        values |= {s.name: np.asarray(s.prior._draw(rng, s.shape)) for s in self.integrated}
        for site in self.normals:
            parts[site.name] = rng.normal(size=site.shape) * np.asarray(self._sd(site, values)[1])
        return self._join(parts)

    def labels(self) -> list[str]:
        """A name for each entry of the position."""
        return [
            site.name + (f"[{','.join(map(str, index))}]" if site.size > 1 else "")
            for site in self.sites
            for index in np.ndindex(site.shape)
        ]


def _assign(
    specs: Mapping[str, WeightSpec], prior: Mapping[str, Prior]
) -> tuple[list[Site], list[Site]]:
    """Give each weight its rule; return the weights and their learned scales."""
    patterns = first_matches(list(prior), specs)
    if missing := [path for path in specs if path not in patterns]:
        raise PosterityError(
            f"The prior has no rule for: {', '.join(missing)}. "
            'Add patterns for them, or a last rule "*": Normal().'
        )
    weights = []
    scales: dict[str, Site] = {}
    for path, spec in specs.items():
        rule = prior[patterns[path]]
        if spec.positive and not isinstance(rule, Positive):
            raise PosterityError(f"{path} is positive. Give it a prior such as HalfNormal(1).")
        if not isinstance(rule, Normal) or not isinstance(rule.sd, Positive):
            weights.append(Site(path, spec.shape, rule, spec))
            continue
        if rule.per and spec.input_axis is None:
            raise PosterityError(
                f'The pattern {patterns[path]!r} has per="input", but it matches {path}, which '
                "has no input axis. Give that weight an earlier rule of its own."
            )
        per_input = rule.per and spec.input_axis is not None
        shape = (spec.shape[spec.input_axis or 0],) if per_input else ()
        scale = Site(rule.sd.name or f"sd({patterns[path]})", shape, rule.sd)
        if scales.setdefault(scale.name, scale) != scale:
            raise PosterityError(
                f"The scale {scale.name!r} is shared by weights that differ in its prior or in "
                f"their number of inputs, such as {path}. Give them separate rules and names."
            )
        weights.append(Site(path, spec.shape, rule, spec, scale.name))
    return weights, list(scales.values())
