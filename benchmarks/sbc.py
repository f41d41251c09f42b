"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023) of both samplers.

Draw weights from the prior, simulate data, fit, and rank the truth among the posterior's draws.
A right sampler gives uniform ranks. The simulation is plain NumPy, independent of the library.
Each sampler is also run under a wrong likelihood, which must be caught.
"""

import argparse
import sys
import warnings

import numpy as np
from scipy import stats

import posterity as po
from benchmarks.harness import write_table
from posterity.likelihoods import Gaussian
from posterity.priors import HalfNormal, LogNormal, Normal

ROWS, WIDTH, DRAWS, BINS, ALPHA = 16, 3, 49, 10, 0.01
X = np.linspace(-2, 2, ROWS)
PROBES = np.array([-1.0, 0.3, 3.0])
QUANTITIES = ("f(-1)", "f(0.3)", "f(3)", "output scale", "log likelihood")
PRIOR = {"mean.weight": Normal(sd=HalfNormal(1), fan_in=True), "*": Normal()}
NOISE = LogNormal(-1.0, 0.3)
METHODS = {
    "mclmc": po.methods.MCLMC(chains=1, steps=20_000, draws=DRAWS),
    "nuts": po.methods.NUTS(chains=1, warmup=200, draws=10 * DRAWS, target_accept=0.95),
}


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


def p_values(method, likelihood, simulations):
    all_ranks = np.array([ranks(method, likelihood, seed) for seed in range(simulations)])
    bins = all_ranks * BINS // (DRAWS + 1)
    return [stats.chisquare(np.bincount(column, minlength=BINS)).pvalue for column in bins.T]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=200)
    simulations = parser.parse_args().simulations
    # Among hundreds of fits a few fail their checks; leaving them out would bias the ranks.
    warnings.simplefilter("ignore", po.PosterityWarning)
    rows, as_expected = [], True
    for name, method in METHODS.items():
        for label, likelihood in (("right", Gaussian(NOISE)), ("wrong", Gaussian(0.18))):
            values = p_values(method, likelihood, simulations)
            passed = min(values) > ALPHA / len(values)
            as_expected &= passed == (label == "right")
            outcome = "passes" if passed else "fails"
            rows.append([name, label, *(f"{value:.2g}" for value in values), outcome])
    note = (
        f"p-values of χ² tests that the ranks are uniform, over {simulations} data sets of {ROWS} "
        f"rows from a 1-{WIDTH}-1 network. A row fails below {ALPHA} / {len(QUANTITIES)}. The "
        "wrong likelihood fixes the noise sd at half its typical value."
    )
    write_table("sbc", ["sampler", "likelihood", *QUANTITIES, "result"], rows, note=note)
    sys.exit(0 if as_expected else 1)


if __name__ == "__main__":
    main()
