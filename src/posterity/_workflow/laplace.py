"""Give a trained network a Gaussian posterior."""

import time
from dataclasses import replace
from typing import Any

from posterity._checks.run import Run
from posterity._encoding.rows import Dataset
from posterity._families import Likelihood
from posterity._laplace import registry, trained
from posterity._laplace.calibration import calibrated, fixed_prior
from posterity._laplace.expanding import Recipe
from posterity._laplace.gaussian import Gaussian
from posterity._laplace.memory import DEFAULT_GB
from posterity._laplace.objectives import minus_evidence
from posterity._posterior.laplace import LaplacePosterior, diagnosed


def laplace(
    network: Any,
    X: Any,
    y: Any = None,
    *,
    params: Any = None,
    likelihood: Likelihood | str = "gaussian",
    curvature: str = "auto",
    subset: Any = None,
    rank: int | None = None,
    prior_precision: Any = None,
    noise_sd: Any = None,
    operator: str = "ggn",
    sample_weight: Any = None,
    memory_gb: float = DEFAULT_GB,
    seed: int = 0,
) -> LaplacePosterior:
    """The Laplace approximation N(θ, (Σ JᵀΛJ + prior_precision)⁻¹) around trained weights θ.

    Args:
        network: A Flax NNX, Flax Linen or Equinox module, or a function `fn(input, params)` of one
            example. It runs in inference mode and is left as it is.
        X: Training inputs; or, without `y`, an iterable of `(X, y)` or `{"input", "target"}`
            batches, which is streamed.
        y: Targets; for classes, labels from 0 or one-hot rows.
        params: The weights of a function, a Linen module's variables, or an Equinox `State`.
        likelihood: An object from `posterity.likelihoods`, or its name.
        curvature: `"full"`, `"kfac"`, `"diagonal"`, `"lanczos"`, `"lobpcg"` or a registered name.
            `"auto"` is exact while the memory budget allows, and warns when it is not.
        subset: The weights that get a posterior: `"last_layer"`, patterns over paths, a function
            of the path, or a boolean mask shaped like the weights. By default all.
        rank: Of a low-rank curvature; by default 100.
        prior_precision: A number, or a mapping from patterns to numbers. None tunes one by the
            evidence, and `"layer"` one for each layer.
        noise_sd: A number, or one for each target. None tunes it by the evidence.
        operator: `"ggn"`, `"hessian"`, `"empirical_fisher"` or `"mc_fisher"`.
        sample_weight: Multiplies each row's log likelihood.
        memory_gb: The budget for the curvature. More than this is refused before it is allocated.
        seed: For the low-rank solvers and the Monte Carlo Fisher.
    """
    started = time.perf_counter()
    registry.check_choice(curvature, rank)
    recipe, dataset = (
        Recipe(curvature, rank, operator, memory_gb, seed),
        Dataset.of(X, y, sample_weight),
    )
    bound, weights, dataset = trained.bind(network, params, likelihood, noise_sd, dataset)
    point = trained.linearised(bound, weights, subset)
    precision, scale = fixed_prior(prior_precision, point.subset) or (None, None)
    seen, learned = trained.estimated(point, dataset), bound.model.likelihood._learned()
    belief = Gaussian.of(point, seen, dataset, recipe, scale=scale, precision=precision)
    belief = replace(belief, noise_known="noise_sd" not in learned)
    if learned and not seen.quadratic:
        note = (
            f"The likelihood's {' and '.join(learned)} came from the training errors, which "
            "understate those on new rows if the network overfits. Check on held-out rows."
        )
        belief = replace(belief, notes=(*belief.notes, note))
    belief, cautions = calibrated(
        belief, minus_evidence, prior_precision=prior_precision, training=dataset
    )
    return diagnosed(belief, Run("laplace"), cautions, dataset, started)
