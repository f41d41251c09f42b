"""The CPU time of one gradient of a table's default model: by the kernel, and by JAX two ways."""

import time
import warnings

import jax
import numpy as np

import posterity as po
from benchmarks.harness import report, settings
from benchmarks.workers.suite import split
from posterity._compile import compiled
from posterity._encoding.rows import padded_size
from posterity._native.kernel import Kernel

CALLS, TURNS = 50, 7
TANH_OPERATIONS = 15 + 3  # A rational function, and its slope.


def gradients(density, position, data):
    def step(_, at):
        return at + 1e-12 * jax.grad(density.log_density)(at, data)

    return jax.lax.fori_loop(0, CALLS, step, position)


def by_jax(density, position, data):
    program = compiled(gradients, density, position, data)
    return lambda: program(position, data).block_until_ready()


def by_kernel(kernel, position):
    """Steps of Adam at a rate of zero, since one call then takes many gradients, as in a fit."""
    position = np.pad(position, (0, kernel.size - len(position)))
    arrays = {name: position.copy() for name in ("anchor", "position", "free")}
    arrays |= {name: np.zeros_like(position) for name in ("mean", "square")}
    steps = {"first": 0, "count": CALLS, "total": CALLS, "batch": len(kernel.rows["level"])}
    return lambda: kernel.call("ascend", arrays | steps)


def one_hot(data, plan):
    """The same features with no look-ups, so that the first layer is one dense product."""
    terms, levels = map(np.asarray, data.features[:2])
    dense = np.pad(terms, ((0, plan.bias_row - len(terms)), (0, 0)))
    np.put_along_axis(dense, levels, 1, axis=0)
    return jax.device_put(data._replace(features=type(data.features)(dense, levels[:0])))


def operations_a_row(kernel):
    """The network's, forward and backward. The likelihood's are not counted."""
    width, layers, outputs = (
        kernel.model["width"],
        kernel.model["layers"],
        len(kernel.model["knee"]),
    )
    look_ups = 2 * kernel.rows["level"].shape[1] + 8 * kernel.rows["left"].shape[1]
    return width * (look_ups + 6 * (layers * width + outputs) + TANH_OPERATIONS * (layers + 1))


def main():
    table = settings()["table"]
    X, y, *_ = split(table)
    estimator = po.BayesianRegressor if table["task"] == "number" else po.BayesianClassifier
    with warnings.catch_warnings(action="ignore"):
        posterior = estimator(po.methods.MCLMC(chains=1, steps=200)).fit(X, y).posterior_
    bound, position = posterior._belief.bound, posterior._belief.flat[-1].astype(np.float32)
    rows = posterior._training.whole()
    kernel, data = Kernel.of(bound, rows), bound.data(rows.padded(padded_size(len(rows))))
    jobs = {
        "kernel": by_kernel(kernel, position),
        "look_ups": by_jax(bound.density, position, data),
        "dense": by_jax(bound.density, position, one_hot(data, bound.model.network.plan)),
    }
    seconds = dict.fromkeys(jobs, np.inf)
    for _ in range(TURNS):
        for name, job in jobs.items():
            started = time.process_time()
            job()
            seconds[name] = min(seconds[name], (time.process_time() - started) / CALLS)
    report(**seconds, operations=len(rows) * operations_a_row(kernel))


if __name__ == "__main__":
    main()
