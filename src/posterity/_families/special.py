"""Special functions that keep their precision, and their gradients, in float32."""

from collections.abc import Callable

import numpy as np

from posterity._jax import Array, jax, jnp
from posterity._priors import LOG_ROOT_2PI

# Gauss–Legendre on [0, 1], squared to crowd the nodes where the integrand is largest.
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(20)
_NODES, _LOG_WEIGHTS = ((_ROOTS + 1) / 2) ** 2, np.log(_WEIGHTS * (_ROOTS + 1) / 2)
_NEGLIGIBLE = 16.0


def excess(x: Array) -> Array:
    """exp(x) − 1 − x. Densities measured from their peak in such terms have nothing to cancel."""
    return jnp.expm1(x) - x


def stirling_error(x: Array) -> Array:
    """log Γ(x) less Stirling's (x − ½) log x − x + log √2π."""
    small, u = jnp.where(x < 8, x, 8), 1 / jnp.where(x < 8, 8, x)
    direct = (
        jax.scipy.special.gammaln(small) - (small - 0.5) * jnp.log(small) + small - LOG_ROOT_2PI
    )
    return jnp.where(x < 8, direct, u * (1 / 12 - u**2 * (1 / 360 - u**2 / 1260)))


def trigamma_excess(x: Array) -> Array:
    """ψ′(x) − 1/x."""
    return 0.5 / x**2 + jnp.vectorize(jax.grad(jax.grad(stirling_error)))(x)


def student_log_peak(df: Array) -> Array:
    """The log density of a Student-t at zero: eight steps of Γ's recurrence, then its series.

    For a large df, a difference of log-gammas is all rounding, whose spikes trap a chain.
    """
    steps = df[..., None] / 2 + np.arange(0.5, 8).reshape((1,) * df.ndim + (-1,))
    u = 1 / (df / 2 + 8)
    series = u * (-1 / 8 + u**2 * (1 / 192 + u**2 * (-1 / 640 + u**2 * 17 / 14336)))
    return series + jnp.log1p(-((0.5 / steps) ** 2)).sum(-1) / 2 - LOG_ROOT_2PI


def normal_log_density(z: Array) -> Array:
    return -(z**2) / 2 - LOG_ROOT_2PI


def student_log_density(z: Array, df: Array) -> Array:
    return student_log_peak(df) - (df + 1) / 2 * jnp.log1p(z**2 / df)


def normal_log_tail(z: Array, upper: Array) -> Array:
    """log P(Z > z) where `upper`, else log P(Z < z)."""
    x = jnp.where(upper, z, -z)
    # Far out, log_ndtr's gradient is the exponential of a difference of two huge numbers.
    far = jnp.maximum(x, 5.0)
    fraction = far + 1 / (far + 2 / (far + 3 / (far + 4 / (far + 5 / (far + 6 / (far + 1))))))
    near = jax.scipy.special.log_ndtr(-jnp.where(x > 5, 5.0, x))
    return jnp.where(x > 5, normal_log_density(far) - jnp.log(fraction), near)


def student_log_tail(z: Array, df: Array, upper: Array) -> Array:
    """The same of a Student-t. With z = √df sinh(u), the density of u is cosh(u) to the −df."""
    peak = student_log_peak(df) + jnp.log(df) / 2

    def log_density(u: Array) -> Array:
        near = jnp.minimum(abs(u), 10)
        return peak - df * (jnp.log1p(jnp.sinh(near) ** 2) / 2 + (abs(u) - near))

    return log_concave_tail(log_density, jnp.arcsinh(z * jax.lax.rsqrt(df)), upper)


def log_concave_tail(log_density: Callable[[Array], Array], x: Array, upper: Array) -> Array:
    """A log tail of a log-concave density with its mode at zero, by quadrature.

    JAX's incomplete beta function has no gradient in its parameters, and its incomplete gamma
    function underflows.
    """
    side, height = jnp.where(x > 0, 1.0, -1.0), log_density(x)

    def bisect(step: Array, log_reach: Array) -> Array:
        fallen = log_density(x + side * jnp.exp(log_reach)) < height - _NEGLIGIBLE
        return log_reach + jnp.where(fallen, -8.0, 8.0) * 0.5**step

    reach = 1.07 * jnp.exp(jax.lax.fori_loop(0, 8, bisect, jnp.full_like(height, -4)))
    terms = jax.vmap(lambda at, by: log_density(x + side * reach * at) + by)(_NODES, _LOG_WEIGHTS)
    outer = jnp.minimum(jax.nn.logsumexp(terms, axis=0) + jnp.log(reach), -1e-6)
    return jnp.where((x > 0) == upper, outer, jnp.log(-jnp.expm1(outer)))
