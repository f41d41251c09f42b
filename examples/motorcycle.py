"""Motorcycle crash: one small network under every method, beside a Gaussian process."""

import numpy as np
import pandas as pd
from _study import HERE, Study, behind, held_out, timed_fit, verdicts

import posterity as po
from posterity import interpret, methods, plots
from posterity.likelihoods import Gaussian
from posterity.priors import HalfNormal, Normal

readings = pd.read_csv(HERE / "mcycle.csv")
MS = (readings.times.mean(), readings.times.std(ddof=0))
G = readings.accel.std()
X = (readings[["times"]].to_numpy() - MS[0]) / MS[1]
y = readings.accel.to_numpy() / G
TRAIN, TEST = ((X[rows], y[rows]) for rows in (~held_out(133), held_out(133)))
GRID_MS = np.linspace(-5, 70, 200)
GRID = (GRID_MS[:, None] - MS[0]) / MS[1]
UNITS = {"x_units": MS, "y_units": (0, G)}


def network(centered=False):
    def learned(sd, name, **options):
        return Normal(sd=HalfNormal(sd), name=name, centered=centered, **options)

    prior = {
        "hidden.0.*": learned(5, "tau_in"),
        "mean.weight": learned(1, "tau_mean", fan_in=True),
        "log_sd.weight": learned(1, "tau_log_sd", fan_in=True),
        "mean.bias": Normal(),
        "log_sd.bias": Normal(mean=-1),
    }
    return po.Model(po.MLP((16,)), Gaussian(noise_sd="input"), prior)


# Lengthscales of 3 to 25 ms, on the standardised time that every fit here takes.
GP = po.HSGP(
    lengthscale=(3 / MS[1], 25 / MS[1]),
    amplitude=HalfNormal(1.5),
    centered=["mean"],
    bias=["log_sd"],
).resolved(X)


def check_priors(study):
    def plain(input_sd=3, fan_in=True):
        prior = {
            "hidden.0.*": Normal(sd=input_sd),
            "mean.weight": Normal(fan_in=fan_in),
            "mean.bias": Normal(sd=1e-6),
        }
        return po.Model(po.MLP((16,)), Gaussian(1.0), prior)

    options = {"draws": 2400, "widths": [1, 4, 16, 64, 512]}
    unit, scaled = (po.prior_check(plain(fan_in=f), X, **options).by_width for f in (False, True))
    table = scaled.set_axis(["sd of f, weights / √H", "excess kurtosis"], axis=1)
    table.insert(0, "sd of f, unit weights", unit.sd)
    study.table("widths", table, dict.fromkeys(table, ".2f"), publish=False)
    with study.figure("priors", 1, 4, size=(11, 2.9)) as axes:
        for ax, sd in zip(axes, (1, 5, 25), strict=False):
            plots.prior_draws(po.prior_check(plain(sd), GRID), draws=4, ax=ax, **UNITS)
            ax.set(title=f"input sd {sd}", xlabel="time (ms)", ylim=(-150, 150))
        axes[0].set_ylabel("acceleration (g)")
        plots.noise(po.prior_check(network(), GRID, draws=2400), GRID, ax=axes[3], **UNITS)
        axes[3].set(title="prior noise", xlabel="time (ms)", ylabel="noise sd (g)", ylim=(0, 230))


def fit_all():
    def fit(method, model=None):
        return timed_fit(model or network(), *TRAIN, method=method, seed=0)

    modes, seconds = fit(methods.MAPEnsemble(members=10, warm_start=0))
    # A wide, random start, in place of the library's narrow one near a mode.
    cold = {"warm_start": 0, "start_sd": 1.0}
    return {
        "NUTS": fit(methods.NUTS(target_accept=0.95)),
        "NUTS, centred": fit(methods.NUTS(target_accept=0.95), network(centered=True)),
        "MCLMC": fit(methods.MCLMC(chains=4, steps=100_000, draws=1000)),
        "GP": fit(methods.NUTS(target_accept=0.99), po.Model(GP, Gaussian(noise_sd="input"))),
        "ADVI, cold": fit(methods.ADVI(**cold)),
        "full-rank ADVI, cold": fit(methods.FullRankADVI(**cold)),
        "Pathfinder, cold": fit(methods.Pathfinder(paths=8, **cold)),
        "ADVI": fit("advi"),
        "full-rank ADVI": fit("fullrank_advi"),
        "Pathfinder": fit("pathfinder"),
        "ADVI from MAP": fit(methods.ADVI(start=modes, start_sd=0.05)),
        "10 MAPs": (modes, seconds),
        "last-layer Laplace": fit(methods.Laplace(subset="last_layer", start=modes)),
    }


