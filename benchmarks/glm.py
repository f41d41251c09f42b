"""Where the truth is a GLM, how much worse than that GLM is the default?

    python -m benchmarks.glm [--seeds 3] [--only gaussian] [--resume]

Both are scored on new observations whose inputs lie within the training range.
"""

import argparse
import warnings
import zlib
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special

import posterity as po
from benchmarks.harness import kept, write_table

SEEDS, SIZES, TESTED, COLUMNS = 3, (100, 1000, 5000), 4000, 4
INPUTS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "long-tailed": lambda rng, shape: np.exp(1.5 * rng.normal(size=shape)),
}
FAMILIES = {
    "gaussian": (sm.families.Gaussian(), lambda rng, eta: rng.normal(4 * eta)),
    "poisson": (sm.families.Poisson(), lambda rng, eta: rng.poisson(np.exp(1 + eta))),
    "gamma": (
        sm.families.Gamma(sm.families.links.Log()),
        lambda rng, eta: rng.gamma(3, 100 * np.exp(eta)),
    ),
    "logistic": (
        sm.families.Binomial(),
        lambda rng, eta: 1 * (rng.random(len(eta)) < special.expit(3 * eta)),
    ),
}


def measure(family, inputs, rows, seed):
    rng = np.random.default_rng([zlib.crc32(f"{family} {inputs}".encode()), rows, seed])
    X = INPUTS[inputs](rng, (rows + TESTED, COLUMNS))
    X[:, -1] = rng.random(len(X)) < 0.4
    low, high = X[:rows].min(axis=0), X[:rows].max(axis=0)
    X = X[((low <= X) & (high >= X)).all(axis=1)]
    # A logarithm could not carry a long tail's whole slope, so there it acts over the range.
    units = X[:rows].std(axis=0) if family in ("gaussian", "logistic") else (high - low) / 5
    slopes = np.array([0.5, -0.3, 0.0, 0.15]) / units
    link, draw = FAMILIES[family]
    y = draw(rng, (X - np.median(X, axis=0)) @ slopes)
    design = sm.add_constant(X)
    theirs = sm.GLM(y[:rows], design[:rows], link).fit().predict(design[rows:])
    kind = po.BayesianClassifier if family == "logistic" else po.BayesianRegressor
    fitted = kind(random_state=seed, workers=1).fit(X[:rows], y[:rows])
    pred = fitted.predict_dist(X[rows:])
    ours = pred.probs[:, 1] if family == "logistic" else pred.mean
    errors = [np.sqrt(np.mean((mean - y[rows:]) ** 2)) for mean in (ours, theirs)]
    return {"ratio": float(errors[0] / errors[1])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--only", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--resume", action="store_true", help="reuse the fits already measured")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = list(product(args.only, INPUTS, SIZES, range(args.seeds)))
    runs = pd.DataFrame(cases, columns=["family", "inputs", "rows", "seed"])
    runs["ratio"] = [
        kept(f"glm/{' '.join(map(str, case))}", partial(measure, *case), reuse=args.resume)["ratio"]
        for case in cases
    ]
    table = runs.pivot_table("ratio", ["family", "inputs"], "rows", sort=False)
    write_table(
        "glm",
        ["truth", "inputs", *(f"{rows:,} rows" for rows in SIZES)],
        [[*name, *(f"{ratio:.3f}" for ratio in row)] for name, row in table.iterrows()],
        note=(
            f"Means of {args.seeds} seeds. Over all {len(runs)} fits the mean is "
            f"{runs.ratio.mean():.3f}, and the worst single fit has {runs.ratio.max():.2f}."
        ),
        packages=["statsmodels"],
        publish=len(args.only) == len(FAMILIES) and args.seeds >= SEEDS,
    )


if __name__ == "__main__":
    main()
