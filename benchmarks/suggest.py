"""How near the best candidate do a few batches of `suggest` get, beside chance and a GP?

    python -m benchmarks.suggest [--seeds 10] [--only Branin] [--resume]

The GP is BoTorch's default `SingleTaskGP` with `qLogNoisyExpectedImprovement`, so BoTorch must be
installed. Every chooser has the same candidates, first runs and noise.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import torch
from botorch import acquisition, fit_gpytorch_mll, models, optim, sampling, test_functions
from gpytorch.mlls import ExactMarginalLogLikelihood

import posterity as po
from benchmarks.harness import ROOT, kept, mean_se, write_table

SEEDS, CANDIDATES, FIRST, ROUNDS, BATCH = 10, 1000, 20, 3, 4
NOISE = 0.02  # of the test function's sd
FUNCTIONS = {
    "Branin (2 inputs)": test_functions.Branin(),
    "Ackley (4)": test_functions.Ackley(4),
    "Hartmann (6)": test_functions.Hartmann(6),
}
PROBLEMS = [*FUNCTIONS, "concrete (8)"]
Array = np.ndarray
# From past inputs, their results, the untried candidates and a seed, to places among those.
Chooser = Callable[[Array, Array, Array, int], Array]


def problem(name: str, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Candidates in the unit cube, the values to maximise, and what an experiment would show."""
    if name not in FUNCTIONS:
        table = pd.read_csv(ROOT / "examples" / "concrete.csv")
        table = table.groupby(list(table.columns.drop("strength")), as_index=False).mean()
        X, y = np.hsplit(rng.permutation(table.to_numpy()), [-1])
        return (X - X.min(axis=0)) / np.ptp(X, axis=0), y[:, 0], y[:, 0]
    low, high = FUNCTIONS[name].bounds.numpy()
    X = rng.random((CANDIDATES, len(low)))
    y = -FUNCTIONS[name](torch.tensor(low + X * (high - low))).numpy()
    return X, y, rng.normal(y, NOISE * y.std())


def by_suggest(X: Array, y: Array, candidates: Array, seed: int) -> Array:
    fitted = po.BayesianRegressor(random_state=seed).fit(X, y)
    return po.suggest(fitted, candidates, BATCH).index.to_numpy()


def by_gp(X: Array, y: Array, candidates: Array, seed: int) -> Array:
    torch.manual_seed(seed)
    gp = models.SingleTaskGP(torch.tensor(X), torch.tensor(y)[:, None])
    fit_gpytorch_mll(ExactMarginalLogLikelihood(gp.likelihood, gp))
    sampler = sampling.SobolQMCNormalSampler(torch.Size([128]))
    gain = acquisition.qLogNoisyExpectedImprovement(gp, torch.tensor(X), sampler=sampler)
    chosen = optim.optimize_acqf_discrete(gain, BATCH, torch.tensor(candidates))[0].numpy()
    return (chosen[:, None] == candidates).all(axis=2).argmax(axis=1)


def random_regret(name: str, seed: int) -> float:
    """Averaged over many random choices, so that luck plays no part."""
    rng = np.random.default_rng(seed)
    truth = problem(name, rng)[1]
    picks = rng.permuted(np.tile(truth[FIRST:], (1000, 1)), axis=1)[:, : ROUNDS * BATCH]
    return float(truth.max() - picks.max(axis=1).clip(truth[:FIRST].max()).mean())


def measure(choose: Chooser, name: str, seed: int) -> dict[str, float]:
    X, truth, seen = problem(name, np.random.default_rng(seed))
    tried = np.arange(len(X)) < FIRST
    for _ in range(ROUNDS):
        left = np.flatnonzero(~tried)
        tried[left[choose(X[tried], seen[tried], X[left], seed)]] = True
    return {"regret": float(truth.max() - truth[tried].max())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--only", nargs="+", default=[name.split()[0] for name in PROBLEMS])
    parser.add_argument("--resume", action="store_true", help="reuse the runs already measured")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    def regrets(choose: Chooser, name: str) -> list[float]:
        label = f"suggest/{choose.__name__}/{name.split()[0]}"
        return [
            kept(f"{label} {s}", partial(measure, choose, name, s), reuse=args.resume)["regret"]
            for s in range(args.seeds)
        ]

    rows = []
    for name in (name for name in PROBLEMS if name.split()[0] in args.only):
        chance = [random_regret(name, seed) for seed in range(args.seeds)]
        rows.append(
            [name, *map(mean_se, (regrets(by_suggest, name), regrets(by_gp, name), chance))]
        )
    write_table(
        "suggest",
        ["regret", "`suggest`", "GP", "random"],
        rows,
        packages=("botorch",),
        publish=len(rows) == len(PROBLEMS) and args.seeds >= SEEDS,
    )


if __name__ == "__main__":
    main()
