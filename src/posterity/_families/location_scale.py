"""What the likelihoods for measurements share: a location, and a scale with a floor."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from posterity import _priors as priors
from posterity._encoding.rows import Rows
from posterity._families.base import Family, Params, Prepared, Setting, column
from posterity._families.heads import Head, Heads, Role
from posterity._families.scaling import (
    LEAST_RESOLUTION,
    check_continuous,
    name_far_targets,
    standardising,
    steps,
)
from posterity._jax import Array, jnp

NOISE_PRIOR = priors.LogNormal(0.0, 2.0)


@dataclass(frozen=True)
class LocationScale(Family):
    noise_sd: Setting = NOISE_PRIOR
    resolution: float | Sequence[float] = field(default=0.0, kw_only=True)

    quantities: ClassVar[tuple[str, ...]] = ("noise_sd", "resolution")
    noise = "noise_sd"

    def heads(self, targets: int) -> Heads:
        return self._with_noise(Head("mean", targets))

    def _with_noise(self, location: Head, centre: float = -1.0, ceiling: float = 2.0) -> Heads:
        noise = Head("log_sd", location.size, Role.NOISE, centre, 1.5, 0.5, ceiling)
        return Heads(location, noise) if self.noise_varies else Heads(location)

    def scaled(self, rows: Rows) -> Prepared:
        findings = check_continuous(rows) + name_far_targets(rows.y)
        # Without heavy tails, a noise head must reach every row from under its ceiling.
        robust = not (self.normal and self.noise_varies)
        scaling = standardising(rows.y, rows.weight, robust=robust)
        return Prepared(self.in_units(scaling.factor, steps(rows.y)), scaling, findings)

    def in_units(self, factor: np.ndarray, step: np.ndarray) -> Self:
        """For a target that is divided by `factor`; `step` is the resolution, unless one is set."""
        known = self.constants(len(factor))
        noise_sd = (known["noise_sd"] / factor).tolist() if "noise_sd" in known else self.noise_sd
        step = known["resolution"] if known["resolution"].any() else step
        resolution = np.maximum(step / factor, LEAST_RESOLUTION).tolist()
        return replace(self, noise_sd=noise_sd, resolution=resolution)

    def _location_variance(self, outputs: Array, params: Params) -> tuple[Array, Array]:
        if self.noise_varies:
            location, log_sd = jnp.split(outputs, 2)
            variance = jnp.exp(2 * log_sd)
        else:
            location, variance = outputs, column(params, "noise_sd") ** 2
        return location, variance + column(params, "resolution") ** 2 / 12

    def _standardised(self, outputs: Array, y: Array, params: Params) -> tuple[Array, Array]:
        """(y − location) / scale, and the logarithm of the scale."""
        location, variance = self._location_variance(outputs, params)
        return (y - location) / jnp.sqrt(variance), jnp.log(variance) / 2

    def _location_scale(self, outputs: np.ndarray, params: Params) -> tuple[np.ndarray, np.ndarray]:
        if self.noise_varies:
            location, log_sd = np.split(outputs, 2, axis=-1)
            sd = np.exp(log_sd)
        else:
            location, sd = outputs, params["noise_sd"]
        return location, np.sqrt(sd**2 + params["resolution"] ** 2 / 12)

    def mean(self, outputs: Array, params: Params) -> Array:
        return self._location_variance(outputs, params)[0]

    def _information(self, params: Params) -> tuple[Array | float, Array | float]:
        """Fisher information in the location at unit scale, and in the log scale."""
        return 1.0, 2.0

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        variance = self._location_variance(outputs[:, None], params)[1][:, 0]
        in_location, in_log_scale = self._information(params)
        roots = [jnp.sqrt(in_location / variance)]
        if self.noise_varies:
            above_floor = jnp.exp(2 * jnp.split(outputs, 2)[1]) / variance
            roots.append(jnp.sqrt(in_log_scale) * above_floor)
        return jnp.diag(jnp.concatenate(roots))
