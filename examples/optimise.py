"""Ten steps of Bayesian optimisation by Thompson sampling.

Each step fits a posterior, draws one function from it, follows that function's gradient to its
minimum, and evaluates the real objective there.
"""

import jax
import jax.numpy as jnp
import numpy as np

import posterity as po
from posterity.priors import HalfNormal, Normal

STEPS, NOISE_SD = 10, 0.05
MODEL = po.Model(
    po.MLP((32,)),
    po.likelihoods.Gaussian(NOISE_SD),
    prior={"hidden.*": Normal(sd=3), "*": Normal(sd=HalfNormal(2), fan_in=True)},
)
METHOD = po.methods.MCLMC(steps=20_000)


def objective(X):
    """On [-1, 1], with two local minima; the lower is near 0.55."""
    return np.sin(5 * X[:, 0] + 1.9) - 0.5 * X[:, 0] + 0.3 * X[:, 0] ** 2


def minimise(function, starts):
    gradients = jax.vmap(jax.grad(function))
    ends = jax.lax.fori_loop(0, 200, lambda _, X: jnp.clip(X - 0.01 * gradients(X), -1, 1), starts)
    return np.asarray(ends[function(ends).argmin()])


def main():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(4, 1))
    y = rng.normal(objective(X), NOISE_SD)
    for step in range(STEPS):
        posterior = po.fit(MODEL, X, y, method=METHOD, seed=step, progress=False)
        x = minimise(posterior.function(seed=step), jnp.linspace(-1, 1, 20)[:, None])
        X, y = np.vstack([X, x]), np.append(y, rng.normal(objective(x[None]), NOISE_SD))
        print(f"step {step + 1}: f({x[0]:+.3f}) = {y[-1]:+.3f}, {posterior.diagnose().verdict}")
    best, lowest = objective(X).min(), objective(np.linspace(-1, 1, 2001)[:, None]).min()
    print(f"Best value found {best:.3f}; the true minimum is {lowest:.3f}.")
    return best - lowest


if __name__ == "__main__":
    main()
