"""Shares, from 0 to 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from posterity import _predictive
from posterity._encoding.rows import Dataset, Rows, float_dtype
from posterity._errors import PosterityError
from posterity._families.base import (
    Family,
    Likelihood,
    Link,
    Params,
    Prepared,
    Setting,
    Support,
    column,
    refuse_rows,
    register,
)
from posterity._families.heads import Head, Heads, Role
from posterity._families.scaling import Scaling, check_continuous, steps
from posterity._families.special import excess, log_concave_tail, stirling_error, trigamma_excess
from posterity._findings.tables import SharesAtEnds
from posterity._jax import Array, jax, jnp
from posterity._priors import LOG_ROOT_2PI, LogNormal

# Half of this step below 1 is still told from 1 in single precision.
_LEAST_STEP = 1e-6


@dataclass(frozen=True)
class Beta(Likelihood):
    """Shares with mean μ = sigmoid(logit_mean) and variance μ(1 − μ) / (1 + concentration).

    Args:
        concentration: A number (or one a target), a prior to learn it under, or `"input"` for a
            `log_spread` head, with concentration = exp(−2 log_spread).
        resolution: The step in which y is recorded. An exact 0 or 1 has no density, so it counts
            as half a step inside; without a resolution it is refused. Its square over 3 is added
            to 1 / concentration, as a floor under the noise.
    """

    concentration: Setting = LogNormal(2.0, 2.0)
    resolution: float | Sequence[float] = field(default=0.0, kw_only=True)


@register("beta", "likelihood.Beta")
@dataclass(frozen=True)
class BetaFamily(Family, Beta):
    link, support = Link.LOGIT, Support.UNIT
    quantities, noise = ("concentration", "resolution"), "concentration"
    remedy = "Divide percentages by 100, or choose another likelihood."

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(step and not _LEAST_STEP <= step < 1 for step in np.ravel(self.resolution)):
            raise PosterityError(
                f"A share's resolution must be from {_LEAST_STEP:g} to below 1, or 0 for none; got "
                f"{self.resolution}."
            )

    def heads(self, targets: int) -> Heads:
        mean = Head("logit_mean", targets, sd=3.0)
        noise = Head("log_spread", targets, Role.NOISE, -1.0, 1.5, 0.5, ceiling=1.0)
        return Heads(mean, noise) if self.noise_varies else Heads(mean)

    def fitted_to(self, dataset: Dataset) -> Family:
        super().fitted_to(dataset)
        stepless = self.constants(dataset.targets)["resolution"] == 0
        for piece in dataset.pieces():
            remedy = "Say in what step they were recorded, such as Beta(resolution=0.01)."
            need = "Shares with no resolution must be strictly between 0 and 1"
            refuse_rows(_at_an_end(piece.y) & stepless, piece.y, need, remedy)
        return self

    def scaled(self, rows: Rows) -> Prepared:
        findings, ends = check_continuous(rows), _at_an_end(rows.y)
        if ends.all(axis=0).any():
            raise PosterityError("The target is only ever 0 or 1. Use BayesianClassifier.")
        step = self.constants(rows.y.shape[1])["resolution"]
        if not step.any():
            # Off any grid, an end lies beyond the nearest of the other values.
            nearest = np.where(ends, 1 / len(rows), np.minimum(rows.y, 1 - rows.y)).min(axis=0)
            grid = steps(rows.y)
            step = np.maximum(np.where(grid > 0, grid, nearest * ends.any(axis=0)), _LEAST_STEP)
        if ends.any():
            findings.append(SharesAtEnds(count=int(ends.sum()), step=float(step.max())))
        stepped = replace(self, resolution=step.tolist())
        return Prepared(stepped, Scaling.by(np.ones_like(step)), findings)

    def _logit_concentration(self, outputs: Array, params: Params) -> tuple[Array, Array]:
        if self.noise_varies:
            centre, log_spread = jnp.split(outputs, 2)
            inverse = jnp.exp(2 * log_spread)
        else:
            centre, inverse = outputs, 1 / column(params, "concentration")
        return centre, 1 / (inverse + column(params, "resolution") ** 2 / 3)

    def _of_logit(
        self, outputs: Array, y: Array, params: Params
    ) -> tuple[Callable[[Array], Array], Array, Array]:
        """The log density of u = logit y − logit μ, which peaks at zero; u; and logit y."""
        centre, total = self._logit_concentration(outputs, params)
        a, b = total * jax.nn.sigmoid(centre), total * jax.nn.sigmoid(-centre)
        errors = stirling_error(total) - stirling_error(a) - stirling_error(b)
        log_mean, log_rest = jax.nn.log_sigmoid(centre), jax.nn.log_sigmoid(-centre)
        peak = errors + (jnp.log(total) + log_mean + log_rest) / 2 - LOG_ROOT_2PI

        def log_density(u: Array) -> Array:
            low, high = (
                jax.nn.log_sigmoid(centre + u) - log_mean,
                jax.nn.log_sigmoid(-centre - u) - log_rest,
            )
            return peak - a * excess(low) - b * excess(high)

        end = jax.scipy.special.logit(column(params, "resolution") / 2)
        odds = jnp.where(y == 0, end, jnp.where(y == 1, -end, jax.scipy.special.logit(y)))
        return log_density, odds - centre, odds

    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        log_density, u, odds = self._of_logit(outputs, y, params)
        return log_density(u) - jax.nn.log_sigmoid(odds) - jax.nn.log_sigmoid(-odds)

    def log_tail(self, outputs: Array, y: Array, params: Params, upper: Array) -> Array:
        log_density, u, _ = self._of_logit(outputs, y, params)
        return log_concave_tail(log_density, u, upper)

    def mean(self, outputs: Array, params: Params) -> Array:
        return jax.nn.sigmoid(self._logit_concentration(outputs, params)[0])

    def fisher_root(self, outputs: Array, params: Params) -> Array:
        centre, total = (x[:, 0] for x in self._logit_concentration(outputs[:, None], params))
        a, b = total * jax.nn.sigmoid(centre), total * jax.nn.sigmoid(-centre)
        slope, of_a, of_b = a * b / total, trigamma_excess(a), trigamma_excess(b)
        first = slope * jnp.sqrt(of_a + of_b + 1 / a + 1 / b)
        if not self.noise_varies:
            return jnp.diag(first)
        # Cholesky's factor for (logit μ, log concentration), then the chain rule to the head.
        cross = slope * (a * of_a - b * of_b) / first
        second = jnp.sqrt(a**2 * of_a + b**2 * of_b - total**2 * trigamma_excess(total) - cross**2)
        chain = -2 * jnp.exp(2 * jnp.split(outputs, 2)[1]) * total
        diagonal = jnp.diag(jnp.concatenate([first, chain * second]))
        return diagonal + jnp.diag(chain * cross, -len(cross))

    def component(self, outputs: np.ndarray, params: Params) -> _predictive.Component:
        centre, *varying = np.split(outputs, 1 + self.noise_varies, axis=-1)
        inverse = np.exp(2 * varying[0]) if varying else 1 / params["concentration"]
        step = params["resolution"]
        return RecordedShare(expit(centre), 1 / (inverse + step**2 / 3), step)


@dataclass(frozen=True, eq=False)
class RecordedShare(_predictive.Beta):
    """Scores an exact 0 or 1 as the fit did."""

    step: np.ndarray

    def marginal_log_density(self, y: np.ndarray) -> np.ndarray:
        half = self.step[0] / 2
        return super().marginal_log_density(np.select([y == 0, y == 1], [half, 1 - half], y))


def _at_an_end(y: np.ndarray) -> np.ndarray:
    return np.isin(y.astype(float_dtype()), (0, 1))
