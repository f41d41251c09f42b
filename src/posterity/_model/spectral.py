"""Stationary kernels as spectral densities, and the lengthscale prior of a plausible range."""

import math
from functools import lru_cache
from typing import NamedTuple

from scipy import special

from posterity._jax import Array, jnp
from posterity._priors import InverseGamma


class Kernel(NamedTuple):
    """`reach` and `detail` are the rules of Riutort-Mayol et al. (2023) for a basis that holds."""

    smoothness: float
    """Matérn's ν; infinite for the squared exponential."""
    reach: float
    """The box's half-width, in longest lengthscales."""
    detail: float
    """Basis functions for each shortest lengthscale in that half-width."""

    def log_spectrum(self, squared_frequency: Array, inputs: int) -> Array:
        """log S(ω) from |ω|², at unit amplitude and lengthscale."""
        nu, half = self.smoothness, inputs / 2
        if math.isinf(nu):
            return half * math.log(2 * math.pi) - squared_frequency / 2
        constant = half * math.log(2 * math.pi / nu) + math.lgamma(nu + half) - math.lgamma(nu)
        return constant - (nu + half) * jnp.log1p(squared_frequency / (2 * nu))


KERNELS = {
    "matern52": Kernel(2.5, 4.1, 2.65),
    "matern32": Kernel(1.5, 4.5, 3.42),
    "squared_exponential": Kernel(math.inf, 3.2, 1.75),
}
_MASS = 0.9


@lru_cache(maxsize=64)
def widest_inverse_gamma(low: float, high: float) -> InverseGamma:
    """The inverse gamma of greatest entropy with 90% of its mass between `low` and `high`."""
    from scipy import optimize

    def with_mass_above(above: float) -> tuple[float, float]:
        def excess(log_shape: float) -> float:
            ends = special.gammaincinv(math.exp(log_shape), [above, above + _MASS])
            return math.log(ends[1] / ends[0]) - math.log(high / low)

        shape = math.exp(optimize.brentq(excess, math.log(0.05), math.log(1e9)))
        return shape, high * float(special.gammaincinv(shape, above))

    def negative_entropy(above: float) -> float:
        shape, scale = with_mass_above(above)
        return (1 + shape) * special.digamma(shape) - shape - math.log(scale) - math.lgamma(shape)

    best = optimize.minimize_scalar(
        negative_entropy, bounds=(1e-3, 1 - _MASS - 1e-9), options={"xatol": 1e-8}
    )
    return InverseGamma(*with_mass_above(best.x))
