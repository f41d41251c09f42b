"""Likelihoods for measurements: a location, and noise that is known, learned or input-dependent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from posterity import _predictive
from posterity import _priors as priors
from posterity._errors import PosterityError
from posterity._families.base import (
    Likelihood,
    Params,
    Setting,
    blank,
    column,
    refuse_rows,
    setting,
)
from posterity._priors import LOG_ROOT_2PI, Positive
from posterity._specs import saved_as


@dataclass(frozen=True)
class LocationScale(Likelihood):
    noise_sd: float | Sequence[float] | Positive | str = priors.LogNormal(0.0, 2.0)
    resolution: float | Sequence[float] = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.noise_sd, str):
            object.__setattr__(self, "noise_sd", setting("noise_sd", self.noise_sd))
        elif self.noise_sd != "input":
            raise PosterityError(
                f'noise_sd must be a number, a prior or "input"; got {self.noise_sd!r}.'
            )
        object.__setattr__(self, "resolution", setting("resolution", self.resolution, or_zero=True))

    def _heads(self, targets: int) -> dict[str, int]:
        return {"mean": targets} | ({"log_sd": targets} if self.noise_sd == "input" else {})

    def _settings(self) -> dict[str, Any]:
        return {"noise_sd": self.noise_sd, "resolution": self.resolution}

    def _structure(self) -> Likelihood:
        return replace(self, **{name: blank(value) for name, value in self._settings().items()})

    def _location_variance(self, outputs: Array, params: Params) -> tuple[Array, Array]:
        if self.noise_sd == "input":
            location, log_sd = jnp.split(outputs, 2)
            variance = jnp.exp(2 * log_sd)
        else:
            location, variance = outputs, column(params, "noise_sd") ** 2
        return location, variance + column(params, "resolution") ** 2 / 12

    def _location_scale(self, outputs: np.ndarray, params: Params) -> tuple[np.ndarray, np.ndarray]:
        if self.noise_sd == "input":
            location, log_sd = np.split(outputs, 2, axis=-1)
            sd = np.exp(log_sd)
        else:
            location, sd = outputs, params["noise_sd"]
        return location, np.sqrt(sd**2 + params["resolution"] ** 2 / 12)

    def _mean(self, outputs: Array, params: Params) -> Array:
        return self._location_variance(outputs, params)[0]

    def _information(self, params: Params) -> tuple[Any, Any]:
        """Fisher information in the location at unit scale, and in the log scale."""
        return 1.0, 2.0

    def _fisher_root(self, outputs: Array, params: Params) -> Array:
        variance = self._location_variance(outputs[:, None], params)[1][:, 0]
        in_location, in_log_scale = self._information(params)
        roots = [jnp.sqrt(in_location / variance)]
        if self.noise_sd == "input":
            above_floor = jnp.exp(2 * jnp.split(outputs, 2)[1]) / variance
            roots.append(jnp.sqrt(in_log_scale) * above_floor)
        return jnp.diag(jnp.concatenate(roots))

    def _normal_log_prob(self, outputs: Array, y: Array, params: Params) -> Array:
        location, variance = self._location_variance(outputs, params)
        return -0.5 * ((y - location) ** 2 / variance + jnp.log(variance)) - LOG_ROOT_2PI


@saved_as("likelihood.Gaussian")
@dataclass(frozen=True)
class Gaussian(LocationScale):
    """y ~ N(mean, noise_sd² + resolution²/12).

    Args:
        noise_sd: A number (or one a target), a prior to learn it under, or `"input"` for a
            `log_sd` head beside the `mean` head.
        resolution: The step in which y is recorded. It sets a floor under the noise, without
            which the density can pile up on repeated values.
    """

    def _log_prob(self, outputs: Array, y: Array, params: Params) -> Array:
        return self._normal_log_prob(outputs, y, params).sum(0)

    def _component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.Normal(*self._location_scale(outputs, params))


@saved_as("likelihood.LogNormal")
@dataclass(frozen=True)
class LogNormal(LocationScale):
    """log y ~ N(mean, noise_sd² + resolution²/12), for positive, skewed targets.

    The arguments are those of `Gaussian`, on the scale of log y.
    """

    def _check(self, y: np.ndarray) -> None:
        need = "A log-normal target must be above zero"
        refuse_rows(y <= 0, y, need, "Use the Gaussian likelihood, or one for counts.")

    def _log_prob(self, outputs: Array, y: Array, params: Params) -> Array:
        return (self._normal_log_prob(outputs, jnp.log(y), params) - jnp.log(y)).sum(0)

    def _mean(self, outputs: Array, params: Params) -> Array:
        location, variance = self._location_variance(outputs, params)
        return jnp.exp(location + variance / 2)

    def _component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        return _predictive.LogNormal(*self._location_scale(outputs, params))


def _log_gamma_ratio(x: Array) -> Array:
    """log(Γ(x + ½) / (Γ(x) √x)): eight steps of its recurrence, then its asymptotic series.

    For a large x, a difference of log-gammas is all rounding, whose spikes trap a chain.
    """
    steps = x[..., None] + np.arange(0.5, 8).reshape((1,) * x.ndim + (-1,))
    u = 1 / (x + 8)
    series = u * (-1 / 8 + u**2 * (1 / 192 + u**2 * (-1 / 640 + u**2 * 17 / 14336)))
    return series + jnp.log1p(-((0.5 / steps) ** 2)).sum(-1) / 2


@saved_as("likelihood.StudentT")
@dataclass(frozen=True)
class StudentT(LocationScale):
    """y = mean + noise_sd × t(df), for targets with outliers.

    `noise_sd` and `resolution` are as in `Gaussian`, but set the t's scale; its standard deviation
    is √(df / (df − 2)) times that.

    Args:
        df: Degrees of freedom: a number above 2, or a prior on df − 2, so that the variance is
            always finite.
    """

    df: float | Sequence[float] | Positive = field(default=priors.InverseGamma(1, 10), kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "df", setting("df", self.df))
        if not isinstance(self.df, Positive) and np.min(self.df) <= 2:
            raise PosterityError(f"df must be above 2 for a finite variance; got {self.df}.")

    def _settings(self) -> dict[str, Setting]:
        excess = self.df if isinstance(self.df, Positive) else np.subtract(self.df, 2).tolist()
        return super()._settings() | {"df_minus_2": excess}

    def _structure(self) -> Likelihood:
        df = self.df if isinstance(self.df, Positive) else 3.0
        return replace(self, noise_sd=blank(self.noise_sd), resolution=1.0, df=df)

    def _log_prob(self, outputs: Array, y: Array, params: Params) -> Array:
        location, variance = self._location_variance(outputs, params)
        df = column(params, "df_minus_2") + 2
        constant = _log_gamma_ratio(df / 2) - LOG_ROOT_2PI
        tail = (df + 1) / 2 * jnp.log1p((y - location) ** 2 / (df * variance))
        return (constant - 0.5 * jnp.log(variance) - tail).sum(0)

    def _information(self, params: Params) -> tuple[Any, Any]:
        df = jnp.asarray(params["df_minus_2"]) + 2
        return (df + 1) / (df + 3), 2 * df / (df + 3)

    def _component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        location, scale = self._location_scale(outputs, params)
        return _predictive.StudentT(location, scale, params["df_minus_2"] + 2)
