"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023) of the samplers.

Draw weights from the prior, simulate data, fit, and rank the truth among the posterior's draws.
A right sampler gives uniform ranks. For the JAX samplers the simulation is plain NumPy. For the C
kernel it is the table network's definition in JAX, which shares no arithmetic with it. Each
sampler is also run under a wrong likelihood, which must be caught.
"""

import argparse
import sys
import warnings
from functools import partial

import jax
import numpy as np
from scipy import stats

import posterity as po
from benchmarks.harness import kept, write_table
from posterity._families import as_family
from posterity._model.model import BoundModel
from posterity._model.table.columns import Curve, Levels
from posterity._model.table.network import TableNetwork
from posterity.likelihoods import Gaussian
from posterity.priors import HalfNormal, LogNormal, Normal

ROWS, WIDTH, DRAWS, BINS, ALPHA = 16, 3, 49, 10, 0.01
X = np.linspace(-2, 2, ROWS)
PROBES = np.array([-1.0, 0.3, 3.0])
PRIOR = {"mean.weight": Normal(sd=HalfNormal(1), fan_in=True), "*": Normal()}
NOISE = LogNormal(-1.0, 0.3)
MCLMC = po.methods.MCLMC(chains=1, steps=20_000, draws=DRAWS)
NUTS = po.methods.NUTS(chains=1, warmup=200, draws=10 * DRAWS, target_accept=0.95)
TABLE_ROWS = np.column_stack([np.r_[X, PROBES], np.arange(ROWS + len(PROBES)) % 3])
TABLE = TableNetwork((Curve.of(X, 4, 2), Levels(3)), as_family("gaussian").heads(1).each)
TABLE_DENSITY = BoundModel(po.Model(TABLE, Gaussian(NOISE)), (2,), 1).density


def network(w, x):
    hidden = np.tanh(w["hidden.0.weight"] * x + w["hidden.0.bias"][..., None])
    return (w["mean.weight"] @ hidden)[..., 0, :] + w["mean.bias"]


def quantities(w, y):
    fit = stats.norm.logpdf(y, network(w, X), w["noise_sd"]).sum(-1)
    return np.column_stack([network(w, PROBES), w["sd(mean.weight)"], fit])


def ranks(method, likelihood, seed):
    rng = np.random.default_rng([7, seed])
    scale = np.abs(rng.normal(size=1))
    truth = {
        "hidden.0.weight": rng.normal(size=(1, WIDTH, 1)),
        "hidden.0.bias": rng.normal(size=(1, WIDTH)),
        "mean.weight": scale[0] / np.sqrt(WIDTH) * rng.normal(size=(1, 1, WIDTH)),
        "mean.bias": rng.normal(size=(1, 1)),
        "noise_sd": rng.lognormal(NOISE.mean, NOISE.sd, (1, 1)),
        "sd(mean.weight)": scale,
    }
    y = rng.normal(network(truth, X)[0], truth["noise_sd"][0])
    model = po.Model(po.MLP((WIDTH,)), likelihood, PRIOR)
    draws = po.fit(model, X, y, method=method, seed=seed, progress=False).draws()
    draws = {name: values[0, :: values.shape[1] // DRAWS] for name, values in draws.items()}
    draws.setdefault("noise_sd", np.full((DRAWS, 1), likelihood.noise_sd))
    return (quantities(draws, y) < quantities(truth, y)).sum(0)


@jax.jit
@jax.vmap
def table_outputs(position):
    values = TABLE_DENSITY.layout.evaluate(position)[0]
    outputs = TABLE_DENSITY.outputs(values, TABLE._features(TABLE_ROWS))[0]
    return outputs, values["noise_sd"], values["scale"][0]


def table_ranks(likelihood, seed):
    rng = np.random.default_rng([7, seed])
    truth = TABLE_DENSITY.layout.draw(rng)
    mean, sd, _ = table_outputs(truth[None])
    y = rng.normal(mean[0, :ROWS], sd[0])
    model = po.Model(TABLE, likelihood)
    posterior = po.fit(model, TABLE_ROWS[:ROWS], y, method=MCLMC, seed=seed, progress=False)
    if posterior._run.backend != "native":
        raise SystemExit("The C kernel is not installed.")
    positions = posterior._belief.flat
    if not as_family(likelihood).learned():
        known = np.log(likelihood.noise_sd) - NOISE.mean
        positions = np.column_stack([positions, np.full(DRAWS, known)])
    mean, sd, scale = table_outputs(np.vstack([truth, positions]))
    fit = stats.norm.logpdf(y, mean[:, :ROWS], sd).sum(-1)
    values = np.column_stack([mean[:, ROWS:], scale, fit])
    return (values[1:] < values[0]).sum(0)


SAMPLERS = {"kernel": table_ranks, "mclmc": partial(ranks, MCLMC), "nuts": partial(ranks, NUTS)}
LABELS = {"kernel": "MCLMC in C, table network", "mclmc": "MCLMC", "nuts": "NUTS"}


def p_values(sampler, likelihood, simulations):
    """Of the function at three points, a learned scale, and the log likelihood."""
    all_ranks = np.array([sampler(likelihood, seed) for seed in range(simulations)])
    bins = all_ranks * BINS // (DRAWS + 1)
    found = [stats.chisquare(np.bincount(column, minlength=BINS)).pvalue for column in bins.T]
    return {"least": float(min(found)), "each": found}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=SAMPLERS, help="only these; not published")
    parser.add_argument("--resume", action="store_true", help="keep the finished samplers")
    arguments = parser.parse_args()
    # Among hundreds of fits a few fail their checks; leaving them out would bias the ranks.
    warnings.simplefilter("ignore", po.PosterityWarning)
    count, rows, as_expected = arguments.simulations, [], True
    # The wrong likelihood halves the noise, and a quarter as many data sets must show it.
    runs = {"right": (Gaussian(NOISE), count), "wrong": (Gaussian(0.18), count // 4)}
    for name in arguments.only or SAMPLERS:
        rows.append([LABELS[name]])
        for label, settings in runs.items():
            run = partial(p_values, SAMPLERS[name], *settings)
            result = kept(f"sbc/{name}-{label}-{count}", run, reuse=arguments.resume)
            as_expected &= (result["least"] > ALPHA / len(result["each"])) == (label == "right")
            rows[-1].append(f"{result['least']:.2g}")
    header = ["sampler", f"right, {count} data sets", f"wrong, {count // 4}"]
    write_table("sbc", header, rows, publish=not arguments.only)
    sys.exit(0 if as_expected else 1)


if __name__ == "__main__":
    main()
