"""One fit of a study's network by posterity, PyMC + nutpie or NumPyro.

Every side fits the same non-centred model, and hands back its draws of the weights under
posterity's names, each shaped (chains, draws, ...), to be scored by one piece of code.
"""

import time

import numpy as np

from benchmarks.harness import available_cores, report, settings

UNITS = 16


def posterity_model(study):
    import posterity as po
    from posterity.likelihoods import Gaussian
    from posterity.priors import HalfNormal, Normal

    head = Normal(sd=HalfNormal(1), fan_in=True)
    if study == "motorcycle":
        prior = {
            "hidden.0.*": Normal(sd=HalfNormal(5)),
            "mean.weight": head,
            "log_sd.weight": head,
            "mean.bias": Normal(),
            "log_sd.bias": Normal(mean=-1),
        }
        return po.Model(po.MLP((UNITS,)), Gaussian(noise_sd="input"), prior)
    prior = {
        "hidden.0.weight": Normal(sd=HalfNormal(1), per="input"),
        "mean.weight": head,
        "*.bias": Normal(),
    }
    return po.Model(po.MLP((UNITS,)), Gaussian(noise_sd=HalfNormal(1)), prior)


def posterity(study, X, y, seed, options):
    from posterity import fit, methods

    options = dict(options)
    method = getattr(methods, options.pop("method"))(**options)
    return lambda: fit(posterity_model(study), X, y, method=method, seed=seed), lambda p: p.draws()


def weights(study, inputs, normal, half_normal):
    """The prior, for any library's `normal(name, shape)` and `half_normal(name, scale, shape)`."""

    def head(name):
        return normal(f"z_{name}", (UNITS,)) * (half_normal(f"tau_{name}", 1.0, ()) / UNITS**0.5)

    drawn = {"mean.weight": head("mean"), "mean.bias": normal("z_mean_bias", ())}
    z_weight, z_bias = normal("z_weight", (UNITS, inputs)), normal("z_bias", (UNITS,))
    if study == "motorcycle":
        scale = half_normal("tau_in", 5.0, ())
        return drawn | {
            "hidden.0.weight": z_weight * scale,
            "hidden.0.bias": z_bias * scale,
            "log_sd.weight": head("log_sd"),
            "log_sd.bias": normal("z_log_sd_bias", ()) - 1,
        }
    return drawn | {
        "hidden.0.weight": z_weight * half_normal("tau_in", 1.0, (inputs,)),
        "hidden.0.bias": z_bias,
        "noise_sd": half_normal("sigma", 1.0, ()),
    }


def network(drawn, X, math):
    """The mean and the noise sd at each row, for one draw."""
    hidden = math.tanh(X @ drawn["hidden.0.weight"].T + drawn["hidden.0.bias"])
    mean = hidden @ drawn["mean.weight"] + drawn["mean.bias"]
    if "noise_sd" in drawn:
        return mean, drawn["noise_sd"]
    return mean, math.exp(hidden @ drawn["log_sd.weight"] + drawn["log_sd.bias"])


def pymc(study, X, y, seed, options):
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    names = []

    def fit():
        with pm.Model() as model:
            drawn = weights(
                study,
                X.shape[1],
                lambda name, shape: pm.Normal(name, shape=shape),
                lambda name, scale, shape: pm.HalfNormal(name, scale, shape=shape),
            )
            pm.Normal("y", *network(drawn, pt.as_tensor(X), pt), observed=y)
            names.extend(pm.Deterministic(name, value).name for name, value in drawn.items())
        return nutpie.sample(
            nutpie.compile_pymc_model(model),
            chains=options["chains"],
            tune=options["warmup"],
            draws=options["draws"],
            target_accept=options["target_accept"],
            cores=available_cores(),
            seed=seed + 1,
            progress_bar=False,
            save_warmup=False,
        )

    return fit, lambda trace: {name: trace.posterior[name].values for name in names}


def numpyro(study, X, y, seed, options):
    import numpyro

    numpyro.set_host_device_count(options["chains"])
    import jax
    import jax.numpy as jnp
    from numpyro import distributions, infer

    def model(X, y):
        drawn = weights(
            study,
            X.shape[1],
            lambda name, shape: numpyro.sample(name, distributions.Normal().expand(shape)),
            lambda name, scale, shape: numpyro.sample(
                name, distributions.HalfNormal(scale).expand(shape)
            ),
        )
        for name, value in drawn.items():
            numpyro.deterministic(name, value)
        numpyro.sample("y", distributions.Normal(*network(drawn, X, jnp)), obs=y)

    def fit():
        mcmc = infer.MCMC(
            infer.NUTS(model, target_accept_prob=options["target_accept"]),
            num_chains=options["chains"],
            num_warmup=options["warmup"],
            num_samples=options["draws"],
            progress_bar=False,
        )
        mcmc.run(jax.random.key(seed), jnp.asarray(X), jnp.asarray(y))
        return jax.device_get(mcmc.get_samples(group_by_chain=True))

    return fit, dict


def main():
    given = settings()
    library = {"posterity": posterity, "pymc": pymc, "numpyro": numpyro}[given["library"]]
    with np.load(given["rows"]) as rows:
        X, y = rows["X"], rows["y"]
    fit, draws_of = library(given["study"], X, y, given["seed"], given["options"])
    started = time.perf_counter()
    result = fit()
    seconds = time.perf_counter() - started
    np.savez(given["draws"], **draws_of(result))
    report(seconds=seconds)


if __name__ == "__main__":
    main()
