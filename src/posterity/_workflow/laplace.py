"""Give a trained network a Gaussian posterior."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from posterity._checks.run import Run
from posterity._checks.verdict import announce_cautions
from posterity._errors import PosterityError
from posterity._families import Likelihood
from posterity._findings.laplace import FromTrainingErrors
from posterity._laplace import calibration, classes, registry, self_check, trained
from posterity._laplace.batches import IGNORED, GivenData
from posterity._laplace.expanding import Recipe
from posterity._laplace.gaussian import LaplaceBelief, labelled
from posterity._laplace.held_out import Scored
from posterity._laplace.memory import DEFAULT_GB
from posterity._laplace.training import TrainingRows
from posterity._model.frameworks import is_torch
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
    validation: Any = None,
    ignore_index: int | None = IGNORED,
    channel_axis: int | None = None,
) -> LaplacePosterior:
    """The Laplace approximation N(θ, (Σ JᵀΛJ + prior_precision)⁻¹) around trained weights θ.

    Args:
        network: A PyTorch, Flax NNX, Flax Linen or Equinox module, or a function
            `fn(input, params)` of one example. It runs in inference mode and is left as it is.
        X: Training inputs: an array or tensor, or a tuple or dict of them. Without `y`, a loader
            of `(X, y)` pairs, of `{"input", "target"}`, or of dicts with `"labels"`.
        y: Targets; for classes, labels from 0, or rows of probabilities. There may be one for each
            position. NaN marks a missing target.
        params: The weights of a function, a Linen module's variables, or an Equinox `State`.
        likelihood: An object from `posterity.likelihoods`, or its name.
        curvature: `"full"`, `"kfac"`, `"diagonal"`, `"lanczos"`, `"lobpcg"` or a registered name.
            `"auto"` is exact while the memory budget allows, and warns when it is not.
        subset: The weights that get a posterior: `"last_layer"`, patterns over paths, a function
            of the path, or a boolean mask shaped like the weights. By default all.
        rank: Of a low-rank curvature; by default 100.
        prior_precision: A number, or a mapping from patterns to numbers. None tunes one by the
            evidence, and `"layer"` one for each layer. For classes it is then raised until the
            posterior is nearly as sure as the trained network.
        noise_sd: A number, or one for each target. None tunes it by the evidence.
        operator: `"ggn"`, `"hessian"`, `"empirical_fisher"` or `"mc_fisher"`.
        sample_weight: Multiplies each row's log likelihood.
        memory_gb: The budget for the curvature. More than this is refused before it is allocated.
        seed: For the low-rank solvers, the Monte Carlo Fisher and the sketch of many classes.
        validation: Held-out `(X, y)`, or a loader. They tune the precision, together with the
            noise or, for classes, a temperature.
        ignore_index: The label of a position that has none, or of a missing target.
        channel_axis: The axis of a batch's outputs that holds the targets or classes, such as 1
            for PyTorch's images. By default it is read from the shapes and from the last layer.
    """
    started = time.perf_counter()
    registry.check_choice(curvature, rank)
    recipe = Recipe(curvature, rank, operator, memory_gb, seed)
    given = GivenData.of(X, y, sample_weight)
    sweep, seen, findings = trained.bind(
        network,
        given,
        params=params,
        likelihood=likelihood,
        noise_sd=noise_sd,
        subset=subset,
        memory_gb=memory_gb,
        ignore_index=ignore_index,
        channel_axis=channel_axis,
        seed=seed,
    )
    # Mistakes are refused before the long passes.
    calibration.fixed_prior(prior_precision, sweep.point.subset)
    held_out = None
    if validation is not None:
        unseen = labelled(sweep.point, seen, ignore_index, *_pair(validation))
        held_out = Scored(sweep.point, unseen.thinned())
    findings += classes.check_logits(seen, sweep.first.outputs)
    self_check.check_jacobian(sweep)
    belief = LaplaceBelief.of(sweep, trained.estimated(sweep, seen), recipe)
    learned = seen.likelihood.learned()
    if learned and not seen.quadratic:
        findings.append(FromTrainingErrors(names=list(learned)))
    belief = replace(
        belief,
        noise_known="noise_sd" not in learned,
        findings=(*belief.findings, *findings),
        ignore_index=ignore_index,
    )
    announce_cautions(belief.findings)
    training = TrainingRows(sweep)
    belief, found = calibration.by_default(belief, prior_precision, training, held_out)
    run = Run("laplace", backend="torch" if is_torch(network) else "jax")
    return diagnosed(belief, run, found, training, held_out, started)


def _pair(validation: Any) -> tuple[Any, Any]:
    """(X, y), or (batches, None)."""
    if hasattr(validation, "shape"):
        raise PosterityError("validation has no targets. Pass (X, y), or a loader of batches.")
    pair = isinstance(validation, tuple | list) and len(validation) == 2
    return (*validation,) if pair and not _is_batch(validation[1]) else (validation, None)


def _is_batch(item: Any) -> bool:
    if isinstance(item, tuple | list) and item:
        return hasattr(item[-1], "shape") and len(item[-1].shape) > 0
    return isinstance(item, Mapping)
