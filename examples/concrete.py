"""Concrete strength: a network whose chains disagree, beside two linear models."""

import numpy as np
import pandas as pd
from _study import HERE, Study, behind, held_out, timed_fit, verdicts

import posterity as po
from posterity import interpret, methods, plots
from posterity.likelihoods import Gaussian
from posterity.priors import HalfNormal, Normal

cylinders = pd.read_csv(HERE / "concrete.csv")
inputs = cylinders.drop(columns="strength").assign(age=np.log(cylinders.age))
inputs = inputs.rename(columns={"age": "log age"})
MPA = (cylinders.strength.mean(), cylinders.strength.std())
y = (cylinders.strength - MPA[0]) / MPA[1]

CEMENT, AGE = 0, 7
NOISE = Gaussian(noise_sd=HalfNormal(1))
NETWORK = po.Model(
    po.MLP((16,)),
    NOISE,
    prior={
        "hidden.0.weight": Normal(sd=HalfNormal(1), per="input"),
        "mean.weight": Normal(sd=HalfNormal(1), fan_in=True),
        "*.bias": Normal(),
    },
)
LINEAR = {
    "GLM": po.Model(po.Linear(), NOISE, {"*": Normal()}),
    "GLM+": po.Model(po.Linear([(AGE, AGE), (CEMENT, AGE)]), NOISE, {"*": Normal()}),
}


def fit_all(train, samplers):
    """Inputs standardised on the training rows, and every model fitted to those rows."""
    X = (inputs - inputs[train].mean()) / inputs[train].std(ddof=0)
    plans = {name: (model, "nuts") for name, model in LINEAR.items()}
    plans |= {f"network, {name}": (NETWORK, method) for name, method in samplers.items()}
    fits, seconds = {}, {}
    for name, (model, method) in plans.items():
        fits[name], seconds[name] = timed_fit(model, X[train], y[train], method=method)
    return X, fits, seconds


def score(study, part, fits, seconds, X, rows):
    board = po.compare(fits, X[rows], y[rows]).rename_axis("fit")
    board = board.assign(
        **{
            "seconds": pd.Series(seconds),
            "lpd": board.log_density,
            "behind": behind(board),
            "RMSE": board.rmse * MPA[1],
            "R-hat": [fits[name].diagnose().rhat for name in board.index],
            "verdict": verdicts(board, fits),
        }
    )
    formats = {"seconds": ".0f", "lpd": ".2f", "behind": "", "RMSE": ".2f", "coverage": ".0%"}
    study.table(part, board, formats | {"R-hat": ".2f", "verdict": ""})


def score_chains(study, network, X, rows):
    """Each chain, the chains pooled, and stacked on one half of the rows to score the other."""
    chains = network.diagnose(X[rows], y[rows]).chains
    table = pd.DataFrame({"lpd": chains.held_out_log_density, "RMSE": chains.held_out_rmse})
    table.index = [f"chain {index}" for index in table.index]
    pooled = network.predict(X[rows])
    table.loc["pooled"] = po.scores.log_density(pooled, y[rows]), po.scores.rmse(pooled, y[rows])
    # Some cylinders repeat, and a repeated row must not both choose the weights and be scored.
    half = X[rows].groupby(list(X)).ngroup() % 2
    halves = [half.index[half == side] for side in (0, 1)]
    densities, errors = [], []
    for choose, judge in (halves, halves[::-1]):
        pred = po.stack(network, X.loc[choose], y[choose]).predict(X.loc[judge])
        densities.extend(pred.log_prob(y[judge]))
        errors.extend(pred.mean - y[judge])
    table.loc["stacked"] = np.mean(densities), np.sqrt(np.mean(np.square(errors)))
    table = table.assign(RMSE=table.RMSE * MPA[1]).T.rename_axis("NUTS")
    study.table("chains", table, dict.fromkeys(table, ".2f"))


