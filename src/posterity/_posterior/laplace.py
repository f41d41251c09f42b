"""The posterior that `laplace` returns."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from posterity._checks import verdict
from posterity._checks.run import Run
from posterity._checks.seen import labelled_hashes, overlap
from posterity._encoding.rows import Dataset, Rows, inputs, numeric
from posterity._errors import PosterityError, warn
from posterity._families import Gaussian as GaussianLikelihood
from posterity._findings import saved
from posterity._laplace import calibration, memory
from posterity._laplace.gaussian import Gaussian
from posterity._laplace.labels import with_labels
from posterity._laplace.links import Link
from posterity._laplace.objectives import Objective, loss_of
from posterity._posterior.posterior import Posterior
from posterity._predictive import Predictive
from posterity._specs import check_count


class LaplacePosterior(Posterior):
    """A Gaussian around trained weights. Immutable; made by `laplace`, `fit` or `load`."""

    _belief: Gaussian

    @property
    def prior_precision(self) -> Any:
        """A number; or, if it differs between weights, a number or an array for each path."""
        belief, subset = self._belief, self._belief.point.subset
        if belief.whitened.scale is None:
            return belief.precision
        flat = belief.precision / belief.whitened.scale**2
        by_path: dict[str, Any] = subset.unflatten(flat)
        for path, part in subset.slices.items():
            if np.ptp(flat[part]) == 0:
                by_path[path] = float(flat[part][0])
        return by_path

    @property
    def noise_sd(self) -> Any:
        """A number, or an array for several targets; None if the likelihood has no constant one."""
        seen = self._belief.observation
        if "noise_sd" not in seen.params:
            return None
        return float(seen.noise_sd[0]) if len(seen.noise_sd) == 1 else seen.noise_sd

    @property
    def log_evidence(self) -> float:
        """The Laplace estimate of log p(training y), with all constants, at the given weights."""
        return self._belief.whitened.log_evidence(self._belief.precision, self._belief.noise)

    @property
    def linearized_log_evidence(self) -> float:
        """The same at the linearised model's own mode. Tuning uses it; rank models by it too."""
        return self._belief.linearized_log_evidence

    def predict(
        self, X: Any, *, linearized: bool = True, link: str = "mc", draws: int = 512, seed: int = 0
    ) -> Predictive:
        """The distribution of a new observation at each row of X.

        Args:
            linearized: False passes draws of the weights through the network itself, and warns if
                they stray far from the trained one.
            link: How Gaussian logits become class probabilities: `"mc"`, `"probit"`, `"bridge"`,
                `"pairwise"` or `"pairwise_diagonal"`. Only `"mc"` gives mutual information.
            draws: Where there is no closed form. Every row uses the same ones.
        """
        X = inputs(X, self._belief.input_shape).copy()
        how = Link(self._belief.observation, link, draws, seed)
        if linearized:
            return self._belief.predict(X, how)
        if link != "mc":
            raise PosterityError(f'link="{link}" needs linearized=True. Leave one of them out.')
        return self._belief.predict_sampled(X, how)

    def kernel(self, X_a: Any, X_b: Any = None) -> np.ndarray:
        """The posterior covariance of the network's outputs, J(X_a) Σ J(X_b)ᵀ, without noise.

        Shaped (rows of a, rows of b), or (rows of a, outputs, rows of b, outputs) for several
        outputs. Without X_b it is the joint covariance at X_a.
        """
        shape = self._belief.input_shape
        found = self._belief.kernel(inputs(X_a, shape), inputs(X_a if X_b is None else X_b, shape))
        return found[:, 0, :, 0] if found.shape[1] == 1 else found

    def kernel_product(self, X_a: Any, X_b: Any, vector: Any) -> np.ndarray:
        """`kernel(X_a, X_b)` times a vector (rows of b[, outputs]), without forming the kernel."""
        shape, width = self._belief.input_shape, self._belief.point.width
        X_a, X_b, vector = inputs(X_a, shape), inputs(X_b, shape), numeric("vector", vector, float)
        if len(vector) != len(X_b) or vector.size != len(X_b) * width:
            raise PosterityError(
                f"vector has shape {vector.shape}. Give {width} number(s) for each of the "
                f"{len(X_b)} rows of X_b."
            )
        found = self._belief.kernel_product(X_a, X_b, vector.reshape(len(X_b), width))
        return found[:, 0] if vector.ndim == 1 else found

    def draws(self, n: int = 400, seed: int = 0) -> dict[str, np.ndarray]:
        """Independent draws of the weights by path, each shaped (1, n, ...)."""
        check_count("n", n)
        belief, weights = self._belief, self._belief.point.weights
        numbers = 4 * n * sum(weight.size for weight in weights.values())
        memory.check(f"Drawing {n:,} networks", numbers, belief.recipe.memory_gb, "Ask for fewer")
        moves = belief.point.subset.unflatten(belief.shifts(n, np.random.default_rng(seed)))
        return {
            path: (weight + moves.get(path, np.zeros((n, *weight.shape))))[None]
            for path, weight in weights.items()
        }

    def calibrate(
        self,
        X: Any = None,
        y: Any = None,
        *,
        objective: str | Objective | None = None,
        prior_precision: Any = None,
        noise_sd: Any = None,
        grid: Any = None,
        link: str = "mc",
    ) -> "LaplacePosterior":
        """A new posterior with the prior precision and noise tuned, from the same decomposition.

        Args:
            X: Held-out inputs, or batches. The evidence always uses the training rows instead.
            objective: `"nll"` (the default with X), `"evidence"` (without), `"chi2"`, `"ece"`, or
                a function `(predictive, y)` that returns the number to minimise.
            prior_precision: As in `laplace`: a value to hold, None to tune, or `"layer"`.
            noise_sd: A value to hold. None tunes it unless it was given before; `"auto"` tunes it
                even then.
            grid: The precisions to try. By default the search is by gradient.
            link: As in `predict`.
        """
        started, belief = time.perf_counter(), self._with_noise(noise_sd)
        rows = None if X is None and y is None else self._rows(X, y)
        objective = objective or ("evidence" if rows is None else "nll")
        belief, cautions = calibration.calibrated(
            belief,
            loss_of(objective, belief, rows, link),
            prior_precision=prior_precision,
            grid=calibration.checked_grid(grid),
            training=self._training,
        )
        seen = self._diagnosis._seen
        if rows is not None and (share := overlap(seen.training[:1], labelled_hashes(rows))):
            cautions = [
                *cautions,
                f"{share:.0%} of the calibration rows are training rows, so the intervals may come "
                "out too narrow. Calibrate on rows that the network has not seen.",
            ]
        if self._training is not None:
            result = diagnosed(belief, self._run, cautions, self._training, started - self.seconds)
            run, diagnosis = result._run, result._diagnosis
        else:
            run = _reported(belief, self._run, cautions)
            stale = [saved(text) for text in self._belief.notes if text not in run.notes]
            note = "The training rows were checked before calibration only."
            diagnosis = verdict.with_reasons(
                verdict.without(self._diagnosis, stale), [*cautions, note]
            )
            if rows is not None:
                diagnosis = verdict.on_held_out(diagnosis, belief, run, rows)
        if rows is not None:  # From now on these rows are no fair test.
            seen = seen.also_trained_on(rows)
        return LaplacePosterior(belief, run, replace(diagnosis, _seen=seen), self._training)

    def _rows(self, X: Any, y: Any, **by_row: Any) -> Rows:
        rows = super()._rows(X, y, **by_row)
        if self._belief.base.likelihood._classifies:
            return with_labels(Dataset.holding(rows)).whole()
        return rows

    def _with_noise(self, noise_sd: Any) -> Gaussian:
        belief = self._belief
        if noise_sd is None:
            return belief
        if not belief.base.quadratic:
            raise PosterityError(
                "Only constant Gaussian or log-normal noise can change without new curvature. "
                "Leave noise_sd out, or call laplace again."
            )
        if isinstance(noise_sd, str) and noise_sd == "auto":
            return replace(belief, noise_known=False)
        given = GaussianLikelihood(noise_sd)._constants(belief.bound.targets)
        if "noise_sd" not in given:
            raise PosterityError(f'noise_sd must be numbers, None or "auto"; got {noise_sd!r}.')
        return calibration.with_known_noise(belief, given["noise_sd"], self._training)


def _reported(belief: Gaussian, run: Run, cautions: Sequence[str]) -> Run:
    for caution in cautions:
        warn(caution)
    return replace(run, notes=(*belief.notes, *cautions))


def diagnosed(
    belief: Gaussian, run: Run, cautions: Sequence[str], training: Dataset, started: float
) -> LaplacePosterior:
    run = _reported(belief, run, cautions)
    diagnosis = verdict.at_fit(belief, run, training)
    verdict.announce(diagnosis)
    run = replace(run, seconds=time.perf_counter() - started)
    return LaplacePosterior(belief, run, diagnosis, training)
