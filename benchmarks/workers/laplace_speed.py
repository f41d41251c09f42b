"""One side of benchmarks/laplace_speed.py. Times include compilation, but not imports."""

import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import report, settings

GIVEN = settings()
DATA = dict(np.load(GIVEN["file"]))
PARAMS = {name: jnp.asarray(DATA[name]) for name in ("w0", "b0", "w1", "b1", "w2", "b2")}


def network(input, params):
    hidden = jnp.tanh(input @ params["w0"] + params["b0"])
    return jnp.tanh(hidden @ params["w1"] + params["b1"]) @ params["w2"] + params["b2"]


def ours():
    import posterity as po

    fit = po.laplace

    def job():
        # At noise variance 1/2 the curvature is laplax's, so the two sds can be compared.
        known = {"noise_sd": 0.5**0.5, "prior_precision": 1.0}
        post = fit(network, DATA["X"], DATA["y"], params=PARAMS, curvature="full", **known)
        if GIVEN["grid"]:
            grid = np.logspace(-3, 3, GIVEN["grid"])
            post = post.calibrate(DATA["X_val"], DATA["y_val"], objective="nll", grid=grid)
        return post.predict(DATA["X_new"]).epistemic_std

    return job


def theirs():
    import laplax
    from laplax.curv.cov import set_posterior_fn
    from laplax.curv.full import create_full_curvature
    from laplax.curv.ggn import create_ggn_mv
    from laplax.eval import pushforward

    setup = {"loss_fn": "mse", "curv_type": "full"}
    train = {"input": jnp.asarray(DATA["X"]), "target": jnp.asarray(DATA["y"])}
    held_out = {"input": jnp.asarray(DATA["X_val"]), "target": jnp.asarray(DATA["y_val"])}
    steps = [pushforward.lin_setup, pushforward.lin_pred_mean, pushforward.lin_pred_std]
    fit = partial(laplax.laplace, network, curv_mv_jit=True, **setup)

    def predict(posterior_fn, params, prior, X):
        one = pushforward.set_lin_pushforward(
            network, params, posterior_fn, prior, key=jax.random.key(0), pushforward_fns=steps
        )
        return jax.vmap(one)(X)["pred_std"]

    @jax.jit
    def whole(params, train, X):
        # The steps of laplax.laplace, which cannot itself be traced.
        curvature = create_full_curvature(create_ggn_mv(network, params, train, "mse"), params)
        posterior_fn = set_posterior_fn("full", curvature, layout=params)
        return predict(posterior_fn, params, {"prior_prec": 1.0}, X)

    def calibrated():
        posterior_fn, curvature = fit(PARAMS, train)
        prior, _ = laplax.calibration(
            posterior_fn,
            network,
            PARAMS,
            held_out,
            curv_estimate=curvature,
            pushforward_fns=steps,
            calibration_objective="nll",
            grid_size=GIVEN["grid"],
            **setup,
        )
        return jax.jit(partial(predict, posterior_fn))(PARAMS, prior, DATA["X_new"])

    return calibrated if GIVEN["grid"] else lambda: whole(PARAMS, train, DATA["X_new"])


def main():
    job, seconds = {"posterity": ours, "laplax": theirs}[GIVEN["side"]](), []
    for _ in range(GIVEN["calls"]):
        started = time.perf_counter()
        sd = np.asarray(job()).ravel()
        seconds.append(time.perf_counter() - started)
    report(seconds=seconds, sd=sd)


main()