def random_rows(study):
    test = held_out(len(y))
    X, fits, seconds = fit_all(~test, {"NUTS": methods.NUTS(target_accept=0.9), "MCLMC": "mclmc"})
    network = fits["network, NUTS"]
    score(study, "random", fits, seconds, X, test)
    study.text(
        "reasons", "\n".join(f"- {reason}" for reason in network.diagnose().reasons), publish=False
    )
    score_chains(study, network, X, test)
    with study.figure("chains", 1, 2, size=(10, 3.3), width_ratios=[3, 2]) as (left, right):
        plots.chains(network, X[test], ax=left).set_title("four NUTS chains, standardised strength")
        plots.coverage(
            {n: fits[n].predict(X[test]) for n in ("network, NUTS", "GLM")}, y[test], ax=right
        )
    explain(study, network, X[~test], y[~test])
    seeds = {}
    for seed in (1, 2, 3):
        again = po.fit(NETWORK, X[~test], y[~test], method="mclmc", seed=seed)
        seeds[seed] = po.scores.summary(again.predict(X[test]), y[test])
    seeds = pd.DataFrame(seeds).T
    lpd, rmse = seeds.log_density, seeds.rmse * MPA[1]
    study.text(
        "seeds",
        f"Under three more seeds MCLMC's lpd is {lpd.min():.2f} to {lpd.max():.2f}, and its RMSE "
        f"{rmse.min():.2f} to {rmse.max():.2f}.",
    )


def explain(study, network, X, y):
    importance = interpret.importance(network, X) * MPA[1]
    scales = interpret.nonlinearity(network).rename(index=dict(enumerate(X)))
    with study.figure("importance", 1, 2, size=(10, 3.2)) as (left, right):
        plots.importance(importance, ax=left).set_xlabel("importance (MPa)")
        plots.importance(scales, ax=right)
    columns = {
        "correlation with strength": X.corrwith(y),
        "R² on the other inputs": 1 - 1 / np.diag(np.linalg.inv(X.corr())),
    }
    table = pd.DataFrame(columns).loc[importance.index].rename_axis("input")
    study.table("inputs", table, dict.fromkeys(table, ".2f"), publish=False)


def old_concrete(study):
    old = (cylinders.age >= 90).to_numpy()
    X, fits, seconds = fit_all(~old, {"MCLMC": "mclmc"})
    score(study, "old", fits, seconds, X, old)
    # Of the mixes tested at the most ages: the least cement, the middle and the most.
    mix = cylinders.groupby(list(inputs)[:AGE]).ngroup()
    tested = cylinders.age.groupby(mix).transform("nunique").where(cylinders.age == 365)
    mixes = cylinders[tested >= 5].sort_values("cement", kind="stable").index
    days = pd.Index(np.geomspace(3, 365, 40), name="age (days)")
    grid = (np.log(days) - inputs["log age"][~old].mean()) / inputs["log age"][~old].std(ddof=0)
    with study.figure("ages", 1, 3, size=(11, 3.4), sharey=True) as axes:
        for ax, row in zip(axes, mixes[[0, len(mixes) // 2, -1]], strict=True):
            curves = {
                name: interpret.effect(fits[name], X.loc[[row]], "log age", grid=grid, draws=400)
                for name in ("network, MCLMC", "GLM+")
            }
            plots.effect(
                {n: (MPA[0] + MPA[1] * c).set_axis(days) for n, c in curves.items()}, ax=ax
            )
            same = cylinders[mix == mix[row]]
            ax.scatter(same.age, same.strength, s=16, color="black", zorder=3)
            ax.axvspan(56, 400, color="0.93", zorder=0)
            title = (
                f"cement {cylinders.cement[row]:.0f}, slag {cylinders.blast_furnace_slag[row]:.0f}"
            )
            ax.set(title=f"{title} kg/m³", xscale="log", xlim=(2.8, 400), ylabel="strength (MPa)")
            ax.set_xticks([3, 7, 28, 56, 180, 365], ["3", "7", "28", "56", "180", "365"])
            ax.minorticks_off()
            ax.label_outer()


if __name__ == "__main__":
    study = Study("concrete", __doc__)
    random_rows(study)
    old_concrete(study)
