"""Measurements with outliers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from posterity import _predictive
from posterity._errors import PosterityError
from posterity._families.base import Likelihood, Params, Setting, column, register
from posterity._families.location_scale import NOISE_PRIOR, LocationScale
from posterity._families.special import student_log_density, student_log_tail
from posterity._jax import Array, jnp
from posterity._priors import InverseGamma, Positive


@dataclass(frozen=True)
class StudentT(Likelihood):
    """y = mean + noise_sd × t(df), for targets with outliers.

    `noise_sd` and `resolution` are as in `Gaussian`, but set the t's scale; its standard deviation
    is √(df / (df − 2)) times that.

    Args:
        df: Degrees of freedom: a number above 2, or a prior on df − 2, so that the variance is
            always finite.
    """

    noise_sd: Setting = NOISE_PRIOR
    resolution: float | Sequence[float] = field(default=0.0, kw_only=True)
    df: float | Sequence[float] | Positive = field(default=InverseGamma(1, 10), kw_only=True)


@register("student_t", "likelihood.StudentT")
@dataclass(frozen=True)
class StudentTFamily(LocationScale, StudentT):
    quantities = ("noise_sd", "resolution", "df")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.df, Positive) and np.min(self.df) <= 2:
            raise PosterityError(f"df must be above 2 for a finite variance; got {self.df}.")

    def settings(self) -> dict[str, Setting]:
        excess = self.df if isinstance(self.df, Positive) else np.subtract(self.df, 2).tolist()
        return {"noise_sd": self.noise_sd, "resolution": self.resolution, "df_minus_2": excess}

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        z, log_scale = self._standardised(outputs, y, params)
        return student_log_density(z, column(params, "df_minus_2") + 2) - log_scale

    def log_tail(self, outputs: Array, y: Array, params: Params, upper: Array) -> Array:
        z = self._standardised(outputs, y, params)[0]
        return student_log_tail(z, column(params, "df_minus_2") + 2, upper)

    def _information(self, params: Params) -> tuple[Array, Array]:
        df = jnp.asarray(params["df_minus_2"]) + 2
        return (df + 1) / (df + 3), 2 * df / (df + 3)

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        location, scale = self._location_scale(outputs, params)
        return _predictive.StudentT(location, scale, params["df_minus_2"] + 2)
