"""Laplace on a sine with gaps: curvatures, predictions, calibration, kernel and evidence.

python examples/sine_laplace.py [--out DIR]
"""

import argparse
import warnings
from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from flax import nnx

import posterity as po

GRID = np.linspace(0, 8, 200)[:, None]
PRECISIONS = np.logspace(-3, 3, 50)
SCORES = ["RMSE", "NLL", "CRPS", "χ²", "95% coverage"]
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


def noting(action, *arguments, **options):
    """The result, and the warnings that came with it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", po.PosterityWarning)
        result = action(*arguments, **options)
    text = " ".join(str(w.message) for w in caught if w.category is po.PosterityWarning)
    signs = {
        "edge": "optimum on the edge",
        "stray": "draws stray",
        "overstates": "noise overstated",
        "far from a mode": "far from a mode",
        "failed": "verdict `failed`",
        "converge": "not converged",
    }
    return result, ", ".join(label for word, label in signs.items() if word in text)


def scores(pred, y):
    found = po.scores.summary(pred, y, level=0.95)
    return [found["rmse"], -found["log_density"], found["crps"], found["chi2"], found["coverage"]]


def write_table(path, header, rows):
    def cell(value):
        if isinstance(value, str | int):
            return f"{value}"
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"

    lines = [header, ["---"] * len(header), *rows]
    text = "".join(f"| {' | '.join(map(cell, line))} |\n" for line in lines)
    path.write_text(text, encoding="utf-8")
    print(text)


def plot_bands(path, predictions, train):
    rows = len(predictions) // 2
    figure, axes = plt.subplots(
        rows, 2, figsize=(10, 3.1 * rows), sharex=True, sharey=True, layout="constrained"
    )
    for ax, (title, pred) in zip(axes.flat, predictions.items(), strict=True):
        po.plots.bands(pred, GRID, data=train, level=0.95, ax=ax)
        ax.plot(GRID, np.sin(GRID), "k--", linewidth=0.8)
        ax.set(title=title, ylim=(-3, 3))
        if ax is not axes.flat[0] and ax.get_legend():
            ax.get_legend().remove()
    figure.savefig(path, dpi=90)


def compare_curvatures(network, train, test, out):
    po.curvature.register_solver("sketch", sketch)
    ranks = {
        "full": None,
        "diagonal": None,
        "kfac": None,
        "lanczos": 50,
        "lobpcg": 50,
        "sketch": 50,
    }
    rows, curves = [], {}
    for name, rank in ranks.items():
        post, note = noting(po.laplace, network, *train, curvature=name, rank=rank)
        settings = [post.prior_precision, post.noise_sd, post.linearized_log_evidence]
        rows.append([name, *settings, *scores(post.predict(test[0]), test[1]), note])
        curves[name] = post.predict(GRID)
    header = ["curvature", "precision", "noise sd", "evidence", *SCORES, "warning"]
    write_table(out / "sine-curvatures.txt", header, rows)
    plot_bands(out / "sine-curvatures.png", curves, train)


def compare_predictions(post, train, test, out):
    rows, curves = [], {}
    for precision in (1, 40):
        fixed = post.calibrate(prior_precision=precision, noise_sd=post.noise_sd)
        for name, linearized in (("linearised", True), ("sampled", False)):
            pred, note = noting(fixed.predict, test[0], linearized=linearized)
            rows.append([name, precision, pred.epistemic_std.mean(), *scores(pred, test[1]), note])
            title = f"{name}, prior precision {precision}"
            curves[title] = noting(fixed.predict, GRID, linearized=linearized)[0]
    header = ["prediction", "precision", "mean sd of f", *SCORES, "warning"]
    write_table(out / "sine-predictions.txt", header, rows)
    plot_bands(out / "sine-predictions.png", curves, train)


def compare_calibrations(post, validation, test, out):
    rows = []
    for objective in ("nll", "chi2", "evidence"):
        for search, grid in (("grid", PRECISIONS), ("gradient", None)):
            tuned, note = noting(post.calibrate, *validation, objective=objective, grid=grid)
            found = scores(tuned.predict(test[0]), test[1])
            rows.append([objective, search, tuned.prior_precision, tuned.noise_sd, *found, note])
    header = ["objective", "search", "precision", "noise sd", *SCORES, "warning"]
    write_table(out / "sine-calibration.txt", header, rows)


def plot_matrices(network, post, train, out):
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    ggn = po.curvature.operator(network, *train, noise_sd=post.noise_sd)
    po.plots.curvature(ggn, ax=left).set_title("GGN")
    kernel, vector = post.kernel(GRID), np.cos(GRID[:, 0])
    top = np.abs(kernel).max()
    image = right.imshow(kernel, extent=(0, 8, 8, 0), cmap="RdBu_r", vmin=-top, vmax=top)
    figure.colorbar(image, ax=right, shrink=0.85)
    right.set(title="posterior kernel", xlabel="x", ylabel="x")
    figure.savefig(out / "sine-matrices.png", dpi=90)
    gap = np.abs(kernel @ vector - post.kernel_product(GRID, GRID, vector)).max()
    print(f"The dense kernel and its product differ by {gap:.1e}.\n")


def rank_architectures(train, test, out):
    rows = []
    for hidden in ARCHITECTURES:
        post, note = noting(po.laplace, trained(hidden, *train), *train)
        at_one = noting(post.calibrate, prior_precision=1, noise_sd=0.3)[0]
        name = "-".join(map(str, [1, *hidden, 1]))
        evidences = [post.linearized_log_evidence, post.log_evidence, at_one.log_evidence]
        nll = scores(post.predict(test[0]), test[1])[1]
        rows.append([name, post.prior_precision, post.noise_sd, *evidences, nll, note])
    header = ["network", "precision", "noise sd", "linearised evidence", "evidence at the weights"]
    header += ["the same at precision 1, noise 0.3", "NLL", "warning"]
    write_table(out / "sine-evidence.txt", header, sorted(rows, key=lambda row: -row[3]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("docs/studies"))
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)

    rng, seen = np.random.default_rng(0), [(0, 2), (4, 5), (6, 8)]
    train, validation, test = sine(rng, 150, seen), sine(rng, 50, seen), sine(rng, 150, [(0, 8)])
    network = trained((64,), *train)
    post = po.laplace(network, *train)
    print(f"Noise sd {post.noise_sd:.3f} (truly 0.3).\n{post.diagnose()}\n")

    plot_matrices(network, post, train, out)
    compare_curvatures(network, train, test, out)
    compare_predictions(post, train, test, out)
    compare_calibrations(post, validation, test, out)
    rank_architectures(train, test, out)


if __name__ == "__main__":
    main()
