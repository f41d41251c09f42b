"""Fit a model to data."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from posterity._checks import verdict
from posterity._checks.diagnosis import Diagnosis
from posterity._encoding.rows import Dataset
from posterity._engine.checkpoint import checkpointing
from posterity._engine.problem import Problem
from posterity._engine.runner import Execution
from posterity._methods.base import Method
from posterity._methods.registry import as_method
from posterity._model.model import BoundModel, Model
from posterity._posterior.facades import posterior_of
from posterity._posterior.posterior import Posterior
from posterity._specs import check_count


def fit(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    method: Method | str = "auto",
    seed: int = 0,
    sample_weight: Any = None,
    workers: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Any = None,
    exposure: Any = None,
    right_censored: Any = None,
    left_censored: Any = None,
) -> Posterior:
    """Infer the posterior of a model's weights, and diagnose it. A failed fit also warns.

    Args:
        model: What is assumed.
        X: Inputs, one example a row; or, without `y`, an iterable of `(X, y)` or
            `{"input", "target"}` batches.
        y: Targets, shaped (rows,) or (rows, targets).
        method: A name, or an object from `posterity.methods` to set options.
        seed: The same seed gives the same draws, whatever the number of workers.
        sample_weight: Multiplies each row's log likelihood: a weight of 2 counts the row twice.
        workers: Chains that run at once on a CPU or an executor. By default, one for each core,
            or all of them on an executor.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.
        checkpoint: A file in which progress is saved, twice a minute and on Ctrl-C. The same call
            then resumes from it, to the draws of an unbroken run. It is removed when the fit ends.
        executor: A Dask client or a `concurrent.futures` executor that runs the chains or
            ensemble members. The draws are those of a local run.
        exposure: For counts and costs, each row's time or size at risk. It multiplies the mean.
        right_censored: A mask, true where the real value is only known to be above y.
        left_censored: The same for values below y.
    """
    censored = {"right_censored": right_censored, "left_censored": left_censored}
    dataset = Dataset.of(X, y, sample_weight, exposure=exposure, **censored)
    execution = Execution(workers, progress, executor=executor)
    posterior = infer(model, dataset, as_method(method), seed, execution, checkpoint)
    verdict.announce(posterior.diagnose())
    return posterior


def infer(
    model: Model,
    dataset: Dataset,
    method: Method,
    seed: int,
    execution: Execution,
    checkpoint: str | os.PathLike[str] | None = None,
    diagnose: Callable[..., Diagnosis] = verdict.at_fit,
) -> Posterior:
    """`fit` on checked rows, which leaves it to the caller to warn of a failure."""
    started = time.perf_counter()
    check_count("seed", seed, least=0)
    problem = Problem(BoundModel.to(model, dataset), dataset, seed)
    with checkpointing(checkpoint, problem.bound, dataset, method, seed) as saved:
        belief, run, trace = method._run(problem, replace(execution, checkpoint=saved))
        diagnosis = diagnose(belief, run, dataset, trace)
    run = replace(run, seconds=time.perf_counter() - started)
    return posterior_of(belief, run, diagnosis, dataset)