def score(study, fits, seconds):
    board = po.compare(fits, *TEST)
    with study.figure("scoreboard", size=(8, 4)) as ax:
        plots.scoreboard(board, ax=ax)
    rows, before_impact = len(TEST[1]), GRID[(GRID_MS > 2.4) & (GRID_MS < 13)]
    board = board.rename_axis("fit").assign(
        **{
            "lpd": board.total_log_density,
            "seconds": pd.Series(seconds),
            "behind": behind(board, rows, digits=1),
            "RMSE": board.rmse * G,
            "width": board.width * G,
            "before impact (g)": [
                po.scores.width(fits[n].predict(before_impact)) * G for n in board.index
            ],
            "verdict": verdicts(board, fits),
        }
    )
    formats = {"seconds": ".0f", "lpd": ".1f", "behind": "", "RMSE": ".1f", "coverage": ".0%"}
    study.table("scoreboard", board, formats | {"width": ".0f", "verdict": ""})
    study.table("before-impact", board, {"before impact (g)": ".0f"}, publish=False)
    reasons = board.attrs["reasons"]
    named = ("NUTS", "ADVI, cold", "10 MAPs")
    study.text(
        "reasons", "\n".join(f"- {name}: {reasons[name][0]}" for name in named), publish=False
    )
    members = fits["10 MAPs"].diagnose(*TEST).chains.rename_axis("member")
    members = members.assign(lpd=members.held_out_log_density * rows)
    members = members.sort_values("log_posterior", ascending=False)
    study.table("members", members, {"log_posterior": ".1f", "lpd": ".1f"}, publish=False)


def check_samplers(study, fits):
    table = {}
    for name in ("NUTS", "NUTS, centred", "MCLMC", "GP"):
        found, on_grid = fits[name].diagnose(), fits[name].diagnose(GRID)
        table[name] = {
            "R-hat": on_grid.rhat,
            "ESS": on_grid.ess,
            "R-hat, weights": found.mixing.rhat.get("weights"),
            "ESS, τ_in": found.mixing.ess.get("tau_in"),
            "steps/draw": found.chains.steps_per_draw.mean(),
            "divergences": found.divergences,
        }
    table = pd.DataFrame.from_dict(table, orient="index").rename_axis("fit")
    study.table("samplers", table, {c: ".3f" if "R-hat" in c else ",.0f" for c in table})
    divergent = fits["NUTS"].diagnose().divergent.head(5)
    study.table("divergent", divergent, dict.fromkeys(divergent, ".2f"), publish=False)
    prior = GP.lengthscale_prior
    study.text(
        "gp",
        f"The GPs have m = {GP.basis[0]} sines and c = {GP.boundary[0]:.2f}; the lengthscale's "
        f"prior is InverseGamma({prior.shape:.2f}, {prior.scale * MS[1]:.1f} ms).",
        publish=False,
    )


def draw(study, fits):
    shown = ["NUTS", "GP", "ADVI, cold", "ADVI from MAP", "10 MAPs", "last-layer Laplace"]
    on_grid = {name: fits[name].predict(GRID) for name in shown}
    with study.figure("bands", 2, 3, size=(11, 6), sharex=True, sharey=True) as axes:
        for ax, name in zip(axes.flat, shown, strict=True):
            plots.bands(on_grid[name], GRID, data=TRAIN, ax=ax, **UNITS)
            ax.set(title=name, xlabel="time (ms)", ylabel="acceleration (g)", ylim=(-190, 150))
            ax.label_outer()
            ax.get_legend().set(loc="lower right", visible=name == "NUTS")
    with study.figure("pit", 1, 6, size=(11, 2.3), sharey=True) as axes:
        for ax, name in zip(axes, shown, strict=True):
            plots.pit(fits[name].predict(TEST[0]), TEST[1], bins=6, ax=ax)
            ax.set(title=name, xlabel="PIT")
            ax.label_outer()
    with study.figure("noise", 1, 3, size=(11, 3.2)) as axes:
        for ax, name in zip(axes, ("NUTS", "GP"), strict=False):
            plots.noise(on_grid[name], GRID, data=TRAIN, ax=ax, **UNITS)
            ax.set(title=f"noise: {name}", xlabel="time (ms)", ylabel="noise sd (g)", ylim=(0, 90))
        pair = {name: on_grid[name] for name in ("NUTS", "GP")}
        plots.widths(pair, GRID, data=TRAIN, ax=axes[2], **UNITS)
        axes[2].set(title="90% band for f", xlabel="time (ms)", ylabel="width (g)")
    with study.figure("bends", size=(6.5, 2.6)) as ax:
        locations = MS[0] + MS[1] * interpret.bends(fits["NUTS"]).location
        bins, draws = np.arange(-5, 71), fits["NUTS"].draws()["tau_in"].size
        ax.hist(locations, bins, weights=np.full(len(locations), 1 / draws), color="#0072B2")
        ax.set(
            xlabel="where a steep unit bends (ms)", ylabel="units per draw and ms", xlim=(-5, 70)
        )
        ax.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    study = Study("motorcycle", __doc__)
    check_priors(study)
    timed = fit_all()
    fits, seconds = ({name: pair[i] for name, pair in timed.items()} for i in (0, 1))
    score(study, fits, seconds)
    check_samplers(study, fits)
    draw(study, fits)
