"""Laplace on a sine with gaps: curvatures, predictions, calibration, kernel and evidence.

python examples/sine_laplace.py [--out DIR]
"""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from _study import Study
from flax import nnx

import posterity as po

GRID = np.linspace(0, 8, 200)[:, None]
PRECISIONS = np.logspace(-3, 3, 50)
FORMATS = {"precision": ".2g", "linearised": ".0f", "fixed": ".0f"}
ARCHITECTURES = [(2,), (50,), (600,), (25, 50, 25), (25, 50, 25, 50, 25, 50, 25)]


def sine(rng, rows, intervals):
    low, high = np.array(intervals)[rng.integers(len(intervals), size=rows)].T
    x = rng.uniform(low, high)
    return x[:, None], np.sin(x) + 0.3 * rng.normal(size=rows)


class Net(nnx.Module):
    def __init__(self, hidden):
        rngs, sizes = nnx.Rngs(0), pairwise([1, *hidden, 1])
        self.layers = nnx.List([nnx.Linear(*pair, rngs=rngs) for pair in sizes])
        self.ends_in_tanh = len(hidden) > 1

    def __call__(self, x):
        for layer in self.layers[:-1]:
            x = jnp.tanh(layer(x))
        x = self.layers[-1](x)
        return jnp.tanh(x) if self.ends_in_tanh else x


def trained(hidden, X, y, epochs=1000, batch=20):
    """An ordinary Optax loop: AdamW on the summed squared error."""
    graph, params = nnx.split(Net(hidden))
    optimizer, rng = optax.adamw(1e-3), np.random.default_rng(0)
    order = rng.permuted(np.tile(np.arange(len(y)), (epochs, 1)), axis=1).reshape(-1, batch)

    def loss(params, X, y):
        return jnp.sum((nnx.merge(graph, params)(X)[:, 0] - y) ** 2)

    def step(carry, rows):
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss)(params, *rows), state, params)
        return (optax.apply_updates(params, updates), state), None

    train = jax.jit(lambda p, rows: jax.lax.scan(step, (p, optimizer.init(p)), rows)[0][0])
    return nnx.merge(graph, train(params, (X[order], y[order])))


def sketch(operator, rank):
    """A randomised range finder: all that a new low-rank curvature has to supply."""
    return operator @ np.random.default_rng(0).normal(size=(operator.size, rank + 10))


def scores(post, test, **options):
    found = po.scores.summary(post.predict(test[0], **options), test[1], level=0.95)
    return {
        "precision": post.prior_precision,
        "noise": post.noise_sd,
        "RMSE": found["rmse"],
        "NLL": -found["log_density"],
        "CRPS": found["crps"],
        "χ²": found["chi2"],
    }


def write_table(study, part, rows, columns):
    """Prints every figure, and puts these columns in the manual."""
    frame = pd.DataFrame(rows).T
    print(f"\n{frame.to_string(float_format='{:.3g}'.format)}")
    study.table(part, frame, {column: FORMATS.get(column, ".2f") for column in columns})


def plot_bands(study, part, predictions, train):
    rows = len(predictions) // 2
    with study.figure(part, rows, 2, size=(10, 3.1 * rows), sharex=True, sharey=True) as axes:
        for ax, (title, pred) in zip(axes.flat, predictions.items(), strict=True):
            po.plots.bands(pred, GRID, data=train, level=0.95, ax=ax)
            ax.plot(GRID, np.sin(GRID), "k--", linewidth=0.8)
            ax.set(title=title, ylim=(-3, 3))
            if ax is not axes.flat[0] and ax.get_legend():
                ax.get_legend().remove()


def compare_curvatures(study, network, train, test):
    po.curvature.register_solver("sketch", sketch)
    ranks = dict.fromkeys(["full", "diagonal", "kfac"])
    ranks |= dict.fromkeys(["lanczos", "lobpcg", "sketch"], 50)
    posts = {k: po.laplace(network, *train, curvature=k, rank=rank) for k, rank in ranks.items()}
    rows = {name: scores(post, test) for name, post in posts.items()}
    write_table(study, "curvatures", rows, ["noise", "NLL", "CRPS"])
    plot_bands(study, "curvatures", {k: post.predict(GRID) for k, post in posts.items()}, train)


def compare_predictions(study, post, train, test):
    rows, curves = {}, {}
    for precision in (1, 40):
        fixed = post.calibrate(prior_precision=precision, noise_sd=post.noise_sd)
        for name, linearized in (("linearised", True), ("sampled", False)):
            rows[f"{name}, {precision}"] = scores(fixed, test, linearized=linearized)
            title = f"{name}, prior precision {precision}"
            curves[title] = fixed.predict(GRID, linearized=linearized)
    write_table(study, "predictions", rows, ["RMSE", "NLL"])
    plot_bands(study, "predictions", curves, train)


def compare_calibrations(study, post, validation, test):
    rows = {
        f"{name}, {search}": scores(post.calibrate(*validation, objective=name, grid=grid), test)
        for name in ("nll", "chi2", "evidence")
        for search, grid in (("grid", PRECISIONS), ("gradient", None))
    }
    write_table(study, "calibration", rows, ["precision", "NLL", "χ²"])


def plot_matrices(study, network, post, train):
    ggn = po.curvature.operator(network, *train, noise_sd=post.noise_sd)
    kernel, vector = post.kernel(GRID), np.cos(GRID[:, 0])
    with study.figure("matrices", 1, 2, size=(10, 4)) as (left, right):
        po.plots.curvature(ggn, ax=left).set_title("GGN")
        top = np.abs(kernel).max()
        image = right.imshow(kernel, extent=(0, 8, 8, 0), cmap="RdBu_r", vmin=-top, vmax=top)
        right.figure.colorbar(image, ax=right, shrink=0.85)
        right.set(title="posterior kernel", xlabel="x", ylabel="x")
    gap = np.abs(kernel @ vector - post.kernel_product(GRID, GRID, vector)).max()
    print(f"The dense kernel and its product differ by {gap:.1e}.")


def rank_architectures(study, train, test):
    rows = {}
    for hidden in ARCHITECTURES:
        post = po.laplace(trained(hidden, *train), *train)
        rows["-".join(map(str, [1, *hidden, 1]))] = {
            "linearised": post.linearized_log_evidence,
            "fixed": post.calibrate(prior_precision=1, noise_sd=0.3).log_evidence,
            **scores(post, test),
        }
    write_table(study, "evidence", rows, ["linearised", "fixed", "NLL"])


def main():
    study = Study("sine", __doc__.splitlines()[0])
    rng, seen = np.random.default_rng(0), [(0, 2), (4, 5), (6, 8)]
    train, validation, test = sine(rng, 150, seen), sine(rng, 50, seen), sine(rng, 150, [(0, 8)])
    network = trained((64,), *train)
    post = po.laplace(network, *train)
    print(f"Noise sd {post.noise_sd:.3f} (truly 0.3).\n{post.diagnose()}\n")

    plot_matrices(study, network, post, train)
    compare_curvatures(study, network, train, test)
    compare_predictions(study, post, train, test)
    compare_calibrations(study, post, validation, test)
    rank_architectures(study, train, test)


if __name__ == "__main__":
    main()
